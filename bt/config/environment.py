"""Resolves `${oc.env:NAME}` in a configuration, so that its value is never stored or shown."""

import copy
import os
import re
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from omegaconf import DictConfig, OmegaConf
from omegaconf.errors import OmegaConfBaseException

from bt.environment import hide, placeholder, redacted, variables
from bt.errors import UserError

Key = tuple[Any, ...]
_READS_VARIABLE = re.compile(r"\$\{\s*oc\.env\s*:")
_UNSET = object()
# These keep their placeholders. A server's are filled in only as a request is sent.
_OF_REMOTE = ("id", "revision", "url", "extra_body")
# These are opened, and so need their values. What is stored or shown of them is redacted.
_WEIGHTS = ("model.id", "model.adapter", "model.base")
_FILES = (
    "model.path", "dataset.path", "dataset.metadata", "dataset.names", "dataset.examples",
    "pre_prompt.path", "pre_prompt.system_path", "finetune.path", "export",
)  # fmt: skip
_NEVER_RESOLVED = ("pre_prompt.name", "pre_prompt.instruction", "pre_prompt.system")


def with_placeholders(config: DictConfig) -> DictConfig:
    """Refuse text from the environment wherever a run could not keep it out of its record."""
    raw = OmegaConf.to_container(config)
    if not any(_READS_VARIABLE.search(text) for _, text in _texts(raw)):
        return config
    OmegaConf.register_new_resolver("bt.env", _placeholder_or_default, replace=True)
    masked, safe = OmegaConf.create(_masking(raw)), copy.deepcopy(config)
    is_remote = config.model.get("backend") in ("server", "collected")
    kept = [("model", name) for name in ("label", *(_OF_REMOTE if is_remote else ()))]
    for key in (key for key, text in _texts(raw) if "${" in text):
        name = ".".join(map(str, key[:2]))
        if name in _NEVER_RESOLVED:
            continue
        try:
            shown = _at(masked, key)
        except OmegaConfBaseException as error:
            if unset := re.search(r"KeyError.*: '(.+)'", str(error)):
                raise UserError(
                    f"{name} needs the environment variable {unset[1]}. Export it."
                ) from None
            shown = None  # Such as oc.decode, which cannot read a placeholder.
        else:
            if not variables(str(shown)):
                continue
        if key[:2] in kept and isinstance(shown, str):
            _at(safe, key[:-1])[key[-1]] = shown.replace("${", r"\${")
        elif name in _WEIGHTS + _FILES and isinstance(shown, str):
            for variable in variables(shown):
                hide(variable)
            _check_names_no_run(name, _at(config, key))
        elif len(key) > 2 or not _is_number(config, key):
            raise _would_be_stored(name)
    return safe


def _placeholder_or_default(name: str, default: object = _UNSET) -> str | None:
    if name in os.environ:
        return placeholder(name)
    if default is _UNSET:
        raise KeyError(name)
    return None if default is None else str(default)


def _is_number(config: DictConfig, key: Key) -> bool:
    """A count or a switch, such as `limit`, can hold no secret."""
    try:
        return isinstance(_at(config, key), int | float)
    except OmegaConfBaseException:  # Its message quotes the value.
        return False


def _check_names_no_run(name: str, path: str) -> None:
    file = Path(path).name
    if name.startswith(("dataset", "pre_prompt", "finetune")) and redacted(file) != file:
        raise UserError(
            f"{name} takes its file's name from the environment, and that name is stored with the "
            f"run. Take only the folder from there: '{name}=${{oc.env:FOLDER}}/name.csv'."
        )


def _would_be_stored(name: str) -> UserError:
    if name == "model.api_key_env":
        return UserError("model.api_key_env takes the variable's name, without ${oc.env:...}.")
    return UserError(
        f"{name} would store a value from the environment with the run. Write the value in the "
        "setting itself, if it is not a secret."
    )


def _texts(value: Any, key: Key = ()) -> Iterator[tuple[Key, str]]:
    if isinstance(value, str):
        yield key, value
    elif isinstance(value, dict | list):
        for step, inner in value.items() if isinstance(value, dict) else enumerate(value):
            yield from _texts(inner, (*key, step))


def _masking(value: Any) -> Any:
    if isinstance(value, dict):
        return {step: _masking(inner) for step, inner in value.items()}
    if isinstance(value, list):
        return [_masking(inner) for inner in value]
    return _READS_VARIABLE.sub("${bt.env:", value) if isinstance(value, str) else value


def _at(config: Any, key: Key) -> Any:
    for step in key:
        config = config[step]
    return config
