"""One composed configuration to one checked, canonical `Job`."""

from omegaconf import DictConfig, OmegaConf

from bt.config.datasets import to_dataset
from bt.config.models import to_models
from bt.config.prompting import to_prompting
from bt.config.ranges import check_ranges
from bt.errors import UserError
from bt.schema import Dataset
from bt.spec import (
    Job,
    RunSpec,
    ServerModel,
)
from bt.tasks.person.questions import conversation, fill


def to_job(config: DictConfig, datasets: dict[str, Dataset] | None = None) -> Job:
    """`datasets` lets the cells of one sweep share what they read."""
    check_ranges(config)
    model, base = to_models(config.model)
    prompting = to_prompting(config) if config.adaptation.prompted else None
    dataset, limit = to_dataset(config, {} if datasets is None else datasets)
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
