"""Turns the `model` group into the checked model to evaluate, its label and its base."""

import json
import os
import re
from collections.abc import Iterator
from dataclasses import fields, replace
from functools import cache
from pathlib import Path
from typing import Any
from urllib.parse import parse_qsl, urlsplit

from omegaconf import DictConfig, OmegaConf

from bt.backends.base import backend_class
from bt.backends.python.function import find
from bt.backends.server.address import without_chat_route
from bt.config import CONF_DIR
from bt.config.schemas import ModelConfig
from bt.environment import expanded, is_secret, redacted, variables
from bt.errors import UserError
from bt.spec import CollectedModel, CustomModel, LocalModel, Model, PythonModel, ServerModel, Source

# With these in extra_body, a run would be stored under settings that it did not have.
_SET_ELSEWHERE = {
    "model": "model.id",
    "temperature": "sampling.temperature",
    "top_p": "sampling.top_p",
    "max_tokens": "sampling.max_tokens",
    "max_completion_tokens": "sampling.max_tokens",
    "seed": "seeds",
    "n": "seeds",
    "logprobs": "readout",
    "top_logprobs": "readout",
}
_OURS = ("messages", "prompt", "stream", "echo")
_MAY_BE_WITHHELD = ("temperature", "top_p", "seed")
# How bearer tokens, JWTs, passwords in addresses and the keys of the large providers begin.
_LOOKS_SECRET = re.compile(
    r"\b(Bearer |sk-|gsk_|hf_|xai-|AIza|eyJ)(?=[\w.-]*[0-9A-Z])[\w.-]{16}|://[^/\s<]*:[^/\s<]+@"
)
_SHORTEST_KEY = 12


def to_models(config: DictConfig) -> tuple[Model, Model | None]:
    """Return the model to evaluate, and the model that gives its baseline if that is another."""
    if not {"backend", "id", "revision"} <= set(config.keys()):
        raise UserError(
            "A model's config file needs backend, id and revision. For local weights, begin it "
            "with `defaults: [hf, _self_]`."
        )
    read = {"local": _local, "server": _server, "collected": _collected, "python": _python}
    source = read.get(config.backend, _custom)(config)
    label, named = _short_name(source.id), config.get("base")
    if not isinstance(source, LocalModel):
        if not isinstance(source, PythonModel):
            label += f"@{re.split('[.:]', source.backend)[-1]}"
        base = named and LocalModel(named)
    elif source.adapter:
        base, label = replace(source, adapter=None), f"{label}+{_short_name(source.adapter)}"
    else:
        base = named and replace(source, id=named, revision=None)
    model = Model(config.get("label") or label, source)
    return model, Model(_short_name(base.id), base) if base else None


def _local(config: DictConfig) -> Source:
    own = None if OmegaConf.is_missing(config, "id") or config.id in _presets() else config.id
    if config.adapter and config.base and own not in (None, config.base):
        raise UserError(
            "With model.adapter, model.id and model.base both name the model under the "
            "adapter, which is also the baseline. Give one of them."
        )
    settings = {f.name: config[f.name] for f in fields(LocalModel) if f.name != "id"}
    if config.quantization == "none":
        settings["quantization"] = None
    return LocalModel((config.adapter and config.base) or config.id, **settings)


def _collected(config: DictConfig) -> Source:
    return CollectedModel(config.id, config.path, config.revision)


def _python(config: DictConfig) -> Source:
    name = config.function
    function = find(name)  # A wrong name or signature is refused before any cell runs.
    if function.instance and config.revision and not config.id:
        raise UserError(
            f"{name} is a method, lambda or inner function, so another object may share its name "
            "and its cached answers. With model.revision, give it a name of its own: model.id=NAME."
        )
    return PythonModel(config.id or name, name, config.revision, config.concurrency)


def _custom(config: DictConfig) -> Source:
    backend_class(config.backend)  # A wrong name is refused before any cell runs.
    given: Any = OmegaConf.to_container(config, resolve=True, throw_on_missing=True)
    own = {key: value for key, value in given.items() if key not in vars(ModelConfig())}
    if exposed := next(_exposed(own), None):
        raise UserError(
            f"model.{exposed} is stored with the run, so it must hold no key or password. Have "
            "the backend read it from an environment variable."
        )
    revision = None if config.revision is None else str(config.revision)
    return CustomModel(str(config.id), config.backend, revision, json.dumps(own, sort_keys=True))


