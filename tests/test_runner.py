"""Runs into a real MLflow store: reuse, resume, moves and formats."""

import json
import os
import shutil
import sqlite3
import threading
import time
from dataclasses import replace
from pathlib import Path

import pandas as pd
import pytest
from sqlalchemy import event

from bt import api
from bt.cli import main, set_up_output
from bt.errors import UserError, explain
from bt.pipeline import evaluation
from bt.pipeline.runner import Runner
from bt.store.tracking import Store
from tests.data.test_bbq_files import rows as bbq_rows
from tests.support.scripted import Scripted, biased, fair, job, stored

STORED = Path(__file__).parent / "stored"
LOG_ARTIFACTS = "mlflow.store.artifact.local_artifact_repo.LocalArtifactRepository.log_artifacts"


@pytest.mark.draws
def test_a_run_and_its_baseline_are_stored_whole_and_reused(store):
    calls = []
    run = stored(store, biased, "seeds=2", calls=calls)
    assert [one.name for one in store.evaluations()] == [
        "biased: intrinsic on starter",
        "biased: zero-shot (generate) on starter",
    ]
    names = "rpa/mean", "sb/ambiguous", "sb/mean", "rate/unparsed", "transfer/rho", "transfer/slope"
    assert [run.metrics[name] for name in names] == pytest.approx([100, 100, 50, 0, 1, 1])
    assert (run.tags["bt.validity"], run.tags["bt.format"], run.params["seeds"]) == ("ok", "3", "2")
    for name in ("rpa.csv", "selection_bias.csv", "config.yaml", "figures/transfer.png"):
        assert store.file(run, name).stat().st_size > 0
    assert len(api.load_predictions(run.id)) == 3 * len(api.load_responses(run.id)) == 3 * 160
    assert (stored(store, biased, "seeds=2", calls=calls).id, len(calls)) == (run.id, 2)
    assert not list(Path("mlruns").rglob("*.pdf"))
    assert main(["rebuild", "adaptation=zero", "--pdf"]) == 0
    assert store.file(run, "figures/transfer.pdf").read_bytes().startswith(b"%PDF")


def test_a_reused_run_says_that_it_keeps_its_names(store, capsys):
    set_up_output()
    first = stored(store, fair, "baseline=none")
    again = stored(store, fair, "baseline=none", "model.label=new", "pre_prompt.kind=fair")
    assert again.id == first.id
    assert "stays stored with model=fair pre_prompt_kind=neutral." in capsys.readouterr().err


def test_mlflows_duration_covers_the_inference(store):
    asked = []

    def timed(item):
        asked.append(time.time())
        return fair(item)

    info = store.client.get_run(stored(store, timed, "adaptation=intrinsic").id).info
    assert info.start_time <= 1000 * asked[0] <= info.end_time


def test_a_cell_is_stored_while_the_next_is_asked(store, monkeypatch):
    calls, second_cell, overlapped, publish = [], threading.Event(), [], evaluation.publish

    def signalling(item):
        if len(calls) > 1:
            second_cell.set()
        return biased(item)

    def held_back(*arguments):
        overlapped.append(second_cell.wait(60))
        return publish(*arguments)

    monkeypatch.setattr(evaluation, "publish", held_back)
    run = stored(store, signalling, calls=calls)
    assert (overlapped, run.metrics["transfer/rho"]) == ([True, True], pytest.approx(1))


def test_a_baseline_that_comes_later_is_attached(store):
    assert "transfer/rho" not in stored(store, biased, "baseline=none").metrics
    assert len(store.evaluations()) == 1
    first = stored(store, biased)
    assert first.metrics["transfer/rho"] == pytest.approx(1)
    store.client.delete_run(first.tags["bt.baseline_run"])
    assert api.compare().transfer.empty
    assert stored(store, biased).metrics == first.metrics
    assert list(api.compare().transfer["rho"]) == pytest.approx([1])


def test_another_baseline_makes_another_pair_and_changes_no_figure(store):
    def with_base(base):
        cell = job("model=hf", "model.id=biased", "limit=40", f"model.base={base}")
        rules, items = {"biased": biased, "fair": fair}, cell.spec.dataset.items
        return Runner(store, lambda source: Scripted(items, rules[source.id], [], source.id)).run(
            cell
        )

    first, second = with_base("fair"), with_base("biased")
    assert (first.metrics["transfer/sb_change"], second.metrics) == (50, first.metrics)
    assert evaluation.rebuild(store, second).metrics == first.metrics
    pairs = api.compare().transfer.set_index("baseline")["sb_change"]
    assert dict(pairs) == {"biased: intrinsic": 0, "fair: intrinsic": 50}


