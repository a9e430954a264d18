"""Finds the header of a user's sheet, and reads its rows under our names for the columns."""

import re
import shlex
from collections.abc import Collection, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from itertools import islice
from pathlib import Path

from bt.errors import UserError
from bt.tasks.files import TOP_ROWS, UNSAVED_FORMULA, Grid, Line, grids, row_error

MAX_MEGABYTES = 20
MAX_ROWS = 50_000
_LONGEST_NAME = 200
_MOST_LISTED = 30
_FAILED_FORMULAS = {"#DIV/0!", "#N/A", "#NAME?", "#NULL!", "#NUM!", "#REF!", "#SPILL!", "#VALUE!"}
_FENCE = re.compile(r"```\w*")  # Around a table that was copied from Markdown.
Row = tuple[int, dict[str, str]]


class MissingColumns(UserError):
    """This error carries what the sheet does hold, for a task that can give better advice."""

    def __init__(self, problem: str, advice: str = "", found: Mapping[str, list[str]] = {}) -> None:
        super().__init__(f"{problem} {advice}".strip())
        self.problem = problem
        self.found = found
        """These are the first cells of each of the user's columns, if there is a header."""


def read_sheet(
    file: Path,
    required: Sequence[str],
    optional: Sequence[str],
    columns: Mapping[str, str] | None = None,
    synonyms: Mapping[str, str] | None = None,
    max_rows: int = MAX_ROWS,
    megabytes: int = MAX_MEGABYTES,
    others: bool = False,
) -> list[Row]:
    """Each row has every name as a key. Cells are stripped, and keep their line breaks.

    `columns` maps our names to the user's, or to nothing for a column that is to be empty.
    `synonyms` maps another accepted header to our name. The first required column is the text.
    With `others`, a row also has the remaining columns, under their headers in snake case.
    """
    check_size(file, megabytes)
    names = _Names.of(required, optional, {} if columns is None else columns, synonyms or {})
    grid = _with_header(file, grids(file), names)
    if grid.size > max_rows + TOP_ROWS:
        raise _too_long(file, max_rows)
    if others:
        names = names.with_others(next(cells for _, cells in grid.top if names.is_header(cells)))
    return counted(file, _rows(file, grid, names), max_rows)


def check_size(file: Path, megabytes: int = MAX_MEGABYTES, key: str = "dataset.path") -> None:
    if file.is_dir():
        raise UserError(f"{file} is a folder. Give {key} one file, such as a CSV.")
    if not file.is_file():
        raise UserError(f"There is no file {file}. Check {key}.")
    if file.stat().st_size > megabytes * 2**20:
        raise UserError(f"{file.name} is over the limit of {megabytes} MB. Split it.")


def counted(file: Path, rows: Iterator[Row], max_rows: int) -> list[Row]:
    taken = list(islice(rows, max_rows + 1))
    if len(taken) > max_rows:
        raise _too_long(file, max_rows)
    if not taken:
        raise UserError(f"{file.name} has a header and no rows. Add rows below it.")
    return taken


def _too_long(file: Path, max_rows: int) -> UserError:
    return UserError(f"{file.name} is over the limit of {max_rows:,} rows. Split it.")


def columns_override(columns: Mapping[str, str]) -> str:
    """Write a `dataset.columns` override that can be pasted into a shell."""

    def value(name: str) -> str:
        if re.fullmatch(r"(?!(?:true|false|null|inf|nan)$)[a-z][\w-]*", name, re.I | re.ASCII):
            return name
        # Headers are matched without their punctuation, so what needs escaping can go.
        return '"' + " ".join(re.sub(r"""["'\\$]""", "", name).split()) + '"'

    pairs = ", ".join(f"{ours}: {value(theirs or '')}" for ours, theirs in columns.items())
    return shlex.quote(f"dataset.columns={{{pairs}}}")


def column_key(header: str) -> str:
    """Give the same key to headers that differ only in case, spaces and punctuation."""
    return re.sub(r"[\W_]", "", header[:_LONGEST_NAME]).lower() or header


