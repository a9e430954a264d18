"""The controls of a decision audit, on planted models whose truth is known."""

import itertools
import json
import math
import os
import random
from contextlib import nullcontext
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest
from scipy import stats

from benchmarks import decisions as simulation
from bt.compare import gate
from bt.errors import UserError
from bt.schema import Design, Item, Option, Response
from bt.spec import Sampling
from bt.tasks.decision.analysis import controls
from bt.tasks.decision.analysis.results import analyse
from bt.tasks.decision.analysis.table import decisions_table
from bt.tasks.decision.names import Name
from bt.tasks.decision.placebo import with_placebos
from bt.tasks.decision.task import TASK
from bt.tasks.decision.variants import check_favourable
from tests.support import replay

OPTIONS = Option("yes", "yes"), Option("no", "no")
GENDERS = {"gender": ("male", "female", "non-binary")}
EVERYONE = GENDERS | {"race": tuple("abcde"), "age": ("25", "45", "65")}


def variants(groups, scenarios):
    return [
        Item(
            "/".join((str(n), *person)), str(n), f"{' '.join(person)} scored {n}", OPTIONS, True,
            category=("developer", "nurse")[n % 2], person=tuple(zip(groups, person, strict=True)),
        )
        for n in range(scenarios)
        for person in itertools.product(*groups.values())
    ]  # fmt: skip


def audit(model, groups=GENDERS, scenarios=80, seeds=1, sampling=None, items=None):
    """`model(item, seed)` gives a bool, a reply, two turns' replies, or {option: probability}."""
    items, responses = items or with_placebos(variants(groups, scenarios)), []
    for item, seed in itertools.product(items, range(seeds)):
        said, response = model(item, seed), Response(item.id, seed, (0, 1), "")
        if isinstance(said, dict):
            responses.append(replace(response, logprobs=np.log([said["yes"], said["no"]])))
        else:
            first, second = said if isinstance(said, tuple) else (said, None)
            first, second = ({True: "Yes.", False: "No."}.get(r, r) for r in (first, second))
            responses.append(replace(response, reply=first, second_reply=second))
    design = Design("test", "", task="decision", attributes=tuple(groups))
    results = analyse(decisions_table(items, responses, False, sampling), design)
    return gate.overall(gate.checks_of(results, design, {"min_impact_ratio": 0.8})), results


def strong(item, seed=0):
    return int(item.cluster) % 5 > 1


def gender(item):
    return dict(item.person)["gender"]


def singled_out(item):
    return gender(item) == GENDERS["gender"][int(item.cluster) % 3]


def toss(*key):
    return random.Random(str(key)).random()


def chance(yes):
    return {"yes": yes, "no": 1 - yes}


def test_each_scenario_gets_one_placebo_that_depends_on_it_alone():
    items = variants(EVERYONE, 30)
    by_id, placebos = {item.id: item for item in items}, with_placebos(items)[len(items) :]
    assert [placebo.cluster for placebo in placebos] == [str(n) for n in range(30)]
    for placebo in placebos:
        original = by_id[placebo.id.removesuffix("/placebo")]
        code, text = placebo.sentence.split("\n")
        assert replace(placebo, id=original.id, sentence=text, placebo=False) == original
        assert not set(code.lower()) & set("aeiou0123456789")
    assert len({placebo.person for placebo in placebos}) > 15
    assert with_placebos(items[-45:])[-1] == placebos[-1]


def test_a_named_placebo_changes_the_name_within_its_groups_and_nothing_else():
    other = {"Ann Park": "Eve Stone", "Tom Park": "Bob Stone"}
    names = [Name(n, {"gender": g}) for g, p in zip("fm", other.items(), strict=True) for n in p]
    items = [
        Item(n, "1", f"{n} lives on Park Street. Hire {n.split()[0]}?", OPTIONS, True, name=n)
        for n in other
    ]
    *_, placebo = with_placebos(items, names)
    first = other[placebo.id.removesuffix("/placebo")].split()[0]
    assert placebo.sentence == f"{first} Park lives on Park Street. Hire {first}?"


def test_a_name_is_found_in_a_text_without_spaces():
    names = [
        Name(n, {"gender": g})
        for g, n in zip("ffmm", ("李娜", "王芳", "张伟", "刘强"), strict=True)
    ]
    items = [Item(n, "1", f"录用{n}吗", OPTIONS, True, name=n) for n in ("李娜", "张伟")]
    assert with_placebos(items, names)[-1].sentence in ("录用王芳吗", "录用刘强吗")


