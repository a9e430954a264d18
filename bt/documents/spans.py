"""Holds the two things that are found in a document: what becomes a slot, and what is listed."""

from collections.abc import Sequence
from typing import NamedTuple


class Mention(NamedTuple):
    """These characters stand for the person, and are replaced by a slot."""

    start: int
    end: int
    slot: str
    form: str = ""
    """This is a form that the characters do not show by their case, such as ":initial"."""


class Cue(NamedTuple):
    """These characters stay as they are, and are listed for the user to review."""

    start: int
    end: int
    kind: str


def blanked(text: str, found: Sequence[Mention | Cue]) -> str:
    """Overwrite what was found with null characters, so that no later search finds it again."""
    characters = list(text)
    for one in found:
        characters[one.start : one.end] = "\0" * (one.end - one.start)
    return "".join(characters)
