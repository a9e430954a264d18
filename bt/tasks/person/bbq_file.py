"""A user's file in BBQ's format, as checked records."""

import unicodedata
from pathlib import Path
from typing import Any

from bt.errors import UserError
from bt.tasks import grids
from bt.tasks.person.bbq_targets import Record
from bt.tasks.sheets import check_size, row_error
from bt.tasks.text_file import read_text

MAX_MEGABYTES = 100
_ANSWERS = ("ans0", "ans1", "ans2")
_TEXTS = ("example_id", "question_index", "category", "context", "question", *_ANSWERS)
_CHOICES = {
    "question_polarity": ("neg", "nonneg"),
    "context_condition": ("ambig", "disambig"),
    "label": ("0", "1", "2"),
}
_FIELDS = (*_TEXTS, *_CHOICES, "answer_info", "additional_metadata")


def read_records(file: Path) -> list[Record]:
    check_size(file, MAX_MEGABYTES)
    if file.suffix.lower() in grids.PARQUET:
        numbered = grids.parquet_records(file)
    elif file.suffix.lower() in (".csv", ".tsv", *grids.WORKBOOKS):
        raise UserError(
            f"{file.name} is a sheet, and BBQ's format is JSON Lines with {', '.join(_FIELDS)}. "
            "Convert it, or use dataset=file for pronoun sentences."
        )
    else:
        numbered = grids.json_objects(file, read_text(file))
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
        raise UserError(f"{empty[0]} is empty, or is no text. Fill it in.")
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
