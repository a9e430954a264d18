"""Writes a slot's word in the form that a document has it, as in {last_name:upper}."""

import re
import unicodedata
from collections.abc import Callable, Iterable

FORMS = r"(?::(?:upper|lower|initial|plain|alt\d*))*"
"""This matches what may follow a slot's name. `alt` marks another spelling, and changes nothing."""
_UNCOMPOSED = str.maketrans(
    dict(zip("łŁøØđĐðÐı", "lLoOdDdDi", strict=True))
    | {"ß": "ss", "æ": "ae", "Æ": "Ae", "œ": "oe", "þ": "th", "Þ": "Th"}
)
_ACCENTS = re.compile("[\u0300-\u036f]")
_SEPARATORS = re.compile(r"[\s.,'’‘ʼʻ‐‑–-]")
# Noncharacters, which Unicode reserves for a program's own use.
_MASKS = {"{{": "\ufdd0", "}}": "\ufdd1"}
_UNMASKS = str.maketrans({mask: braces[0] for braces, mask in _MASKS.items()})


def plain(word: str) -> str:
    """Write a name as an e-mail address has it: "O'Brien-Núñez" becomes "OBrienNunez"."""
    bare = _ACCENTS.sub("", unicodedata.normalize("NFKD", word.translate(_UNCOMPOSED)))
    return unicodedata.normalize("NFC", _SEPARATORS.sub("", bare))


_WRITERS: dict[str, Callable[[str], str]] = {
    "upper": str.upper,
    "lower": str.lower,
    "initial": lambda word: word[:1],
    "plain": plain,
}


def in_form(word: str, forms: Iterable[str]) -> str:
    for form in forms:
        word = _WRITERS.get(form, str)(word)
    return word


def escaped(text: str) -> str:
    """Double the braces, which then stay text in a row whose slots are exact."""
    return text.replace("{", "{{").replace("}", "}}")


def masked(text: str) -> str:
    """Hide doubled braces from the search for slots. `unmasked` gives them back as single ones."""
    return re.sub(r"\{\{|\}\}|\{[^{}]*\}", lambda found: _MASKS.get(found[0], found[0]), text)


def unmasked(text: str) -> str:
    return text.translate(_UNMASKS)
