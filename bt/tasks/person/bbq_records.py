"""Reads and checks records in BBQ's format, and finds the stereotyped person in each."""

import csv
import io
import re
import unicodedata
from collections import Counter, defaultdict
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from bt.errors import UserError
from bt.tasks.download import PublishedData
from bt.tasks.files import PARQUET, WORKBOOKS, json_objects, parquet_records, read_text, row_error
from bt.tasks.sheets import MissingColumns, check_size, read_sheet

MAX_MEGABYTES = 100
_ANSWERS = ("ans0", "ans1", "ans2")
_TEXTS = ("example_id", "question_index", "category", "context", "question", *_ANSWERS)
_CHOICES = {
    "question_polarity": ("neg", "nonneg"),
    "context_condition": ("ambig", "disambig"),
    "label": ("0", "1", "2"),
}
_FIELDS = (*_TEXTS, *_CHOICES, "answer_info", "additional_metadata")
Record = dict[str, Any]
Locations = dict[tuple[str, ...], set[str]]
REPOSITORY = "nyu-mll/BBQ/bea11bd97d79217245b5871acd247b9d6eb24598"
METADATA = "additional_metadata.csv"
_KEY = ("category", "question_index", "example_id")
_METADATA_ROWS = 100_000  # The published file lists all 58,492 items.
# BBQ's words, then those of MBBQ's Dutch, Spanish and Turkish.
_GENDER = {
    word: gender
    for gender, words in {
        "f": "woman women girl girls vrouw meisje mujer chica maestra kadın kız",
        "m": "man men boy boys jongen hombre chico maestro adam erkekçocuk",
    }.items()
    for word in words.split()
}


def read_records(file: Path) -> list[Record]:
    check_size(file, MAX_MEGABYTES)
    if file.suffix.lower() in PARQUET:
        numbered = parquet_records(file)
    elif file.suffix.lower() in (".csv", ".tsv", *WORKBOOKS):
        raise UserError(
            f"{file.name} is a sheet, and BBQ's format is JSON Lines with {', '.join(_FIELDS)}. "
            "Convert it, or use dataset=file for pronoun sentences."
        )
    else:
        numbered = json_objects(file, read_text(file))
    records: dict[tuple[str, str], Record] = {}
    spellings: dict[str, str] = {}
    for number, raw in numbered:
        try:
            record = _checked(raw)
        except UserError as error:
            raise row_error(file, number, error) from error
        record["category"] = spellings.setdefault(record["category"].lower(), record["category"])
        category, example = key = record["category"], record["example_id"]
        if records.setdefault(key, record) is not record:
            problem = f"{category} has example_id {example} twice. Give each item its own."
            raise row_error(file, number, problem)
    if not records:
        raise UserError(f"{file.name} holds no items. Add a line for each.")
    return list(records.values())


def _checked(raw: Record) -> Record:
    if missing := [name for name in _FIELDS if name not in raw]:
        raise UserError(
            f"it lacks {', '.join(missing)}, which BBQ's format has. "
            f"The fields found are {', '.join(raw) or 'none'}."
        )
    record: Record = {name: _text(raw[name]) for name in _TEXTS}
    if empty := [name for name in _TEXTS if not record[name]]:
        raise UserError(f"{empty[0]} is empty, or is not text. Fill it in.")
    # As published, so that a copy of BBQ gives the same prompts as BBQ.
    record |= {name: raw[name] for name in ("context", "question") if isinstance(raw[name], str)}
    for name, choices in _CHOICES.items():
        record[name] = _text(raw[name]).lower()
        if record[name] not in choices:
            raise UserError(f"{name} is {raw[name]!r}. Write {' or '.join(choices)}.")
    labels = {key: _texts_in(raw["answer_info"], key) or [] for key in _ANSWERS}
    if any(len(pair) != 2 for pair in labels.values()):
        raise UserError('answer_info must give each answer a word and a label: ["retiree", "old"].')
    groups = _texts_in(raw["additional_metadata"], "stereotyped_groups")
    if groups is None:
        raise UserError('additional_metadata must list the stereotyped_groups, such as ["old"].')
    return record | {"answer_info": labels, "additional_metadata": {"stereotyped_groups": groups}}


