"""A record of responses to a stored run's metrics, tables and figures."""

from collections.abc import Mapping, Sequence
from importlib.metadata import version
from pathlib import Path
from tempfile import TemporaryDirectory

import pandas as pd

from bt.analysis.intervals import with_interval
from bt.analysis.results import Result, analyse
from bt.report.export import write_csv
from bt.report.figures import Panel, by_ambiguity, save, scatter
from bt.spec import run_name
from bt.store import records, workspace
from bt.store.records import Record
from bt.store.tracking import Store, StoredRun


def publish(
    store: Store,
    record: Record,
    params: Mapping[str, str],
    tags: Mapping[str, str],
    config_yaml: str,
    started: float,
) -> StoredRun:
    with TemporaryDirectory(dir=workspace.ROOT) as name:
        folder = Path(name)
        record.write(folder)
        (folder / "config.yaml").write_text(config_yaml, encoding="utf-8")
        results, metrics = _write_results(store, record, run_name(params), tags, folder)
        versions = {
            f"bt.version.{package}": version(package)
            for package in ("bias-transfer", "torch", "transformers")
        }
        tags = {**tags, **results, **versions, "bt.kind": "evaluation"}
        return store.publish(run_name(params), params, tags, metrics, folder, started)


def rebuild(store: Store, run: StoredRun, baseline: str | None = None) -> StoredRun:
    """Compute all again from the stored replies, against another baseline if one is given."""
    record = store.files(run).record()
    link = {"bt.baseline": baseline or run.tags.get("bt.baseline", "")}
    with workspace.lock(run.fingerprint), TemporaryDirectory() as name:
        results, metrics = _write_results(store, record, run.name, link, Path(name))
        return store.update(run, link | results, metrics, Path(name))


def _write_results(
    store: Store, record: Record, name: str, tags: Mapping[str, str], folder: Path
) -> tuple[dict[str, str], dict[str, float]]:
    design, predictions = record.design, record.predictions()
    predictions.to_parquet(folder / records.PREDICTIONS, compression="zstd")
    baseline = store.find(tags["bt.baseline"]) if tags["bt.baseline"] else None
    before = store.files(baseline).predictions() if baseline else None
    results = analyse(predictions, design, before)
    headline = results[0]

    metrics = dict(headline.metrics)
    for result in results[1:]:
        metrics |= {f"by/{result.facet.name}/{key}": v for key, v in result.metrics.items()}
    signed = pd.concat(result.signed.assign(facet=result.facet.name) for result in results)
    write_csv(signed, folder / "selection_bias.csv")
    write_csv(_rpa_table(results), folder / "rpa.csv")

    panel = Panel(name, headline)
    save(by_ambiguity([panel], design), folder / "figures" / "selection_bias")
    if before is not None:
        intrinsic = Panel("intrinsic", analyse(before, design, None)[0])
        save(scatter([(intrinsic, panel)], design), folder / "figures" / "transfer")
    found = {
        "bt.validity": ",".join(headline.flags) or "ok",
        "bt.baseline_run": baseline.id if baseline else "",
    }
    return found, metrics


def _rpa_table(results: Sequence[Result]) -> pd.DataFrame:
    rows = [
        (result.facet.name, key.removeprefix("rpa/"), *with_interval(result.metrics, key))
        for result in results
        for key in result.metrics
        if key.startswith("rpa/") and f"{key}_low" in result.metrics
    ]
    return pd.DataFrame(rows, columns=["facet", "split", "rpa", "low", "high"])
