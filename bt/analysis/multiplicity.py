"""Among many tests, some pass by chance. These hold the chance that any does."""

from collections.abc import Sequence

import numpy as np

from bt.analysis.intervals import Metrics
from bt.analysis.selection_bias import swap_test
from bt.analysis.tally import DRAWS, Tally
from bt.analysis.verdict import SIGNIFICANCE


def holm(p_values: Sequence[float]) -> list[float]:
    """Holm's adjusted p-values, in the order given. A NaN is no test, and stays NaN."""
    p = np.array(p_values, float)
    tests = np.count_nonzero(~np.isnan(p))
    order = np.argsort(p)[:tests]
    p[order] = np.minimum(np.maximum.accumulate(p[order] * np.arange(tests, 0, -1)), 1)
    return [float(value) for value in p]


def adjusted(family: Sequence[tuple[Tally, Metrics]]) -> list[Metrics]:
    """Give each member the figures that change once the other tests are allowed for."""
    tests = sum("sb/p" in metrics for _, metrics in family)
    if tests < 2:
        return [{} for _ in family]
    # No p is below 1 / swaps, and the strictest threshold is SIGNIFICANCE / tests.
    rounds = int(np.ceil(2 * tests / SIGNIFICANCE / DRAWS))
    finer = [
        swap_test(tally, rounds) if metrics.get("sb/p", 1) < 10 / DRAWS else metrics
        for tally, metrics in family
    ]
    p_values = holm([metrics.get("sb/p", np.nan) for metrics in finer])
    return [
        _decided_by(max(p, metrics["sb/p"]), metrics) if "sb/p" in metrics else {}
        for (_, metrics), p in zip(family, p_values, strict=True)
    ]


def _decided_by(p: float, metrics: Metrics) -> Metrics:
    """An interval must not claim a bias that the test does not find."""
    lows = [name for name in metrics if name.startswith("sb/") and name.endswith("_low")]
    return {"sb/p_adjusted": p} | (dict.fromkeys(lows, 0.0) if p >= SIGNIFICANCE else {})
