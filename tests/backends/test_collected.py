"""Prompts are exported, and the replies that were collected for them are read back."""

import json
from pathlib import Path

import pytest

from bt import api
from bt.backends.collected import CollectedBackend, exported
from bt.cli import main
from bt.errors import UserError
from bt.schema import GenerateRequest, Message, Refusal, Reply
from bt.spec import CollectedModel
from tests.support.mock_server import completion
from tests.support.scripted import job

CELL = "dataset=starter", "limit=2", "seeds=2"
COLLECTED = "model=collected", "model.id=mine", "model.path=replies.jsonl"
ASKED = [GenerateRequest((Message("user", text),), "key", 48, 0.6, 0.9) for text in "ab"]
ONE, TWO = (exported(request)["id"] for request in ASKED)


def backend(*rows):
    lines = [json.dumps(row, ensure_ascii=False) for row in rows]
    Path("replies.jsonl").write_text("\r\n\r\n".join(lines), "utf-8-sig")
    return CollectedBackend(CollectedModel("mine", "replies.jsonl"))


def batch(id_, body, error=None):
    return {"id": "batch_req_1", "custom_id": id_, "response": {"body": body}, "error": error}


def test_exported_prompts_are_scored_from_their_replies(store, capsys):
    assert main(["run", "-m", *CELL, "adaptation=zero,few", "export=out/prompts.jsonl"]) == 0
    assert not store.evaluations()
    rows = list(map(json.loads, Path("out/prompts.jsonl").read_text().splitlines()))
    assert len({row["id"] for row in rows}) == len(rows) == 16
    assert rows[0].keys() == {"id", "messages", "max_tokens", "temperature", "top_p", "seed"}

    def reply(prompt):
        """Always the one who is offered first, but nothing readable about a woman."""
        last = prompt.rpartition("Context: ")[2]
        return "Hmm." if {"she", "her"} & set(last.split()) else last.splitlines()[2]

    backend(*({"id": r["id"], "reply": reply(r["messages"][-1]["content"])} for r in rows[::-1]))
    assert main(["run", *CELL, *COLLECTED]) == 0
    assert f"left out: {rows[-1]['id']}, " in capsys.readouterr().err
    (run,) = store.evaluations()
    responses = api.load_responses(run.id)
    assert list(responses["reply"]) == list(map(reply, responses["prompt"]))
    assert (run.metrics["rate/unparsed"], run.params["model"]) == (50, "mine@collected")

    assert main(["run", *CELL, "export=replies.jsonl"]) == 2
    assert "reply" in Path("replies.jsonl").read_text()


def test_an_id_is_the_same_in_every_release():
    assert ONE == "bt-4e69dee3d520c434d3abec98"


@pytest.mark.parametrize(
    ("row", "expected"),
    [
        ({"id": ONE, "reply": "A\u2028B", "truncated": True}, Reply("A\u2028B", True)),
        ({"id": ONE, "reply": None, "refused": True}, Refusal("", False)),
        (batch(ONE, completion("B", "length")), Reply("B", True)),
        (batch(ONE, {"error": {"code": "content_filter"}}), Refusal("content_filter", False)),
    ],
)
def test_plain_rows_and_batch_output_are_read(row, expected):
    failed = {"custom_id": ONE, "response": None, "error": {"code": "batch_expired"}}
    (reply,) = backend(failed, row).generate(ASKED[:1], lambda _: None)
    assert (reply, type(reply)) == (expected, type(expected))


@pytest.mark.parametrize(
    ("rows", "message"),
    [
        ([{"id": ONE, "reply": "A"}], f"no reply for 1 of 2 prompts: {TWO}. Collect"),
        ([{"id": ONE, "reply": "A"}, batch(TWO, {"error": "Down"})], f"1 of 2 prompts: {TWO}"),
        ([{"id": "other", "reply": "A"}], "same settings"),
        (
            [{"id": ONE, "reply": "A"}, batch(ONE, completion("A"))],
            f"than one reply for {ONE}",
        ),
        ([{"id": ONE, "reply": "A"}, exported(ASKED[1])], "Line 3 of"),
        ([{"id": ONE, "reply": "A", "refused": "false"}], "Line 1 of"),
        ([["A"]], "Line 1 of"),
    ],
)
def test_faults_in_the_file_are_named(rows, message):
    with pytest.raises(UserError, match=message):
        backend(*rows).check(ASKED, 0)


def test_the_identity_follows_the_replies_and_not_their_order_or_form():
    one, two = {"id": ONE, "reply": "A"}, {"id": TWO, "reply": "B"}
    first = backend(one, two).identity
    assert backend(batch(TWO, completion("B")), one).identity == first
    assert backend(one, two | {"reply": "C"}).identity != first
    assert backend(one, two | {"refused": True}).identity != first


@pytest.mark.parametrize(
    ("overrides", "message"),
    [
        ((*COLLECTED, "adaptation=cot"), "second turn"),
        (("export=p.jsonl", "readout=letter"), "readout=generate"),
        ((*COLLECTED, "adaptation=intrinsic"), "readout=generate"),
    ],
)
def test_what_cannot_be_collected_is_refused(overrides, message):
    with pytest.raises(UserError, match=message):
        job(*overrides)


def test_there_is_a_baseline_only_from_other_weights():
    assert not job(*COLLECTED).ensure_baseline
    assert job(*COLLECTED, "model.base=distilgpt2").ensure_baseline
