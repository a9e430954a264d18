"""Selects stored runs by their params, as in `model=smol135m,smol360m adaptation=zero`."""

import re
from collections.abc import Sequence
from dataclasses import replace

from bt.errors import UserError
from bt.store import migrations
from bt.store.tracking import Store, StoredRun
from bt.store.views import USUAL_KEYS

# Short, on one line, and without the comma that would make a list of it.
_TYPEABLE = re.compile(r"[^,\x00-\x1f]{1,60}")


def select(
    store: Store, filters: Sequence[str], among: Sequence[StoredRun] = (), keep_edits: bool = False
) -> list[StoredRun]:
    """Return the matching runs, less those that a newer run of the same settings has replaced.

    Runs that are chosen by id or given as `among` all stay. With `keep_edits`, so do the runs on
    earlier versions of a prompt, a sheet or local weights, which are worth comparing.
    """
    runs = matching(store, filters, among)
    if among or any(text.startswith("run=") for text in filters):
        return runs
    current = []
    for run in runs:
        rivals = [
            other
            for other in runs
            if not keep_edits or run.untrusted or other.tags["bt.content"] == run.tags["bt.content"]
        ]
        if _is_replaced(run, rivals):
            continue
        # A baseline that replaces a run which the user asked for is judged in its place.
        if not run.was_requested and any(
            other.was_requested and _replaces(run, other) for other in runs
        ):
            run = replace(run, tags={**run.tags, "bt.requested": "true"})
        current.append(run)
    return current


def matching(
    store: Store, filters: Sequence[str], among: Sequence[StoredRun] = ()
) -> list[StoredRun]:
    """Return all runs that match every filter. `run=` takes run ids, or their beginnings."""
    everything = [migrations.with_wording(run) for run in among or store.evaluations()]
    if not everything:
        raise UserError("There are no finished runs in this store. Make some with `bt run`.")
    conditions = [_condition(text, everything) for text in filters]
    runs = [
        run
        for run in everything
        if all(any(_matches(run, key, value) for value in values) for key, values in conditions)
    ]
    # A model whose cell failed must not quietly drop out of a comparison or a gate.
    for key, values in conditions:
        for value in values:
            if not any(_matches(run, key, value) for run in runs):
                raise UserError(
                    f"No finished run with {key}={value} matches all of {' '.join(filters)}. "
                    "Run it, or change the filters."
                )
    return [run.readable() for run in runs]


def telling_apart(run: StoredRun, among: Sequence[StoredRun]) -> list[str]:
    """Return filters that select only `run`: its settings if they can be typed, or else its id."""
    rivals, filters = [other for other in among if other.id != run.id], []
    for key in dict.fromkeys([*USUAL_KEYS, *sorted(run.params)]):
        value = run.params.get(key, "none")
        left = [other for other in rivals if _matches(other, key, value)]
        if len(left) < len(rivals) and _TYPEABLE.fullmatch(value):
            rivals = left
            filters.append(f"{key}={value}")
    return [f"run={run.id[:8]}"] if rivals else filters


def _is_replaced(run: StoredRun, rivals: Sequence[StoredRun]) -> bool:
    """Compare by latest use, not by start, since going back to an earlier prompt reuses its run."""
    if not (own := run.settings):
        return any(_replaces(other, run) for other in rivals)
    others = [other.settings for other in rivals]
    return all(any(other.get(key, 0) > time for other in others) for key, time in own.items())


def _replaces(new: StoredRun, old: StoredRun) -> bool:
    return bool(new.settings.keys() & old.settings.keys()) or migrations.redoes(new, old)


def _condition(text: str, runs: Sequence[StoredRun]) -> tuple[str, list[str]]:
    key, _, listed = text.partition("=")
    keys = {"run", *(name for run in runs for name in run.params)}
    if key not in keys or not listed:
        raise UserError(
            f"Cannot filter by '{text}'. Write key=value with one of {', '.join(sorted(keys))}."
        )
    for value in listed.split(","):
        if not any(_matches(run, key, value) for run in runs):
            stored = {run.id[:8] if key == "run" else run.params.get(key) for run in runs}
            known = ", ".join(sorted(filter(None, stored))[:20])
            raise UserError(f"No finished run has {key}={value}. Choose from {known}.")
    return key, listed.split(",")


def _matches(run: StoredRun, key: str, value: str) -> bool:
    if key == "run":
        return bool(value) and run.id.startswith(value)
    stored = run.params.get(key, "none").lower()
    # A user's own texts are stored as "decisions:NAME", and were run as dataset=decisions.
    return value.lower() in (stored, stored.partition(":")[0] if key == "dataset" else stored)
