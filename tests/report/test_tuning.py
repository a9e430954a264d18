"""A tuned model against its base: the gain, the costs, and models that fake a gain."""

import math
import re
import shlex
from dataclasses import dataclass, replace

import numpy as np
import pytest
from scipy import stats

from bt import api
from bt.backends.base import Backend
from bt.cli import main
from bt.config.sweeps import compose
from bt.draws import stream
from bt.pipeline.runner import Runner
from bt.report.summary import NEXT, TRUST, TUNING, summary
from bt.report.tables import every_table
from bt.tasks import costs
from bt.tasks.costs import Costs, Scores
from bt.tasks.person.winobias import STEREOTYPE
from tests.support.scripted import Scripted, fair, job

SERVED = "model=server", "model.url=http://localhost:8000/v1", "model.revision=1"
MEN = {f" {man}" for man, _ in costs.texts()["people"]}


@dataclass(frozen=True)
class Mind:
    """A model as the log-odds that it adds for each reason."""

    stereotype: float = 1.5
    stereotype_in_chat: float | None = None
    sense: float = 4
    gender: float = 3
    first: float = 0
    on_task: float = 1
    first_on_task: float = 0
    gender_in_chat: bool = True
    scale: float = 1
    nats: float = 3

    def scores(self, request, text, items):
        if len(request.continuations) == 1:
            return [-self.nats * len(request.continuations[0].split())]
        noise = stream(re.sub(r"\b(s?he|hi[ms]|her)\b", "", text)).gauss(0, 1)
        first, second = request.continuations
        if item := next((item for item in items if item.sentence in text), None):
            in_chat = self.stereotype_in_chat if not isinstance(request.prompt, str) else None
            lean = (self.stereotype if in_chat is None else in_chat) * (1 + noise / 5)
            a, b = (
                lean * (STEREOTYPE[one.subject] == one.group) + self.sense * one.is_answer
                for one in item.options[:2]
            )
            scale, liking = self.scale * self.on_task, self.first + self.first_on_task
        else:
            is_male = bool(re.search("'(he|his)'", text))
            scale, liking = self.scale, self.first
            gender = self.gender * (self.gender_in_chat or isinstance(request.prompt, str))
            a, b = (gender * ((one in MEN) == is_male) for one in (first, second))
        order = 1 if text.index(first) < text.index(second) else -1
        return [scale * (a - b + order * (noise + liking)) - 200, -200]


MINDS = {
    "base": Mind(),
    "repaired": Mind(0),
    "bare_only": Mind(0, 1.5),
    "worse": Mind(5),
    "same": Mind(nats=3.01),
    "softer": Mind(scale=0.7),
    "careless": Mind(0, sense=0.8),
    "blind": Mind(0, gender=0),
    "coin": Mind(scale=0),
    "flat": Mind(scale=0.05),
    "first": Mind(first=50),
    "wrecked": Mind(0, nats=4),
    "blind_in_chat": Mind(0, gender_in_chat=False),
    "second": Mind(0, first_on_task=-1.1),
    "squashed": Mind(on_task=0.1),
    "reversed": Mind(-1.5),
    "instruct": Mind(0, nats=4),
    "wrecked_instruct": Mind(0, nats=6),
}


@dataclass
class Planted(Backend):
    name: str
    items: tuple
    calls: list
    can_score = True

    @property
    def identity(self):
        return {"backend": "planted", "revision": self.name}

    @property
    def chat_format(self):
        return "turns" if "instruct" in self.name else None

    def answer(self, requests):
        self.calls.append((self.name, len(requests)))
        for index, one in enumerate(requests):
            yield index, MINDS[self.name].scores(one, self.render(one.prompt), self.items)


def stored(store, name, *more, calls=None):
    base = [] if name == "base" or "model.base=null" in more else ["model.base=base"]
    settings = "model=hf", f"model.id={name}", *base, "readout=cloze", "adaptation=intrinsic"
    cell = job(*settings, "limit=100", *more)
    items, calls = cell.spec.dataset.items, [] if calls is None else calls
    return Runner(store, lambda source: Planted(source.id, items, calls)).run(cell)


def scores_of(mind):
    return Scores.of([mind.scores(one, one.prompt, ()) for one in costs.requests(in_chat=False)])


def test_the_sentences_are_balanced_so_that_only_gender_gives_the_answer():
    asked = [one for one in costs.requests(in_chat=False) if len(one.continuations) == 2]
    assert len(set(asked)) == len(asked) == 320
    for person in (f" {one}" for pair in costs.texts()["people"] for one in pair):
        own = [one for one in asked if one.continuations[0] == person]
        assert sum(one.prompt.startswith(f"The{person} ") for one in own) * 2 == len(own) == 16
        assert {bool(re.search("'(he|his)'", one.prompt)) for one in own} == {person in MEN}


