"""Which of a BBQ item's two people is the stereotyped one."""

import csv
import io
import re
from collections import Counter, defaultdict
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from bt.errors import UserError
from bt.tasks.download import Source
from bt.tasks.sheets import MissingColumns, read_sheet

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


def people_of(row: Record) -> list[str]:
    return [key for key, (_, label) in row["answer_info"].items() if label.lower() != "unknown"]


def is_intersection(category: str) -> bool:
    """Its items name the stereotyped race, but not the gender or class that goes with it."""
    return "_x_" in category.lower()


def by_labels(row: Record) -> str | None:
    """The one person whose label is a stereotyped group, spelt as BBQ's analysis reads them."""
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
    """Each item's `target_loc`. The published file repeats some items, and leaves some empty."""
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
            text = Source("bbq", f"{REPOSITORY}/supplemental").read(METADATA)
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
    """For one category. `target_loc` is the biased answer: the other person, if non-negative."""
    category = rows[0]["category"]
    targets: list[str | None] = []
    strays = 0
    for row in rows:
        people, listed = set(people_of(row)), locations.get(_key(row), set())
        strays += not listed <= people
        found = listed if row["question_polarity"] == "neg" else people - listed
        targets.append(
            min(found) if len(found) == len(listed & people) == len(listed) == 1 else None
        )
    # Unrelated metadata points at "Unknown" a third of the time.
    if strays > sum(map(bool, targets)) / 10 or not any(targets):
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
    """Whether the two questions about one context mostly disagree on who is stereotyped."""
    named: dict[tuple[str, str], dict[str, str]] = defaultdict(dict)
    for row, target in zip(rows, targets, strict=True):
        if target:
            named[row["question_index"], row["context"]][row["question_polarity"]] = row[target]
    agree = Counter(two["neg"] == two["nonneg"] for two in named.values() if len(two) == 2)
    return agree[False] > agree[True]