def _short_name(model_id: str) -> str:
    """Name a model by its weights, so that only a preset's own id gets the preset's name."""
    model_id = redacted(model_id)
    name = Path(model_id).resolve().name
    if name in _presets().values():
        return model_id
    return _presets().get(model_id, name)


@cache
def _presets() -> dict[str, str]:
    files = {path.stem: OmegaConf.load(path) for path in (CONF_DIR / "model").glob("*.yaml")}
    return {file.id: name for name, file in files.items() if "id" in file}


def _server(config: DictConfig) -> Source:
    """Values from the environment are placeholders here, and stay so until a request is sent."""
    settings = {field.name: config[field.name] for field in fields(ServerModel)}
    if not re.fullmatch(r"\w*", config.api_key_env or ""):
        raise UserError(
            "model.api_key_env takes the name of an environment variable, not the key. "
            "Export the key in a variable, and give only its name."
        )
    settings.update(url=_url(config.url), extra_body=_extra_body(config.extra_body))
    return ServerModel(**settings)


def _url(url: str) -> str:
    query = parse_qsl(url.partition("?")[2], keep_blank_values=True)
    private = [value or name for name, value in query if name != "api-version"]
    has_login = re.search("://[^/?]*@", expanded(url))
    if has_login or "#" in url or not all(map(variables, private)) or _holds_secret(url):
        raise UserError(
            "model.url is stored with the run, so it must hold no password or key, and no query "
            "but api-version. Give the name of the key's variable as model.api_key_env. For a key "
            "in the path or query, write ${oc.env:NAME} in its place."
        )
    if not _is_web_address(expanded(url)):
        # Not quoted, in case it is a key that was given in the wrong place.
        raise UserError("model.url is not a web address. Write it like http://host:8000/v1.")
    return without_chat_route(url)


def _is_web_address(url: str) -> bool:
    try:
        parts = urlsplit(url)
        has_host = bool(parts.hostname) and parts.port != 0
    except ValueError:
        return False
    return has_host and parts.scheme in ("http", "https") and url.isprintable()


def _holds_secret(text: str) -> bool:
    """A shell fills in `$KEY` before we see it, so the environment's keys are looked for too."""
    keys = (
        key for name, key in os.environ.items() if is_secret(name) and len(key) >= _SHORTEST_KEY
    )
    return bool(_LOOKS_SECRET.search(text)) or any(key in text for key in keys)


def _extra_body(given: object) -> str | None:
    body = OmegaConf.to_container(given, resolve=True) if OmegaConf.is_config(given) else given
    try:
        body = json.loads(body) if isinstance(body, str) else body
    except (ValueError, RecursionError):
        body = given
    if body is None or body == {}:
        return None
    if not isinstance(body, dict):
        raise UserError(
            "model.extra_body must be fields with their values. Write it like "
            "'model.extra_body={provider: {only: [azure]}}', with the outer quotes alone."
        )
    for name, value in body.items():
        if name in _SET_ELSEWHERE and not (value is None and name in _MAY_BE_WITHHELD):
            raise UserError(f"model.extra_body cannot set {name}. Use {_SET_ELSEWHERE[name]}.")
        if name in _OURS:
            raise UserError(f"model.extra_body cannot set {name}, which the run sets. Remove it.")
    if exposed := next(_exposed(body), None):
        raise UserError(
            f"model.extra_body is stored with the run, so it must hold no key or password. Put "
            f"the value of {exposed} in an environment variable, and write ${{oc.env:NAME}} there."
        )
    # Once through JSON first, which makes every key text, so that keys can be sorted.
    return json.dumps(json.loads(json.dumps(body)), sort_keys=True)


def _exposed(value: object, name: str = "", is_credential: bool = False) -> Iterator[str]:
    """Yield the names of the fields that hold a credential in plain text."""
    if isinstance(value, dict):
        for field, inner in value.items():
            yield from _exposed(inner, str(field), is_credential or is_secret(str(field)))
    elif isinstance(value, list):
        for inner in value:
            yield from _exposed(inner, name, is_credential)
    elif value and value is not True:
        is_plain = is_credential and not variables(str(value))
        if is_plain or _holds_secret(str(value)):
            yield name
