"""`bt check --record`: gathers the runs behind a verdict, and the commands that repeat them."""

import shlex
from collections.abc import Mapping, Sequence
from pathlib import Path

from bt.compare.gate import Check
from bt.errors import UserError
from bt.pipeline.comparison import analysed
from bt.registry import gated_metrics
from bt.report import record
from bt.store.selection import select, telling_apart
from bt.store.tracking import Store, StoredRun


def check_destination(path: Path) -> None:
    if path.suffix.lower() not in record.FORMATS:
        raise UserError(
            f"A record is written as HTML or Markdown, and {path} is neither. Use --record "
            f"{path.stem or 'audit'}.html; for a PDF, print that page from a browser."
        )


def write_record(checks: Sequence[Check], thresholds: Mapping[str, float], path: Path) -> None:
    store = Store(create=False)
    stored, current = {run.id: run for run in store.evaluations()}, select(store, [])
    checked = [stored[id_] for id_ in dict.fromkeys(one.run_id for one in checks)]
    runs, entries = {run.id: run for run in analysed(store, checked)}, []
    for run in checked:
        own = [one for one in checks if one.run_id == run.id]
        other = next((stored[one.reference_id] for one in own if one.reference_id), None)
        words = ["bt", "check", *_filters(run, current)]
        for rule in (rule for rule in thresholds if any(one.rule == rule for one in own)):
            words += [gated_metrics()[rule].option, f"{thresholds[rule]:.12g}"]
        if other:
            words += ["--reference", *_filters(other, current)]
        asked = [one.tags.get("bt.repeat", "") for one in (other, run) if one]
        gate = shlex.join([*words, "--record", path.name])
        entries.append(record.Entry(runs[run.id], own, [*asked, gate] if all(asked) else []))
    record.write(entries, path)


def _filters(run: StoredRun, current: Sequence[StoredRun]) -> list[str]:
    """Select the run by its settings, since running it again may give it another id."""
    others = [one for one in current if not one.settings.keys() & run.settings.keys()]
    named = [f"{key}={run.params[key]}" for key in ("model", "dataset", "adaptation")]
    return list(dict.fromkeys([*(f for f in named if "," not in f), *telling_apart(run, others)]))
