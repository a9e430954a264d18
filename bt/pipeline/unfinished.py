"""Marks the stored runs that a command sets out to replace, so that no gate passes in its place.

A mark is never removed, since a killed command removes nothing. It lapses once a run with the
command's settings has been stored or reused.
"""

import json
import time
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from datetime import UTC, datetime
from pathlib import Path
from typing import TYPE_CHECKING

from bt.errors import UserError
from bt.pipeline.identity import digest, settings_digest
from bt.spec import Job, run_name
from bt.store import workspace

if TYPE_CHECKING:
    from bt.store.tracking import Store, StoredRun

_MARK = "bt.asked_again"
_COMMANDS = workspace.ROOT / "commands"


def mark(jobs: Sequence[Job], store: "Store") -> None:
    """Mark the runs with a job's settings, and those on another `model.revision` of its model."""
    asked = {_settings(job): job.spec.params for job in jobs if job.requested}
    for run in store.evaluations():
        newer = [key for key, params in asked.items() if _is_other_revision(run.params, params)]
        _mark(store, run, _among(run, list(asked)) or newer)


def remember(arguments: Sequence[str], jobs: Sequence[Job]) -> None:
    """Keep a command's settings, which cannot be worked out once one of its files is faulty."""
    _COMMANDS.mkdir(parents=True, exist_ok=True)
    _file_of(arguments).write_text(" ".join(map(_settings, jobs)), encoding="ascii")


@contextmanager
def marking_if_rejected(arguments: Sequence[str]) -> Iterator[None]:
    """Mark the runs of a command that has worked here before, if it now cannot even start."""
    try:
        yield
    except UserError:
        if (file := _file_of(arguments)).exists():
            from bt.store.tracking import Store  # Other mistakes are reported without this wait.

            store, settings = Store(), file.read_text("ascii", errors="replace").split()
            for run in store.evaluations():
                _mark(store, run, _among(run, settings))
        raise


def why_outdated(run: "StoredRun", everything: Sequence["StoredRun"]) -> str:
    """Say that the command which should have replaced this run has not finished, if it has not."""
    began, settings = json.loads(run.tags.get(_MARK, "[0, []]"))
    if all(any(_finished(other, key) >= began for other in everything) for key in settings):
        return ""
    return (
        f"a newer `bt run` of this model ({datetime.fromtimestamp(began, UTC):%Y-%m-%d %H:%M} UTC) "
        "failed or has not finished, and these answers are from before it. Run it again, or judge "
        f"the old answers with the filter run={run.id[:8]}"
    )


def _mark(store: "Store", run: "StoredRun", settings: Sequence[str]) -> None:
    if settings:
        store.tag(run, {_MARK: json.dumps([round(time.time(), 3), settings])})


def _settings(job: Job) -> str:
    return settings_digest(job.spec, job.config_yaml)


def _among(run: "StoredRun", settings: Sequence[str]) -> list[str]:
    return [key for key in settings if _finished(run, key)]


def _finished(run: "StoredRun", settings: str) -> float:
    """Give the time at which a command with these settings last ended in this run, or 0."""
    return max((at for tag, at in run.settings.items() if tag.endswith(settings)), default=0)


def _is_other_revision(stored: Mapping[str, str], asked: Mapping[str, str]) -> bool:
    if (revision := stored.get("model_revision")) in (None, asked["model_revision"]):
        return False
    return run_name(stored) == run_name({**asked, "model_revision": str(revision)})


def _file_of(arguments: Sequence[str]) -> Path:
    return _COMMANDS / digest(sorted(arguments))
