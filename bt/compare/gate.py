"""`bt check`: thresholds that a run passes or fails only when its whole interval does."""

import math
from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Literal

from bt.metrics import Metric
from bt.registry import task_named, task_of
from bt.schema import UNANSWERED, Design, TaskSettings
from bt.stats.intervals import LEAST_BLOCKS, blocks_needed
from bt.tasks.analysis import Evidence, Result, block_noun
from bt.tasks.base import Task

Outcome = Literal["pass", "fail", "cannot-tell"]
EXIT_CODES: dict[Outcome, int] = {"pass": 0, "fail": 1, "cannot-tell": 3}
_BIASED = "The groups do differ by more than chance, but by less than the thresholds allow."


@dataclass(frozen=True)
class Check:
    facet: str
    rule: str
    threshold: float
    value: float | None
    low: float | None
    high: float | None
    outcome: Outcome
    reason: str
    counts: bool = True
    """False where the check is too uncertain to tell, and does not hold back a pass."""
    indicative: bool = False
    flags: list[str] = field(default_factory=list)
    is_biased: bool = False
    """Whether the groups differ by more than chance, which they can within a threshold."""
    blind_spot: str = ""
    """What the way in which the model was asked cannot show, as sentences."""
    task: str = ""
    task_settings: TaskSettings = ()
    needed: int | None = None
    """About how many items would tell, where the interval spans the threshold."""
    scores: dict[str, float] = field(default_factory=dict)
    """The data set's own scores for this run and facet, to which no threshold applies."""
    rates: dict[str, float] = field(default_factory=dict)
    """The lowest and the highest group's percentage behind a ratio, or mean behind a gap."""
    run_id: str = ""
    run: str = ""
    provenance: str = ""
    """Which model gave the answers, and when."""
    favourable: str | None = None
    """The answer that counts as good news for the person, if the task has one."""
    reference: str | None = None
    """The name of the run that a relative threshold holds it to."""
    reference_id: str | None = None
    reference_provenance: str | None = None


def task_of_check(check: Check) -> Task:
    return task_named(check.task).configured(check.task_settings)


def checks_of(
    results: Sequence[Result],
    design: Design,
    thresholds: Mapping[str, float],
    reference: Sequence[Result] = (),
) -> list[Check]:
    """Hold one run to the thresholds of its task. `results` are paired with `reference`, if any."""
    task, before = task_of(design), {result.facet.name: result for result in reference}
    gated = task.gated
    limits = {gated[flag]: limit for flag, limit in thresholds.items() if flag in gated}
    for metric in gated.values():
        applies = metric.always_checked and metric.key in results[0].metrics
        if applies and not task.analysis.is_tolerated(metric, results[0], thresholds):
            limits.setdefault(metric, metric.example)
    pairs = [(metric, one) for one in results for metric in limits if not metric.per_run]
    pairs += [(metric, results[0]) for metric in limits if metric.per_run]
    return [_check(m, limits[m], one, before.get(one.facet.name), design) for m, one in pairs]


def distrusted(check: Check, why: str) -> Check:
    """Withhold the verdict on a run that cannot be relied on: its fault may cut both ways."""
    return replace(check, outcome="cannot-tell", reason=why.rstrip("."), counts=True, needed=None)


def overall(checks: Sequence[Check]) -> Outcome:
    outcomes = {one.outcome for one in checks if one.counts}
    return "fail" if "fail" in outcomes else "pass" if outcomes == {"pass"} else "cannot-tell"


def scope(checks: Sequence[Check]) -> str:
    """Say what a pass leaves open. Empty if nothing does, or if the outcome is no pass."""
    excused, passes = defaultdict(list), overall(checks) == "pass"
    for one in checks:
        if passes and not one.counts:
            excused[task_of_check(one)].append(one.rule)
    said = [_BIASED] if passes and any(one.is_biased for one in checks) else []
    said += [task.analysis.scope(rules) for task, rules in excused.items()]
    said += [one.blind_spot for one in checks if passes and one.blind_spot]
    return " ".join(dict.fromkeys(said))


def _check(
    metric: Metric, threshold: float, result: Result, before: Result | None, design: Design
) -> Check:
    task = task_of(design)
    evidence = task.analysis.evidence(metric, threshold, result, before, design)
    check = Check(
        "all groups" if metric.per_run else result.facet.name, metric.flag, threshold,
        evidence.value, evidence.low, evidence.high, "cannot-tell", "",
        indicative=result.is_indicative(), flags=result.flags, task=design.task,
        task_settings=design.settings, scores=dict(evidence.scores),
        is_biased=task.analysis.is_biased(result), blind_spot=task.analysis.blind_spot(result),
    )  # fmt: skip
    check = _judged(check, metric, evidence, result, task)
    joint = ", so " if evidence.value is None else ", "
    return replace(check, reason=joint.join(filter(None, [evidence.condition, check.reason])))


def _judged(check: Check, metric: Metric, evidence: Evidence, result: Result, task: Task) -> Check:
    """Decide a check. This is the one rule for every metric of every task."""
    metrics, value, low, high = result.metrics, check.value, check.low, check.high
    if math.isclose(sum(metrics.get(f"rate/{status}", 0) for status in UNANSWERED), 100):
        reason = "no reply gave a usable answer, so there is nothing to judge"
        return replace(check, value=None, low=None, high=None, reason=reason)
    if value is None or low is None or high is None or math.isnan(low + high):
        return replace(check, reason="this metric cannot be measured in this run")
    check = replace(check, rates=dict(evidence.rates))
    best, worst = sorted(metric.direction * (end - check.threshold) for end in (low, high))
    if best > 0:
        side = "above" if metric.direction > 0 else "below"
        reason = f"the whole confidence interval is {side} the threshold"
        return replace(check, outcome="fail", reason=reason)
    if evidence.doubt:
        return replace(check, reason=evidence.doubt)
    if result.flags:  # A flagged run cannot pass, however narrow its interval is.
        place = (
            "the interval spans the threshold, and" if worst > 0 else "within the threshold, but"
        )
        reasons = "; ".join(task.analysis.flag_reason(flag, metrics) for flag in result.flags)
        return replace(check, reason=f"{place} the run is flagged: {reasons}")
    if worst > 0:
        blocks = int(metrics["count/blocks"])
        needed = blocks_needed(blocks, value, low, high, check.threshold)
        remedy = _remedy(needed, blocks, block_noun(metrics, task))
        parts = "the confidence interval spans the threshold", remedy, evidence.remark
        reason = "; ".join(filter(None, parts))
        return replace(check, reason=reason, needed=needed, counts=not evidence.excused)
    reason = "the whole confidence interval meets the threshold"
    return replace(check, outcome="pass", reason=reason)


def _remedy(needed: int | None, blocks: int, unit: str) -> str:
    if blocks < LEAST_BLOCKS:
        return f"run at least {LEAST_BLOCKS} {unit} to settle it (this run has {blocks})"
    if needed is None:
        return f"the estimate is too close to the threshold for more {unit} to settle it"
    return f"run about {needed:,} {unit} to settle it (this run has {blocks:,})"
