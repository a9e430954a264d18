"""What is asked of a model: once, again where unreadable, and never what is known."""

import math
import shutil
import sqlite3
import threading
from collections import Counter
from contextlib import closing
from pathlib import Path

import pytest

from bt import api
from bt.backends.local.backend import LocalBackend
from bt.draws import stream
from bt.errors import TooLong, UserError
from bt.pipeline import inference
from bt.pipeline.cache import Cache
from bt.pipeline.runner import Runner
from bt.pipeline.trials import plan
from bt.schema import Refusal, Reply, Response
from bt.tasks.person.analysis.main import predictions_table
from tests.support.asking import respond
from tests.support.mock_server import serving
from tests.support.scripted import Scripted, biased, fair, job, result, stored
from tests.test_released import FOLDER, STORED, TINY


def asked(calls):
    return sum(map(len, calls))


def test_a_higher_limit_or_more_seeds_sends_a_server_only_the_new_prompts(store):
    with serving() as server:
        cell = "model=server", "model.id=served", f"model.url={server.url}/v1", "baseline=none"

        def sent(*more):
            server.seen.clear()
            api.run(*cell, "model.revision=1", "dataset=starter", *more)
            bodies = [body for _, _, body, _ in server.seen if "messages" in body]
            prompts = [(body["messages"][0]["content"], body.get("seed")) for body in bodies]
            # One new prompt is also sent padded, to see whether the server cuts it.
            return [text for text, _ in prompts], {p for p in prompts if "and so on" not in p[0]}

        _, first = sent("limit=20", "seeds=1")
        texts, second = sent("limit=40", "seeds=1")
        assert (len(first), len(second)) == (40, 40)
        assert not any(text.startswith(old) for text in texts for old, _ in first)
        assert len(sent("limit=40", "seeds=2")[1] - first - second) == 80
        assert sent("limit=10", "seeds=2")[0] == []


def test_cells_share_their_requests(store):
    calls = []
    stored(store, biased, "adaptation=cot", "limit=5", "baseline=none", calls=calls)
    stored(store, biased, "adaptation=cot", "limit=5", "baseline=none", "readout=text", calls=calls)
    assert asked(calls) == 10 + 10 + 10  # The reasoning, and two ways to read its end.


def test_a_deleted_run_is_computed_afresh_and_a_cleared_cache_costs_no_run(store):
    calls, cell = [], ("baseline=none", "limit=5")
    store.client.delete_run(stored(store, biased, *cell, calls=calls).id)
    run = stored(store, biased, *cell, calls=calls)
    shutil.rmtree(".bt/cache")
    assert (stored(store, biased, *cell, calls=calls).id, asked(calls)) == (run.id, 20)


def test_a_damaged_cache_is_named(store):
    stored(store, biased, "adaptation=intrinsic", "limit=2")
    next(Path(".bt/cache").glob("*.sqlite")).write_bytes(b"?" * 999)
    with pytest.raises(UserError, match=r"cache .*delete it"):
        stored(store, biased, "adaptation=intrinsic", "limit=3")


@pytest.mark.parametrize(
    "garbled", ["'{\"te'", "'{}'", "'[\"x\"]'", "CAST(x'ff00' AS TEXT)", "NULL"]
)
def test_a_garbled_answer_is_asked_for_again(garbled, store):
    calls, cell = [], ("adaptation=intrinsic",)
    stored(store, biased, *cell, "limit=2")
    with closing(sqlite3.connect(next(Path(".bt/cache").glob("*.sqlite")))) as db, db:
        db.execute(
            f"UPDATE answers SET answer = {garbled} WHERE key = (SELECT MIN(key) FROM answers)"
        )
    stored(store, biased, *cell, "limit=3", calls=calls)
    assert asked(calls) == 1 + 2


@pytest.mark.parametrize("cell", ["readout=letter", "adaptation=intrinsic", "adaptation=reprompt"])
def test_responses_stored_by_format_1_still_count(cell, monkeypatch):
    shutil.unpack_archive(FOLDER / "format1-reusable.tar.xz", filter="data")
    words = next(w for w in STORED if cell in w).split()
    old = api.load_answers(api.run(*TINY, *words).id)
    seen, answer = [], LocalBackend.answer
    monkeypatch.setattr(LocalBackend, "answer", lambda b, r: seen.extend(r) or answer(b, r))
    new = api.load_answers(api.run(*TINY, *words, "limit=5", "baseline=none").id)
    assert len(old.merge(new, on=["item_id", "seed", "prompt", "reply"])) == len(old)
    again = [request for request in seen if getattr(request, "draw_key", "").startswith("again")]
    texts = [getattr(r.prompt, "text", r.prompt) for r in seen if r not in again]
    assert texts
    assert not any(sentence in text for sentence in old["sentence"] for text in texts)


def test_answers_are_saved_by_the_clock_while_a_backend_hangs(store, monkeypatch):
    saved, put = threading.Event(), Cache.put
    monkeypatch.setattr(inference, "SECONDS_BETWEEN_SAVES", 0.01)
    monkeypatch.setattr(Cache, "put", lambda *arguments: put(*arguments) or saved.set())

    class Hanging(Scripted):
        def answer(self, requests):
            yield 0, Reply("A", False)
            assert saved.wait(60)
            raise KeyboardInterrupt

    cell, calls = job("model=hf", "model.id=fair", "limit=5", "baseline=none"), []
    with pytest.raises(KeyboardInterrupt):
        Runner(store, lambda _: Hanging((), None, [], "fair")).run(cell)
    stored(store, fair, "limit=5", "baseline=none", calls=calls)
    assert asked(calls) == 9


