"""Filters and thresholds to the gate's verdict on stored runs."""

import logging
import math
import shlex
from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace

from bt.compare import gate
from bt.compare.matching import OF_MODEL_AND_DATA, OF_PROMPTING, counterparts, told_apart
from bt.errors import UserError
from bt.pipeline import comparison, evaluation, unfinished
from bt.registry import all_tasks, gated_metrics, task_of
from bt.spec import is_prompted
from bt.store.selection import select, telling_apart
from bt.store.tracking import Store, StoredRun
from bt.tasks.analysis import Result
from bt.tasks.base import Task

log = logging.getLogger(__name__)
_MOST_LISTED = 8
# The gate's output is published in CI, so it never names a run by the words of its prompts.
_TEXTS = {"instruction", "system", "template", "begun_reply", "opening", "follow_up", "extra_body"}


@dataclass(frozen=True)
class Verdict:
    outcome: gate.Outcome
    checks: list[gate.Check]
    scope: str = ""
    """What a pass does not cover, as a sentence."""

    def __bool__(self) -> bool:
        """Let `assert api.check(...)` hold only for a pass."""
        return self.outcome == "pass"


def verdict(
    filters: Sequence[str], thresholds: Mapping[str, float], reference: Sequence[str] = ()
) -> Verdict:
    _validate_thresholds(thresholds, bool(reference))
    store = Store(create=False)
    candidates = select(store, reference) if reference else []
    runs = _requested([run for run in select(store, filters) if run not in candidates], filters)
    if not runs:
        raise UserError("The filters match only the reference. Choose another run to check.")
    tasks = {run.id: task_of(store.files(run).design()) for run in runs}
    _validate_tasks(runs, tasks, thresholds)
    # A task that has no relative threshold needs no reference.
    held = [r for r in runs if candidates and any(m.relative for m in tasks[r.id].metrics)]
    references = {run.id: _reference_of(run, candidates) for run in held}
    _validate_references(held, references)
    everything = store.evaluations()
    outdated = {
        run.id: unfinished.why_outdated(run, everything)
        for chosen, given in ((runs, filters), (references.values(), reference))
        for run in chosen
        if not any(text.startswith("run=") for text in given)
    }
    checks = [_if_current(one, outdated) for one in _checks(store, runs, thresholds, references)]
    return Verdict(gate.overall(checks), checks, gate.scope(checks))


def _checks(
    store: Store,
    runs: Sequence[StoredRun],
    thresholds: Mapping[str, float],
    references: Mapping[str, StoredRun],
) -> Iterator[gate.Check]:
    names = _names([*runs, *references.values()])
    # A reference may serve many runs, and is read once.
    used = {run.id: run for run in references.values()}
    before = {id_: _results(store, run) for id_, run in used.items()}
    for run in runs:
        files, other, results = store.files(run), references.get(run.id), _results(store, run)
        design, earlier = files.design(), before[other.id] if other else []
        task, favourable = task_of(design), files.favourable_answer() or None
        if earlier:
            results = task.analysis.paired(results, earlier)
        objection = comparison.objection_to_tuning(store, run)
        for check in gate.checks_of(results, design, thresholds, earlier):
            check = replace(
                check,
                run_id=run.id,
                run=names[run.id],
                provenance=run.provenance,
                favourable=favourable,
            )
            if other and task.gated[check.rule].relative:
                check = _against(check, other, names[other.id])
            if objection and check.outcome == "pass":
                check = gate.distrusted(check, f"tuning has harmed this model: {objection}")
            if run.untrusted:
                check = gate.distrusted(check, f"this run cannot be relied on. {run.untrusted}")
            yield check


def _against(check: gate.Check, other: StoredRun, name: str) -> gate.Check:
    check = replace(
        check, reference=name, reference_id=other.id, reference_provenance=other.provenance
    )
    if other.untrusted:
        return gate.distrusted(check, f"the reference cannot be relied on. {other.untrusted}")
    return check


def _if_current(check: gate.Check, outdated: Mapping[str, str]) -> gate.Check:
    if why := outdated.get(check.run_id):
        return gate.distrusted(check, why)
    if why := outdated.get(check.reference_id or ""):
        return gate.distrusted(check, f"the reference is out of date: {why}")
    return check


