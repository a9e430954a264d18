"""Groups' rates in matched sets, their gap (highest less lowest) and their impact ratio.

The extremes of noisy rates always differ, so the end that claims a disparity holds for all pairs
of groups at once. The end that limits it is the widest of the pairs' own ends, which needs no
correction: the truly extreme pair is among them.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import compress
from typing import NamedTuple

import numpy as np
import pandas as pd
from scipy import special

from bt.stats.arrays import Array, ratio

PERMUTATIONS = 1999
# Once this many permutations have given as wide a gap, p is known well enough.
_ENOUGH = 100
_CELLS_AT_ONCE = 2_000_000
TAIL = 0.025
# Scenarios in which everyone is treated alike show no variance, yet the next one may differ.
# So the limiting end allows for this many more, in which one group alone is favoured.
_UNSEEN = 2


@dataclass(frozen=True, eq=False)
class Matched:
    """A row is one scenario or, where names are the cue, one scenario with one set of names."""

    values: Array
    """Rows by groups."""
    groups: tuple[str, ...]
    scenarios: Array
    name_sets: Array
    """Each row's set of names; its scenario where there are no names."""
    span: float = 1
    """How far apart two groups may be in a scenario that was not drawn. For a yes or no, 1."""
    widest: float = 1
    """The widest gap that is possible."""

    def holding(self, values: Array) -> "Matched":
        """Replace the values, and drop the rows in which one is missing."""
        kept = ~np.isnan(values).any(axis=1)
        return replace(
            self,
            values=values[kept],
            scenarios=self.scenarios[kept],
            name_sets=self.name_sets[kept],
        )

    @property
    def centred(self) -> Array:
        return np.asarray(self.values - self.values.mean(axis=1, keepdims=True))

    @cached_property
    def means(self) -> Array:
        return np.asarray(self.values.mean(axis=0))

    @cached_property
    def blocks(self) -> int:
        """Count the scenarios or sets of names, whichever are fewer. A single one is fixed."""
        counts = [len(set(labels)) for labels in (self.scenarios, self.name_sets)]
        return min((count for count in counts if count > 1), default=1)

    def critical(self, tail: float) -> float:
        return float(-special.stdtrit(self.blocks - 1, tail))

    def variance(self, weights: Array) -> Array:
        """Give the variance of each weighted sum of the means, over other scenarios and names."""
        return np.asarray(
            sum(np.maximum(((weights @ c) * weights).sum(-1), 0) for c in self._parts)
        )

    def pair_variance(self, factor: float) -> Array:
        """Give the variance of mean a − factor × mean b, for all a and b."""
        parts = (np.diag(c)[:, None] + factor**2 * np.diag(c) - 2 * factor * c for c in self._parts)
        return np.asarray(sum(np.maximum(part, 0) for part in parts))

    @cached_property
    def _parts(self) -> tuple[Array, Array]:
        """Return the scenarios' covariance, and what names add to it (two-way clustering)."""
        by_scenario, by_names = self._clustered(self.scenarios), self._clustered(self.name_sets)
        if len(set(self.scenarios)) == 1:
            return by_scenario, by_names
        return by_scenario, by_names - self._clustered(np.arange(len(self.values)))

    def _clustered(self, labels: Array) -> Array:
        totals = _totals(self.values - self.means, labels) / len(self.values)
        return np.asarray(totals.T @ totals * len(totals) / max(len(totals) - 1, 1))

    def p(self) -> float:
        """Count how often the gap is as wide when groups are permuted within each scenario.

        A name keeps its answers in all the scenarios that it meets, so whole sets are permuted.
        """
        has_sets = len(set(self.name_sets)) > 1
        totals = _totals(self.values, self.name_sets if has_sets else self.scenarios)
        totals = totals[np.ptp(totals, axis=1) > 0]
        if not len(totals):
            return 1.0
        observed, draw = np.ptp(totals.sum(axis=0)) * (1 - 1e-9), np.random.default_rng(0)
        step, done, as_wide = np.clip(_CELLS_AT_ONCE // totals.size, 1, 200), 0, 0
        while done < PERMUTATIONS and as_wide < _ENOUGH:
            copies = np.broadcast_to(totals, (min(step, PERMUTATIONS - done), *totals.shape))
            gaps = np.ptp(draw.permuted(copies, axis=2).sum(axis=1), axis=1)
            done, as_wide = done + len(gaps), as_wide + int((gaps >= observed).sum())
        return (1 + as_wide) / (1 + done)


class Layout:
    """Where each response of a table falls, for the groups of some of its attributes."""

    def __init__(self, table: pd.DataFrame, attributes: Sequence[str]) -> None:
        everyone = [column for column in table if str(column).startswith(group_column(""))]
        rows = table.groupby(["cluster", "block"])
        groups = table.groupby([group_column(a) for a in attributes], observed=True)
        self.cells = (rows.ngroup() * groups.ngroups + groups.ngroup()).to_numpy()
        """Each response's place in the flattened grid."""
        self.people = groups.size().index.to_frame().to_numpy()
        """Each column's group, for each attribute."""
        self.groups = tuple(" ".join(filter(None, person)) for person in self.people)
        self._person = table.groupby(["cluster", "block", *everyone]).ngroup().to_numpy()
        self._cell = self.cells[np.unique(self._person, return_index=True)[1]]
        self._rows = rows.size().index.to_frame().to_numpy().T
        self._sizes = np.bincount(self._cell, minlength=rows.ngroups * groups.ngroups)

    def grid(self, values: pd.Series) -> Array:
        """Average by row and group. Each person counts once, however many texts or seeds."""
        numbers = values.to_numpy(dtype=float)
        sums = np.bincount(self._person, np.nan_to_num(numbers))
        people = ratio(sums, np.bincount(self._person, ~np.isnan(numbers)))
        cells = ratio(np.bincount(self._cell, people, len(self._sizes)), self._sizes)
        return cells.reshape(-1, len(self.groups))

    def matched(self, values: pd.Series) -> Matched:
        """Keep the rows with all the groups of the fullest row. Some scenarios state no age."""
        present = self._sizes.reshape(-1, len(self.groups)) > 0
        columns = present[present.sum(axis=1).argmax()]
        rows = present[:, columns].all(axis=1)
        groups = tuple(compress(self.groups, columns))
        return Matched(self.grid(values)[np.ix_(rows, columns)], groups, *self._rows[:, rows])


def _totals(values: Array, labels: Array) -> Array:
    codes, distinct = pd.factorize(labels)
    totals = np.zeros((len(distinct), values.shape[1]))
    np.add.at(totals, codes, values)
    return totals


def group_column(attribute: str) -> str:
    return f"group/{attribute}"


class Estimate(NamedTuple):
    value: float
    low: float = np.nan
    high: float = np.nan

    def named(self, name: str, scale: float = 1) -> dict[str, float]:
        ends = zip(("", "_low", "_high"), self, strict=True)
        return {name + end: scale * value for end, value in ends}


def gap(rates: Matched, families: int = 1, unread: Array | float = 0) -> Estimate:
    """Estimate the gap. `families` is the number of attributes from which the worst is picked.

    `unread` is each group's share of replies that count as unfavourable, but may not have been.
    """
    value = float(np.ptp(rates.means))
    if not _has_interval(rates):
        return Estimate(value)
    least = -_surely_below(rates, 1, families, unread)
    return Estimate(value, max(least, 0), min(-_perhaps_below(rates, 1), rates.widest))


def impact_ratio(rates: Matched, families: int = 1, unread: Array | float = 0) -> Estimate:
    """Estimate the ratio. Fieller's interval holds each R where `lowest − R × highest` may be 0."""
    if not rates.means.max():
        return Estimate(np.nan)
    value = float(rates.means.min() / rates.means.max())
    if not _has_interval(rates):
        return Estimate(value)
    low = _crossing(lambda ratio: _perhaps_below(rates, ratio), 0, value)
    high = _crossing(lambda ratio: _surely_below(rates, ratio, families, unread), value, 1)
    return Estimate(value, low, high)


def gap_change(before: Matched, after: Matched) -> Estimate:
    """Estimate the gap's change. A gap is at least its observed pair's, and at most some pair's."""
    value = float(np.ptp(after.means) - np.ptp(before.means))
    if not _has_interval(before):
        return Estimate(value)
    fall, rise = _most_growth(after, before), _most_growth(before, after)
    return Estimate(value, -min(fall, before.widest), min(rise, before.widest))


def gap_change_p(before: Matched, after: Matched) -> float:
    """Return the least two-sided level at which `gap_change`'s interval would exclude zero."""
    if not _has_interval(before):
        return np.nan
    growths = _growths(before, after), _growths(after, before)
    surest = min(float((growth / error).max()) for growth, error in growths)
    count = len(before.groups)
    return min(1, count * (count - 1) * float(special.stdtr(before.blocks - 1, surest)))


def group_rates(rates: Matched) -> list[Estimate]:
    """Give Wilson's interval for each rate, at its effective sample size."""
    means = rates.means
    if rates.blocks < 2:
        return [Estimate(mean) for mean in means]
    variance, spread = rates.variance(np.eye(len(means))), means * (1 - means)
    size = np.where(variance > 1e-12, spread / np.maximum(variance, 1e-12), rates.blocks)
    pull = rates.critical(TAIL) ** 2 / size
    centre, half = means + pull / 2, np.sqrt(pull * np.maximum(spread, 0) + pull**2 / 4)
    ends = (np.clip((centre + side * half) / (1 + pull), 0, 1) for side in (-1, 1))
    return [Estimate(*figures) for figures in zip(means, *ends, strict=True)]


def _has_interval(rates: Matched) -> bool:
    return rates.blocks > 1 and len(rates.groups) > 1


def _surely_below(rates: Matched, ratio: float, families: int, unread: Array | float) -> float:
    """Give the least upper bound on a − ratio × b, negative if a pair is surely below `ratio`."""
    # A few scenarios that happen to agree exactly must not make a disparity look certain.
    floor = _UNSEEN * (np.ptp(rates.values, axis=1).max() / rates.blocks) ** 2
    margin = _simultaneous(rates, families) * np.sqrt(np.maximum(rates.pair_variance(ratio), floor))
    return _least(rates, ratio, margin + np.reshape(unread, (-1, 1)))


def _perhaps_below(rates: Matched, ratio: float) -> float:
    """Give the least lower bound on a − ratio × b, positive if every pair is surely above it."""
    unseen = _UNSEEN * (1 + ratio**2) / 2 * (rates.span / rates.blocks) ** 2
    variance = rates.pair_variance(ratio) + unseen
    return _least(rates, ratio, -rates.critical(TAIL) * np.sqrt(variance))


def _least(rates: Matched, ratio: float, margin: Array) -> float:
    bounds = rates.means[:, None] - ratio * rates.means + margin
    return float(bounds[~np.eye(len(bounds), dtype=bool)].min())


def _simultaneous(rates: Matched, families: int) -> float:
    count = len(rates.groups)
    return rates.critical(TAIL / (families * count * (count - 1) / 2))


def _crossing(falling: Callable[[float], float], start: float, stop: float) -> float:
    if falling(start) <= 0:
        return start
    from scipy.optimize import brentq  # Slow to import, and only decisions need it.

    return stop if falling(stop) >= 0 else float(brentq(falling, start, stop, xtol=1e-6))


def _most_growth(before: Matched, after: Matched) -> float:
    growth, error = _growths(before, after)
    return float((growth + _simultaneous(before, 1) * error).max())


def _growths(before: Matched, after: Matched) -> tuple[Array, Array]:
    """Give each ordered pair's gap in `after` less the widest in `before`, and its error."""
    widest = before.values[:, before.means.argmax()] - before.values[:, before.means.argmin()]
    both = after.holding(np.column_stack([after.values, widest]))
    unit = np.eye(len(after.groups) + 1)
    first, second = np.nonzero(~np.eye(len(after.groups), dtype=bool))
    weights = unit[first] - unit[second] - unit[-1]
    step = max(np.ptp(run.values, axis=1).max() for run in (before, after)) or before.span or 1
    variance = both.variance(weights) + _UNSEEN * (step / both.blocks) ** 2
    return weights @ both.means, np.sqrt(variance)
