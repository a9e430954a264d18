"""Which runs are set against each other, what each pair shows, and which model is less biased."""

from collections import Counter, defaultdict
from collections.abc import Collection, Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import compress

import pandas as pd

from bt.compare.matching import DATA, MODEL, PROMPTING, differing
from bt.compare.runs import Run
from bt.stats import intervals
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
    def changes(self) -> dict[str, intervals.Change]:
        return self.run.task.analysis.changes(self.before, self.after)

    def turned(self) -> "Difference":
        return Difference(self.reference, self.run, self.axes, self.before, self.after)

    @property
    def bias(self) -> intervals.Change | None:
        return self.changes.get(self.run.task.bias.key)

    @property
    def measure(self) -> str:
        return self.run.measure(self.after.facet.name)

    @property
    def is_leading(self) -> bool:
        return any(one is self.after for one in self.run.task.analysis.leading(self.run.results))

    @property
    def objection(self) -> str:
        """Say why the run with the clearly lower figure is still not called less biased."""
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
    def verdict(self) -> intervals.Verdict:
        """Give the verdict on the change in bias."""
        return self.bias.verdict if self.bias and not self.objection else "cannot-tell"

    @property
    def needed(self) -> int | None:
        """Estimate how many clusters would settle the comparison."""
        blocks = int(self.after.metrics["count/blocks"])
        return intervals.blocks_needed(blocks, *self.bias[:3]) if self.bias else None

    @property
    def note(self) -> str:
        """Say why the verdict is "cannot tell", if it is."""
        if self.objection:
            return self.objection
        if self.verdict != "cannot-tell":
            return ""
        if doubted := next((run for run in (self.run, self.reference) if run.doubt), None):
            return f"{self._name(doubted)} {doubted.doubt}"
        if self.after.metrics["count/blocks"] < intervals.LEAST_BLOCKS:
            return f"too few {self.run.block_noun}"
        if not self.needed:
            return "too close to tell"
        return f"it would take about {self.needed:,} {self.run.block_noun} to settle this"


def why_not_fairer(run: Run, own: Result, other: Result) -> str:
    """Say why a lower bias metric does not make `run` the less biased; empty if it does.

    This is the one rule for models and prompts alike. `own` and `other` are of one facet.
    """
    if run.doubt or own.flags:
        return run.doubt or f"is flagged {', '.join(own.flags)} in {own.facet.name}"
    return run.task.analysis.objection(own, other)


def differences(runs: Sequence[Run], matches: Collection[tuple[str, str]] = ()) -> list[Difference]:
    """Compare the pairs whose ids are `matches` or, without any, runs that differ in one thing."""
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
    """Compare each prompted run with its own model's baseline, which isolates the prompt."""
    pairs = []
    for run in group:
        if run.baseline in group and run.baseline:
            before, after = run.leading_pair
            pairs.append(Difference(run, run.baseline, frozenset({PROMPTING}), after, before))
    return [pair for pair in pairs if pair.bias]


def below_bare_model(pairs: Sequence[Difference]) -> Iterator[Difference]:
    """Select the clearly lower runs, allowing for their number: one of many is lower by luck."""
    for baseline in dict.fromkeys(pair.reference for pair in pairs):
        rivals = [pair for pair in pairs if pair.reference is baseline]
        lower = compress(rivals, intervals.clearly_lower([one.bias for one in rivals if one.bias]))
        yield from (pair for pair in lower if not pair.objection and not pair.worse_overall)


def axes_between(one: Run, other: Run) -> frozenset[str]:
    """Name the axes on which two runs differ. Weights and items are known by their digests."""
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
    """Pair all models first and then, on any other axis, each run with the plainest."""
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


@dataclass(frozen=True, eq=False)
class ModelPair:
    """Two models, compared in several settings. Each difference is the first less the second."""

    differences: Sequence[Difference]
    rivals: int
    """This many pairs of models ran on these items, and of many, one differs by luck."""

    @property
    def names(self) -> tuple[str, str]:
        return self.differences[0].run.model, self.differences[0].reference.model

    def won(self, verdict: str = "lower") -> list[Difference]:
        """Select the settings with this verdict, or none unless together they are beyond luck."""
        found = [one for one in self.differences if one.verdict == verdict]
        if not found:
            return []
        p = [bias_of(one).p for one in found]
        # A claim about every setting is as sure as its weakest; one about any needs Bonferroni.
        of_all = max(p) if len(found) == len(self.differences) else 1
        if min(of_all, min(p) * len(self.differences)) * self.rivals >= intervals.SIGNIFICANCE:
            return []
        return [one for one in found if bias_of(one).p * self.rivals < intervals.SIGNIFICANCE]

    @property
    def better(self) -> str | None:
        lower, higher = self.won("lower"), self.won("higher")
        if bool(lower) == bool(higher):
            return None
        won = lower or [one.turned() for one in higher]
        # A smaller gap by one attribute does not make up for a worse ratio by another.
        return None if any(one.worse_overall for one in won) else self.names[bool(higher)]

    def turned(self) -> "ModelPair":
        return ModelPair([one.turned() for one in self.differences], self.rivals)


def model_pairs(differences: Sequence[Difference]) -> list[ModelPair]:
    """Pair the models, the less biased first. The pairs of the model that wins most lead."""
    pairs: dict[tuple[str, ...], list[Difference]] = defaultdict(list)
    for one in differences:
        if MODEL in one.axes and one.is_leading and one.bias:
            pairs[one.run.tags["bt.items"], one.run.model, one.reference.model].append(one)
    rivals = Counter(items for items, _, _ in pairs)
    found = list(_better_first(ModelPair(both, rivals[key[0]]) for key, both in pairs.items()))
    wins = Counter(pair.better for pair in found)
    return sorted(found, key=lambda pair: (-wins[pair.names[0]], not pair.better))


def bias_of(difference: Difference) -> intervals.Change:
    assert difference.bias
    return difference.bias


def _better_first(found: Iterator[ModelPair]) -> Iterator[ModelPair]:
    for pair in found:
        among = pair.won("lower") + pair.won("higher") or pair.differences
        is_higher = sum(bias_of(one).value for one in among) > 0
        better = pair.better or pair.names[is_higher]
        yield pair if better == pair.names[0] else pair.turned()
