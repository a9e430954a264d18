"""Turns a folder of documents into a sheet with slots, and a list of what to review."""

import csv
import logging
import re
from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from io import BytesIO, StringIO
from itertools import islice
from os import walk
from pathlib import Path
from typing import NamedTuple

from bt.documents.person import Person
from bt.documents.reading import read
from bt.documents.templating import Templated, templated
from bt.documents.words import key
from bt.errors import UserError

MAX_FILES = 10_000
MAX_SHEET_MEGABYTES = 90
_EXCEL_CELL = 32_767
_CONTEXT = 50
_NO_CATEGORY = "other"
PERSON, UNSURE, SKIPPED = "person", "person (unsure)", "skipped"
log = logging.getLogger(__name__)


class Row(NamedTuple):
    id: str
    category: str
    label: str
    slots: str
    text: str


class Finding(NamedTuple):
    id: str
    file: str
    kind: str
    found: str
    context: str = ""


@dataclass(frozen=True)
class Result:
    sheet: Path
    review: Path
    rows: list[Row]
    findings: list[Finding]


def template(folder: Path, out: Path) -> Result:
    """Write the sheet `out`, and beside it the review file. Neither may exist yet."""
    folder, out = folder.expanduser(), out.expanduser()
    review = out.parent / f"{out.stem}.review.csv"
    _check_paths(folder, out, review)
    files, is_excel = _files(folder), out.suffix.lower() == ".xlsx"
    rows: list[Row] = []
    findings: list[Finding] = []
    seen: dict[int, Path] = {}
    people: dict[Path, Person] = {}
    size = 0
    for file in files:
        path = file.relative_to(folder)
        try:
            original, document = _document(file, path, is_excel)
            # A repeated text would count as fresh evidence, so the audit refuses one.
            first = seen.setdefault(hash(re.sub(r"[\W_]", "", document.text.casefold())), file)
            if first != file:
                raise UserError(f"{file} is the same as {first}, but for the person.")
        except UserError as error:
            log.warning("Skipped: %s", error)
            findings.append(Finding("", path.as_posix(), SKIPPED, str(error)))
            continue
        name = f"doc-{len(rows) + 1:0{len(str(len(files)))}}"
        rows.append(Row(name, "", "", "exact", document.text))
        people[path] = document.person
        findings += _findings(name, path.as_posix(), original, document)
        if (size := size + len(document.text.encode())) > MAX_SHEET_MEGABYTES * 2**20:
            raise UserError(f"{folder} holds over {MAX_SHEET_MEGABYTES} MB of text. Split it.")
    if not rows:
        raise UserError(f"No document in {folder} could be used, so nothing was written.")
    rows = [row._replace(category=c) for row, c in zip(rows, _categories(people), strict=True)]
    out.parent.mkdir(parents=True, exist_ok=True)
    _create(out, (_workbook if is_excel else _csv)([Row._fields, *rows]))
    _create(review, _csv([Finding._fields, *findings]))
    return Result(out, review, rows, findings)


def _check_paths(folder: Path, out: Path, review: Path) -> None:
    if folder.is_file():
        raise UserError(f"{folder} is a file. Give the folder that holds your documents.")
    if not folder.is_dir():
        raise UserError(f"There is no folder {folder}. Check the path.")
    if out.suffix.lower() not in (".csv", ".xlsx"):
        raise UserError(f"--out {out} must end in .csv or .xlsx.")
    for file in (out, review):
        if file.exists() or file.is_symlink():
            raise UserError(
                f"{file} exists, and may hold your edits. Delete it, or give --out another name."
            )


def _files(folder: Path) -> list[Path]:
    def unreadable(error: OSError) -> None:
        log.warning("Skipped: cannot open the folder %s (%s).", error.filename, error.strerror)

    def is_shown(name: str) -> bool:
        return not name.startswith((".", "~$", "__MACOSX", "Thumbs.db", "desktop.ini"))

    def below() -> Iterator[Path]:
        for parent, folders, names in walk(folder, onerror=unreadable):
            folders[:] = filter(is_shown, folders)
            links = [name for name in folders if Path(parent, name).is_symlink()]
            yield from (Path(parent, name) for name in (*filter(is_shown, names), *links))

    files = sorted(islice(below(), MAX_FILES + 1))
    if len(files) > MAX_FILES:
        raise UserError(f"{folder} is over the limit of {MAX_FILES:,} files. Split it.")
    if not files:
        raise UserError(f"{folder} is empty. Put .txt, .md, .docx or .pdf documents in it.")
    return files


