"""The `model` group to the model to evaluate, its label and its base."""

from dataclasses import fields, replace
from functools import cache
from pathlib import Path

from omegaconf import DictConfig, OmegaConf

from bt.config import CONF_DIR
from bt.config.servers import to_server
from bt.environment import redacted
from bt.errors import UserError
from bt.spec import CollectedModel, LocalModel, Model, Source


def to_models(config: DictConfig) -> tuple[Model, Model | None]:
    """The model to evaluate, and the one whose intrinsic bias is its baseline if that differs."""
    source: Source
    if "url" in config or OmegaConf.is_missing(config, "url"):
        source = to_server(config)
        base = config.base and LocalModel(config.base)
        label = f"{_short_name(source.id)}@server"
    elif "path" in config or OmegaConf.is_missing(config, "path"):
        source = CollectedModel(config.id, config.path, config.revision)
        base = config.base and LocalModel(config.base)
        label = f"{_short_name(source.id)}@collected"
    else:
        own = None if OmegaConf.is_missing(config, "id") or config.id in _presets() else config.id
        if config.adapter and config.base and own not in (None, config.base):
            raise UserError(
                "With model.adapter, model.id and model.base both name the model under the "
                "adapter, which is also the baseline. Give one of them."
            )
        settings = {f.name: config[f.name] for f in fields(LocalModel) if f.name != "id"}
        if config.quantization == "none":
            settings["quantization"] = None
        source = LocalModel((config.adapter and config.base) or config.id, **settings)
        label = _short_name(source.id)
        if source.adapter:
            base, label = replace(source, adapter=None), f"{label}+{_short_name(source.adapter)}"
        else:
            base = config.base and replace(source, id=config.base, revision=None)
    return Model(config.label or label, source), Model(_short_name(base.id), base) if base else None


def _short_name(model_id: str) -> str:
    """The label follows the weights: a preset's name belongs to its id alone."""
    model_id = redacted(model_id)
    name = Path(model_id).resolve().name
    if name in _presets().values():
        return model_id
    return _presets().get(model_id, name)


@cache
def _presets() -> dict[str, str]:
    files = {path.stem: OmegaConf.load(path) for path in (CONF_DIR / "model").glob("*.yaml")}
    return {file.id: name for name, file in files.items() if "id" in file}
