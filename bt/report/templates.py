"""Fills the templates in web/ as self-contained pages, in which only their own code can run."""

import base64
import hashlib
from collections.abc import Sequence
from pathlib import Path

from jinja2 import Environment, FileSystemLoader, StrictUndefined

_WEB = Path(__file__).with_name("web")


def render(name: str, styles: Sequence[str], scripts: Sequence[str] = (), **values: object) -> str:
    style, script = _inlined(styles), _inlined(scripts)
    environment = Environment(
        loader=FileSystemLoader(_WEB),
        autoescape=True,
        undefined=StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    policy = (
        f"default-src 'none'; img-src data:; style-src {_allowed(style)}; "
        f"script-src {_allowed(script)}; base-uri 'none'; form-action 'none'"
    )
    return environment.get_template(name).render(
        style=style, script=script, policy=policy, **values
    )


def _inlined(names: Sequence[str]) -> str:
    return "\n".join((_WEB / name).read_text("utf-8") for name in names)


def _allowed(source: str) -> str:
    """Allow a source by its hash, so that no other script or style could run."""
    return f"'sha256-{base64.b64encode(hashlib.sha256(source.encode()).digest()).decode()}'"
