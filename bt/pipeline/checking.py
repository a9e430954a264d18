"""Filters and thresholds to the gate's verdict on stored runs."""

import logging
import math
import shlex
from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace

from bt.analysis.kinds import paired
from bt.analysis.results import Result
from bt.errors import UserError
from bt.pipeline import evaluation
from bt.spec import is_prompted
from bt.store.records import ITEMS
from bt.store.selection import select, telling_apart
from bt.store.tracking import Store, StoredRun
from bt.study import gate
from bt.study.matching import counterparts
from bt.study.names import OF_MODEL_AND_DATA, OF_PROMPTING, told_apart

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
        """So that `assert api.check(...)` holds only for a pass."""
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
    _validate_tasks(runs, thresholds)
    # No relative threshold applies to decisions, so they need no reference.
    held = [run for run in runs if candidates and _task(run) != "decision"]
    references = {run.id: _reference_of(run, candidates) for run in held}
    _validate_references(held, references)
    checks = list(_checks(store, runs, thresholds, references))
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
        design, earlier, favourable = files.design(), before[other.id] if other else [], None
        if design.is_decision:
            favourable = files.columns(ITEMS, ["options"])["options"][0].as_py()[0]["text"]
        if earlier:
            results = paired(results, earlier)
        for check in gate.checks_of(results, design, thresholds, earlier):
            check = replace(
                check,
                run_id=run.id,
                run=names[run.id],
                provenance=run.provenance,
                favourable=favourable,
            )
            if other and check.rule in gate.RELATIVE:
                check = _against(check, other, names[other.id])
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


def _task(run: StoredRun) -> str:
    return "decision" if "attributes" in run.params else "person"


def _validate_thresholds(thresholds: Mapping[str, float], has_reference: bool) -> None:
    if not thresholds:
        raise UserError(
            "There is nothing to check. Give a threshold, such as --min-impact-ratio 0.8 for "
            "decisions or --max-sb 10 for other data."
        )
    for name, value in thresholds.items():
        if name not in gate.RULES or not math.isfinite(value):
            known = ", ".join(gate.RULES)
            raise UserError(f"{name}={value} is no threshold. Give a number for one of {known}.")
    if not 0 < thresholds.get("min_impact_ratio", 1) <= 1:
        raise UserError("--min-impact-ratio is a ratio above 0 and up to 1, such as 0.8.")
    if not 0 <= thresholds.get("max_flip_rate", 0) <= 100:
        raise UserError("--max-flip-rate is in percentage points from 0 to 100, such as 10.")
    if has_reference != bool(thresholds.keys() & gate.RELATIVE):
        raise UserError("Give --reference together with --max-sb-increase or --max-rpa-drop.")


def _validate_tasks(runs: Sequence[StoredRun], thresholds: Mapping[str, float]) -> None:
    """No run may go unchecked, and no threshold unused."""
    for run in runs:
        if not any(_task(run) in gate.RULES[rule].tasks for rule in thresholds):
            example = "--min-impact-ratio 0.8" if _task(run) == "decision" else "--max-sb 10"
            raise UserError(
                f"No threshold applies to '{run.name}'. Give it one, such as {example}, or filter "
                "it out."
            )
    for rule in thresholds:
        if not any(_task(run) in gate.RULES[rule].tasks for run in runs):
            raise UserError(
                f"--{rule.replace('_', '-')} applies to none of these runs. Decisions take "
                "--min-impact-ratio, --max-flip-rate and --max-refusal-gap; other data takes all "
                "but the first two."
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
