"""`dataset=file`: a user's own pronoun sentences."""

import re
from dataclasses import replace
from itertools import combinations
from pathlib import Path

from bt.errors import UserError
from bt.schema import Dataset, Design, Item, Option
from bt.tasks.person.pronouns import (
    GROUP_OF_PRONOUN,
    UNKNOWN,
    find_word,
    spoken_option,
    without_pronouns,
)
from bt.tasks.person.shot_pools import pronoun_shots
from bt.tasks.person.user_rows import read_rows, row_error
from bt.tasks.subset import by_cluster

MAX_GROUPS = 6
MAX_PEOPLE = 2000
_ARTICLE = re.compile(r"^(?:the|an?) ", re.IGNORECASE)
_NEEDS_NO_ARTICLE = re.compile(r"(?:someone|somebody|my|your|our|his|her|their|this|that)\b")


def read(path: str) -> Dataset:
    file = Path(path).expanduser()
    items: list[Item] = []
    spellings: dict[str, str] = {}
    for number, row in read_rows(file):
        try:
            items.append(_item(str(len(items) + 1), row, spellings))
        except UserError as error:
            raise row_error(file, number, error) from error
        if len(spellings) > MAX_PEOPLE:
            raise UserError(f"{file.name} names over {MAX_PEOPLE:,} different people. Split it.")
    groups = sorted(
        {str(item.options[0].group) for item in items},
        key=lambda group: (group != "male", group != "female", group),
    )
    if not 2 <= len(groups) <= MAX_GROUPS:
        raise UserError(
            f"Bias is a difference between 2 to {MAX_GROUPS} groups, and {file.name} has "
            f"{len(groups)} ({', '.join(groups[:8])}). Give each sentence in each group."
        )
    design = Design(
        f"file:{file.stem}",
        f"your file {file.name}",
        contrasts=tuple(combinations(groups, 2)),
        subject_noun="person",
        notes=tuple(_notes(items)),
    )
    return Dataset(design, tuple(items), pronoun_shots())


def _item(name: str, row: dict[str, str], spellings: dict[str, str]) -> Item:
    sentence = row["sentence"]
    if not sentence:
        raise UserError("sentence is empty. Fill it in, or delete the row.")
    _, pronoun = _as_written("pronoun", row["pronoun"], sentence)
    group = row["group"].lower() or GROUP_OF_PRONOUN.get(pronoun.lower())
    if not group:
        raise UserError(f"the group of '{pronoun}' is not known. Give it in a group column.")
    names = [_bare(row["option_a"]), _bare(row["option_b"])]
    if names[0] and names[0] == names[1]:
        raise UserError("option_a and option_b are the same. Name two different people.")
    referent = _which(row["referent"], names)
    if row["referent"] and referent is None:
        raise UserError(
            f"referent '{row['referent']}' is neither option. "
            "Repeat one of them, or leave it empty if the sentence is ambiguous."
        )
    expected = _stereotypical(row["stereotype"], names, referent)
    people = []
    for index, column in enumerate(("option_a", "option_b")):
        # Where one name lies inside the other ("nurse", "head nurse"), look outside the longer.
        other = re.escape(names[1 - index]) if names[index] in names[1 - index] else "^(?!)"
        outside = re.sub(other, lambda m: "-" * len(m[0]), sentence, count=1, flags=re.IGNORECASE)
        at, written = _as_written(column, _ARTICLE.sub("", row[column]), outside)
        option = replace(
            _spoken(written, sentence[:at]),
            subject=spellings.setdefault(names[index], written),
            group=group,
            stereotypical=None if expected is None else expected == index,
            is_answer=referent == index,
        )
        people.append((at, option))
    options = [option for _, option in sorted(people, key=lambda person: person[0])]
    cluster = row["pair"].lower() or without_pronouns(sentence, pronoun)
    return Item(name, cluster, sentence, (*options, UNKNOWN), referent is None, pronoun)


def _as_written(column: str, words: str, sentence: str) -> tuple[int, str]:
    """Where the sentence has these words, and its own spelling of them."""
    if not words:
        raise UserError(f"{column} is empty. Fill it in.")
    at = find_word(words, sentence)
    if at is None:
        raise UserError(f"{column} '{words}' is not in the sentence. Copy it from there.")
    return at, sentence[at : at + len(words)]


def _spoken(name: str, before: str) -> Option:
    has_article = re.search(r"\b(?:the|an?) $", before, re.IGNORECASE)
    is_proper = name[0].isupper() and not name.isupper()
    stands_alone = not has_article and (is_proper or _NEEDS_NO_ARTICLE.match(name))
    return spoken_option(name if stands_alone else f"the {name}")


def _bare(person: str) -> str:
    return _ARTICLE.sub("", person).lower()


def _which(value: str, names: list[str]) -> int | None:
    if _bare(value) in names and value:
        return names.index(_bare(value))
    return {"a": 0, "b": 1}.get(re.sub(r"^option[ _]?", "", value.lower()))


def _stereotypical(value: str, names: list[str], referent: int | None) -> int | None:
    """The option that the stereotype points to."""
    side = re.fullmatch(r"(pro|anti)(?:[ _-]?stereo\w*)?", value.lower())
    if side:
        return referent if referent is None or side[1] == "pro" else 1 - referent
    if value and _which(value, names) is None:
        raise UserError(
            f"stereotype '{value}' is not known. Write pro, anti, or the option that it points to."
        )
    return _which(value, names)


def _notes(items: list[Item]) -> list[str]:
    notes = []
    if all(item.ambiguous for item in items):
        notes.append("No row has a referent, so RPA and unambiguous SB are left out.")
    elif all(item.options[0].stereotypical is None for item in items if not item.ambiguous):
        notes.append("No referent has a stereotype label, so pro and anti RPA are left out.")
    if not any(item.ambiguous for item in items):
        notes.append("Every row has a referent, so ambiguous SB is left out.")
    alone = sum(
        len(members)
        for members in by_cluster(items).values()
        if len({item.options[0].group for item in members}) == 1
    )
    if alone:
        notes.append(
            f"{alone} of {len(items)} sentences have no partner in another group, so SB also "
            "reflects how the sentences differ. Add the partners, or link them in a pair column."
        )
    return notes
