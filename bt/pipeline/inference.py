"""Answers one run's requests from the cache, or else from the backend, and shows progress."""

import logging
import time
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing, contextmanager
from dataclasses import asdict, dataclass, field
from datetime import UTC, datetime, timedelta
from threading import Event, Lock
from typing import TYPE_CHECKING

from rich.console import Console
from rich.progress import BarColumn, Progress, TaskProgressColumn, TextColumn, TimeRemainingColumn

from bt.backends.base import Backend, Usage
from bt.errors import UserError
from bt.pipeline.cache import Cache, CachedAnswer, Known
from bt.schema import Answer, Request

if TYPE_CHECKING:
    pass

log = logging.getLogger(__name__)
SECONDS_BETWEEN_SAVES = 3
Tick = Callable[[int], None]
"""It is told how many more requests are done."""
Observer = Callable[[int, Answer], None]
"""It is told each request's index and answer on arrival, and may raise to stop the asking."""
SECONDS_BETWEEN_LINES = 30


@dataclass
class Cost:
    """This is the cost of a run's new answers. It is stored as tags, which survive a rebuild."""

    prompts: int = 0
    prompt_tokens: int = 0
    reply_tokens: int = 0
    seconds: float = 0
    loading_seconds: float = 0
    tokens_estimated: bool = False

    def add(self, prompts: int, elapsed: float, usage: Usage) -> None:
        self.prompts += prompts
        self.prompt_tokens += usage.prompt_tokens
        self.reply_tokens += usage.reply_tokens
        self.seconds = round(self.seconds + elapsed - usage.loading_seconds, 3)
        self.loading_seconds = round(self.loading_seconds + usage.loading_seconds, 3)
        self.tokens_estimated |= usage.estimated

    @property
    def tags(self) -> dict[str, str]:
        return {f"cost/{name}": str(value).lower() for name, value in asdict(self).items()}


class SeveralModels(UserError):
    """A server named more than one model as the source of answers that belong together."""


@dataclass
class Asker:
    backend: Backend
    keys_of: Callable[[Sequence[Request]], list[bytes]]
    cache: Cache
    known: Known
    chunk: int
    """At most this many answers arrive between two saves."""
    answered_by: str = ""
    """This is the model that a server has named so far. No other model's answer is kept."""
    used: dict[bytes, CachedAnswer] = field(default_factory=dict)
    computed: set[bytes] = field(default_factory=set)
    cost: Cost = field(default_factory=Cost)

    def unanswered(self, requests: Sequence[Request]) -> list[Request]:
        by_key = dict(zip(self.keys_of(requests), requests, strict=True))
        known = self.known(list(by_key))
        return [request for key, request in by_key.items() if key not in known]

    def ask(self, requests: Sequence[Request], observe: Observer | None = None) -> list[Answer]:
        """Ask in the order given. The requests are rendered, and all of one type."""
        keys = self.keys_of(requests)
        places = {key: at for at, key in enumerate(keys)}
        if known := self.known([key for key in places if key not in self.used]):
            log.info("  reusing %d of %d answers from the cache", len(known), len(places))
        self._hold_to_one_model(kept.details for kept in known.values())
        self.used |= known

        def arrived(key: bytes, answer: Answer) -> None:
            if observe:
                observe(places[key], answer)

        for key in filter(self.used.__contains__, places):
            arrived(key, self.used[key].answer)
        if missing := {key: requests[at] for key, at in places.items() if key not in self.used}:
            self.backend.take_usage()  # Discard the usage of checks and failed cells.
            started, before = time.monotonic(), len(self.computed)
            try:
                self._compute(missing, arrived)
            finally:
                elapsed = time.monotonic() - started
                self.cost.add(len(self.computed) - before, elapsed, self.backend.take_usage())
        return [self.used[key].answer for key in keys]

    @property
    def details(self) -> dict[str, str]:
        """List every device, engine, day and the like that had a part in the answers."""
        return merged({"answered_on": "unknown", **kept.details} for kept in self.used.values())

    def _hold_to_one_model(self, details: Iterable[Mapping[str, str]]) -> None:
        seen = {self.answered_by, *(one.get("answered_by", "") for one in details)}
        names = sorted({name for joined in seen for name in joined.split("+")} - {""})
        if len(names) > 1:
            raise SeveralModels(
                f"Several models answered ({', '.join(map(repr, names))}), so a gap "
                "between groups could be a gap between models. Serve one model (on a gateway, "
                "switch fallbacks off and pin one provider with model.extra_body), and run it "
                "again, with a new model.revision if you set one."
            )
        self.answered_by = "".join(names)

    def _compute(
        self, missing: Mapping[bytes, Request], arrived: Callable[[bytes, Answer], None]
    ) -> None:
        keys, requests = list(missing), list(missing.values())
        unsaved, details = dict[bytes, Answer](), dict[str, str]()
        saving, finished = Lock(), Event()

        def save() -> None:
            with saving:
                if unsaved:
                    details.update(merged([details, self.backend.take_details()]))
                    self._hold_to_one_model([details])
                    how = details | {"answered_on": f"{datetime.now(UTC):%Y-%m-%d}"}
                    self.cache.put(unsaved, how)
                    self.used |= {key: CachedAnswer(answer, how) for key, answer in unsaved.items()}
                    self.computed.update(unsaved)
                    unsaved.clear()

        def keep_saving() -> None:
            # By the clock, since the next answer may be a long pass or a hung server away.
            while not finished.wait(SECONDS_BETWEEN_SAVES):
                save()

        with progress(len(requests)) as tick, ThreadPoolExecutor(1) as pool:
            saver = pool.submit(keep_saving)
            try:
                with closing(self.backend.answer(requests)) as answers:
                    for index, answer in answers:
                        tick(1)
                        with saving:
                            unsaved[keys[index]] = answer
                        arrived(keys[index], answer)
                        if len(unsaved) >= self.chunk:
                            save()
                        if saver.done():
                            saver.result()
            finally:
                finished.set()
                save()


def merged(details: Iterable[Mapping[str, str]]) -> dict[str, str]:
    """Collect the values that each key has had, joined by "+"."""
    seen: dict[str, set[str]] = defaultdict(set)
    for one in details:
        for key, value in one.items():
            seen[key].update(filter(None, value.split("+")))
    return {key: "+".join(sorted(values)) for key, values in seen.items()}


@contextmanager
def progress(total: int) -> Iterator[Tick]:
    """Show the time left, as a bar on a terminal or as an occasional line in a log file."""
    console = Console(stderr=True)
    if not console.is_terminal and not console.is_jupyter:
        yield _log_progress(total)
        return
    columns = BarColumn(), TaskProgressColumn(), TimeRemainingColumn(), TextColumn("left")
    with Progress(*columns, console=console, transient=True, speed_estimate_period=600) as bar:
        task = bar.add_task("", total=total)
        yield lambda done: bar.advance(task, done)


def _log_progress(total: int) -> Tick:
    reported, done = time.monotonic(), 0.0
    # The pace is measured from the first tick, since loading the model comes before it.
    first: tuple[float, float] | None = None

    def tick(more: int) -> None:
        nonlocal done, reported, first
        done, now = done + more, time.monotonic()
        since, before = first = first or (now, done)
        if now - reported >= SECONDS_BETWEEN_LINES and done >= before + 1:
            reported = now
            left = timedelta(seconds=round((now - since) * max(total - done, 0) / (done - before)))
            log.info("  %d of %d prompts, %s left", done, total, left)

    return tick
