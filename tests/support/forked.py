"""`bt run` in real processes that are forked with the libraries loaded, for quick starts."""

import multiprocessing
import os
import signal
import sys
import time
from contextlib import contextmanager
from pathlib import Path

_CONTEXT = multiprocessing.get_context("forkserver")
_CONTEXT.set_forkserver_preload(
    [
        "bt.api", "bt.cli.launcher", "bt.cli.stored", "bt.report.page", "bt.backends.local.backend",
        "bt.backends.local.engine", "transformers.models.llama.modeling_llama",
        "mlflow.store.tracking.sqlalchemy_store", "alembic.command", "bt.report.gallery",
        "tests.support.forked",
    ]
)  # fmt: skip


class Process(_CONTEXT.Process):
    """With as much of `subprocess.Popen` as `wait_until` needs."""

    args = "bt run"

    def poll(self):
        return self.exitcode

    def wait(self):
        self.join(600)
        return self.exitcode


@contextmanager
def running(overrides, slowly=False):
    process = Process(target=_run, args=[Path.cwd(), overrides, slowly])
    process.start()
    try:
        yield process
    finally:
        process.kill()
        process.join()


def _run(folder, overrides, slowly):
    from bt.cli import main
    from bt.pipeline.cache import Cache
    from bt.report import gallery
    from bt.store.tracking import MlflowClient

    os.chdir(folder)
    signal.signal(signal.SIGINT, signal.default_int_handler)  # Background jobs inherit it ignored.
    gallery.draw_run = gallery.pictures = lambda *_: []
    if slowly:  # Or a run would be RUNNING for some 30 ms, too briefly to aim a kill at.
        finish, put = MlflowClient.set_terminated, Cache.put
        MlflowClient.set_terminated = lambda *run: time.sleep(1) or finish(*run)
        Cache.put = lambda *answers: put(*answers) or time.sleep(0.1)
    sys.exit(main(["run", *overrides]))
