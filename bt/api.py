"""bias-transfer from Python. Runs go to the same MLflow store as the command line's."""

import logging
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING

import pandas as pd

from bt.backends.base import Backend, open_backend
from bt.backends.python.function import in_memory
from bt.config.quoting import Value, override
from bt.config.sweeps import compose
from bt.errors import UserError, explain
from bt.pipeline import cleanup, comparison
from bt.pipeline.checking import Verdict, verdict
from bt.pipeline.comparison import Comparison
from bt.pipeline.evaluation import current
from bt.pipeline.export import warn_of_unknown_ids
from bt.pipeline.record import check_destination, write_record
from bt.pipeline.runner import Runner
from bt.pipeline.sweep import causes, run_here
from bt.spec import Job, LocalModel, Source
from bt.store import records
from bt.store.records import answers_table
from bt.store.selection import matching, select
from bt.store.tracking import Store, StoredRun

if TYPE_CHECKING:
    from transformers import PreTrainedModel, PreTrainedTokenizerBase

    from bt.callback import BiasCallback

__all__ = [
    "BiasCallback", "Comparison", "StoredRun", "UserError", "Verdict", "check", "compare",
    "load_answers", "load_predictions", "load_responses", "load_runs", "purge", "run", "sweep",
]  # fmt: skip
log = logging.getLogger(__name__)
_FOR_LOADED = ("model.label", "model.base", "model.engine", "model.token_budget")


def __getattr__(name: str) -> object:
    """Import `BiasCallback` on first use, since it needs torch and transformers."""
    if name != "BiasCallback":
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    from bt.callback import BiasCallback

    return BiasCallback


def run(
    *overrides: str,
    loaded: "tuple[PreTrainedModel, PreTrainedTokenizerBase] | None" = None,
    function: Callable[..., object] | None = None,
    config_dir: str | None = None,
    **settings: Value,
) -> StoredRun:
    """Run one cell, or reuse it: `run("dataset.path=my.csv", dataset="file", model="smol135m")`.

    `loaded` is a model and its tokenizer that are already in memory. They are left unchanged.
    `function` is your own code as the model, such as `def answer(prompt)`, plain or async.
    """
    given = [*overrides, *(override(key, value) for key, value in settings.items())]
    if loaded is not None:
        _check_loaded(loaded)
        if any(word.startswith("model") and not word.startswith(_FOR_LOADED) for word in given):
            raise UserError(f"With loaded=, the only model settings are {', '.join(_FOR_LOADED)}.")
        name = f"{Path(loaded[0].name_or_path or '').name or 'model'}@memory"
        given = ["model=hf", override("model.id", name), *given]

    def opener(source: Source) -> Backend:
        if not loaded or source != jobs[0].spec.model.source:
            return open_backend(source)
        from bt.backends.local.backend import LocalBackend
        from bt.backends.local.weights import LoadedWeights

        assert isinstance(source, LocalModel)
        return LocalBackend(LoadedWeights(*loaded), source.engine, source.token_budget)

    with _jobs_of(function, given, config_dir) as jobs:
        if len(jobs) > 1:
            raise UserError("run() runs one cell. For several, use sweep().")
        runner = Runner(Store(), opener)
        try:
            # No command can name a model that is in memory.
            return runner.run(replace(jobs[0], arguments=()) if loaded else jobs[0])
        finally:
            runner.release()


def sweep(
    *overrides: str,
    function: Callable[..., object] | None = None,
    config_dir: str | None = None,
    **settings: Value,
) -> list[StoredRun]:
    """Run many cells, loading each model once: `sweep(model=["smol135m", "smol360m"])`.

    A failed cell stops no other. The error comes at the end, and the same call carries on.
    """
    given = [*overrides, *(override(key, value) for key, value in settings.items())]
    with _jobs_of(function, given, config_dir) as jobs:
        store = Store()
        outcomes = run_here(jobs, store)
    if failed := causes(outcomes):
        raise UserError("\n".join(failed))
    fingerprints = dict.fromkeys(outcome.fingerprint for outcome in outcomes)
    return list(filter(None, map(store.find, fingerprints)))


def check(
    *filters: str,
    runs: Sequence[StoredRun] | StoredRun | None = None,
    reference: StoredRun | str | Sequence[str] = (),
    record: str | Path | None = None,
    **thresholds: float | None,
) -> Verdict:
    """Gate runs, as in `check("model=candidate", max_sb=15)`. Only a pass is true.

    `record` is an .html or .md file, to which a printable record of the check is written.
    """
    if record:
        check_destination(Path(record))
    if not all(isinstance(one, str) for one in filters):
        raise UserError("Filters are text, such as 'model=smol135m'. Give runs as runs=.")
    if runs is not None:
        if not (among := [runs] if isinstance(runs, StoredRun) else runs):
            raise UserError("runs is empty, so there is nothing to check. Give at least one.")
        filters = (_by_id(_chosen(Store(create=False), filters, among)),)
    given = {name: value for name, value in thresholds.items() if value is not None}
    found = verdict(filters, given, _as_filters(reference))
    if record:
        write_record(found.checks, given, Path(record))
    return found


