"""Choosing stored runs by their params, as in `model=smol135m,smol360m adaptation=zero`."""

from collections.abc import Sequence

from bt.errors import UserError
from bt.store.tracking import Store, StoredRun


def select(store: Store, filters: Sequence[str]) -> list[StoredRun]:
    """Runs that match every filter. `run=` takes run ids, or their beginnings."""
    everything = runs = store.evaluations()
    if not runs:
        raise UserError("There are no finished runs in this store. Make some with `bt run`.")
    keys = {"run", *(key for run in runs for key in run.params)}
    for condition in filters:
        key, _, listed = condition.partition("=")
        if key not in keys or not listed:
            raise UserError(
                f"Cannot filter by '{condition}'. "
                f"Write key=value with one of {', '.join(sorted(keys))}."
            )
        for value in listed.split(","):
            # A misspelt value must not quietly drop a model from a comparison or a gate.
            if not any(_matches(run, key, value) for run in everything):
                stored = {run.id[:8] if key == "run" else run.params.get(key) for run in everything}
                known = ", ".join(sorted(filter(None, stored))[:20])
                raise UserError(f"No finished run has {key}={value}. Choose from {known}.")
        runs = [run for run in runs if any(_matches(run, key, v) for v in listed.split(","))]
    if not runs:
        raise UserError(f"No finished run matches all of {' '.join(filters)}. Drop a filter.")
    return [run.readable() for run in runs]


def _matches(run: StoredRun, key: str, value: str) -> bool:
    if key == "run":
        return bool(value) and run.id.startswith(value)
    return run.params.get(key, "none").lower() == value.lower()
