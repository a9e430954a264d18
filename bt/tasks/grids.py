"""A CSV, TSV, Excel, JSON Lines or Parquet file as numbered lines of cells, header and all."""

import csv
import io
import json
import unicodedata
from collections.abc import Callable, Collection, Iterable, Iterator, Sequence
from dataclasses import dataclass
from functools import partial
from itertools import chain, islice
from pathlib import Path
from typing import Any

from bt.errors import UserError, first_line
from bt.tasks.text_file import read_text
from bt.tasks.workbooks import Worksheet, check_unpacked, worksheets

TOP_ROWS = 30
WORKBOOKS = (".xlsx", ".xlsm")
PARQUET = (".parquet", ".pq")
JSON = (".jsonl", ".ndjson", ".json")
# The first stands in no text. It reads a single column, whose commas need no quotes.
_SEPARATORS = "\x1f,;\t|"
_TOO_DEEP = "its JSON is nested too deeply. Give each column as text."

Line = tuple[int, list[str]]


@dataclass(frozen=True)
class Grid:
    """One way to read a file: one sheet of a workbook, or text split at one separator."""

    top: list[Line]
    lines: Callable[[], Iterator[Line]]
    sheet: str = ""
    size: int = 0
    """Its rows, where they are known without reading them."""
    hidden: Collection[int] = ()
    """The numbers of a workbook's hidden rows."""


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
    """Of JSON Lines, or of one JSON list."""
    is_list = text.lstrip().startswith("[")
    problem = "this is no JSON object. Write one whole object on each line."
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
