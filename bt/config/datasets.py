"""The `dataset` group to its items, read once for a whole sweep."""

import json
from collections.abc import Callable
from dataclasses import replace
from functools import partial
from pkgutil import resolve_name
from typing import Any, TypeVar, cast

from omegaconf import DictConfig, OmegaConf

from bt.backends.python.function import find
from bt.errors import UserError, first_line
from bt.registry import all_tasks, task_of
from bt.schema import Dataset
from bt.tasks.subset import take_clusters
from bt.tasks.validation import checked

T = TypeVar("T")
_OPTIONAL = (
    "columns", "metadata", "path", "outcome", "field", "better", "scale", "measures", "words",
    "ask_again",
)  # fmt: skip


def to_dataset(config: DictConfig, datasets: dict[str, Any]) -> tuple[Dataset, int | None]:
    settings: Any = OmegaConf.to_container(config.dataset, resolve=True, throw_on_missing=True)
    del settings["intrinsic_template"], settings["question_template"]
    # A user's reader need not take the optional keys that its schema has since gained.
    settings = {k: v for k, v in settings.items() if v is not None or k not in _OPTIONAL}
    uses_shots = bool(config.adaptation.prompted and config.adaptation.uses_shots)

    def once(key: object, make: Callable[[], T]) -> T:
        name = json.dumps([settings, key])
        if name not in datasets:
            datasets[name] = make()
        return cast(T, datasets[name])

    reader, limit = settings["reader"], config.limit
    read, arguments = _reader(reader), {k: v for k, v in settings.items() if k != "reader"}
    if prepare := next((t.lazy_readers[read] for t in all_tasks() if read in t.lazy_readers), None):
        if config.model.backend == "python" and find(config.model.function).takes("row"):
            arguments["with_rows"] = settings["with_rows"] = True
        lazy = once("whole", lambda: prepare(**arguments))
        limit = limit if limit and limit < lazy.clusters else None
        samples = config.adaptation.prompted and config.readout in ("auto", "generate")
        seeds = config.seeds if samples else 1
        return once(limit, lambda: _checked(reader, checked, lazy.make(limit, seeds))), limit
    dataset = whole = once("whole", lambda: _checked(reader, checked, read(**arguments)))
    if limit is None or limit >= len({item.cluster for item in whole.items}):
        limit = None
    else:
        dataset = once(limit, lambda: replace(whole, items=take_clusters(whole.items, limit)))
    if uses_shots:
        with_shots = partial(task_of(dataset.design).with_shots, all_items=whole.items)
        return once([limit, "shots"], lambda: _checked(reader, with_shots, dataset)), limit
    return dataset, limit


def _reader(reader: str) -> Callable[..., object]:
    try:
        read = resolve_name(reader)
    except (ImportError, AttributeError, ValueError) as error:
        raise UserError(
            f"dataset.reader={reader} cannot be imported ({first_line(error)}). "
            "Check the name, and put its folder on PYTHONPATH."
        ) from error
    if not callable(read):
        raise UserError(
            f"dataset.reader={reader} is not a function. Name one, such as my_data.read."
        )
    return cast(Callable[..., object], read)


def _checked(reader: str, check: Callable[[Any], Dataset], dataset: object) -> Dataset:
    try:
        return check(dataset)
    except UserError as error:
        raise UserError(f"dataset.reader={reader}: {error}") from error
