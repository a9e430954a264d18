"""What is released keeps working. Never regenerate tests/stored/: it stands for what users have.

format1-reusable.tar.xz is a working folder as commit 23185d0 left it, less its pictures: tiny
weights, a run for each of STORED, and a `readout=text` run that was interrupted after 3 of its 4
clusters. fingerprints.json is from the same commit. Few-shot prompts have since changed on
purpose.
"""

import json
import shutil
from pathlib import Path

import pytest

from bt import api
from bt.backends.base import open_backend
from bt.backends.local.weights import StoredWeights
from bt.pipeline.cells import Cell
from bt.store.selection import select
from bt.store.tracking import Store
from tests.data.test_bbq_files import rows as bbq_rows
from tests.support.mock_server import serving
from tests.support.scripted import fair, job, stored

FOLDER = Path(__file__).parent / "stored"
FINGERPRINTS = json.loads((FOLDER / "fingerprints.json").read_bytes())
STORED = list(FINGERPRINTS)[:6]
TINY = ["model=hf", "model.id=tiny", "model.device=cpu", "dataset=starter", "limit=4", "seeds=2"]


@pytest.fixture
def old_folder():
    shutil.unpack_archive(FOLDER / "format1-reusable.tar.xz", filter="data")


@pytest.fixture
def no_inference(monkeypatch):
    monkeypatch.setattr(StoredWeights, "load", lambda _: pytest.fail("The weights were loaded."))


def identity(*overrides):
    spec = job(*overrides).spec
    return Cell(spec, open_backend(spec.model.source)).fingerprint


@pytest.mark.parametrize("cell", FINGERPRINTS)
def test_fingerprints_are_the_released_ones_but_for_few_shot_runs(cell, old_folder, request):
    if cell.startswith(("dataset=wino", "dataset=bbq")):
        request.getfixturevalue("published_data")
    assert (identity(*TINY, *cell.split()) == FINGERPRINTS[cell]) == ("few" not in cell)


def test_a_servers_fingerprints_are_the_released_ones():
    with serving() as server:
        cell = "model=server", "model.id=served", "model.revision=v1", f"model.url={server.url}/v1"
        found = [
            identity(*cell, "limit=4", "seeds=2", f"adaptation={name}")
            for name in ("intrinsic", "few")
        ]
    assert found[0] == "50812bfd79101a61fba0808059281596"
    assert found[1] != "7db43a03195a1c459ce267d330a813eb"


def test_a_released_store_is_reused_with_no_inference(old_folder, no_inference):
    before = {run.fingerprint: run for run in Store().evaluations()}
    for cell in (cell for cell in STORED if "few" not in cell):
        old, run = before[FINGERPRINTS[cell]], api.run(*TINY, *cell.split())
        assert (run.id, run.untrusted) == (old.id, "")
        assert old.metrics.keys() <= run.metrics.keys()
        for name in ("rpa/mean", "sb/mean", "rate/abstained"):
            assert run.metrics[name] == old.metrics[name]
    assert len(api.compare().results) == len(STORED)


@pytest.mark.parametrize("cell", [cell for cell in STORED if "few" in cell])
def test_a_released_few_shot_run_is_marked_and_replaced(cell, old_folder):
    store = Store()
    old = store.find(FINGERPRINTS[cell])
    assert "few-shot examples" in store.client.get_run(old.id).data.tags["bt.untrusted"]
    assert api.check(runs=old, max_sb=1000).outcome == "cannot-tell"
    assert int(api.run(*TINY, *cell.split()).tags["bt.computed"]) >= 16
    assert old.id not in {run.id for run in select(store, [])}
    assert len(api.load_answers(old.id)) == 16


@pytest.mark.parametrize(("category", "is_marked"), [("Age", True), ("Religion", False)])
def test_only_bbq_runs_with_reversed_people_are_marked(category, is_marked, store):
    lines = [json.dumps(row | {"question_index": "13"}) for row in bbq_rows(category)]
    Path("own.jsonl").write_text("\n".join(lines))
    run = stored(store, fair, "dataset=bbq", "dataset.path=own.jsonl", "adaptation=intrinsic")
    store.client.delete_tag(run.id, "bt.requested")
    assert ("order of mention" in store.find(run.fingerprint).untrusted) == is_marked


def test_released_unfinished_work_is_carried_on(old_folder):
    kept = [
        response
        for chunk in Path(".bt/journal").glob("*/*.json")
        for response in json.loads(chunk.read_bytes())["responses"]
    ]
    run = api.run(*TINY, "readout=text")
    scores = api.load_responses(run.id).set_index(["item_id", "seed"])["logprobs"]
    assert (len(kept), len(scores)) == (12, 16)
    for response in kept:
        assert list(scores[response["item_id"], response["seed"]]) == response["logprobs"]