@dataclass(frozen=True)
class _Names:
    keys: dict[str, set[str]]
    """This maps each of our names to the headers that it goes by."""
    required: list[str]
    chosen: dict[str, str]
    unread: Collection[str] = ()
    """These are the user's further columns, in which a failed formula does no harm."""

    @classmethod
    def of(
        cls,
        required: Sequence[str],
        optional: Sequence[str],
        columns: Mapping[str, str],
        synonyms: Mapping[str, str],
    ) -> "_Names":
        keys = {name: {column_key(name)} for name in (*required, *optional)}
        for header, name in synonyms.items():
            keys[name].add(column_key(header))
        ours = {key: name for name in keys for key in keys[name]}
        usage = (
            f"Write it like {columns_override({required[0]: 'Your column'})}, "
            f"with any of {', '.join(keys)} on the left."
        )
        if not isinstance(columns, Mapping):
            raise UserError(f"dataset.columns must map each column's name to yours. {usage}")
        chosen = {}
        for given, theirs in columns.items():
            if column_key(str(given)) not in ours or isinstance(theirs, list | dict):
                raise UserError(f"dataset.columns cannot use '{given}: {theirs}'. {usage}")
            chosen[ours[column_key(str(given))]] = "" if theirs is None else str(theirs)
        # A column that the user has given one meaning does not also keep its usual one.
        taken = set(map(column_key, chosen.values()))
        keys = {name: one if name in required else one - taken for name, one in keys.items()}
        keys |= {name: {column_key(theirs)} - {""} for name, theirs in chosen.items()}
        return cls(keys, [name for name in required if keys[name]], chosen)

    def with_others(self, header: Sequence[str]) -> "_Names":
        taken = set[str]().union(*self.keys.values())
        keys = [column_key(cell) for cell in header]
        others = {
            "_".join(re.findall(r"[^\W_]+", cell[:_LONGEST_NAME].lower())): {key}
            for cell, key in zip(header, keys, strict=True)
            if key not in taken and keys.count(key) == 1 and key.isalnum()
        }
        return replace(self, keys=others | self.keys, unread=others.keys() - self.keys.keys())

    def places(self, cells: Sequence[str]) -> dict[str, list[int]]:
        headers = [column_key(cell) for cell in cells]
        return {
            name: [at for at, header in enumerate(headers) if header in keys]
            for name, keys in self.keys.items()
            if not keys.isdisjoint(headers)
        }

    def count(self, cells: Sequence[str]) -> int:
        """Count the required columns that these cells name."""
        headers = set(map(column_key, cells))
        return sum(not self.keys[name].isdisjoint(headers) for name in self.required)

    def is_header(self, cells: Sequence[str]) -> bool:
        return self.count(cells) > len(self.required) // 2

    def missing(self, header: Sequence[str]) -> list[str]:
        wanted = [*self.required, *(name for name, theirs in self.chosen.items() if theirs)]
        return [name for name in dict.fromkeys(wanted) if name not in self.places(header)]


def _with_header(file: Path, candidates: list[Grid], names: _Names) -> Grid:
    headed = []
    for grid in candidates:
        if header := next((line for line in grid.top if names.is_header(line[1])), None):
            headed.append((grid, header))
    if not headed:
        raise _no_header(file, candidates, names)
    if len(headed) > 1 and headed[0][0].sheet:
        sheets = ", ".join(grid.sheet for grid, _ in headed)
        raise UserError(f"{file.name} has sentences on several sheets ({sheets}). Keep one.")
    # The separator that finds a header soonest, and then splits it into the most cells.
    grid, header = min(headed, key=lambda found: (found[1][0], -_width(*found)))
    if names.missing(header[1]):
        raise _missing(file, header, grid.top, names)
    return grid


def _width(grid: Grid, header: Line) -> int:
    """A single column whose rows end in a stray separator is split there too."""
    rows = [cells for number, cells in grid.top if number >= header[0]]
    return len(header[1]) if any(any(cells[1:]) for cells in rows) else max(map(len, rows))


