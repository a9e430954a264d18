"""An Excel workbook's sheets. A small one can unpack to minutes of parsing, so it is measured."""

import io
import re
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any
from xml.etree.ElementTree import ParseError
from zipfile import BadZipFile, ZipFile

from bt.errors import UserError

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
"""What a cell reads as if a program wrote its formula, and none has computed it."""


@dataclass(frozen=True)
class Worksheet:
    file: Path
    sheet: Any
    filled_rows: int
    hidden_rows: set[int]

    def rows(self) -> Iterator[tuple[int, tuple[object, ...]]]:
        """Those that hold something, up to their last value."""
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
    return UserError(f"{file.name} is no Excel workbook. Save it again as .xlsx.")
