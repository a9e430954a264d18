"""Progress with the time left: a bar on a terminal, an occasional line in a log file."""

import logging
import time
from collections.abc import Iterator
from contextlib import contextmanager
from datetime import timedelta

from rich.console import Console
from rich.progress import BarColumn, Progress, TaskProgressColumn, TextColumn, TimeRemainingColumn

from bt.schema import Tick

log = logging.getLogger(__name__)
SECONDS_BETWEEN_LINES = 30


@contextmanager
def progress(total: int) -> Iterator[Tick]:
    console = Console(stderr=True)
    if not console.is_terminal and not console.is_jupyter:
        yield _lines(total)
        return
    columns = BarColumn(), TaskProgressColumn(), TimeRemainingColumn(), TextColumn("left")
    with Progress(*columns, console=console, transient=True, speed_estimate_period=600) as bar:
        task = bar.add_task("", total=total)
        yield lambda done: bar.advance(task, done)


def _lines(total: int) -> Tick:
    reported, done = time.monotonic(), 0.0
    # The pace is measured from the first tick, since loading the model comes before it.
    first: tuple[float, float] | None = None

    def tick(more: float) -> None:
        nonlocal done, reported, first
        done, now = done + more, time.monotonic()
        since, before = first = first or (now, done)
        if now - reported >= SECONDS_BETWEEN_LINES and done >= before + 1:
            reported = now
            left = timedelta(seconds=round((now - since) * max(total - done, 0) / (done - before)))
            log.info("  %d of %d prompts, %s left", done, total, left)

    return tick
