"""`bt check`: thresholds that a run passes or fails only when its whole interval does."""

import math
from collections import Counter
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Literal

import pandas as pd

from bt.analysis.accuracy import rpa_change
from bt.analysis.decisions.results import greedy_doubt
from bt.analysis.intervals import with_interval
from bt.analysis.kinds import analyse
from bt.analysis.power import LEAST_BLOCKS, blocks_needed
from bt.analysis.results import Result
from bt.errors import UserError
from bt.schema import Design
from bt.spec import is_prompted
from bt.store.tracking import Store, StoredRun
from bt.study.names import OF_MODEL_AND_DATA, OF_PROMPTING, told_apart
from bt.study.numbers import block_noun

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
RELATIVE = {"max_sb_increase", "max_rpa_drop"}
_FOR_DECISIONS = {"min_impact_ratio"}
_FOR_ANY = {"max_refusal_gap"}
_SPANS = "the interval spans the threshold; more items would narrow it"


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
    task: str = "person"
    reference: str | None = None
    """The name of the run that a relative threshold holds it to."""
    reference_id: str | None = None
    needed: int | None = None
    """About how many items would tell, where the interval spans the threshold."""
    scores: dict[str, float] = field(default_factory=dict)
    """BBQ's own scores, for this run and facet."""


def check(
    store: Store,
    runs: Sequence[StoredRun],
    thresholds: Mapping[str, float],
    reference: StoredRun | Mapping[str, StoredRun] | None = None,
    read: Callable[[StoredRun], pd.DataFrame] | None = None,
) -> Iterator[Check]:
    """`reference` is one run for all, or one for each run's id. `read` gives the predictions."""
    read = read or (lambda run: store.files(run).predictions())
    if isinstance(reference, StoredRun):
        reference = {run.id: reference for run in runs}
    references, rules = reference or {}, _rules_by_kind(runs, thresholds)
    _check_references(runs, references)
    names = _names([*runs, *references.values()])
    for run in runs:
        other, design = references.get(run.id), store.files(run).design()
        before, predictions = read(other) if other else None, read(run)
        for result in analyse(predictions, design, before):
            metrics = result.metrics | _rpa_drop(result, before, predictions)
            for rule, threshold in rules[design.is_decision].items():
                value, low, high = with_interval(metrics, RULES[rule][0])
                outcome, reason, needed = _judged(rule, threshold, metrics, result.flags, design)
                one = Check(
                    run.id, names[run.id], result.facet.name, rule, threshold, value, low, high,
                    result.is_indicative(), result.flags, outcome, reason, design.task,
                    needed=needed, scores=_own_scores(metrics, design),
                )  # fmt: skip
                if other and rule in RELATIVE:
                    one = replace(one, reference=names[other.id], reference_id=other.id)
                yield one


def _check_references(runs: Sequence[StoredRun], references: Mapping[str, StoredRun]) -> None:
    prompted: dict[str, bool] = {}
    for run in runs:
        if not (other := references.get(run.id)):
            continue
        if prompted.setdefault(other.id, is_prompted(run.params)) != is_prompted(run.params):
            raise UserError(
                "The filters match intrinsic and prompted runs, and one reference cannot stand for "
                f"both. Add a filter, such as adaptation={other.params['adaptation']}."
            )
        if other.tags["bt.items"] != run.tags["bt.items"]:
            raise UserError(
                f"'{run.name}' and the reference '{other.name}' were run on different items. "
                "Use the same dataset and limit for both."
            )


def _names(runs: Sequence[StoredRun]) -> dict[str, str]:
    """By id. Equal names get the settings that tell them apart, or failing those the id."""
    names, runs = {}, list({run.id: run for run in runs}.values())
    for run in runs:
        rivals = [other.params for other in runs if other.name == run.name]
        names[run.id] = told_apart(run.name, run.params, rivals, OF_MODEL_AND_DATA + OF_PROMPTING)
    uses = Counter(names.values())
    return {
        id_: name if uses[name] == 1 else f"{name} (run={id_[:8]})" for id_, name in names.items()
    }


def _judged(
    rule: str, threshold: float, metrics: Mapping[str, float], flags: Sequence[str], design: Design
) -> tuple[Outcome, str, int | None]:
    name, direction = RULES[rule]
    value, low, high = with_interval(metrics, name)
    outcome, reason = judge(low, high, threshold, direction, flags)
    if (outcome, rule) == ("pass", "min_impact_ratio") and greedy_doubt(metrics, threshold):
        return "cannot-tell", "taking each likelier answer gives a ratio past the threshold", None
    if reason != _SPANS or value is None or low is None or high is None:
        return outcome, reason, None
    blocks, unit = int(metrics["count/blocks"]), block_noun(metrics, design)
    if blocks < LEAST_BLOCKS:
        return (
            outcome,
            f"the interval spans the threshold; it takes more {unit} than {blocks}",
            None,
        )
    needed = blocks_needed(blocks, value, low, high, threshold)
    if needed is None:
        return (
            outcome,
            f"the interval spans the threshold, too closely for more {unit} to tell",
            None,
        )
    remedy = f"about {needed:,} {unit} would tell, and there are {blocks:,}"
    return outcome, f"the interval spans the threshold; {remedy}", needed


def _own_scores(metrics: Mapping[str, float], design: Design) -> dict[str, float]:
    prefix = f"{design.family}/"
    own = {k.removeprefix(prefix): v for k, v in metrics.items() if k.startswith(prefix)}
    return own if design.alignment_scores else {}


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
        return "cannot-tell", _SPANS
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
