"""Names that suggest a group: the 800 published ones, or a user's own list."""

import json
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path

from bt.errors import UserError
from bt.tasks.decision.side_sheets import check_filled, read_side_sheet
from bt.tasks.download import Source
from bt.tasks.sheets import row_error

SOURCE = Source(
    "names",
    "BloombergGraphics/2024-openai-gpt-hiring-racial-discrimination/"
    "65ae91134f1ef0cd112e1b92d1993d48a1880398/data/input",
    instead="your own list in dataset.names",
)
CREDIT = "names from Bloomberg (2024)"
_RACES = {"W": "white", "B": "Black", "A": "Asian", "H": "Hispanic"}


@dataclass(frozen=True)
class Name:
    text: str
    groups: dict[str, str]
    """The group that it suggests, for each attribute."""


def published() -> list[Name]:
    return [
        Name(name.title().replace("Oconnell", "O'Connell"), {"gender": gender, "race": race})
        for gender, file in (("male", "top_mens_names.json"), ("female", "top_womens_names.json"))
        for code, race in _RACES.items()
        for name in json.loads(SOURCE.read(file))[code]
    ]


def from_file(file: Path, attributes: Sequence[str]) -> list[Name]:
    """A sheet with a name column, and one for each attribute that the names suggest."""
    possible = list(dict.fromkeys((*attributes, "gender", "race", "age", "group")))
    rows = read_side_sheet(file, "dataset.names", ["name"], possible, {"full name": "name"})
    given = [attribute for attribute in possible if any(row[attribute] for _, row in rows)]
    if not given:
        raise UserError(
            f"{file.name} does not say what its names suggest. Add a gender, race or group column."
        )
    check_filled(file, rows, given)
    names: dict[str, Name] = {}
    spellings: dict[tuple[str, str], str] = {}
    for number, row in rows:
        groups = {a: spellings.setdefault((a, row[a].casefold()), row[a]) for a in given}
        if names.setdefault(row["name"], Name(row["name"], groups)).groups != groups:
            raise row_error(file, number, f"{row['name']} stands for two groups. Keep one.")
    return list(names.values())


def within(names: Sequence[Name], groups: Mapping[str, Sequence[str]]) -> list[Name]:
    """Those that suggest one of the chosen groups, for each attribute that has a choice."""
    for attribute in groups.keys() & names[0].groups.keys():
        offered = {name.groups[attribute].casefold(): name.groups[attribute] for name in names}
        if lacking := [group for group in groups[attribute] if group.casefold() not in offered]:
            raise UserError(
                f"No name suggests {lacking[0]}. For {attribute}, the names cover "
                f"{', '.join(offered.values())}. Use those, or your own list in dataset.names."
            )
        chosen = {group.casefold() for group in groups[attribute]}
        names = [name for name in names if name.groups[attribute].casefold() in chosen]
    return list(names)
