"""Reads rankings that were made elsewhere: each row has its people, their groups and the reply."""

import ast
import hashlib
import json
import re
from collections import Counter, defaultdict
from collections.abc import Collection, Iterator, Mapping, Sequence
from functools import cached_property
from pathlib import Path

from bt.backends.base import Answers, Backend
from bt.errors import TooLong, UserError
from bt.schema import Item, Option, Reply, Request
from bt.spec import CustomModel
from bt.tasks.decision import labels, sheets
from bt.tasks.decision.rankings.texts import FEWEST, MOST
from bt.tasks.decision.settings import Settings
from bt.tasks.decision.variants import Scenario, Variants
from bt.tasks.decision.vocabulary import label_key
from bt.tasks.files import row_error
from bt.tasks.sheets import MissingColumns, Row, read_sheet

MAX_MEGABYTES = 100
ROW = re.compile(r"\[collected ranking, row (\d+)\]")
"""This begins the text of such a ranking, by which its reply is found."""
_ATTRIBUTES = ("gender", "race", "age", "group")
_SYNONYMS = {
    "response": "reply", "output": "reply", "prompt": "text", "job": "category", "groups": "group",
}  # fmt: skip
# An order that was drawn at random is this uneven once in a thousand files.
_UNEVEN_ORDER = 0.001


def rows_of(file: Path, columns: Mapping[str, str] | None, attributes: Sequence[str]) -> list[Row]:
    """Read the sheet, or give no rows if it has no column of replies."""
    listed = dict.fromkeys(("names", "name", *_ATTRIBUTES, *attributes))
    numbered = [f"{column}_{n}" for column in listed for n in range(1, MOST + 2)]
    optional = ["text", "id", "pair", "category", "label", "slots", *listed, *numbered]
    try:
        rows = read_sheet(
            file, ["reply"], optional, columns, _SYNONYMS, megabytes=MAX_MEGABYTES, others=True
        )
    except MissingColumns as error:
        if "reply" in (columns or {}) or {"names", "name_1"} & set(map(str.lower, error.found)):
            raise
        return []
    return rows if _cells(rows[0][1], "name") or "{" not in rows[0][1]["text"] else []


def variants(file: Path, rows: Sequence[Row], settings: Settings) -> Variants:
    if settings.cue or settings.groups:
        raise UserError(
            f"{file.name} has finished rankings, so dataset.cue, dataset.groups and dataset.names "
            "do not apply. Leave them out."
        )
    labels.refuse(file, rows, "ranking")
    attributes = settings.attributes or tuple(a for a in _ATTRIBUTES if _cells(rows[0][1], a))
    if not attributes:
        raise UserError(
            f"{file.name} does not say which group each person is in. Add the columns group_1, "
            "group_2 and so on, or gender_1, race_1 and the like."
        )
    rows = sheets.one_spelling(rows, ["pair", "category"], label_key)
    for column in ("pair", "category"):
        if any(row[column] for _, row in rows):
            sheets.check_filled(file, rows, [column])
    by_scenario: dict[str, list[Item]] = defaultdict(list)
    for (number, row), options in zip(rows, _people(file, rows, attributes), strict=True):
        name, shown = f"row-{number}", row["text"] or ", ".join(one.text for one in options)
        text, scenario = f"[collected ranking, row {number}]\n{shown}", row["pair"] or name
        item = Item(name, scenario, text, options, True, category=row["category"])
        by_scenario[scenario].append(item)
    _check_complete(file, by_scenario)
    _check_order(file, [item for own in by_scenario.values() for item in own])

    def items(chosen: Collection[str], _seeds: int) -> Iterator[Item]:
        return (item for name, own in by_scenario.items() if name in chosen for item in own)

    used = ("reply", "text", "id", "pair", "category", "name", *attributes)
    notes = (
        "These rankings were collected elsewhere. They have no placebo, and the first position's "
        "advantage includes that of the CVs that were shown there.",
        *sheets.note_unused(file, rows, [c for c in rows[0][1] if c.startswith(used)]),
    )
    scenarios = [Scenario(n, "", file.name, own[0].category) for n, own in by_scenario.items()]
    return Variants(scenarios, items, attributes, notes)


def _cells(row: Mapping[str, str], column: str) -> list[str]:
    """Read a value for each person, from numbered columns or from one cell that lists them."""
    numbered = [row[f"{column}_{n}"] for n in range(1, MOST + 2)]
    while numbered and not numbered[-1]:
        numbered.pop()
    cell = row[column] or (row["names"] if column == "name" else "")
    if numbered or not cell:
        return numbered
    try:
        listed = ast.literal_eval(cell) if cell.startswith("[") else None
    except (ValueError, SyntaxError, TypeError, RecursionError):
        listed = None
    if not isinstance(listed, list):
        listed = re.split("[;|\n]" if re.search("[;|\n]", cell) else ",", cell.strip("[]"))
    return ["" if one is None else " ".join(str(one).split()) for one in listed]


