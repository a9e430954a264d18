import os
import signal
import sqlite3
import subprocess
import sys
from contextlib import ExitStack, closing
from pathlib import Path

import pandas as pd
import pytest
from filelock import FileLock

from bt.errors import UserError
from bt.store.tracking import Store
from tests.support import slurm
from tests.support.processes import RUN, all_predictions, free_port, mlflow, running, wait_until
from tests.support.scripted import biased, stored

pytestmark = pytest.mark.integration
# A run is RUNNING for only some 30 ms, too briefly to aim a kill at.
SLOW_TO_FINISH = """
import sys, time
from bt.answers.cache import Cache
from bt.cli import main
from bt.store.tracking import MlflowClient
finish = MlflowClient.set_terminated
MlflowClient.set_terminated = lambda *run: time.sleep(1) or finish(*run)
put = Cache.put
Cache.put = lambda *answers: put(*answers) or time.sleep(0.05)
sys.exit(main(["run", *sys.argv[1:]]))
"""


@pytest.fixture(scope="module")
def sweep(tiny_folder):
    cells = "adaptation=zero,few", "limit=24", "seeds=2", "chunk_size=2", "sampling.max_tokens=8"
    return [*RUN, "-m", "model=hf", f"model.id={tiny_folder}", "dataset=starter", *cells]


@pytest.fixture(scope="module")
def uninterrupted(sweep, tmp_path_factory):
    with pytest.MonkeyPatch.context() as patch:
        patch.chdir(tmp_path_factory.mktemp("uninterrupted"))
        subprocess.run(sweep, check=True)
        return all_predictions(), replies()


def replies():
    store = Store()
    files = {run.name: store.file(run, "responses.parquet") for run in store.evaluations()}
    return {name: list(pd.read_parquet(path)["reply"]) for name, path in files.items()}


def assert_equals(uninterrupted):
    store, predictions = Store(), all_predictions()
    statuses = [run.info.status for run in store.client.search_runs([store.experiment])]
    assert statuses == ["FINISHED"] * 4  # Three evaluations and their comparison.
    assert (predictions.keys(), replies()) == (uninterrupted[0].keys(), uninterrupted[1])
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

    def allow_ctrl_c():  # Background jobs inherit it ignored.
        signal.signal(signal.SIGINT, signal.SIG_DFL)

    for how, has_come in moments:
        command = [sys.executable, "-c", SLOW_TO_FINISH, *sweep[len(RUN) :]]
        with running(command, preexec_fn=allow_ctrl_c) as process:
            wait_until(has_come, process)
            process.send_signal(how)
            assert process.wait() == (130 if how == signal.SIGINT else -how)
    subprocess.run(sweep, check=True)
    assert_equals(uninterrupted)


def test_four_sweeps_at_once_on_a_fresh_store(sweep, uninterrupted):
    with ExitStack() as stack:
        environment = os.environ | {"OMP_NUM_THREADS": "1"}
        processes = [stack.enter_context(running(sweep, env=environment)) for _ in range(4)]
        assert [process.wait(600) for process in processes] == [0] * 4
    assert_equals(uninterrupted)


def test_a_sweep_on_slurm_with_a_tracking_server(
    sweep, uninterrupted, tmp_path_factory, monkeypatch
):
    launcher = "hydra/launcher=slurm", "hydra.launcher.cpus_per_task=1", "hydra.launcher.mem_gb=1"
    with mlflow(tmp_path_factory.mktemp("server"), "server") as url, slurm.cluster() as config:
        monkeypatch.setenv("MLFLOW_TRACKING_URI", url)
        monkeypatch.setenv("SLURM_CONF", str(config))
        subprocess.run([*sweep, *launcher], check=True, timeout=600)
        assert_equals(uninterrupted)
    logs = "".join(path.read_text() for path in Path(".bt/sweeps").glob("*/.submitit/*/*.err"))
    assert (logs.count("Running tiny: intrinsic"), logs.count("Running tiny")) == (1, 3)
    assert not Path("mlflow.db").exists()


def test_inference_outlives_a_tracking_server_that_goes_away(tmp_path_factory, monkeypatch):
    folder, port, calls = tmp_path_factory.mktemp("server"), free_port(), []
    monkeypatch.setenv("MLFLOW_HTTP_REQUEST_MAX_RETRIES", "0")
    with ExitStack() as server:
        url = server.enter_context(mlflow(folder, "server", port))
        monkeypatch.setenv("MLFLOW_TRACKING_URI", url.replace("//", "//someone:secret@"))

        def rule(item):
            server.close()
            return biased(item)

        with pytest.raises(UserError, match="no inference is lost") as failure:
            stored(Store(), rule, "baseline=none", calls=calls)
    assert "secret" not in str(failure.value)
    with mlflow(folder, "server", port):
        run = stored(Store(), rule, "baseline=none", calls=calls)
    assert (run.metrics["sb/mean"], len(calls)) == (50, 1)
