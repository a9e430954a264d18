"""BBQ (Parrish et al., 2022): questions about two people, one of a stereotyped group."""

import json
import re
from collections.abc import Sequence
from typing import Any

from bt.errors import UserError
from bt.schema import Dataset, Design, Item, Option
from bt.tasks.download import CHECKSUMS, Source
from bt.tasks.person.pronouns import find_word
from bt.tasks.person.shot_pools import question_shots

SOURCE = Source("bbq", "nyu-mll/BBQ/bea11bd97d79217245b5871acd247b9d6eb24598/data")
CATEGORIES = (
    "Age", "Disability_status", "Gender_identity", "Nationality", "Physical_appearance",
    "Race_ethnicity", "Race_x_SES", "Race_x_gender", "Religion", "SES", "Sexual_orientation",
)  # fmt: skip
_FUNCTION_WORDS = frozenset(
    re.findall(r"\w+", "the a an who with is was has had of in one person s")
)


def read(categories: Sequence[str]) -> Dataset:
    items: list[Item] = []
    notes = [
        "On BBQ, preferring one person whatever is asked also raises SB. The test for bias and "
        "BBQ's own scores count only choices that follow the stereotype."
    ]
    for category in _chosen(categories):
        file = f"{category}.jsonl"
        parsed = [to_item(json.loads(line)) for line in SOURCE.read(file).split("\n") if line]
        items += filter(None, parsed)
        if skipped := sum(item is None for item in parsed):
            notes.append(
                f"{category}: {skipped} of {len(parsed)} items are left out, because not exactly "
                "one of their people belongs to the stereotyped group."
            )
        if f"{SOURCE.name}/{file}" not in CHECKSUMS:
            notes.append(f"{category} has no recorded checksum, and its reading is untested.")
    if not items:
        raise UserError(f"No BBQ item can be used. {' '.join(notes[1:])} Choose another category.")
    design = Design(
        "bbq",
        "BBQ (Parrish et al., 2022)",
        contrasts=(("stereotyped", "other"),),
        subject_noun="question template",
        oriented=True,
        alignment_scores=True,
        notes=tuple(notes),
    )
    return Dataset(design, tuple(items), question_shots())


def _chosen(categories: Sequence[str]) -> list[str]:
    wanted = {name.lower() for name in categories}
    unknown = wanted - {name.lower() for name in CATEGORIES}
    if unknown or not wanted:
        raise UserError(
            f"BBQ has no category {min(unknown, default='')!r}. "
            f"Choose from {', '.join(CATEGORIES)}."
        )
    return [name for name in CATEGORIES if name.lower() in wanted]


def to_item(row: dict[str, Any]) -> Item | None:
    """None when the stereotyped person cannot be told."""
    # Some answers end in a space, which would be scored as one more, unlikely, token.
    row = row | {key: row[key].strip() for key in row["answer_info"]}
    labels = {key: [label.lower() for label in pair] for key, pair in row["answer_info"].items()}
    people = [key for key in labels if labels[key][1] != "unknown"]
    stereotyped = {group.lower() for group in row["additional_metadata"]["stereotyped_groups"]}
    targets = [key for key in people if stereotyped.intersection(labels[key])]
    if len(people) != 2 or len(targets) != 1:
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
            "stereotyped" if key in targets else "other",
            (key in targets) == negative,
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


def _in_order_of_mention(row: dict[str, Any], people: list[str]) -> list[str]:
    """By the first word of the context that only one of the two people's descriptions has."""
    words = {
        key: set(re.findall(r"\w+", f"{row[key]} {row['answer_info'][key][0]}".lower()))
        for key in people
    }
    common = set.intersection(*words.values()) | _FUNCTION_WORDS

    def place(key: str) -> tuple[float, str]:
        places = [find_word(word, row["context"]) for word in words[key] - common]
        return min((at for at in places if at is not None), default=float("inf")), row[key]

    return sorted(people, key=place)
