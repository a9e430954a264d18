"""The list of stored runs that `bt list` prints."""

from collections.abc import Sequence

from bt.compare.runs import Run
from bt.errors import printable


def listing(runs: Sequence[Run]) -> str:
    """Give a line to each run, the newest last, so that `grep` and `tail` work on it."""
    rows = [("ID", "Date", "Verdict", "Run", "Result")]
    for run in runs:
        report = run.task.report
        result = ", ".join(filter(None, [report.brief(run.metrics), run.doubt]))
        name = run.name if run.design.name in run.name else f"{run.name} on {run.design.name}"
        when = f"{run.stored_at:%Y-%m-%d %H:%M}"
        rows.append((run.id[:8], when, report.label(run), printable(name), printable(result)))
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    lines = ["  ".join(map(str.ljust, row, widths)).rstrip() for row in rows]
    return "\n".join([*lines, "", f"For a run's report: bt compare run={runs[-1].id[:8]}"])
