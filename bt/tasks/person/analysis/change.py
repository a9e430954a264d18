"""The change in SB between two runs on the same items."""

from weakref import WeakKeyDictionary

import numpy as np
from scipy import special

from bt.stats.arrays import Array, mean, ratio
from bt.stats.intervals import SIGNIFICANCE, Metrics, percentile, unseen_rate
from bt.stats.paired import Change
from bt.tasks.person.analysis.selection_bias import lower_bounds, mean_sb, sb_intervals
from bt.tasks.person.analysis.tally import Tally

_FEW_DRAWS = 5
# A run is in many pairs.
_BOUNDS: WeakKeyDictionary[Tally, tuple[Array, Array]] = WeakKeyDictionary()


def sb_change(before: Tally, after: Tally) -> Metrics:
    change = float((mean_sb(after.observed) - mean_sb(before.observed))[0])
    least, most = change_bounds(before, after)
    # Neither can SB move further than the signed SBs do, which keeps like runs close.
    (x, weights), (y, _) = before.drawn_cells, after.drawn_cells
    moved = percentile(mean_sb(y - x, weights), 97.5)
    # Blocks that all agree show no variance, so each end keeps at least this distance.
    unseen = unseen_rate(before.blocks)
    low = min(change - unseen, max(percentile(least, 2.5), -moved))
    high = max(change + unseen, min(percentile(most, 97.5), moved))
    # No more bias can have come or gone than the run that has it is shown to have.
    if low > 0:
        low = min(low, sb_intervals(after)["sb/mean_low"])
    if high < 0:
        high = max(high, -sb_intervals(before)["sb/mean_low"])
    return {"sb_change": change, "sb_change_low": max(low, -100), "sb_change_high": min(high, 100)}


def change_bounds(before: Tally, after: Tally) -> tuple[Array, Array]:
    """Draws of the least and the most that it can be. Noise may inflate either SB alone."""
    (low_before, high_before), (low_after, high_after) = _bounds(before), _bounds(after)
    # Resampling understates the variance of a mean of k blocks by about one part in k.
    stretch = np.sqrt(1 + 1 / before.blocks_in_a_mean)
    least, most = low_after - high_before, high_after - low_before
    return _stretched(least, stretch), _stretched(most, stretch)


def _stretched(draws: Array, factor: float) -> Array:
    return np.asarray(mean(draws) + factor * (draws - mean(draws)))


def change_p(before: Tally, after: Tally) -> float:
    """Two-sided: twice the share of draws in which the bound nearer to zero crosses it."""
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
    value, low, high = map(float, sb_change(before, after).values())
    p = change_p(before, after)
    # The interval may have been widened, and the draws know nothing of that.
    return Change(value, low, high, max(p, SIGNIFICANCE) if low <= 0 <= high else p)
