"""A command's identity, which decides how long the answers of an unpinned server are reused.

A server cannot vouch for its weights. Without `model.revision`, its answers and runs belong to one
command, and only that command's resumption reuses them.
"""

import logging
import shutil
import time
import uuid
from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING

from bt.pipeline import cleanup, unfinished
from bt.pipeline.cache import Cache
from bt.pipeline.cells import Cell
from bt.pipeline.identity import digest, weights_digest
from bt.spec import Job, is_unpinned
from bt.store import workspace

if TYPE_CHECKING:
    from bt.store.tracking import Store, StoredRun

log = logging.getLogger(__name__)
# Long enough for a weekend. A sweep with a cell that always fails must not be resumed for ever.
RESUMABLE_DAYS = 3
_ID = "id"


@dataclass(frozen=True)
class Command:
    folder: Path
    """This holds the id and the unpinned servers' answers until the command has finished."""
    id: str

    def fingerprint(self, cell: Cell, find: Callable[[str], "StoredRun | None"]) -> str:
        """Return the fingerprint under which this command stores or reuses the cell's run."""
        if is_unpinned(cell.spec.model.source):
            return digest([cell.fingerprint, self.id])
        # An untrusted run keeps its fingerprint, so the run that replaces it needs another.
        first, again = find(cell.fingerprint), digest([cell.fingerprint, "again"])
        return again if (first.untrusted if first else find(again)) else cell.fingerprint

    def cache(self, cell: Cell) -> Cache:
        unpinned = is_unpinned(cell.spec.model.source)
        folder = self.folder / self.id if unpinned else workspace.CACHE
        return Cache(folder / f"{weights_digest(cell.backend)}.sqlite")

    def finish(self) -> None:
        """End the command, so that the same one asks its unpinned servers again."""
        if _resumable(self.folder) == self.id:
            (self.folder / _ID).unlink(missing_ok=True)
            shutil.rmtree(self.folder, ignore_errors=True)


def begin(jobs: Sequence[Job], store: "Store") -> Command:
    """Start the command or resume it, after clearing what earlier commands left behind."""
    cleanup.tidy(store)
    unfinished.mark(jobs, store)
    with workspace.lock("commands"):
        for folder in workspace.UNFINISHED.glob("*"):
            if not _resumable(folder):
                shutil.rmtree(folder, ignore_errors=True)
        command = find_command(jobs)
        if _unpinned(jobs):
            command.folder.mkdir(parents=True, exist_ok=True)
            if not _resumable(command.folder):
                (command.folder / _ID).write_text(command.id, encoding="ascii")
    return command


def find_command(jobs: Sequence[Job]) -> Command:
    """Return the command that these jobs would start or resume, and say which. Write nothing."""
    # The params leave out timeouts, concurrency and the like, which a failure may advise changing.
    name = digest(sorted({digest([job.spec.params]) for job in jobs}))
    folder = (workspace.UNFINISHED / name).resolve()
    resumed = _resumable(folder)
    if unpinned := _unpinned(jobs):
        log.warning(
            "No model.revision is set for %s, so %s To reuse answers across commands, pin the "
            "model with model.revision=NAME, and change NAME whenever the served model changes.",
            ", ".join(unpinned),
            "its answers are reused only because this command was left unfinished."
            if resumed
            else "every prompt is sent and a new run is stored.",
        )
    return Command(folder, resumed or uuid.uuid4().hex)


def _unpinned(jobs: Sequence[Job]) -> list[str]:
    sources = (job.spec.model.source for job in jobs)
    return list(dict.fromkeys(source.id for source in sources if is_unpinned(source)))


def _resumable(folder: Path) -> str:
    """Return the id of the unfinished command in the folder, unless it has been idle too long."""
    with suppress(FileNotFoundError, NotADirectoryError):
        active = max(path.stat().st_mtime for path in (folder / _ID, *folder.glob("*/*.sqlite")))
        if time.time() - active < RESUMABLE_DAYS * 24 * 3600:
            id_ = (folder / _ID).read_text("ascii", errors="replace")
            return id_ if id_.isalnum() else ""
    return ""
