"""Stores finished runs in MLflow. No other module imports it."""

import math
import os
import re
import shutil
import sqlite3
import time
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from dataclasses import replace
from functools import partial
from itertools import count
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any
from urllib.parse import urlsplit
from urllib.request import url2pathname

from filelock import FileLock
from sqlalchemy.exc import SQLAlchemyError

from bt.errors import UserError, first_line, storage_fault
from bt.store import migrations, views
from bt.store.database import (
    MOVABLE,
    artifacts_beside,
    compact,
    create_whole,
    follow_move,
    is_read_only,
)
from bt.store.records import FORMAT_VERSION, Files, StoredRun

# Nothing leaves the machine unasked, and a dead server is noticed in seconds, not minutes.
for _name, _value in {
    "MLFLOW_DISABLE_TELEMETRY": "true",
    "MLFLOW_DISABLE_AGENT_HINT": "1",
    "MLFLOW_MODEL_CATALOG_URI": "",
    "MLFLOW_LOGGING_LEVEL": "ERROR",
    "MLFLOW_ENABLE_ARTIFACTS_PROGRESS_BAR": "false",
    "MLFLOW_HTTP_REQUEST_MAX_RETRIES": "3",
}.items():
    os.environ.setdefault(_name, _value)

from mlflow import MlflowClient, active_run, log_metrics  # noqa: E402
from mlflow.entities import Dataset, DatasetInput, Metric, Param, RunTag, ViewType  # noqa: E402
from mlflow.exceptions import MlflowException  # noqa: E402
from mlflow.store.artifact.artifact_repository_registry import get_artifact_repository  # noqa: E402

__all__ = ["Store", "StoredRun"]
_SQLITE = "sqlite:///"
_NAME_PREFIX = "bt.name_prefix"


