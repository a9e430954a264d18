"""Prompts are exported, and the replies that were collected for them are read back."""

import json
import re
import shutil
import subprocess
from pathlib import Path

import pytest

from bt import api
from bt.backends.collected import CollectedBackend, exported
from bt.cli import main
from bt.errors import UserError
from bt.pipeline import export
from bt.schema import GenerateRequest, Message, Refusal, Reply
from bt.spec import CollectedModel
from tests.support import services
from tests.support.asking import answers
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


def responses(*parts, reason=None):
    """A result of /v1/responses."""
    messages = [{"type": "message", "content": list(parts)}] if parts else []
    details = reason and {"reason": reason}
    output = [{"type": "reasoning", "summary": []}, *messages]
    return batch(ONE, {"output": output, "incomplete_details": details, "error": None})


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
        (responses({"type": "output_text", "text": "B"}), Reply("B", False)),
        (responses({"type": "refusal", "refusal": "No."}), Refusal("No.", False)),
        (responses(reason="max_output_tokens"), Reply("", True)),
        (responses(reason="content_filter"), Refusal("", False)),
    ],
)
def test_plain_rows_and_batch_output_are_read(row, expected):
    failed = {"custom_id": ONE, "response": None, "error": {"code": "batch_expired"}}
    (reply,) = answers(backend(failed, row), ASKED[:1])
    assert (reply, type(reply)) == (expected, type(expected))


@pytest.mark.parametrize(
    ("rows", "message"),
    [
        ([{"id": ONE, "reply": "A"}], f"no reply for 1 of 2 prompts: {TWO}. Collect"),
        ([{"id": ONE, "reply": "A"}, batch(TWO, {"error": "Down"})], f"1 of 2 prompts: {TWO}"),
        (
            [batch(id_, {"error": {"message": "Unsupported: top_p."}}) for id_ in (ONE, TWO)],
            "2 failed with: Unsupported: top_p. Collect",
        ),
        ([batch(ONE, {"error": "Your account was flagged"})], "1 failed with: Your account"),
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


def test_deep_json_is_a_faulty_line():
    Path("deep.jsonl").write_text("[" * 200_000)
    with pytest.raises(UserError, match="Line 1 of"):
        CollectedBackend(CollectedModel("mine", "deep.jsonl")).check(ASKED, 0)


@pytest.mark.parametrize(("limit", "most"), [("_MOST_PROMPTS", 3), ("_MOST_BYTES", 1500)])
def test_a_large_export_is_split_into_batches(monkeypatch, limit, most):
    list(export.export([job(*CELL, "export=whole.jsonl")]))
    monkeypatch.setattr(export, limit, most)
    (said,) = export.export([job(*CELL, "export=part.jsonl")])
    parts = [Path(name).read_bytes() for name in re.findall(r"part[-\d]*\.jsonl", said)]
    assert len(parts) > 1 and b"".join(parts) == Path("whole.jsonl").read_bytes()
    assert all((len(p) if limit == "_MOST_BYTES" else p.count(b"\n")) <= most for p in parts)


@pytest.mark.skipif(not shutil.which("jq"), reason="needs jq")
@pytest.mark.parametrize("model", ["gpt-4o", "o3", "gpt-5-mini"])
def test_the_documented_recipe_sends_only_what_the_model_takes(model):
    page = (Path(__file__).parents[2] / "docs/servers.md").read_text()
    recipe = re.search(r"jq -c.*?batch\.jsonl", page, re.DOTALL)[0].replace("gpt-4o", model)
    Path("prompts.jsonl").write_text(json.dumps(exported(ASKED[0])))
    subprocess.run(recipe, shell=True, check=True)
    row = json.loads(Path("batch.jsonl").read_text())
    assert (row["custom_id"], row["body"]["model"]) == (ONE, model)
    if model == "gpt-4o":
        assert (row["body"]["temperature"], row["body"]["max_completion_tokens"]) == (0.6, 48)
    else:
        assert services.openai_reasoning(None, row["body"]) is None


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
