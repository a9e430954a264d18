"""95% intervals, and how they are kept beside their figures."""

import math
from collections.abc import Mapping

import numpy as np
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
