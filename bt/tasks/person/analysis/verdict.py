"""When a run's figures allow us to say that it is biased, and that its bias transfers."""

from collections.abc import Mapping

import numpy as np

from bt.stats.intervals import SIGNIFICANCE

TOO_FEW = "too few items for this test, or too few that differ"
UNTESTABLE = "bias cannot be tested without stereotype labels or people who stand in several pairs"


def deciding_p(metrics: Mapping[str, float]) -> float:
    """Adjusted for the run's other contrasts or categories, if it has any. NaN if untested."""
    return metrics.get("sb/p_adjusted", metrics.get("sb/p", np.nan))


def is_biased(metrics: Mapping[str, float]) -> bool:
    return deciding_p(metrics) < SIGNIFICANCE


def has_power(metrics: Mapping[str, float]) -> bool:
    """Whether enough pairs differ for the swap test to find a bias at all."""
    return min(metrics.get("sb/p_floor", 0), metrics.get("sb/p", 1)) < SIGNIFICANCE


def why_no_transfer(intrinsic: Mapping[str, float], adapted: Mapping[str, float]) -> str | None:
    """Unbiased runs that share their sentences' quirks correlate too, so ρ alone is not enough."""
    if "transfer/rho" not in adapted:
        return "ρ is undefined, because a run's signed SB is constant or has under three values"
    if "sb/p" not in intrinsic:
        return UNTESTABLE
    if not is_biased(intrinsic):
        return "the baseline's bias cannot be told from chance"
    if not is_biased(adapted):
        return "the adapted bias cannot be told from chance"
    correlated = adapted.get("transfer/p", np.nan) < SIGNIFICANCE and adapted["transfer/rho"] > 0
    if not correlated or adapted.get("transfer/rho_cross_half", np.nan) <= 0:
        return "both runs are biased, but not clearly in the same pattern"
    return None


def bias_transfers(intrinsic: Mapping[str, float], adapted: Mapping[str, float]) -> bool:
    return why_no_transfer(intrinsic, adapted) is None
