"""Among many tests, some pass by chance. These hold the chance that any does."""

from collections.abc import Sequence

import numpy as np

from bt.analysis.intervals import Metrics
from bt.analysis.selection_bias import swap_test
from bt.analysis.tally import DRAWS, Tally
from bt.analysis.verdict import GAP_SIGNIFICANCE


def holm(p_values: Sequence[float]) -> list[float]:
    """Holm's adjusted p-values, in the order given. A NaN is no test, and stays NaN."""
    p = np.array(p_values, float)
    tests = np.count_nonzero(~np.isnan(p))
    order = np.argsort(p)[:tests]
    p[order] = np.minimum(np.maximum.accumulate(p[order] * np.arange(tests, 0, -1)), 1)
    return [float(value) for value in p]


def adjusted(family: Sequence[tuple[Tally, Metrics]]) -> list[Metrics]:
    """The swap tests' p-values for each member, allowing for the others that can be tested."""
    tests = sum("sb/p" in metrics for _, metrics in family)
    if tests < 2:
        return [{} for _ in family]
    # No p is below 1 / swaps, and the strictest threshold is GAP_SIGNIFICANCE / tests.
    rounds = int(np.ceil(2 * tests / GAP_SIGNIFICANCE / DRAWS))
    finer = [
        swap_test(tally, rounds) if rounds > 1 and _near_the_floor(metrics) else metrics
        for tally, metrics in family
    ]
    names = "sb/p", "sb/gap_p"
    columns = [holm([metrics.get(name, np.nan) for metrics in finer]) for name in names]
    return [
        {
            f"{name}_adjusted": max(p, metrics[name])
            for name, p in zip(names, row, strict=True)
            if name in metrics
        }
        for (_, metrics), *row in zip(family, *columns, strict=True)
    ]


def _near_the_floor(metrics: Metrics) -> bool:
    return min(metrics.get("sb/p", 1), metrics.get("sb/gap_p", 1)) < 10 / DRAWS
