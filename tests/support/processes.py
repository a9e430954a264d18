"""Real processes and servers on loopback, each stopped when its test ends."""

import os
import shutil
import signal
import socket
import subprocess
import sys
import time
from contextlib import contextmanager, suppress
from pathlib import Path
from urllib.request import urlopen

import pytest

from bt import api

ROOT = Path(__file__).parents[2]
RUN = [sys.executable, str(ROOT / "run.py")]
QUIET = ["--disable-background-networking", "--disable-component-update", "--disable-quic"]
"""These flags keep Chromium from calling home."""


def program(name):
    path = shutil.which(name, path=f"{os.environ['PATH']}:/usr/sbin:{ROOT}/.tools/bin")
    return path or pytest.fail(f"{name} is not installed: see CONTRIBUTING.md")


def free_port():
    with socket.create_server(("127.0.0.1", 0)) as listener:
        return listener.getsockname()[1]


def wait_until(condition, process, seconds=240):
    deadline = time.monotonic() + seconds
    while not condition():
        assert process.poll() is None, f"{process.args} ended first"
        assert time.monotonic() < deadline, f"{process.args} never got there"
        time.sleep(0.04)


@contextmanager
def running(command, **options):
    process = subprocess.Popen(list(map(str, command)), start_new_session=True, **options)
    try:
        yield process
    finally:
        with suppress(ProcessLookupError):
            os.killpg(process.pid, signal.SIGKILL)
        process.wait()


def is_healthy(url):
    time.sleep(0.2)
    with suppress(OSError), urlopen(f"{url}/health", timeout=10):
        return True


@contextmanager
def web_server(command, port, **options):
    url = f"http://127.0.0.1:{port}"

    with running([*command, "--host", "127.0.0.1", "--port", port], **options) as process:
        wait_until(lambda: is_healthy(url), process)
        yield url


def mlflow(folder, command, port=None):
    environment = {k: v for k, v in os.environ.items() if k != "MLFLOW_TRACKING_URI"}
    environment["MLFLOW_SERVER_ENABLE_JOB_EXECUTION"] = "false"
    words = [sys.executable, "-m", "mlflow", command, "--workers=1"]
    return web_server(words, port or free_port(), cwd=folder, env=environment)


def all_predictions():
    return {name: api.load_predictions(run) for run, name in api.load_runs()["name"].items()}
