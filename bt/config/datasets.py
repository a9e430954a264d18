"""The `dataset` group to its items, read once for a whole sweep."""

import json
from dataclasses import replace
from pkgutil import resolve_name
from typing import Any

from omegaconf import DictConfig, OmegaConf

from bt.errors import UserError, first_line
from bt.schema import Dataset
from bt.tasks.subset import take_clusters

_OPTIONAL = ("columns", "metadata", "path")


def to_dataset(config: DictConfig, datasets: dict[str, Dataset]) -> tuple[Dataset, int | None]:
    settings: Any = OmegaConf.to_container(config.dataset, resolve=True, throw_on_missing=True)
    del settings["intrinsic_template"], settings["question_template"]
    # A user's reader need not take the optional keys that its schema has since gained.
    settings = {k: v for k, v in settings.items() if v is not None or k not in _OPTIONAL}
    whole, subset = json.dumps(settings), json.dumps([settings, config.limit])
    if whole not in datasets:
        try:
            reader = resolve_name(settings.pop("reader"))
        except (ImportError, AttributeError, ValueError) as error:
            raise UserError(
                f"dataset.reader={config.dataset.reader} cannot be imported ({first_line(error)}). "
                "Check the name, and put its folder on PYTHONPATH."
            ) from error
        datasets[whole] = reader(**settings)
    dataset = datasets[whole]
    if config.limit is None or config.limit >= len({item.cluster for item in dataset.items}):
        return dataset, None
    if subset not in datasets:
        datasets[subset] = replace(dataset, items=take_clusters(dataset.items, config.limit))
    return datasets[subset], config.limit
