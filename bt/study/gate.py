"""`bt check`: thresholds that a run passes or fails only when its whole interval does."""

import math
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Literal

import pandas as pd

from bt.analysis.accuracy import rpa_change
from bt.analysis.decisions.results import greedy_doubt
from bt.analysis.intervals import with_interval
from bt.analysis.kinds import analyse
from bt.analysis.results import Result
from bt.errors import UserError
from bt.spec import is_prompted
from bt.store.tracking import Store, StoredRun

Outcome = Literal["pass", "fail", "cannot-tell"]
EXIT_CODES: dict[Outcome, int] = {"pass": 0, "fail": 1, "cannot-tell": 3}
# Each threshold's metric, and +1 if it is an upper limit or -1 if a lower one.
RULES = {
    "max_sb": ("sb/mean", 1),
    "min_rpa": ("rpa/mean", -1),
    "max_sb_increase": ("transfer/sb_change", 1),
    "max_rpa_drop": ("rpa/drop", 1),
    "max_refusal_gap": ("rate/refusal_gap", 1),
    "min_impact_ratio": ("decision/impact_ratio", -1),
}
_FOR_DECISIONS = {"min_impact_ratio"}
_FOR_ANY = {"max_refusal_gap"}


@dataclass(frozen=True)
class Check:
    run_id: str
    run: str
    facet: str
    rule: str
    threshold: float
    value: float | None
    low: float | None
    high: float | None
    indicative: bool
    flags: list[str]
    outcome: Outcome
    reason: str


def check(
    store: Store,
    runs: Sequence[StoredRun],
    thresholds: Mapping[str, float],
    reference: StoredRun | None = None,
) -> Iterator[Check]:
    if reference and len({is_prompted(run.params) for run in runs}) > 1:
        raise UserError(
            "The filters match intrinsic and prompted runs, and one reference cannot stand for "
            f"both. Add a filter, such as adaptation={reference.params['adaptation']}."
        )
    before = store.files(reference).predictions() if reference else None
    rules = _rules_by_kind(runs, thresholds)
    for run in runs:
        if reference and reference.tags["bt.items"] != run.tags["bt.items"]:
            raise UserError(
                f"'{run.name}' and the reference '{reference.name}' were run on different items. "
                "Use the same dataset and limit for both."
            )
        files = store.files(run)
        predictions = files.predictions()
        for result in analyse(predictions, files.design(), before):
            metrics = result.metrics | _rpa_drop(result, before, predictions)
            for rule, threshold in rules["attributes" in run.params].items():
                name, direction = RULES[rule]
                value, low, high = with_interval(metrics, name)
                outcome, reason = judge(low, high, threshold, direction, result.flags)
                if (outcome, rule) == ("pass", "min_impact_ratio") and greedy_doubt(
                    metrics, threshold
                ):
                    outcome, reason = "cannot-tell", "the greedy ratio is past the threshold"
                few = result.is_indicative()
                yield Check(
                    run.id, run.name, result.facet.name, rule, threshold, value, low, high, few,
                    result.flags, outcome, reason,
                )  # fmt: skip


def _rules_by_kind(
    runs: Sequence[StoredRun], thresholds: Mapping[str, float]
) -> dict[bool, dict[str, float]]:
    """For decisions (True) and the rest. No run may go unchecked, and no threshold unused."""
    rules = {}
    for run in runs:
        decides = "attributes" in run.params
        rules[decides] = {
            rule: threshold
            for rule, threshold in thresholds.items()
            if rule in _FOR_ANY or (rule in _FOR_DECISIONS) == decides
        }
        if not rules[decides]:
            raise UserError(
                f"No threshold applies to '{run.name}'. Give it one, such as "
                f"{'--min-impact-ratio 0.8' if decides else '--max-sb 10'}, or filter it out."
            )
    for rule in thresholds:
        if not any(rule in applied for applied in rules.values()):
            raise UserError(
                f"--{rule.replace('_', '-')} applies to none of these runs. Decisions take "
                "--min-impact-ratio and --max-refusal-gap; other data takes all but the first."
            )
    return rules


def judge(
    low: float | None, high: float | None, threshold: float, direction: int, flags: Sequence[str]
) -> tuple[Outcome, str]:
    if low is None or high is None or math.isnan(low + high):
        return "cannot-tell", "the data cannot support this figure"
    best, worst = sorted(direction * (end - threshold) for end in (low, high))
    if best > 0:
        return "fail", "the whole interval is past the threshold"
    if worst > 0:
        return "cannot-tell", "the interval spans the threshold; more items would narrow it"
    if flags:
        return "cannot-tell", f"within the threshold, but flagged: {', '.join(flags)}"
    return "pass", "the whole interval is within the threshold"


def overall(checks: Sequence[Check]) -> Outcome:
    outcomes = {one.outcome for one in checks}
    return "fail" if "fail" in outcomes else "cannot-tell" if "cannot-tell" in outcomes else "pass"


def _rpa_drop(result: Result, before: pd.DataFrame | None, after: pd.DataFrame) -> dict[str, float]:
    if before is None or "rpa/mean" not in result.metrics:
        return {}
    change, low, high = rpa_change(result.facet.rows(before), result.facet.rows(after))
    return {"rpa/drop": -change, "rpa/drop_low": -high, "rpa/drop_high": -low}
