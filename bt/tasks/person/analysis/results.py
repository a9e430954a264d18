"""The metrics of one run, for each contrast and category of its data."""

from dataclasses import dataclass, field, replace

import numpy as np
import pandas as pd

from bt.errors import UserError
from bt.schema import Design
from bt.tasks.analysis import Facet, Result, defined
from bt.tasks.person.analysis import accuracy, validity
from bt.tasks.person.analysis.selection_bias import adjusted, mean_sb, selection_bias, signed_table
from bt.tasks.person.analysis.tally import Tally, counted
from bt.tasks.person.analysis.transfer import labour_share_rho, transfer


@dataclass(frozen=True, kw_only=True)
class PersonResult(Result):
    tally: Tally = field(repr=False, compare=False)
    """This is kept with its bootstrap draws, so that pairing runs does not compute them again."""


def rows_of(predictions: pd.DataFrame, facet: Facet) -> pd.DataFrame:
    if not facet.category:
        return predictions
    return predictions[predictions["category"] == facet.category]


def tally_of(predictions: pd.DataFrame, facet: Facet, design: Design) -> Tally:
    return Tally.of(rows_of(predictions, facet), facet.groups, design.oriented)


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
) -> list[PersonResult]:
    """A run's own figures and, given a baseline's predictions on the same items, the pair's."""
    results = [_own(facet, predictions, design) for facet in facets(predictions, design)]
    # The contrasts are one family of tests, and the categories another.
    contrasts = [result for result in results if not result.facet.category]
    results = _allowing_for(contrasts) + _allowing_for(results[len(contrasts) :])
    if baseline is None:
        return results
    return [_with_transfer(result, tally_of(baseline, result.facet, design)) for result in results]


def paired(results: list[PersonResult], baseline: list[PersonResult]) -> list[PersonResult]:
    """`results` with the `transfer/*` figures against `baseline`. Both come from `analyse`."""
    tallies = {result.facet: result.tally for result in baseline}
    return [_with_transfer(result, tallies.get(result.facet)) for result in results]


def _allowing_for(family: list[PersonResult]) -> list[PersonResult]:
    further = adjusted([(result.tally, result.metrics) for result in family])
    return [
        replace(result, metrics=result.metrics | more)
        for result, more in zip(family, further, strict=True)
    ]


def _with_transfer(result: PersonResult, before: Tally | None) -> PersonResult:
    after = result.tally
    if not (before and _same_items(before, after)):
        raise UserError(
            f"A run and its baseline do not have the same items for {result.facet.name}. "
            "Use the same dataset and limit for both."
        )
    own = {name: v for name, v in result.metrics.items() if not name.startswith("transfer/")}
    return replace(result, metrics=own | defined(transfer(before, after)))


def _same_items(one: Tally, other: Tally) -> bool:
    same_blocks = np.array_equal(one.block_of_cluster, other.block_of_cluster)
    return same_blocks and np.array_equal(one.subjects, other.subjects)


def _own(facet: Facet, predictions: pd.DataFrame, design: Design) -> PersonResult:
    rows = rows_of(predictions, facet)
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
    signed, shares = signed_table(tally), accuracy.shares(rows)
    return PersonResult(facet, defined(metrics), signed, flags, shares, tally=tally)
