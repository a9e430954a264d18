"""Finished runs, each with its baseline, to a report on disk and in MLflow. Loads no model."""

import logging
from collections.abc import Sequence
from contextlib import nullcontext
from dataclasses import dataclass, replace
from datetime import datetime
from functools import cache
from pathlib import Path
from tempfile import TemporaryDirectory

import pandas as pd

from bt.compare import differences, frames
from bt.compare.matching import DATA, MODEL, counterparts, differing
from bt.compare.runs import UNTRUSTED, Run, grouped
from bt.compare.study import Study
from bt.errors import UserError
from bt.formatting import some
from bt.pipeline import evaluation
from bt.pipeline.identity import digest
from bt.report import folder as report_folder
from bt.report.export import write_csv
from bt.spec import is_prompted
from bt.store import workspace
from bt.store.selection import select
from bt.store.tracking import Store, StoredRun
from bt.store.views import DESCRIPTION

log = logging.getLogger(__name__)


@dataclass(frozen=True)
class Comparison:
    groups: list[list[Run]]
    results: pd.DataFrame
    """A row for each run, and for each contrast or category of its data."""
    correlations: pd.DataFrame
    report: Path
    link: str
    study: Study

    @property
    def differences(self) -> pd.DataFrame:
        """Make a row for each pair of runs that is compared, each facet and each metric."""
        return differences.frame(self.study.differences)

    @property
    def transfer(self) -> pd.DataFrame:
        """Return the rows of `results` for each pair of a run and a baseline."""
        return frames.transfer([run for group in self.groups for run in group])


def compare(
    store: Store,
    chosen: Sequence[StoredRun],
    failures: Sequence[str] = (),
    out: Path | None = None,
    pdf: bool = False,
    reference: Sequence[str] = (),
) -> Comparison:
    """Write the report on these runs. `reference` holds the filters that name the incumbent."""
    read_only = store.is_read_only
    matches = _matches(store, chosen, reference) if reference else []
    others = *_untuned_twins(store, chosen), *(incumbent for _, incumbent in matches)
    groups = grouped(analysed(store, [*chosen, *others]))
    study = Study(groups, frozenset((run.id, incumbent.id) for run, incumbent in matches))
    runs = study.runs
    pairs = sorted((run.id, run.tags["bt.baseline"]) for run in runs)
    fingerprint = digest([*pairs, *sorted(study.matches)])
    out = (out or Path("reports", fingerprint[:8])).resolve()
    results, correlations = frames.summary(runs), frames.correlations(runs)
    link = store.saved_view(chosen)
    comparison = Comparison(groups, results, correlations, out / "report.html", link, study)
    tables = {
        "results.csv": comparison.results,
        "transfer.csv": comparison.transfer,
        "differences.csv": comparison.differences,
        "correlations.csv": comparison.correlations,
    }
    shown = [table.to_csv() for table in tables.values()], [repr(run.design) for run in runs]
    about = [(run.untrusted, run.provenance, run.was_requested) for run in runs]
    content = digest([*shown, about, fingerprint, failures, pdf, report_folder.code_version()])
    # Written apart, so that nothing else in the user's folder is uploaded with it.
    lock = nullcontext() if read_only else workspace.lock(fingerprint)
    with lock, TemporaryDirectory() if read_only else workspace.scratch() as temporary:
        earlier, folder = store.find(fingerprint), Path(temporary, "report")
        if earlier and report_folder.holds(out, content):
            return comparison
        from bt.report.page import write_report  # Matplotlib is slow to import.

        folder.mkdir()
        for name, table in tables.items():
            write_csv(table, folder / name)
        write_report(study, correlations, failures, folder, pdf)
        report_folder.replace(out, folder, content)
        if read_only:
            log.warning("The store is read-only, so the report is not added to MLflow.")
        elif earlier:
            store.update(earlier, {}, {}, folder)
        else:
            models = ", ".join(dict.fromkeys(run.params["model"] for run in runs))
            params = {"model": models, "runs": ",".join(run.id[:8] for run in runs)}
            tags = {"bt.kind": "comparison", "bt.fingerprint": fingerprint}
            name = f"comparison: {models[:80]} ({len(runs)} runs)"
            own = store.publish(name, params, tags, {}, folder)
            page = f"#/experiments/{store.experiment}/runs/{own.id}/artifacts/report.html"
            said = f"[Open the report]({page}) on these {len(runs)} runs. It is under Artifacts."
            store.tag(own, {DESCRIPTION: said})
    return comparison