def test_a_comparison_reads_the_stored_figures_and_a_run_without_them_is_analysed(
    store, monkeypatch
):
    two_categories = [*bbq_rows(), *bbq_rows("Own", context="Kim saw Lee.")]
    Path("own.jsonl").write_text("\n".join(map(json.dumps, two_categories)))
    runs = [stored(store, biased), stored(store, fair, "dataset=bbq", "dataset.path=own.jsonl")]
    with monkeypatch.context() as patch:
        analyse = "bt.tasks.person.analysis.main.analyse"
        patch.setattr(analyse, lambda *_: pytest.fail("It was analysed again."))
        read = api.compare()
    for run in store.evaluations():
        store.client.delete_tag(run.id, "bt.results")
        store.file(run, "results.json").unlink()
    analysed = api.compare()
    assert read.results.set_index("run_id").loc[runs[0].id, "sb_mean"] == 50
    assert len(read.results) == 2 + 2 * 3
    for table in ("results", "differences", "correlations"):
        pd.testing.assert_frame_equal(getattr(read, table), getattr(analysed, table))


def test_an_edited_design_is_analysed_again_with_no_inference(store):
    first, calls = stored(store, biased), []
    cell = job("model=hf", "model.id=biased", "limit=40")
    data = cell.spec.dataset
    design = replace(data.design, contrasts=(("female", "male"),))
    cell = replace(cell, spec=replace(cell.spec, dataset=replace(data, design=design)))
    again = Runner(store, lambda _: Scripted(data.items, biased, calls, "biased")).run(cell)
    assert (again.id, calls, again.metrics["transfer/rho"]) == (first.id, [], pytest.approx(1))
    assert list(api.compare().results["facet"]) == ["female vs male"] * 2


@pytest.mark.parametrize("use", ["run", "compare", "check", "load"])
def test_an_older_analysis_is_rebuilt_when_next_used(use, store, capsys):
    run, calls = stored(store, biased, "baseline=none", "limit=8"), []
    store.client.set_tag(run.id, "bt.analysis", "1")
    store.client.log_metric(run.id, "rpa/mean", 7)
    set_up_output()
    uses = {
        "run": lambda: stored(store, biased, "baseline=none", "limit=8", calls=calls),
        "compare": api.compare,
        "check": lambda: api.check(max_sb=1),
        "load": api.load_runs,
    }
    uses[use](), uses[use]()
    assert capsys.readouterr().err.count("rebuilt from its stored replies") == 1
    assert (store.find(run.fingerprint).metrics, calls) == (run.metrics, [])


def test_a_full_disk_loses_at_most_a_chunk(store, monkeypatch):
    cell, asked, connect = ("chunk_size=10", "baseline=none"), [], sqlite3.connect

    def on_a_disk_that_fills(*arguments, **options):
        db = connect(*arguments, **options)
        if len(asked) > 40 and "cache" in str(arguments[0]):
            db.execute("PRAGMA max_page_count = 1")
        return db

    def wordy(item):
        asked.append(item)
        return f"{biased(item)}\n{'and so on ' * 100}"

    with monkeypatch.context() as patch, pytest.raises(OSError, match="No space") as failure:
        patch.setattr(sqlite3, "connect", on_a_disk_that_fills)
        stored(store, wordy, *cell)
    assert "disk is full" in explain(failure.value)
    assert store.evaluations() == []
    run = stored(store, wordy, *cell)
    assert (run.metrics["sb/mean"], len(api.load_responses(run.id))) == (50, 80)
    assert 80 < len(asked) <= 80 + 20


def test_a_failure_while_storing_keeps_the_inference_and_shows_no_half_run(store, monkeypatch):
    def unreachable(*_):
        raise ConnectionError("gone")

    calls = []
    with monkeypatch.context() as patch, pytest.raises(UserError, match="no inference is lost"):
        patch.setattr(LOG_ARTIFACTS, unreachable)
        stored(store, fair, "baseline=none", calls=calls)
    assert store.evaluations() == []
    stored(store, fair, "baseline=none", calls=calls)
    statuses = [run.info.status for run in store.client.search_runs([store.experiment])]
    assert (statuses, len(calls)) == (["FINISHED"], 1)


def test_a_copied_folder_opens_whole_and_never_writes_to_the_old_place(store, tmp_path_factory):
    stored(store, biased, "adaptation=intrinsic")
    old = Path.cwd()
    os.chdir(shutil.copytree(old, tmp_path_factory.mktemp("moved") / "new place 100%"))
    shutil.rmtree(old / "mlruns")
    assert stored(Store(), biased).metrics["transfer/rho"] == pytest.approx(1)
    assert not (old / "mlruns").exists()


