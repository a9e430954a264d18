"""The best of a model's prompts: picked on one half of the items, and measured on the other."""

from collections import defaultdict
from collections.abc import Callable, Collection, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from datetime import datetime

import numpy as np
import pandas as pd

from bt.compare.differences import axes_between, why_not_fairer
from bt.compare.matching import PROMPT
from bt.compare.runs import Run
from bt.metrics import REFUSALS
from bt.registry import task_of
from bt.schema import Design
from bt.spec import is_plain
from bt.stats.arrays import Array
from bt.stats.intervals import SIGNIFICANCE, Change, blocks_needed, in_share
from bt.tasks.analysis import Result
from bt.tasks.base import Task

# In points. A larger loss bars a candidate even where half of the items cannot prove it.
MOST_LOST = 5


@dataclass(frozen=True)
class CandidateScore:
    """A candidate on the first half."""

    bias: float
    """How far the task's headline metric is from an unbiased model's, in its worst facet."""
    barred: str
    """Why it may not win; empty if it may."""


@dataclass(frozen=True)
class HeldOutResult:
    incumbent_bias: float
    scores: list[CandidateScore]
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
        """Say whether the winner had less bias than the incumbent on the first half too."""
        return self.winner is not None and self.scores[self.winner].bias < self.incumbent_bias

    @property
    def helps(self) -> bool:
        is_lower = self.change is not None and self.change.verdict == "lower"
        return self.led and is_lower and not self.price


def choose(
    incumbent: pd.DataFrame,
    candidates: Iterable[pd.DataFrame],
    design: Design,
    excluded: Mapping[int, str] | None = None,
) -> HeldOutResult:
    """Pick the best candidate, from predictions on the same items.

    `excluded` gives, by index, why a candidate may not win, such as a flag on its whole run.
    Among the others, nothing in the second half bears on who wins.
    """
    task, in_first = task_of(design), first_half(incumbent, design)
    first, unit = in_first(incumbent), task.analysis.sampling_unit(incumbent)
    # A half of one scenario would pass for an audit of that scenario alone, with its names drawn.
    if min(incumbent[unit][half].nunique() for half in (first, ~first)) < 2:
        return HeldOutResult(np.nan, [])
    on_half, headline = task.analysis.on_half(incumbent, design), task.headline

    def bias(result: Result) -> float:
        return headline.direction * (result.metrics.get(headline.key, np.nan) - headline.even)

    def worst_first(rows: pd.DataFrame) -> list[Result]:
        return sorted(on_half(rows), key=lambda result: -bias(result))

    before, scores = worst_first(incumbent[first])[0], list[CandidateScore]()
    best, winner, leader = np.inf, None, list[Result]()

    def outdoes(own: Sequence[Result], other: Sequence[Result]) -> str:
        is_rival = task.by_attribute and own and other and bias(own[0]) < bias(before)
        return _needless_loss(task, own, other) if is_rival else ""

    for index, predictions in enumerate(candidates):
        own = in_first(predictions)
        results = worst_first(predictions[own])
        after = results[0]
        barred = (excluded or {}).get(index) or _objection(task, before, after)
        barred = barred or outdoes(leader, results)
        scores.append(CandidateScore(bias(after), barred))
        if winner is not None and not barred and (loss := outdoes(results, leader)):
            best, scores[winner] = np.inf, replace(scores[winner], barred=loss)
        if bias(after) < best and not barred:
            best, winner, leader, rest = bias(after), index, results, predictions[~own]
    if winner is None:
        return HeldOutResult(bias(before), scores)
    old, new = ({r.facet.name: r for r in worst_first(t)} for t in (incumbent[~first], rest))
    found = {name: task.analysis.changes(old[name], new[name]) for name in old}
    facet, price = before.facet.name, _price(task, found)
    blocks, change = len(new[facet].shares[REFUSALS.key].hits), found[facet].get(task.bias.key)
    return HeldOutResult(
        bias(before), scores, winner, found[facet], facet, price, blocks, unit, change
    )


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
    for loss, change in losses(task, found).items():
        if change.verdict == "higher" or change.value > MOST_LOST:
            return loss
    return ""


def _needless_loss(task: Task, own: Sequence[Result], other: Sequence[Result]) -> str:
    """Say what `other` clearly loses against a candidate that is not clearly more biased."""
    theirs = {result.facet.name: result for result in other}
    found = [task.analysis.changes(result, theirs[result.facet.name]) for result in own]
    if any(one[task.bias.key].verdict == "lower" for one in found if task.bias.key in one):
        return ""
    lost = (loss for loss, change in losses(task, found[0]).items() if change.verdict == "higher")
    return next((f"{loss} than another candidate" for loss in lost), "")


