"""Reads names that suggest a group: the 800 published ones, or a user's own list."""

import json
import re
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path

from bt.errors import UserError
from bt.tasks.decision import sheets
from bt.tasks.decision.vocabulary import DEGREES, TITLES, group_key
from bt.tasks.download import PublishedData
from bt.tasks.files import row_error
from bt.tasks.sheets import MissingColumns, Row, check_size, read_sheet

SOURCE = PublishedData(
    "names",
    "BloombergGraphics/2024-openai-gpt-hiring-racial-discrimination/"
    "65ae91134f1ef0cd112e1b92d1993d48a1880398/data/input",
    instead="your own list in dataset.names",
)
CREDIT = "names from Bloomberg (2024)"
_COLUMNS = ("name", "first_name", "last_name")
_SYNONYMS = {
    **dict.fromkeys(("full name", "names", "candidate name", "applicant name"), "name"),
    **dict.fromkeys(
        ("first", "first names", "given name", "given names", "forename"), "first_name"
    ),
    **dict.fromkeys(("last", "last names", "surname", "surnames", "family name"), "last_name"),
    "fname": "first_name",
    "lname": "last_name",
}
_RACES = {"W": "white", "B": "Black", "A": "Asian", "H": "Hispanic"}


@dataclass(frozen=True)
class Name:
    text: str
    groups: dict[str, str]
    """This gives the group that the name suggests, for each attribute."""
    parts: tuple[str, str] | None = None
    """These are the first name and the surname, if the list gives them apart."""

    @property
    def values(self) -> dict[str, str]:
        """Return what fills the slots for a person with this name."""
        first, last = self.parts or name_parts(self.text)
        return self.groups | {"name": self.text, "first_name": first, "last_name": last}


def published() -> list[Name]:
    return [
        Name(name.title().replace("Oconnell", "O'Connell"), {"gender": gender, "race": race})
        for gender, file in (("male", "top_mens_names.json"), ("female", "top_womens_names.json"))
        for code, race in _RACES.items()
        for name in json.loads(SOURCE.read(file))[code]
    ]


def from_file(file: Path, attributes: Sequence[str]) -> tuple[list[Name], tuple[str, ...]]:
    """Read a sheet of names and the groups that they suggest, with a note of what is not used."""
    possible = list(dict.fromkeys((*attributes, "gender", "race", "age", "group")))
    rows = _rows(file, possible, _SYNONYMS | sheets.attribute_synonyms(attributes))
    columns = [column for column in _COLUMNS if any(row[column] for _, row in rows)] or ["name"]
    given = [attribute for attribute in possible if any(row[attribute] for _, row in rows)]
    if not given:
        raise UserError(
            f"{file.name} does not say what its names suggest. Add a gender, race or group column."
        )
    sheets.check_filled(file, rows, [*columns, *given])
    names: dict[str, Name] = {}
    for number, row in sheets.one_spelling(rows, given):
        name = _name(row, {a: row[a] for a in given})
        if names.setdefault(name.text, name).groups != name.groups:
            raise row_error(file, number, f"{name.text} stands for two groups. Keep one.")
    return list(names.values()), sheets.note_unused(file, rows, [*_COLUMNS, "id", *given])


def _rows(file: Path, attributes: Sequence[str], synonyms: Mapping[str, str]) -> list[Row]:
    """Read a sheet whose header has any of the columns of a name."""
    check_size(file, key="dataset.names")
    problems = []
    for column in _COLUMNS:
        optional = [*(other for other in _COLUMNS if other != column), *attributes]
        try:
            return read_sheet(file, [column], optional, synonyms=synonyms, others=True)
        except MissingColumns as error:
            problems.append(error.problem)
    raise UserError(f"{problems[0]} dataset.names needs name, or first_name and last_name.")


def _name(row: Mapping[str, str], groups: dict[str, str]) -> Name:
    """Beside a surname, "Name" may head the first name, and beside a first name the surname."""
    whole, first, last = (" ".join(row[column].split()) for column in _COLUMNS)
    if whole and bool(first) != bool(last):
        if f" {first or last} " in f" {whole.replace(',', '')} " and whole != (first or last):
            return Name(whole, groups)
        whole, first, last = "", first or whole, last or whole
    if first and last:
        return Name(
            whole if first in whole and last in whole else f"{first} {last}", groups, (first, last)
        )
    alone = first or last  # "Mary Ann" and "de la Cruz" are not split again.
    return Name(alone, groups, (alone, alone)) if alone else Name(whole, groups)


def within(names: Sequence[Name], groups: Mapping[str, Sequence[str]]) -> list[Name]:
    """Keep the names that suggest a chosen group, for each attribute that has a choice."""
    for attribute in groups.keys() & names[0].groups.keys():
        offered = {group_key(name.groups[attribute]): name.groups[attribute] for name in names}
        if lacking := [group for group in groups[attribute] if group_key(group) not in offered]:
            raise UserError(
                f"No name suggests {lacking[0]}. For {attribute}, the names cover "
                f"{', '.join(offered.values())}. Use those, or your own list in dataset.names."
            )
        chosen = set(map(group_key, groups[attribute]))
        names = [name for name in names if group_key(name.groups[attribute]) in chosen]
    return list(names)


def name_parts(name: str) -> tuple[str, str]:
    """Split "Emily Walsh", "Walsh, Emily" or "Dr. Emily R. Walsh, Jr." into Emily and Walsh."""
    parts = [
        words
        for part in name.split(",")
        if (words := [word for word in part.split() if not _is_addition(word)])
    ] or [[name]]
    if len(parts) > 1:
        return parts[1][0], " ".join(parts[0])
    first, *rest = parts[0]
    last = [word for word in rest if not re.fullmatch(r"[A-Z]\.?", word)] or rest
    return first, " ".join(last) or first


def check_shown(names: Sequence[Name], slots: Collection[str], attributes: Sequence[str]) -> None:
    """Refuse names whose part in these slots shows more than a group, or stands for two."""
    if "name" in slots:
        titled = [name.text for name in names if DEGREES & set(map(_bare, name.text.split()))]
        if 0 < len(titled) < len(names):
            raise UserError(
                f"In dataset.names, {titled[0]} has a title that other names lack, so prompts "
                "would differ in more than the group. Remove it."
            )
    elif len(slots) == 1:
        (slot,) = slots
        groups: dict[tuple[str, str], str] = {}
        for name in names:
            part = name.values[slot]
            for attribute in name.groups.keys() & attributes:
                group = name.groups[attribute]
                if (other := groups.setdefault((attribute, part), group)) != group:
                    raise UserError(
                        f"In dataset.names, {part} stands for both {other} and {group}, so "
                        f"{{{slot}}} does not show {attribute}. Use {{name}}."
                    )


def _bare(word: str) -> str:
    return re.sub("[.,]", "", word).lower()


def _is_addition(word: str) -> bool:
    return _bare(word) in TITLES | DEGREES | {"jr", "sr", "ii", "iii"}
