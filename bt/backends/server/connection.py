"""Makes JSON calls to a model server, with retries. A failure is an error, never an answer."""

import json
import logging
import math
import os
from collections import Counter
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from threading import Event, Lock, local
from time import monotonic, sleep
from typing import Any
from urllib.parse import parse_qsl

import httpx2
import openai

from bt.backends.server import failures
from bt.backends.server.address import extra_fields, without_chat_route
from bt.backends.server.failures import TransientError
from bt.environment import expanded, hide
from bt.errors import UserError
from bt.spec import ServerModel

log = logging.getLogger(__name__)
_LONGEST_WAIT = 3600
_ANNOUNCED_WAIT = 2


class Connection:
    def __init__(self, source: ServerModel) -> None:
        self.source = source
        self._usage, self._lock, self._thread = Counter[str](), Lock(), local()
        self._successes, self._announced_until = 0, 0.0
        self.model, self.extra_body = expanded(source.id), extra_fields(source)
        key = _key(source.api_key_env)
        address, _, query = without_chat_route(expanded(source.url)).partition("?")
        self.root = address.rstrip("/").removesuffix("/v1")
        # An explicit key keeps the client from sending OPENAI_API_KEY to whatever server this is.
        self.client = openai.OpenAI(
            base_url=address,
            api_key=key or "none",
            max_retries=0,
            timeout=source.timeout,
            default_query=dict(parse_qsl(query.replace("+", "%2B"))),  # A key's plus is no space.
            # Azure's addresses with an api-version take the key in a header of their own.
            default_headers={"api-key": key} if query and key else None,
            http_client=openai.DefaultHttpxClient(event_hooks={"response": [self._set_deadline]}),
        )

    def call(
        self, path: str, body: dict[str, Any] | None = None, has_reply: Callable[[Any], bool] = bool
    ) -> Any:
        attempt = 0
        while True:
            successes = self._successes
            try:
                answer = self._send(path, body)
                if body is not None and not has_reply(answer):
                    raise TransientError(f"{self.source.url} sent no reply.", "Check its log.")
                break
            except TransientError as failure:
                self.wait_or_raise(failure, attempt)
                # Losing to our other requests under a rate limit does not use up a retry.
                attempt += not (failure.is_rate_limit and self._successes > successes)
        usage = answer.get("usage") if isinstance(answer, dict) else None
        with self._lock:
            self._successes += 1
            if isinstance(usage, dict):
                self._usage.update({k: v for k, v in usage.items() if isinstance(v, int)})
        return answer

    def wait_or_raise(self, failure: TransientError, attempt: int) -> None:
        """Wait before the next attempt, if there is to be one."""
        if attempt >= self.source.retries:
            raise failure
        # Rate limits count by the minute, so five retries have to outlast one.
        backoff = min(4 * 2**attempt, 60) if failure.is_rate_limit else min(0.5 * 2**attempt, 8)
        seconds = failure.wait or backoff
        if seconds > _LONGEST_WAIT:
            raise UserError(
                f"{failure.problem} It asks for a wait of {seconds / 3600:.1f} hours. Run the same "
                "command then: the answers so far are kept."
            )
        with self._lock:
            if seconds >= _ANNOUNCED_WAIT and monotonic() + seconds / 2 > self._announced_until:
                self._announced_until = monotonic() + seconds
                log.warning("%s Waiting %.0f s to try again.", failure.problem, seconds)
        stopped = getattr(self._thread, "stopped", Event())
        for second in range(math.ceil(seconds)):
            sleep(min(1, seconds - second))
            if stopped.is_set():
                raise failure

    def stop_on(self, stopped: Event) -> None:
        """Make the calling thread give up its retries once the event is set."""
        self._thread.stopped = stopped

    def take_usage(self) -> Counter[str]:
        """Sum what the server has reported as `usage` since the last call."""
        with self._lock:
            usage, self._usage = self._usage, Counter()
        return usage

    def _send(self, path: str, body: dict[str, Any] | None) -> Any:
        url, timeout = self.source.url, self.source.timeout
        self._thread.deadline = monotonic() + timeout
        try:
            if body is None:
                response = self.client.get(path, cast_to=httpx2.Response)
            else:
                extra = {k: value for k, value in self.extra_body.items() if value is not None}
                body = _encodable({"model": self.model, **extra, **body})
                response = self.client.post(path, cast_to=httpx2.Response, body=body)
        except openai.APITimeoutError:
            problem = f"{url} did not answer in {timeout:g} s."
            raise TransientError(problem, "Raise model.timeout, or check the server.") from None
        except openai.APIConnectionError:
            remedy = "Check model.url, and that the server is running."
            raise TransientError(f"{url} cannot be reached.", remedy) from None
        except openai.APIStatusError as error:
            status, wait = error.status_code, failures.wait_asked(error.response)
            raise failures.failure(f"{url} answered {status}", status, error.body, wait) from None
        try:
            answer = json.loads(response.text.removeprefix("\ufeff"))
        except (ValueError, RecursionError):
            remedy = "Check that model.url ends in /v1, and any proxy in between."
            raise TransientError(f"{url} did not answer in JSON.", remedy) from None
        if within := failures.error_within(answer):
            status, wait = failures.status_of(within), failures.wait_asked(response)
            raise failures.failure(f"{url} answered with an error", status, within, wait)
        return answer

    def _set_deadline(self, response: httpx2.Response) -> None:
        assert isinstance(response.stream, httpx2.SyncByteStream)
        response.stream = _Timed(response.stream, self._thread.deadline)


@dataclass
class _Timed(httpx2.SyncByteStream):
    """The client's timeout is for each read, and so never ends a reply that trickles."""

    stream: httpx2.SyncByteStream
    deadline: float

    def __iter__(self) -> Iterator[bytes]:
        for chunk in self.stream:
            if monotonic() > self.deadline:
                raise httpx2.ReadTimeout("The reply took too long.")
            yield chunk

    def close(self) -> None:
        self.stream.close()


def _key(variable: str | None) -> str | None:
    if not variable:
        return None
    key = os.environ.get(variable, "").strip()
    # The name is not quoted, in case the key itself was given in its place.
    if not key:
        raise UserError(
            "The environment variable that model.api_key_env names is not set. "
            "Export the key in it, and give only the variable's name."
        )
    if not (key.isascii() and key.isprintable()):
        raise UserError(
            "The key that model.api_key_env names holds a line break or a character that no key "
            "has. Copy and export it again."
        )
    hide(variable)
    return key


def _encodable(body: dict[str, Any]) -> Any:
    """A reply that was cut inside an emoji goes back in a second turn. The half becomes "?"."""
    return json.loads(json.dumps(body, ensure_ascii=False).encode(errors="replace"))
