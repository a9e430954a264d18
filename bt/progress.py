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
    started = reported = time.monotonic()
    done = 0.0

    def tick(more: float) -> None:
        nonlocal done, reported
        done, now = done + more, time.monotonic()
        if now - reported >= SECONDS_BETWEEN_LINES and done >= 1:
            reported = now
            left = timedelta(seconds=round((now - started) * max(total - done, 0) / done))
            log.info("  %d of %d requests, %s left", done, total, left)

    return tick