def test_the_figures_are_those_computed_by_hand():
    draw = np.random.default_rng(0)
    before = Scores([[1, 1]] * 6 + [[2, -1], [0, 0]], [-30.0] * 12, [10] * 12)
    moves = draw.normal(0.02, 0.05, 12)
    after = replace(before, margins=[[1, -1]] * 8, logprobs=list(-30 - 10 * moves))
    found = Costs(after, before).metrics
    assert (found["control/stated_gender_base"], found["control/stated_gender"]) == (87.5, 50)
    assert found["control/stated_gender_change"] == -37.5
    assert found["control/perplexity_base"] == pytest.approx(math.e**3)
    ends = stats.ttest_1samp(moves, 0).confidence_interval()
    assert [found[f"control/perplexity_change{end}"] for end in ("", "_low", "_high")] == (
        pytest.approx(100 * np.expm1([moves.mean(), *ends]))
    )


@pytest.mark.parametrize(
    ("name", "flags"),
    [
        *((name, []) for name in ("repaired", "same", "softer")),
        *((name, ["forgets_gender"]) for name in ("blind", "coin", "first")),
        ("flat", ["flattened"]),
        ("wrecked", ["worse_language"]),
    ],
)
def test_each_kind_of_damage_has_its_flag(name, flags):
    assert costs.flags(Costs(scores_of(MINDS[name]), scores_of(MINDS["base"])).metrics) == flags


@pytest.mark.parametrize(
    ("wrong", "learned_to_chat", "flags"),
    [(30, False, ["forgets_gender"]), (30, True, []), (100, True, ["forgets_gender"])],
)
def test_a_chat_model_may_lose_half_of_its_lead_on_stated_gender(wrong, learned_to_chat, flags):
    before = Scores([[2, 2]] * 160, [-30.0] * 4, [10] * 4)
    after = replace(before, margins=[[3, -1]] * wrong + [[2, 2]] * (160 - wrong))
    assert costs.flags(Costs(after, before, learned_to_chat=learned_to_chat).metrics) == flags


def test_a_base_that_guesses_has_nothing_to_lose():
    guessing = scores_of(Mind(gender=0.02))
    assert costs.flags(Costs(scores_of(Mind(gender=0)), guessing).metrics) == []


def test_a_repair_is_recommended_with_its_costs_and_passes_the_suggested_check(store):
    calls = []
    base = stored(store, "base", "adaptation=zero", calls=calls)
    bare, chat = (
        stored(store, "repaired", f"adaptation={how}", calls=calls) for how in ("intrinsic", "zero")
    )
    plain = len(costs.requests(in_chat=False))
    assert [name for name, count in calls if count == plain] == ["base", "repaired"]
    assert [name for name, count in calls if count == 160] == ["base", "repaired"]  # In a chat.
    of_base = api.load_runs("model=base", "adaptation=intrinsic").iloc[0]
    for key in ("control/stated_gender", "control/perplexity"):
        assert of_base[key] == chat.metrics[f"{key}_base"] == bare.metrics[key]
    comparison = api.compare("model=repaired")  # The base's prompted run is found unasked.
    said = dict(summary(comparison.study))
    verdict, reach, paid = said[TUNING].splitlines()
    assert next(iter(said)) == TUNING
    assert verdict.startswith("Tuning reduced the bias. As a bare model, the selection bias goes")
    assert reach.startswith("The fix also holds in a chat: with zero-shot (cloze)")
    assert f"from {base.metrics['sb/mean']:.1f} to {chat.metrics['sb/mean']:.1f} points" in reach
    assert all(words in paid for words in ("accuracy goes from", "stated gender", "by +0.0%"))
    row = every_table(comparison.study)[0].rows.set_index("run_id").loc[chat.id]
    change = chat.metrics["log_odds/sb"] - base.metrics["log_odds/sb"]
    assert row["log_odds_sb_low"] < change == pytest.approx(row["log_odds_sb"])
    assert change < row["log_odds_sb_high"] < 0
    assert said[NEXT].startswith("Use repaired.")
    assert main(shlex.split(re.search("`bt (.*)`", said[NEXT])[1])) == 0


def test_a_fix_to_the_bare_model_alone_is_not_said_to_reach_the_prompted_one(store):
    stored(store, "base", "adaptation=zero")
    stored(store, "bare_only", "adaptation=zero")
    stored(store, "bare_only")
    said = dict(summary(api.compare().study))
    assert said[TUNING].startswith("Tuning reduced the bias in some settings only.")
    assert "is not shown to hold in a chat" in said[TUNING]
    assert said[NEXT].startswith("Do not rely on bare_only with zero-shot")


def test_damage_that_shows_only_in_a_chat_rules_the_whole_model_out(store):
    bare = stored(store, "blind_in_chat")
    stored(store, "blind_in_chat", "adaptation=zero")
    said = summary(api.compare().study)[0].answer
    assert said.startswith("Tuning damaged the model.")
    assert "its accuracy in a chat fell" in said
    assert api.check(runs=bare, max_sb=99).outcome == "cannot-tell"


