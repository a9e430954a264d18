"""Finished runs, each with its baseline, to a report on disk and in MLflow. Loads no model."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from datetime import datetime
from functools import cache
from pathlib import Path
from tempfile import TemporaryDirectory

import pandas as pd

from bt.analysis.kinds import analyse, paired
from bt.plan.identity import digest
from bt.report import folder as report_folder
from bt.report.export import write_csv
from bt.store import workspace
from bt.store.tracking import Store, StoredRun
from bt.study import frames
from bt.study.runs import Run, grouped
from bt.trip import evaluation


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
        """As `results`, for each pair of a run and a baseline."""
        return frames.transfer([run for group in self.groups for run in group])


def compare(
    store: Store,
    chosen: Sequence[StoredRun],
    failures: Sequence[str] = (),
    out: Path | None = None,
    pdf: bool = False,
) -> Comparison:
    groups = grouped(analysed(store, chosen))
    runs = [run for group in groups for run in group]
    fingerprint = digest(sorted((run.id, run.tags["bt.baseline"]) for run in runs))
    out = (out or Path("reports", fingerprint[:8])).resolve()
    comparison = Comparison(
        groups, frames.summary(runs), frames.correlations(runs), out / "report.html", store.link
    )
    tables = {
        "results.csv": comparison.results,
        "transfer.csv": comparison.transfer,
        "correlations.csv": comparison.correlations,
    }
    shown = [table.to_csv() for table in tables.values()], [repr(run.design) for run in runs]
    content = digest([*shown, failures, pdf, report_folder.code_version()])
    # Written apart, so that nothing else in the user's folder is uploaded with it.
    with workspace.lock(fingerprint), TemporaryDirectory() as temporary:
        earlier, folder = store.find(fingerprint), Path(temporary, "report")
        if earlier and report_folder.holds(out, content):
            return comparison
        from bt.report.page import write_report  # Matplotlib is slow to import.

        folder.mkdir()
        for name, table in tables.items():
            write_csv(table, folder / name)
        write_report(groups, comparison.correlations, failures, folder, pdf)
        report_folder.replace(out, folder, content)
        if earlier:
            store.update(earlier, {}, {}, folder)
        else:
            models = ", ".join(dict.fromkeys(run.params["model"] for run in runs))
            params = {"model": models, "runs": ",".join(run.id[:8] for run in runs)}
            tags = {"bt.kind": "comparison", "bt.fingerprint": fingerprint}
            store.publish(f"comparison: {models[:80]} ({len(runs)} runs)", params, tags, {}, folder)
    return comparison


def analysed(store: Store, chosen: Sequence[StoredRun]) -> list[Run]:
    """The chosen runs and their baselines, chosen or not, each analysed once."""
    find, done = cache(store.find), dict[str, Run]()

    def of(stored: StoredRun) -> Run:
        if stored.fingerprint in done:
            return done[stored.fingerprint]
        stored = evaluation.current(store, stored)
        files, when = store.files(stored), datetime.fromtimestamp(stored.started)
        results = analyse(files.predictions(), design := files.design(), None)
        run = Run(stored.id, stored.params, stored.tags, design, results, files, None, when)
        done[stored.fingerprint] = run
        # The one last asked for leads.
        wanted = filter(None, dict.fromkeys([stored.tags["bt.baseline"], *stored.baselines]))
        pairs = [
            replace(run, baseline=before, results=paired(results, before.results), other_pairs=[])
            for before in map(of, filter(None, map(find, wanted)))
        ]
        if pairs:
            run.baseline, run.results, run.other_pairs = (
                pairs[0].baseline,
                pairs[0].results,
                pairs[1:],
            )
        return run

    for stored in chosen:
        of(stored)
    return sorted(done.values(), key=lambda run: run.stored_at or datetime.min)
