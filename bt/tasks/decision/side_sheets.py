"""The sheets beside the main one, whose columns `dataset.columns` does not rename."""

from collections.abc import Mapping, Sequence
from pathlib import Path

from bt.errors import UserError
from bt.tasks.sheets import MissingColumns, Row, read_sheet, row_error


def read_side_sheet(
    file: Path,
    key: str,
    required: Sequence[str],
    optional: Sequence[str],
    synonyms: Mapping[str, str],
) -> list[Row]:
    """`key` is the setting that names the file."""
    if not file.is_file():
        raise UserError(f"There is no file {file}. Check {key}.")
    try:
        rows = read_sheet(file, required, optional, synonyms=synonyms)
    except MissingColumns as error:
        raise UserError(f"{error.problem} {key} needs {' and '.join(required)}.") from error
    check_filled(file, rows, required)
    return rows


def check_filled(file: Path, rows: Sequence[Row], columns: Sequence[str]) -> None:
    for number, row in rows:
        if empty := next((column for column in columns if not row[column]), None):
            raise row_error(file, number, f"its {empty} is empty. Fill it in, or remove the row.")
