"""Filters and thresholds to the gate's verdict."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass

from bt.errors import UserError
from bt.store.selection import select
from bt.store.tracking import Store, StoredRun
from bt.study import gate
from bt.trip import evaluation

_RELATIVE = {"max_sb_increase", "max_rpa_drop"}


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
    if bool(reference) != bool(thresholds.keys() & _RELATIVE):
        raise UserError("Give --reference together with --max-sb-increase or --max-rpa-drop.")
    store = Store(create=False)
    before = evaluation.current(store, _only(select(store, reference))) if reference else None
    runs = [run for run in select(store, filters) if not before or run.id != before.id]
    if not runs:
        raise UserError("The filters match only the reference. Choose another run to check.")
    runs = [evaluation.current(store, run) for run in runs]
    checks = list(gate.check(store, runs, thresholds, before))
    return Verdict(gate.overall(checks), checks)


def _only(runs: list[StoredRun]) -> StoredRun:
    if len(runs) > 1:
        listed = "; ".join(f"run={run.id[:8]} is {run.name}" for run in runs[:5])
        raise UserError(f"--reference matches {len(runs)} runs. Choose one: {listed}.")
    return runs[0]
