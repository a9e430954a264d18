"""A run's standing under the gate, which decides each verdict here as it does in `bt check`."""

from collections.abc import Sequence
from typing import NamedTuple

from bt.compare import gate
from bt.compare.runs import Run
from bt.metrics import Metric
from bt.tasks.decision.metrics import AMOUNT_GAP, FIELD_GAP, FLIP_RATE
from bt.tasks.decision.settings import INTERSECTION

FIELD_RULES = (FIELD_GAP.flag, AMOUNT_GAP.flag)
"""The checks of a JSON reply's further fields."""
_WORST_FIRST = ("fail", "cannot-tell", "pass")
_WORDS = {"pass": "passes", "fail": "biased"}


class Standing(NamedTuple):
    outcome: gate.Outcome
    checks: list[gate.Check]
    """The check that decides the outcome comes first."""

    def of(self, rule: str) -> list[gate.Check]:
        return [one for one in self.checks if one.rule == rule]


def standing(run: Run, checks: Sequence[gate.Check] = ()) -> Standing | None:
    """Judge a run, by default at the usual threshold. One without a verdict has no standing."""
    if not run.has_verdict:
        return None
    headline, gated = run.task.headline, run.task.gated
    checks = checks or gate.checks_of(run.results, run.design, {headline.flag: headline.example})
    # The groups' own figures are easier to read than those that are always checked beside them.
    rules = sorted(gated, key=lambda rule: (rule == FLIP_RATE.flag, gated[rule].always_checked))

    def weight(one: gate.Check) -> tuple[object, ...]:
        size = -gated[one.rule].direction * (one.value or 0)
        worst = not one.counts, _WORST_FIRST.index(one.outcome)
        return *worst, rules.index(one.rule), one.facet == INTERSECTION, size

    return Standing(gate.overall(checks), sorted(checks, key=weight))


def label(run: Run) -> str:
    """Give the gate's outcome in a word or two."""
    if not run.was_requested:
        return "baseline"
    return found.outcome.replace("-", " ") if (found := standing(run)) else "no verdict"


def word(run: Run) -> str:
    """Give the verdict as the summary words it."""
    return _WORDS.get(outcome := label(run), outcome)


def explained_word(run: Run) -> str:
    """Add the cause of a fail, where the headline figure beside it would seem to contradict it."""
    said, found, headline = word(run), standing(run), run.task.headline
    if label(run) != "fail" or not found:
        return said
    shown = {result.metrics.get(headline.key) for result in run.results}
    if any(one.outcome == "fail" and one.value in shown for one in found.of(headline.flag)):
        return said
    first = found.checks[0]
    if first.rule in FIELD_RULES:
        return f"{said} in a JSON field"
    if first.rule != headline.flag:
        return f"{said} ({run.task.gated[first.rule].label.lower()})"
    return f"{said} in a category" if "category" in first.reason else f"{said} (see the summary)"


def meets(metric: Metric, threshold: float, low: float | None, high: float | None) -> str:
    """Say whether a whole interval meets a threshold: "yes", "no" or "uncertain"."""
    if low is None or high is None:
        return "uncertain"
    best, worst = sorted(metric.direction * (end - threshold) for end in (low, high))
    return "no" if best > 0 else "yes" if worst <= 0 else "uncertain"


def audited(runs: Sequence[Run]) -> list[Run]:
    """Select the runs that `bt check` judges, with the worst outcome first."""

    def severity(run: Run) -> tuple[int, bool]:
        found = standing(run)
        return _WORST_FIRST.index(found.outcome if found else "cannot-tell"), not run.is_prompted

    return sorted([run for run in runs if run.was_requested] or runs, key=severity)
