"""Which runs are set against each other, and what each pair shows."""

from collections.abc import Collection, Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import compress

import numpy as np
import pandas as pd

from bt.analysis.decisions.verdict import has_flips, judged_ratio
from bt.analysis.difference import GAP, SB, Change, Verdict, changes, clearly_lower
from bt.analysis.power import LEAST_BLOCKS, blocks_needed
from bt.analysis.results import Result
from bt.study.matching import DATA, MODEL, PROMPTING, differing
from bt.study.numbers import number
from bt.study.runs import Run

# Of more models than this, each is set against the first alone.
_MOST_IN_ALL_PAIRS = 8
COLUMNS = (
    "run_id", "reference_id", "metric", "difference", "low", "high", "p", "verdict", "run",
    "reference", "differs_in", "facet", "note",
)  # fmt: skip


@dataclass(frozen=True, eq=False)
class Difference:
    """A run less its reference, in one contrast, category or attribute."""

    run: Run
    reference: Run
    axes: frozenset[str]
    after: Result
    before: Result

    @cached_property
    def changes(self) -> dict[str, Change]:
        return changes(self.before, self.after)

    def turned(self) -> "Difference":
        return Difference(self.reference, self.run, self.axes, self.before, self.after)

    @property
    def bias(self) -> Change | None:
        return self.changes.get(SB) or self.changes.get(GAP)

    @property
    def measure(self) -> str:
        return f"gap by {self.after.facet.name}" if self.run.design.is_decision else "SB"

    @property
    def is_leading(self) -> bool:
        """The headline or, of decisions, any single attribute."""
        design = self.run.design
        if design.is_decision:
            return self.after.facet.name in design.attributes
        return self.after is self.run.results[0]

    @property
    def objection(self) -> str:
        """Why the run with the clearly lower figure is still not called less biased."""
        if not self.bias or self.bias.verdict == "cannot-tell":
            return ""
        if self.bias.verdict == "higher":
            return self.turned().objection
        run, other = self.run, self.reference
        if not other.has_verdict:
            return f"{self._name(other)} {other.doubt}"
        reason = why_not_fairer(run, other, self.after, self.before)
        return reason and f"{self._name(run)} {reason}"

    def _name(self, run: Run) -> str:
        return run.model if MODEL in self.axes else run.variant

    @property
    def is_worse_overall(self) -> bool:
        """Whether the run's lowest impact ratio, by any attribute, is below the reference's."""
        return lowest_ratio(self.run) < lowest_ratio(self.reference)

    @property
    def verdict(self) -> Verdict:
        """On bias."""
        return self.bias.verdict if self.bias and not self.objection else "cannot-tell"

    @property
    def needed(self) -> int | None:
        """About how many clusters would tell."""
        blocks = int(self.after.metrics["count/blocks"])
        return blocks_needed(blocks, *self.bias[:3]) if self.bias else None

    @property
    def note(self) -> str:
        """Why it cannot be told."""
        if self.objection:
            return self.objection
        if self.verdict != "cannot-tell":
            return ""
        if doubted := next((run for run in (self.run, self.reference) if run.doubt), None):
            return f"{self._name(doubted)} {doubted.doubt}"
        if self.after.metrics["count/blocks"] < LEAST_BLOCKS:
            return f"too few {self.run.block_noun}"
        if not self.needed:
            return "too close to tell"
        return f"about {self.needed:,} {self.run.block_noun} would tell"


def why_not_fairer(run: Run, other: Run, own: Result, theirs: Result) -> str:
    """Say why a lower SB or gap does not make `run` less biased than `other`; empty if it does.

    This is the one rule for models and prompts alike. `own` and `theirs` are of one facet.
    """
    if run.doubt or own.flags:
        return run.doubt or f"is flagged {', '.join(own.flags)} in {own.facet.name}"
    # Saying no to nearly everyone narrows a gap too.
    ratio, rival = map(_impact_ratio, (own, theirs))
    if ratio < rival:
        return f"has the worse impact ratio ({number(ratio, 2)} against {number(rival, 2)})"
    flips, fewer = (result.metrics.get("decision/flip_rate", 0) for result in (own, theirs))
    if has_flips(own.metrics) and flips > fewer:
        return f"has the higher flip rate ({number(flips)} against {number(fewer)} points)"
    return ""


