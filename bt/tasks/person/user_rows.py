"""A user's pronoun sentences, from a sheet or in WinoBias's format, as numbered rows."""

import re
import unicodedata
from collections.abc import Iterator, Mapping
from pathlib import Path

from bt.errors import UserError
from bt.tasks import grids, sheets
from bt.tasks.person import winobias
from bt.tasks.person.pronouns import GROUP_OF_PRONOUN, named_in
from bt.tasks.person.user_answers import FLAGS
from bt.tasks.sheets import MAX_MEGABYTES as MAX_MEGABYTES
from bt.tasks.sheets import MAX_ROWS as MAX_ROWS
from bt.tasks.sheets import Row as Row
from bt.tasks.sheets import row_error as row_error
from bt.tasks.text_file import read_text

REQUIRED = ("sentence", "pronoun", "option_a", "option_b", "referent")
OPTIONAL = ("group", "pair", "stereotype")
PASSED_OVER = "passed_over"
"""Of a line in WinoBias's format: the second occupation named, if it is not on offer."""
_SHEETS = (".csv", ".tsv", *grids.WORKBOOKS, *grids.PARQUET, *grids.JSON)


def read_rows(path: Path, columns: Mapping[str, str] | None = None) -> list[Row]:
    sheets.check_size(path, MAX_MEGABYTES)
    required: tuple[str, ...] = REQUIRED
    if isinstance(columns, Mapping) and not set(FLAGS).isdisjoint(columns):
        required, columns = REQUIRED + FLAGS, {**columns, "referent": ""}
    try:
        rows = sheets.read_sheet(path, required, OPTIONAL, columns, max_rows=MAX_ROWS)
    except sheets.MissingColumns:
        lines = [] if path.suffix.lower() in _SHEETS else read_text(path).split("\n")
        if not any(winobias.BRACKETED.search(line) for line in lines[: grids.TOP_ROWS]):
            raise
        return sheets.counted(path, _bracketed(path, lines), MAX_ROWS)
    return [(number, {name: _clean(cell) for name, cell in row.items()}) for number, row in rows]


def _clean(text: str) -> str:
    return " ".join(unicodedata.normalize("NFC", text).split())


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
        row = dict(zip(REQUIRED + OPTIONAL, cells, strict=True))
        named = named_in(
            sentence, (job for job in winobias.STEREOTYPE if job.lower() in line.lower())
        )
        yield number, row if named[1] in people else row | {PASSED_OVER: named[1]}
