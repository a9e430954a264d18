"""A sweep's prompts, for replies that are collected elsewhere and then read back."""

import json
import logging
from collections import defaultdict
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any

from bt.backends.collected import CollectedBackend, exported, named
from bt.errors import UserError
from bt.plan.trials import outline, plan
from bt.spec import CollectedModel, Job

log = logging.getLogger(__name__)


def export(jobs: Sequence[Job]) -> Iterator[str]:
    """Writes each job's prompts to its file, and says so. Cells may share a file."""
    by_file = defaultdict(list)
    for job in jobs:
        if job.export:
            by_file[Path(job.export)].append(job)
    for path, sharing in by_file.items():
        rows = _rows(sharing)
        content = "".join(json.dumps(row) + "\n" for row in rows.values()).encode()
        if path.exists() and (path.is_dir() or path.read_bytes() != content):
            raise UserError(f"{path} exists, and is not these prompts. Export to another name.")
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_bytes(content)
        yield (
            f"Wrote {len(rows):,} prompts to {path}. To score the replies, run the same command "
            "with model=collected model.id=NAME model.path=FILE in place of export=."
        )


def warn_of_unknown_ids(jobs: Sequence[Job]) -> None:
    """Only the whole sweep can tell, since its cells may share a file."""
    by_source = defaultdict(list)
    for job in jobs:
        if isinstance(source := job.spec.model.source, CollectedModel):
            by_source[source].append(job)
    for source, sharing in by_source.items():
        known = _rows(sharing)
        if unknown := [id_ for id_ in CollectedBackend(source).replies if id_ not in known]:
            log.warning(
                "%s has ids that belong to none of these prompts, and are left out: %s.",
                source.path,
                named(unknown),
            )


def _rows(jobs: Sequence[Job]) -> dict[str, dict[str, Any]]:
    rows = (exported(outline(t, job.spec.prompting)) for job in jobs for t in plan(job.spec))
    return {row["id"]: row for row in rows}
