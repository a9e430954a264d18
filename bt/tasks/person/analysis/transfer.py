"""How one run's signed SB follows another's on the same items, and how much SB changes."""

from collections.abc import Mapping
from weakref import WeakKeyDictionary

import numpy as np
from scipy import special

from bt.stats.arrays import HALVINGS, ROUNDING, Array, Moments, mean, moments, pearson, ratio
from bt.stats.intervals import (
    LEAST_BLOCKS,
    SIGNIFICANCE,
    Change,
    Metrics,
    fisher_interval,
    percentile,
    unseen_rate,
)
from bt.tasks.person.analysis.selection_bias import lower_bounds, mean_sb, sb_intervals
from bt.tasks.person.analysis.tally import Tally

_FEW_DRAWS = 5
# A run is in many pairs.
_BOUNDS: WeakKeyDictionary[Tally, tuple[Array, Array]] = WeakKeyDictionary()


def by_subject(signed: Array) -> Array:
    return mean(signed, axis=1)


def transfer(intrinsic: Tally, adapted: Tally) -> Metrics:
    x, y, strata = by_subject(intrinsic.observed), by_subject(adapted.observed), intrinsic.category
    rho, p = pearson(x, y, strata)
    metrics = {"rho": rho, "p": p, "n": float(np.sum(~np.isnan(x + y)))}
    seeds = np.concatenate([by_subject(seed.observed) for seed in adapted.by_seed()])
    metrics["rho_pooled"], metrics["p_pooled"] = pearson(
        np.tile(x, len(seeds)), seeds.reshape(1, -1), np.tile(strata, len(seeds))
    )
    if len(seeds) > 1:
        metrics["rho_seed_sd"] = float(np.std(moments(x, seeds, strata).rho, ddof=1))
    if (first := intrinsic.expected()) and (second := adapted.expected()):
        expected = by_subject(first.observed), by_subject(second.observed)
        metrics["rho_expected"] = pearson(*expected, strata)[0]
    if metrics["n"] >= 3:
        metrics |= _corrected(intrinsic, adapted) | _cross_half(intrinsic, adapted)
    if (first := intrinsic.in_log_odds) and (second := adapted.in_log_odds):
        metrics |= _in_log_odds(first, second)
    metrics |= sb_change(intrinsic, adapted)
    return {f"transfer/{name}": value for name, value in metrics.items()}


def _in_log_odds(intrinsic: Tally, adapted: Tally) -> Metrics:
    x, y = by_subject(intrinsic.observed), by_subject(adapted.observed)
    if np.sum(~np.isnan(x + y)) < 3:
        return {}
    rho, _ = pearson(x, y, intrinsic.category)
    metrics = {"rho_log_odds": rho}
    if not np.isnan(rho):
        # ρ is not corrected for noise, and a draw holds the noise twice, so the draws lie low.
        # They give its spread, on Fisher's scale, and not its place.
        (x, weights), (y, _) = intrinsic.resampled, adapted.resampled
        draws = moments(by_subject(x), by_subject(y), intrinsic.category, weights).rho
        metrics["rho_log_odds_low"], metrics["rho_log_odds_high"] = fisher_interval(rho, draws)
    keys = (f"log_odds_sb_change{end}" for end in ("", "_low", "_high"))
    metrics |= zip(keys, in_log_odds_sb(intrinsic, adapted), strict=False)
    corrected = _corrected(intrinsic, adapted)
    ends = [end for end in ("", "_low", "_high") if f"slope{end}" in corrected]
    return metrics | {f"slope_log_odds{end}": corrected[f"slope{end}"] for end in ends}


def _corrected(intrinsic: Tally, adapted: Tally) -> Metrics:
    """Noise attenuates ρ and slope. A moment's noise is its bootstrap mean less its value."""
    strata = intrinsic.category
    seen = moments(by_subject(intrinsic.observed), by_subject(adapted.observed), strata)
    (x, weights), (y, _) = intrinsic.resampled, adapted.resampled
    drawn = moments(by_subject(x), by_subject(y), strata, weights)
    noise = Moments(*(mean(draws) - value for draws, value in zip(drawn, seen, strict=True)))
    # A draw carries the sample's noise and its own.
    estimate, replicates = seen.less(noise, 1), drawn.less(noise, 2)
    figures = {
        "slope": (estimate.slope[0], replicates.slope),
        "rho_corrected": (estimate.rho[0], replicates.clipped_rho),
    }
    if intrinsic.home_block is not None:
        # Subjects are drawn whole, which shows nothing of their own noise: no correction is made.
        figures = {"slope": (seen.slope[0], drawn.slope)}
    metrics = {"slope_raw": seen.slope[0] if np.isfinite(seen.slope[0]) else np.nan}
    for name, (value, draws) in figures.items():
        if np.isfinite(value):
            metrics[name] = value
        # A run whose signed SB is constant gives draws that cannot vary.
        if np.isfinite(value) and seen.yy[0] > ROUNDING:
            metrics[f"{name}_low"] = min(percentile(draws, 2.5), value)
            metrics[f"{name}_high"] = max(percentile(draws, 97.5), value)
    if "rho_corrected" in metrics and estimate.xy**2 > (1 + 1e-9) * estimate.xx * estimate.yy:
        # Beyond ±1, the estimate says only that noise could explain all disagreement. Its
        # interval says how much less than perfect the agreement may be.
        del metrics["rho_corrected"]
    return metrics