def objection_to_tuning(store: Store, run: StoredRun) -> str:
    """Say what rules out a tuned run's model, as its summary would. Empty if nothing does."""
    if "bt.base_weights" not in run.tags:
        return ""
    same = "bt.weights", "bt.items", "bt.base_weights"
    own = [one for one in store.evaluations() if all(one.tags.get(k) == run.tags[k] for k in same)]
    study = Study(grouped(analysed(store, [*own, *_untuned_twins(store, own)])))
    return next((one.objection for one in study.tuned if run.id in {r.id for r in one.runs}), "")


def _untuned_twins(store: Store, chosen: Sequence[StoredRun]) -> list[StoredRun]:
    """Find the base's runs with a tuned run's settings, without which its gain is unknown."""
    tuned = [run for run in chosen if "bt.base_weights" in run.tags]
    return [
        other
        for other in (store.evaluations() if tuned else [])
        for run in tuned
        if other.tags["bt.weights"] == run.tags["bt.base_weights"]
        and other.tags["bt.items"] == run.tags["bt.items"]
        and differing(run.params, other.params) <= {MODEL, DATA}
    ]


def _matches(
    store: Store, chosen: Sequence[StoredRun], filters: Sequence[str]
) -> list[tuple[StoredRun, StoredRun]]:
    """Return each chosen run with its counterpart among the reference's runs."""
    references, named = select(store, filters), " ".join(filters)
    others = [run for run in chosen if all(run.id != one.id for one in references)]
    if not others:
        raise UserError("The filters match only the reference. Choose other runs to compare.")
    pairs = [
        (run, references[index])
        for run in others
        for index in counterparts(run.params, [one.params for one in references])
        if references[index].tags["bt.items"] == run.tags["bt.items"]
    ]
    if not pairs:
        raise UserError(
            f"No run with {named} has the items and the other settings of a chosen run. "
            "Run the reference with the same dataset, limit and prompt."
        )
    met = {run.id for run, _ in pairs}
    if alone := [run.name for run in others if run.id not in met and is_prompted(run.params)]:
        log.warning("No run with %s has the other settings of %s.", named, some(alone))
    return pairs


def analysed(store: Store, chosen: Sequence[StoredRun]) -> list[Run]:
    """Return the chosen runs and their baselines, chosen or not, each analysed once."""
    find, done = cache(store.find), dict[str, Run]()

    def of(stored: StoredRun) -> Run:
        if stored.fingerprint in done:
            return done[stored.fingerprint]
        stored = evaluation.current(store, stored)
        files, when = store.files(stored), datetime.fromtimestamp(stored.started)
        results = evaluation.own_results(store, stored, design := files.design())
        if stored.untrusted:
            results = [replace(result, flags=[UNTRUSTED, *result.flags]) for result in results]
        run = Run(
            stored.id, stored.params, stored.tags, design, results, files, stored_at=when,
            untrusted=stored.untrusted, provenance=stored.provenance,
            was_requested=stored.was_requested,
        )  # fmt: skip
        done[stored.fingerprint] = run
        # The one last asked for leads.
        wanted = filter(None, dict.fromkeys([stored.tags["bt.baseline"], *stored.baselines]))
        pairs = [
            replace(
                run,
                baseline=before,
                results=run.task.analysis.paired(results, before.results),
                other_pairs=[],
            )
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
