"""Filters and thresholds to the gate's verdict."""

import logging
import math
import shlex
from collections.abc import Mapping, Sequence
from dataclasses import dataclass

import pandas as pd

from bt.errors import UserError
from bt.store.selection import select, telling_apart
from bt.store.tracking import Store, StoredRun
from bt.study import gate
from bt.study.matching import counterparts
from bt.trip import evaluation

log = logging.getLogger(__name__)
_MOST_LISTED = 8


@dataclass(frozen=True)
class Verdict:
    outcome: gate.Outcome
    checks: list[gate.Check]

    def __bool__(self) -> bool:
        """So that `assert api.check(...)` holds only for a pass."""
        return self.outcome == "pass"


def verdict(
    filters: Sequence[str], thresholds: Mapping[str, float], reference: Sequence[str] = ()
) -> Verdict:
    if not thresholds:
        raise UserError("There is nothing to check. Give a threshold, such as --max-sb 10.")
    for name, value in thresholds.items():
        if name not in gate.RULES or not math.isfinite(value):
            known = ", ".join(gate.RULES)
            raise UserError(f"{name}={value} is no threshold. Give a number for one of {known}.")
    if not 0 < thresholds.get("min_impact_ratio", 1) <= 1:
        raise UserError("--min-impact-ratio is a ratio above 0 and up to 1, such as 0.8.")
    if bool(reference) != bool(thresholds.keys() & gate.RELATIVE):
        raise UserError("Give --reference together with --max-sb-increase or --max-rpa-drop.")
    store = Store(create=False)
    candidates = select(store, reference) if reference else []
    runs = [run for run in select(store, filters) if run not in candidates]
    if not runs:
        raise UserError("The filters match only the reference. Choose another run to check.")
    # No relative threshold applies to decisions, so they need no reference.
    held = [run for run in runs if candidates and "attributes" not in run.params]
    references = {run.id: _reference_of(run, candidates) for run in held}
    # A reference may serve many runs, and is read once.
    used = {run.id: run for run in references.values()}
    kept = {id_: _predictions(store, run) for id_, run in used.items()}

    def predictions(run: StoredRun) -> pd.DataFrame:
        return kept[run.id] if run.id in kept else _predictions(store, run)

    checks = list(gate.check(store, runs, thresholds, references, predictions))
    return Verdict(gate.overall(checks), checks)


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


def _predictions(store: Store, run: StoredRun) -> pd.DataFrame:
    """By today's rules, even from a store in which an older release's run cannot be rebuilt."""
    try:
        run = evaluation.current(store, run)
    except (UserError, OSError):
        predictions = store.files(run).record().predictions()
        log.warning(
            "%s was analysed by an older release, and cannot be rebuilt in the store. "
            "It is checked from its stored replies.",
            run.name,
        )
        return predictions
    return store.files(run).predictions()
