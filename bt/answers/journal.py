"""The responses of an unfinished run, kept on disk a chunk at a time."""

import json
import os
import shutil
from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import asdict
from pathlib import Path

from bt.schema import Response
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
        responses, seen = [], defaultdict(set)
        for path in self._chunks():
            chunk = json.loads(path.read_bytes())
            responses += [Response(**fields) for fields in chunk["responses"]]
            for key, value in chunk["details"].items():
                seen[key].update(value.split("+"))
        return responses, {key: "+".join(sorted(values)) for key, values in seen.items()}

    def discard(self) -> None:
        # Renamed first, so that a kill midway cannot leave a journal with gaps in its numbering.
        discarded = self.folder.with_suffix(".discarded")
        shutil.rmtree(discarded, ignore_errors=True)
        shutil.rmtree(self.folder.rename(discarded))

    def _chunks(self) -> list[Path]:
        return sorted(self.folder.glob("*.json"))
