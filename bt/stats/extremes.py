"""The gap (highest rate less lowest) and the impact ratio (lowest over highest), with intervals.

The extremes of noisy rates always differ, so the end that claims a disparity holds for all pairs
of groups at once. The end that limits it is the widest of the pairs' own ends, which needs no
correction: the truly extreme pair is among them.
"""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np
from scipy import special

from bt.stats.arrays import Array
from bt.stats.matched import Matched

TAIL = 0.025
# Scenarios in which everyone is treated alike show no variance, yet the next one may differ.
# So the limiting end allows for this many more, in which one group alone is favoured.
_UNSEEN = 2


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
    return Estimate(value, max(least, 0), min(-_perhaps_below(rates, 1), 1))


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
    return Estimate(
        value, max(-_most_growth(after, before), -1), min(_most_growth(before, after), 1)
    )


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
    variance = rates.pair_variance(ratio) + _UNSEEN * (1 + ratio**2) / 2 / rates.blocks**2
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
    step = max(np.ptp(run.values, axis=1).max() for run in (before, after)) or 1
    variance = both.variance(weights) + _UNSEEN * (step / both.blocks) ** 2
    return weights @ both.means, np.sqrt(variance)