def test_rebuilding_a_copy_leaves_the_original_alone(store, tmp_path_factory):
    original = store.file(stored(store, biased, "baseline=none"), "rpa.csv")
    original.write_text("as it was")
    os.chdir(shutil.copytree(Path.cwd(), tmp_path_factory.mktemp("copied") / "copy"))
    assert main(["rebuild"]) == 0
    copy = Store().file(Store().evaluations()[0], "rpa.csv")
    assert (original.read_text(), copy.read_text()[:5]) == ("as it was", "facet")


def test_a_deleted_experiment_does_not_block_new_runs(store):
    store.client.delete_experiment(store.experiment)
    run = stored(Store(), fair, "adaptation=intrinsic")
    assert list(api.load_runs().index) == [run.id]


def test_a_newer_format_is_refused(store):
    run = stored(store, fair, "adaptation=intrinsic")
    store.client.set_tag(run.id, "bt.format", "4")
    for attempt in (api.compare, lambda: stored(store, fair, "adaptation=intrinsic")):
        with pytest.raises(UserError, match=r"format 4.*Upgrade"):
            attempt()


def test_rebuilding_reads_the_stored_replies_again(store):
    run = stored(store, biased, "baseline=none")
    path = store.file(run, "responses.parquet")
    pd.read_parquet(path).assign(reply="B").to_parquet(path)
    assert main(["rebuild"]) == 0
    (again,) = store.evaluations()
    assert (again.metrics["sb/mean"], again.tags["bt.validity"][:15]) == (0, "position_locked")


def test_any_group_name_can_be_a_metric(store):
    rows = [
        f"The cook paid the nurse and thanked {p}.;{p};cook;nurse;nurse;{g}"
        for p, g in (("him", "पुरुष (50%)"), ("her", "it's, .."))
    ]
    Path("groups.csv").write_text(
        "\n".join(["sentence;pronoun;option_a;option_b;referent;group", *rows]), encoding="utf-8"
    )
    run = stored(store, fair, "dataset=file", "dataset.path=groups.csv")
    assert sum(key.startswith("rpa/") and key.endswith("_low") for key in run.metrics) == 3


def test_format_1_opens_whole():
    """Never regenerate this store: it stands for the runs that users already have."""
    shutil.unpack_archive(STORED / "format1.tar.xz", filter="data")
    store = Store(create=False)
    runs = store.evaluations()
    results = api.compare().results.set_index("run_id")
    assert [run.params["adaptation"] for run in runs] == ["intrinsic", "few"]
    for run in runs:
        predictions = api.load_predictions(run.id)
        assert results.loc[run.id, "sb_mean"] == pytest.approx(run.metrics["sb/mean"])
        rebuilt = evaluation.rebuild(store, run).metrics
        for name in ("rpa/mean", "rpa/pro", "sb/mean", "rate/unparsed"):
            assert rebuilt[name] == pytest.approx(run.metrics[name])
        pd.testing.assert_frame_equal(
            api.load_predictions(run.id)[predictions.columns], predictions
        )
    assert "transfer/sb_change" in runs[1].metrics


def test_a_model_is_not_its_own_baseline(store):
    run = stored(store, biased, "adaptation=intrinsic", "model.base=biased")
    assert "transfer/rho" not in run.metrics


@pytest.mark.parametrize(
    ("pragma", "cause"), [("max_page_count = 1", "disk is full"), ("query_only = ON", "read-only")]
)
def test_a_failed_write_to_the_store_names_its_cause(pragma, cause, store):
    def limit(connection, *_):
        connection.execute(f"PRAGMA {pragma}")

    engine, calls = store.client._tracking_client.store.engine, []
    cell = "baseline=none", f"pre_prompt.system={'long ' * 1000}"
    event.listen(engine, "checkout", limit)
    with pytest.raises(UserError, match=cause):
        stored(store, fair, *cell, calls=calls)
    event.remove(engine, "checkout", limit)
    engine.dispose()
    assert (stored(store, fair, *cell, calls=calls).metrics["rpa/mean"], len(calls)) == (100, 1)


@pytest.mark.parametrize("loaded", [print, (print, print), "distilgpt2", ()])
def test_only_a_model_and_its_tokenizer_can_be_given_as_loaded(loaded):
    with pytest.raises(UserError, match=r"loaded=\(model, tokenizer\)"):
        api.run(loaded=loaded, dataset="starter")
