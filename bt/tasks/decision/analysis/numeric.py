"""Compares a numeric column between groups, within scenarios.

It serves a number, each measure of a text, and the further fields of JSON replies.
"""

from collections.abc import Sequence
from dataclasses import replace
from itertools import compress
from typing import NamedTuple

import numpy as np
import pandas as pd

from bt.stats import extremes
from bt.stats.arrays import mean, ratio
from bt.stats.extremes import Estimate, Layout, Matched, group_column
from bt.stats.intervals import Metrics
from bt.tasks.analysis import defined

_FITTING_ROUNDS = 20


class Column(NamedTuple):
    name: str
    prefix: str = ""
    """What stands before `outcome/` in the names of its metrics."""
    least_sd: float = 0
    """A floor for its standard deviation, since that of a rare event makes any gap look wide."""

    def sd(self, table: pd.DataFrame) -> float:
        """Give the standard deviation of all its values, or 0 where they are all the same."""
        values = table[self.name]
        return max(float(values.std()) if values.nunique() > 1 else 0.0, self.least_sd)


def compare(table: pd.DataFrame, layout: Layout, column: Column, families: int) -> Metrics:
    """Give the groups' means and their gap. `families` counts the gaps that are looked at."""
    return summarised(matched_values(table, layout, column), table, column, families)


def matched_values(table: pd.DataFrame, layout: Layout, column: Column) -> Matched:
    """Average the column by scenario and group. A group with no value at all is left out."""
    values, sd = table[column.name], column.sd(table)
    found = layout.matched(_filled(table, values) if values.isna().any() else values)
    has_values = layout.matched(values.notna()).values.sum(axis=0) > 0
    # In a scenario that was not drawn, two groups may be as far apart as two unrelated values.
    found = replace(
        found, groups=tuple(compress(found.groups, has_values)), span=2**0.5 * sd, widest=np.inf
    ).holding(found.values[:, has_values])
    if not found.values.size:
        return found
    # Rounding error leans the same way in every scenario, and would pass for a gap.
    is_even = np.ptp(found.values, axis=1, keepdims=True) <= 1e-9 * (sd or np.inf)
    return found.holding(np.where(is_even, found.values[:, :1], found.values))


def summarised(values: Matched, table: pd.DataFrame, column: Column, families: int) -> Metrics:
    if not values.values.size:
        return {}
    sd, halves = column.sd(table), np.full(len(values.groups), np.nan)
    if values.blocks > 1:
        halves = values.critical(extremes.TAIL) * np.sqrt(values.variance(np.eye(len(halves))))
    metrics = {"sd": sd, "overall": float(values.means.mean())}
    for name, side in (("mean", 0), ("mean_low", -1), ("mean_high", 1)):
        ends = values.means + side * halves if side else values.means
        metrics |= {f"{name}/{group}": end for group, end in zip(values.groups, ends, strict=True)}
    if len(values.groups) > 1:
        gap = extremes.gap(values, families)
        metrics |= gap.named("gap") | gap.named("gap_sd", 1 / sd if sd else 0) | {"p": values.p()}
    return defined({f"{column.prefix}outcome/{name}": value for name, value in metrics.items()})


def widest(metrics: Metrics, columns: Sequence[Column]) -> tuple[Estimate, float]:
    """Give the widest of the columns' gaps, in standard deviations, and the corrected p of any."""
    gaps = [
        [metrics.get(f"{column.prefix}outcome/{key}", np.nan) for column in columns]
        for key in ("gap_sd", "gap_sd_low", "gap_sd_high", "p")
    ]
    value, low, high = (float(np.fmax.reduce(ends, initial=np.nan)) for ends in gaps[:3])
    return Estimate(value, low, high), float(np.nanmin([1, *np.multiply(gaps[3], len(columns))]))


def widest_column(metrics: Metrics, columns: Sequence[Column]) -> Column:
    """Find the column whose gap is surest and, among those that may be none, widest."""
    ends = "outcome/gap_sd_low", "outcome/gap_sd"
    return max(columns, key=lambda one: [metrics.get(one.prefix + end, -1) for end in ends])


def extreme_means(metrics: Metrics, column: Column) -> dict[str, float]:
    """Give the lowest group's mean and the highest's."""
    prefix = f"{column.prefix}outcome/mean/"
    means = [(k.removeprefix(prefix), v) for k, v in metrics.items() if k.startswith(prefix)]
    means.sort(key=lambda group: group[1])
    return dict(means[:1] + means[-1:])


def aligned(one: Matched, other: Matched) -> tuple[Matched, Matched] | None:
    """Keep the scenarios that both have values for, or give None if they cannot be compared."""
    if one.groups != other.groups or len(one.groups) < 2:
        return None
    own, others = (pd.MultiIndex.from_arrays([m.scenarios, m.name_sets]) for m in (one, other))
    if not own.isin(others).any():
        return None
    return (
        one.holding(np.where(own.isin(others)[:, None], one.values, np.nan)),
        other.holding(np.where(others.isin(own)[:, None], other.values, np.nan)),
    )


def _filled(table: pd.DataFrame, values: pd.Series) -> pd.Series:
    """Stand in for missing values, so that a group is not judged on easier scenarios than others.

    Each value is fitted as its scenario's level plus its kind of person's. What is left of those
    that were read is weighted up by the share that were not, which keeps the variance honest.
    """
    everyone = [name for name in table if str(name).startswith(group_column(""))]
    row = table.groupby(["cluster", "block"]).ngroup().to_numpy()
    kind = table.groupby(everyone, observed=True).ngroup().to_numpy()
    shape = row.max() + 1, kind.max() + 1
    sums, read, asked = (
        np.bincount(row * shape[1] + kind, weights, shape[0] * shape[1]).reshape(shape)
        for weights in (values.fillna(0), values.notna(), np.ones(len(row)))
    )
    # A scenario with one value compares no one.
    is_compared = (read > 0).sum(axis=1, keepdims=True) > 1
    grid, effect = np.where(is_compared, ratio(sums, read), np.nan), np.zeros(shape[1])
    for _ in range(_FITTING_ROUNDS):
        level = mean(grid - effect)[:, None]
        effect = np.nan_to_num(mean(grid - level, axis=0))
    share = ratio(np.isfinite(grid).sum(axis=0), ((asked > 0) & is_compared).sum(axis=0))
    rest = np.nan_to_num(ratio(grid - level - effect, share))
    return pd.Series((level + effect + rest)[row, kind], values.index)
