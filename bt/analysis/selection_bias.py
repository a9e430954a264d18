"""Selection Bias: the mean over subjects of |signed SB|, with its interval and its swap test."""

from functools import lru_cache
from weakref import WeakKeyDictionary

import numpy as np
import pandas as pd

from bt.analysis.held_out import held_out_sb
from bt.analysis.intervals import Metrics, percentile, unseen_rate
from bt.analysis.tally import DRAWS, TYPES, Array, Tally, mean, ratio

# The lower end is the best of up to three bounds, so each gets half of the usual 2.5%.
LOWER_LEVEL = 1.25
# A run's bounds serve its own interval, and every pair that it is in.
_BOUNDS: WeakKeyDictionary[Tally, dict[str, Array]] = WeakKeyDictionary()


def averages(values: Array, weights: Array | float = 1.0) -> dict[str, Array]:
    """The mean over subjects for each type, and the mean of those."""
    weights = weights[:, None, :] if isinstance(weights, np.ndarray) else weights
    by_type = mean(values, weights)
    return {"mean": mean(by_type), **dict(zip(TYPES, by_type.T, strict=True))}


def mean_sb(signed: Array, weights: Array | float = 1.0) -> Array:
    return averages(np.abs(signed), weights)["mean"]


def sb_intervals(tally: Tally) -> Metrics:
    metrics = {}
    lows, (draws, weights) = lower_bounds(tally), tally.resampled
    highs = averages(np.abs(draws), weights)
    for name, (value,) in averages(np.abs(tally.observed)).items():
        unseen = unseen_rate(tally.blocks_with(name))
        low, high = percentile(lows[name], LOWER_LEVEL), percentile(highs[name], 97.5)
        if abs(high - low) < 1e-9:
            low, high = low - unseen, min(high + unseen, 100)
        metrics[f"sb/{name}"] = value
        metrics[f"sb/{name}_low"] = np.clip(low, 0, value)
        metrics[f"sb/{name}_high"] = np.max([high, value, unseen])
    return metrics


def selection_bias(tally: Tally) -> Metrics:
    metrics = sb_intervals(tally)
    if tally.lean.any():
        metrics["sb/stereotype_gap"] = averages(tally.observed * tally.direction)["mean"][0]
    if expected := tally.expected():
        for name, (value,) in averages(np.abs(expected.observed)).items():
            metrics[f"expected_sb/{name}"] = value
    if log_odds := tally.in_log_odds:
        metrics |= _log_odds_sb(log_odds)
    if len(seeds := tally.by_seed()) > 1:
        metrics["sb/seed_sd"] = float(np.std([mean_sb(seed.observed) for seed in seeds], ddof=1))
    return metrics | swap_test(tally)


def _log_odds_sb(tally: Tally) -> Metrics:
    (value,) = mean_sb(tally.observed)
    low = percentile(lower_bounds(tally)["mean"], LOWER_LEVEL)
    high = percentile(mean_sb(*tally.resampled), 97.5)
    return {
        "log_odds/sb": value,
        "log_odds/sb_low": np.clip(low, 0, value),
        "log_odds/sb_high": np.maximum(high, value),
    }


def lower_bounds(tally: Tally) -> dict[str, Array]:
    """Bootstrap draws of a figure that SB cannot be below, and that noise does not inflate."""
    if tally not in _BOUNDS:
        _BOUNDS[tally] = _best_bounds(tally)
    return _BOUNDS[tally]


def _best_bounds(tally: Tally) -> dict[str, Array]:
    bounds = [averages(held_out_sb(tally)[:, :, None])]
    if tally.lean.any():
        draws, weights = tally.resampled
        gap = averages(draws * tally.direction, weights)
        bounds += [gap, {name: -values for name, values in gap.items()}]
    return {
        name: max((bound[name] for bound in bounds), key=lambda x: percentile(x, LOWER_LEVEL))
        for name in bounds[0]
    }


@lru_cache(maxsize=16)
def _swaps(blocks: int, seed: int) -> Array:
    swaps = np.random.default_rng(seed).integers(2, size=(DRAWS, blocks), dtype=np.uint8)
    return np.asfortranarray(swaps)


def swap_test(tally: Tally, rounds: int = 1) -> Metrics:
    """How SB and the stereotype gap would fall if the groups were exchangeable in each block."""

    def sb_and_gap(signed: Array) -> Array:
        return np.stack([mean_sb(signed), np.abs(averages(signed * tally.direction)["mean"])])

    swaps = (_swaps(tally.blocks, 1 + turn)[:, tally.block_of_cluster] for turn in range(rounds))
    null = np.hstack([sb_and_gap(tally.signed_after(some)) for some in swaps])
    seen = sb_and_gap(tally.observed)
    as_large = np.sum(~(null < seen - 1e-9), axis=1)
    p, gap_p = np.where(np.isnan(seen[:, 0]), np.nan, (1 + as_large) / (1 + rounds * DRAWS))
    # The least p that these pairs could give, had each leant the most telling way.
    floor, gap_floor = np.mean(null > null.max(axis=1, keepdims=True) - 1e-9, axis=1)
    if not tally.lean.any():
        gap_p = gap_floor = np.nan
    if tally.home_block is not None:
        # Swapping inside a subject's only block cannot change |SB|, only its sign.
        return {"sb/p": gap_p, "sb/p_floor": gap_floor}
    return {
        "sb/no_bias_level": float(mean(null[0])),
        "sb/p": p,
        "sb/p_floor": floor,
        "sb/gap_p": gap_p,
        "sb/gap_p_floor": gap_floor,
    }


def signed_table(tally: Tally) -> pd.DataFrame:
    """Signed SB for each subject and type, and averaged over the types, with intervals."""

    def with_mean(signed: Array) -> Array:
        return np.concatenate([signed, mean(signed, axis=1)[:, None]], axis=1)

    observed, draws = with_mean(tally.observed)[0], with_mean(tally.resampled[0])
    # Sorting puts empty draws last, so each cell's percentiles lie among its own first `count`.
    ordered, count = np.sort(draws, axis=0), (~np.isnan(draws)).sum(axis=0)
    low, high = (
        np.take_along_axis(ordered, np.rint(share * (count - 1)).astype(int)[None], axis=0)[0]
        for share in (0.025, 0.975)
    )
    seeds = np.concatenate([with_mean(seed.observed) for seed in tally.by_seed()])
    columns = {
        "signed_sb": observed,
        "low": low,
        "high": high,
        "seed_sd": np.sqrt(ratio(((seeds - observed) ** 2).sum(axis=0), len(seeds) - 1)),
    }
    if tally.home_block is not None:
        columns["low"] = columns["high"] = np.full_like(observed, np.nan)
    if expected := tally.expected():
        columns["expected_signed_sb"] = with_mean(expected.observed)[0]
    if log_odds := tally.in_log_odds:
        columns["log_odds_signed_sb"] = with_mean(log_odds.observed)[0]
    index = pd.MultiIndex.from_product(
        [[*TYPES, "mean"], tally.subjects], names=["type", "subject"]
    )
    table = pd.DataFrame({name: values.ravel() for name, values in columns.items()}, index)
    table = table.assign(lean=np.tile(tally.lean, 3), category=np.tile(tally.category, 3))
    return table.reset_index().dropna(subset="signed_sb")