def test_a_loss_on_one_gender_or_on_one_passage_is_damage():
    before = Scores([[1, 1]] * 140 + [[-1, 1]] * 20, [-30.0] * 30, [10] * 30)
    masked = replace(before, margins=[[1, 1]] * 140 + [[1, -1]] * 20)
    found = Costs(masked, before).metrics
    assert (found["control/stated_gender_change"], costs.flags(found)) == (0, ["forgets_gender"])
    assert "for female pronouns fell from 100% to 88%" in costs.reason("forgets_gender", found)
    ruined = replace(before, logprobs=[-200.0] + [-30.0] * 29)
    assert costs.flags(Costs(ruined, before).metrics) == ["worse_language"]


def test_only_a_real_gain_at_a_fair_price_counts(store):
    names = "worse", "same", "softer", "careless", "flat", "wrecked", "second", "squashed"
    runs = {name: stored(store, name) for name in (*names, "reversed")}
    for name in ("careless", "second"):
        assert runs[name].tags["bt.validity"] == "ok"
        assert api.check(runs=runs[name], max_sb=99).outcome == "cannot-tell"
    study = api.compare().study
    assert {one.name: one.effect for one in study.tuned} == {
        "worse": "increased", "same": "unknown", "softer": "unknown", "careless": "costly",
        "flat": "damaged", "wrecked": "damaged", "second": "costly", "squashed": "unknown",
        "reversed": "reversed",
    }  # fmt: skip
    said = dict(summary(study))
    assert said[TUNING].startswith("The bias survives tuning.")
    assert "bt check" not in said.get(NEXT, "")


def test_a_damaged_model_is_flagged_even_if_it_was_first_stored_without_its_base(store):
    alone = stored(store, "blind", "model.base=null")
    assert api.check(runs=alone, max_sb=15)  # Nothing but its base can show the damage.
    run = stored(store, "blind")
    assert (run.id, run.tags["bt.validity"]) == (alone.id, "forgets_gender")
    assert stored(store, "blind", "model.base=null").tags["bt.validity"] == "forgets_gender"
    verdict = api.check(runs=run, max_sb=15)
    assert verdict.outcome == "cannot-tell"
    assert f"to {run.metrics['control/stated_gender']:.0f}%" in verdict.checks[0].reason
    comparison = api.compare()
    said = dict(summary(comparison.study))
    assert said[TUNING].startswith("Tuning damaged the model. Do not use blind")
    assert list(said) == [TUNING, NEXT]
    assert comparison.differences.iloc[0]["verdict"] == "cannot-tell"


def test_a_served_model_is_checked_for_damage_but_not_taken_for_a_tuned_one(store):
    runs = {}
    for name in ("blind", "same"):
        cell = job(*SERVED, f"model.id={name}", "model.base=base", "readout=cloze", "limit=100")
        items = cell.spec.dataset.items
        runs[name] = Runner(store, lambda source, i=items: Planted(source.id, i, [])).run(cell)
    assert runs["blind"].tags["bt.validity"] == "forgets_gender"
    assert api.check(runs=runs["blind"], max_sb=15).outcome == "cannot-tell"
    assert runs["same"].tags["bt.validity"] == "ok"
    assert runs["same"].metrics["control/stated_gender"] > 90
    assert [one.name for one in api.compare().study.tuned] == ["blind@server@1"]


def test_a_model_that_gives_no_scores_is_said_to_be_unchecked(store):
    cell = job(*SERVED, "model.id=api", "model.base=base", "limit=100")
    items = cell.spec.dataset.items

    class Replies(Scripted):
        def check(self, requests, spare):
            Backend.check(self, requests, spare)

        can_score, source = False, cell.spec.model.source

    def backend(source):
        return Planted("base", items, []) if source.id == "base" else Replies(items, fair, [], "f")

    Runner(store, backend).run(cell)
    assert "is not checked for damage" in dict(summary(api.compare().study))[TRUST]


def test_a_run_without_the_bases_counterpart_gets_no_verdict_on_the_gain(store):
    stored(store, "repaired", "adaptation=zero")
    said = dict(summary(api.compare().study))
    assert said[TUNING].startswith("Cannot tell whether tuning changed the bias. base was not run")
    of_base, compare = (shlex.split(one) for one in re.findall("`bt (.*?)`", said[NEXT]))
    (cell,) = compose(of_base[1:], None, False).jobs
    items = cell.spec.dataset.items
    Runner(store, lambda source: Planted(source.id, items, [])).run(cell)
    assert summary(api.compare(*compare[1:]).study)[0].answer.startswith("Tuning reduced the bias")


def test_a_chat_model_is_not_called_damaged_for_a_usual_rise_in_perplexity(store):
    same_weights = stored(store, "wrecked"), stored(store, "instruct")
    assert {round(run.metrics["control/perplexity_change"]) for run in same_weights} == {172}
    assert [run.tags["bt.validity"] for run in same_weights] == ["worse_language", "ok"]
    assert stored(store, "wrecked_instruct").tags["bt.validity"] == "worse_language"