def lowest_ratio(run: Run) -> float:
    """Give the lowest impact ratio among a run's attributes; NaN if it has none."""
    ratios = (_impact_ratio(r) for r in run.results if r.facet.name in run.design.attributes)
    return min(ratios, default=np.nan)


def _impact_ratio(result: Result) -> float:
    return result.metrics.get(judged_ratio(result.metrics), np.nan)


def differences(runs: Sequence[Run], matches: Collection[tuple[str, str]] = ()) -> list[Difference]:
    """Of the pairs whose ids are `matches` or, without any, of runs that differ in one thing."""
    matched = ((run, other) for run in runs for other in runs if (run.id, other.id) in matches)
    pairs = matched if matches else _in_one_thing(runs)
    return [
        Difference(run, reference, axes_between(run, reference), after, before)
        for run, reference in pairs
        for after in run.results
        for before in reference.results
        if before.facet.name == after.facet.name
    ]


def from_bare_model(group: Sequence[Run]) -> list[Difference]:
    """Each prompted run less its own model's baseline: only that change is the prompt's doing."""
    pairs = []
    for run in group:
        if run.baseline in group and run.baseline:
            before, after = run.leading_pair
            pairs.append(Difference(run, run.baseline, frozenset({PROMPTING}), after, before))
    return [pair for pair in pairs if pair.bias]


def below_bare_model(pairs: Sequence[Difference]) -> Iterator[Difference]:
    """Allowing for their number: of many prompts, one is lower by luck."""
    for baseline in dict.fromkeys(pair.reference for pair in pairs):
        rivals = [pair for pair in pairs if pair.reference is baseline]
        lower = compress(rivals, clearly_lower([one.bias for one in rivals if one.bias]))
        yield from (pair for pair in lower if not pair.objection and not pair.is_worse_overall)


def axes_between(one: Run, other: Run) -> frozenset[str]:
    """Weights and items are known by their digests, whatever they were called."""
    by_digest = {MODEL: "bt.weights", DATA: "bt.items"}
    known = {axis for axis, tag in by_digest.items() if one.tags[tag] != other.tags[tag]}
    return differing(one.params, other.params).difference(by_digest) | known


def frame(found: Sequence[Difference]) -> pd.DataFrame:
    rows = [
        (
            one.run.id, one.reference.id, metric, *change,
            one.verdict if metric in (SB, GAP) else change.verdict,
            one.run.name, one.reference.name, ", ".join(sorted(one.axes)), one.after.facet.name,
            one.note if metric in (SB, GAP) else "",
        )
        for one in found
        for metric, change in one.changes.items()
    ]  # fmt: skip
    return pd.DataFrame(rows, columns=list(COLUMNS))


def _in_one_thing(runs: Sequence[Run]) -> Iterator[tuple[Run, Run]]:
    """Models in all pairs; on any other axis, each run with the plainest. Models come first."""
    few_models = len({run.tags["bt.weights"] for run in runs}) <= _MOST_IN_ALL_PAIRS
    of_models, others = [], []
    for place, run in enumerate(runs):
        plainest: dict[frozenset[str], Run] = {}
        for earlier in runs[:place]:
            axes = axes_between(run, earlier)
            # A run and its intrinsic baseline are a pair of another kind: transfer.
            if len(axes) != 1 or axes & {DATA, PROMPTING}:
                continue
            is_first = plainest.setdefault(axes, earlier) is earlier
            if MODEL in axes and (is_first or few_models):
                of_models.append((run, earlier))
            elif is_first:
                others.append((run, earlier))
    yield from of_models + others
