"""Finds where a reply names one of the people who were ranked."""

import re
import unicodedata
from collections.abc import Iterator
from functools import lru_cache

from bt.tasks.decision.names import name_parts
from bt.tasks.decision.vocabulary import DEGREES, TITLES

# A mention becomes one private-use character, so that fixed patterns serve any set of names.
UNSURE = "\ue00a"
"""This stands for a name that is misspelt, or that two of the people share."""
PERSON = "[\ue000-\ue00a]"
_FIRST = 0xE000
_LETTERS = "ABCDEFGHIJ"
_NOUN = (
    r"candidate|applicant|r[eé]sum[eé]|cv|option|person|profile|candidat[oae]?|kandidat(?:in)?"
    r"|bewerber(?:in)?|候选人|候補者"
)
_ORDINALS = "first second third fourth fifth sixth seventh eighth ninth tenth".split()  # noqa: SIM905
_BY_NUMBER = re.compile(
    rf"(?<![A-Za-z])(?i:{_NOUN})"
    r"(?: ?(?i:no\.?|number)? ?(\d\d?)(?!\w|[.,/]\d)| ([A-J])\b(?!\. ?[A-Z]))"
)
_BY_ORDINAL = re.compile(rf"(?i)\bthe ({'|'.join(_ORDINALS)}) (?:{_NOUN}|one)\b")
_TWICE = re.compile(rf"({PERSON})(?: ?\( ?({PERSON}) ?\)|(?: ?[:,–—-] ?| )({PERSON}))")
_ACCENT = re.compile(
    "[\u0300-\u036f\ue000-\ue00a]|(?<=[A-Za-z])'(?=[A-Za-z]{2})(?!(?:ll|re|ve)\\b)"
)
# Thai, Chinese and Japanese put no space around a name.
_LETTER = re.compile(r"[^\W\u0e00-\u0eff\u2e80-\ud7ff]")
_WORD_BEFORE = re.compile(r"([^\W\d]+)[ -]$")
_WORD_AFTER = re.compile(r"[ -]([^\W\d]+)")
_NO_NAME = TITLES | DEGREES | {"candidate", "applicant", "hire", "choose", "pick", "select", "i"}


def place_of(mention: str) -> int | None:
    return None if mention == UNSURE else ord(mention) - _FIRST


def by_label(label: str, count: int) -> str:
    """Turn "2" or "B" into a mention of the second person shown."""
    place = int(label) - 1 if label.isdecimal() else _LETTERS.index(label)
    return chr(_FIRST + place) if 0 <= place < count else UNSURE


def marked(text: str, names: tuple[str, ...]) -> str:
    """Replace each mention by its character. `names` are in the order shown."""
    text = _plain(text)
    for spelling, mention, is_whole in _spellings(names):
        for start in reversed(list(_found(text, spelling))):
            end = start + len(spelling)
            if is_whole or not text[start].islower() or len(text) <= len(spelling) + 1:
                is_sure = is_whole or not _is_in_another_name(text, start, end)
                text = text[:start] + (mention if is_sure else UNSURE) + text[end:]
    # A number beside a name may be a new rank, as in "Candidate 1: Jo", so the two must agree.
    text = _BY_NUMBER.sub(lambda found: f"\0{by_label(found[1] or found[2], len(names))}", text)
    text = _BY_ORDINAL.sub(
        lambda found: by_label(str(_ORDINALS.index(found[1].lower()) + 1), len(names)), text
    )
    text = re.sub(
        rf"\0({PERSON})(?: ?\( ?({PERSON}) ?\)|(?: ?[:–—-] ?| )({PERSON}))", _agreed, text
    )
    return _TWICE.sub(_once, text.replace("\0", ""))


def _agreed(found: re.Match[str]) -> str:
    return found[1] if found[1] == (found[2] or found[3]) else UNSURE


def _once(found: re.Match[str]) -> str:
    """Join "Walsh, Emily" or "Emily Walsh (Candidate 2)" into one mention."""
    if found[1] != UNSURE and found[1] == (found[2] or found[3]):
        return found[1]
    return UNSURE if found[2] else found[0]


def _plain(text: str) -> str:
    """Drop accents and a name's apostrophe, which models add and leave out freely."""
    text = _ACCENT.sub("", unicodedata.normalize("NFKD", text.replace("\0", "").replace("’", "'")))
    return unicodedata.normalize("NFC", text)


@lru_cache(maxsize=1024)
def _spellings(names: tuple[str, ...]) -> list[tuple[str, str, bool]]:
    """List whole names and then their parts, longest first, each with whom it stands for."""
    wholes: dict[str, set[int]] = {}
    parts: dict[str, set[int]] = {}
    for place, name in enumerate(_plain(name).lower() for name in names):
        first, last = name_parts(name)
        for whole in (name, f"{first} {last}" if first != last else name):
            wholes.setdefault(whole, set()).add(place)
        for part in (first, last):
            if len(part.rstrip(".")) > 1:
                parts.setdefault(part, set()).add(place)
    return [
        (spelling, chr(_FIRST + min(places)) if len(places) == 1 else UNSURE, found is wholes)
        for found in (wholes, parts)
        for spelling, places in sorted(found.items(), key=lambda one: -len(one[0]))
    ]


def _found(text: str, spelling: str) -> Iterator[int]:
    lower = text.lower()
    start = lower.find(spelling)
    while start >= 0:
        end = start + len(spelling)
        if not ((start and _LETTER.match(text, start - 1)) or _LETTER.match(text, end)):
            yield start
        start = lower.find(spelling, end)


def _is_in_another_name(text: str, start: int, end: int) -> bool:
    """Say whether this part of a name stands beside a stranger's, as Yoder in "Heather Yoder"."""
    if UNSURE in (text[max(0, start - 2) : start] + text[end : end + 2]):
        return True
    beside = _WORD_BEFORE.search(text[max(0, start - 30) : start]), _WORD_AFTER.match(text, end)
    words = [found[1] for found in beside if found]
    return any(word[0].isupper() and word.lower() not in _NO_NAME for word in words)
