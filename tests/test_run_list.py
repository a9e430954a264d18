"""How stored runs are listed: by `bt list`, and in MLflow's saved view."""

import json
import re
import tomllib
from pathlib import Path

import pytest
from hypothesis import given
from hypothesis import strategies as st

from bt.cli import main
from bt.store.views import DESCRIPTION, name_prefix
from tests.support.scripted import biased, fair, stored


def shy(_):
    return "Unknown"


def test_the_list_gives_each_run_its_verdict_and_a_command_that_runs(store, capsys):
    runs = [stored(store, rule, "adaptation=intrinsic") for rule in (biased, fair)]
    runs.append(stored(store, shy, "baseline=none"))
    assert main(["list"]) == 0
    heading, *lines, _, advice = capsys.readouterr().out.splitlines()
    rows = [re.split(r"  +", line) for line in lines]
    assert heading.split() == ["ID", "Date", "Verdict", "Run", "Result"]
    assert [row[0] for row in rows] == [run.id[:8] for run in runs]
    assert [row[2].lower() for row in rows] == ["biased", "no bias shown", "cannot tell"]
    assert f"{runs[0].metrics['sb/mean']:.1f}" in rows[0][4]
    assert main(advice.partition(": bt ")[2].split()) == 0

    capsys.readouterr()
    assert main(["list", "model=fair"]) == 0
    listed = capsys.readouterr().out
    assert [run.id[:8] in listed for run in runs] == [False, True, False]


def test_listing_where_nothing_is_stored_creates_nothing(capsys):
    assert main(["list"]) == 2
    assert "There are no runs here" in capsys.readouterr().err
    assert not list(Path().iterdir())


def test_the_version_is_the_projects(capsys):
    project = tomllib.loads((Path(__file__).parents[1] / "pyproject.toml").read_text("utf-8"))
    with pytest.raises(SystemExit):
        main(["--version"])
    assert capsys.readouterr().out == f"bt {project['project']['version']}\n"


def test_the_saved_view_has_the_main_metrics_and_only_the_settings_that_differ(store):
    for shots in (1, 2):
        stored(store, biased, "adaptation=few", f"n_shot={shots}")
    link = store.saved_view(store.evaluations())
    assert store.saved_view(store.evaluations()) == link
    tags = store.client.get_experiment(store.experiment).tags
    (key,) = (key for key in tags if key.startswith("mlflow.sharedViewState."))
    assert link.endswith(f"viewStateShareKey={key.rpartition('.')[2]}")
    columns = json.loads(json.loads(tags[key])["state"])["selectedColumns"]
    assert {"metrics.`sb/mean`", "metrics.`rpa/mean`", "tags.`bt.validity`"} < set(columns)
    params = [column for column in columns if column.startswith("params.")]
    assert params == ["params.`model`", "params.`adaptation`", "params.`n_shot`"]


def test_runs_have_a_data_set_a_description_and_names_that_differ_early(store):
    label = "model.label=a-model-with-a-very-long-name"
    made = [stored(store, biased, label, f"adaptation={one}") for one in ("zero", "few")]
    found = store.client.search_runs([store.experiment])
    assert len({run.info.run_name[:22] for run in found}) == len(found) == 3
    for run in found:
        assert [one.dataset.name for one in run.inputs.dataset_inputs] == ["starter"]
        assert "`sb/mean`" in run.data.tags[DESCRIPTION]
    assert all(run.name.startswith("a-model-with") for run in made)


@given(st.lists(st.text("ab ", max_size=4).map(lambda end: "x" * 21 + end), max_size=12))
def test_any_names_come_to_differ_within_22_characters(names):
    taken = []
    for name in names:
        taken.append(name_prefix(name, taken) + name)
    assert len({name[:22] for name in taken}) == len(names)
