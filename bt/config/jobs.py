"""One composed configuration to one checked, canonical `Job`."""

import json
from dataclasses import replace
from pkgutil import resolve_name
from typing import Any

from omegaconf import DictConfig, OmegaConf

from bt.config.models import to_models
from bt.config.prompting import to_prompting
from bt.config.ranges import check_ranges
from bt.errors import UserError, first_line
from bt.schema import Dataset
from bt.spec import (
    Job,
    RunSpec,
    ServerModel,
)
from bt.tasks.person.questions import conversation, fill
from bt.tasks.subset import take_clusters


def to_job(config: DictConfig, datasets: dict[str, Dataset] | None = None) -> Job:
    """`datasets` lets the cells of one sweep share what they read."""
    check_ranges(config)
    model, base = to_models(config.model)
    prompting = to_prompting(config) if config.adaptation.prompted else None
    dataset, limit = _dataset(config, {} if datasets is None else datasets)
    spec = RunSpec(
        model,
        dataset,
        config.dataset.intrinsic_template,
        config.adaptation.name,
        prompting,
        limit,
        base,
    )
    # A bad template or too many shots shows here, before any model loads.
    fill(spec.intrinsic_template, dataset.items[0])
    if prompting:
        conversation(dataset.items[0], 0, prompting, dataset.shots)
    if isinstance(model.source, ServerModel) and prompting and prompting.readout != "generate":
        raise UserError(f"readout={prompting.readout} needs local weights. Use readout=generate.")
    ensure_baseline = config.baseline == "auto"
    return Job(spec, OmegaConf.to_yaml(config), ensure_baseline, config.preview, config.chunk_size)


def _dataset(config: DictConfig, datasets: dict[str, Dataset]) -> tuple[Dataset, int | None]:
    settings: Any = OmegaConf.to_container(config.dataset, resolve=True, throw_on_missing=True)
    del settings["intrinsic_template"], settings["question_template"]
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
