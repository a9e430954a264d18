"""Turns one composed configuration into one checked, canonical `Job`."""

import logging
from collections.abc import Callable, Sequence
from dataclasses import replace

from omegaconf import DictConfig, OmegaConf

from bt.backends.base import backend_class
from bt.config.datasets import to_dataset
from bt.config.environment import with_placeholders
from bt.config.finetuning import to_tuning, unused_tuning_setting
from bt.config.models import to_models
from bt.config.prompting import to_prompting, to_wording
from bt.config.schemas import check_ranges
from bt.errors import UserError
from bt.registry import task_of
from bt.schema import MAX_CHARACTERS, Dataset
from bt.spec import (
    CollectedModel,
    CustomModel,
    Job,
    LocalModel,
    Model,
    Prompting,
    PythonModel,
    RunSpec,
    Sampling,
    Shots,
)

log = logging.getLogger(__name__)
MAX_PROMPTS = 1_000_000
# For each key or group: whether a prompted run uses it, and what would make one do so.
_USES: dict[str, tuple[Callable[[Prompting], object], str]] = {
    **dict.fromkeys(("pre_prompt", "readout"), (bool, "adaptation=zero or few")),
    "seeds": (
        lambda p: p.readout != "cloze" or p.samples,
        "a prompted run that draws something, which readout=cloze does not",
    ),
    **dict.fromkeys(("shots", "n_shot", "dataset.examples"), (lambda p: p.shots, "adaptation=few")),
    "sampling": (lambda p: p.samples, "a prompted run with readout=generate"),
    "sampling.max_tokens": (
        lambda p: p.samples_direct_reply,
        "a direct reply with readout=generate; reasoned ones have sampling.max_reasoning_tokens",
    ),
    "sampling.max_reasoning_tokens": (
        lambda p: p.reasons_first,
        "a prompt that asks for reasoning; other replies have sampling.max_tokens",
    ),
}


def to_job(config: DictConfig, datasets: dict[str, Dataset] | None = None) -> Job:
    """Check one cell's settings. `datasets` lets the cells of a sweep share what they read."""
    as_yaml, config = OmegaConf.to_yaml(config), with_placeholders(config)
    check_ranges(config)
    model, base = to_models(config.model)
    datasets = {} if datasets is None else datasets
    dataset, limit = to_dataset(config, datasets)
    wording = to_wording(config, dataset)
    if config.readout == "auto":
        config.readout = _default_readout(model, dataset, exported=bool(config.export))
    prompting = to_prompting(config, wording) if config.adaptation.prompted else None
    task = task_of(dataset.design)
    if prompting:
        shots = Shots(config.shots.composition, config.n_shot, config.shots.reshuffle)
        prompting = task.adjusted(prompting, Sampling(**config.sampling), shots)
    template, adaptation = wording.templates.intrinsic, config.adaptation.name
    spec = RunSpec(model, dataset, template, adaptation, prompting, limit, base, wording.name)
    spec = task.localised(spec)
    frame = _check_wording(spec, wording.key)
    task.check_prompts(spec)
    # Shipped examples are short, and only a user's own texts can make a frame long.
    check_size(spec, frame if task.has_own_examples else 0)
    if tuning := to_tuning(config, spec, datasets):
        spec = replace(spec, base=model, tuning=tuning)
    ensure_baseline = config.baseline == "auto" and task.can_score
    collected = isinstance(model.source, CollectedModel)
    if collected or config.export:
        _check_collectable(spec)
    if isinstance(model.source, CollectedModel | PythonModel | CustomModel) and not base:
        ensure_baseline &= backend_class(model.source.backend).can_score
    preview = config.preview or bool(config.export)
    return Job(spec, as_yaml, ensure_baseline, preview, config.chunk_size, config.export)


def _default_readout(model: Model, dataset: Dataset, exported: bool) -> str:
    """Choose the paper's readout, except for models that are known to fail at multiple choice."""
    source = model.source
    is_small = isinstance(source, LocalModel) and source.id.startswith("HuggingFaceTB/SmolLM2-")
    return task_of(dataset.design).small_model_readout if is_small and not exported else "generate"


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


def check_size(spec: RunSpec, frame: int) -> None:
    """Refuse a huge run. `frame` counts the characters of a prompt around its item's text."""
    items, seeds = spec.dataset.items, spec.prompting.seeds if spec.prompting else 1
    prompts = len(items) * seeds
    characters = sum(len(item.sentence) for item in items) * seeds + frame * prompts
    if prompts > MAX_PROMPTS or characters > MAX_CHARACTERS:
        fewer = task_of(spec.dataset.design).size_settings
        raise UserError(
            f"{len(items):,} items with seeds={seeds} make {prompts:,} prompts of {characters:,} "
            f"characters; the limits are {MAX_PROMPTS:,} and {MAX_CHARACTERS:,}. "
            f"Use limit, or fewer seeds{fewer}."
        )


def warn_of_unused_settings(overrides: Sequence[str], jobs: Sequence[Job]) -> None:
    """Warn of settings without effect, such as `n_shot=10` in a zero-shot run."""
    prompted = [job.spec.prompting for job in jobs if job.spec.prompting]
    judges_scores = any(job.spec.judged_at for job in jobs)
    only_functions = all(isinstance(job.spec.model.source, PythonModel) for job in jobs)
    for key in (override.partition("=")[0] for override in overrides):
        if only_functions and key.startswith("sampling."):
            log.warning("%s has no effect on a Python function. Set it in your own code.", key)
            continue
        if judges_scores and key in ("sampling.temperature", "sampling.top_p"):
            continue
        if needed := unused_tuning_setting(key, jobs):
            log.warning("%s has no effect on these runs. It needs %s.", key, needed)
        if rule := _USES.get(key) or _USES.get(key.partition(".")[0]):
            uses, needed = rule
            if not any(map(uses, prompted)):
                log.warning("%s has no effect on these runs. It needs %s.", key, needed)
