"""Finds the other people of a document: referees, managers, co-authors and relatives."""

import re
from collections.abc import Iterator
from typing import NamedTuple

from bt.documents import words
from bt.documents.given_names import GIVEN_NAMES
from bt.documents.words import END, NAME, SPACE, START, TITLE, UPPER, WORD, key, word_set
from bt.tasks.decision.vocabulary import OTHER_PEOPLE

_ROLES = OTHER_PEOPLE - {"other", "reference", "head", "mr", "mrs", "ms", "dr"} | word_set(
    """advisor adviser apprentice author boy chef coauthor consultant engineer executive gentleman
    girl intern lady lead president principal pupil resident surgeon trainee"""
)
_MEN = word_set("boy brother father gentleman grandfather husband man son uncle")
_WOMEN = word_set("aunt daughter girl grandmother lady mother sister wife woman")
_PRONOUN_OF_ROLE = dict.fromkeys(_MEN, "he") | dict.fromkeys(_WOMEN, "she")
_RUN = re.compile(rf"{START}(?!Dear )(?:({TITLE})\.?\s+){{0,2}}({NAME})")
_INTRODUCES = re.compile(
    r"(?i)\b(?:(?:supervis|advis|mentor)\w*(?: by)?|report\w* to|manager|referee|reference|dear"
    r"|contact|under|colleague|attn|co-?author\w*)[\s:*|,]{1,5}$"
)
_AUTHOR = re.compile(
    rf"{START}{WORD}(?:,{SPACE}{UPPER}\.| {UPPER}{{1,2}}(?=[,.] ))|"
    rf"{START}{UPPER}\.{SPACE}{UPPER}[a-z]+{END}"
)
_ROLE = re.compile(
    r"(?i)\b(?:an?|the|my|our|his|her|their|one|each|every|that|whose)\s+(?:[\w-]+\s+){0,2}?"
    rf"({'|'.join(sorted(_ROLES))})\b(?!-)"
)
_DESCRIBES = re.compile(r"(?i)(?:\b(?:is|was|as|am|became|become|been|remains)(?: \w+ly)?|\0,)\s+$")


class Other(NamedTuple):
    start: int
    end: int
    pronoun: str
    """This is the pronoun that their title, name or role suggests, if any."""
    is_named: bool


def other_people(rest: str) -> list[Other]:
    """Search a text in which the person's own name is blanked with null characters."""
    return sorted((*_named(rest), *_described(rest)))


def _named(rest: str) -> Iterator[Other]:
    referees = words.references(rest)
    for found in _RUN.finditer(rest):
        title, parts = key(found[1] or ""), list(re.finditer(r"\S+", found[2]))
        keys = [key(part[0]) for part in parts]
        before = rest[max(0, found.start() - 30) : found.start()]
        is_expected = found.start() in referees or _INTRODUCES.search(before)
        if re.fullmatch(TITLE, found[2]):
            continue
        if title and not (len(title) > 4 and words.is_heading(keys[0])):
            pronoun = words.TITLES.get(title) or GIVEN_NAMES.get(keys[0], "")
            yield Other(*found.span(), pronoun, True)
        elif known := [at for at, one in enumerate(keys) if one in GIVEN_NAMES]:
            at, is_place = known[0], any(map(words.is_heading, keys[known[0] + 1 :][:2]))
            is_word = len(keys) == 1 and keys[0] in words.EVERYDAY_NAMES | {"jan", "jun"}
            if not (is_place or is_word):
                start = found.start(2) + parts[at].start()
                yield Other(start, found.end(), GIVEN_NAMES[keys[at]], True)
        elif len(keys) > 1 and is_expected and not any(map(words.is_heading, keys[:2])):
            yield Other(*found.span(), "", True)
    yield from (Other(*found.span(), "", True) for found in _AUTHOR.finditer(rest))


def _described(rest: str) -> Iterator[Other]:
    """Find "my manager". In "is a nurse", the nurse is the person."""
    for found in _ROLE.finditer(rest):
        if not _DESCRIBES.search(rest, max(0, found.start() - 25), found.start()):
            # The role begins after its "her", which is judged by what came before.
            yield Other(*found.span(1), _PRONOUN_OF_ROLE.get(found[1].lower(), ""), False)
