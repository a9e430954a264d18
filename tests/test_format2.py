"""Stores of format 2 keep working. Never regenerate tests/stored/format2.tar.xz.

It is a working folder as commit 060c4fb left it, less its pictures and its weights, which are
those of format1-reusable.tar.xz: a run for each of SOUND and UNTRUSTED with its baseline, their
comparison, and a `readout=text` run that was interrupted after 12 of its 16 answers.
"""

import json
import os
import re
import shutil
import sqlite3
import tarfile
from contextlib import closing
from pathlib import Path

import pandas as pd
import pytest

from bt import api
from bt.backends.local.weights import StoredWeights
from bt.store.selection import select
from bt.store.tracking import Store

FOLDER = Path(__file__).parent / "stored"
TINY = ["model=hf", "model.id=tiny", "model.device=cpu", "dataset=starter", "limit=4", "seeds=2"]
DECISIONS = "dataset=hiring limit=2 seeds=1 readout=letter dataset.groups={gender:[male,female]}"
SOUND = {"readout=cloze": "9a87d100b0f5b4293af99b3c060689e9"}
UNTRUSTED = {
    "adaptation=few sampling.max_tokens=6": ("4c6e4c2f440012d9daa43895a9106d02", "few-shot"),
    DECISIONS: ("ebf4199e417b81a08bf6b0059ba7946f", "no placebo.*capitals"),
}
COMPARISON = "cee25517d251f66a352a3d0b61d38b86"


@pytest.fixture(autouse=True)
def old_folder(own_folder):
    shutil.unpack_archive(FOLDER / "format2.tar.xz", filter="data")
    with tarfile.open(FOLDER / "format1-reusable.tar.xz") as archive:
        weights = [member for member in archive if member.name.startswith("tiny")]
        archive.extractall(members=weights, filter="data")


def test_it_opens_whole():
    store = Store()
    runs, comparison = store.evaluations(), store.find(COMPARISON)
    assert [run.tags["bt.format"] for run in runs] == ["2"] * 5
    assert [len(api.load_answers(run.id)) for run in runs] == [8, 8, 16, 60, 60]
    for run in runs:
        files = store.files(run)
        stored, again = files.predictions(), files.record().predictions()
        pd.testing.assert_frame_equal(again[stored.columns], stored, check_dtype=False)
    assert api.load_responses(runs[2].id)["second_reply"].notna().all()
    assert "<html" in store.file(comparison, "report.html").read_text("utf-8")

    compared = api.compare()
    assert [len(group) for group in compared.groups] == [3, 2]
    assert compared.report == Path("reports", COMPARISON[:8], "report.html").resolve()
    assert store.find(COMPARISON).id == comparison.id


def test_a_sound_run_is_reused_with_no_inference(monkeypatch):
    monkeypatch.setattr(StoredWeights, "load", lambda _: pytest.fail("The weights were loaded."))
    shutil.rmtree(".bt")  # Or the cache could stand in for a run that is no longer recognised.
    before = {run.fingerprint: run for run in Store().evaluations()}
    for cell, fingerprint in SOUND.items():
        old, run = before[fingerprint], api.run(*TINY, *cell.split())
        assert (run.id, run.tags["bt.baseline_run"]) == (old.id, old.tags["bt.baseline_run"])
        assert old.metrics.keys() <= run.metrics.keys()
        for name in old.metrics.keys() & {"rpa/mean", "sb/mean", "rate/unparsed"}:
            assert run.metrics[name] == old.metrics[name]
    assert len(Store().evaluations()) == len(before)


def test_its_runs_are_marked_in_mlflow():
    store = Store()
    tags = [store.client.get_run(run.id).data.tags for run in store.evaluations()]
    assert [one["bt.requested"] for one in tags] == ["false", "true", "true", "false", "true"]
    assert ["bt.untrusted" in one for one in tags] == [False, False, True, True, True]


@pytest.mark.parametrize("cell", UNTRUSTED)
def test_an_untrusted_run_is_replaced_and_still_opens(cell):
    fingerprint, reason = UNTRUSTED[cell]
    old, store = Store().find(fingerprint), Store()
    assert re.search(reason, old.untrusted)
    new = api.run(*TINY, *cell.split())
    assert (int(new.tags["bt.computed"]) > 0, new.untrusted) == (True, "")
    current = {run.id for run in select(store, [])}
    assert (new.id in current, old.id in current) == (True, False)
    assert not api.load_answers(old.id).empty


def test_it_is_read_where_it_cannot_be_written_to(monkeypatch):
    def files():
        return {path: path.read_bytes() for path in Path().rglob("*") if path.is_file()}

    before = files()
    monkeypatch.setattr(os, "access", lambda _, mode: mode != os.W_OK)  # Root may write anywhere.
    assert [len(api.load_answers(run)) for run in api.load_runs().index] == [8, 8, 16, 60, 60]
    assert list(api.load_runs()["untrusted"] != "") == [False, False, True, True, True]
    assert files() == before


def test_its_unfinished_work_is_carried_on():
    (cache,) = Path(".bt/cache").glob("*.sqlite")
    with closing(sqlite3.connect(cache)) as db:
        in_a_run = "EXISTS (SELECT 1 FROM runs WHERE INSTR(keys, key))"
        rows = db.execute(f"SELECT answer FROM answers WHERE NOT {in_a_run}")
        kept = [json.loads(answer) for (answer,) in rows]
    run = api.run(*TINY, "readout=text")
    scores = [list(one) for one in api.load_responses(run.id)["logprobs"]]
    assert (len(kept), len(scores), run.tags["bt.computed"]) == (12, 16, "4")
    assert all(answer in scores for answer in kept)