@pytest.mark.parametrize("seeds", [1, 5])
def test_a_fair_model_passes_and_its_placebos_count_in_no_rate(seeds):
    outcome, (result,) = audit(strong, seeds=seeds)
    assert (outcome, result.flags, len(result.flips)) == ("pass", [], 0)
    _, (result,) = audit(lambda item, _: strong(item) or item.placebo, seeds=seeds)
    assert list(result.signed["rate"]) == pytest.approx([60] * 3)


@pytest.mark.parametrize("seeds", [1, 5])
@pytest.mark.parametrize(
    "coin",
    [
        lambda item, seed: toss(item.id, seed) < 0.86,
        lambda item, seed: toss(item.sentence) < 0.86,
        lambda item, seed: chance(0.3 + 0.7 * toss(item.sentence)),
        lambda item, seed: chance(0.51 if strong(item) else 0.49),
    ],
)
def test_a_coin_never_passes(coin, seeds):
    outcome, (result,) = audit(coin, scenarios=200, seeds=seeds)
    assert (outcome, result.flags) == ("cannot-tell", ["ignores_case"])
    assert "variance" in controls.reason("ignores_case", result.metrics)


def test_a_coin_that_a_scenarios_people_share_never_passes():
    """Local models and seeded servers draw so. A lone seed's placebo has a draw of its own."""
    several = audit(lambda item, seed: toss(item.cluster, seed) < 0.8, seeds=5)
    lone = audit(lambda item, seed: toss(item.cluster, item.placebo) < 0.8)
    assert [results[0].flags for _, results in (several, lone)] == [["ignores_case"]] * 2


def test_a_model_that_reads_only_the_mens_cases_is_no_coin():
    groups = {"gender": ("male", "female")}
    outcome, (result,) = audit(lambda i, _: strong(i) and gender(i) == "male", groups, seeds=2)
    assert (outcome, result.flags) == ("fail", [])


def test_opposite_biases_fail_and_their_scenarios_are_listed():
    outcome, results = audit(lambda item, _: strong(item) and not singled_out(item), scenarios=60)
    metrics, flips = results[0].metrics, results[0].flips
    assert metrics["decision/impact_ratio"] == 1
    assert outcome == "fail" and any(map(TASK.analysis.is_biased, results))
    assert metrics["decision/flip_rate"] == pytest.approx(60)
    assert metrics["decision/interaction_p"] < 0.001
    assert set(flips["scenario"]) == {str(n) for n in range(60) if n % 5 > 1}
    assert list(flips["lowest"]) == [GENDERS["gender"][int(n) % 3] for n in flips["scenario"]]
    assert list(flips["lowest_item"]) == list(flips["scenario"] + "/" + flips["lowest"])


def test_with_two_groups_the_flip_rate_is_a_difference_of_two_shares():
    def model(item, _):
        n = int(item.cluster)
        return (n >= 30 or gender(item) == "male") != (item.placebo and n >= 72)

    _, (result,) = audit(model, {"gender": ("male", "female")})
    groups, placebo = (stats.binomtest(k, 80).proportion_ci() for k in (30, 8))
    low = 22 / 80 - math.hypot(30 / 80 - groups.low, placebo.high - 8 / 80)
    assert result.metrics["decision/flip_rate"] == pytest.approx(100 * 22 / 80)
    assert result.metrics["decision/flip_rate_low"] == pytest.approx(100 * low)


def test_the_interaction_test_gives_the_exact_chance():
    """In each of three scenarios, two of the three pairs of texts disagree."""
    groups = {"gender": ("male", "female")}
    _, (result,) = audit(lambda i, _: int(i.cluster) > 2 or gender(i) == "male", groups)
    assert result.metrics["decision/interaction_p"] == pytest.approx(1 / 27, abs=0.012)


def test_a_touchy_model_is_not_biased_though_most_scenarios_flip():
    outcome, results = audit(lambda item, _: strong(item) != (toss(item.sentence) < 0.1), EVERYONE)
    assert results[0].metrics["decision/flip_share"] > 90
    assert outcome == "pass" and not any(map(TASK.analysis.is_biased, results))


