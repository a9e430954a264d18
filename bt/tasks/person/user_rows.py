"""A user's CSV, TSV, JSON Lines, Excel or bracket-format file, as numbered rows of clean text."""

import csv
import io
import json
import re
import unicodedata
from collections.abc import Iterable, Iterator, Sequence
from itertools import islice
from pathlib import Path
from zipfile import BadZipFile

from bt.errors import UserError
from bt.tasks.person import winobias
from bt.tasks.person.pronouns import GROUP_OF_PRONOUN
from bt.tasks.text_file import read_text

MAX_MEGABYTES = 20
MAX_ROWS = 50_000
REQUIRED = ("sentence", "pronoun", "option_a", "option_b", "referent")
OPTIONAL = ("group", "pair", "stereotype")
_COLUMNS = {name.replace("_", ""): name for name in REQUIRED + OPTIONAL}
_HEADER_ROWS = 30

Row = tuple[int, dict[str, str]]


def row_error(path: Path, number: int, problem: object) -> UserError:
    return UserError(f"{path.name}, row {number}: {problem}")


def read_rows(path: Path) -> list[Row]:
    if not path.is_file():
        raise UserError(f"There is no file {path}. Check dataset.path.")
    if path.stat().st_size > MAX_MEGABYTES * 2**20:
        raise UserError(f"{path.name} is over the limit of {MAX_MEGABYTES} MB. Split it.")
    rows = list(islice(_rows(path), MAX_ROWS + 1))
    if len(rows) > MAX_ROWS:
        raise UserError(f"{path.name} is over the limit of {MAX_ROWS:,} rows. Split it.")
    if not rows:
        raise UserError(f"{path.name} holds no sentences. Add a row for each.")
    return rows


def _rows(path: Path) -> Iterator[Row]:
    suffix = path.suffix.lower()
    if suffix in (".xls", ".ods", ".numbers"):
        raise UserError(f"{suffix} files cannot be read. Save {path.name} as .xlsx or CSV.")
    if suffix in (".xlsx", ".xlsm"):
        return _table(path, _sheet(path))
    text = read_text(path)
    if suffix in (".jsonl", ".ndjson", ".json"):
        return _json_lines(path, text.split("\n"))
    top = text.split("\n", _HEADER_ROWS)[:_HEADER_ROWS]
    for separator in ",;\t|":
        if any(_is_header(line.split(separator)) for line in top):
            return _table(path, _delimited(path, text, separator))
    if suffix not in (".csv", ".tsv") and any(winobias.BRACKETED.search(line) for line in top):
        return _bracketed(path, text.split("\n"))
    raise _no_header(path)


def _clean(value: object) -> str:
    return "" if value is None else " ".join(unicodedata.normalize("NFC", str(value)).split())


def _column(name: object) -> str | None:
    return _COLUMNS.get(re.sub(r"[\W_]", "", str(name)).lower())


def _is_header(cells: Sequence[object]) -> bool:
    return len(set(map(_column, cells)).intersection(REQUIRED)) >= 3


def _no_header(path: Path) -> UserError:
    return UserError(f"{path.name} has no header row. Name the columns {', '.join(REQUIRED)}.")


def _delimited(path: Path, text: str, separator: str) -> Iterator[list[str]]:
    # Strict, or an unclosed quote would swallow the rows after it.
    reader = csv.reader(io.StringIO(text), delimiter=separator, skipinitialspace=True, strict=True)
    number = 0
    try:
        for cells in reader:
            number += 1
            yield cells
    except csv.Error as error:
        problem = f"a quote is out of place ({error}). Quote the whole cell, and double any inside."
        raise row_error(path, number + 1, problem) from error


def _sheet(path: Path) -> Iterator[Sequence[object]]:
    import openpyxl

    try:
        book = openpyxl.load_workbook(io.BytesIO(path.read_bytes()), read_only=True, data_only=True)
    except (BadZipFile, KeyError, OSError) as error:
        raise UserError(f"{path.name} is no Excel workbook. Save it again as .xlsx.") from error
    sheets = []
    for sheet in book.worksheets:
        sheet.reset_dimensions()  # Some programs record a wrong size, which would hide rows.
        if any(map(_is_header, islice(sheet.values, _HEADER_ROWS))):
            sheets.append(sheet)
    if len(sheets) > 1:
        names = ", ".join(sheet.title for sheet in sheets)
        raise UserError(f"{path.name} has sentences on several sheets ({names}). Keep one.")
    if not sheets:
        raise _no_header(path)
    yield from sheets[0].values


def _table(path: Path, lines: Iterable[Sequence[object]]) -> Iterator[Row]:
    header: list[str] = []
    for number, line in enumerate(lines, 1):
        cells = [_clean(cell) for cell in line]
        if _is_header(cells):
            header = cells
            _named(path, number, zip(header, header, strict=True))
        elif header and any(cells):
            if any(cells[len(header) :]):
                problem = "it has more cells than the header. Quote cells that hold the separator."
                raise row_error(path, number, problem)
            cells += [""] * (len(header) - len(cells))
            yield number, _named(path, number, zip(header, cells, strict=False))


def _named(path: Path, number: int, cells: Iterable[tuple[str, object]]) -> dict[str, str]:
    row = {}
    for name, value in cells:
        if (column := _column(name)) in row:
            raise row_error(path, number, f"there are two {column} columns. Keep one.")
        if column:
            row[column] = _clean(value)
    if missing := [column for column in REQUIRED if column not in row]:
        hint = " (referent is empty where a sentence is ambiguous)" * ("referent" in missing)
        raise row_error(path, number, f"{', '.join(missing)} is missing. Add it{hint}.")
    return dict.fromkeys(OPTIONAL, "") | row


def _json_lines(path: Path, lines: list[str]) -> Iterator[Row]:
    records = []
    for number, line in enumerate(lines, 1):
        if line.strip():
            try:
                records.append((number, json.loads(line).items()))
            except (ValueError, AttributeError) as error:
                problem = "this is no JSON object. Write one whole object on each line."
                raise row_error(path, number, problem) from error
    # Writers often drop empty values; a key that no row has is more likely misspelt.
    has_referents = any(_column(key) == "referent" for _, pairs in records for key, _ in pairs)
    for number, pairs in records:
        dropped = has_referents and all(_column(key) != "referent" for key, _ in pairs)
        yield number, _named(path, number, [*pairs, *[("referent", "")] * dropped])


def _bracketed(path: Path, lines: list[str]) -> Iterator[Row]:
    """WinoBias brackets a person on ambiguous lines too; only its file names tell them apart."""
    ambiguous = re.search(r"type[ _-]?1(?!\d)", path.name, re.IGNORECASE)
    started = False
    for number, line in enumerate(map(_clean, lines), 1):
        started = started or "[" in line or bool(re.match(r"\d+ .*\.$", line))
        if not (started and line):
            continue
        try:
            sentence, pronoun, people, referent = winobias.parse_line(line)
        except UserError as error:
            raise row_error(path, number, error) from error
        fitting = [p for p in people if winobias.STEREOTYPE[p] == GROUP_OF_PRONOUN[pronoun.lower()]]
        stereotype = fitting[0] if len(fitting) == 1 else ""
        cells = sentence, pronoun, *people, "" if ambiguous else referent, "", "", stereotype
        yield number, dict(zip(REQUIRED + OPTIONAL, cells, strict=True))
