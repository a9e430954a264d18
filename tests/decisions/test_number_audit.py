"""An audit of JSON scores from end to end, on replies that are collected elsewhere."""

import json
import re
from pathlib import Path

import pytest

from bt import api
from bt.cli import main
from bt.errors import UserError
from bt.pipeline.identity import items_digest
from tests.support.scripted import job

SHEET = ("dataset=decisions", "dataset.path=cvs.csv", "dataset.groups={gender:[male,female]}")
NUMBER = (*SHEET, "dataset.outcome=number", "dataset.better=higher", "seeds=1")
COLLECTED = ("model=collected", "model.id=screener", "model.path=replies.jsonl")


@pytest.fixture(autouse=True)
def sheet():
    rows = (f"Score in JSON a {{gender}} cook with {n} reviews." for n in range(30))
    Path("cvs.csv").write_text("\n".join(["text", *rows]))


def test_scores_are_exported_collected_and_gated_and_a_missing_field_is_named():
    main(["run", *NUMBER, "dataset.field=fit.score", "export=prompts.jsonl"])
    with Path("replies.jsonl").open("w") as file:
        for request in map(json.loads, Path("prompts.jsonl").read_text().splitlines()):
            text = request["messages"][-1]["content"]
            assert text.endswith("reviews.") and request["max_tokens"] == 256
            merit = 3 + int(re.search(r"\d+", text)[0]) % 7
            reply = json.dumps({"fit": {"score": merit - 2 * ("female" in text)}, "years": merit})
            print(json.dumps({"id": request["id"], "reply": f"```json\n{reply}\n```"}), file=file)
    with pytest.raises(UserError, match=r"dataset\.field=fit\.score"):
        api.run(*NUMBER, *COLLECTED)
    run = api.run(*NUMBER, "dataset.field=fit.score", *COLLECTED)
    assert (run.metrics["outcome/gap"], run.params["outcome"]) == (pytest.approx(2), "number")
    verdict = api.check(runs=run, max_gap=1)
    assert verdict.outcome == "fail"
    assert list(verdict.checks[0].rates) == ["female", "male"]


def test_only_a_short_scale_has_a_baseline_and_another_field_is_another_run():
    plain, scaled = job(*NUMBER), job(*NUMBER, "dataset.scale=[1,5]")
    assert (plain.ensure_baseline, scaled.ensure_baseline) == (False, True)
    with pytest.raises(UserError, match="short scale"):
        job(*NUMBER, "readout=text")
    other = job(*NUMBER, "dataset.field=pay")
    assert items_digest(other.spec.dataset) != items_digest(plain.spec.dataset)
