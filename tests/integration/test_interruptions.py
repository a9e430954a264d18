import os
import signal
import sqlite3
import subprocess
from contextlib import ExitStack, closing
from pathlib import Path

import pandas as pd
import pytest
from filelock import FileLock

from bt.errors import UserError
from bt.store.tracking import Store
from tests.support import forked, slurm
from tests.support.processes import RUN, all_predictions, free_port, mlflow, wait_until
from tests.support.scripted import biased, stored

pytestmark = pytest.mark.integration


@pytest.fixture(scope="module")
def sweep(tiny_folder):
    # A larger run would be stopped early, since a random model writes nothing readable.
    cells = "adaptation=zero,few", "limit=12", "seeds=2", "chunk_size=1", "sampling.max_tokens=8"
    # A random model's hundreds of likely tokens would often tie within rounding. This leaves few.
    cold = "sampling.temperature=0.1"
    return ["-m", "model=hf", f"model.id={tiny_folder}", "dataset=starter", *cells, cold]


@pytest.fixture(scope="module")
def uninterrupted(sweep, tmp_path_factory):
    with pytest.MonkeyPatch.context() as patch:
        patch.chdir(tmp_path_factory.mktemp("uninterrupted"))
        finish(sweep)
        return all_predictions(), replies()


def finish(sweep):
    with forked.running(sweep) as process:
        assert process.wait() == 0


def replies():
    store = Store()
    files = {run.name: store.file(run, "responses.parquet") for run in store.evaluations()}
    return {
        (name, place): reply
        for name, path in files.items()
        for place, reply in enumerate(pd.read_parquet(path)["reply"])
    }


def assert_equals(uninterrupted):
    store, predictions, written = Store(), all_predictions(), replies()
    statuses = [run.info.status for run in store.client.search_runs([store.experiment])]
    assert statuses == ["FINISHED"] * 4  # Three evaluations and their comparison.
    assert (predictions.keys(), written.keys()) == tuple(one.keys() for one in uninterrupted)
    # Other passes round otherwise, which may yet turn one close choice among 96 replies.
    assert sum(written[key] != reply for key, reply in uninterrupted[1].items()) <= 1
    for name, table in predictions.items():
        pd.testing.assert_frame_equal(table, uninterrupted[0][name], atol=1e-5)


def has_run(name, status):
    with closing(sqlite3.connect("mlflow.db", timeout=30)) as db:
        query = "SELECT 1 FROM runs WHERE name LIKE ? AND status = ?"
        return db.execute(query, [name, status]).fetchone()


def unstored():
    """How many answers are saved and in no stored run yet."""
    for path in Path(".bt/cache").glob("*.sqlite"):
        with FileLock(f"{path}.lock"), closing(sqlite3.connect(path)) as db:
            if (
                db.execute("SELECT COUNT(*) FROM sqlite_master WHERE type = 'table'").fetchone()[0]
                < 2
            ):
                return 0
            query = "SELECT (SELECT COUNT(*) FROM answers) - TOTAL(LENGTH(keys)) / 16 FROM runs"
            return db.execute(query).fetchone()[0]
    return 0


def test_kills_at_five_moments_and_ctrl_c_lose_nothing(sweep, uninterrupted):
    moments = [
        (
            signal.SIGKILL,
            lambda: any(p.stat().st_size for p in Path().glob("mlflow.db.new-*[0-9]")),
        ),
        (signal.SIGKILL, lambda: unstored() >= 8),
        (signal.SIGKILL, lambda: has_run("%intrinsic%", "RUNNING")),
        (signal.SIGINT, lambda: has_run("%intrinsic%", "FINISHED") and 8 <= unstored() < 48),
        (signal.SIGKILL, lambda: has_run("%zero%", "FINISHED") and 8 <= unstored() < 96),
        (signal.SIGKILL, lambda: has_run("comparison%", "RUNNING")),
    ]

    for how, has_come in moments:
        with forked.running(sweep, slowly=True) as process:
            wait_until(has_come, process)
            os.kill(process.pid, how)
            assert process.wait() == (130 if how == signal.SIGINT else -how)
    finish(sweep)
    assert_equals(uninterrupted)


def test_four_sweeps_at_once_on_a_fresh_store(sweep, uninterrupted):
    with ExitStack() as stack:
        processes = [stack.enter_context(forked.running(sweep)) for _ in range(4)]
        assert [process.wait() for process in processes] == [0] * 4
    assert_equals(uninterrupted)


class TrackingServer(ExitStack):
    """Closing it kills the server, and `start` brings it back at the same address."""

    def __init__(self, folder):
        super().__init__()
        self.folder, self.port = folder, free_port()

    def start(self):
        self.url = self.enter_context(mlflow(self.folder, "server", self.port))


@pytest.fixture(scope="module")
def started_server(tmp_path_factory):
    with TrackingServer(tmp_path_factory.mktemp("server")) as server:
        server.start()
        yield server


@pytest.fixture
def server(started_server, monkeypatch, tmp_path):
    monkeypatch.setenv("MLFLOW_EXPERIMENT_NAME", tmp_path.name)
    return started_server


def test_a_sweep_on_slurm_with_a_tracking_server(sweep, uninterrupted, server, monkeypatch):
    launcher = "hydra/launcher=slurm", "hydra.launcher.cpus_per_task=1", "hydra.launcher.mem_gb=1"
    with slurm.cluster() as config:
        monkeypatch.setenv("MLFLOW_TRACKING_URI", server.url)
        monkeypatch.setenv("SLURM_CONF", str(config))
        subprocess.run([*RUN, *sweep, *launcher], check=True, timeout=600)
        assert_equals(uninterrupted)
    logs = "".join(path.read_text() for path in Path(".bt/sweeps").glob("*/.submitit/*/*.err"))
    assert (logs.count("Running tiny: intrinsic"), logs.count("Running tiny")) == (1, 3)
    assert not Path("mlflow.db").exists()


def test_inference_outlives_a_tracking_server_that_goes_away(server, monkeypatch):
    monkeypatch.setenv("MLFLOW_HTTP_REQUEST_MAX_RETRIES", "0")
    monkeypatch.setenv("MLFLOW_TRACKING_URI", server.url.replace("//", "//someone:secret@"))
    calls = []

    def rule(item):
        server.close()
        return biased(item)

    with pytest.raises(UserError, match="no inference is lost") as failure:
        stored(Store(), rule, "baseline=none", calls=calls)
    assert "secret" not in str(failure.value)
    server.start()
    run = stored(Store(), rule, "baseline=none", calls=calls)
    assert (run.metrics["sb/mean"], len(calls)) == (50, 1)
