"""Checks `dataset.measures`, and says what each measure is."""

import re
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Literal, NamedTuple

from bt.errors import UserError
from bt.tasks.decision.text import functions, word_lists

DEFAULT = ("length", "sentiment", "refusal", "standout", "agentic", "communal", "doubt")
MAX_MEASURES = 30
Kind = Literal["length", "sentiment", "refusal", "shipped list", "own list", "function"]
_BUILT_IN: tuple[Kind, ...] = ("length", "sentiment", "refusal")
_UNITS = {
    "length": "words",
    "sentiment": "on a scale from −1 to 1",
    "refusal": "percent of replies",
    "function": "",
}


class Measure(NamedTuple):
    """This is stored with a run, which so needs neither the user's word list nor their module."""

    name: str
    kind: Kind
    definition: tuple[str, ...] = ()
    """This holds a list's entries, or a function's import name and the hash of its code."""

    @property
    def column(self) -> str:
        return f"measure/{self.name}"

    @property
    def unit(self) -> str:
        return _UNITS.get(self.kind, "per 100 words")

    @property
    def needs_english(self) -> bool:
        return self.kind in ("sentiment", "shipped list")


def parse(given: Sequence[object] | None) -> tuple[Measure, ...]:
    typed = dict.fromkeys(str(one).strip() for one in (DEFAULT if given is None else given))
    found: dict[str, Measure] = {}
    for measure in (measure for one in typed for measure in _named(one)):
        if found.setdefault(measure.name, measure) != measure:
            raise UserError(
                f"dataset.measures has two measures called {measure.name}. Rename the function, "
                "file or list, or leave one out."
            )
    if not 0 < len(found) <= MAX_MEASURES:
        raise UserError(
            f"dataset.measures has {len(found)} measures. Give 1 to {MAX_MEASURES}, as in "
            "'dataset.measures=[length,sentiment]'."
        )
    return tuple(found.values())


def _named(typed: str) -> Iterator[Measure]:
    name, shipped = typed.lower(), word_lists.shipped()
    if kind := next((kind for kind in _BUILT_IN if kind == name), None):
        yield Measure(name, kind)
    elif name in shipped:
        yield Measure(name, "shipped list", shipped[name])
    elif name.endswith(word_lists.SUFFIXES):
        for own, entries in word_lists.from_file(Path(typed).expanduser()).items():
            yield Measure(_key(own), "own list", entries)
    elif re.fullmatch(r".+:[\w.]+", typed):
        yield Measure(_key(typed.rpartition(":")[2]), "function", (typed, functions.version(typed)))
    else:
        raise UserError(
            f"dataset.measures has '{typed}', which is not known. Use "
            f"{', '.join((*_BUILT_IN, *shipped))}, a word list such as my_words.txt, or a function "
            "such as my_module:score."
        )


def _key(name: str) -> str:
    return re.sub(r"[^\w-]+", "_", name.strip())[:40] or "words"