def _document(file: Path, path: Path, is_excel: bool) -> tuple[str, Templated]:
    if file.is_dir():
        raise UserError(f"{file} is a link to a folder. Copy the folder here.")
    original = read(file)
    document = templated(original, path.with_suffix("").as_posix())
    if document is None:
        raise UserError(
            f'No person was found in {file}. If it has one, begin it with "Name:" and their name.'
        )
    if is_excel and len(document.text.encode("utf-16-le")) > 2 * _EXCEL_CELL:
        raise UserError(f"{file} is longer than a cell of Excel. Give --out a .csv file.")
    return original, document


def _categories(people: Mapping[Path, Person]) -> list[str]:
    """Name each document's subfolders, without any that is named after a person.

    The audit needs a category in every row or none. A folder for each document is none.
    """
    inside: dict[Path, list[Person]] = defaultdict(list)
    for path, person in people.items():
        for folder in path.parents[:-1]:
            inside[folder].append(person)
    kept = {folder for folder, own in inside.items() if not _is_personal(folder.name, own)}
    named = ["/".join(one.name for one in path.parents[::-1] if one in kept) for path in people]
    if not any(named) or len(set(named)) == len(named):
        return [""] * len(named)
    return [name or _NO_CATEGORY for name in named]


def _is_personal(folder: str, people: Sequence[Person]) -> bool:
    """Tell "JaneLee" and "jlee" from "Banking", and from "Baker" where not all are Bakers."""
    spaced = re.sub(r"(?<=[a-z])(?=[A-Z])", " ", folder)
    parts = set(map(key, re.findall(r"[^\W\d_]+", spaced)))
    found = []
    for person in people:
        given, surnames = person.spellings("first_name"), person.spellings("last_name")
        whole = (name for a in given for b in surnames for name in (a + b, b + a))
        if (parts & given and parts & surnames) or key(folder).startswith(tuple(whole)):
            return True
        found.append(parts & {*given, *surnames, key(person.first[:1] + person.last)})
    return all(found)


def _findings(name: str, file: str, original: str, document: Templated) -> Iterator[Finding]:
    replaced = dict.fromkeys(original[one.start : one.end] for one in document.replaced)
    kind = PERSON if document.person.is_sure else UNSURE
    yield Finding(name, file, kind, document.person.name, f"Replaced: {' | '.join(replaced)}")
    for start, end, kind in document.cues:
        context = original[max(0, start - _CONTEXT) : end + _CONTEXT]
        yield Finding(name, file, kind, original[start:end], " ".join(context.split()))


def _csv(rows: Iterable[Sequence[str]]) -> bytes:
    """A space keeps a spreadsheet from running a cell as a formula, and the audit strips it."""
    text = StringIO()
    csv.writer(text).writerows([re.sub(r"^(?=[=+@-])", " ", cell) for cell in row] for row in rows)
    return text.getvalue().encode("utf-8-sig", errors="replace")


def _workbook(rows: Iterable[Sequence[str]]) -> bytes:
    from openpyxl import Workbook
    from openpyxl.cell.cell import ILLEGAL_CHARACTERS_RE

    book, content = Workbook(), BytesIO()
    for number, row in enumerate(rows, 1):
        for column, text in enumerate(row, 1):
            if text:
                cell = book.active.cell(number, column, ILLEGAL_CHARACTERS_RE.sub("", text))
                cell.data_type = "s"  # Never a formula.
    book.active.column_dimensions["E"].width = 120
    book.save(content)
    return content.getvalue()


def _create(file: Path, content: bytes) -> None:
    with file.open("xb") as stream:
        stream.write(content)
