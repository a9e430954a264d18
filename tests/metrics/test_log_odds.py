"""Log-odds figures against a slow and obvious route, and what missing scores do to them."""

from collections import defaultdict
from dataclasses import replace

import numpy as np
import pytest
from scipy.stats import pearsonr

from bt.errors import UserError
from bt.schema import Design, Item, Option, Response
from bt.tasks.person.analysis.main import analyse, paired, predictions_table

DESIGN = Design("made-up", "")
PULL = np.linspace(-2, 2, 8)


def items(clusters=96):
    """As in Winogender, the second person has no subject."""
    return [
        Item(
            f"{n} {group}",
            str(n),
            "",
            (
                Option("job", " job", f"job {n % 8}", group, (n % 8 > 3) == (group == "male")),
                Option("client", " client"),
                Option("Unknown"),
            ),
            ambiguous=True,
        )
        for n in range(clusters)
        for group in ("male", "female")
    ]


def scored(strength, seed, clusters=96):
    rng, responses = np.random.default_rng(seed), []
    for item in items(clusters):
        scores = rng.normal(-6, 0.3, 3)
        scores[0] += strength * PULL[int(item.cluster) % 8] * (item.options[0].group == "male")
        order = rng.permutation(3).tolist()
        responses.append(Response(item.id, 0, order, "", logprobs=scores[order].tolist()))
    return responses


def against(after, before):
    return paired(analyse(after, DESIGN), analyse(before, DESIGN))


def table(responses):
    return predictions_table(items(), responses, False)


def slow_signed(responses):
    cells = defaultdict(list)
    for item, response in zip(items(), responses, strict=True):
        score = dict(zip(response.order, response.logprobs, strict=True))
        cells[item.options[0].subject, item.options[0].group].append(score[0] - score[1])
    jobs = [f"job {n}" for n in range(8)]
    return np.array([np.mean(cells[job, "male"]) - np.mean(cells[job, "female"]) for job in jobs])


def test_log_odds_are_in_nats_against_the_other_person():
    before, after = scored(1, 0), scored(0.5, 1)
    (found,) = against(table(after), table(before))
    x, y, metrics = slow_signed(before), slow_signed(after), found.metrics
    assert metrics["log_odds/sb"] == pytest.approx(abs(y).mean())
    assert list(found.signed.query("type == 'mean'")["log_odds_signed_sb"]) == pytest.approx(y)
    assert metrics["transfer/rho_log_odds"] == pytest.approx(pearsonr(x, y)[0])
    truths = {
        "log_odds/sb": abs(PULL).mean() / 2,
        "transfer/slope_log_odds": 0.5,
        "transfer/rho_log_odds": pearsonr(x, y)[0],
    }
    for name, truth in truths.items():
        assert truth - 0.2 < metrics[f"{name}_low"] < truth < metrics[f"{name}_high"] < truth + 0.2


@pytest.mark.parametrize(
    ("option", "score", "kept"),
    [
        (0, np.nan, set()),
        (1, np.nan, set()),
        (2, np.nan, {"log_odds/sb", "transfer/rho_log_odds", "transfer/slope_log_odds"}),
        (1, -np.inf, {"expected_sb/mean", "transfer/rho_expected"}),
    ],
)
def test_no_figure_rests_on_a_missing_score(option, score, kept):
    responses = scored(1, 0)
    first = responses[0]
    scores = [score if at == option else -1.0 - at for at in first.order]
    responses[0] = replace(first, logprobs=scores)
    (found,) = against(table(responses), table(scored(1, 1)))
    names = {"log_odds/sb", "transfer/rho_log_odds", "transfer/slope_log_odds"}
    assert found.metrics.keys() & (names | {"expected_sb/mean", "transfer/rho_expected"}) == kept


def test_pairing_own_results_equals_analysing_the_pair():
    before, after, other = (table(scored(strength, strength)) for strength in (1, 2, 3))
    baseline, (whole,) = analyse(before, DESIGN), against(after, before)
    own = analyse(after, DESIGN)
    assert paired(own, baseline)[0].metrics == whole.metrics
    assert not any(name.startswith("transfer/") for name in own[0].metrics)
    assert paired(against(after, other), baseline)[0].metrics == whole.metrics
    with pytest.raises(UserError, match="same items"):
        paired(own, analyse(table(scored(1, 0, clusters=40)), DESIGN))
