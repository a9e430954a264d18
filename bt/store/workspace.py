"""`.bt/` in the working folder, and the locks in it that keep processes apart."""

import logging
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from filelock import FileLock, Timeout

log = logging.getLogger(__name__)
ROOT = Path(".bt")


@contextmanager
def lock(fingerprint: str) -> Iterator[None]:
    """The operating system frees it when its holder dies, so a kill leaves nothing to clear."""
    (ROOT / "locks").mkdir(parents=True, exist_ok=True)
    held = FileLock(ROOT / "locks" / fingerprint)
    try:
        held.acquire(timeout=1)
    except Timeout:
        log.info("Waiting for another process that is doing the same work")
        held.acquire()
    try:
        yield
    finally:
        held.release()
