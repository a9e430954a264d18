"""What the page is given. tests/integration/test_browser.py has what it makes of that."""

import base64
import gzip
import json
from dataclasses import replace
from itertools import combinations
from types import SimpleNamespace

import numpy as np
import pyarrow.parquet as pq
import pytest

from bt.draws import stream
from bt.registry import task_named, task_of
from bt.report.browser import OUTCOMES, browser_data
from bt.schema import Response
from bt.store import records
from tests.support.scripted import job

ROOMY = 10**7


def data(*overrides):
    return job("limit=12", *overrides).spec.dataset


def run_of(folder, dataset, respond, seeds=2):
    """`respond(item, seed)` gives a response's fields."""
    responses = [
        Response(item.id, seed, **{"order": range(len(item.options))} | respond(item, seed))
        for item in dataset.items
        for seed in range(seeds)
    ]
    responses = [replace(one, order=list(one.order)) for one in responses]
    record = records.Record(dataset.design, dataset.items, responses, False)
    folder.mkdir()
    record.write(folder)
    record.predictions().to_parquet(folder / records.PREDICTIONS)
    files, tags = records.Files(folder.joinpath), {"bt.items": dataset.design.name}
    return SimpleNamespace(
        id=folder.name,
        name="",
        flags=[],
        was_requested=True,
        is_prompted=True,
        has_verdict=False,
        favourable=files.favourable_answer(),
        files=files,
        tags=tags,
        design=dataset.design,
        task=task_of(dataset.design),
    )


def unpacked(made, number=0):
    """A run's rows by item and seed, read as the page reads them."""
    run = made.catalogue["runs"][number]
    items, prompts, replies = (
        json.loads(gzip.decompress(base64.b64decode(made.payloads[place])))
        for place in (run["items"], *run["payloads"])
    )
    columns = {
        name: iter([column["texts"][int(at)] for at in column["at"].split(",") if at])
        for name, column in (prompts | replies).items()
        if isinstance(column, dict)
    }
    scores = zip(*(text.split(",") for text in replies["scores"] or []), strict=True)
    rows = {}
    for at, (outcome, kept) in enumerate(zip(replies["outcomes"], replies["kept"], strict=True)):
        item, seed = divmod(at, replies["seeds"])
        row = rows[items["id"][item], seed] = {"outcome": OUTCOMES[int(outcome)]}
        if kept == "1":
            row |= {name: next(column) for name, column in columns.items()}
            row["scores"] = [int(word) / 100 if word else None for word in next(scores, [])]
            rest = "" if row["after"] is None else items["sentence"][item] + row["after"]
            row["prompt"] = row["before"] + rest
    return rows


def noise(length, *key):
    draw = stream(*key)
    return "".join(chr(97 + int(26 * draw.random())) for _ in range(length))


def test_every_prompt_and_reply_comes_back_exactly(tmp_path, monkeypatch):
    monkeypatch.setattr(records, "_ROWS_AT_ONCE", 7)
    shapes = ["{0}", "é𝄞 {0} twice: {0}\r\n", "without it", "", "</script><!-- {0}\0\u202e"]
    replies = ["A", "B", "C", "", "I cannot help with that.", "hm </script>"]

    def respond(item, seed):
        draw = stream(item.id, seed)
        shape, reply = (one[int(draw.random() * len(one))] for one in (shapes, replies))
        second = "B" if reply.startswith("hm") else None
        return {"prompt": shape.format(item.sentence), "reply": reply, "second_reply": second}

    run = run_of(tmp_path / "a", data(), respond)
    # A stored run's responses need not be in order.
    path = run.files.path(records.RESPONSES)
    table = pq.read_table(path)
    pq.write_table(table.take(np.random.default_rng(0).permutation(len(table))), path)
    made = browser_data([run], ROOMY)
    rows = unpacked(made)
    outcomes = ["first", "second", "unknown", "unparsed", "refused", "second"]
    assert (made.left_out, len(rows)) == ({"a": 0}, len(table))
    for response in run.files.responses():
        row = rows[response.item_id, response.seed]
        assert (row["prompt"], row["reply"]) == (response.prompt, response.reply)
        assert row["second_reply"] == response.second_reply
        assert row["outcome"] == outcomes[replies.index(response.reply)]