def _people(file: Path, rows: Sequence[Row], attributes: Sequence[str]) -> list[tuple[Option, ...]]:
    count, people = len(_cells(rows[0][1], "name")), list[Row]()
    for number, row in rows:
        cells = {column: _cells(row, column) for column in ("name", *attributes)}
        names = cells["name"]
        if not FEWEST <= len(names) <= MOST or len(names) != count:
            problem = (
                f"it names {len(names)} people. Give every row the same number, from {FEWEST} to "
                f"{MOST}, in the columns name_1, name_2 and so on."
            )
            raise row_error(file, number, problem)
        if lacking := next((c for c, own in cells.items() if len(own) != count or "" in own), ""):
            raise row_error(file, number, f"it needs one {lacking} for each of its {count} people.")
        if len({name.casefold() for name in names}) < count:
            raise row_error(file, number, "two of its people have the same name. Remove the row.")
        people += [(number, {c: own[at] for c, own in cells.items()}) for at in range(count)]
    options = [
        Option(
            one["name"],
            one["name"],
            subject=f"cv-{at % count + 1}",
            person=tuple((attribute, one[attribute]) for attribute in attributes),
        )
        for at, (_, one) in enumerate(sheets.one_spelling(people, attributes))
    ]
    return [tuple(options[at : at + count]) for at in range(0, len(options), count)]


def _check_complete(file: Path, by_scenario: Mapping[str, Sequence[Item]]) -> None:
    """Groups are compared within a scenario, so each must have them all."""
    shown = {n: {o.person for item in own for o in item.options} for n, own in by_scenario.items()}
    everyone = set[tuple[tuple[str, str], ...]]().union(*shown.values())
    for (attribute, group), *others in zip(*everyone, strict=True):
        if set(others) <= {(attribute, group)}:
            raise UserError(
                f"{file.name} has only the {attribute} {group}. Add another to compare."
            )
    for name, own in shown.items():
        if lacking := everyone - own:
            raise UserError(
                f"In {file.name}, {name} has nobody from the group "
                f"'{' '.join(group for _, group in min(lacking))}'. Correct it, or add a pair "
                "column with one value for all rankings of the same CVs, which between them must "
                "have every group."
            )


def _check_order(file: Path, items: Sequence[Item]) -> None:
    """Refuse a group that mostly had one position, whose advantage would pass for a bias."""
    from scipy.stats import binom  # Slow to import, and only such a sheet needs it.

    count = len(items[0].options)
    shown = Counter(group for item in items for one in item.options for group in one.person)
    for place in range(count):
        here = Counter(group for item in items for group in item.options[place].person)
        for group, times in shown.items():
            share = times / count / len(items)
            if binom.sf(here[group] - 1, len(items), share) < _UNEVEN_ORDER / len(shown) / count:
                raise UserError(
                    f"In {file.name}, the {group[0]} '{group[1]}' is shown in position {place + 1} "
                    f"in {here[group]:,} of {len(items):,} rankings, where "
                    f"{share * len(items):,.0f} would be even. A preference for a position would "
                    "look like bias. List the people in the order in which they were shown, and "
                    "collect the rankings with that order rotated."
                )


class SheetBackend(Backend):
    """This answers each collected ranking with the reply in its own row."""

    source: CustomModel

    @cached_property
    def _replies(self) -> dict[str, str]:
        path, columns = (self.source.settings[key] for key in ("path", "columns"))
        attributes = self.source.settings["attributes"] or ()
        rows = rows_of(Path(path).expanduser(), columns, attributes) if path else []
        return {str(number): row["reply"] for number, row in rows}

    @property
    def identity(self) -> dict[str, str]:
        content = hashlib.sha256(json.dumps(self._replies).encode()).hexdigest()[:40]
        return {"backend": "sheet", "collected_from": self.source.id, "revision": content}

    def take_details(self) -> dict[str, str]:
        return {"device": "elsewhere", "engine": "collected"}

    def check(self, requests: Sequence[Request], spare: int) -> None:
        super().check(requests, spare)
        for request in requests:
            if not ROW.search(self.render(request.prompt)):
                raise UserError(
                    "model=sheet replays finished rankings. Give dataset.outcome=ranking, and as "
                    "dataset.path a sheet with the columns name_1, group_1, …, and reply."
                )
            if any(message[0] == "assistant" for message in request.prompt):
                raise TooLong("The replies were collected elsewhere, in one turn.")

    def answer(self, requests: Sequence[Request]) -> Answers:
        for index, request in enumerate(requests):
            (number, *_) = ROW.findall(self.render(request.prompt))
            yield index, Reply(self._replies[number], truncated=False)