class Store:
    """The store is `MLFLOW_TRACKING_URI`, or else mlflow.db and mlruns/ in the working folder."""

    def __init__(self, *, create: bool = True) -> None:
        self.uri = os.environ.get("MLFLOW_TRACKING_URI") or f"{_SQLITE}mlflow.db"
        self._experiment_name = os.environ.get("MLFLOW_EXPERIMENT_NAME") or "bias-transfer"
        self.database, self.is_served = None, self.uri.startswith("http")
        self._artifacts, self._deleted_experiments = "", list[str]()
        self._downloads = TemporaryDirectory(prefix="bt-")
        if self.uri.startswith(_SQLITE):
            self.database = Path(self.uri.removeprefix(_SQLITE)).resolve()
            self.uri = f"{_SQLITE}{self.database}"
        with self._explained():
            if self.database is None or (not create and self.is_read_only):
                self._connect()
            elif create or self.database.exists():
                self.database.parent.mkdir(parents=True, exist_ok=True)
                with FileLock(f"{self.database}.lock"):
                    create_whole(self.database, _migrate)
                    follow_move(self.database)
                    self._connect()
            else:
                raise UserError(
                    f"There are no runs here: {self.database} does not exist. Go to the folder "
                    "where you ran the study, or set MLFLOW_TRACKING_URI."
                )

    @property
    def name(self) -> str:
        """Name the store alike however its address is written, and after its folder has moved."""
        where = os.path.relpath(self.database) if self.database else _without_secrets(self.uri)
        return f"{where.rstrip('/')} {self._experiment_name}"

    @property
    def is_read_only(self) -> bool:
        return self.database is not None and is_read_only(self.database)

    @property
    def link(self) -> str:
        """Link to the table of runs, since MLflow's front page shows none."""
        root = _without_secrets(self.uri).rstrip("/") if self.is_served else "http://127.0.0.1:5000"
        return f"{root}/#/experiments/{self.experiment}/runs?workflowType=machine_learning"

    def saved_view(self, runs: Sequence[StoredRun]) -> str:
        """Save a view of that table with the columns that suit these runs, and link to it."""
        if not runs or self.is_read_only:
            return self.link
        view = views.view_of(runs)
        with self._explained():
            self.client.set_experiment_tag(self.experiment, *view.tag)
        return f"{self.link}&viewStateShareKey={view.key}"

    def evaluations(self) -> list[StoredRun]:
        """Return the finished runs that are not deleted, oldest first, one for each fingerprint."""
        runs: dict[str, StoredRun] = {}
        for run in self._search("tags.`bt.kind` = 'evaluation' and status = 'FINISHED'"):
            runs.setdefault(run.fingerprint, run)
        return [self._with_trust_tags(run) for run in runs.values()]

    def find(self, fingerprint: str) -> StoredRun | None:
        runs = self._search(f"tags.`bt.fingerprint` = '{fingerprint}' and status = 'FINISHED'")
        return self._with_trust_tags(runs[0].readable()) if runs else None

    def comparisons(self) -> list[StoredRun]:
        return self._search("tags.`bt.kind` = 'comparison' and status = 'FINISHED'")

    def deleted(self) -> list[StoredRun]:
        """Return our runs that MLflow could restore, those of a deleted experiment included."""
        runs = self._search("", ViewType.DELETED_ONLY, self._deleted_experiments)
        return [run for run in runs if "bt.kind" in run.tags]

    def erase(self, run: StoredRun) -> None:
        """Remove a run for good. MLflow's own `mlflow gc` would erase others' experiments too."""
        with self._explained():
            if self.client.get_run(run.id).info.lifecycle_stage == "active":
                self.client.delete_run(run.id)
            get_artifact_repository(run.artifact_uri, tracking_uri=self.uri).delete_artifacts()
            if not self.is_served:  # A server lets no client remove a run's params.
                self.client._tracking_client.store._hard_delete_run(run.id)

    def compact(self) -> None:
        if self.database:
            with self._explained():
                compact(self.database)

    def was_deleted(self, fingerprint: str) -> bool:
        finished = f"tags.`bt.fingerprint` = '{fingerprint}' and status = 'FINISHED'"
        return bool(self._search(finished, ViewType.DELETED_ONLY))

    def publish(
        self,
        name: str,
        params: Mapping[str, str],
        tags: Mapping[str, str],
        metrics: Mapping[str, float],
        folder: Path,
        started: float | None = None,
        curves: Mapping[str, Sequence[float]] | None = None,
    ) -> StoredRun:
        """Store a whole run, and clear what a killed attempt at it left. Hold the run's lock.

        Each of the `curves` is a metric with a value for every step, counted from 1.
        """
        same = f"tags.`bt.fingerprint` = '{tags['bt.fingerprint']}'"
        with self._explained():
            for stale in self._search(f"{same} and status != 'FINISHED'"):
                self.client.set_terminated(stale.id, "KILLED")
                self.client.delete_run(stale.id)
            taken = [other.tags["mlflow.runName"] for other in self._search("")]
            prefix = views.name_prefix(name, taken)
            tags = {**tags, "bt.format": str(FORMAT_VERSION), _NAME_PREFIX: prefix}
            start = int(1000 * (started or time.time()))
            run = _stored(self.client.create_run(self.experiment, start, tags, prefix + name))
            pairs = [Param(key, value[:6000]) for key, value in params.items()]
            self.client.log_batch(run.id, params=pairs)
            if items := tags.get("bt.items"):
                data = Dataset(params["dataset"][:500], items[:8], "code", '{"tags": {}}')
                self.client.log_inputs(run.id, [DatasetInput(data)])
            self.update(run, {}, metrics, folder)
            for key, values in (curves or {}).items():
                points = [Metric(key, value, start, step) for step, value in enumerate(values, 1)]
                self.client.log_batch(run.id, points)
            self.client.set_terminated(run.id)
            return _stored(self.client.get_run(run.id))

    def update(
        self, run: StoredRun, tags: Mapping[str, str], metrics: Mapping[str, float], folder: Path
    ) -> StoredRun:
        # MLflow cannot delete a metric, so one that no longer holds is overwritten with NaN.
        values = dict.fromkeys(run.metrics, math.nan) | {
            _metric_key(key): value for key, value in metrics.items() if math.isfinite(value)
        }
        now = int(time.time() * 1000)
        with self._explained():
            if self.database:  # The client remembers a run's folder by its id, even in a copy.
                get_artifact_repository(run.artifact_uri).log_artifacts(str(folder))
            else:
                self.client.log_artifacts(run.id, str(folder))
            self.client.log_batch(run.id, [Metric(k, v, now, 0) for k, v in values.items()])
        shutil.rmtree(Path(self._downloads.name, run.id), ignore_errors=True)
        return self.tag(run, tags)

    def log_step(self, run: StoredRun, metrics: Mapping[str, float], step: int) -> None:
        """Add a point to each metric's curve, and to the user's own MLflow run if one is active."""
        values = {_metric_key(key): value for key, value in metrics.items() if math.isfinite(value)}
        now = int(time.time() * 1000)
        with self._explained():
            self.client.log_batch(run.id, [Metric(k, v, now, step) for k, v in values.items()])
            if active_run():
                log_metrics(values, step)

    def tag(self, run: StoredRun, tags: Mapping[str, str]) -> StoredRun:
        with self._explained():
            self.client.log_batch(run.id, tags=[RunTag(*pair) for pair in tags.items()])
            return _stored(self.client.get_run(run.id))

    def files(self, run: StoredRun) -> Files:
        return Files(partial(self.file, run))

    def file(self, run: StoredRun, name: str) -> Path:
        # A store that cannot be written to still names its old place after a move.
        uri = f"{self._artifacts}/{run.id}/artifacts" if self._artifacts else run.artifact_uri
        if uri.startswith("file:"):
            path = Path(url2pathname(urlsplit(uri).path), name)
        elif not (path := Path(self._downloads.name, run.id, name)).exists():
            path.parent.mkdir(exist_ok=True)
            with self._explained():
                self.client.download_artifacts(run.id, name, str(path.parent))
        if not path.exists():
            raise UserError(
                f"The run '{run.name}' has lost {path}. Keep mlruns/ beside mlflow.db, "
                "or delete the run in the MLflow UI and run it again."
            )
        return path

    def _with_trust_tags(self, run: StoredRun) -> StoredRun:
        """Give an earlier release's run today's tags, in the store too if it can be written to."""
        if not migrations.lacks_trust_tags(run):
            return run
        try:
            tags = migrations.trust_tags(run, self.files(run))
        except UserError as error:  # One run's lost files must not block the whole store.
            return replace(run, tags={**run.tags, "bt.untrusted": str(error)})
        if not self.is_read_only:
            with suppress(UserError):
                return self.tag(run, tags)
        return replace(run, tags={**run.tags, **tags})

    def _connect(self) -> None:
        self.client = MlflowClient(self.uri)
        wanted = self._experiment_name
        # A deleted experiment keeps its name, and restoring it would bring its runs back.
        for number in count(1):
            name = wanted if number == 1 else f"{wanted}-{number}"
            experiment = self.client.get_experiment_by_name(name) or self._create_experiment(name)
            if experiment.lifecycle_stage == "active":
                self.experiment: str = experiment.experiment_id
                if self.database and MOVABLE in experiment.tags:
                    folder = experiment.artifact_location.rpartition("/")[2]
                    self._artifacts = artifacts_beside(self.database, folder)
                return
            self._deleted_experiments.append(experiment.experiment_id)

    def _create_experiment(self, name: str) -> Any:
        try:
            if self.database:
                location = artifacts_beside(self.database, re.sub(r"[^A-Za-z0-9-]", "_", name))
                self.client.create_experiment(name, location, {MOVABLE: "true"})
            else:
                self.client.create_experiment(name)
        except MlflowException as error:
            if error.error_code != "RESOURCE_ALREADY_EXISTS":  # Another process was first.
                raise
        return self.client.get_experiment_by_name(name)

    def _search(
        self, condition: str, view: int = ViewType.ACTIVE_ONLY, also: Sequence[str] = ()
    ) -> list[StoredRun]:
        runs: list[StoredRun] = []
        token = None
        with self._explained():
            while True:
                page = self.client.search_runs(
                    [self.experiment, *also],
                    condition,
                    view,
                    order_by=["start_time ASC"],
                    page_token=token,
                )
                runs += map(_stored, page)
                if not (token := page.token):
                    return runs

    @contextmanager
    def _explained(self) -> Iterator[None]:
        try:
            yield
        except (MlflowException, SQLAlchemyError, sqlite3.Error, ConnectionError) as error:
            if fault := storage_fault(error):
                raise UserError(fault) from error
            raise UserError(
                _without_secrets(
                    f"MLflow at {self.uri} failed ({first_line(error)}). Check the store and "
                    "MLFLOW_TRACKING_URI, then run the command again: no inference is lost."
                )
            ) from error


def _stored(run: Any) -> StoredRun:
    metrics = {key: value for key, value in run.data.metrics.items() if not math.isnan(value)}
    info, params, tags = run.info, run.data.params, run.data.tags
    started = info.start_time / 1000
    name = info.run_name.removeprefix(tags.get(_NAME_PREFIX, ""))
    found = StoredRun(info.run_id, name, params, tags, metrics, info.artifact_uri, started)
    return migrations.with_default_tags(found)


def _migrate(database: Path) -> None:
    MlflowClient(f"{_SQLITE}{database}").search_experiments()


def _metric_key(key: str) -> str:
    """Escape a key, since one odd character in a group's name makes MLflow drop the whole batch."""
    return re.sub(r"[^A-Za-z0-9_ /-]|//|/$", lambda m: f"u{ord(m[0][0]):04x}", key)[:250]


def _without_secrets(text: str) -> str:
    return re.sub(r"://[^/\s]*@", "://", text)
