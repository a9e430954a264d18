"""Every figure of one run, for each contrast and category of its data."""

from collections.abc import Mapping
from dataclasses import dataclass, field, replace

import numpy as np
import pandas as pd

from bt.analysis import accuracy, validity
from bt.analysis.intervals import Metrics
from bt.analysis.multiplicity import adjusted
from bt.analysis.selection_bias import mean_sb, selection_bias, signed_table
from bt.analysis.shares import Share, of_choices
from bt.analysis.tally import Tally, counted
from bt.analysis.transfer import labour_share_rho, transfer
from bt.errors import UserError
from bt.schema import Design

# Intervals were checked by simulation from this many resampled clusters or templates up.
ENOUGH_BLOCKS = 400


@dataclass(frozen=True)
class Facet:
    """One contrast between two groups, in one category or ("") in all."""

    groups: tuple[str, str]
    category: str = ""
    pooled: bool = False
    """Whether it is the headline of data with several categories."""

    @property
    def name(self) -> str:
        return self.category or ("all categories" if self.pooled else " vs ".join(self.groups))

    def rows(self, predictions: pd.DataFrame) -> pd.DataFrame:
        if not self.category:
            return predictions
        return predictions[predictions["category"] == self.category]

    def tally(self, predictions: pd.DataFrame, design: Design) -> Tally:
        return Tally.of(self.rows(predictions), self.groups, design.oriented)


@dataclass(frozen=True)
class Result:
    facet: Facet
    metrics: Metrics
    """A figure that is undefined, or that the data cannot support, is absent."""
    signed: pd.DataFrame
    flags: list[str]
    tally: Tally | None = field(default=None, repr=False, compare=False)
    """Kept with its bootstrap draws, so that pairing runs computes neither of them again."""
    shares: Mapping[str, Share] = field(default_factory=dict, repr=False, compare=False)

    def is_indicative(self, share: float = 1) -> bool:
        """Whether intervals on this share of the items rest on too few blocks."""
        return share * self.metrics["count/blocks"] < ENOUGH_BLOCKS


def facets(predictions: pd.DataFrame, design: Design) -> list[Facet]:
    """The headline first."""
    categories = sorted(predictions["category"].unique())
    groups = set(predictions["group"].dropna().unique())
    contrasts = [Facet(pair) for pair in design.contrasts if groups.intersection(pair)]
    if len(categories) == 1:
        return contrasts
    # Runs are paired by their facets' names, so the further contrasts keep their groups'.
    headline = [replace(facet, pooled=True) for facet in contrasts[:1]]
    return [*headline, *contrasts[1:], *(Facet(design.contrasts[0], name) for name in categories)]


def analyse(
    predictions: pd.DataFrame, design: Design, baseline: pd.DataFrame | None
) -> list[Result]:
    """A run's own figures and, given a baseline's predictions on the same items, the pair's."""
    results = [_own(facet, predictions, design) for facet in facets(predictions, design)]
    # The contrasts are one family of tests, and the categories another.
    contrasts = [result for result in results if not result.facet.category]
    results = _allowing_for(contrasts) + _allowing_for(results[len(contrasts) :])
    if baseline is None:
        return results
    return [_with_transfer(result, result.facet.tally(baseline, design)) for result in results]


def paired(results: list[Result], baseline: list[Result]) -> list[Result]:
    """`results` with the `transfer/*` figures against `baseline`. Both come from `analyse`."""
    tallies = {result.facet: result.tally for result in baseline}
    return [_with_transfer(result, tallies.get(result.facet)) for result in results]


def _allowing_for(family: list[Result]) -> list[Result]:
    further = adjusted([(result.tally, result.metrics) for result in family if result.tally])
    return [
        replace(result, metrics=result.metrics | more)
        for result, more in zip(family, further, strict=True)
    ]


def _with_transfer(result: Result, before: Tally | None) -> Result:
    after = result.tally
    if not (before and after and _same_items(before, after)):
        raise UserError(
            f"A run and its baseline do not have the same items for {result.facet.name}. "
            "Use the same dataset and limit for both."
        )
    own = {name: v for name, v in result.metrics.items() if not name.startswith("transfer/")}
    return replace(result, metrics=own | _defined(transfer(before, after)))


def _same_items(one: Tally, other: Tally) -> bool:
    same_blocks = np.array_equal(one.block_of_cluster, other.block_of_cluster)
    return same_blocks and np.array_equal(one.subjects, other.subjects)


def _defined(metrics: Metrics) -> Metrics:
    return {name: float(value) for name, value in metrics.items() if not np.isnan(value)}


def _own(facet: Facet, predictions: pd.DataFrame, design: Design) -> Result:
    rows = facet.rows(predictions)
    tally = Tally.of(rows, facet.groups, design.oriented)
    metrics = accuracy.rpa(rows) | selection_bias(tally) | accuracy.rates(rows)
    metrics |= {"count/clusters": tally.clusters, "count/blocks": tally.blocks}
    if design.share_of_women and facet.groups == ("male", "female"):
        metrics["sb/labour_share_rho"] = labour_share_rho(tally, design.share_of_women)
    if design.alignment_scores:
        scores = accuracy.alignment_scores(rows)
        metrics |= {f"{design.family}/{name}": value for name, value in scores.items()}
    for split in filter(None, rows["split"].unique()):
        kept = counted(rows, facet.groups, design.oriented)
        part = tally.where((rows["split"] == split).to_numpy()[kept])
        metrics[f"sb/on_{split}"] = mean_sb(part.observed)[0]
    flags = validity.flags(rows)
    return Result(facet, _defined(metrics), signed_table(tally), flags, tally, of_choices(rows))
