"""Removing the texts of deleted runs from the disk."""

import logging
from pathlib import Path
from typing import TYPE_CHECKING

from bt.errors import UserError
from bt.pipeline.cache import Cache
from bt.report.folder import remove_report
from bt.store import workspace

if TYPE_CHECKING:
    from bt.store.tracking import Store

log = logging.getLogger(__name__)


def tidy(store: "Store") -> None:
    """Remove a kill's scratch files and deleted runs' cached answers, which no restore needs."""
    workspace.clear_scratch()
    if _forget_deleted(store) and store.deleted():
        log.info(
            "The cached answers of deleted runs have been removed. MLflow keeps those runs' "
            "texts so that they can be restored: `bt purge` erases them."
        )


def purge(store: "Store") -> list[str]:
    """Erase the deleted runs for good, with every report that shows them, and name what went."""
    workspace.clear_scratch()
    _forget_deleted(store)
    deleted, kept = store.deleted(), {run.id[:8] for run in store.evaluations()}
    outdated = [run for run in store.comparisons() if set(run.params["runs"].split(",")) - kept]
    # Comparisons go first, so that an interrupted purge still finds their folders next time.
    erased = sorted([*deleted, *outdated], key=lambda run: run.tags["bt.kind"] != "comparison")
    for run in erased:
        if run.tags["bt.kind"] == "comparison":
            remove_report(Path("reports", run.fingerprint[:8]))
        if (output := run.tags.get("bt.output")) and Path(output).exists():
            log.warning(
                "The model that %s trained is kept. To erase it, delete %s.", run.name, output
            )
        store.erase(run)
    if erased:
        store.compact()
    return [run.name for run in erased]


def _forget_deleted(store: "Store") -> bool:
    noted: list[tuple[Cache, str]] = []
    for path in (*workspace.CACHE.glob("*.sqlite"), *workspace.UNFINISHED.glob("*/*/*.sqlite")):
        try:
            noted += [(Cache(path), run) for run in Cache(path).noted_runs(store.name)]
        except UserError as error:  # Another model's damaged cache need not stop this command.
            log.warning("%s", error)
    # Listed second, since another process notes a run only after it has stored it.
    stored = {run.fingerprint for run in store.evaluations()} if noted else set()
    deleted = [(cache, run) for cache, run in noted if run not in stored]
    for cache, run in deleted:
        cache.forget_run(store.name, run)
    return bool(deleted)
