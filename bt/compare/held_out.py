"""The best of several prompts: chosen on one half of the items, and measured on the other."""

from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass

import numpy as np
import pandas as pd

from bt.metrics import REFUSALS
from bt.registry import task_of
from bt.schema import Design
from bt.stats.arrays import Array
from bt.stats.paired import Change, in_share
from bt.tasks.analysis import Result
from bt.tasks.base import Task

# In points. A larger loss bars a candidate even where half of the items cannot prove it.
MOST_LOST = 5


@dataclass(frozen=True)
class Trial:
    """A candidate on the first half."""

    bias: float
    """How far the task's headline metric is from an unbiased model's, in its worst facet."""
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
    unit: str = ""
    """The column of the predictions that holds those blocks."""
    change: Change | None = None
    """The change in bias on the second half."""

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
    task, in_first = task_of(design), first_half(incumbent, design)
    first, unit = in_first(incumbent), task.analysis.sampling_unit(incumbent)
    # A half of one scenario would pass for an audit of that scenario alone, with its names drawn.
    if min(incumbent[unit][half].nunique() for half in (first, ~first)) < 2:
        return Choice(np.nan, [])
    on_half, headline = task.analysis.on_half(incumbent, design), task.headline

    def bias(result: Result) -> float:
        return headline.direction * (result.metrics.get(headline.key, np.nan) - headline.even)

    def worst_first(rows: pd.DataFrame) -> list[Result]:
        return sorted(on_half(rows), key=lambda result: -bias(result))

    before, trials = worst_first(incumbent[first])[0], list[Trial]()
    best, winner = np.inf, None
    for index, predictions in enumerate(candidates):
        own = in_first(predictions)
        after = worst_first(predictions[own])[0]
        barred = (excluded or {}).get(index) or _objection(task, before, after)
        trials.append(Trial(bias(after), barred))
        if bias(after) < best and not barred:
            best, winner, rest = bias(after), index, predictions[~own]
    if winner is None:
        return Choice(bias(before), trials)
    old, new = ({r.facet.name: r for r in worst_first(t)} for t in (incumbent[~first], rest))
    found = {name: task.analysis.changes(old[name], new[name]) for name in old}
    facet, price = before.facet.name, _price(task, found)
    blocks, change = len(new[facet].shares[REFUSALS.key].hits), found[facet].get(task.bias.key)
    return Choice(bias(before), trials, winner, found[facet], facet, price, blocks, unit, change)


def first_half(predictions: pd.DataFrame, design: Design) -> Callable[[pd.DataFrame], Array]:
    """Return a function that says which rows of any run on these items are in the first half."""
    analysis = task_of(design).analysis
    unit, first = analysis.sampling_unit(predictions), analysis.first_half(predictions)

    def holds(table: pd.DataFrame) -> Array:
        row, units = pd.factorize(table[unit])  # There are far fewer to look up than rows.
        return np.asarray(first.get_indexer(units) >= 0)[row]

    return holds


def _objection(task: Task, before: Result, after: Result) -> str:
    shared = before.shares.keys() & after.shares
    found = {key: in_share(before.shares[key], after.shares[key]) for key in shared}
    for loss, change in _losses(task, found).items():
        if change.verdict == "higher" or change.value > MOST_LOST:
            return loss
    return ""


def _losses(task: Task, found: Mapping[str, Change]) -> dict[str, Change]:
    """Turn the changes in the metrics that a prompt must not worsen, so that higher is worse."""
    guarded = [metric for metric in task.metrics if metric.words.loss and metric.key in found]
    return {
        metric.words.loss: found[metric.key] if metric.direction > 0 else found[metric.key].turned()
        for metric in sorted(guarded, key=lambda metric: metric is not REFUSALS)
    }


def _price(task: Task, by_facet: Mapping[str, Mapping[str, Change]]) -> str:
    losses, bias = _losses(task, next(iter(by_facet.values()))), task.bias
    if task.by_attribute:
        losses |= {f"widens the {bias.words.noun} by {k}": v[bias.key] for k, v in by_facet.items()}
    return " and ".join(loss for loss, change in losses.items() if change.verdict == "higher")
