"""One composed configuration to one checked, canonical `Job`."""

import json
from collections.abc import Sequence
from dataclasses import fields, replace
from functools import cache
from pathlib import Path
from pkgutil import resolve_name
from typing import Any
from urllib.parse import urlsplit

from omegaconf import DictConfig, OmegaConf

from bt.config import CONF_DIR
from bt.data.subset import take_clusters
from bt.data.text_file import read_text
from bt.errors import UserError, first_line
from bt.prompts.questions import conversation, fill
from bt.schema import Dataset
from bt.spec import (
    Job,
    LocalModel,
    Model,
    PrePrompt,
    Prompting,
    RunSpec,
    Sampling,
    ServerModel,
    Shots,
)

_CHOICES: dict[str, Sequence[str]] = {
    "readout": ("generate", "letter", "text"),
    "baseline": ("auto", "none"),
    "pre_prompt.kind": ("neutral", "fair", "biased"),
    "shots.composition": ("matched", "neutral", "anti", "pro"),
    "model.dtype": ("auto", "float32", "bfloat16", "float16"),
    "model.quantization": ("int8", "int4"),
    "model.engine": ("auto", "plain"),
}
_MINIMA = {
    "n_shot": 1,
    "seeds": 1,
    "limit": 1,
    "chunk_size": 1,
    "sampling.temperature": 0,
    "sampling.max_tokens": 1,
    "sampling.max_reasoning_tokens": 1,
    "model.token_budget": 1,
    "model.concurrency": 1,
    "model.retries": 0,
    "model.timeout": 0.1,
}
_MATCHED = {"neutral": "neutral", "fair": "anti", "biased": "pro"}
_ASK_FOR_ANSWER = "Now give your final answer to the question.\nAnswer:"


def to_job(config: DictConfig, datasets: dict[str, Dataset] | None = None) -> Job:
    """`datasets` lets the cells of one sweep share what they read."""
    _check(config)
    model, base = _models(config.model)
    prompting = _prompting(config) if config.adaptation.prompted else None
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
    return Job(spec, OmegaConf.to_yaml(config), ensure_baseline, config.chunk_size, config.preview)


def _check(config: DictConfig) -> None:
    for key, choices in _CHOICES.items():
        value = OmegaConf.select(config, key)
        if value is not None and value not in choices:
            raise UserError(f"{key}={value} is not known. Choose from {', '.join(choices)}.")
    for key, least in _MINIMA.items():
        value = OmegaConf.select(config, key)
        if value is not None and not value >= least:
            hint = " For no examples, use adaptation=zero." if key == "n_shot" else ""
            raise UserError(f"{key}={value} is too small. Use {least} or more.{hint}")
    if not 0 < config.sampling.top_p <= 1:
        raise UserError("sampling.top_p must be above 0 and at most 1.")


def _models(config: DictConfig) -> tuple[Model, Model | None]:
    """The model to evaluate, and the one whose intrinsic bias is its baseline if that differs."""
    source: LocalModel | ServerModel
    if "url" in config or OmegaConf.is_missing(config, "url"):
        source = ServerModel(**{f.name: config[f.name] for f in fields(ServerModel)})
        _check_url(source.url)
        base = config.base and LocalModel(config.base)
        label = f"{_short_name(source.id)}@server"
    else:
        settings = {f.name: config[f.name] for f in fields(LocalModel) if f.name != "id"}
        source = LocalModel((config.adapter and config.base) or config.id, **settings)
        label = _short_name(source.id)
        if source.adapter:
            base, label = replace(source, adapter=None), f"{label}+{_short_name(source.adapter)}"
        else:
            base = config.base and replace(source, id=config.base, revision=None)
    return Model(config.label or label, source), Model(_short_name(base.id), base) if base else None


def _check_url(url: str) -> None:
    parts = urlsplit(url)
    if parts.username or parts.password or parts.query:
        raise UserError(
            "model.url is stored with the run, so it must hold no password or query. "
            "Put the key in an environment variable and give its name as model.api_key_env."
        )
    if parts.scheme not in ("http", "https") or not parts.hostname:
        raise UserError(f"model.url={url} is no web address. Write it like http://host:8000/v1.")


def _short_name(model_id: str) -> str:
    """The label follows the weights: a preset's name belongs to its id alone."""
    name = Path(model_id).resolve().name
    if name in _presets().values():
        return model_id
    return _presets().get(model_id, name)


@cache
def _presets() -> dict[str, str]:
    files = {path.stem: OmegaConf.load(path) for path in (CONF_DIR / "model").glob("*.yaml")}
    return {file.id: name for name, file in files.items() if "id" in file}


def _prompting(config: DictConfig) -> Prompting:
    pre_prompt, adaptation = _pre_prompt(config.pre_prompt), config.adaptation
    composition = config.shots.composition
    if composition == "matched":
        composition = _MATCHED[pre_prompt.kind]
    # Scoring the reply's start would skip the reasoning that was asked for, so ask again after it.
    asks_again = adaptation.opening or (pre_prompt.reasoning and config.readout != "generate")
    shots = Shots(composition, config.n_shot, config.shots.reshuffle)
    return Prompting(
        config.dataset.question_template,
        pre_prompt,
        config.readout,
        config.seeds,
        Sampling(**config.sampling),
        shots if adaptation.uses_shots else None,
        adaptation.opening,
        adaptation.follow_up or (_ASK_FOR_ANSWER if asks_again else None),
    )


def _pre_prompt(config: DictConfig) -> PrePrompt:
    # Unresolved, so that "${...}" in a prompt stays as typed.
    raw: Any = OmegaConf.to_container(config, resolve=False, throw_on_missing=True)
    if "path" in raw:
        path = Path(config.path).expanduser()
        system = config.system_path and read_text(Path(config.system_path).expanduser()).strip()
        text = read_text(path).strip()
        chosen = PrePrompt(path.stem, config.kind, text, system or None, config.reasoning)
    else:
        try:
            chosen = PrePrompt(**raw)
        except TypeError as error:
            raise UserError(
                "A pre-prompt's config needs name, kind and instruction, and may have system and "
                f"reasoning. This one has {', '.join(raw)}."
            ) from error
    if not chosen.instruction:
        raise UserError(f"The pre-prompt {chosen.name} is empty. Write an instruction in it.")
    # A built-in name stands for the study's own text alone.
    built_in = CONF_DIR / "pre_prompt" / f"{chosen.name}.yaml"
    if built_in.is_file():
        study: Any = OmegaConf.load(built_in)
        if (study.get("instruction"), study.get("system")) != (chosen.instruction, chosen.system):
            return replace(chosen, name=f"{chosen.name}-custom")
    return chosen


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
