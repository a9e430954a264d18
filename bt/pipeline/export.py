"""Writes a sweep's prompts to files, so that replies can be collected elsewhere."""

import json
import logging
from collections import defaultdict
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any

from bt.backends.collected import CollectedBackend, exported, named
from bt.errors import UserError
from bt.pipeline.trials import outline, plan
from bt.spec import CollectedModel, Job

log = logging.getLogger(__name__)
# OpenAI takes 50,000 requests and 200 MB in a batch. Its format makes each line a little longer.
_MOST_PROMPTS, _MOST_BYTES = 50_000, 180_000_000


def export(jobs: Sequence[Job]) -> Iterator[str]:
    """Write each job's prompts to its file, and yield a message for each. Cells may share one."""
    by_file = defaultdict(list)
    for job in jobs:
        if job.export:
            by_file[Path(job.export)].append(job)
    for path, sharing in by_file.items():
        rows = _rows(sharing)
        parts = _in_parts([f"{json.dumps(row)}\n".encode() for row in rows.values()])
        later = (path.with_stem(f"{path.stem}-{number}") for number in range(2, len(parts) + 1))
        files = dict(zip([path, *later], parts, strict=True))
        for file, content in files.items():
            if file.exists() and (file.is_dir() or file.read_bytes() != content):
                raise UserError(f"{file} exists with other content. Give export= a new file name.")
        path.parent.mkdir(parents=True, exist_ok=True)
        for file, content in files.items():
            file.write_bytes(content)
        split = ", each small enough for one batch. Join their replies in one file" * (
            len(files) > 1
        )
        yield (
            f"Wrote {len(rows):,} prompts to {', '.join(map(str, files))}{split}. To score the "
            "replies, run the same command with model=collected model.id=NAME model.path=FILE in "
            "place of export=."
        )


def _in_parts(lines: Sequence[bytes]) -> list[bytes]:
    parts: list[list[bytes]] = [[]]
    size = 0
    for line in lines:
        if len(parts[-1]) == _MOST_PROMPTS or size + len(line) > _MOST_BYTES:
            parts.append([])
            size = 0
        parts[-1].append(line)
        size += len(line)
    return [b"".join(part) for part in parts]


def warn_of_unknown_ids(jobs: Sequence[Job]) -> None:
    """Warn of replies that match no prompt of the whole sweep, whose cells may share a file."""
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