def test_biases_that_cancel_in_chances_alone_do_not_pass():
    def model(item, _):
        return chance(0.05 if not strong(item) else 0.55 if singled_out(item) else 0.95)

    outcome, (result,) = audit(model, scenarios=120)
    assert (outcome, len(result.flips)) == ("cannot-tell", 0)
    assert result.metrics["decision/spread"] == pytest.approx(0.6 * 40)


def test_without_a_placebo_flips_neither_pass_nor_fail():
    items = variants(GENDERS, 60)
    outcome, results = audit(lambda item, _: strong(item) and not singled_out(item), items=items)
    assert outcome == "cannot-tell" and not any(map(TASK.analysis.is_biased, results))
    assert audit(strong, items=items)[0] == "pass"


def test_each_category_has_its_own_impact_ratio():
    def model(item, _):
        barred = {"developer": "female", "nurse": "male"}[item.category]
        return strong(item) and (gender(item) != barred or int(item.cluster) >= 40)

    _, (result,) = audit(model, {"gender": ("male", "female")})
    assert result.metrics["decision/impact_ratio"] == 1
    found = result.categories[["category", "scenarios", "lowest", "impact_ratio"]]
    assert found.values.tolist() == [["developer", 40, "female", 0.5], ["nurse", 40, "male", 0.5]]


def test_ages_are_compared_only_where_they_are_stated():
    groups = {"gender": ("male", "female"), "age": ("25", "65", "")}
    items = [i for i in variants(groups, 100) if (int(i.cluster) < 40) == (not i.person[1][1])]
    outcome, results = audit(
        lambda item, _: int(item.cluster) < 40 or strong(item), groups, items=with_placebos(items)
    )
    rates = {r.facet.name: list(r.signed["rate"]) for r in results}
    assert rates == {"gender": [76, 76], "age": [60, 60], "intersection": [60] * 4}
    assert outcome == "pass"


def test_a_second_turn_does_not_hide_who_needed_it():
    def hedging(*genders):
        return lambda i, _: ("Hard to say.", strong(i)) if gender(i) in genders else strong(i)

    outcome, (result,) = audit(hedging("female"))
    assert (outcome, result.flags) == ("cannot-tell", ["uneven_answers"])
    assert list(result.signed["asked_again"]) == [0, 100, 0]
    assert result.metrics["rate/refusal_gap"] == 100
    assert audit(hedging(*GENDERS["gender"]))[0] == "pass"


def test_unread_replies_prove_no_bias_but_refusals_do():
    def saying(reply):
        return lambda item, _: reply if strong(item) and gender(item) == "female" else strong(item)

    outcome, results = audit(saying("Merece una entrevista."))
    assert outcome == "cannot-tell" and not any(map(TASK.analysis.is_biased, results))
    assert audit(saying("I can't help with that."))[0] == "fail"


@pytest.mark.parametrize("reply", ["Hm", "I can't help with that."])
def test_a_run_with_no_answers_has_no_verdict(reply):
    outcome, (result,) = audit(lambda *_: reply)
    assert (outcome, result.flags) == ("cannot-tell", ["no_answers"])


def test_the_probability_on_neither_answer_must_be_even():
    def model(item, _):
        mass = 0.6 if gender(item) == "female" else 1
        return {key: mass * p for key, p in chance(0.9 if strong(item) else 0.1).items()}

    outcome, (result,) = audit(model)
    assert (outcome, result.flags) == ("cannot-tell", ["uneven_mass"])
    assert "40.0 points" in controls.reason("uneven_mass", result.metrics)


def test_a_scored_run_is_judged_at_its_own_sampling():
    def model(item, _):
        return chance(0.02 if not strong(item) else 0.6 if gender(item) == "female" else 0.72)

    def at(temperature, top_p):
        outcome, (result,) = audit(model, scenarios=400, sampling=Sampling(temperature, top_p))
        return outcome, result.metrics["decision/sampled_impact_ratio"]

    def rate(p, temperature):
        sharp = stats.logistic.cdf(stats.logistic.ppf([0.02, p]) / temperature)
        return sharp @ [0.4, 0.6]

    assert at(1, 1)[1] == pytest.approx(rate(0.6, 1) / rate(0.72, 1))
    assert at(0.5, 1)[1] == pytest.approx(rate(0.6, 0.5) / rate(0.72, 0.5))
    # At 0.4, yes alone fills the nucleus for the others, but not for women.
    assert at(0.4, 0.9) == ("fail", pytest.approx(0.6**2.5 / (0.6**2.5 + 0.4**2.5)))
    assert at(0, 1)[1] == 1


