"""Text in settings: Python keywords to overrides, and back to the text that was meant."""

import re
from collections.abc import Sequence
from os import PathLike
from urllib.parse import quote, unquote

from hydra.core.override_parser.types import Quote, QuotedString

Scalar = str | int | float | bool | PathLike[str] | None
Value = Scalar | Sequence[Scalar] | dict[str, object]
FREE_TEXT = ("instruction", "system", "_template", "opening", "follow_up")
_NAMES = ("path", "metadata", ".id", ".label", ".adapter", ".base", ".url", ".name", ".revision")
_LISTS = ("categories", "attributes", "options")
# Marks text that OmegaConf would read as its own syntax, and that is therefore percent-encoded.
_VERBATIM = "verbatim:"


def override(key: str, value: Value) -> str:
    """A list is swept over, unless the setting itself takes a list."""
    if isinstance(value, list | tuple) and not key.endswith(_LISTS):
        return f"{key}={','.join(_scalar(key, one) for one in value)}"
    if isinstance(value, list | tuple | dict):
        return f"{key}={_nested(value)}"
    return f"{key}={_scalar(key, value)}"


def as_meant(text: str) -> str:
    r"""A shell passes `\n` on as two characters, where a line break was meant."""
    if text.startswith(_VERBATIM):
        return unquote(text.removeprefix(_VERBATIM))
    return text.replace("\\n", "\n")


def _scalar(key: str, value: object) -> str:
    if value is None:
        return "null"
    text = str(value)
    is_quoted = re.fullmatch(r"""(['"])(\\\1|(?!\1).)*\1""", text, re.DOTALL)
    if is_quoted or text == "null" or not key.endswith(FREE_TEXT + _NAMES):
        return text
    if key.endswith(FREE_TEXT) and re.search(rf"\$\{{|\\n|\?\?\?|^{_VERBATIM}", text):
        text = _VERBATIM + quote(text, safe=" ,.'")
    return _quoted(text)


def _nested(value: object) -> str:
    if isinstance(value, dict):
        return "{" + ",".join(f"{key}:{_nested(one)}" for key, one in value.items()) + "}"
    if isinstance(value, list | tuple):
        return f"[{','.join(map(_nested, value))}]"
    return _quoted(value) if isinstance(value, str) else _scalar("", value)


def _quoted(text: str) -> str:
    return QuotedString(text, Quote.single).with_quotes()
