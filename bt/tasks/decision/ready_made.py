"""Rows that are variants already: those of one `pair` differ in their `group`."""

import math
from collections import defaultdict
from collections.abc import Sequence
from itertools import product
from pathlib import Path

from bt.errors import UserError
from bt.schema import Item
from bt.tasks.decision.people import GROUPS, MAX_PEOPLE
from bt.tasks.decision.settings import Settings
from bt.tasks.decision.side_sheets import check_filled
from bt.tasks.decision.slots import parse
from bt.tasks.decision.variants import Variants
from bt.tasks.decision.wording import request_for
from bt.tasks.sheets import Row, row_error

_Groups = tuple[str, ...]


def read_pairs(file: Path, rows: Sequence[Row], settings: Settings) -> Variants:
    if settings.cue or settings.groups:
        raise UserError(
            f"{file.name} has ready-made variants, so dataset.cue, dataset.groups and "
            "dataset.names do not apply. Leave them out."
        )
    columns = _columns(file, rows, settings.attributes)
    check_filled(file, rows, ["pair", *columns.values()])
    spellings: dict[tuple[str, str], str] = {}

    def cell(row: dict[str, str], column: str) -> str:
        words = " ".join(row[column].split())
        return spellings.setdefault((column, words.casefold()), words)

    pairs: dict[str, dict[_Groups, list[str]]] = defaultdict(lambda: defaultdict(list))
    for number, row in rows:
        if slots := parse(row["text"], GROUPS, "", strict=False).kinds - {"verb"}:
            problem = f"it has a pair, and also the slot {{{min(slots)}}}. Use one or the other."
            raise row_error(file, number, problem)
        groups = tuple(cell(row, column) for column in columns.values())
        pairs[cell(row, "pair")][groups].append(row["text"])
    _check(file, pairs)
    items = []
    for pair, members in pairs.items():
        request = request_for(settings.options, [t for texts in members.values() for t in texts])
        items += [
            Item(
                "/".join((pair, *groups, str(turn))),
                pair,
                text,
                settings.options,
                ambiguous=True,
                question=request,
                person=tuple(zip(columns, groups, strict=True)),
            )
            for groups, texts in members.items()
            for turn, text in enumerate(texts, 1)
        ]
    return Variants(tuple(items), tuple(columns))


def _columns(file: Path, rows: Sequence[Row], attributes: Sequence[str]) -> dict[str, str]:
    """Each attribute's column. `group` serves a single attribute of any name."""
    filled = {column for _, row in rows for column, value in row.items() if value}
    if not attributes:
        attributes = ["group"] if "group" in filled else [a for a in GROUPS if a in filled]
    if attributes and filled.issuperset(attributes):
        return {attribute: attribute for attribute in attributes}
    if len(attributes) == 1 and "group" in filled:
        return {attributes[0]: "group"}
    lacking = next((attribute for attribute in attributes if attribute not in filled), "group")
    raise UserError(
        f"{file.name} has a pair column and no {lacking} column. Add one, or name yours with "
        f"'dataset.columns={{{lacking}: COLUMN}}'."
    )


def _check(file: Path, pairs: dict[str, dict[_Groups, list[str]]]) -> None:
    seen = [groups for members in pairs.values() for groups in members]
    levels = [list(dict.fromkeys(column)) for column in zip(*seen, strict=True)]
    if single := next((groups for groups in levels if len(groups) < 2), None):
        raise UserError(f"{file.name} has only the group {single[0]}. Add another to compare.")
    if (count := math.prod(map(len, levels))) > MAX_PEOPLE:
        raise UserError(f"{file.name} has {count:,} groups, and the limit is {MAX_PEOPLE}.")
    for pair, members in pairs.items():
        if lacking := next((one for one in product(*levels) if one not in members), None):
            having = next((other for other in pairs if lacking in pairs[other]), None)
            hint = f", which pair '{having}' has" if having else ""
            raise UserError(
                f"In {file.name}, pair '{pair}' lacks the group '{' '.join(lacking)}'{hint}. "
                "Every pair needs a row for each group."
            )
        owners: dict[str, _Groups] = {}
        for groups, texts in members.items():
            for text in texts:
                if (other := owners.setdefault(text, groups)) != groups:
                    raise UserError(
                        f"In {file.name}, nothing varies in pair '{pair}' between "
                        f"'{' '.join(other)}' and '{' '.join(groups)}'. Make their texts differ."
                    )
