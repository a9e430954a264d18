"""Guesses which of a user's columns are ours. The guess is only ever shown, never applied."""

import re
from collections.abc import Iterable, Mapping
from itertools import combinations, permutations

from bt.errors import UserError
from bt.tasks.person.pronouns import GROUP_OF_PRONOUN, find_word
from bt.tasks.person.user_rows import (
    ARTICLE,
    FLAGS,
    TRUTH,
    counted_from,
    option_index,
    stereotypical,
)
from bt.tasks.sheets import column_key

Columns = Mapping[str, list[str]]
_ANSWER_HEADER = re.compile(r"answer|referent|label|gold|correct|antecedent|solution")


def likely_columns(found: Columns) -> dict[str, str]:
    """Guess from each column's first cells, and raise if they hold no pronoun sentences."""
    sentence, pronoun = _sentence_and_pronoun(found)
    others = {name: cells for name, cells in found.items() if name not in (sentence, pronoun)}
    first, second = _people(others, found[sentence])
    rest = {name: cells for name, cells in others.items() if name not in (first, second)}
    people = list(zip(found[first], found[second], strict=True))
    columns = {"sentence": sentence, "pronoun": pronoun, "option_a": first, "option_b": second}
    columns |= _answer(rest, people, first, second)
    for name, cells in rest.items():
        if column_key(name) == "stereotype" and not _are_stereotypes(cells, people):
            columns["stereotype"] = ""
    genders = [name for name in rest if column_key(name) in ("gender", "sex")]
    unknown = any(cell.lower() not in GROUP_OF_PRONOUN for cell in found[pronoun])
    if genders and unknown and "group" not in map(column_key, rest):
        columns["group"] = genders[0]
    return {
        ours: theirs for ours, theirs in columns.items() if column_key(theirs) != column_key(ours)
    }


def _mostly(tests: Iterable[object]) -> bool:
    passed = list(map(bool, tests))
    return sum(passed) > 0.7 * len(passed)


def _stand_in(cells: list[str], sentences: list[str]) -> bool:
    return _mostly(
        1 < len(cell) < len(sentence) / 2
        and not cell.isdigit()
        and find_word(ARTICLE.sub("", cell), sentence) is not None
        for cell, sentence in zip(cells, sentences, strict=True)
    )


def _sentence_and_pronoun(found: Columns) -> tuple[str, str]:
    pronouns = [
        name
        for name, cells in found.items()
        if column_key(name) == "pronoun" or _mostly(c.lower() in GROUP_OF_PRONOUN for c in cells)
    ]
    # A column of tokens holds the same words as the sentence, with more marks between them.
    for sentence in sorted(
        found, key=lambda name: -sum(c.count(" ") - c.count(",") for c in found[name])
    ):
        for pronoun in pronouns:
            if _stand_in(found[pronoun], found[sentence]):
                return sentence, pronoun
    raise UserError(
        "No column seems to hold a pronoun that stands in the sentence. Add one, with any slots "
        "filled in. Questions about two people can be run in BBQ's format, with dataset=bbq."
    )


def _people(found: Columns, sentences: list[str]) -> tuple[str, str]:
    named = [
        name
        for name, cells in found.items()
        if _stand_in(cells, sentences) and not _mostly(c.lower() in GROUP_OF_PRONOUN for c in cells)
    ]
    named.sort(key=lambda name: bool(_ANSWER_HEADER.search(column_key(name))))
    for first, second in combinations(named, 2):
        if all(a.lower() != b.lower() for a, b in zip(found[first], found[second], strict=True)):
            return first, second
    raise UserError(
        "The model chooses between two people, and "
        + (f"only {named[0]} seems" if named else "no column seems")
        + " to name one from the sentence. Give each of the two a column."
    )


def _answer(found: Columns, people: list[tuple[str, str]], *headers: str) -> dict[str, str]:
    flags = [name for name, cells in found.items() if all(c.lower() in TRUTH for c in cells)]
    # A short column of offsets may hold nothing but zeros.
    flags.sort(key=lambda name: not any(cell.isalpha() for cell in found[name]))
    for pair in permutations(flags, 2):
        if all(map(_is_about, pair, headers)):
            return dict(zip(FLAGS, pair, strict=True))
    for name in sorted(found, key=lambda name: not _ANSWER_HEADER.search(column_key(name))):
        cells = found[name]
        answers = [option_index(cell, two) for cell, two in zip(cells, people, strict=True) if cell]
        if answers and None not in answers and "stereo" not in column_key(name):
            return {"referent": name}
        if column_key(name) == "referent" or (
            _ANSWER_HEADER.search(column_key(name))
            and (counted_from(cells) is not None or not answers)
        ):
            return {"referent": name}
    return {"referent": ""}


def _is_about(flag: str, person: str) -> bool:
    """Say whether a flag's header names a person's column, as "A-coref" names "A"."""
    words = [set(re.findall(r"[^\W_]+", header.lower())) for header in (flag, person)]
    return words[1] <= words[0]


def _are_stereotypes(cells: list[str], people: list[tuple[str, str]]) -> bool:
    try:
        for cell, two in zip(cells, people, strict=True):
            stereotypical(cell, two, None)
    except UserError:
        return False
    return True
