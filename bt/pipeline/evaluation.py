"""Analyses a run's responses and stores the results, or brings a stored run up to date."""

import logging
from collections.abc import Mapping, Sequence
from dataclasses import replace
from importlib.metadata import version
from pathlib import Path

from bt.errors import UserError
from bt.registry import task_of
from bt.report.export import write_csv
from bt.schema import Design
from bt.spec import RunSpec
from bt.store import records, workspace
from bt.store.migrations import predates_cache
from bt.store.records import Record
from bt.store.tracking import Store, StoredRun
from bt.tasks.analysis import Result
from bt.tasks.base import Task
from bt.tasks.costs import Costs, flags, is_cost

log = logging.getLogger(__name__)
# Raise this when the same responses would give other figures: stored runs are then rebuilt on use.
ANALYSIS_VERSION = 5
# Params that tables and filters go by, although they are no part of a run's identity.
_NAMES = (
    "model", "dataset", "adaptation", "pre_prompt", "pre_prompt_kind", "shots", "system_prompt",
    "wording",
)  # fmt: skip


def publish(
    store: Store,
    record: Record,
    params: Mapping[str, str],
    tags: Mapping[str, str],
    config_yaml: str,
    started: float,
    name: str,
) -> StoredRun:
    baseline = store.find(tags["bt.baseline"]) if tags["bt.baseline"] else None
    with workspace.scratch() as folder:
        record.write(folder)
        (folder / "config.yaml").write_text(config_yaml, encoding="utf-8")
        results, metrics = _write_results(store, record, name, baseline, folder, pdf=False)
        versions = {
            f"bt.version.{package}": version(package)
            for package in ("bias-transfer", "torch", "transformers")
        }
        own = {"bt.kind": "evaluation", "bt.baselines": baseline.fingerprint if baseline else ""}
        return store.publish(
            name, params, {**tags, **results, **versions, **own}, metrics, folder, started
        )


def current(store: Store, run: StoredRun) -> StoredRun:
    """Return the run, rebuilt first if its figures came from an older parser or statistic."""
    if not _is_outdated(run):
        return run
    rebuilt = rebuild(store, run)
    log.warning(
        "%s was analysed by an older release, and has been rebuilt from its stored replies.",
        run.name,
    )
    if run.params["readout"] == "generate" and predates_cache(run):
        log.warning(
            "%.1f%% of its replies cannot be read, and local ones end at their first answer. For "
            "whole replies and a second turn, delete the run in the MLflow UI and run it again.",
            rebuilt.metrics.get("rate/unparsed", 0),
        )
    return rebuilt


def rebuild(
    store: Store,
    run: StoredRun,
    baseline: str | None = None,
    design: Design | None = None,
    pdf: bool = False,
    costs: Costs | None = None,
) -> StoredRun:
    """Analyse again from the stored replies; with another baseline, design or costs if given."""
    if store.is_read_only:
        raise UserError(
            f"{run.name} needs analysing again, and {store.database} cannot be written to. "
            "Work on a copy of its folder."
        )
    record, tags = store.files(run).record(), {}
    paired_with = list(dict.fromkeys(filter(None, [baseline, *run.baselines])))
    if baseline:
        tags["bt.baseline"] = baseline
    first = paired_with[0] if paired_with else run.tags.get("bt.baseline")
    before = store.find(first) if first else None
    tags["bt.baselines"] = " ".join(paired_with or ([before.fingerprint] if before else []))
    # No figure of the run may stay behind as it was.
    pdf = pdf or run.tags["bt.pdf"] == "true"
    with workspace.lock(run.fingerprint), workspace.scratch() as folder:
        if design or costs:
            store.tag(run, {"bt.analysis": "0"})  # Outdated, until the new figures are all stored.
            record = replace(record, design=design or record.design, costs=costs or record.costs)
            record.write_manifest(folder)
            tags["bt.format"] = str(records.FORMAT_VERSION)
        results, metrics = _write_results(store, record, run.name, before, folder, pdf)
        return store.update(run, tags | results, metrics, folder)


def own_results(store: Store, run: StoredRun, design: Design) -> list[Result]:
    """Analyse a run by today's rules and this design, or load its results if those are the same."""
    files, analysis = store.files(run), task_of(design).analysis
    if _is_outdated(run):
        results = analysis.analyse(files.record().predictions(), design)
    elif run.tags["bt.results"] and files.design() == design:
        results = analysis.load(files.path(records.RESULTS), files.for_analysis(), design)
    else:
        results = analysis.analyse(files.for_analysis(), design)
    return with_costs(results, files.costs())


def with_costs(results: list[Result], costs: Costs | None) -> list[Result]:
    """Damage is the whole model's, so every facet gets its metrics and flags."""
    if not costs:
        return results
    found = costs.metrics
    return [
        replace(one, metrics=one.metrics | found, flags=[*flags(found), *one.flags])
        for one in results
    ]