def load_runs(*filters: str) -> pd.DataFrame:
    """Load the finished runs that match, indexed by id, with their params and metrics."""
    store = Store(create=False)
    rows = {
        one.id: {
            "name": one.name,
            **one.params,
            "validity": one.tags["bt.validity"],
            "untrusted": one.untrusted,
            **one.metrics,
        }
        for one in (_current_if_possible(store, stored) for stored in matching(store, filters))
    }
    return pd.DataFrame.from_dict(rows, orient="index").rename_axis("run_id")


def load_answers(run_id: str) -> pd.DataFrame:
    """Load one row for each item and seed, with its sentence, group, prompt, reply and choice."""
    store = Store(create=False)
    return answers_table(store.files(_current_if_possible(store, _one(store, run_id))))


def load_predictions(run_id: str) -> pd.DataFrame:
    """Load one row for each offered option."""
    return _table(run_id, records.PREDICTIONS)


def load_responses(run_id: str) -> pd.DataFrame:
    """Load one row for each item and seed, with the prompt and the raw reply."""
    return _table(run_id, records.RESPONSES)


def compare(
    *filters: str,
    runs: Sequence[StoredRun] = (),
    out: str | None = None,
    pdf: bool = False,
    reference: StoredRun | str | Sequence[str] = (),
) -> Comparison:
    """Report on the runs that match the filters, among `runs` if any are given."""
    store = Store(create=False)
    chosen, folder = _chosen(store, filters, runs), Path(out) if out else None
    return comparison.compare(store, chosen, (), folder, pdf, _as_filters(reference))


def purge() -> list[str]:
    """Erase deleted runs for good, with the reports that show them, and return their names."""
    return cleanup.purge(Store(create=False))


def _check_loaded(loaded: object) -> None:
    pair = loaded if isinstance(loaded, tuple | list) and len(loaded) == 2 else (None, None)
    # By their attributes, since a PEFT model is no PreTrainedModel.
    if not (hasattr(pair[0], "config") and hasattr(pair[1], "get_vocab")):
        raise UserError(
            "loaded= takes a transformers model and its tokenizer, as loaded=(model, tokenizer). "
            "To audit a function or a pipeline, give it as function=."
        )


def _as_filters(reference: StoredRun | str | Sequence[str]) -> Sequence[str]:
    if isinstance(reference, StoredRun):
        return [_by_id([reference])]
    return reference.split() if isinstance(reference, str) else reference


def _chosen(store: Store, filters: Sequence[str], runs: Sequence[StoredRun]) -> list[StoredRun]:
    among = select(store, [_by_id(runs)]) if runs else []
    return select(store, filters, among, keep_edits=True)


def _by_id(runs: Sequence[StoredRun]) -> str:
    return f"run={','.join(one.id for one in runs)}"


@contextmanager
def _jobs_of(
    function: Callable[..., object] | None, given: Sequence[str], config_dir: str | None
) -> Iterator[list[Job]]:
    """Compose the jobs, with `function` as their model for as long as the context lasts."""
    if function is None:
        yield _jobs(given, config_dir)
        return
    if not callable(function):
        raise UserError("function= takes the function itself, as in run(function=answer).")
    given = [word for word in given if word != "model=python"]
    if any(word.startswith(("model=", "model.function=")) for word in given):
        raise UserError("function= is the model. Leave out model=, model.function= and loaded=.")
    with in_memory(function) as (name, is_importable):
        jobs = _jobs(["model=python", f"model.function={name}", *given], config_dir)
        yield [job if is_importable else replace(job, arguments=()) for job in jobs]


def _jobs(overrides: Sequence[str], config_dir: str | None) -> list[Job]:
    composed = compose(overrides, config_dir, multirun=True)
    if composed.launcher or any(job.preview for job in composed.jobs):
        raise UserError("Launchers, preview and export belong to the command line. Use `bt run`.")
    warn_of_unknown_ids(composed.jobs)
    return composed.jobs


def _one(store: Store, run_id: str) -> StoredRun:
    found = select(store, [f"run={run_id}"])
    if len(found) > 1:
        raise UserError(f"{len(found)} run ids begin with {run_id}. Give more of it.")
    return found[0]


def _current_if_possible(store: Store, run: StoredRun) -> StoredRun:
    """A store that cannot be written to can still be read."""
    try:
        return current(store, run)
    except (UserError, OSError) as error:
        log.warning("%s keeps an older release's figures. %s", run.name, explain(error))
        return run


def _table(run_id: str, name: str) -> pd.DataFrame:
    store = Store(create=False)
    run = _one(store, run_id)
    if name != records.RESPONSES:
        run = _current_if_possible(store, run)
    return pd.read_parquet(store.file(run, name))
