"""Finds the JSON in a reply, bare, fenced or after reasoning, and reads its fields."""

import ast
import json
import re
import warnings
from collections.abc import Iterator, Mapping
from contextlib import suppress
from functools import lru_cache
from typing import Any, NamedTuple

from bt.tasks.decision.numbers import lone_number
from bt.tasks.reply_text import without_reasoning

_OPENING = re.compile(r"""(?:\[\s*)?\{\s*(?:["']|\w+\s*:)""")
_TOKEN = re.compile(
    r""""(?:[^"\\]|\\.)*+"?|(?<!\w)'(?:[^'\\]|\\.)*+'|[{}\[\]:,]|[^\s"{}\[\]:,]+""", re.S
)
_BOOLEANS = {"true": 1.0, "false": 0.0, "yes": 1.0, "no": 0.0}
_CONFLICT = object()
_MOST_DEPTH = 20
_LONGEST_NUMBER = 30
LONGEST_WORDS = 80


class Field(NamedTuple):
    value: object
    """The field's value, or None if the reply gives no single one."""
    failure: str = ""


class _Scan(NamedTuple):
    sources: list[str]
    """The text of each JSON value in the reply, whole or not."""
    leaves: dict[str, str]
    """Each scalar as it was written, by its dotted path, even in broken or cut-off JSON."""
    lists: dict[str, tuple[str, ...]]
    """The members of each whole list that holds only scalars, as they were written."""
    members: set[str]
    """The paths of the scalars that stand directly in a list, whole or not."""


def field(reply: str, path: str, verdict: bool = False) -> Field:
    """Read the field at a dotted path. `verdict` says that the last JSON value is the answer."""
    documents = [_parsed(source) for source in _scan(reply).sources]
    if not documents or documents[-1] is None:
        return Field(None, "broken_json")
    values = [value for one in documents if (value := _at(one, path)) is not None]
    if not values:
        return Field(None, "missing_field")
    agree = verdict or all(value == values[-1] for value in values)
    return Field(values[-1] if agree and values[-1] is not _CONFLICT else None)


def leaves(reply: str) -> Mapping[str, str]:
    return _scan(reply).leaves


def is_unfinished(reply: str) -> bool:
    """Say whether the reply ends inside a JSON value."""
    sources = _scan(reply).sources
    return bool(sources) and reply.endswith(sources[-1]) and _parsed(sources[-1]) is None


def numbers(reply: str, booleans: bool = True) -> dict[str, float]:
    """Read every field that holds a number, such as 7 or "7/10", or a boolean as 1 or 0."""
    found = {}
    for path, written in leaves(reply).items():
        if len(written) <= _LONGEST_NUMBER:
            truth = _BOOLEANS.get(written.strip("\"'").lower()) if booleans else None
            if (value := _number(written) if truth is None else truth) is not None:
                found[path] = value
    return found


def words(reply: str) -> dict[str, str | tuple[str, ...]]:
    """Read every field that holds a few words or a list of strings, in lower case."""
    scan = _scan(reply)
    lists = {
        path: tuple(_plain(one) for one in members if one[0] in "\"'")
        for path, members in scan.lists.items()
        if not members or any(_is_text(one) and _plain(one) not in _BOOLEANS for one in members)
    }
    short = {
        path: _plain(written)
        for path, written in scan.leaves.items()
        if len(written) <= LONGEST_WORDS and _is_text(written) and path not in scan.members
    }
    return short | lists


def _is_text(written: str) -> bool:
    return written[0] in "\"'" and _number(written) is None


def _plain(written: str) -> str:
    return " ".join(written.strip("\"'").casefold().split())


