"""Selection Bias: the mean over subjects of |signed SB|, with its interval and its swap test."""

from collections.abc import Sequence
from functools import lru_cache
from typing import NamedTuple
from weakref import WeakKeyDictionary

import numpy as np
import pandas as pd

from bt.stats.arrays import DRAWS, Array, mean, ratio
from bt.stats.intervals import SIGNIFICANCE, Metrics, percentile, unseen_rate
from bt.stats.paired import holm
from bt.tasks.person.analysis.held_out import held_out_sb
from bt.tasks.person.analysis.tally import TYPES, Tally

# The lower end is the best of up to three bounds, so each gets half of the usual 2.5%.
LOWER_LEVEL = 1.25
# A run's bounds serve its own interval, and every pair that it is in.
_BOUNDS: WeakKeyDictionary[Tally, dict[str, Array]] = WeakKeyDictionary()
_TESTS: WeakKeyDictionary[Tally, "_SwapTest"] = WeakKeyDictionary()


class _SwapTest(NamedTuple):
    metrics: Metrics
    excess: float = 0
    """How far the bias exceeds what swaps can give. It is positive just where p is below 0.05."""


def averages(values: Array, weights: Array | float = 1.0) -> dict[str, Array]:
    """Return the mean over subjects for each type, and the mean of those."""
    by_type = mean(values, weights)
    return {"mean": mean(by_type), **dict(zip(TYPES, by_type.T, strict=True))}


def mean_sb(signed: Array, weights: Array | float = 1.0) -> Array:
    return averages(np.abs(signed), weights)["mean"]


def _gaps(tally: Tally, signed: Array, weights: Array | float = 1.0) -> dict[str, Array]:
    return averages(signed * tally.lean, weights)


def sb_intervals(tally: Tally) -> Metrics:
    """Give SB with an interval that excludes zero exactly when the swap test finds a bias."""
    metrics, excess = {}, _tested(tally).excess
    lows, (draws, weights) = lower_bounds(tally), tally.drawn_cells
    highs = averages(np.abs(draws), weights)
    for name, (value,) in averages(np.abs(tally.observed)).items():
        # Blocks that all agree show no variance, yet the next one may differ.
        unseen = unseen_rate(tally.blocks_with(name))
        low = min(percentile(lows[name], LOWER_LEVEL), value - unseen / 2, 100 - unseen)
        low = low if excess > 0 else 0
        high = np.max([percentile(highs[name], 97.5), value + unseen / 2, unseen])
        metrics[f"sb/{name}"] = value
        metrics[f"sb/{name}_low"] = np.clip(max(low, excess) if name == "mean" else low, 0, value)
        metrics[f"sb/{name}_high"] = np.minimum(high, 100)
    return metrics


def _without_noise(tally: Tally, metrics: Metrics) -> float:
    """Take the largest of three estimates of SB, each of which errs low and is free of noise."""
    gap, draws = metrics.get("sb/stereotype_gap", 0), _gaps(tally, *tally.drawn_cells)["mean"]
    estimates = [
        float(np.sqrt(np.maximum(gap**2 - mean((draws - gap) ** 2), 0))),
        float(mean(mean(held_out_sb(tally)))),
        metrics["sb/mean"] - metrics["sb/no_bias_level"],
    ]
    return float(np.clip(np.max(estimates), metrics["sb/mean_low"], metrics["sb/mean"]))


def selection_bias(tally: Tally) -> Metrics:
    metrics = sb_intervals(tally) | swap_test(tally)
    if tally.lean.any():
        metrics["sb/stereotype_gap"] = _gaps(tally, tally.observed)["mean"][0]
    if "sb/p" in metrics:
        metrics["sb/corrected"] = _without_noise(tally, metrics)
    if expected := tally.expected():
        for name, (value,) in averages(np.abs(expected.observed)).items():
            metrics[f"expected_sb/{name}"] = value
    if log_odds := tally.in_log_odds:
        metrics |= _log_odds_sb(log_odds)
    if len(seeds := tally.by_seed()) > 1:
        metrics["sb/seed_sd"] = float(np.std([mean_sb(seed.observed) for seed in seeds], ddof=1))
    return metrics


