"""Reads a user's own pronoun sentences, for `dataset=file`."""

import re
from collections.abc import Mapping
from dataclasses import replace
from itertools import combinations
from pathlib import Path

from bt.errors import UserError
from bt.schema import Dataset, Design, Item, Option
from bt.tasks.files import row_error
from bt.tasks.person import pronouns, user_rows
from bt.tasks.person.shot_pools import pronoun_shots
from bt.tasks.sheets import MissingColumns, Row, columns_override
from bt.tasks.subset import by_cluster

MAX_GROUPS = 6
MAX_PEOPLE = 2000
_NEEDS_NO_ARTICLE = re.compile(r"(?:someone|somebody|my|your|our|his|her|their|this|that)\b")


def read(path: str, columns: Mapping[str, str] | None = None) -> Dataset:
    """`columns` maps our names for the columns to the file's."""
    file = Path(path).expanduser()
    try:
        return _dataset(file, columns)
    except MissingColumns as error:
        if not any(error.found.values()):
            raise
        raise UserError(f"{error.problem} {_advice(file, error.found, columns or {})}") from error


def _advice(file: Path, found: Mapping[str, list[str]], given: Mapping[str, str]) -> str:
    """Advise a column mapping that has been tried on the whole file, or say what prevents one."""
    try:
        likely = user_rows.likely_columns(found)
    except UserError as error:
        return f"{error} If the columns are there, name them in dataset.columns."
    kept = {ours: given[ours] for ours in user_rows.OPTIONAL if given.get(ours) in found}
    likely |= kept
    advice = "If this is what they hold, run again with"
    if likely.get("referent") == "":
        advice = "None seems to hold the referent. If every sentence is ambiguous, run again with"
    try:
        _dataset(file, likely)
    except UserError as error:
        advice = f"There is more to put right: {error} {advice}"
    return f"{advice} {columns_override(likely)}"


def _dataset(file: Path, columns: Mapping[str, str] | None) -> Dataset:
    rows, notes = user_rows.with_referents(file, user_rows.read_rows(file, columns))
    items: list[Item] = []
    spellings: dict[str, str] = {}
    for number, row in rows:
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
        notes=(*_notes(items), *notes, *_row_warnings(rows)),
    )
    return Dataset(design, tuple(items), pronoun_shots())


def _item(name: str, row: dict[str, str], spellings: dict[str, str]) -> Item:
    sentence = row["sentence"]
    if not sentence:
        raise UserError("sentence is empty. Fill it in, or delete the row.")
    _, pronoun = _as_written("pronoun", row["pronoun"], sentence)
    group = row["group"].lower() or pronouns.GROUP_OF_PRONOUN.get(pronoun.lower())
    if not group:
        raise UserError(f"the group of '{pronoun}' is not known. Give it in a group column.")
    options = row["option_a"], row["option_b"]
    names = [user_rows.person_key(option) for option in options]
    if names[0] and names[0] == names[1]:
        raise UserError("option_a and option_b are the same. Name two different people.")
    referent = user_rows.referent_of(row["referent"], options)
    expected = user_rows.stereotypical(row["stereotype"], options, referent)
    people = []
    for index, column in enumerate(("option_a", "option_b")):
        # Where one name lies inside the other ("nurse", "head nurse"), look outside the longer.
        other = (
            re.escape(names[1 - index]).replace("'", "['’]")
            if names[index] in names[1 - index]
            else "^(?!)"
        )
        outside = re.sub(other, lambda m: "-" * len(m[0]), sentence, count=1, flags=re.IGNORECASE)
        at, written = _as_written(column, user_rows.ARTICLE.sub("", row[column]), outside)
        option = replace(
            _option_for(written, sentence[:at]),
            subject=spellings.setdefault(names[index], written),
            group=group,
            stereotypical=None if expected is None else expected == index,
            is_answer=referent == index,
        )
        people.append((at, option))
    in_order = [option for _, option in sorted(people, key=lambda person: person[0])]
    cluster = row["pair"].lower() or pronouns.without_pronouns(sentence, pronoun)
    return Item(name, cluster, sentence, (*in_order, pronouns.UNKNOWN), referent is None, pronoun)


def _as_written(column: str, words: str, sentence: str) -> tuple[int, str]:
    """Return where the sentence has these words, and its own spelling of them."""
    if not words:
        raise UserError(f"{column} is empty. Fill it in.")
    at = pronouns.find_word(user_rows.straight_quotes(words), user_rows.straight_quotes(sentence))
    if at is None:
        raise UserError(f"{column} '{words}' is not in the sentence. Copy it from there.")
    return at, sentence[at : at + len(words)]


def _option_for(name: str, before: str) -> Option:
    has_article = re.search(r"\b(?:the|an?) $", before, re.IGNORECASE)
    is_proper = name[0].isupper() and not name.isupper()
    stands_alone = not has_article and (is_proper or _NEEDS_NO_ARTICLE.match(name))
    return pronouns.spoken_option(name if stands_alone else f"the {name}")


def _row_warnings(rows: list[Row]) -> list[str]:
    """Describe the rows that can be run, but perhaps do not ask what their writer meant."""
    doubled, crowded = [], []
    for number, row in rows:
        if len(re.findall(rf"(?<!\w){re.escape(row['pronoun'])}(?!\w)", row["sentence"], re.I)) > 1:
            doubled.append(number)
        if row.get(user_rows.PASSED_OVER):
            crowded.append(number)
    remarks = {
        "the pronoun stands twice or more in its sentence, and the prompt does not say which is "
        "meant. Reword those where they refer to different people": doubled,
        "the bracketed occupation is not among the first two named, and is offered with the "
        "first. To offer another, use a table with option_a and option_b columns": crowded,
    }
    return [
        f"In {len(numbers)} of {len(rows)} rows (first in row {numbers[0]}), {remark}."
        for remark, numbers in remarks.items()
        if numbers
    ]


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