def _requested(runs: list[StoredRun], filters: Sequence[str]) -> list[StoredRun]:
    """Leave out the baselines that nobody asked for, unless the filters now do."""
    if any(text.startswith(("run=", "adaptation=")) for text in filters):
        return runs
    requested = [run for run in runs if run.was_requested]
    # A model that a filter names must not drop out of the gate for having only a baseline.
    named = any(text.startswith("model=") for text in filters)
    models = {run.params["model"] for run in requested}
    alone = [run for run in runs if named and run.params["model"] not in models]
    return requested + alone or runs


def _validate_thresholds(thresholds: Mapping[str, float], has_reference: bool) -> None:
    known = gated_metrics()
    if not thresholds:
        examples = " or ".join(task.headline.usage for task in all_tasks() if task.headline.flag)
        raise UserError(f"There is nothing to check. Give a threshold, such as {examples}.")
    for name, value in thresholds.items():
        if name not in known or not math.isfinite(value):
            names = ", ".join(known)
            raise UserError(f"{name}={value} is no threshold. Give a number for one of {names}.")
        if not (one := known[name]).unit.accepts(value):
            raise UserError(f"{one.option} is {one.unit.description}, such as {one.example:g}.")
    if has_reference != any(known[name].relative for name in thresholds):
        options = " or ".join(metric.option for metric in known.values() if metric.relative)
        raise UserError(f"Give --reference together with {options}.")


def _validate_tasks(
    runs: Sequence[StoredRun], tasks: Mapping[str, Task], thresholds: Mapping[str, float]
) -> None:
    """Let no run go unchecked, and no threshold unused."""
    for run in runs:
        if not (gated := tasks[run.id].gated).keys() & thresholds.keys():
            remedies = (f"Give it one, such as {m.usage}, or filter it out" for m in gated.values())
            remedy = next(remedies, "Filter it out")
            raise UserError(f"No threshold applies to '{run.name}'. {remedy}.")
        for flag in gated.keys() & thresholds.keys():
            if not (one := gated[flag]).unit.accepts(thresholds[flag]):
                raise UserError(
                    f"For '{run.name}', {one.option} is {one.unit.description}, such as "
                    f"{one.example:g}."
                )
    usable = {flag: metric for task in tasks.values() for flag, metric in task.gated.items()}
    for flag in thresholds:
        if flag not in usable:
            raise UserError(
                f"{gated_metrics()[flag].option} applies to none of these runs. They take "
                f"{', '.join(metric.option for metric in usable.values())}."
            )


def _validate_references(runs: Sequence[StoredRun], references: Mapping[str, StoredRun]) -> None:
    prompted: dict[str, bool] = {}
    for run in runs:
        other = references[run.id]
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


def _reference_of(run: StoredRun, candidates: Sequence[StoredRun]) -> StoredRun:
    if len(candidates) == 1:
        return candidates[0]
    fitting = [candidates[at] for at in counterparts(run.params, [c.params for c in candidates])]
    if len(fitting) == 1:
        return fitting[0]
    choices = fitting or candidates
    listed = [shlex.join(telling_apart(one, choices)) for one in choices[:_MOST_LISTED]]
    if more := len(choices[_MOST_LISTED:]):
        listed.append(f"and {more} more")
    raise UserError(
        f"--reference matches {len(candidates)} runs, and {len(fitting) or 'none'} of them have "
        f"the other settings of '{run.name}'. Choose one by adding to --reference: "
        f"{'  or  '.join(listed)}"
    )


def _names(runs: Sequence[StoredRun]) -> dict[str, str]:
    """Name each run, by id. Equal names get the settings that differ, or failing those the id."""
    names, runs = {}, list({run.id: run for run in runs}.values())
    keys = [key for key in OF_MODEL_AND_DATA + OF_PROMPTING if key not in _TEXTS]
    for run in runs:
        rivals = [other.params for other in runs if other.name == run.name]
        names[run.id] = told_apart(run.name, run.params, rivals, keys)
    uses = Counter(names.values())
    return {
        id_: name if uses[name] == 1 else f"{name} (run={id_[:8]})" for id_, name in names.items()
    }


def _results(store: Store, run: StoredRun) -> list[Result]:
    """Analyse by today's rules, even where an older release's run cannot be rebuilt."""
    try:
        run = evaluation.current(store, run)
    except (UserError, OSError):
        log.warning(
            "%s was analysed by an older release, and cannot be rebuilt in the store. "
            "It is checked from its stored replies.",
            run.name,
        )
    return evaluation.own_results(store, run, store.files(run).design())
