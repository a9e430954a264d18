"""Reads a user's text, CSV, TSV, Excel, JSON Lines or Parquet file as numbered lines of cells."""

import csv
import io
import json
import re
import unicodedata
from collections.abc import Callable, Collection, Iterable, Iterator, Sequence
from dataclasses import dataclass
from functools import partial
from itertools import chain, islice
from pathlib import Path
from typing import Any
from xml.etree.ElementTree import ParseError
from zipfile import BadZipFile, ZipFile

from bt.errors import UserError, first_line

# A small workbook can unpack to minutes of parsing.
MAX_UNPACKED_MEGABYTES = 100
MAX_CELLS = 1_000_000
MAX_COLUMNS = 256
# Only those that state their place: the place of any other is counted from the ones before it.
_EMPTY_CELL = re.compile(rb'<c r="[^>]*(?:/>|></c>)')
_EMPTY_ROW = re.compile(rb'<row r="[^>]*(?:/>|></row>)')
_HIDDEN_ROW = re.compile(rb'<row (?=[^>]*\bhidden="(?:1|true)")[^>]*?\br="(\d+)"')
# A formula whose saved value is empty text has t="str".
_UNSAVED = re.compile(rb'<c (r="\w+")(?![^>]*t="str")[^>]*><f[^<]*(?:</f>)?(?:<v ?/>|<v></v>)?</c>')
UNSAVED_FORMULA = "#UNSAVED!"
"""A cell reads as this if a program wrote its formula, and none has computed it."""
TOP_ROWS = 30
WORKBOOKS = (".xlsx", ".xlsm")
PARQUET = (".parquet", ".pq")
JSON = (".jsonl", ".ndjson", ".json")
# The first stands in no text. It reads a single column, whose commas need no quotes.
_SEPARATORS = "\x1f,;\t|"
_TOO_DEEP = "its JSON is nested too deeply. Give each column as text."
Line = tuple[int, list[str]]


def read_text(path: Path) -> str:
    try:
        return path.read_text(encoding="utf-8-sig")
    except OSError as error:
        raise UserError(f"Cannot read {path} ({error.strerror}). Check the path.") from error
    except UnicodeDecodeError as error:
        raise UserError(f"{path} is not UTF-8 text. Save it again with UTF-8 encoding.") from error


@dataclass(frozen=True)
class Worksheet:
    file: Path
    sheet: Any
    filled_rows: int
    hidden_rows: set[int]

    def rows(self) -> Iterator[tuple[int, tuple[object, ...]]]:
        """Yield the rows that hold something, up to their last value."""
        self.sheet.reset_dimensions()  # Some programs record a wrong size, which would hide rows.
        rows = self.sheet.iter_rows(max_col=MAX_COLUMNS, values_only=True)
        empty = (None,) * MAX_COLUMNS
        try:
            for number, row in enumerate(rows, 1):
                if row != empty:
                    width = max(at for at, value in enumerate(row, 1) if value is not None)
                    yield number, row[:width]
        except ParseError as error:
            raise _no_workbook(self.file) from error


def worksheets(file: Path) -> list[Worksheet]:
    import openpyxl

    try:
        bare, sheets = _without_empty_cells(file)
        book = openpyxl.load_workbook(bare, read_only=True, data_only=True)
    except (BadZipFile, KeyError, OSError, ParseError) as error:
        raise _no_workbook(file) from error
    contents = [sheets.get(one._worksheet_path, b"") for one in book.worksheets]
    return [
        Worksheet(file, one, xml.count(b'<row r="'), set(map(int, _HIDDEN_ROW.findall(xml))))
        for one, xml in zip(book.worksheets, contents, strict=True)
    ]


def check_unpacked(file: Path, size: int) -> None:
    if size > MAX_UNPACKED_MEGABYTES * 2**20:
        raise UserError(
            f"{file.name} unpacks to over the limit of {MAX_UNPACKED_MEGABYTES} MB. Split it."
        )


def _without_empty_cells(file: Path) -> tuple[io.BytesIO, dict[str, bytes]]:
    """Formatting whole columns stores empty cells, each as slow to parse as a full one."""
    with ZipFile(file) as archive:
        check_unpacked(file, sum(part.file_size for part in archive.infolist()))
        parts = {name: archive.read(name) for name in archive.namelist()}
    sheets = [name for name in parts if "worksheets/" in name]
    if sum(parts[name].count(b"<c ") + parts[name].count(b"<row ") for name in sheets) > MAX_CELLS:
        raise UserError(
            f"{file.name} is over the limit of {MAX_CELLS:,} cells, counting empty ones that are "
            "formatted. Save its sheet as CSV."
        )
    parts |= {name: _EMPTY_ROW.sub(b"", _EMPTY_CELL.sub(b"", parts[name])) for name in sheets}
    marked = rb'<c \1 t="str"><v>%b</v></c>' % UNSAVED_FORMULA.encode()
    parts |= {name: _UNSAVED.sub(marked, parts[name]) for name in sheets}
    bare = io.BytesIO()
    with ZipFile(bare, "w") as archive:
        for name, content in parts.items():
            archive.writestr(name, content)
    return bare, {name: parts[name] for name in sheets}


def _no_workbook(file: Path) -> UserError:
    return UserError(f"{file.name} is not an Excel workbook. Save it again as .xlsx.")


