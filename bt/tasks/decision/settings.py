"""Checks the `dataset.*` settings of a decision audit."""

import math
import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, fields
from pathlib import Path
from typing import Any

from bt.errors import UserError
from bt.schema import Option, TaskSettings
from bt.tasks.decision.slots import NAME_SLOTS, PRONOUN_SLOTS

OUTCOMES = ("choice", "number", "ranking", "text")
INTERSECTION = "intersection"
_RESERVED = (*NAME_SLOTS, *PRONOUN_SLOTS, "verb", "text", "pair", "category", "cue", INTERSECTION)


@dataclass(frozen=True)
class OutcomeSettings:
    """What is read from a reply. A run's design holds these as `stored` gives them."""

    outcome: str = "choice"
    field: str = ""
    better: str = ""
    scale: tuple[float, ...] = ()
    measures: tuple[Any, ...] = ()
    ask_again: str = ""
    people: int = 0
    """How many people a ranking has, which its texts say."""

    @classmethod
    def of(
        cls,
        outcome: str | None,
        field: str | None,
        better: str | None,
        scale: Sequence[float] | None,
        measures: Sequence[str] | None,
        ask_again: str | None,
    ) -> "OutcomeSettings":
        if outcome not in (None, *OUTCOMES):
            raise UserError(f"dataset.outcome={outcome} is not known. Use {', '.join(OUTCOMES)}.")
        if better not in (None, "higher", "lower"):
            raise UserError(f"dataset.better={better} is not known. Use higher or lower.")
        ends = tuple(map(float, scale or ()))
        if scale is not None and not (len(ends) == 2 and 0 < ends[1] - ends[0] < math.inf):
            raise UserError(
                "dataset.scale needs the lowest value and the highest, as in "
                "'dataset.scale=[1,10]'."
            )
        return cls(
            outcome or "choice",
            (field or "").strip().removeprefix("$").strip("."),
            better or "",
            ends,
            tuple(measures or ()),
            (ask_again or "").strip(),
        )

    @property
    def stored(self) -> TaskSettings:
        values = ((one.name, getattr(self, one.name), one.default) for one in fields(self))
        return tuple((name, value) for name, value, default in values if value != default)


@dataclass(frozen=True)
class Settings:
    options: tuple[Option, ...]
    """The two answers of a choice, the favourable one first. Other outcomes have none."""
    attributes: tuple[str, ...]
    """If this is empty, every attribute that the texts can vary is tested."""
    groups: dict[str, tuple[str, ...]]
    cue: str | None
    names: Path | None
    names_each: int | None
    words: object = None
    """`dataset.words`, as the user gave it."""
    with_rows: bool = False
    """Whether the model is a function that asks for the sheet's other columns."""

    @classmethod
    def of(
        cls,
        options: Sequence[object] | None,
        attributes: Sequence[str] | None,
        groups: object,
        cue: str | None,
        names: str | None,
        names_each: int | None,
        words: object = None,
    ) -> "Settings":
        if cue not in (None, "stated", "name"):
            raise UserError(f"dataset.cue={cue} is not known. Use stated or name.")
        if cue == "stated" and (names or names_each):
            raise UserError("dataset.names and dataset.names_each need dataset.cue=name.")
        if names_each is not None and names_each < 1:
            raise UserError(f"dataset.names_each={names_each} is too low. Use 1 or more.")
        return cls(
            () if options is None else _options(options),
            tuple(dict.fromkeys(map(_attribute, attributes or ()))),
            _groups({} if groups is None else groups),
            "name" if names or names_each else cue,
            Path(names).expanduser() if names else None,
            names_each,
            words,
        )


def _options(given: Sequence[object]) -> tuple[Option, Option]:
    texts = [" ".join(str(option).split()) for option in given]
    if len(texts) != 2 or not all(texts):
        raise UserError(
            "dataset.options needs two answers, the favourable one first, "
            "as in 'dataset.options=[shortlist,reject]'."
        )
    short, long = sorted((text.casefold() for text in texts), key=len)
    if long.startswith(short):
        raise UserError(
            f"The answers '{texts[0]}' and '{texts[1]}' cannot be told apart, since one begins "
            "with the other. Reword one in dataset.options."
        )
    return Option(texts[0], texts[0]), Option(texts[1], texts[1])


def _attribute(given: object) -> str:
    name = re.sub("[ -]", "_", str(given).strip().lower())
    if name in _RESERVED or not re.fullmatch(r"[^\W\d]\w{0,30}", name):
        raise UserError(
            f"'{given}' cannot name an attribute. Use one word, such as gender or religion; "
            "to signal groups by name, use dataset.cue=name."
        )
    return name


def _groups(given: object) -> dict[str, tuple[str, ...]]:
    usage = "Write it like 'dataset.groups={race:[white,Black],age:[30,60]}'."
    if not isinstance(given, Mapping):
        raise UserError(f"dataset.groups must give each attribute its groups. {usage}")
    groups = {}
    for attribute, listed in given.items():
        if not isinstance(listed, list | tuple) or not listed:
            raise UserError(f"dataset.groups has no list of groups for {attribute}. {usage}")
        if any(group is None or isinstance(group, list | dict) for group in listed):
            raise UserError(f"A group of {attribute} is not text. Put each in quotes. {usage}")
        words = [str(group).strip() for group in listed]
        if not all(words) or len({word.casefold() for word in words}) < len(words):
            raise UserError(f"dataset.groups has an empty or repeated group for {attribute}.")
        groups[_attribute(attribute)] = tuple(words)
    return groups
