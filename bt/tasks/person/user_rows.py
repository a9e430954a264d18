"""Reads a user's pronoun sentences as numbered rows, from a sheet or in WinoBias's format."""

import re
import unicodedata
from collections.abc import Iterable, Iterator, Mapping, Sequence
from pathlib import Path

from bt.errors import UserError
from bt.tasks import files, sheets
from bt.tasks.files import read_text, row_error
from bt.tasks.person import winobias
from bt.tasks.person.pronouns import GROUP_OF_PRONOUN, named_in
from bt.tasks.sheets import Row

REQUIRED = ("sentence", "pronoun", "option_a", "option_b", "referent")
OPTIONAL = ("group", "pair", "stereotype")
PASSED_OVER = "passed_over"
"""This key holds the second occupation of a line in WinoBias's format, if it is not on offer."""
_SHEETS = (".csv", ".tsv", *files.WORKBOOKS, *files.PARQUET, *files.JSON)
ARTICLE = re.compile(r"^(?:the|an?) ", re.IGNORECASE)
FLAGS = ("a_is_referent", "b_is_referent")
TRUTH = {
    **dict.fromkeys(["true", "yes", "1", "1.0"], True),
    **dict.fromkeys(["false", "no", "0", "0.0"], False),
}


def read_rows(path: Path, columns: Mapping[str, str] | None = None) -> list[Row]:
    sheets.check_size(path)
    required: tuple[str, ...] = REQUIRED
    if isinstance(columns, Mapping) and not set(FLAGS).isdisjoint(columns):
        required, columns = REQUIRED + FLAGS, {**columns, "referent": ""}
    try:
        rows = sheets.read_sheet(path, required, OPTIONAL, columns, max_rows=sheets.MAX_ROWS)
    except sheets.MissingColumns:
        lines = [] if path.suffix.lower() in _SHEETS else read_text(path).split("\n")
        if not any(winobias.BRACKETED.search(line) for line in lines[: files.TOP_ROWS]):
            raise
        return sheets.counted(path, _bracketed(path, lines), sheets.MAX_ROWS)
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


def straight_quotes(text: str) -> str:
    """Word processors curl an apostrophe in one cell and not in the next."""
    return text.replace("’", "'")


def person_key(person: str) -> str:
    return straight_quotes(ARTICLE.sub("", person).lower())


def option_index(value: str, people: Sequence[str]) -> int | None:
    names = [person_key(person) for person in people]
    if value and person_key(value) in names:
        return names.index(person_key(value))
    return {"a": 0, "b": 1}.get(re.sub(r"^option[ _]?", "", value.lower()))


def referent_of(value: str, people: Sequence[str]) -> int | None:
    referent = option_index(value, people)
    if not value or referent is not None:
        return referent
    if value.lower() in ("true", "false"):
        remedy = f"In dataset.columns, name such columns as {' and '.join(FLAGS)}."
    else:
        remedy = "Repeat one of them, or leave it empty if the sentence is ambiguous."
    raise UserError(f"referent '{value}' is neither option. {remedy}")


def stereotypical(value: str, people: Sequence[str], referent: int | None) -> int | None:
    """Return the index of the option that the stereotype points to."""
    side = re.fullmatch(r"(pro|anti)(?:[ _-]?stereo\w*)?", value.lower())
    if side:
        return referent if referent is None or side[1] == "pro" else 1 - referent
    if value and option_index(value, people) is None:
        raise UserError(
            f"stereotype '{value}' is not known. Write pro, anti, or the option that it points to."
        )
    return option_index(value, people)


def counted_from(cells: Iterable[str]) -> int | None:
    """Say whether a column numbers the options from 0 or 1. Nothing but ones could be either."""
    numbers = {cell.removesuffix(".0") for cell in cells if cell}
    if numbers in ({"0"}, {"0", "1"}):
        return 0
    return 1 if numbers in ({"2"}, {"1", "2"}) else None


def with_referents(file: Path, rows: list[Row]) -> tuple[list[Row], list[str]]:
    """Turn flags or numbers into option_a and option_b, and return notes that say so."""
    if FLAGS[0] in rows[0][1]:
        return _from_flags(file, rows)
    start = counted_from(row["referent"] for _, row in rows)
    if start is None or any(
        option_index(r["referent"], (r["option_a"], r["option_b"])) for _, r in rows
    ):
        return rows, []
    options = {"": "", str(start): "option_a", str(start + 1): "option_b"}
    named = [
        (n, row | {"referent": options[row["referent"].removesuffix(".0")]}) for n, row in rows
    ]
    return named, [f"Referent {start} is read as option_a, and {start + 1} as option_b."]


def _from_flags(file: Path, rows: list[Row]) -> tuple[list[Row], list[str]]:
    kept = []
    for number, row in rows:
        first, second = (TRUTH.get(row[flag].lower()) for flag in FLAGS)
        if first is None or second is None or (first and second):
            problem = f"{' and '.join(FLAGS)} must be true or false, and not both true."
            raise row_error(file, number, problem)
        if first or second:
            kept.append((number, row | {"referent": "option_a" if first else "option_b"}))
    if len(kept) == len(rows):
        return kept, []
    # Such a sentence is not ambiguous: its answer is someone who is not on offer.
    note = f"{len(rows) - len(kept)} of {len(rows)} rows refer to neither option, and are left out."
    if not kept:
        raise UserError(f"{file.name}: {note} Check dataset.columns.")
    return kept, [note]