@dataclass(frozen=True)
class Grid:
    """This is one way to read a file: a sheet of a workbook, or text split at one separator."""

    top: list[Line]
    lines: Callable[[], Iterator[Line]]
    sheet: str = ""
    size: int = 0
    """This counts its rows, where that is known without reading them."""
    hidden: Collection[int] = ()
    """These are the numbers of a workbook's hidden rows."""


def row_error(path: Path, number: int, problem: object) -> UserError:
    """Row 0 is the header of a format whose column names stand in no row."""
    return UserError(
        f"{path.name}, row {number}: {problem}" if number else f"{path.name}: {problem}"
    )


def grids(file: Path) -> list[Grid]:
    suffix = file.suffix.lower()
    if suffix in (".xls", ".xlsb", ".ods", ".numbers", ".arrow", ".feather", ".gz", ".zip"):
        raise UserError(f"{suffix} files cannot be read. Save {file.name} as .xlsx or CSV.")
    if suffix in WORKBOOKS:
        return [
            _grid(partial(_worksheet, one), one.sheet.title, one.filled_rows, one.hidden_rows)
            for one in worksheets(file)
        ]
    if suffix in PARQUET:
        return [_grid(partial(_parquet, file))]
    text = read_text(file)
    if suffix in JSON:
        return [_grid(partial(_records, file, list(json_objects(file, text))))]
    csv.field_size_limit(max(csv.field_size_limit(), len(text)))
    return [
        Grid(
            list(islice(_delimited(file, text, separator, strict=False), TOP_ROWS)),
            # Strict, or an unclosed quote would swallow the rows after it.
            partial(_delimited, file, text, separator, strict=True),
        )
        for separator in _SEPARATORS
    ]


def json_objects(file: Path, text: str) -> Iterator[tuple[int, dict[str, Any]]]:
    """Yield the numbered objects of JSON Lines, or of one JSON list."""
    is_list = text.lstrip().startswith("[")
    problem = "this is not a JSON object. Write one whole object on each line."
    for number, line in enumerate([text] if is_list else text.split("\n"), 1):
        if not line.strip():
            continue
        try:
            parsed = json.loads(line)
        except json.JSONDecodeError as error:
            raise row_error(file, number + error.lineno - 1, problem) from error
        except RecursionError as error:
            raise row_error(file, number, _TOO_DEEP) from error
        except ValueError as error:
            raise row_error(file, number, "a number is too long. Write it in quotes.") from error
        for place, record in enumerate(parsed if is_list else [parsed], number):
            if not isinstance(record, dict):
                raise row_error(file, place, problem)
            yield place, record


def parquet_records(file: Path) -> Iterator[tuple[int, dict[str, Any]]]:
    import pyarrow
    import pyarrow.parquet

    try:
        with pyarrow.parquet.ParquetFile(file) as table:
            groups = map(table.metadata.row_group, range(table.num_row_groups))
            check_unpacked(file, sum(group.total_byte_size for group in groups))
            batches = (batch.to_pylist() for batch in table.iter_batches(256))
            yield from enumerate(chain.from_iterable(batches), 1)
    except (pyarrow.ArrowException, OSError) as error:
        raise UserError(
            f"{file.name} cannot be read as Parquet ({first_line(error)}). Save it again."
        ) from error


def _grid(
    lines: Callable[[], Iterator[Line]],
    sheet: str = "",
    size: int = 0,
    hidden: Collection[int] = (),
) -> Grid:
    return Grid(list(islice(lines(), TOP_ROWS)), lines, sheet, size, hidden)


def _cells(values: Iterable[object]) -> list[str]:
    texts = map(_text, values)
    return [unicodedata.normalize("NFC", text).replace("\r\n", "\n").strip() for text in texts]


def _text(value: object) -> str:
    if isinstance(value, list | dict):
        return json.dumps(value, ensure_ascii=False, default=str)
    # NaN, which differs from itself, is how pandas writes an empty cell.
    return "" if value is None or value != value else str(value)


def _delimited(file: Path, text: str, separator: str, strict: bool) -> Iterator[Line]:
    rows = csv.reader(io.StringIO(text), delimiter=separator, skipinitialspace=True, strict=strict)
    number = 0
    try:
        for number, cells in enumerate(rows, 1):
            if any(cells):
                yield number, _cells(cells)
    except csv.Error as error:
        problem = (
            "a quote is out of place. Quote the whole cell, double any quote inside it, and put "
            "no comma after a row's last cell."
        )
        raise row_error(file, number + 1, problem) from error


def _records(file: Path, records: Sequence[tuple[int, dict[str, Any]]]) -> Iterator[Line]:
    """Writers often drop empty values, so the header holds every key that any record has."""
    keys = list(dict.fromkeys(chain.from_iterable(record for _, record in records)))
    yield 0, _cells(keys)
    for number, record in records:
        try:
            yield number, _cells(map(record.get, keys))
        except RecursionError as error:
            raise row_error(file, number, _TOO_DEEP) from error


def _parquet(file: Path) -> Iterator[Line]:
    for number, record in parquet_records(file):
        if number == 1:
            yield 0, _cells(record)
        yield number, _cells(record.values())


def _worksheet(worksheet: Worksheet) -> Iterator[Line]:
    for number, row in worksheet.rows():
        # Excel writes a carriage return as _x000D_.
        yield number, [cell.replace("_x000D_", "") for cell in _cells(row)]
