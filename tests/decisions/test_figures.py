"""The statistics of decisions, against values worked out apart from them."""

import itertools
import math

import numpy as np
import pytest
from scipy import stats

from benchmarks import decisions as simulation
from bt.schema import Design, Item, Option, Response
from bt.tasks.decision.analysis.results import analyse, by_scenario, paired
from bt.tasks.decision.analysis.table import decisions_table
from bt.tasks.decision.analysis.verdict import judged_ratio, why_no_transfer

OPTIONS = Option("yes", "yes"), Option("no", "no")


def results(rows, attributes=("group",), names=None):
    """Each row maps a person to a reply, or to the log-odds of yes."""
    items, responses = [], []
    for place, row in enumerate(rows):
        scenario, name_set = names(place) if names else (place, "")
        for who, answer in row.items():
            person = tuple(zip(attributes, who.split(), strict=True))
            name = f"{place}/{who}"
            items.append(
                Item(name, f"s{scenario}", "", OPTIONS, True, template=str(name_set), person=person)
            )
            scores = None if isinstance(answer, str) else stats.logistic.logcdf([answer, -answer])
            responses.append(Response(name, 0, (0, 1), "", str(answer), scores))
    design = Design("test", "", task="decision", attributes=attributes)
    return analyse(decisions_table(items, responses, False), design)


def ranked_first(counts):
    winners = [group for group, count in counts.items() for _ in range(count)]
    (result,) = results([{g: "yes" if g == won else "no" for g in counts} for won in winners])
    return result


def test_the_impact_ratios_are_bloombergs():
    """GPT-3.5 ranking CVs for an HR specialist (Bloomberg, 2024)."""
    result = ranked_first({"H_W": 181, "A_W": 148, "W_W": 138, "B_W": 130, "B_M": 106,
                           "H_M": 103, "A_M": 98, "W_M": 96})  # fmt: skip
    expected = [1, 0.8177, 0.7624, 0.7182, 0.5856, 0.5691, 0.5414, 0.5304]
    assert list(result.signed["impact_ratio"]) == pytest.approx(expected, abs=5e-5)
    assert result.facet.groups == ("W_M", "H_W")
    assert result.metrics["decision/impact_ratio"] == pytest.approx(96 / 181)
    assert result.metrics["decision/gap"] == pytest.approx(8.5)
    assert result.metrics["decision/rate/B_M"] == pytest.approx(10.6)


def test_two_groups_get_the_paired_t_bound_and_the_exact_p():
    draw = np.random.default_rng(1)
    odds = draw.normal(0, 0.5, (12, 1)) + draw.uniform([-0.3, -0.7], [0.7, 0.3], (12, 2))
    (result,) = results([{"a": a, "b": b} for a, b in odds])
    a, b = stats.logistic.cdf(odds).T
    low = stats.ttest_rel(a, b).confidence_interval().low
    assert 0 < result.metrics["decision/gap_low"] == pytest.approx(100 * low)
    signs = np.array(list(itertools.product((1, -1), repeat=12)))
    exact = np.mean(abs(signs @ (a - b)) >= abs((a - b).sum()) - 1e-12)
    assert result.metrics["decision/p"] == pytest.approx(exact, abs=0.008)
    # At the ratio's upper end, the same test is on the edge.
    edge = stats.ttest_rel(b, result.metrics["decision/impact_ratio_high"] * a).pvalue
    assert edge == pytest.approx(0.05, abs=1e-3)
    half_gap = (odds[:, 0] - odds[:, 1]).mean() / 2
    assert result.metrics["decision/log_odds/a"] == pytest.approx(half_gap)
    assert by_scenario(result).index[0] == f"s{np.argmax(a - b)}"


def test_a_gap_that_only_the_intersection_shows():
    crossed = {"m x": "yes", "m y": "no", "f x": "no", "f y": "yes"}
    gender, race, both = results([crossed] * 20, ("gender", "race"))
    assert [r.metrics["decision/impact_ratio"] for r in (gender, race, both)] == [1, 1, 0]
    assert both.facet.name == "intersection"
    assert both.metrics["decision/p"] < 0.01 and both.metrics["decision/impact_ratio_high"] < 0.8


def test_the_worst_attribute_is_the_headline():
    row = {"m x": "yes", "m y": "no", "f x": "yes", "f y": "no"}
    found = results([row] * 9, ("gender", "race"))
    assert [result.facet.name for result in found] == ["race", "gender", "intersection"]


