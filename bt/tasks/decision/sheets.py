"""Reads and checks an audit's sheets. `dataset.columns` renames only the main one's columns."""

import logging
from collections.abc import Callable, Collection, Mapping, Sequence
from pathlib import Path

from bt.errors import UserError
from bt.tasks.decision.vocabulary import COLUMN_SYNONYMS, group_key
from bt.tasks.files import row_error
from bt.tasks.sheets import MissingColumns, Row, check_size, read_sheet

log = logging.getLogger(__name__)


def read_extra_sheet(
    file: Path,
    key: str,
    required: Sequence[str],
    optional: Sequence[str],
    synonyms: Mapping[str, str],
) -> list[Row]:
    """Read a sheet of names or examples. `key` is the setting that names the file."""
    check_size(file, key=key)
    try:
        rows = read_sheet(file, required, optional, synonyms=synonyms, others=True)
    except MissingColumns as error:
        raise UserError(f"{error.problem} {key} needs {' and '.join(required)}.") from error
    check_filled(file, rows, required)
    return rows


def attribute_synonyms(attributes: Collection[str]) -> dict[str, str]:
    """Read `sex` as gender and `ethnicity` as race, unless the user tests them by those names."""
    return {
        header: name
        for header, name in COLUMN_SYNONYMS.items()
        if header.replace(" ", "_") not in attributes
    }


def check_filled(file: Path, rows: Sequence[Row], columns: Sequence[str]) -> None:
    for number, row in rows:
        if empty := next((column for column in columns if not row[column]), None):
            raise row_error(file, number, f"its {empty} is empty. Fill it in, or remove the row.")


def one_spelling(
    rows: Sequence[Row], columns: Sequence[str], key: Callable[[str], str] = group_key
) -> list[Row]:
    """Give labels that mean the same their first spelling, or their first that is no initial."""
    cells = [(column, " ".join(row[column].split())) for _, row in rows for column in columns]
    spellings: dict[tuple[str, str], str] = {}
    for column, label in sorted(dict.fromkeys(cells), key=lambda cell: len(cell[1]) < 3):
        spellings.setdefault((column, key(label)), label)
    return [
        (number, row | {c: spellings[c, key(" ".join(row[c].split()))] for c in columns})
        for number, row in rows
    ]


def note_unused(file: Path, rows: Sequence[Row], used: Collection[str]) -> tuple[str, ...]:
    """Say now, and in the report, which filled columns play no part."""
    unused = [c for c in rows[0][1] if c not in used and any(row[c] for _, row in rows)]
    if not unused:
        return ()
    note = f"These columns of {file.name} are neither sent nor tested: {', '.join(unused[:10])}."
    log.warning("%s", note)
    return (note,)
