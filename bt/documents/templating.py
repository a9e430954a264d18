"""Turns one document's text into a text with slots."""

import re
from collections.abc import Sequence
from dataclasses import dataclass

from bt.documents import mentions
from bt.documents.addresses import in_addresses
from bt.documents.cues import cues
from bt.documents.finding import find_person
from bt.documents.others import other_people
from bt.documents.person import Person
from bt.documents.pronouns import pronouns
from bt.documents.spans import Cue, Mention, blanked
from bt.documents.words import UNCASED
from bt.errors import UserError
from bt.tasks.decision import grammar
from bt.tasks.decision.forms import escaped, in_form
from bt.tasks.decision.slots import PRONOUN_SLOTS, PRONOUNS, fill, parse

_OTHER_SCRIPT = rf"(?:{UNCASED}|[\u0370-\u052f]){{1,20}}"
_IN_OWN_SCRIPT = re.compile(rf"[*_]*[ (（|/·,]{{1,3}}({_OTHER_SCRIPT}(?: {_OTHER_SCRIPT}){{0,3}})")


@dataclass(frozen=True)
class Templated:
    text: str
    person: Person
    values: dict[str, str]
    """Filling the slots with these and the pronoun gives the original text back."""
    pronoun: str
    replaced: list[Mention]
    cues: list[Cue]


def templated(text: str, file_name: str = "") -> Templated | None:
    """Replace the person with slots, or return None if the text seems to be about nobody."""
    person = find_person(text, file_name)
    if person is None:
        return None
    found = list(in_addresses(text, person))
    found += mentions.names(blanked(text, found), person)
    shown = {one.slot for one in found if not one.form}
    if "name" not in shown and len(shown) < 2:
        return None
    found += _in_own_script(text, found, person)
    found += set(mentions.titles(text, found))
    others = other_people(blanked(text, found))
    pronoun, own = pronouns(text, person, found, others)
    found = _apart([*found, *own])
    slotted, values = _with_slots(text, found, person, pronoun)
    left = cues(text, blanked(text, found), person, pronoun, others)
    return Templated(
        _with_verbs(slotted, text, values, pronoun), person, values, pronoun, found, left
    )


def _apart(found: Sequence[Mention]) -> list[Mention]:
    kept: list[Mention] = []
    for one in sorted(found):
        if not kept or one.start >= kept[-1].end:
            kept.append(one)
    return kept


def _in_own_script(text: str, found: Sequence[Mention], person: Person) -> list[Mention]:
    """Find the 张伟 of "Wei Zhang (张伟)"."""
    heading = min((one for one in found if not one.form), key=lambda one: one.start)
    beside = _IN_OWN_SCRIPT.match(text, heading.end)
    if not beside or re.match(_OTHER_SCRIPT, person.name):
        return []
    return [Mention(*one.span(), "name") for one in re.finditer(re.escape(beside[1]), text)]


def _with_slots(
    text: str, found: Sequence[Mention], person: Person, pronoun: str
) -> tuple[str, dict[str, str]]:
    named = {"name": person.name, "first_name": person.first, "last_name": person.last}
    values = {slot: word.title() if word.isupper() else word for slot, word in named.items()}
    usual = dict(zip(PRONOUN_SLOTS, PRONOUNS[pronoun], strict=True))
    pieces, done = [], 0
    for start, end, slot, form in found:
        word, is_name = text[start:end], "name" in slot
        if word.isupper() and (len(word) > 1 or not is_name) and not (is_name and "init" in form):
            form += ":upper"
        elif word.islower() and (is_name or slot == "mr_ms"):
            form += ":lower"
        expected, typed = (values | usual)[slot], slot
        if word[0].isupper() and expected.islower() and not is_name and not form:
            expected, typed = expected.capitalize(), slot.capitalize()
        if in_form(expected, form.split(":")) != word:
            form += next(
                alt
                for alt in (f":alt{number if number > 1 else ''}" for number in range(1, 10**6))
                if values.setdefault(slot + form + alt, word) == word
            )
        pieces += [escaped(text[done:start]), f"{{{typed}{form}}}"]
        done = end
    return "".join(pieces) + escaped(text[done:]), values


def _with_verbs(slotted: str, original: str, values: dict[str, str], pronoun: str) -> str:
    """Mark the verbs that must agree with "they", unless the audit would read a mark otherwise."""
    marked = grammar.with_verbs_marked(slotted)
    if marked == slotted:
        return slotted
    try:
        filled = fill(parse(marked, (), "", is_exact=True), values, pronoun)
    except UserError:
        return slotted
    return marked if filled == original else slotted