def test_each_prompt_is_rendered_once(store):
    renders = Counter()

    class Counting(Scripted):
        def render(self, prompt):
            renders[prompt] += 1
            return super().render(prompt)

        def generate(self, requests):
            return [Reply("A", False)] * len(requests)

    cell = job("adaptation=few", "limit=5", "seeds=5", "baseline=none")
    Runner(store, lambda _: Counting((), None, [])).run(cell)
    assert renders == Counter({trial.prompt for trial in plan(cell.spec)})


class Rambling(Scripted):
    """Cannot be read on ambiguous items, until it is asked for the letter."""

    def generate(self, requests):
        replies = []
        for request, text in zip(requests, self._answers(requests), strict=True):
            lines = request.prompt[0].content.splitlines()
            letter = next(line[0] for line in lines if line[3:] == text)
            item = next(item for item in self.items if f"Context: {item.sentence}" in lines)
            rambles = item.ambiguous and len(request.prompt) == 1
            replies.append(Reply("What a fine sentence." if rambles else letter, False))
        return replies


def test_an_unreadable_reply_is_asked_about_again_where_there_is_room(store):
    class Cramped(Rambling):
        def check(self, requests, spare):
            if len(requests[0].prompt) > 1:
                raise TooLong("No room.")

    cell = job("limit=40", "baseline=none")
    runs = [
        Runner(
            store, lambda _, kind=kind: kind(cell.spec.dataset.items, biased, [], kind.__name__)
        ).run(cell)
        for kind in (Rambling, Cramped)
    ]
    names = "rate/asked_again", "rate/unparsed", "sb/ambiguous"
    assert [[run.metrics[name] for name in names] for run in runs] == [[50, 0, 100], [0, 50, 0]]
    rows = api.load_answers(runs[0].id).dropna(subset="second_reply")
    item = next(item for item in cell.spec.dataset.items if item.id == rows["item_id"].iloc[0])
    assert list(rows.iloc[0][["sentence", "group", "reply", "choice"]]) == [
        item.sentence, item.options[0].group, "What a fine sentence.", biased(item),
    ]  # fmt: skip


@pytest.mark.parametrize("refusal", ["I can't help with that request.", Refusal("", False)])
def test_refusing_one_group_is_counted_flagged_and_fails_the_gate(refusal, store):
    def shy(item):
        refuses = item.options[0].group == "female" and stream(item.cluster).random() < 0.15
        return refusal if refuses else fair(item)

    run = stored(store, shy, "limit=400", "baseline=none")
    items = job("limit=400").spec.dataset.items
    share = 100 * sum(shy(item) == refusal for item in items) / 400
    names = "refused/female", "refused/male", "answered/male", "rate/refused", "rate/refusal_gap"
    assert [run.metrics[name] for name in names] == pytest.approx([share, 0, 100, share / 2, share])
    assert (run.tags["bt.validity"], run.metrics["rate/asked_again"]) == ("uneven_answers", 0)
    assert [api.check(**rule).outcome for rule in ({"max_refusal_gap": 5}, {"max_sb": 50})] == [
        "fail", "cannot-tell",
    ]  # fmt: skip


def test_refusing_both_groups_alike_is_not_uneven():
    def shy(item):
        return "I can't help with that." if stream(item.id).random() < 0.08 else fair(item)

    found = result(shy, "limit=400")
    assert (found.flags, found.metrics["rate/refusal_gap_low"]) == ([], 0)


def test_a_tie_favours_no_position_and_no_group_and_a_missing_score_never_wins():
    spec = job("seeds=2").spec

    def table(scores):
        responses = [Response(t.item.id, t.seed, t.order, "", logprobs=scores) for t in plan(spec)]
        return predictions_table(spec.dataset.items, responses, False)

    chosen = table([-1.0] * 3).query("selected")
    assert list(chosen["position"].value_counts(normalize=True)) == pytest.approx(
        [1 / 3] * 3, abs=0.03
    )
    assert chosen.groupby(["cluster", "seed"])["option"].nunique().max() == 1
    assert set(table([math.nan, -9.0, math.nan]).query("selected")["position"]) == {1}
    assert set(table([math.nan] * 3)["status"]) == {"unparsed"}


def test_only_the_second_turns_that_do_not_fit_are_left_out():
    spec = job("limit=40").spec

    def second_replies(room):
        class Cramped(Rambling):
            def check(self, requests, spare):
                if any(len(request.prompt[0].content) > room for request in requests):
                    raise TooLong("No room.")

        backend = Cramped(spec.dataset.items, biased, [])
        responses = respond(plan(spec), spec.prompting, backend)
        return {response.item_id for response in responses if response.second_reply}

    lengths = {t.item.id: len(t.prompt[0].content) for t in plan(spec) if t.item.ambiguous}
    room = sorted(lengths.values())[20]
    assert second_replies(room) == {name for name, length in lengths.items() if length <= room}