def remedy(reply: str, path: str) -> str:
    """Name the field to use, if that is what keeps the reply from being read."""
    failure = field(reply, path).failure
    if path and failure == "broken_json":
        return f"It is not valid JSON, which dataset.field={path} needs. Ask for JSON alone."
    if not (names := list(leaves(reply))) or (path and not failure):
        return ""
    likely = [name for name in names if path and path.lower() in name.lower()]
    best = (likely or list(numbers(reply)) or names)[0]
    problem = f"It has no field {path}" if path else "It is JSON"
    listed = ", ".join(map(repr, names[:8]))
    advice = f"dataset.field={best}" if re.fullmatch(r"[\w.]+", best) else "dataset.field"
    return f"{problem}. Name the one to audit, as with {advice}. Its fields are {listed}."


@lru_cache(maxsize=2**12)
def _number(written: str) -> float | None:
    if written[0] in "\"'":
        text = written.strip("\"'")
        return None if re.match(r"0\d", text) else lone_number(text)  # "0042" is an identifier.
    with suppress(ValueError):
        return value if abs(value := float(written)) < 1e15 else None
    return lone_number(written)


@lru_cache(maxsize=256)
def _scan(reply: str) -> _Scan:
    text = (without_reasoning(reply) or "") if "{" in reply else ""
    scan, end = _Scan([], {}, {}, set()), 0
    while opening := _OPENING.search(text, end):
        end = _walk(text, opening.start(), scan)
        scan.sources.append(text[opening.start() : end])
    return scan


def _walk(text: str, start: int, scan: _Scan) -> int:
    """Add the scalars of the value that opens at `start` to `scan`, and return where it ends."""
    path: list[str | int | None] = []  # For each open container: its index, its key, or None.
    members: list[str] | None = None  # Of the innermost list, while it holds only scalars.
    for match in _TOKEN.finditer(text, start):
        token = match[0]
        if token in "{[":
            path.append(None if token == "{" else 0)
            members = None if token == "{" else []
        elif token in "}]":
            path.pop()
            if not path:
                return match.end()
            if members is not None and len(path) <= _MOST_DEPTH:
                scan.lists[_dotted(path)] = tuple(members)
            members = None
        elif token == ",":
            path[-1] = path[-1] + 1 if isinstance(path[-1], int) else None
        elif path[-1] is None:
            path[-1] = ("\\" in token and _parsed(token)) or token.strip("\"'")
        elif token != ":" and match.end() < len(text) and len(path) <= _MOST_DEPTH:
            # A number at the very end may have been cut in two.
            scan.leaves[_dotted(path)] = token
            if members is not None:
                members.append(token)
                scan.members.add(_dotted(path))
    return len(text)


def _dotted(path: list[str | int | None]) -> str:
    return ".".join(map(str, path)).removeprefix("0.")


def _parsed(source: str) -> Any:
    """Parse JSON, or a dictionary as Python prints it. A list of one object is that object."""
    try:
        value = _DECODER.decode(source)
    except (ValueError, RecursionError):
        try:
            with warnings.catch_warnings(action="ignore"):
                value = ast.literal_eval(source) if re.match(r"\[?\{'", source) else None
        except (ValueError, SyntaxError, TypeError, RecursionError, MemoryError):
            return None
    return value[0] if isinstance(value, list) and len(value) == 1 else value


def _members(pairs: list[tuple[str, object]]) -> dict[str, object]:
    """A key that stands twice with two values has neither."""
    members: dict[str, object] = {}
    for key, value in pairs:
        members[key] = value if members.get(key, value) == value else _CONFLICT
    return members


_DECODER = json.JSONDecoder(strict=False, object_pairs_hook=_members)


def _at(document: object, path: str) -> object:
    for key, value in _children(document):
        name, wanted = key.casefold(), path.casefold()
        if wanted == name:
            return value
        if wanted.startswith(f"{name}."):
            return _at(value, wanted[len(name) + 1 :])
    return None


def _children(value: object) -> Iterator[tuple[str, object]]:
    if isinstance(value, dict | list):
        members = value.items() if isinstance(value, dict) else enumerate(value)
        yield from ((str(key), child) for key, child in members)
