"""Manages `.bt/` in the working folder, and the locks in it that keep processes apart."""

import logging
import shutil
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path
from tempfile import TemporaryDirectory

from filelock import FileLock, Timeout

log = logging.getLogger(__name__)
ROOT = Path(".bt")
CACHE = ROOT / "cache"
UNFINISHED = ROOT / "unfinished"


@contextmanager
def lock(fingerprint: str) -> Iterator[None]:
    """Hold a lock that the operating system frees if its holder is killed."""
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


@contextmanager
def scratch() -> Iterator[Path]:
    """Give a temporary folder, which the next command removes if this one is killed."""
    clear_scratch()
    with ExitStack() as stack:
        with lock("scratch"):
            outer = Path(
                stack.enter_context(TemporaryDirectory(dir=ROOT, ignore_cleanup_errors=True))
            ).resolve()
            stack.enter_context(FileLock(outer / "in-use"))
            (outer / "files").mkdir()
        yield outer / "files"


def clear_scratch() -> None:
    """Remove the scratch folders that no living process holds."""
    with lock("scratch"):
        for folder in filter(Path.is_dir, ROOT.glob("tmp*")):
            with suppress(Timeout, FileNotFoundError):
                with FileLock(folder / "in-use", timeout=0):
                    pass
                shutil.rmtree(folder, ignore_errors=True)
