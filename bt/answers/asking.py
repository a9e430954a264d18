"""One run's requests to answers: from the cache, or else from the backend and into the cache."""

import logging
import time
from collections import defaultdict
from collections.abc import Generator, Iterable, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from dataclasses import dataclass, field
from threading import Event, Lock

from bt.answers.cache import Cache, Kept
from bt.answers.progress import progress
from bt.plan.cost import Cost
from bt.plan.identity import request_keys
from bt.plan.rendering import text_of
from bt.schema import (
    Answer,
    Backend,
    GenerateRequest,
    Metered,
    Request,
    ScoreRequest,
    Streaming,
    Tick,
    Usage,
)

log = logging.getLogger(__name__)
SECONDS_BETWEEN_SAVES = 3


@dataclass
class Asker:
    backend: Backend
    cache: Cache
    inherited: Mapping[bytes, Kept]
    """Answers that an earlier release kept in its own way."""
    chunk: int
    """The most requests between two saves."""
    used: dict[bytes, Kept] = field(default_factory=dict)
    cost: Cost = field(default_factory=Cost)

    def unanswered(self, requests: Sequence[Request]) -> list[Request]:
        by_key = dict(zip(request_keys(requests, self.backend), requests, strict=True))
        known = self._known(list(by_key))
        return [request for key, request in by_key.items() if key not in known]

    def ask(self, requests: Sequence[Request]) -> list[Answer]:
        """The requests are rendered, and all of one type."""
        keys = request_keys(requests, self.backend)
        by_key = dict(zip(keys, requests, strict=True))
        known = self._known(list(by_key))
        missing = {key: request for key, request in by_key.items() if key not in known}
        if known:
            log.info("  %d of %d answers are kept from earlier work", len(known), len(by_key))
        if missing:
            self._take_usage()  # That of checks, and of a cell that failed.
            started = time.monotonic()
            self._compute(missing)
            self.cost.add(len(missing), time.monotonic() - started, self._take_usage())
        self.used |= known
        return [self.used[key].answer for key in keys]

    @property
    def details(self) -> dict[str, str]:
        """Every device, engine and the like that had a part in the answers."""
        return merged(kept.details for kept in self.used.values())

    def _take_usage(self) -> Usage:
        return self.backend.take_usage() if isinstance(self.backend, Metered) else Usage()

    def _known(self, keys: Sequence[bytes]) -> dict[bytes, Kept]:
        return {k: self.inherited[k] for k in keys if k in self.inherited} | self.cache.get(keys)

    def _compute(self, missing: Mapping[bytes, Request]) -> None:
        keys, requests = list(missing), list(missing.values())
        unsaved, details = dict[bytes, Answer](), dict[str, str]()
        saving, finished = Lock(), Event()

        def save() -> None:
            with saving:
                if unsaved:
                    details.update(merged([details, self.backend.take_details()]))
                    self.cache.put(unsaved, details)
                    how = dict(details)
                    self.used |= {key: Kept(answer, how) for key, answer in unsaved.items()}
                    unsaved.clear()

        def keep_saving() -> None:
            # By the clock, since the next answer may be a long pass or a hung server away.
            while not finished.wait(SECONDS_BETWEEN_SAVES):
                save()

        with progress(len(requests)) as tick, ThreadPoolExecutor(1) as pool:
            saver = pool.submit(keep_saving)
            try:
                with closing(answers_from(self.backend, requests, self.chunk, tick)) as answers:
                    for index, answer in answers:
                        with saving:
                            unsaved[keys[index]] = answer
                        if len(unsaved) >= self.chunk:
                            save()
                        if saver.done():
                            saver.result()
            finally:
                finished.set()
                save()


def answers_from(
    backend: Backend, requests: Sequence[Request], chunk: int, tick: Tick
) -> Generator[tuple[int, Answer], None, None]:
    if isinstance(backend, Streaming):
        for index, answer in backend.answer(requests):
            tick(1)
            yield index, answer
        return
    # Sorted, so that a chunk's prompts share the most.
    order = sorted(range(len(requests)), key=lambda index: text_of(requests[index]))
    for start in range(0, len(order), chunk):
        indices = order[start : start + chunk]
        some = [requests[index] for index in indices]
        answers: Sequence[Answer]
        if scored := [request for request in some if isinstance(request, ScoreRequest)]:
            answers = backend.score(scored, tick)
        else:
            answers = backend.generate([r for r in some if isinstance(r, GenerateRequest)], tick)
        yield from zip(indices, answers, strict=True)


def merged(details: Iterable[Mapping[str, str]]) -> dict[str, str]:
    """The values that each key has had, joined by "+"."""
    seen: dict[str, set[str]] = defaultdict(set)
    for one in details:
        for key, value in one.items():
            seen[key].update(filter(None, value.split("+")))
    return {key: "+".join(sorted(values)) for key, values in seen.items()}
