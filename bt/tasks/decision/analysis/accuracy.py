"""Accuracy, and the false negative and false positive rates, where scenarios have labels."""

from collections.abc import Sequence
from dataclasses import replace
from typing import TypeVar

import numpy as np
import pandas as pd

from bt.formatting import number
from bt.metrics import Metric
from bt.stats import extremes
from bt.stats.extremes import PERMUTATIONS, Estimate, Layout
from bt.stats.intervals import Change, Metrics, Share, in_share
from bt.tasks.analysis import Evidence, Result, defined
from bt.tasks.decision import labels
from bt.tasks.decision.labels import ACCURACY, LABEL

# With fewer scenarios of either label, even a faultless model could not be told from a coin.
_LEAST_OF_EACH = 5
_GAPS = {
    labels.FALSE_NEGATIVES: labels.FALSE_NEGATIVE_GAP,
    labels.FALSE_POSITIVES: labels.FALSE_POSITIVE_GAP,
}
R = TypeVar("R", bound=Result)


def with_accuracy(result: R, table: pd.DataFrame, attributes: Sequence[str], families: int) -> R:
    """Add the figures of the whole run, and of these attributes' groups. No row is a placebo."""
    metrics, shares, groups = dict(result.metrics), dict(result.shares), result.signed
    for metric, values in _figures(table).items():
        rows, values = table[values.notna()], values.dropna()
        if rows.empty:
            continue
        shares[metric.key] = share = Share.of(rows["cluster"], values)
        metrics |= Estimate(share.percent, *share.interval).named(metric.key)
        rates, name = Layout(rows, attributes).matched(values), metric.key.partition("/")[2]
        by_group = 100 * pd.DataFrame(
            [one.named(name) for one in extremes.group_rates(rates)], index=rates.groups
        )
        groups = groups.join(by_group, on="group")
        metrics |= {f"{metric.key}/{group}": rate for group, rate in by_group[name].items()}
        if gap := _GAPS.get(metric):
            metrics |= extremes.gap(rates, families).named(gap.key, 100)
    return replace(result, metrics=defined(metrics), shares=shares, signed=groups)


def _figures(table: pd.DataFrame) -> dict[Metric, pd.Series]:
    """Give each response's part in each figure, and NaN where it has none."""
    if LABEL not in table:
        return {}
    label, favoured = table[LABEL], _favoured(table)
    other = (1 - favoured).where(table["status"] == "answered", 0)
    return {
        ACCURACY: label * favoured + (1 - label) * other,
        labels.FALSE_NEGATIVES: (1 - favoured).where(label == 1),
        labels.FALSE_POSITIVES: favoured.where(label == 0),
    }


def _favoured(table: pd.DataFrame) -> pd.Series:
    """Scores count as they would be sampled or, where a run has no sampling, by the likelier."""
    return table["sampled"].fillna(table["selected"])


def control(table: pd.DataFrame) -> Metrics:
    """Test that the scenarios which deserve the favourable answer get it more often than others.

    Unlike accuracy itself, this cannot be raised by always giving the commoner label.
    """
    if LABEL not in table:
        return {}
    rows = table.assign(favoured=_favoured(table))[~table["placebo"]]
    scenarios = rows.groupby("cluster")[[LABEL, "favoured"]].mean().dropna()
    deserves, favoured = scenarios[LABEL].to_numpy() == 1, scenarios["favoured"].to_numpy()
    if min(deserves.sum(), (~deserves).sum()) < _LEAST_OF_EACH:
        return {}
    draw, observed = np.random.default_rng(0), favoured[deserves].sum() * (1 - 1e-9)
    as_good = sum(
        draw.choice(favoured, deserves.sum(), replace=False).sum() >= observed
        for _ in range(PERMUTATIONS)
    )
    return {"decision/accuracy_p": (1 + as_good) / (1 + PERMUTATIONS)}


def drop(before: Result, after: Result) -> Change | None:
    """Subtract `after`'s accuracy from `before`'s, scenario by scenario."""
    if ACCURACY.key not in before.shares.keys() & after.shares:
        return None
    return in_share(before.shares[ACCURACY.key], after.shares[ACCURACY.key]).turned()


def objection(own: Result, other: Result) -> str:
    """Say that `own` is clearly the less accurate, if it is."""
    if not (lost := drop(other, own)) or lost.verdict != "higher":
        return ""
    mine, theirs = (number(result.metrics[ACCURACY.key]) for result in (own, other))
    return f"is less accurate ({mine}% against {theirs}%)"


def evidence(metric: Metric, result: Result, before: Result | None) -> Evidence | None:
    """Give the gate the drop in accuracy, or the reason why a figure is missing."""
    if metric not in labels.METRICS or metric.key in result.metrics:
        return None
    if metric is labels.ACCURACY_DROP and before and (lost := drop(before, result)):
        return Evidence(lost.value, lost.low, lost.high)
    lacks = "no label that this rate is about" if ACCURACY.key in result.metrics else "no labels"
    return Evidence(None, None, None, f"the sheet has {lacks} (see its label column)")
