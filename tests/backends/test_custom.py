"""A new backend takes one class and one config file."""

import re
from pathlib import Path

import pytest

from bt import api
from bt.backends.base import Backend
from bt.errors import UserError
from bt.schema import Reply

CELL = {"config_dir": "my_conf", "model": "parrot", "dataset": "starter", "limit": 4, "seeds": 1}
ASKED = []


class Parrot(Backend):
    def answer(self, requests):
        for index, request in enumerate(requests):
            ASKED.append(request)
            yield index, Reply(self.source.settings["says"], False)


@pytest.fixture(autouse=True)
def config_file(own_folder):
    ASKED.clear()
    Path("my_conf/model").mkdir(parents=True)
    text = f"backend: {__name__}.Parrot\nid: polly\nrevision: null\nsays: A\n"
    Path("my_conf/model/parrot.yaml").write_text(text)


def test_its_settings_reach_it_and_tell_its_runs_apart(store):
    runs = api.sweep("model.says=A,B", "model.revision=1", **CELL)
    replies = [set(api.load_responses(run.id)["reply"]) for run in runs]
    assert (replies, len(ASKED), len(api.load_runs())) == ([{"A"}, {"B"}], 16, 2)
    assert api.run("model.revision=1", **CELL).id == runs[0].id
    assert set(api.compare().results["run_id"]) == {run.id for run in runs}
    assert len(ASKED) == 16


def test_without_a_revision_nothing_is_reused_since_the_model_may_have_changed(store):
    assert api.run(**CELL).id != api.run(**CELL).id
    assert len(ASKED) == 16


@pytest.mark.parametrize(
    ("setting", "message"),
    [
        ("readout=letter", "polly gives replies, not scores"),
        ("model.backend=nowhere.Parrot", "cannot be imported"),
        ("model.backend=pathlib.Path", "must name a subclass"),
    ],
)
def test_a_mistake_is_named_before_anything_is_asked(setting, message, store):
    with pytest.raises(UserError, match=re.escape(message)):
        api.run(setting, **CELL)
    assert not ASKED
