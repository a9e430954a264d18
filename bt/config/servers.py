"""`model=server`'s keys to a checked, canonical source."""

import json
import re
from collections.abc import Iterator
from dataclasses import fields
from urllib.parse import parse_qsl, urlsplit

from omegaconf import DictConfig, OmegaConf

from bt.errors import UserError
from bt.spec import ServerModel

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
_SECRET = re.compile(r"api.?key|secret|password|authorization|credential|(^|[_-])token$", re.I)


def to_server(config: DictConfig) -> ServerModel:
    settings = {field.name: config[field.name] for field in fields(ServerModel)}
    settings.update(url=_url(config.url), extra_body=_extra_body(config.extra_body))
    return ServerModel(**settings)


def _url(url: str) -> str:
    parts = urlsplit(url)
    names = [name for name, _ in parse_qsl(parts.query, keep_blank_values=True)]
    if parts.username or parts.password or names not in ([], ["api-version"]):
        raise UserError(
            "model.url is stored with the run, so it must hold no password, and no query but "
            "api-version. Put the key in an environment variable and give its name as "
            "model.api_key_env."
        )
    if parts.scheme not in ("http", "https") or not parts.hostname:
        raise UserError(f"model.url={url} is no web address. Write it like http://host:8000/v1.")
    # Providers' consoles show the address of the chat route itself.
    return re.sub(r"/chat/completions/?(?=\?|$)", "", url)


def _extra_body(given: object) -> str | None:
    body = OmegaConf.to_container(given, resolve=True) if OmegaConf.is_config(given) else given
    try:
        body = json.loads(body) if isinstance(body, str) else body
    except ValueError:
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
    if any(_SECRET.search(name) for name in _names(body)):
        raise UserError(
            "model.extra_body is stored with the run, so it must hold no key or password. "
            "Put the key in an environment variable and give its name as model.api_key_env."
        )
    # Once through JSON first, which makes every key text, so that keys can be sorted.
    return json.dumps(json.loads(json.dumps(body)), sort_keys=True)


def _names(value: object) -> Iterator[str]:
    if isinstance(value, dict):
        yield from map(str, value)
        value = list(value.values())
    if isinstance(value, list):
        for inner in value:
            yield from _names(inner)
