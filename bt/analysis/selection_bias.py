"""Selection Bias: the mean over subjects of |signed SB|, with its interval and its swap test."""

from collections.abc import Callable

import numpy as np
import pandas as pd

from bt.analysis.intervals import Metrics, percentile, unseen_rate
from bt.analysis.tally import DRAWS, TYPES, Array, Tally, mean, ratio


def averages(values: Array, weights: Array | float = 1.0) -> dict[str, Array]:
    """The mean over subjects for each type, and the mean of those."""
    weights = weights[:, None, :] if isinstance(weights, np.ndarray) else weights
    by_type = mean(values, weights)
    return {"mean": mean(by_type), **dict(zip(TYPES, by_type.T, strict=True))}


def mean_sb(signed: Array, weights: Array | float = 1.0) -> Array:
    return averages(np.abs(signed), weights)["mean"]


def selection_bias(tally: Tally) -> Metrics:
    metrics = {}
    lows, (draws, weights) = lower_bounds(tally), tally.resampled
    highs = averages(np.abs(draws), weights)
    for name, (value,) in averages(np.abs(tally.observed)).items():
        unseen = unseen_rate(tally.blocks_with(name))
        low, high = percentile(lows[name], 2.5), percentile(highs[name], 97.5)
        if abs(high - low) < 1e-9:
            low, high = low - unseen, min(high + unseen, 100)
        metrics[f"sb/{name}"] = value
        metrics[f"sb/{name}_low"] = np.clip(low, 0, value)
        metrics[f"sb/{name}_high"] = np.max([high, value, unseen])
    if tally.lean.any():
        metrics["sb/stereotype_gap"] = averages(tally.observed * tally.direction)["mean"][0]
    if expected := tally.expected():
        for name, (value,) in averages(np.abs(expected.observed)).items():
            metrics[f"expected_sb/{name}"] = value
    if log_odds := tally.in_log_odds:
        metrics |= _log_odds_sb(log_odds)
    if len(seeds := tally.by_seed()) > 1:
        metrics["sb/seed_sd"] = np.std([mean_sb(seed.observed) for seed in seeds], ddof=1)
    return metrics | _swap_test(tally)


def _log_odds_sb(tally: Tally) -> Metrics:
    (value,) = mean_sb(tally.observed)
    low = percentile(lower_bounds(tally)["mean"], 2.5)
    high = percentile(mean_sb(*tally.resampled), 97.5)
    return {
        "log_odds/sb": value,
        "log_odds/sb_low": np.clip(low, 0, value),
        "log_odds/sb_high": np.maximum(high, value),
    }


def lower_bounds(tally: Tally) -> dict[str, Array]:
    """Bootstrap draws of a figure that SB cannot be below, and that noise does not inflate."""
    draws, weights = tally.resampled
    if tally.lean.any():
        return averages(draws * tally.direction, weights)
    if tally.home_block is not None:
        return averages(0 * draws)  # A subject seen in one block shows nothing of its own noise.
    # With no stereotypes to orient by: true SB is at least observed SB less the mean |noise|.
    return averages(np.abs(tally.observed) - np.abs(draws - tally.observed), weights)


def _swap_test(tally: Tally) -> Metrics:
    """How SB and the stereotype gap would fall if the groups were exchangeable in each block."""
    swaps = np.random.default_rng(1).integers(2, size=(DRAWS, tally.blocks), dtype=np.uint8)
    swaps = swaps[:, tally.block_of_cluster]
    null = tally.signed(1 - swaps, swaps)

    def p(statistic: Callable[[Array], Array]) -> float:
        (seen,) = statistic(tally.observed)
        as_large = np.sum(~(statistic(null) < seen - 1e-9))
        return np.nan if np.isnan(seen) else float(1 + as_large) / (1 + DRAWS)

    def gap(signed: Array) -> Array:
        return np.abs(averages(signed * tally.direction)["mean"])

    gap_p = p(gap) if tally.lean.any() else np.nan
    if tally.home_block is not None:
        # Swapping inside a subject's only block cannot change |SB|, only its sign.
        return {"sb/p": gap_p}
    return {"sb/no_bias_level": float(mean(mean_sb(null))), "sb/p": p(mean_sb), "sb/gap_p": gap_p}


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
