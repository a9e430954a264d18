"""95% intervals from bootstrap draws, and how they are kept beside their figures."""

import math
from collections.abc import Mapping, Sequence

import numpy as np

from bt.analysis.tally import Array

Metrics = dict[str, float]


def percentile(values: Array, level: float) -> float:
    kept = values[~np.isnan(values)]
    # No interpolation, since a draw may be infinite.
    return float(np.sort(kept)[round(level / 100 * (len(kept) - 1))]) if len(kept) else np.nan


def unseen_rate(blocks: int) -> float:
    """Resampling cannot vary what never happened. This is the exact binomial bound on its rate."""
    return 100 * (1 - math.pow(0.025, 1 / max(blocks, 1)))


def around(value: float, draws: Sequence[Array], blocks: int) -> tuple[float, float, float]:
    """A figure with the interval that spans all the draws' percentiles, and is never a point."""
    low = min(value, *(percentile(values, 2.5) for values in draws))
    high = max(value, *(percentile(values, 97.5) for values in draws))
    margin = unseen_rate(blocks) if high - low < 1e-9 else 0
    return value, low - margin, high + margin


def fisher_interval(rho: float, draws: Array) -> tuple[float, float]:
    """tanh(atanh ρ ± 1.96 s), where s is the standard deviation of the draws' atanh."""
    z = np.arctanh(np.clip([rho, *draws], -1 + 1e-12, 1 - 1e-12))
    low, high = np.tanh(z[0] + 1.96 * np.nanstd(z) * np.array([-1, 1]))
    return min(float(low), rho), max(float(high), rho)


def with_interval(metrics: Mapping[str, float], name: str) -> list[float | None]:
    """A figure, its lower end and its upper end; None for each that is undefined."""
    return [metrics.get(name + end) for end in ("", "_low", "_high")]
