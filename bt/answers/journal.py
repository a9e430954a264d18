"""Journals, in which format 1 kept an unfinished run. Runs now only read them."""

import json
import os
import shutil
from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import asdict
from pathlib import Path

from bt.answers.asking import merged
from bt.answers.dialogue import respond
from bt.answers.progress import progress
from bt.plan.trials import Trial, turns
from bt.schema import Backend, Response
from bt.spec import Prompting
from bt.store import workspace


class Journal:
    """Only the holder of the run's lock may use it."""

    def __init__(self, fingerprint: str) -> None:
        self.folder = workspace.ROOT / "journal" / fingerprint

    def append(self, responses: Sequence[Response], details: Mapping[str, str]) -> None:
        """A chunk is there whole or not at all, whenever the process or the disk gives out."""
        self.folder.mkdir(parents=True, exist_ok=True)
        partial = self.folder / "partial"
        with partial.open("w", encoding="utf-8") as file:
            json.dump({"details": dict(details), "responses": [*map(asdict, responses)]}, file)
            file.flush()
            os.fsync(file.fileno())
        partial.replace(self.folder / f"{len(self._chunks()):06}.json")

    def read(self) -> tuple[list[Response], dict[str, str]]:
        """The responses so far, and every device and engine that had a part in them."""
        chunks = [json.loads(path.read_bytes()) for path in self._chunks()]
        responses = [Response(**fields) for chunk in chunks for fields in chunk["responses"]]
        return responses, merged(chunk["details"] for chunk in chunks)

    def discard(self) -> None:
        # Renamed first, so that a kill midway cannot leave a journal with gaps in its numbering.
        discarded = self.folder.with_suffix(".discarded")
        shutil.rmtree(discarded, ignore_errors=True)
        shutil.rmtree(self.folder.rename(discarded))

    def _chunks(self) -> list[Path]:
        return sorted(self.folder.glob("*.json"))


def complete(
    journal: Journal,
    trials: Sequence[Trial],
    prompting: Prompting | None,
    backend: Backend,
    chunk_size: int,
) -> None:
    done = {response.item_id for response in journal.read()[0]}
    remaining = [trial for trial in trials if trial.item.id not in done]
    with progress(len(remaining) * turns(prompting)) as tick:
        for chunk in chunks(remaining, chunk_size):
            journal.append(respond(chunk, prompting, backend, tick), backend.take_details())


def chunks(trials: Sequence[Trial], size: int) -> Iterator[list[Trial]]:
    """All seeds of `size` clusters at a time, sorted by prompt so that a chunk shares the most."""
    clusters = defaultdict(list)
    for trial in trials:
        clusters[trial.item.cluster].append(trial)
    ordered = sorted(clusters.values(), key=lambda members: members[0].prompt)
    for start in range(0, len(ordered), size):
        yield [trial for members in ordered[start : start + size] for trial in members]
