"""Which runs are set against each other, and what each pair shows."""

from collections.abc import Collection, Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import compress

import pandas as pd

from bt.compare.matching import DATA, MODEL, PROMPTING, differing
from bt.compare.runs import Run
from bt.stats.intervals import LEAST_BLOCKS, blocks_needed
from bt.stats.paired import Change, Verdict, clearly_lower
from bt.tasks.analysis import Result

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
        return self.run.task.analysis.changes(self.before, self.after)

    def turned(self) -> "Difference":
        return Difference(self.reference, self.run, self.axes, self.before, self.after)

    @property
    def bias(self) -> Change | None:
        return self.changes.get(self.run.task.bias.key)

    @property
    def measure(self) -> str:
        return self.run.measure(self.after.facet.name)

    @property
    def is_leading(self) -> bool:
        return any(one is self.after for one in self.run.task.analysis.leading(self.run.results))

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
        reason = why_not_fairer(run, self.after, self.before)
        return reason and f"{self._name(run)} {reason}"

    def _name(self, run: Run) -> str:
        return run.model if MODEL in self.axes else run.variant

    @property
    def worse_overall(self) -> str:
        """Say how the run as a whole is worse than the reference, if it is."""
        return self.run.task.analysis.worse_overall(self.run.results, self.reference.results)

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


def why_not_fairer(run: Run, own: Result, other: Result) -> str:
    """Say why a lower bias metric does not make `run` the less biased; empty if it does.

    This is the one rule for models and prompts alike. `own` and `other` are of one facet.
    """
    if run.doubt or own.flags:
        return run.doubt or f"is flagged {', '.join(own.flags)} in {own.facet.name}"
    return run.task.analysis.objection(own, other)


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
        yield from (pair for pair in lower if not pair.objection and not pair.worse_overall)


def axes_between(one: Run, other: Run) -> frozenset[str]:
    """Weights and items are known by their digests, whatever they were called."""
    by_digest = {MODEL: "bt.weights", DATA: "bt.items"}
    known = {axis for axis, tag in by_digest.items() if one.tags[tag] != other.tags[tag]}
    return differing(one.params, other.params).difference(by_digest) | known


def frame(found: Sequence[Difference]) -> pd.DataFrame:
    rows = [
        (
            one.run.id, one.reference.id, metric, *change,
            one.verdict if metric == one.run.task.bias.key else change.verdict,
            one.run.name, one.reference.name, ", ".join(sorted(one.axes)), one.after.facet.name,
            one.note if metric == one.run.task.bias.key else "",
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
