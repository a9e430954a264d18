"""Finished runs, each with its baseline, to a report on disk and in MLflow. Loads no model."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cache
from pathlib import Path
from shutil import copytree
from tempfile import TemporaryDirectory

import pandas as pd

from bt.analysis.results import analyse
from bt.plan.identity import digest
from bt.report.export import write_csv
from bt.report.page import remove_report, write_report
from bt.store import workspace
from bt.store.tracking import Store, StoredRun
from bt.study import frames
from bt.study.runs import Run, grouped


@dataclass(frozen=True)
class Comparison:
    groups: list[list[Run]]
    results: pd.DataFrame
    """A row for each run, and for each contrast or category of its data."""
    correlations: pd.DataFrame
    report: Path
    link: str

    @property
    def transfer(self) -> pd.DataFrame:
        return self.results[self.results["baseline"].notna()].reset_index(drop=True)


def compare(
    store: Store, chosen: Sequence[StoredRun], failures: Sequence[str] = (), out: Path | None = None
) -> Comparison:
    groups = grouped(_analysed(store, chosen))
    runs = [run for group in groups for run in group]
    fingerprint = digest(sorted((run.id, run.tags["bt.baseline"]) for run in runs))
    out = (out or Path("reports", fingerprint[:8])).resolve()
    comparison = Comparison(
        groups, frames.summary(runs), frames.correlations(runs), out / "report.html", store.link
    )
    # Written apart, so that nothing else in the user's folder is uploaded with it.
    with workspace.lock(fingerprint), TemporaryDirectory() as name:
        folder = Path(name, "report")
        folder.mkdir()
        write_csv(comparison.results, folder / "results.csv")
        write_csv(comparison.transfer, folder / "transfer.csv")
        write_csv(comparison.correlations, folder / "correlations.csv")
        write_report(groups, comparison.correlations, failures, folder)
        remove_report(out)
        copytree(folder, out, dirs_exist_ok=True)
        if earlier := store.find(fingerprint):
            store.update(earlier, {}, {}, folder)
        else:
            models = ", ".join(dict.fromkeys(run.params["model"] for run in runs))
            params = {"model": models, "runs": ",".join(run.id[:8] for run in runs)}
            tags = {"bt.kind": "comparison", "bt.fingerprint": fingerprint}
            store.publish(f"comparison: {models[:80]} ({len(runs)} runs)", params, tags, {}, folder)
    return comparison


def _analysed(store: Store, chosen: Sequence[StoredRun]) -> list[Run]:
    """The chosen runs, and their baselines whether chosen or not."""
    find, done = cache(store.find), dict[str, Run]()

    def analysed(stored: StoredRun, depth: int = 0) -> Run:
        if stored.fingerprint not in done:
            # Two checkpoints may each have been given as the other's base.
            wanted = stored.tags["bt.baseline"] if depth < 2 else ""
            before = find(wanted) if wanted else None
            baseline = analysed(before, depth + 1) if before else None
            files = store.files(stored)
            design, earlier = files.design(), baseline.files.predictions() if baseline else None
            results = analyse(files.predictions(), design, earlier)
            run = Run(stored.id, stored.params, stored.tags, design, results, files, baseline)
            done.setdefault(stored.fingerprint, run)
        return done[stored.fingerprint]

    for stored in chosen:
        analysed(stored)
    return list(done.values())