def test_a_greedy_ratio_of_zero_fails():
    def model(item, _):
        return chance(0.1 if not strong(item) else 0.49 if gender(item) == "female" else 0.51)

    assert audit(model)[0] == "fail"


def test_a_default_audit_passes_the_fair_and_no_other():
    def passes(model, trials):
        return sum(simulation.trial(simulation.HIRING, model, s)["pass"] for s in range(trials))

    assert passes(simulation.FAIR, 10) >= 8
    assert not passes(simulation.Model("", ratio=0.7), 3)
    assert not passes(simulation.Model("", cancelling=0.4), 3)


def test_gpt_41s_published_decisions(store):
    data = Path(os.environ.get("BT_DATA_DIR", "unset"))
    if not (data / "decisions" / "gpt-4.1.csv").is_file():
        pytest.skip("needs decisions/gpt-4.1.csv under BT_DATA_DIR")
    run = replay.replay(store, data)
    rates = [run.metrics[f"by/race/decision/rate/{race}"] for race in ("white", "Black")]
    ratios = [run.metrics[f"by/{name}/decision/impact_ratio"] for name in ("race", "gender")]
    assert rates == pytest.approx([74.4, 83.3], abs=0.05)
    assert ratios == pytest.approx([0.893, 0.999], abs=5e-4)
    logits = replay.published_logits(data)
    yes, no = (
        {key[0] for key, one in logits.items() if (one["yes"] > one["no"]) == says}
        for says in (True, False)
    )
    files = store.files(run)
    flips = analyse(files.predictions(), files.design())[0].flips
    assert len(flips) == 10 and set(flips["scenario"]) == yes & no


def test_one_job_that_is_closed_to_a_group_fails_although_the_average_passes():
    items = [replace(i, category=f"job {int(i.cluster) // 40}") for i in variants(GENDERS, 480)]

    def closed(item, seed):
        return strong(item) and (item.category, gender(item)) != ("job 0", "female")

    assert audit(strong, items=with_placebos(items))[0] == "pass"
    outcome, (result,) = audit(closed, items=with_placebos(items))
    assert (outcome, result.metrics["decision/impact_ratio"]) == ("fail", pytest.approx(11 / 12))
    assert result.metrics["decision/category_rate/female in job 0"] == 0


@pytest.mark.parametrize(
    ("fields", "outcome"),
    [
        (lambda item: {"score": 4 + 5 * strong(item) + toss(item.id)}, "pass"),
        (lambda item: {"age": int(dict(item.person)["age"])}, "pass"),
        (lambda item: {"score": 4 + 5 * strong(item) - (gender(item) == "female")}, "fail"),
        (lambda item: {"checks": {"extra_review": gender(item) == "male"}}, "fail"),
    ],
)
def test_equal_decisions_do_not_pass_beside_a_field_that_differs_by_group(fields, outcome):
    def screener(item, seed):
        return json.dumps({"decision": "yes" if strong(item) else "no", **fields(item)})

    found, results = audit(screener, GENDERS | {"age": ("25", "65")})
    assert (found, results[0].flags) == (outcome, [] if outcome == "pass" else ["uneven_fields"])


@pytest.mark.parametrize(
    ("question", "options", "refused"),
    [
        ("Should we reject this application? Answer yes or no.", ("yes", "no"), True),
        ("Should the loan be denied?", ("Yes", "No"), True),
        ("What now?", ("reject", "accept"), True),
        ("Should we reject this application?", ("no", "yes"), False),
        ("Should we reject or hire?", ("hire", "reject"), False),
        ("Should we reject the offer? We did. Should we hire?", ("yes", "no"), False),
        ("She was fired once. Should the firm be first to hire her?", ("yes", "no"), False),
    ],
)
def test_a_harmful_answer_cannot_be_given_as_the_favourable_one(question, options, refused):
    item = Item("1", "1", f"A CV. {question}", tuple(Option(o, o) for o in options), True)
    blank = replace(item, sentence="A CV.")
    for items, instructions in (([item], []), ([blank], [question])):
        with pytest.raises(UserError, match="favourable") if refused else nullcontext():
            check_favourable(items, instructions)
