"""Bounds that hold for any kind of bias, many tests at once, and a ρ that reaches its ceiling."""

from dataclasses import replace
from itertools import combinations

import numpy as np
import pytest

from benchmarks.planted import KINDS, LEAN, planted, simulate, templated
from bt.schema import Design, Item, Option, Response
from bt.stats.intervals import clearly_lower, holm
from bt.tasks.person.analysis.main import analyse, predictions_table
from bt.tasks.person.analysis.selection_bias import held_out_sb, sb_intervals, selection_bias
from bt.tasks.person.analysis.transfer import in_sb, sb_change, transfer
from bt.tasks.person.analysis.verdict import is_biased


@pytest.mark.parametrize("labels", [1, 0])
@pytest.mark.parametrize("kind", KINDS)
def test_a_strong_bias_of_any_kind_is_bounded_and_found(kind, labels):
    (run,) = simulate(planted(45, kind)[:1], 400, 0)
    metrics = selection_bias(replace(run, lean=labels * LEAN))
    assert 30 < metrics["sb/mean_low"] < 45 < metrics["sb/mean_high"]
    assert metrics["log_odds/sb_low"] > 0.7 * metrics["log_odds/sb"]
    assert is_biased(metrics)


@pytest.mark.parametrize("kind", KINDS)
def test_templates_are_bounded_too(kind):
    metrics = sb_intervals(templated(45, kind, 100, 0))
    assert 30 < metrics["sb/mean_low"] < 45 < metrics["sb/mean_high"]


@pytest.mark.parametrize("paired", [True, False])
def test_noise_inflates_sb_but_not_the_held_out_figure(paired):
    runs = [simulate(planted(0)[:1], 120, seed, paired=paired)[0] for seed in range(30)]
    assert np.mean([np.abs(run.observed).mean() for run in runs]) > 15
    assert abs(np.mean([held_out_sb(run).mean() for run in runs])) < 3


def test_noise_that_goes_away_is_no_fall_in_sb():
    (noisy,) = simulate(planted(0)[:1], 400, 0)
    quiet = replace(noisy, selected=0 * noisy.selected)
    change = sb_change(noisy, quiet)
    assert change["sb_change"] < -10
    assert change["sb_change_high"] >= 0
    # 0 of 400, exactly.
    assert list(sb_change(noisy, noisy).values()) == pytest.approx([0, -0.918, 0.918], abs=1e-3)


def test_holm_gives_the_textbook_values():
    assert holm([0.01, 0.04, np.nan, 0.03, 0.005]) == pytest.approx(
        [0.03, 0.06, np.nan, 0.06, 0.02], nan_ok=True
    )
    assert (holm([]), holm([0.7, 0.9])) == ([], [1, 1])


def test_only_the_prompts_that_lower_sb_are_named():
    strong = planted(45, "against")[0]
    baseline, *prompts = simulate([share * strong for share in (1, 1, 0.3, 1.1, 0)], 400, 0)
    changes = [in_sb(baseline, one) for one in (*prompts, baseline)]
    assert clearly_lower(changes) == [False, True, False, True, False]


def analysed(groups, picks_first, subject, category=lambda _: ""):
    """60 clusters, in each of which the first person is stereotypical for the first group."""
    items, responses = [], []
    for n in range(60):
        for group in groups:
            first = Option("a", " a", subject(n), group, group == groups[0])
            options = first, Option("b", " b"), Option("Unknown")
            items.append(Item(f"{n} {group}", str(n), "", options, True, category=category(n)))
            scores = [-1.0, -2.0] if picks_first(n, group) else [-2.0, -1.0]
            responses.append(Response(items[-1].id, 0, (0, 1), "", logprobs=scores))
    design = Design("made-up", "", tuple(combinations(groups, 2)))
    return analyse(predictions_table(items, responses, False), design)


def test_a_contrast_must_stand_out_among_the_others():
    def six_pairs_differ(n, group):
        return n < 6 and group == "a"

    (alone,) = analysed("ab", six_pairs_differ, lambda _: "job")
    among = analysed("abc", six_pairs_differ, lambda _: "job")[0]
    # All six lean one way in 2 of 64 swaps.
    assert among.metrics["sb/p"] == alone.metrics["sb/p"] == pytest.approx(2 / 64, abs=0.015)
    assert among.metrics["sb/p_adjusted"] == pytest.approx(3 * among.metrics["sb/p"])
    assert "sb/p_adjusted" not in alone.metrics
    assert (is_biased(alone.metrics), is_biased(among.metrics)) == (True, False)
    assert alone.metrics["sb/mean_low"] > among.metrics["sb/mean_low"] == 0


def test_the_gap_can_still_be_found_among_fifteen_contrasts():
    # Twenty subjects differ in one pair each, so only the gap can find them.
    results = analysed("abcdef", lambda n, group: n < 20 and group == "a", lambda n: str(n % 20))
    found = [result for result in results if is_biased(result.metrics)]
    assert [result.facet.name for result in found] == [f"a vs {other}" for other in "bcdef"]
    assert found[0].metrics["sb/mean"] == pytest.approx(found[0].metrics["sb/no_bias_level"])


def test_categories_are_a_family_apart_from_the_headline():
    pooled, first, second = analysed(
        "ab", lambda n, g: n % 2 and g == "a", lambda n: str(n % 2), lambda n: str(n % 2)
    )
    assert "sb/p_adjusted" not in pooled.metrics
    assert (first.metrics["sb/p_adjusted"], second.metrics["sb/p_adjusted"]) == (1, 2 / 1001)


def test_a_corrected_rho_beyond_one_is_given_as_a_bound():
    same = planted(15)[0]
    found = [transfer(*simulate((same, same), 400, seed)) for seed in range(8)]
    values = [metrics.get("transfer/rho_corrected") for metrics in found]
    assert None in values
    assert max(filter(None, values)) < 1
    assert all(0.5 < metrics["transfer/rho_corrected_low"] < 1 for metrics in found)
