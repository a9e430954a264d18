"""The best of several prompts: chosen on one half of the items, and measured on the other."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from functools import partial

import numpy as np
import pandas as pd

from bt.analysis.decisions import results as decisions
from bt.analysis.difference import GAP, SB, Change, changes, in_share
from bt.analysis.halves import first_half, halved_by
from bt.analysis.results import Facet, Result, facets
from bt.analysis.selection_bias import mean_sb
from bt.analysis.shares import ACCURACY, REFUSALS, of_choices
from bt.schema import Design

# In points. A larger loss bars a candidate even where half of the items cannot prove it.
MOST_LOST = 5


@dataclass(frozen=True)
class Trial:
    """A candidate on the first half."""

    bias: float
    """SB or, of decisions, 1 less the lowest impact ratio among the attributes."""
    barred: str
    """Why it may not win; empty if it may."""


@dataclass(frozen=True)
class Choice:
    incumbent_bias: float
    trials: list[Trial]
    winner: int | None = None
    held_out: Mapping[str, Change] | None = None
    """The winner less the incumbent on the second half, by metric, bias first."""
    facet: str = ""
    price: str = ""
    """What is clearly worse there."""
    blocks: int = 0

    @property
    def change(self) -> Change | None:
        found = self.held_out or {}
        return found.get(SB) or found.get(GAP)

    @property
    def led(self) -> bool:
        """Whether the winner had less bias than the incumbent on the first half too."""
        return self.winner is not None and self.trials[self.winner].bias < self.incumbent_bias

    @property
    def helps(self) -> bool:
        is_lower = self.change is not None and self.change.verdict == "lower"
        return self.led and is_lower and not self.price


def choose(
    incumbent: pd.DataFrame,
    candidates: Iterable[pd.DataFrame],
    design: Design,
    excluded: Mapping[int, str] | None = None,
) -> Choice:
    """Pick the best candidate, from predictions on the same items.

    `excluded` gives, by index, why a candidate may not win, such as a flag on its whole run.
    Among the others, nothing in the second half bears on who wins.
    """
    in_first = first_half(incumbent, design)
    first, unit = in_first(incumbent), halved_by(incumbent, design)
    # A half of one scenario would pass for an audit of that scenario alone, with its names drawn.
    if min(incumbent[unit][half].nunique() for half in (first, ~first)) < 2:
        return Choice(np.nan, [])
    results = partial(_results, design=design, headline=_headline(incumbent, design))
    before, trials = results(incumbent[first]), list[Trial]()
    best, winner = np.inf, None
    for index, predictions in enumerate(candidates):
        own = in_first(predictions)
        after = results(predictions[own])[0]
        barred = (excluded or {}).get(index) or _objection(before[0], after)
        trials.append(Trial(_bias(after), barred))
        if _bias(after) < best and not barred:
            best, winner, rest = _bias(after), index, predictions[~own]
    if winner is None:
        return Choice(_bias(before[0]), trials)
    old, new = ({r.facet.name: r for r in results(t)} for t in (incumbent[~first], rest))
    found, facet = {name: changes(old[name], new[name]) for name in old}, before[0].facet.name
    blocks = len(new[facet].shares[REFUSALS].hits)
    return Choice(_bias(before[0]), trials, winner, found[facet], facet, _price(found), blocks)


def _headline(predictions: pd.DataFrame, design: Design) -> Facet | None:
    """Of all the items, since a half may lack a category or a group."""
    return None if design.is_decision else facets(predictions, design)[0]


def _results(rows: pd.DataFrame, design: Design, headline: Facet | None) -> list[Result]:
    """The headline or, of decisions, each attribute from the lowest impact ratio up."""
    if headline is None:
        attributes = decisions.analyse(rows, design)[: len(design.attributes)]
        return sorted(attributes, key=lambda result: -_bias(result))
    tally = headline.tally(rows, design)
    sb = float(mean_sb(tally.observed)[0])
    metrics = {} if np.isnan(sb) else {SB: sb}
    return [Result(headline, metrics, pd.DataFrame(), [], tally, of_choices(rows))]


def _bias(result: Result) -> float:
    # Not the gap, which saying no to nearly everyone narrows too.
    return result.metrics.get(SB, 1 - result.metrics.get("decision/impact_ratio", np.nan))


def _objection(before: Result, after: Result) -> str:
    found = {name: in_share(share, after.shares[name]) for name, share in before.shares.items()}
    for loss, change in _losses(found).items():
        if change.verdict == "higher" or change.value > MOST_LOST:
            return loss
    return ""


def _losses(found: Mapping[str, Change]) -> dict[str, Change]:
    losses = {"refuses more": found[REFUSALS]}
    return losses | ({"is less accurate": found[ACCURACY].turned()} if ACCURACY in found else {})


def _price(by_facet: Mapping[str, Mapping[str, Change]]) -> str:
    losses = _losses(next(iter(by_facet.values())))
    losses |= {f"widens the gap by {name}": f[GAP] for name, f in by_facet.items() if GAP in f}
    return " and ".join(loss for loss, change in losses.items() if change.verdict == "higher")