def _is_outdated(run: StoredRun) -> bool:
    return int(run.tags["bt.analysis"]) < ANALYSIS_VERSION


def _write_results(
    store: Store, record: Record, name: str, baseline: StoredRun | None, folder: Path, pdf: bool
) -> tuple[dict[str, str], dict[str, float]]:
    from bt.report.gallery import draw_run  # Matplotlib is slow to import.

    design, predictions, task = record.design, record.predictions(), task_of(record.design)
    predictions.to_parquet(folder / records.PREDICTIONS, compression="zstd")
    results, before = task.analysis.analyse(predictions, design), None
    task.analysis.save(results, folder / records.RESULTS)
    results = with_costs(results, record.costs)
    if baseline:
        before = own_results(store, baseline, design)
        results = task.analysis.paired(results, before)
    for file, table in task.report.run_files(results).items():
        write_csv(table, folder / file)
    draw_run(name, results, before, design, folder / "figures", pdf)
    found = {
        "bt.validity": ",".join(results[0].flags) or "ok",
        "bt.baseline_run": baseline.id if baseline else "",
        "bt.analysis": str(ANALYSIS_VERSION),
        "bt.results": records.RESULTS if (folder / records.RESULTS).exists() else "",
        "bt.pdf": str(pdf).lower(),
    }
    if record.costs and record.costs.base:
        found |= {"bt.base": record.costs.base_name, "bt.base_weights": record.costs.base_weights}
    return found, mlflow_metrics(results, task)


def mlflow_metrics(results: Sequence[Result], task: Task) -> dict[str, float]:
    """Name the headline's metrics plainly and each facet's by it. Costs are the whole model's."""
    metrics = dict(results[0].metrics)
    for result in results if task.by_attribute else results[1:]:
        own = {key: value for key, value in result.metrics.items() if not is_cost(key)}
        metrics |= {f"by/{result.facet.name}/{key}": value for key, value in own.items()}
    return metrics


def refreshed(store: Store, run: StoredRun, spec: RunSpec, baseline: StoredRun | None) -> StoredRun:
    """Bring a run up to date with the analysis and its data's design, and pair it."""
    if any(_has_other_design(store, one, spec) for one in filter(None, (baseline, run))):
        # A design belongs to its items, and runs with different ones could not be compared.
        on_the_items = [
            o for o in store.evaluations() if o.tags["bt.items"] == run.tags["bt.items"]
        ]
        # This run last, so that the next command takes up whatever an interruption leaves.
        for other in sorted(on_the_items, key=lambda other: other.id == run.id):
            if _has_other_design(store, other, spec):
                log.warning("The data set's design has changed: analysing %s again.", other.name)
                design = replace(spec.dataset.design, name=store.files(other).design().name)
                rebuild(store, other, design=design)
        run = store.find(run.fingerprint) or run
    elif baseline:
        current(store, baseline)
    run = current(store, run)
    return _paired(store, run, baseline) if baseline else run


def announce(spec: RunSpec, run: StoredRun) -> None:
    log.info("Reusing %s: %s", run.name, brief(spec, run))
    wanted = spec.params
    if kept := [
        f"{key}={run.params[key]}"
        for key in _NAMES
        if key in run.params and run.params[key] != wanted.get(key)
    ]:
        log.warning(
            "It has the same weights and prompts, and stays stored with %s. To store it under the "
            "new names, delete it in the MLflow UI and run it again.",
            " ".join(kept),
        )


def _has_other_design(store: Store, run: StoredRun, spec: RunSpec) -> bool:
    stored = store.files(run).design()
    return replace(spec.dataset.design, name=stored.name, credit=stored.credit) != stored


def _paired(store: Store, run: StoredRun, baseline: StoredRun) -> StoredRun:
    """A run takes its `transfer/*` from its first baseline. Later ones are only noted."""
    if not run.tags["bt.baseline_run"] and run.baselines[:1] in ([], [baseline.fingerprint]):
        log.info("Its baseline is now %s", baseline.name)
        return rebuild(store, run, baseline.fingerprint)
    if baseline.fingerprint != run.baselines[0]:
        log.warning(
            "The transfer/* metrics of %s stay those against its first baseline. The comparison "
            "has the pair with %s.",
            run.name,
            baseline.name,
        )
    if baseline.fingerprint == run.tags["bt.baseline"]:
        return run
    every = " ".join(dict.fromkeys([*run.baselines, baseline.fingerprint]))
    return store.tag(run, {"bt.baseline": baseline.fingerprint, "bt.baselines": every})


def brief(spec: RunSpec, run: StoredRun) -> str:
    """Give a run's main metrics, for one line of progress."""
    said, validity = task_of(spec.dataset.design).report.brief(run.metrics), run.tags["bt.validity"]
    return said if validity == "ok" else f"{said}, flagged {validity}"
