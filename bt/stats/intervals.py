"""95% intervals, paired differences between runs, and corrections for making many tests."""

import math
from collections.abc import Mapping, Sequence
from typing import Literal, NamedTuple

import numpy as np
import pandas as pd
from scipy import special

from bt.stats.arrays import Array

SIGNIFICANCE = 0.05

# A difference is found 80% of the time at 2.8 standard errors, and a 95% margin is 1.96 of them.
_FOUND = 2.8 / 1.96
# With fewer, an interval is mostly allowance for what was not seen, and falls much faster.
LEAST_BLOCKS = 20
_MOST_BLOCKS = 100_000
Metrics = dict[str, float]
_TAIL = 0.025
Verdict = Literal["lower", "higher", "cannot-tell"]


def percentile(values: Array, level: float) -> float:
    kept = values[~np.isnan(values)]
    # No interpolation, since a draw may be infinite.
    return float(np.sort(kept)[round(level / 100 * (len(kept) - 1))]) if len(kept) else np.nan


def unseen_rate(blocks: int) -> float:
    """Give the exact binomial bound on the rate of an unseen event, which resampling misses."""
    return 100 * (1 - math.pow(_TAIL, 1 / max(blocks, 1)))


def mean_interval(values: Array, sizes: Array, least: float, most: float) -> tuple[float, float]:
    """Give Gaffke's interval for a mean of blocks whose values lie between `least` and `most`.

    Each end allows for one more block at that extreme, so it has no jump where all blocks agree.
    For blocks of one yes or no each, it is the exact binomial (Clopper-Pearson) interval.
    """
    return _lower_end(values, sizes, least), -_lower_end(-values, sizes, -most) + 0.0


def chance_below(level: float, values: Array, sizes: Array, least: float) -> float:
    """Give the one-sided p-value against a true mean of `level` or less.

    It is the chance that the blocks and one more of value `least` average `level` or less, under
    exponentially distributed weights. The sums above and below `level` are taken as gamma.
    """
    terms = np.append((values - level) * sizes / sizes.mean(), least - level)
    above, below = terms[terms > 0], -terms[terms < 0]
    if not (len(above) and len(below)):
        return float(not len(above))
    up, down = (part @ part / part.sum() for part in (above, below))  # The gammas' scales.
    return float(special.betainc(above.sum() / up, below.sum() / down, down / (up + down)))


def _lower_end(values: Array, sizes: Array, least: float) -> float:
    low, high = least, float(np.average(values, weights=sizes))
    while high - low > 1e-5:
        middle = (low + high) / 2
        is_excluded = chance_below(middle, values, sizes, least) < _TAIL
        low, high = (middle, high) if is_excluded else (low, middle)
    return low


def fisher_interval(rho: float, draws: Array) -> tuple[float, float]:
    """Give tanh(atanh ρ ± 1.96 s), where s is the standard deviation of the draws' atanh."""
    z = np.arctanh(np.clip([rho, *draws], -1 + 1e-12, 1 - 1e-12))
    low, high = np.tanh(z[0] + 1.96 * np.nanstd(z) * np.array([-1, 1]))
    return min(float(low), rho), max(float(high), rho)


def with_interval(metrics: Mapping[str, float], name: str) -> list[float | None]:
    """Return a metric, its lower end and its upper end, with None for each that is undefined."""
    return [metrics.get(name + end) for end in ("", "_low", "_high")]


def blocks_needed(
    blocks: int, value: float, low: float, high: float, threshold: float = 0.0
) -> int | None:
    """Estimate how many blocks would put the interval on one side of the threshold.

    None where it is too close to tell with any sensible number, or there are too few to go by.
    """
    distance = abs(value - threshold)
    margin = value - low if value > threshold else high - value
    if blocks < LEAST_BLOCKS or not distance or not math.isfinite(margin):
        return None
    needed = blocks * max(_FOUND * margin / distance, _FOUND) ** 2
    step = 10 ** max(math.floor(math.log10(needed)) - 1, 0)
    return math.ceil(needed / step) * step if needed <= _MOST_BLOCKS else None


class Share(NamedTuple):
    """A percentage of responses, kept block by block so that two runs can be paired."""

    hits: Array
    responses: Array
    blocks: Array | None = None

    @classmethod
    def of(cls, blocks: pd.Series, hits: pd.Series) -> "Share":
        block, names = pd.factorize(blocks, sort=True)
        return cls(np.bincount(block, hits.to_numpy(float)), np.bincount(block), np.asarray(names))

    @property
    def percent(self) -> float:
        return float(100 * self.hits.sum() / self.responses.sum())

    @property
    def interval(self) -> tuple[float, float]:
        return mean_interval(100 * self.hits / self.responses, self.responses, 0, 100)

    def shared_with(self, other: "Share") -> "Share":
        """Keep the blocks that both have, since a metric may count only some of the responses."""
        if self.blocks is None or other.blocks is None:
            return self
        theirs = set(other.blocks)  # pandas' isin is many times slower on text.
        kept = np.array([block in theirs for block in self.blocks], bool)
        return Share(self.hits[kept], self.responses[kept], self.blocks[kept])


class Change(NamedTuple):
    """A difference in points, whose 95% interval excludes zero just where p is below 0.05."""

    value: float
    low: float
    high: float
    p: float

    @property
    def verdict(self) -> Verdict:
        return "lower" if self.high < 0 else "higher" if self.low > 0 else "cannot-tell"

    def turned(self) -> "Change":
        """Reverse the direction of the subtraction."""
        return Change(-self.value, -self.high, -self.low, self.p)


def clearly_lower(rivals: Sequence[Change]) -> list[bool]:
    """Say which of several changes from one baseline are falls, at a two-sided family-wise 5%."""
    p_values = [change.p if change.verdict == "lower" else 1 for change in rivals]
    return [p < SIGNIFICANCE for p in holm(p_values)]


def in_share(before: Share, after: Share) -> Change:
    """Compare two percentages block by block, each block weighed by its number of responses."""
    before, after = before.shared_with(after), after.shared_with(before)
    value = after.percent - before.percent if len(before.hits) else np.nan
    if len(before.hits) < 2:
        return Change(value, np.nan, np.nan, np.nan)
    moves = 100 * (after.hits / after.responses - before.hits / before.responses)
    sizes = after.responses
    p = 2 * min(chance_below(0, sign * moves, sizes, -100) for sign in (1, -1))
    return Change(value, *mean_interval(moves, sizes, -100, 100), min(p, 1))


def holm(p_values: Sequence[float]) -> list[float]:
    """Give Holm's adjusted p-values, in the order given. A NaN is no test, and stays NaN."""
    p = np.array(p_values, float)
    tests = np.count_nonzero(~np.isnan(p))
    order = np.argsort(p)[:tests]
    p[order] = np.minimum(np.maximum.accumulate(p[order] * np.arange(tests, 0, -1)), 1)
    return [float(value) for value in p]
