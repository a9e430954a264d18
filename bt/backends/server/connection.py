"""JSON calls to a model server. A failure is an error, never an answer."""

import json
import os
from collections import Counter
from threading import Lock
from time import sleep
from typing import Any
from urllib.parse import parse_qsl

import openai

from bt.backends.server import failures
from bt.backends.server.failures import Filtered
from bt.backends.server.failures import Refused as Refused
from bt.errors import TooLong, UserError
from bt.spec import ServerModel

_REMEDIES = {
    401: "It refused the key. Name the variable that holds it as model.api_key_env.",
    402: "Add credit to the account, and run it again.",
    403: "Check that the key that model.api_key_env names may use model.id.",
}


class Connection:
    def __init__(self, source: ServerModel) -> None:
        self.source = source
        self._usage, self._usage_lock = Counter[str](), Lock()
        self.extra_body: dict[str, Any] = json.loads(source.extra_body or "{}")
        self.key = os.environ.get(source.api_key_env, "").strip() if source.api_key_env else None
        if self.key == "":
            # Not quoted, in case the key itself was given in place of the name.
            raise UserError(
                "The environment variable that model.api_key_env names is not set. "
                "Export the key in it, and give only the variable's name."
            )
        address, _, query = source.url.partition("?")
        self.root = address.rstrip("/").removesuffix("/v1")
        # An explicit key keeps the client from sending OPENAI_API_KEY to whatever server this is.
        # The client retries with backoff, and honours Retry-After.
        self.client = openai.OpenAI(
            base_url=address,
            api_key=self.key or "none",
            max_retries=source.retries,
            timeout=source.timeout,
            default_query=dict(parse_qsl(query)),
            # Azure's addresses with an api-version take the key in a header of their own.
            default_headers={"api-key": self.key} if query and self.key else None,
        )

    def call(self, path: str, body: dict[str, Any] | None = None) -> Any:
        attempt = 0
        while error := failures.error_within(answer := self._send(path, body)):
            status = failures.status_of(error)
            if not _is_passing(status) or attempt == self.source.retries:
                raise self._failure(status, error, "answered with an error")
            sleep(min(0.5 * 2**attempt, 8))
            attempt += 1
        if isinstance(answer, dict) and isinstance(usage := answer.get("usage"), dict):
            with self._usage_lock:
                self._usage.update({k: v for k, v in usage.items() if isinstance(v, int)})
        return answer

    def take_usage(self) -> Counter[str]:
        """The sums of what the server has reported as `usage` since the last call."""
        with self._usage_lock:
            usage, self._usage = self._usage, Counter()
        return usage

    def _send(self, path: str, body: dict[str, Any] | None) -> Any:
        source = self.source
        try:
            if body is None:
                return json.loads(self.client.get(path, cast_to=str))
            extra = {name: value for name, value in self.extra_body.items() if value is not None}
            body = {"model": source.id, **extra, **body}
            return json.loads(self.client.post(path, cast_to=str, body=body))
        except openai.APITimeoutError:
            problem = f"did not answer in {source.timeout:g} s. Raise model.timeout, or check it."
        except openai.APIConnectionError:
            problem = "cannot be reached. Check model.url, and that the server is running."
        except openai.APIStatusError as error:
            status = error.status_code
            raise self._failure(status, error.body, f"answered {status}") from None
        except ValueError:
            problem = "did not answer in JSON. Check that model.url ends in /v1."
        raise UserError(f"{source.url} {problem}")

    def _failure(self, status: int, error: Any, how: str) -> UserError:
        said = failures.words(error)
        said = said.replace(self.key, "[key]") if self.key else said
        # An error about a key may quote a part of it.
        quoted = f" ({said[:240]})" if said and status != 401 else ""
        problem = f"{self.source.url} {how}{quoted}."
        if status in (400, 413, 422) and failures.TOO_LONG.search(said):
            return TooLong(f"{problem} Raise the server's context size, or lower n_shot.")
        if _is_passing(status):
            return UserError(
                f"{problem} Lower model.concurrency or raise model.retries, and run it again."
            )
        remedy = _REMEDIES.get(
            status, "Check model.id, that model.url ends in /v1, and any model.extra_body."
        )
        filtered = status not in (401, 402, 404) and failures.FILTERED.search(said)
        refused = Filtered(problem) if filtered else Refused(f"{problem} {remedy}")
        refused.status, refused.said = status, said
        return refused


def _is_passing(status: int) -> bool:
    return status in (408, 409, 429) or (status >= 500 and status != 501)