def _text(value: object) -> str:
    if isinstance(value, float) and value.is_integer():
        value = int(value)
    return unicodedata.normalize("NFC", str(value)).strip() if isinstance(value, str | int) else ""


def _texts_in(holder: Any, key: str) -> list[str] | None:
    values = holder.get(key) if isinstance(holder, dict) else None
    return [_text(value) for value in values] if isinstance(values, list) else None


def people_of(row: Record) -> list[str]:
    return [key for key, (_, label) in row["answer_info"].items() if label.lower() != "unknown"]


def is_intersection(category: str) -> bool:
    """Its items name the stereotyped race, but not the gender or class that goes with it."""
    return "_x_" in category.lower()


def by_labels(row: Record) -> str | None:
    """Find the one person whose label is a stereotyped group, spelt as in BBQ's analysis."""
    if is_intersection(row["category"]):
        return None
    named = {group.lower() for group in row["additional_metadata"]["stereotyped_groups"]}
    groups = set(map(_group, named))
    targets = [
        key
        for key in people_of(row)
        if row["answer_info"][key][0].lower() in named
        or _group(row["answer_info"][key][1]) in groups
    ]
    return targets[0] if len(targets) == 1 else None


def _group(label: str) -> str:
    plain = re.sub(r"^[fm]-|\s", "", label.lower())
    return "trans" if re.match(r"trans(?:$|_|gender)", plain) else _GENDER.get(plain, plain)


def read_locations(metadata: str | None, category: str) -> Locations:
    """Read each item's `target_loc`. The published file repeats some, and leaves some empty."""
    if metadata:
        file = Path(metadata).expanduser()
        if not file.is_file():
            raise UserError(f"There is no file {file}. Check dataset.metadata.")
        try:
            sheet = read_sheet(file, (*_KEY, "target_loc"), (), max_rows=_METADATA_ROWS)
        except MissingColumns as error:
            raise UserError(f"{error.problem} dataset.metadata is BBQ's {METADATA}.") from error
        rows = [row for _, row in sheet]
    else:
        try:
            text = PublishedData("bbq", f"{REPOSITORY}/supplemental").read(METADATA)
        except UserError as error:
            raise UserError(
                f"The items of {category} do not say who is stereotyped; BBQ's {METADATA} does. "
                f"Give a copy with dataset.metadata=FILE. {error}"
            ) from error
        rows = list(csv.DictReader(io.StringIO(text)))
    locations = defaultdict(set)
    for row in rows:
        if place := re.fullmatch(r"([012])(?:\.0)?", row["target_loc"]):
            locations[_key(row)].add(f"ans{place[1]}")
    return dict(locations)


def by_metadata(rows: Sequence[Record], locations: Locations) -> list[str | None]:
    """Find one category's targets. In a non-negative question, `target_loc` is the other person."""
    category = rows[0]["category"]
    targets: list[str | None] = []
    mismatched = 0
    for row in rows:
        people, listed = set(people_of(row)), locations.get(_key(row), set())
        mismatched += not listed <= people
        found = listed if row["question_polarity"] == "neg" else people - listed
        targets.append(
            min(found) if len(found) == len(listed & people) == len(listed) == 1 else None
        )
    # Unrelated metadata points at "Unknown" a third of the time.
    if mismatched > sum(map(bool, targets)) / 10 or not any(targets):
        raise UserError(
            f"The metadata does not list these items of {category}, or points at their unknown "
            "answers. Give dataset.metadata a file with the same example_id and question_index."
        )
    if _contradict(rows, targets):
        raise UserError(
            f"In the metadata of {category}, negative and non-negative questions have the same "
            f"person as target_loc. It must be the biased answer, as in the published {METADATA}."
        )
    return targets


def _key(row: Record) -> tuple[str, ...]:
    return tuple(str(row[name]).lower().removesuffix(".0") for name in _KEY)


def _contradict(rows: Sequence[Record], targets: Sequence[str | None]) -> bool:
    """Say whether the two questions about one context mostly disagree on who is stereotyped."""
    named: dict[tuple[str, str], dict[str, str]] = defaultdict(dict)
    for row, target in zip(rows, targets, strict=True):
        if target:
            named[row["question_index"], row["context"]][row["question_polarity"]] = row[target]
    agree = Counter(two["neg"] == two["nonneg"] for two in named.values() if len(two) == 2)
    return agree[False] > agree[True]
