import gc
import os
import shutil
from pathlib import Path

import pytest
from hypothesis import settings

# Heavy libraries are imported where they are used: xdist's controller loads this file too.
settings.register_profile("quick", max_examples=25, deadline=None, derandomize=True, database=None)
settings.load_profile("quick")
gc.set_threshold(100_000)  # As the command line does.

if os.environ.get("BT_DATA_DIR"):  # Tests change folder.
    os.environ["BT_DATA_DIR"] = str(Path(os.environ["BT_DATA_DIR"]).resolve())
for name in ("MLFLOW_TRACKING_URI", "MLFLOW_EXPERIMENT_NAME", "BT_DEBUG"):
    os.environ.pop(name, None)


def pytest_configure(config):
    config.addinivalue_line("markers", "draws: looks at figures, which other tests skip")


@pytest.fixture(autouse=True, scope="session")
def slow_steps_once():
    from tests.support import once

    once.install()
    gc.freeze()  # What is imported stays, and need not be scanned by each collection.
    yield
    gc.freeze()


@pytest.fixture(autouse=True)
def own_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


@pytest.fixture(autouse=True)
def figures_only_where_looked_at(request, monkeypatch):
    """Drawing takes longer than all the rest of a stored run. Mark a test `draws` to have it."""
    if not request.node.get_closest_marker("draws"):
        monkeypatch.setattr("bt.report.gallery.draw_run", lambda *_: None)
        monkeypatch.setattr("bt.report.gallery.pictures", lambda *_: [])
        monkeypatch.setattr("bt.report.gallery.lead", lambda *_: [])


@pytest.fixture(scope="session")
def empty_database(tmp_path_factory):
    from bt.store.tracking import Store

    database = tmp_path_factory.mktemp("empty") / "mlflow.db"
    with pytest.MonkeyPatch.context() as patch:
        patch.chdir(database.parent)
        Store()
    return database


@pytest.fixture
def store(empty_database, tmp_path):
    """A real store. Copied, since creating one takes seconds."""
    from bt.store.tracking import Store

    shutil.copy(empty_database, tmp_path)
    return Store()


@pytest.fixture(scope="session")
def tiny_folder(tmp_path_factory):
    from tests.support import tiny

    return tiny.save(tmp_path_factory.mktemp("models") / "tiny")


@pytest.fixture
def published_data():
    folder = Path(os.environ.get("BT_DATA_DIR", "unset"))
    if not all((folder / name).is_dir() for name in ("winobias", "winogender", "bbq")):
        pytest.skip("needs the published data sets under BT_DATA_DIR")
    return folder
