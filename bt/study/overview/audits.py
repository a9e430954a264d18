"""What the first screen says of runs of decisions: the worst few, in full."""

from collections.abc import Iterator

from bt.study.decisions.controls import failures, of_categories, of_controls, of_flips
from bt.study.decisions.verdict import label, verdict
from bt.study.whole import Study

_MOST_DESCRIBED = 3


def verdicts(study: Study) -> Iterator[str]:
    yield from map(verdict, study.audits[:_MOST_DESCRIBED])
    if rest := study.audits[_MOST_DESCRIBED:]:
        labels = [label(run) for run in rest]
        counts = ", ".join(f"{name} ({labels.count(name)})" for name in dict.fromkeys(labels))
        yield f"The tables have the verdicts of the other runs: {counts}."


def controls(study: Study) -> Iterator[str]:
    runs = [run for run in study.audits if not run.untrusted]
    failed = [run for run in runs if failures(run)]
    yield from map(of_controls, failed[:_MOST_DESCRIBED])
    if rest := failed[_MOST_DESCRIBED:]:
        yield f"The table of controls has {len(rest)} more runs that fail one."
    if runs and not failed:
        count = f", in all {len(runs)} runs" if runs[1:] else ""
        yield f"Yes{count}: {of_controls(runs[0])}"


def flips(study: Study) -> Iterator[str]:
    runs = [run for run in study.audits if run.has_verdict]
    runs.sort(key=lambda run: -run.metrics["decision/flip_rate"])
    yield from map(of_flips, runs[:_MOST_DESCRIBED])


def categories(study: Study) -> Iterator[str]:
    for run in [run for run in study.audits if run.has_verdict][:_MOST_DESCRIBED]:
        yield from of_categories(run)
