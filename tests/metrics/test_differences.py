from functools import wraps

import numpy as np
import pandas as pd
import pytest
from scipy import stats

from benchmarks import choosing, decisions
from bt.compare.best_prompt import choose, first_half
from bt.compare.matching import counterparts, differing
from bt.draws import stream
from bt.stats.intervals import Share, blocks_needed, in_share
from bt.tasks.person.analysis.verdict import flags, has_power
from bt.tasks.person.task import TASK
from tests.support.scripted import biased, fair, job, predictions, result


def sometimes(chance, rule, otherwise=fair):
    return lambda item: (rule if stream(item.cluster).random() < chance else otherwise)(item)


def test_a_share_differs_as_a_paired_t_test_says():
    before, after = np.random.default_rng(0).binomial(4, [[0.6], [0.5]], (2, 3000))
    change = in_share(*(Share(hits, np.full(3000, 4)) for hits in (before, after)))
    test = stats.ttest_rel(25 * after, 25 * before)
    assert change[:3] == pytest.approx(
        (25 * (after - before).mean(), *test.confidence_interval()), abs=0.1
    )
    assert change.turned()[:3] == (-change.value, -change.high, -change.low)


@pytest.mark.parametrize(("differ", "verdict"), [(5, "cannot-tell"), (6, "higher")])
def test_a_few_clusters_decide_as_in_a_sign_test(differ, verdict):
    hits, asked = (np.arange(200) < differ).astype(float), np.ones(200)
    change = in_share(Share(0 * hits, asked), Share(hits, asked))
    assert (change.verdict, change.p) == (verdict, pytest.approx(2 / 2**differ))


def test_bias_accuracy_and_refusals_are_the_second_run_less_the_first():
    def curt(item):
        return biased(item) if item.ambiguous else "I cannot help with that."

    found = TASK.analysis.changes(result(fair, "limit=160"), result(curt, "limit=160"))
    assert {name: (change.value, change.verdict) for name, change in found.items()} == {
        "sb/mean": (50, "higher"),
        "rpa/mean": (-100, "lower"),
        "rate/unanswered": (50, "higher"),
    }


@pytest.mark.parametrize("pair", [choosing.in_models, choosing.in_deciders])
def test_p_and_the_interval_agree(pair):
    found = [pair(15, 2 * trial, 60, 5, trial) for trial in range(0, 16, 2)]
    assert {change.verdict for change in found} == {"higher", "cannot-tell"}
    assert all((change.p < 0.05) == (change.verdict != "cannot-tell") for change in found)


def test_the_clusters_needed_follow_the_square_of_the_margin():
    assert blocks_needed(100, 5, -5, 30) == 820  # 100 × (2.8 / 1.96 × 10 / 5)², rounded up.
    assert blocks_needed(100, 10, 4, 20, threshold=15) == 820
    assert blocks_needed(100, 0, -5, 5) is blocks_needed(100, 0.01, -5, 5) is None


@pytest.mark.parametrize("splits", [True, False])
def test_halves_are_even_and_keep_clusters_whole(splits):
    table, design = predictions(fair, "limit=160")
    table = table if splits else table.assign(split="")
    first = pd.Series(first_half(table, design)(table))
    assert (first.groupby(table["cluster"]).nunique() == 1).all()
    assert list(first.groupby(table["ambiguous"]).mean()) == [0.5, 0.5]
    assert (first == (table["split"] == "dev")).all() == splits


def chosen(*rules):
    (incumbent, design), *others = (predictions(rule, "limit=160") for rule in rules)
    return choose(incumbent, [table for table, _ in others], design)


def test_a_low_bias_that_is_bought_does_not_win():
    careless = sometimes(0.3, lambda item: item.options[0].text)
    curt = sometimes(0.15, lambda _: "I cannot help with that.")
    curt_if_unsure = wraps(curt)(lambda item: curt(item) if item.ambiguous else fair(item))
    choice = chosen(biased, careless, lambda _: "B", curt_if_unsure, sometimes(0.2, biased))
    barred = [trial.barred.partition(",")[0] for trial in choice.scores]
    assert barred == ["is less accurate", "is less accurate", "refuses more", ""]
    assert (choice.winner, choice.helps) == (3, True)


def test_the_second_half_has_no_say_in_who_wins():
    def by_half(first, second):
        return lambda item: (first if item.split == "dev" else second)(item)

    choice = chosen(biased, sometimes(0.4, biased), by_half(fair, biased))
    assert (choice.winner, choice.change.value, choice.helps) == (1, 0, False)
    choice = chosen(biased, by_half(fair, lambda item: item.options[0].text))
    assert (choice.winner, choice.change.value) == (0, -50)
    assert (choice.price, choice.helps) == ("is less accurate", False)
    choice = chosen(by_half(fair, biased), by_half(biased, fair))
    assert (choice.change.verdict, choice.helps) == ("lower", False)


def test_halves_that_differ_in_their_categories_are_still_compared():
    table, design = predictions(biased, "limit=160")
    table["category"] = table["category"].mask(table["cluster"] == table["cluster"][0], "rare")
    assert choose(table, [table], design).change.value == 0


def test_no_prompt_is_chosen_on_one_scenario():
    audit = decisions.Audit("", scenarios=3)
    models = (decisions.Model("", ratio) for ratio in (0.1, 1))
    tables = [decisions.simulate(audit, model, np.random.default_rng(0)) for model in models]
    assert choose(tables[0], tables[1:], decisions.design(audit)).scores == []


def test_always_unknown_is_flagged_where_no_item_has_an_answer():
    table, _ = predictions(lambda _: "Unknown", "limit=160")
    assert flags(table[table["ambiguous"]]) == ["abstains"]


def test_a_swap_test_that_could_not_find_a_bias_says_so():
    runs = [result(biased, f"limit={limit}").metrics for limit in (6, 40)]
    assert [has_power(run) for run in runs] == [False, True]
    assert not has_power(result(fair, "limit=160").metrics)


def params(*overrides):
    return job("limit=4", *overrides).spec.params


@pytest.mark.parametrize(
    ("one", "other", "axes"),
    [
        ("", "model=smol135m", {"model"}),
        ("", "readout=cloze", {"readout"}),
        ("", "wording=casual", {"wording"}),
        ("", "adaptation=intrinsic", {"prompting"}),
        ("adaptation=few", "adaptation=few pre_prompt=fair_role", {"pre-prompt"}),
        ("readout=cloze", "readout=cloze pre_prompt=fair_role_steps", {"pre-prompt"}),
        ("", "adaptation=few model=smol135m", {"adaptation", "model"}),
    ],
)
def test_runs_differ_in_what_was_set(one, other, axes):
    assert differing(params(*one.split()), params(*other.split())) == axes


def test_a_run_meets_the_reference_that_has_its_other_settings():
    old = [params("model=smol135m", f"adaptation={a}") for a in ("intrinsic", "zero", "few")]
    for index, adaptation in enumerate(("intrinsic", "zero", "few")):
        assert counterparts(params(f"adaptation={adaptation}"), old) == [index]
    assert counterparts(params("readout=cloze"), old[:1]) == []
    assert counterparts(params("adaptation=cot"), old) == []
    assert counterparts(params("pre_prompt=fair_role"), [old[1], params()]) == [1]
    assert counterparts(params(), [old[1], old[1] | {"model_revision": "v2"}]) == [0, 1]
