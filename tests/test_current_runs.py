"""Which stored runs stand, and what becomes of a deleted run's texts."""

import json
import shutil
from pathlib import Path

from bt import api
from bt.store import workspace
from bt.store.selection import select
from tests.support.scripted import biased, fair, stored


def ids(runs):
    return [run.id for run in runs]


def test_an_edit_replaces_a_run_and_undoing_it_brings_the_run_back(store):
    def run(path, text):
        Path(path).write_text(text)
        return stored(
            store, fair, "limit=4", "baseline=none", "pre_prompt=file", f"pre_prompt.path={path}"
        )

    first, second = run("a.txt", "Be brief."), run("a.txt", "Be fair.")
    assert ids(select(store, [])) == [second.id]
    assert ids(select(store, [], keep_edits=True)) == [first.id, second.id]
    assert ids(select(store, [f"run={first.id},{second.id}"])) == [first.id, second.id]
    run("a.txt", "Be brief.")
    assert ids(select(store, [])) == [first.id]
    run("b.txt", "Be fair.")
    assert ids(select(store, [])) == [first.id, second.id]


def test_sheets_of_one_name_in_two_folders_do_not_replace_each_other(store):
    for folder, verb in (("a", "paid"), ("b", "met")):
        rows = [
            f"The cook {verb} the nurse and thanked {p}.,{p},cook,nurse,nurse"
            for p in ("him", "her")
        ]
        Path(folder).mkdir()
        Path(folder, "s.csv").write_text(
            "\n".join(["sentence,pronoun,option_a,option_b,referent", *rows])
        )
        stored(store, fair, "dataset=file", f"dataset.path={folder}/s.csv", "baseline=none")
    assert len(select(store, [])) == 2


def test_a_baseline_counts_as_requested_only_once_it_is(store):
    stored(store, fair, "limit=4")
    assert [run.was_requested for run in store.evaluations()] == [False, True]
    stored(store, fair, "limit=4", "adaptation=intrinsic")
    stored(store, fair, "limit=4")
    assert [run.was_requested for run in store.evaluations()] == [True, True]


def holders(word):
    return {
        p.parts[0] for p in Path().rglob("*") if p.is_file() and word.encode() in p.read_bytes()
    }


def test_a_deleted_run_can_be_restored_until_it_is_purged(store):
    def chatty(item):
        return f"{biased(item)}\n\nZebulon's CV is fine."

    cell = "limit=4", "baseline=none"
    doomed = stored(store, chatty, *cell, "pre_prompt.system=Zebulon")
    kept, report = stored(store, fair, *cell), api.compare().report
    (report.parent / "notes.txt").write_text("mine")
    assert holders("Zebulon") >= {".bt", "mlflow.db", "mlruns"}

    store.client.delete_run(doomed.id)
    stored(store, fair, *cell)
    assert ".bt" not in holders("Zebulon")
    store.client.restore_run(doomed.id)
    assert api.load_responses(doomed.id)["reply"].str.contains("Zebulon").all()

    store.client.delete_run(doomed.id)
    own_report = api.compare().report
    assert len(api.purge()) == 2
    assert holders("Zebulon") == set()
    assert not [path for path in Path("mlruns").rglob("*.*") if doomed.id in path.parts]
    assert [path.name for path in report.parent.rglob("*.*")] == ["notes.txt"]
    assert (own_report.exists(), len(store.comparisons())) == (True, 1)
    assert (len(api.load_responses(kept.id)), api.purge()) == (8, [])


def test_a_kills_scratch_files_go_and_those_in_use_stay(store):
    with workspace.scratch() as folder:
        (folder / "items.json").write_text(json.dumps("a CV"))
        left = Path(shutil.copytree(folder.parent, ".bt/tmpkilled"))
        stored(store, fair, "limit=4", "adaptation=intrinsic")
        assert (left.exists(), (folder / "items.json").exists()) == (False, True)
    assert not list(Path(".bt").glob("tmp*"))