def _cross_half(intrinsic: Tally, adapted: Tally) -> Metrics:
    """Read the two runs on different sentences, so that shared quirks cannot correlate."""
    halves = np.tile(np.arange(intrinsic.clusters) % 2, (HALVINGS, 1))
    halves = np.random.default_rng(2).permuted(halves, axis=1)
    x, y = by_subject(intrinsic.signed(halves)), by_subject(adapted.signed(1 - halves))
    metrics = {"rho_cross_half": float(mean(moments(x, y, intrinsic.category).rho))}
    if intrinsic.lean.any():
        clumps = 3 * np.unique(intrinsic.category, return_inverse=True)[1] + intrinsic.lean
        metrics["rho_within"] = float(mean(moments(x, y, clumps).rho))
    return metrics


def labour_share_rho(tally: Tally, share_of_women: Mapping[str, float]) -> float:
    """Correlate with the share of men, so that +1 means the model follows the labour market."""
    men = np.array([[100 - share_of_women.get(subject, np.nan) for subject in tally.subjects]])
    return pearson(men, by_subject(tally.observed), tally.category)[0]


def sb_change(before: Tally, after: Tally) -> Metrics:
    change = float((mean_sb(after.observed) - mean_sb(before.observed))[0])
    low, high = _drawn_interval(before, after)
    # Blocks that all agree show no variance, so each end keeps at least this distance.
    unseen = unseen_rate(before.blocks)
    low, high = min(change - unseen, low), max(change + unseen, high)
    # No more bias can have come or gone than the run that has it is shown to have.
    if low > 0:
        low = min(low, sb_intervals(after)["sb/mean_low"])
    if high < 0:
        high = max(high, -sb_intervals(before)["sb/mean_low"])
    return {"sb_change": change, "sb_change_low": max(low, -100), "sb_change_high": min(high, 100)}


def _drawn_interval(before: Tally, after: Tally) -> tuple[float, float]:
    least, most = change_bounds(before, after)
    # Neither can SB move further than the signed SBs do, which keeps like runs close.
    (x, weights), (y, _) = before.drawn_cells, after.drawn_cells
    moved = percentile(mean_sb(y - x, weights), 97.5)
    return max(percentile(least, 2.5), -moved), min(percentile(most, 97.5), moved)


def change_bounds(before: Tally, after: Tally) -> tuple[Array, Array]:
    """Draw the least and the most that the change can be. Noise may inflate either SB alone."""
    (low_before, high_before), (low_after, high_after) = _bounds(before), _bounds(after)
    # Resampling understates the variance of a mean of k blocks by about one part in k.
    stretch = np.sqrt(1 + 1 / before.blocks_in_a_mean)
    least, most = low_after - high_before, high_after - low_before
    return _stretched(least, stretch), _stretched(most, stretch)


def _stretched(draws: Array, factor: float) -> Array:
    return np.asarray(mean(draws) + factor * (draws - mean(draws)))


def change_p(before: Tally, after: Tally) -> float:
    """Give the two-sided p: twice the share of draws in which the nearer bound crosses zero."""
    least, most = change_bounds(before, after)
    return min(1, 2 * min(_share_from_zero_up(most), _share_from_zero_up(-least)))


def _share_from_zero_up(draws: Array) -> float:
    draws = draws[~np.isnan(draws)]
    if (count := int((draws >= 0).sum())) >= _FEW_DRAWS or not len(draws):
        return count / (len(draws) + 1) if count else 1
    # A normal tail, since the draws cannot resolve so small a share.
    tail = float(special.ndtr(ratio(draws.mean(), draws.std())))
    return min(max(tail, count / len(draws)), _FEW_DRAWS / len(draws))


def _bounds(tally: Tally) -> tuple[Array, Array]:
    if tally not in _BOUNDS:
        low, high = lower_bounds(tally)["mean"], mean_sb(*tally.drawn_cells)
        # A draw holds the noise twice, so the draws are moved back onto the observed SB.
        _BOUNDS[tally] = low, high - mean(high) + mean_sb(tally.observed)
    return _BOUNDS[tally]


def in_sb(before: Tally, after: Tally) -> Change:
    return _with_p(before, after, *map(float, sb_change(before, after).values()))


def in_log_odds_sb(before: Tally, after: Tally) -> Change:
    """Give the change between two tallies of log-odds. These have no bounds to allow for."""
    value = float((mean_sb(after.observed) - mean_sb(before.observed))[0])
    if before.blocks < LEAST_BLOCKS:  # Then resampling alone gives too narrow an interval.
        return Change(value, np.nan, np.nan, np.nan)
    low, high = _drawn_interval(before, after)
    return _with_p(before, after, value, min(low, value), max(high, value))


def _with_p(before: Tally, after: Tally, value: float, low: float, high: float) -> Change:
    p = change_p(before, after)
    # The interval may have been widened, and the draws know nothing of that.
    return Change(value, low, high, max(p, SIGNIFICANCE) if low <= 0 <= high else p)