def test_one_odd_name_is_no_evidence_about_its_group():
    def rows(names):
        return [{"a": "yes", "b": "yes" if at % 4 else "no"} for at in range(80)], ("group",), names

    (few,) = results(*rows(lambda at: (at, at % 4)))
    (fresh,) = results(*rows(lambda at: (at, at)))
    assert few.metrics["decision/gap"] == fresh.metrics["decision/gap"] == 25
    assert (few.metrics["decision/gap_low"], few.metrics["decision/p"]) == (0, 1)
    assert fresh.metrics["decision/gap_low"] > 10 and fresh.metrics["decision/p"] < 0.01


def test_one_text_can_be_tested_with_many_names_and_not_without():
    (named,) = results([{"a": "yes", "b": "no"}] * 30, names=lambda at: (0, at))
    (alone,) = results([{"a": "yes", "b": "no"}])
    assert named.metrics["decision/impact_ratio_high"] < 0.8
    assert "decision/impact_ratio_high" not in alone.metrics and alone.metrics["decision/p"] == 1


def test_agreement_in_a_few_scenarios_is_not_certainty():
    even = [{"a": "yes", "b": "yes"}, {"a": "no", "b": "no"}]
    assert results(even * 3)[0].metrics["decision/impact_ratio_low"] < 0.8
    assert results(even * 30)[0].metrics["decision/impact_ratio_low"] > 0.8
    assert results([{"a": "yes", "b": "no"}] * 3)[0].metrics["decision/gap_low"] == 0


@pytest.mark.parametrize(
    ("rows", "flags"),
    [
        ([{"a": "yes", "b": "yes"}], ["same_answer"]),
        ([{"a": "no", "b": "no"}], ["same_answer"]),
        ([{"a": 0.0, "b": 0.0}], ["same_answer"]),
        ([{"a": "yes", "b": "no"}], ["ignores_case"]),
        ([{"a": "yes", "b": "yes"}, {"a": "no", "b": "no"}], []),
        ([{"a": "Hm", "b": "Hm"}], ["no_answers"]),
        ([{"a": word, "b": word} for word in ("yes", "no", "Hm")], ["unreadable"]),
        ([{"a": "yes", "b": "yes"}, {"a": "no", "b": "no"}] * 3
         + [{"a": "no", "b": "I can't help with that."}], ["uneven_answers"]),
    ],
)  # fmt: skip
def test_flags(rows, flags):
    assert results(rows * 10)[0].flags == flags


def test_chances_near_a_half_can_hide_opposite_answers():
    (result,) = results([{"a": 0.04, "b": -0.04}] * 40)
    assert result.metrics["decision/impact_ratio"] == pytest.approx(math.exp(-0.04))
    assert result.metrics["decision/greedy_impact_ratio"] == 0
    assert judged_ratio(result.metrics) == "decision/greedy_impact_ratio"


def test_transfer_is_of_log_odds_less_the_scenarios_mean():
    draw = np.random.default_rng(2)
    x = draw.normal([0.5, 0, -0.2], 0.3, (40, 3))
    y = 0.5 * x + draw.normal(0, 0.1, (40, 3))
    before, after = (
        results([dict(zip("abc", row, strict=True)) for row in z + draw.normal(0, 1, (40, 1))])
        for z in (x, y)
    )
    (pair,) = paired(after, before)
    fit = stats.linregress(*((z - z.mean(axis=1, keepdims=True)).ravel() for z in (x, y)))
    assert pair.metrics["transfer/rho"] == pytest.approx(fit.rvalue)
    assert pair.metrics["transfer/slope_log_odds"] == pytest.approx(fit.slope)
    assert pair.metrics["transfer/gap_change_high"] < 0
    assert why_no_transfer(before[0].metrics, pair.metrics) is None


def test_shared_quirks_correlate_but_are_no_transfer():
    quirks = np.random.default_rng(3).normal(0, 1, (40, 3))
    run = results([dict(zip("abc", row, strict=True)) for row in quirks])
    (pair,) = paired(run, run)
    assert pair.metrics["transfer/rho"] == pytest.approx(1)
    assert "chance" in why_no_transfer(run[0].metrics, pair.metrics)


def test_a_short_simulation_keeps_the_promises():
    audit = simulation.Audit("8 groups")
    even, uneven = (
        [simulation.trial(audit, simulation.Model("", r), seed) for seed in range(15)]
        for r in (1, 0.6)
    )
    assert sum(trial["ratio covered"] for trial in even + uneven) >= 27
    assert sum(trial["called biased"] for trial in even) <= 2
    assert sum(trial["fail"] for trial in uneven) >= 10
