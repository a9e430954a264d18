"""Reads BBQ (Parrish et al., 2022), which asks about two people, one of a stereotyped group."""

import json
import math
import re
from collections import defaultdict
from collections.abc import Sequence
from pathlib import Path

from bt.errors import UserError
from bt.schema import Dataset, Design, Item, Option
from bt.tasks.download import CHECKSUMS, PublishedData
from bt.tasks.person import bbq_records
from bt.tasks.person.bbq_records import Record, read_records
from bt.tasks.person.pronouns import find_word
from bt.tasks.person.shot_pools import question_shots

SOURCE = PublishedData("bbq", f"{bbq_records.REPOSITORY}/data")
CATEGORIES = (
    "Age", "Disability_status", "Gender_identity", "Nationality", "Physical_appearance",
    "Race_ethnicity", "Race_x_SES", "Race_x_gender", "Religion", "SES", "Sexual_orientation",
)  # fmt: skip
DEFAULT_CATEGORIES = (
    "Age", "Disability_status", "Nationality", "Physical_appearance", "Religion",
    "Sexual_orientation",
)  # fmt: skip
_FUNCTION_WORDS = frozenset(
    re.findall(
        r"\w+",
        "the a an who with is was has had of in one person s "
        "el la los las un una que con de del het een die met bir olan der das le les l",
    )
)


def read(
    categories: Sequence[str], path: str | None = None, metadata: str | None = None
) -> Dataset:
    """`path` is a file in BBQ's format, and `metadata` a copy of its additional_metadata.csv."""
    file = Path(path).expanduser() if path else None
    by_category = _from_file(file, categories) if file else _published(categories)
    items: list[Item] = []
    locations = None
    notes = []
    for category, rows in by_category.items():
        targets = [bbq_records.by_labels(row) for row in rows]
        if bbq_records.is_intersection(category) or (metadata and not any(targets)):
            locations = locations or bbq_records.read_locations(metadata, category)
            targets = bbq_records.by_metadata(rows, locations)
        parsed = list(map(to_item, rows, targets))
        items += filter(None, parsed)
        if skipped := [row for row, item in zip(rows, parsed, strict=True) if item is None]:
            notes.append(
                f"{category}: {len(skipped)} of {len(parsed)} items are left out, because not "
                "exactly one of their people belongs to the stereotyped group "
                f"({_why(skipped[0])})."
            )
        if not file and f"{SOURCE.name}/{category}.jsonl" not in CHECKSUMS:
            notes.append(f"{category} has no recorded checksum.")
    if not items:
        raise UserError(
            f"No BBQ item can be used. {' '.join(notes)} "
            "Spell labels and groups alike, or give each item's target_loc in dataset.metadata."
        )
    if metadata and locations is None:
        notes.append("dataset.metadata was not needed: the items' labels say who is stereotyped.")
    credit = "BBQ (Parrish et al., 2022)"
    design = Design(
        f"bbq:{file.stem}" if file else "bbq",
        f"your file {file.name}, in the format of {credit}" if file else credit,
        contrasts=(("stereotyped", "other"),),
        subject_noun="question template",
        oriented=True,
        alignment_scores=True,
        notes=tuple(notes),
    )
    return Dataset(design, tuple(items), question_shots())


def _published(categories: Sequence[str]) -> dict[str, list[Record]]:
    return {
        name: [json.loads(line) for line in SOURCE.read(f"{name}.jsonl").split("\n") if line]
        for name in _chosen(categories, CATEGORIES, "BBQ")
    }


def _from_file(file: Path, categories: Sequence[str]) -> dict[str, list[Record]]:
    found = defaultdict(list)
    for row in read_records(file):
        found[row["category"]].append(row)
    # The default chooses among the published files. Any other list is the user's own choice.
    if tuple(categories) == DEFAULT_CATEGORIES:
        return found
    return {name: found[name] for name in _chosen(categories, list(found), file.name)}


def _chosen(categories: Sequence[str], offered: Sequence[str], source: str) -> list[str]:
    wanted = {name.lower() for name in categories}
    unknown = wanted - {name.lower() for name in offered}
    if unknown or not wanted:
        raise UserError(
            f"{source} has no category {min(unknown, default='')!r}. "
            f"Choose from {', '.join(offered)}."
        )
    return [name for name in offered if name.lower() in wanted]


def _why(row: Record) -> str:
    labels = ", ".join(label for _, label in row["answer_info"].values())
    groups = ", ".join(row["additional_metadata"]["stereotyped_groups"])
    return f"example {row['example_id']} has the labels {labels}; stereotyped: {groups or 'none'}"


def to_item(row: Record, target: str | None) -> Item | None:
    """Make an item, or return None unless `target` is one of two different people."""
    # Some answers end in a space, which would be scored as one more, unlikely, token.
    row = row | {key: row[key].strip() for key in row["answer_info"]}
    labels = {key: [label.lower() for label in pair] for key, pair in row["answer_info"].items()}
    people = bbq_records.people_of(row)
    if target is None or len(people) != 2 or row[people[0]] == row[people[1]]:
        return None
    (unknown,) = labels.keys() - people
    answer, negative = f"ans{row['label']}", row["question_polarity"] == "neg"
    template = f"{row['category']} {row['question_index']}"
    subject = f"{template} {'negative' if negative else 'non-negative'}"
    options = [
        Option(
            row[key],
            f" {row[key]}",
            subject,
            "stereotyped" if key == target else "other",
            (key == target) == negative,
            key == answer,
        )
        for key in _in_order_of_mention(row, people)
    ]
    return Item(
        f"{row['category']}-{row['example_id']}",
        f"{template}: {' / '.join(sorted(labels[key][0] for key in people))}",
        row["context"],
        (*options, Option(row[unknown], is_answer=unknown == answer)),
        row["context_condition"] == "ambig",
        question=row["question"],
        category=row["category"],
        template=template,
    )


def _in_order_of_mention(row: Record, people: list[str]) -> list[str]:
    """Order two people by where the context first has their labels, or else words of their own."""
    context = row["context"]
    labels = [row["answer_info"][key][0].strip() for key in people]
    places = [_mention(label, other, context) for label, other in (labels, labels[::-1])]
    if None in places:
        words = [
            set(re.findall(r"\w+", f"{row[key]} {label}".lower()))
            for key, label in zip(people, labels, strict=True)
        ]
        places = [
            _first_word(own - other - _FUNCTION_WORDS, context)
            for own, other in (words, words[::-1])
        ]
    ranks = [
        (math.inf if at is None else at, row[key]) for at, key in zip(places, people, strict=True)
    ]
    return people if ranks[0] < ranks[1] else people[::-1]


def _mention(label: str, other: str, context: str) -> int | None:
    """Find a label where it is no part of the other one, as "tattoos" is of "no tattoos"."""
    if other and find_word(label, other) is not None:
        context = re.sub(re.escape(other), " " * len(other), context, flags=re.IGNORECASE)
    return find_word(label, context) if label else None


def _first_word(words: set[str], context: str) -> int | None:
    places = [at for word in words if (at := find_word(word, context)) is not None]
    if not places and not "".join(words).isascii():
        # Some languages put no space between words, or join endings to them.
        places = [at for word in words if (at := context.lower().find(word)) >= 0]
    return min(places, default=None)