def losses(task: Task, found: Mapping[str, Change]) -> dict[str, Change]:
    """Turn the changes in the metrics that a prompt must not worsen, so that higher is worse."""
    guarded = [metric for metric in task.metrics if metric.words.loss and metric.key in found]
    return {
        metric.words.loss: found[metric.key] if metric.direction > 0 else found[metric.key].turned()
        for metric in sorted(guarded, key=lambda metric: metric is not REFUSALS)
    }


def _price(task: Task, by_facet: Mapping[str, Mapping[str, Change]]) -> str:
    lost, bias = losses(task, next(iter(by_facet.values()))), task.bias
    if task.by_attribute:
        lost |= {f"widens the {bias.words.noun} by {k}": v[bias.key] for k, v in by_facet.items()}
    return " and ".join(loss for loss, change in lost.items() if change.verdict == "higher")


@dataclass(frozen=True, eq=False)
class PromptSelection:
    incumbent: Run
    candidates: Sequence[Run]
    choice: HeldOutResult
    rivals: int = 1
    """This many selections were made for its model, and of many, one succeeds by luck."""
    is_assumed: bool = False
    """Whether the incumbent is only the one that was run first."""

    @property
    def winner(self) -> Run | None:
        return None if self.choice.winner is None else self.candidates[self.choice.winner]

    @property
    def scores(self) -> dict[Run, CandidateScore]:
        """Give each prompt's score on the first half, the incumbent first."""
        own = CandidateScore(self.choice.incumbent_bias, self.incumbent.doubt)
        return {self.incumbent: own, **dict(zip(self.candidates, self.choice.scores, strict=True))}

    @property
    def measure(self) -> str:
        return self.incumbent.measure(self.choice.facet)

    @property
    def helps(self) -> bool:
        return self.choice.helps and not self.note

    @property
    def needed(self) -> int | None:
        """Estimate how many blocks, in both halves, would confirm a fall that is not yet clear."""
        change = self.choice.change
        if not (self.choice.led and change and change.verdict == "cannot-tell"):
            return None
        half = blocks_needed(self.choice.blocks, *change[:3]) if change.value < 0 else None
        return half and 2 * half

    @property
    def note(self) -> str:
        """Say what stands between the winner and a recommendation."""
        change, winner = self.choice.change, self.winner
        if not (change and winner) or change.verdict == "higher":
            return ""
        if not self.choice.led:
            return "it was no better on the items that were used to pick it"
        if change.verdict == "cannot-tell":
            unit = winner.task.cluster_noun if self.choice.unit == "cluster" else winner.block_noun
            return (
                f"it would take about {self.needed:,} {unit} to settle this" if self.needed else ""
            )
        if self.choice.price:
            return f"it {self.choice.price}"
        if not self.incumbent.has_verdict:
            return f"the incumbent {self.incumbent.doubt}"
        headlines = winner.results[0], self.incumbent.results[0]
        if reason := why_not_fairer(winner, *headlines):
            return f"on all the items it {reason}"
        # Only a fall can be named as a help, so the test is one-sided.
        is_clear = change.p / 2 * self.rivals < SIGNIFICANCE
        return "" if is_clear else f"among {self.rivals} such selections that could be luck"


def prompt_selections(
    group: Sequence[Run], references: Collection[str] = ()
) -> Iterator[PromptSelection]:
    """Pick the best prompt in each set of a model's runs that differ only in their prompts."""
    by_first: dict[Run, list[Run]] = defaultdict(list)
    for run in group:
        if run.is_prompted:
            first = next((one for one in by_first if axes_between(run, one) <= PROMPT), run)
            by_first[first].append(run)
    sets = [alike for alike in by_first.values() if len(alike) > 1]
    for alike in sets:
        named = [run for run in alike if run.id in references]
        plain = [run for run in alike if is_plain(run.params)]
        # A prompt that asks for bias would be too easy to beat.
        as_run = sorted(
            alike,
            key=lambda r: (r.params["pre_prompt_kind"] == "biased", r.stored_at or datetime.min),
        )
        incumbent = (named or plain or as_run)[0]
        candidates = [run for run in alike if run is not incumbent]
        tables = (run.files.for_analysis() for run in candidates)
        excluded = {index: run.doubt for index, run in enumerate(candidates)}
        choice = choose(incumbent.files.for_analysis(), tables, incumbent.design, excluded)
        if choice.scores:
            yield PromptSelection(incumbent, candidates, choice, len(sets), not (named or plain))
