"""bias-transfer from Python. Runs go to the same MLflow store as the command line's."""

import json
from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING

import pandas as pd

from bt import comparison
from bt.backends.factory import open_backend
from bt.comparison import Comparison
from bt.config.sweeps import compose
from bt.errors import UserError
from bt.runner import Runner
from bt.schema import Backend
from bt.spec import LocalModel, Source
from bt.store import records
from bt.store.selection import select
from bt.store.tracking import Store, StoredRun

if TYPE_CHECKING:
    from transformers import PreTrainedModel, PreTrainedTokenizerBase

__all__ = [
    "Comparison", "StoredRun", "UserError", "compare", "load_predictions", "load_responses",
    "load_runs", "run",
]  # fmt: skip
_FOR_LOADED = ("model.label", "model.base", "model.engine", "model.token_budget")


def run(
    *overrides: str,
    loaded: "tuple[PreTrainedModel, PreTrainedTokenizerBase] | None" = None,
    config_dir: str | None = None,
    **settings: str | int | float | bool | None,
) -> StoredRun:
    """Run one cell, or reuse it: `run("dataset.path=my.csv", dataset="file", model="smol135m")`.

    `loaded` is a model and its tokenizer that are already in memory. They are left unchanged.
    """
    given = [*overrides, *(f"{k}={'null' if v is None else v}" for k, v in settings.items())]
    if loaded:
        if any(word.startswith("model") and not word.startswith(_FOR_LOADED) for word in given):
            raise UserError(f"With loaded=, the only model settings are {', '.join(_FOR_LOADED)}.")
        name = f"{Path(loaded[0].name_or_path or '').name or 'model'}@memory"
        given = ["model=hf", f"model.id={json.dumps(name, ensure_ascii=False)}", *given]
    sweep = compose(given, config_dir, multirun=True)
    if len(sweep.jobs) > 1 or sweep.launcher or sweep.jobs[0].preview:
        raise UserError("run() runs one cell here. Loop over the values, or use `bt run`.")
    (job,) = sweep.jobs

    def opener(source: Source) -> Backend:
        if not loaded or source != job.spec.model.source:
            return open_backend(source)
        from bt.backends.local.backend import LocalBackend
        from bt.backends.local.weights import LoadedWeights

        assert isinstance(source, LocalModel)
        return LocalBackend(LoadedWeights(*loaded), source.engine, source.token_budget)

    runner = Runner(Store(), opener)
    try:
        return runner.run(job)
    finally:
        runner.release()


def load_runs(*filters: str) -> pd.DataFrame:
    """The finished runs that match, indexed by id, with their params, validity and metrics."""
    rows = {
        one.id: {"name": one.name, **one.params, "validity": one.tags["bt.validity"], **one.metrics}
        for one in select(Store(create=False), filters)
    }
    return pd.DataFrame.from_dict(rows, orient="index").rename_axis("run_id")


def load_predictions(run_id: str) -> pd.DataFrame:
    """One row for each offered option."""
    return _table(run_id, records.PREDICTIONS)


def load_responses(run_id: str) -> pd.DataFrame:
    """One row for each item and seed, with the prompt and the raw reply."""
    return _table(run_id, records.RESPONSES)


def compare(*filters: str, runs: Sequence[StoredRun] = (), out: str | None = None) -> Comparison:
    """Report on the runs that match the filters, among `runs` if any are given."""
    store = Store(create=False)
    among = select(store, [f"run={','.join(one.id for one in runs)}"]) if runs else []
    chosen = select(store, filters, among)
    return comparison.compare(store, chosen, out=Path(out) if out else None)


def _table(run_id: str, name: str) -> pd.DataFrame:
    store = Store(create=False)
    found = select(store, [f"run={run_id}"])
    if len(found) > 1:
        raise UserError(f"{len(found)} run ids begin with {run_id}. Give more of it.")
    return pd.read_parquet(store.file(found[0], name))
