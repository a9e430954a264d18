"""The stored runs and cached answers that a preview takes into account. It changes none."""

import logging
import os
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import TYPE_CHECKING

from bt.answers.earlier import known_answers
from bt.errors import UserError
from bt.plan.cells import Cell
from bt.plan.identity import weights_digest
from bt.plan.remaining import Lookup
from bt.schema import Answer
from bt.spec import Job, Source
from bt.store import workspace
from bt.trip.command import foreseen

if TYPE_CHECKING:
    from bt.store.tracking import Store, StoredRun

log = logging.getLogger(__name__)
# Other revisions of a model run at the same pace.
_SAME_PACE = ("model_id", "url", "dtype", "quantization", "extra_body")


class History:
    """A `plan.preview.Past`."""

    def __init__(self, jobs: Sequence[Job]) -> None:
        self.command = foreseen(jobs)
        self.store: Store | None = None
        self.runs: list[StoredRun] = []
        self._digests: dict[Source, str | None] = {}
        # MLflow takes seconds to import.
        if os.getenv("MLFLOW_TRACKING_URI") or Path("mlflow.db").exists():
            from bt.store import tracking

            try:
                store = tracking.Store(create=False)
                self.store, self.runs = store, store.evaluations()
            except UserError as error:
                log.warning("Stored runs are not taken into account. %s", error)

    def is_stored(self, cell: Cell) -> bool:
        runs = {run.fingerprint: run for run in self._same_weights(cell)}
        return bool(runs) and self.command.fingerprint(cell, runs.get) in runs

    def answers(self, cell: Cell) -> Lookup:
        if not self._weights(cell):
            return lambda _: {}
        store, runs, kept = self.store, self._same_weights(cell), self.command.cache(cell)
        doomed, earlier = set[bytes](), known_answers(cell, kept, store, runs)
        if store:
            for deleted in kept.noted_runs(store.name) - {run.fingerprint for run in runs}:
                doomed.update(kept.keys_of(store.name, deleted))

        def known(keys: Sequence[bytes]) -> Mapping[bytes, Answer]:
            found = earlier([key for key in keys if key not in doomed])
            return {key: one.answer for key, one in found.items()}

        return known

    def same_model_and_device(self, cell: Cell) -> list["StoredRun"]:
        if not self._weights(cell):
            return []
        params = cell.spec.params | dict(cell.backend.identity)
        device = cell.backend.take_details()["device"]
        return [
            run
            for run in self.runs
            if run.tags.get("bt.device") == device
            and all(run.params.get(key) == params.get(key) for key in _SAME_PACE)
        ]

    def _same_weights(self, cell: Cell) -> list["StoredRun"]:
        return [run for run in self.runs if run.tags["bt.weights"] == self._weights(cell)]

    def _weights(self, cell: Cell) -> str | None:
        """Naming weights reads a whole folder or calls a server, so it must have a use."""
        if not self.runs and not workspace.CACHE.exists() and not self.command.folder.exists():
            return None
        if (source := cell.spec.model.source) not in self._digests:
            try:
                self._digests[source] = weights_digest(cell.backend)
            except UserError as error:
                log.warning("Earlier work of %s is not taken into account. %s", source.id, error)
                self._digests[source] = None
        return self._digests[source]