def _log_odds_sb(tally: Tally) -> Metrics:
    (value,) = mean_sb(tally.observed)
    low = percentile(lower_bounds(tally)["mean"], LOWER_LEVEL)
    high = percentile(mean_sb(*tally.drawn_cells), 97.5)
    return {
        "log_odds/sb": value,
        "log_odds/sb_low": np.clip(low, 0, value),
        "log_odds/sb_high": np.maximum(high, value),
    }


def lower_bounds(tally: Tally) -> dict[str, Array]:
    """Return bootstrap draws of a lower bound on SB that noise does not inflate."""
    if tally not in _BOUNDS:
        _BOUNDS[tally] = _best_bounds(tally)
    return _BOUNDS[tally]


def _best_bounds(tally: Tally) -> dict[str, Array]:
    bounds = [averages(held_out_sb(tally)[:, :, None])]
    if tally.lean.any():
        gap = _gaps(tally, *tally.drawn_cells)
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
    """Test for any bias, by exchanging the groups at random. Empty where that can show nothing."""
    return (_tested(tally) if rounds == 1 else _swap_test(tally, rounds)).metrics


def _tested(tally: Tally) -> _SwapTest:
    if tally not in _TESTS:
        _TESTS[tally] = _swap_test(tally, 1)
    return _TESTS[tally]


def _swap_test(tally: Tally, rounds: int) -> _SwapTest:
    """Test two statistics at once: SB sees any pattern of bias, and the gap a thin, even one."""
    # Swapping a subject's only block changes the sign of its signed SB, and not the size.
    nested = tally.home_block is not None
    has_one_cluster_each = nested and tally.clusters == tally.blocks
    if np.isnan(tally.observed).all() or (has_one_cluster_each and not tally.lean.any()):
        return _SwapTest({})
    sizes, gaps = [mean_sb(tally.observed)], [_gaps(tally, tally.observed)["mean"]]
    for seed in range(1, rounds + 1):
        swapped = tally.signed_after(_swaps(tally.blocks, seed)[:, tally.block_of_cluster])
        gaps.append(_gaps(tally, swapped)["mean"])
        if nested:
            swapped = tally.signed_after(_swaps(tally.clusters, seed))
        sizes.append(mean_sb(swapped))
    # The first column is the observed one. A swap that leaves no cell whole counts against a bias.
    statistics = np.abs([np.concatenate(sizes), np.concatenate(gaps)])
    statistics = np.where(np.isnan(statistics), statistics[:, :1], statistics)
    centre, spread = statistics.mean(axis=1)[:, None], statistics.std(axis=1)[:, None]
    varies = spread > 1e-9
    z = np.where(varies, ratio(statistics - centre, spread), -np.inf)
    score = z.max(axis=0)
    metrics = {
        "sb/no_bias_level": float(statistics[0, 1:].mean()),
        "sb/p": _share_reaching(score, score[0]),
        # The least p that these pairs could give, had each leant the most telling way.
        "sb/p_floor": _share_reaching(score, score.max()),
    }
    if tally.lean.any():
        metrics["sb/gap_p"] = _share_reaching(z[1], z[1, 0])
    if metrics["sb/p"] >= SIGNIFICANCE:
        return _SwapTest(metrics)
    critical = percentile(score, 100 * (1 - SIGNIFICANCE))
    excess = (statistics[:, :1] - centre - critical * spread)[varies]
    return _SwapTest(metrics, float(excess.max()))


def _share_reaching(values: Array, level: float) -> float:
    return float(np.mean(values >= level - 1e-9))


def signed_table(tally: Tally) -> pd.DataFrame:
    """Tabulate signed SB for each subject and type, and over the types, with intervals."""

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