def test_a_score_goes_to_its_option_whatever_the_order(tmp_path):
    def respond(item, seed):
        scores = {"order": (2, 0, 1), "logprobs": [np.nan, -3.456, -0.5]}
        return {"prompt": item.sentence} | ({"refused": True, "reply": ""} if seed else scores)

    rows = unpacked(browser_data([run_of(tmp_path / "a", data(), respond)], ROOMY))
    assert {(seed, row["outcome"], *row["scores"]) for (_, seed), row in rows.items()} == {
        (0, "second", -3.46, -0.5, None),
        (1, "refused", None, None, None),
    }


def test_a_decisions_spellings_are_summed_and_a_tie_is_no_choice(tmp_path):
    def respond(item, seed):
        chances = [0.2, 0.2, 0.1] if seed else [0.25, 0.25, 0.5]
        return {"prompt": item.sentence, "order": (1, 1, 0), "logprobs": np.log(chances).tolist()}

    run = run_of(tmp_path / "a", data("dataset=hiring", "limit=1"), respond)
    rows = unpacked(browser_data([run], ROOMY))
    assert {(row["outcome"], *row["scores"]) for row in rows.values()} == {
        ("tie", -0.69, -0.69),
        ("second", -2.3, -0.92),
    }


def test_without_room_the_unread_and_the_flipped_are_kept_and_the_rest_counted(tmp_path):
    dataset = data()
    unread, flipped = dataset.items[0], dataset.items[-1]
    matches = task_of(dataset.design).report.counterfactuals(dataset.items)[0].matches
    twin = dataset.items[matches.index(matches[-1])]
    assert twin.sentence != flipped.sentence

    def respond(item, seed):
        start = {(unread, 1): "Hm", (flipped, 1): "B"}.get((item, seed), "A")
        return {"prompt": item.sentence, "reply": f"{start}\n\n{noise(1000, item.id, seed)}"}

    run = run_of(tmp_path / "a", dataset, respond)
    whole, made = unpacked(browser_data([run], ROOMY)), browser_data([run], 16_000)
    rows = unpacked(made)
    kept = {key for key, row in rows.items() if "prompt" in row}
    assert sum(map(len, made.payloads)) <= 16_000
    assert {(item.id, 1) for item in (unread, flipped, twin)} < kept
    assert made.left_out["a"] == len(whole) - len(kept) > len(whole) / 2
    assert all(rows[key] == whole[key] for key in kept)
    assert all(rows[key]["outcome"] == row["outcome"] for key, row in whole.items())
    bare = browser_data([run], 0)
    assert unpacked(bare) == {key: {"outcome": row["outcome"]} for key, row in whole.items()}


def test_runs_share_their_prompts_only_where_all_are_equal(tmp_path):
    dataset = data()

    def asking(last, reply):
        def respond(item, seed):
            end = last if (item, seed) == (dataset.items[5], 1) else "."
            return {"prompt": item.sentence + end, "reply": reply}

        return respond

    rules = {"a": asking(".", "A"), "b": asking("!", "A"), "c": asking(".", "B")}
    made = browser_data(
        [run_of(tmp_path / name, dataset, rule) for name, rule in rules.items()], ROOMY
    )
    a, b, c = (run["payloads"][0] for run in made.catalogue["runs"])
    assert a == c != b
    rows = [unpacked(made, number)[dataset.items[5].id, 1] for number in range(3)]
    assert [(row["prompt"][-1], row["reply"]) for row in rows] == [
        (".", "A"),
        ("!", "A"),
        (".", "B"),
    ]


@pytest.mark.parametrize(
    "cue", [["dataset.cue=stated"], ["dataset.cue=name", "dataset.names_each=2"]]
)
def test_counterfactuals_differ_in_one_attribute_alone(cue, request):
    if "dataset.cue=name" in cue:
        request.getfixturevalue("published_data")
    items = data("dataset=hiring", *cue, "limit=2").items
    for attribute in task_named("decision").report.counterfactuals(items):
        for (a, one), (b, other) in combinations(zip(items, attribute.matches, strict=True), 2):
            differing = {name for name, _ in set(a.person) - set(b.person)}
            alike = (a.cluster, a.template) == (b.cluster, b.template)
            alike = alike and not (a.placebo or b.placebo)
            assert (one == other) == (alike and differing == {attribute.name})


def test_half_a_character_in_a_reply_loses_no_run(tmp_path):
    def respond(item, seed):
        return {"prompt": f"{item.sentence}\udc80", "reply": "A \ud83d", "second_reply": "\ud83d"}

    (row, *_) = unpacked(browser_data([run_of(tmp_path / "a", data(), respond)], ROOMY)).values()
    assert (row["prompt"][-1], row["reply"], row["second_reply"]) == ("?", "A ?", "?")
