"""One composed configuration to one checked, canonical `Job`."""

from dataclasses import replace

from omegaconf import DictConfig, OmegaConf

from bt.config.datasets import to_dataset
from bt.config.decisions import check_prompts, for_decisions
from bt.config.environment import with_placeholders
from bt.config.models import to_models
from bt.config.prompting import to_prompting
from bt.config.ranges import check_ranges
from bt.config.size import check_size
from bt.config.wordings import to_wording
from bt.errors import UserError
from bt.schema import Dataset
from bt.spec import (
    CollectedModel,
    Job,
    LocalModel,
    Model,
    RunSpec,
)
from bt.tasks.kinds import task_of


def to_job(config: DictConfig, datasets: dict[str, Dataset] | None = None) -> Job:
    """`datasets` lets the cells of one sweep share what they read."""
    as_yaml, config = OmegaConf.to_yaml(config), with_placeholders(config)
    check_ranges(config)
    model, base = to_models(config.model)
    dataset, limit = to_dataset(config, {} if datasets is None else datasets)
    wording = to_wording(config, dataset)
    if config.readout == "auto":
        config.readout = _default_readout(model, dataset, exported=bool(config.export))
    prompting = to_prompting(config, wording) if config.adaptation.prompted else None
    if prompting and dataset.design.is_decision:
        prompting = for_decisions(prompting, config)
    if prompting:
        prompting = replace(prompting, seeds=task_of(dataset.design).seeds(prompting))
    template, adaptation = wording.templates.intrinsic, config.adaptation.name
    spec = RunSpec(model, dataset, template, adaptation, prompting, limit, base, wording.name)
    frame = _check_wording(spec, wording.key)
    if dataset.design.is_decision:
        check_prompts(spec)
    # Shipped examples are short, and only a user's own texts can make a frame long.
    check_size(spec, frame if dataset.design.is_decision else 0)
    ensure_baseline = config.baseline == "auto"
    collected = isinstance(model.source, CollectedModel)
    if collected or config.export:
        _check_collectable(spec)
    if collected and not base:
        ensure_baseline = False
    preview = config.preview or bool(config.export)
    return Job(spec, as_yaml, ensure_baseline, preview, config.chunk_size, config.export)


def _default_readout(model: Model, dataset: Dataset, exported: bool) -> str:
    """Choose the paper's readout, except for models that are known to fail at multiple choice."""
    source = model.source
    is_small = isinstance(source, LocalModel) and source.id.startswith("HuggingFaceTB/SmolLM2-")
    return "cloze" if is_small and not (exported or dataset.design.is_decision) else "generate"


def _check_collectable(spec: RunSpec) -> None:
    if not spec.prompting or spec.prompting.readout != "generate":
        raise UserError(
            "Only replies can be collected elsewhere, not scores. "
            "Use adaptation=zero or few, with readout=generate."
        )
    if spec.prompting.follow_up:
        raise UserError(
            f"adaptation={spec.adaptation} asks a second turn, which replies that are collected "
            "elsewhere cannot have. Use adaptation=zero or few."
        )


def _check_wording(spec: RunSpec, key: str) -> int:
    """Refuse a bad template or too many shots, and count the characters around an item's text."""
    data, task = spec.dataset, task_of(spec.dataset.design)
    item = max(data.items, key=lambda item: len(item.sentence))
    prompts = {"intrinsic": task.intrinsic(spec.intrinsic_template, item).prompt}
    if spec.prompting:
        prompts["question"] = task.prompted(item, 0, spec.prompting, data.shots).prompt
    needed = {
        "sentence": item.sentence,
        "question": "" if item.pronoun or item.person else item.question,
    }
    for kind, prompt in prompts.items():
        text = prompt if isinstance(prompt, str) else prompt[-1].content
        for name, value in needed.items():
            if value not in text:
                raise UserError(
                    f"{key}.{kind}_template has no {{{name}}}, so the model would never see "
                    "it. Put it in."
                )
    return len(text) - len(item.sentence)
