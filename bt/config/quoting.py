"""Keeps text in settings as it was meant, where Hydra or YAML would read it as something else.

The composed configuration no longer shows what was typed (YAML reads NO as False), so the command
line and the config files themselves are checked.
"""

import re
import shlex
from collections.abc import Iterator, Sequence
from os import PathLike
from pathlib import Path
from urllib.parse import quote, unquote

import yaml
from hydra.core.override_parser.overrides_parser import OverridesParser
from hydra.core.override_parser.types import Quote, QuotedString
from omegaconf import OmegaConf

from bt.errors import UserError
from bt.tasks.files import read_text

Scalar = str | int | float | bool | PathLike[str] | None
Value = Scalar | Sequence[Scalar] | dict[str, object]
FREE_TEXT = ("instruction", "system", "_template", "opening", "follow_up", "ask_again")
_NAMES = ("path", "metadata", ".id", ".label", ".adapter", ".base", ".url", ".name", ".revision")
_TAKE_LISTS = ("categories", "attributes", "options", "scale", "measures")
# Marks text that OmegaConf would read as its own syntax, and that is therefore percent-encoded.
_VERBATIM = "verbatim:"
_COLLECTIONS = ("groups", "options", "attributes", "categories", "columns", "words")
_TEXTS = ("id", "revision", "label", "name", "path", "instruction", "system")
_ELEMENT = re.compile(r""""(?:\\.|[^"\\])*"|'(?:\\.|[^'\\])*'|[^\s\[\]{},][^\[\]{},]*""")
_KEY = re.compile(r"(?<=[{,])\s*[^\s\[\]{},:'\"][^\[\]{},:]*:(?=\s*[^\d\s])")


def override(key: str, value: Value) -> str:
    """Write a Python keyword as an override. A list is swept over, unless the key takes a list."""
    if isinstance(value, list | tuple) and not key.endswith(_TAKE_LISTS):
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


def check_typed(line: str) -> None:
    """Refuse an override in which a word would be changed, such as 1.10 to 1.1."""
    key, _, value = line.partition("=")
    if key.startswith("model.extra_body") or not _holds_text(key.split(".")):
        return
    for word in _ELEMENT.findall(_KEY.sub("", value)):
        if re.fullmatch(r"(?i)[-+]?([\d.][\d_.e+-]*|true|false|inf|nan)", word := word.strip()):
            (parsed,) = OverridesParser.create().parse_overrides([f"word={word}"])
            if str(parsed.value()) != word:
                raise UserError(
                    f"In {key}, {word} would be read as {parsed.value()}. Put it in quotes: "
                    f"{with_quotes(key, value)}"
                )


def with_quotes(key: str, value: str) -> str:
    """Write the override for a shell, with each word of a list or mapping in quotes."""

    def quoted(match: re.Match[str]) -> str:
        word = match[0].strip()
        return word if word[0] in "\"'" else '"{}"'.format(word.replace('"', r"\""))

    if key.endswith(("options", "attributes", "categories")):
        value = "[{}]".format(value.removeprefix("[").removesuffix("]"))
    if not (value.startswith(("[", "{")) and _holds_text(key.split("."), _COLLECTIONS)):
        return shlex.quote('{}="{}"'.format(key, value.replace('"', r"\"")))
    parts = re.split(f"({_KEY.pattern})", value) if value.startswith("{") else [value]
    parts[::2] = [_ELEMENT.sub(quoted, part) for part in parts[::2]]
    return shlex.quote(f"{key}={''.join(parts)}")


def check_config_files(folder: str | None, overrides: Sequence[str]) -> None:
    """Refuse such a word in the user's files that the command names, or that those name."""
    files = (
        set(Path(folder).glob("*/**/*.yaml")) | set(Path(folder).glob("*.yaml")) if folder else ()
    )
    unread, named = sorted(files), {"config", *re.findall(r"[\w-]+", " ".join(overrides))}
    while file := next((one for one in unread if one.stem.split(".")[0] in named), None):
        unread.remove(file)
        text = read_text(file)
        named.update(re.findall(r"[\w-]+", text))
        for node in _plain_words(yaml.compose(text, yaml.SafeLoader), ()):
            read = OmegaConf.to_container(OmegaConf.create(f"- {node.value}"))
            if isinstance(read, list) and str(read[0]) != node.value:
                raise UserError(
                    f"{file}, line {node.start_mark.line + 1}: YAML reads {node.value} as "
                    f'{read[0]}. Put it in quotes: "{node.value}".'
                )


def _holds_text(keys: Sequence[object], last: Sequence[str] = _TEXTS) -> bool:
    return any(key in _COLLECTIONS for key in keys) or any(key in last for key in keys[-1:])


def _plain_words(node: yaml.Node | None, keys: tuple[object, ...]) -> Iterator[yaml.ScalarNode]:
    """Yield the unquoted single words that stand where text is meant, apart from null."""
    if isinstance(node, yaml.MappingNode):
        for key, value in node.value:
            is_null = value.tag.endswith(":null")
            if key.value not in ("extra_body", "hydra", "defaults") and not is_null:
                yield from _plain_words(value, (*keys, key.value))
    elif isinstance(node, yaml.SequenceNode):
        for value in node.value:
            yield from _plain_words(value, keys)
    elif isinstance(node, yaml.ScalarNode) and not node.style:
        yield from [node] if _holds_text(keys) and re.fullmatch(r"[\w.:+~-]+", node.value) else []
