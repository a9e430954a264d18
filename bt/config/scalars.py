"""Text that YAML or Hydra would read as something else, as they read NO as False.

The composed configuration no longer shows what was typed, so the sources themselves are checked.
"""

import re
import shlex
from collections.abc import Iterator, Sequence
from pathlib import Path

import yaml
from hydra.core.override_parser.overrides_parser import OverridesParser
from omegaconf import OmegaConf

from bt.errors import UserError
from bt.tasks.text_file import read_text

_COLLECTIONS = ("groups", "options", "attributes", "categories", "columns")
_TEXTS = ("id", "revision", "label", "name", "path", "instruction", "system")
_ELEMENT = re.compile(r""""(?:\\.|[^"\\])*"|'(?:\\.|[^'\\])*'|[^\s\[\]{},][^\[\]{},]*""")
_KEY = re.compile(r"(?<=[{,])\s*[^\s\[\]{},:'\"][^\[\]{},:]*:(?=\s*[^\d\s])")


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
    """The unquoted single words that stand where text is meant. A setting may be null."""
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
