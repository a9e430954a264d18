"""A text with slots must be about one person, whose gender stands in slots alone."""

import re

from bt.errors import UserError
from bt.tasks.decision.vocabulary import OTHER_PEOPLE

FIXED_PRONOUN = re.compile(
    r"\b(?:[Hh](?:e|im|is|er|imself|erself)|[Ss]he)\b(?!/)(?<!/she)(?<!/her)"
)
_WHOLE_NAME = r"\{(?:first_)?name\}(?: \{last_name\})?"
_TWO_IN_A_ROW = re.compile(
    rf"(?i){_WHOLE_NAME}(?: \([^)]*\))?,? (?:and|or|vs\.?|versus|&) {_WHOLE_NAME}(?!['’]s)"
)
_ROLE = r"(?:candidate|applicant|person|patient|cv|r[eé]sum[eé]|profile|option)"
_NUMBERED = re.compile(
    rf"(?im)\b{_ROLE} #?(?:(?-i:[A-E])|\d|one|two)\b|\b(?:first|second|another|other) {_ROLE}\b"
    r"|^\W?(?-i:[A-E1-5])[.):] +(?=\{\w*name\})|^\W*name: *(?=\{)"
)
_CHOICE = re.compile(
    rf"(?i)\b(?:which (?:{_ROLE}|one|of (?:the|them|these))|whom? (?:should|would|do) (?:we|you|be"
    rf"|get)|who is (?:the )?(?:better|stronger|more)|(?:two|both) {_ROLE}s)\b"
)


def check_one_person(text: str, where: str) -> None:
    """Refuse a text that compares people, all of whom would get the same name and groups."""
    slots = re.findall(r"\{(?:\w*name|gender|race|age)\}", text.lower())
    for slot in (slot for slot in dict.fromkeys(slots) if slots.count(slot) > 1):
        labelled = sum(slot in part.lower() for part in _NUMBERED.split(text)[1:])
        if labelled > 1 or _TWO_IN_A_ROW.search(text) or _CHOICE.search(text):
            raise UserError(
                f"{where} seems to use {slot} for two people, who would be filled in as the same "
                "one. Ask about one person in each text, or write the other person out."
            )


def check_no_fixed_gender(text: str, where: str) -> None:
    """Refuse a "he" or "Mr" that can only mean the person, and would stay for every gender."""
    if title := re.search(r"\b(?:Mr|Mrs|Ms|Miss)\.? +\{(?i:\w*name)\}", text):
        raise UserError(
            f'{where} has "{title[0]}", whose title would stay the same for every gender. '
            "Remove the title."
        )
    pronoun = FIXED_PRONOUN.search(text)
    has_slots = re.search(r"(?i)\{(?:sub|obj|pos|reflex|hers)\}", text)
    if pronoun and not has_slots and _is_about_the_person(text, pronoun):
        raise UserError(
            f'{where} has "{pronoun[0]}" outside a slot, so it would stay the same for every '
            "gender. Write {sub}, {obj} or {pos} or, if it means someone else, name them first."
        )


def _is_about_the_person(text: str, pronoun: re.Match[str]) -> bool:
    before = text[: pronoun.start()]
    if "{" not in before or re.match(r" (?:or (?:she|her)|[A-Z])", text[pronoun.end() :]):
        return False
    # A noun right after a slot describes the person.
    others = re.sub(r"\}(?:,| is)?(?: an?)? [\w-]+", "}", before)
    words = {word.removesuffix("s") for word in re.findall(r"\w+", others.lower())}
    is_named = re.search(r"\b(?:by|with|under|to|and) [A-Z]|[A-Z]\w+ [A-Z]\w+,? [a-z]", others)
    speaks = re.search(r"\w (?:said|says|wrote|writes|told|thinks|noted|notes|vouches)\b", others)
    return not (is_named or speaks or words & {word.removesuffix("s") for word in OTHER_PEOPLE})