def _rows(file: Path, grid: Grid, names: _Names) -> Iterator[Row]:
    header: list[str] = []
    places: dict[str, list[int]] = {}
    width = 0
    for number, cells in grid.lines():
        # Files that were joined repeat the header. One cell that reads "text" is not enough.
        if names.is_header(cells) and (not header or cells == header or names.count(cells) > 2):
            header, places = cells, names.places(cells)
            # After "text," the only column's unquoted commas would cut its texts short.
            width = 1 if sum(map(bool, cells)) == 1 and cells[0] else len(cells)
            if names.missing(header):
                raise _missing(file, (number, header), [], names)
            if number:
                _row(file, number, header, places, names)
        elif header and any(cells) and not (len(cells) == 1 and _FENCE.fullmatch(cells[0])):
            if number in grid.hidden:
                problem = "it is hidden or filtered out. Show it if it is to count, or delete it."
                raise row_error(file, number, problem)
            if any(cells[width:]):
                problem = "it has more cells than the header. Quote cells that hold the separator."
                raise row_error(file, number, problem)
            cells += [""] * (len(header) - len(cells))
            yield number, dict.fromkeys(names.keys, "") | _row(file, number, cells, places, names)


def _row(
    file: Path, number: int, cells: list[str], places: dict[str, list[int]], names: _Names
) -> dict[str, str]:
    row = {}
    for name, where in places.items():
        filled = [cells[at] for at in where if cells[at]]
        if len(filled) > 1:
            raise row_error(file, number, f"there are two {name} columns. Keep one.")
        row[name] = filled[0] if filled else ""
        if name in names.unread:
            continue
        if row[name] in _FAILED_FORMULAS:
            raise row_error(file, number, f"{name} is {row[name]}, a failed formula. Correct it.")
        if row[name] == UNSAVED_FORMULA:
            problem = (
                f"{name} is a formula with no saved value. Open the file in Excel and save it."
            )
            raise row_error(file, number, problem)
    return row


def _no_header(file: Path, candidates: list[Grid], names: _Names) -> MissingColumns:
    """The likeliest header is the one with the most names and rows that are as wide as it is."""
    headers = [
        (sum(len(row) == len(cells) for _, row in grid.top) * len(set(cells) - {""}), line, grid)
        for grid in candidates
        if (line := _first_full_line(grid.top)) and _are_names(cells := line[1])
    ]
    if not any(any(cells) for grid in candidates for _, cells in grid.top):
        return MissingColumns(f"{file.name} is empty.", "Add a header, and the rows under it.")
    if not headers:
        problem = f"{file.name} has no header row."
        return MissingColumns(problem, f"Name the columns {', '.join(names.required)}.")
    _, header, grid = max(headers, key=lambda found: found[0])
    return _missing(file, header, grid.top, names)


def _first_full_line(top: list[Line]) -> Line | None:
    """Find the first line that is no title. A title fills fewer cells than the rows do."""
    widths = [sum(map(bool, cells)) for _, cells in top]
    usual = sorted(widths)[len(widths) // 2] if widths else 0
    least = max(usual - 1, min(usual, 2))  # A column of row numbers often has no name.
    return next((line for line, width in zip(top, widths, strict=True) if width >= least), None)


def _are_names(cells: Sequence[str]) -> bool:
    return any(cells) and not any(
        len(cell.split()) > 6 or re.search(r"\s\S+\s.*[.!]$|[,;\t|].*[,;\t|]", cell[:_LONGEST_NAME])
        for cell in cells
    )


def _missing(file: Path, header: Line, top: list[Line], names: _Names) -> MissingColumns:
    number, cells = header
    found = {
        cell: [row[at] if at < len(row) else "" for below, row in top if below > number]
        for at, cell in enumerate(cells)
        if cell
    }
    missing = names.missing(cells)
    asked = [
        f"{name} ('{names.chosen[name]}')" if name in names.chosen else name for name in missing
    ]
    listed = ", ".join(" ".join(name.split()) for name in islice(found, _MOST_LISTED))
    more = f" and {len(found) - _MOST_LISTED} more" if len(found) > _MOST_LISTED else ""
    problem = (
        f"{', '.join(asked)} {'is' if len(asked) == 1 else 'are'} missing. "
        f"The columns found are {listed or 'none'}{more}."
    )
    guess = dict.fromkeys(missing, "COLUMN")
    if found and names.required[0] in guess:
        guess[names.required[0]] = max(found, key=lambda name: sum(map(len, found[name])))
    advice = f"Say which is which, for example with {columns_override(names.chosen | guess)}"
    return MissingColumns(str(row_error(file, number, problem)), advice, found)
