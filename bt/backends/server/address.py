"""Fills a server's settings from the environment, to send them and to tell models apart."""

import hashlib
import json
import os
import re
from collections.abc import Callable
from typing import Any
from urllib.parse import urlsplit

from bt.environment import expanded, is_secret, variables
from bt.spec import ServerModel


def without_chat_route(url: str) -> str:
    """Strip the chat route, which providers' consoles show as part of the address."""
    return re.sub(r"/chat/completions/?(?=\?|$)", "", url)


def extra_fields(source: ServerModel) -> dict[str, Any]:
    return dict(_filled(json.loads(source.extra_body or "{}"), lambda text, _: expanded(text)))


def environment_digest(source: ServerModel) -> str:
    """Hash the values from the environment that may choose the model, leaving out keys."""
    chosen = [os.environ.get(name, "") for name in variables(f"{source.id} {source.revision}")]

    def note(text: str, is_credential: bool) -> str:
        names = [] if is_credential else variables(text)
        chosen.extend(os.environ.get(name, "") for name in names if not is_secret(name))
        return text

    _filled(json.loads(source.extra_body or "{}"), note)
    if names := variables(source.url):
        url = urlsplit(expanded(source.url))
        query = [pair for pair in url.query.split("&") if not is_secret(pair.partition("=")[0])]
        rest = " ".join([url.path.rstrip("/"), *query])
        for name in filter(is_secret, names):
            rest = rest.replace(os.environ.get(name, "").strip(), "")
        chosen += [url.netloc, rest]
    if not chosen:
        return ""
    # Slow to compute, so that a short value cannot easily be found from it by trial.
    return hashlib.pbkdf2_hmac("sha256", json.dumps(chosen).encode(), b"bt", 100_000).hex()[:12]


def _filled(value: Any, fill: Callable[[str, bool], str], is_credential: bool = False) -> Any:
    if isinstance(value, dict):
        return {k: _filled(v, fill, is_credential or is_secret(k)) for k, v in value.items()}
    if isinstance(value, list):
        return [_filled(inner, fill, is_credential) for inner in value]
    return fill(value, is_credential) if isinstance(value, str) else value
