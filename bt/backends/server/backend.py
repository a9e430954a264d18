"""Asks any OpenAI-compatible endpoint for chat replies, and for scores if it can give them."""

from collections import defaultdict
from collections.abc import Sequence
from concurrent.futures import FIRST_COMPLETED, Future, ThreadPoolExecutor, wait
from functools import cached_property
from itertools import islice
from threading import Event, Lock
from typing import Any

from bt.backends.base import CHARACTERS_PER_TOKEN, Answers, Backend, Usage
from bt.backends.server.address import environment_digest
from bt.backends.server.connection import Connection
from bt.backends.server.failures import Rejected
from bt.backends.server.probes import OutageWatch, Probes
from bt.backends.server.routing import Answered, Router, by_first_token
from bt.backends.server.scoring import CannotScore
from bt.environment import redacted
from bt.errors import printable
from bt.schema import Reply, Request
from bt.spec import ServerModel


class ServerBackend(Backend):
    source: ServerModel
    can_score = True
    rendering = ""
    """The server applies its own template."""

    def __init__(self, source: ServerModel) -> None:
        super().__init__(source)
        self.connection = Connection(source)
        self._details: set[tuple[str, str]] = set()
        self._details_lock = Lock()  # They may be taken by a thread that saves the answers.
        self._key_refused = False
        self._environment = environment_digest(source)
        self._prompt_characters = self._reply_characters = 0

    @property
    def identity(self) -> dict[str, str]:
        """A server cannot vouch for its weights: a revision names them, or else its address."""
        served, source = self._served, self.source
        described = [served.get("id"), served.get("root"), (served.get("meta") or {}).get("size")]
        name = printable(redacted(" ".join(str(part) for part in described if part))) or source.id
        identity = {
            "backend": "server",
            "served_model": f"{name} {self._environment}" if self._environment else name,
            "revision": source.revision or source.url.rstrip("/"),
        }
        return identity | ({"extra_body": source.extra_body} if source.extra_body else {})

    def treatment(self, request: Request) -> str:
        """Scores that counted only the listed spellings of an answer must not be reused."""
        return "all spellings" if by_first_token(request) else ""

    def take_details(self) -> dict[str, str]:
        seen = defaultdict(list, device=["server"], engine=[printable(redacted(self._dialect))])
        with self._details_lock:
            taken, self._details = self._details, set()
        for key, value in sorted(taken):
            seen[key].append(value)
        return {key: "+".join(values) for key, values in seen.items()}

    def take_usage(self) -> Usage:
        """Return the server's own counts, or else an estimate."""
        said, characters = (
            self.connection.take_usage(),
            (self._prompt_characters, self._reply_characters),
        )
        self._prompt_characters = self._reply_characters = 0
        if said["prompt_tokens"]:
            return Usage(said["prompt_tokens"], said["completion_tokens"])
        prompts, replies = (count // CHARACTERS_PER_TOKEN for count in characters)
        return Usage(prompts, replies, estimated=True)

    def prompt_tokens(self, requests: Sequence[Request]) -> int:
        return sum(len(self.render(request.prompt)) for request in requests) // CHARACTERS_PER_TOKEN

    def check(self, requests: Sequence[Request], spare: int) -> None:
        if not requests:
            return
        try:
            self._probes.check(requests, spare)
        except CannotScore as error:
            if not self._key_refused:
                raise
            raise CannotScore(
                f"{self.source.url} refused the key when asked what it serves: check "
                f"model.api_key_env. If the key is right: {error}"
            ) from None

    def answer(self, requests: Sequence[Request]) -> Answers:
        """Send in order, each only as an earlier answer is taken, and none after a failure."""
        ask, waiting, stopped = self._watch.ask, iter(range(len(requests))), Event()
        pool = ThreadPoolExecutor(
            self.source.concurrency, initializer=self.connection.stop_on, initargs=(stopped,)
        )
        sent: dict[Future[Answered], int] = {}
        failure: BaseException | None = None
        try:
            while True:
                for at in islice(waiting, 0 if failure else self.source.concurrency - len(sent)):
                    sent[pool.submit(ask, requests[at])] = at
                if not sent:
                    break
                for future in wait(sent, return_when=FIRST_COMPLETED).done:
                    at = sent.pop(future)
                    if error := future.exception():
                        failure = failure or error
                        stopped.set()
                        continue
                    with self._details_lock:
                        self._details |= future.result().details
                    answer = future.result().answer
                    self._prompt_characters += len(self.render(requests[at].prompt))
                    self._reply_characters += len(answer.text) if isinstance(answer, Reply) else 0
                    yield at, answer
        finally:
            stopped.set()
            pool.shutdown(wait=False, cancel_futures=True)
        if failure:
            raise failure

    @cached_property
    def _router(self) -> Router:
        return Router(self.connection, self._dialect)

    @cached_property
    def _watch(self) -> OutageWatch:
        return OutageWatch(self._router)

    @cached_property
    def _probes(self) -> Probes:
        return Probes(self._router, self._watch, self.source.url)

    @property
    def _dialect(self) -> str:
        return str(self._served.get("owned_by") or "server")

    @cached_property
    def _served(self) -> dict[str, Any]:
        """Many gateways and keys serve a model, yet will not list it."""
        try:
            listing = self.connection.call("/models")
        except Rejected as error:
            self._key_refused = error.status == 401
            return {}
        listed = listing.get("data") if isinstance(listing, dict) else listing
        models = [
            model
            for model in (listed if isinstance(listed, list) else [])
            if isinstance(model, dict)
        ]
        # llama.cpp answers with its one model whatever name is asked for.
        if [model.get("owned_by") for model in models] == ["llamacpp"]:
            return models[0]
        return next((model for model in models if model.get("id") == self.connection.model), {})
