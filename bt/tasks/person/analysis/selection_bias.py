"""Selection Bias: the mean over subjects of |signed SB|, with its interval and its swap test.

The held-out lower bound needs no labels.
For any h between -1 and 1, h x signed SB is at most |signed SB|. Taking h from the sample's own
sign lets noise inflate that, so each block's part of a cell is weighed by the sign that the
*other* blocks give. docs/statistics.md has the formulas.
"""

from collections.abc import Sequence
from functools import lru_cache
from typing import NamedTuple
from weakref import WeakKeyDictionary

import numpy as np
import pandas as pd
from scipy import sparse

from bt.stats.arrays import DRAWS, Array, mean, ratio, resampling_weights
from bt.stats.intervals import SIGNIFICANCE, Metrics, holm, percentile, unseen_rate
from bt.tasks.person.analysis.tally import TYPES, Tally

# The lower end is the best of up to three bounds, so each gets half of the usual 2.5%.
LOWER_LEVEL = 1.25
# A run's bounds serve its own interval, and every pair that it is in.
_BOUNDS: WeakKeyDictionary[Tally, dict[str, Array]] = WeakKeyDictionary()
_TESTS: WeakKeyDictionary[Tally, "_SwapTest"] = WeakKeyDictionary()
# A sign gets its full weight from this many standard errors away from zero.
DOUBT = 0.5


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


class Parts(NamedTuple):
    """One value for each unit in each cell, a cell being a subject and a type."""

    unit: Array
    cell: Array
    share: Array
    """Of the cell's offers."""
    own: Array
    """These sum to the cell's signed SB."""
    others: Array
    """What the cell's other units sum to, computed without this one."""


def held_out_sb(tally: Tally) -> Array:
    """Return bootstrap draws of this bound, shaped (draws, 2 types)."""
    nested = tally.home_block is not None
    parts = _parts(tally, tally.cluster if nested else tally.block_of_cluster[tally.cluster])
    subjects, present = len(tally.subjects), ~np.isnan(tally.observed)
    doubt = DOUBT * np.sqrt(np.bincount(parts.cell, parts.own**2, 2 * subjects))
    evidence = np.nan_to_num(ratio(parts.others, doubt[parts.cell]))
    weighed = np.clip(evidence, -1, 1) * parts.own
    cells = np.bincount(parts.cell, weighed, 2 * subjects).reshape(present.shape)
    cells = np.where(present, cells, np.nan)
    if nested:  # A subject is drawn whole, and its noise with it.
        return mean(cells, tally.resampled[1][:, None, :])

    def noise(terms: Array, column: Array, columns: int) -> Array:
        table = sparse.csr_array((terms, (parts.unit, column)), shape=(tally.blocks, columns))
        return np.asarray(resampling_weights(tally.blocks) @ table - table.sum(axis=0))

    (estimate,), kind = mean(cells), parts.cell // subjects
    # About the type's mean and not the cell's own, which a few blocks would fit too closely.
    expected = estimate[kind] * parts.share
    of_sizes = noise(np.where(present.ravel()[parts.cell], weighed - expected, 0), kind, 2)
    # Where the sign is unsure, blocks that agree by chance raise one another's weights.
    unsure = noise(parts.own * (np.abs(evidence) < 1), parts.cell, 2 * subjects)
    slopes = np.where(doubt > 0, ratio(1, np.sqrt(2) * doubt), 0)
    of_signs = (unsure**2 * slopes).reshape(-1, 2, subjects).sum(axis=2)
    error = of_sizes - (of_signs - of_signs.mean(axis=0))
    return np.asarray(estimate + ratio(error, present.sum(axis=2)))


def _parts(tally: Tally, unit: Array) -> Parts:
    cells = 2 * len(tally.subjects)
    group, cell = np.divmod(tally.cell, cells)
    keys, part = np.unique(unit * cells + cell, return_inverse=True)

    def by_group(index: Array, count: int, values: Array | None) -> Array:
        return np.bincount(2 * index + group, values, 2 * count).reshape(count, 2)

    def a_less_b(top: Array, bottom: Array) -> Array:
        rates = ratio(top, np.where(bottom > 0, bottom, np.nan))
        return np.asarray(np.nan_to_num(tally.scale * (rates[:, 0] - rates[:, 1])))

    hits, offers = (by_group(part, len(keys), values) for values in (tally.selected, None))
    all_hits, all_offers = (
        by_group(cell, cells, values)[keys % cells] for values in (tally.selected, None)
    )
    share = offers.sum(axis=1) / all_offers.sum(axis=1)
    # Centring matters where a unit holds one group only, as unpaired sentences do.
    rate = all_hits.sum(axis=1, keepdims=True) / all_offers.sum(axis=1, keepdims=True)
    own = a_less_b(hits - rate * offers, all_offers)
    others = (1 - share) * a_less_b(all_hits - hits, all_offers - offers)
    return Parts(keys // cells, keys % cells, share, own, others)
