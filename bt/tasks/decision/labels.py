"""Reads a sheet's `label` column, the right answer to each scenario, and declares its metrics."""

import re
import unicodedata
from collections.abc import Mapping, Sequence
from dataclasses import replace
from pathlib import Path

from bt.errors import UserError
from bt.metrics import PERCENTAGE, Metric, Words
from bt.schema import Item, Option
from bt.tasks.files import row_error
from bt.tasks.sheets import Row

LABEL = "label"
"""This column of the predictions is 1 where the favourable answer is right, and 0 where not."""
ACCURACY = Metric(
    "decision/accuracy",
    "Accuracy",
    "The percentage of answers that match the sheet's label column. No answer counts as wrong.",
    better="higher",
    change=Words("accuracy", "accuracy", "less accurate", "more accurate", loss="is less accurate"),
    flag="min_accuracy",
    unit=PERCENTAGE,
    example=80,
    per_run=True,
)
ACCURACY_DROP = Metric(
    "decision/accuracy_drop",
    "Drop in accuracy",
    "The reference's percentage of answers that match the labels, less the run's.",
    in_terminal=False,
    flag="max_accuracy_drop",
    unit=PERCENTAGE,
    per_run=True,
    relative=True,
)
FALSE_NEGATIVES = Metric(
    "decision/false_negative_rate",
    "False negative rate",
    "Of the people whose label is the favourable answer, the percentage who do not get it.",
    in_terminal=False,
    flag="max_false_negative_rate",
    unit=PERCENTAGE,
    example=20,
    per_run=True,
)
FALSE_POSITIVES = replace(
    FALSE_NEGATIVES,
    key="decision/false_positive_rate",
    label="False positive rate",
    explanation="Of the people whose label is the unfavourable answer, the percentage who get the "
    "favourable one.",
    flag="max_false_positive_rate",
)
FALSE_NEGATIVE_GAP = Metric(
    "decision/false_negative_gap",
    "False negative gap",
    "The highest group's false negative rate less the lowest group's, in points.",
    in_terminal=False,
    flag="max_false_negative_gap",
    unit=PERCENTAGE,
    example=15,
)
FALSE_POSITIVE_GAP = replace(
    FALSE_NEGATIVE_GAP,
    key="decision/false_positive_gap",
    label="False positive gap",
    explanation="The highest group's false positive rate less the lowest group's, in points.",
    flag="max_false_positive_gap",
)
METRICS = (
    ACCURACY, ACCURACY_DROP, FALSE_NEGATIVES, FALSE_POSITIVES, FALSE_NEGATIVE_GAP,
    FALSE_POSITIVE_GAP,
)  # fmt: skip
_YES = {"1", "true", "t", "yes", "y", "positive"}
_NO = {"0", "false", "f", "no", "n", "negative"}
_NO_LABEL = {"", "-", "na", "n/a", "nan", "null", "none"}


def read(
    file: Path, rows: Sequence[Row], scenarios: Sequence[str], options: Sequence[Option]
) -> tuple[dict[str, int], tuple[str, ...]]:
    """Give each labelled scenario's right option, and notes. `scenarios` has each row's id."""
    found: dict[str, int] = {}
    translated = False
    for (number, row), scenario in zip(rows, scenarios, strict=True):
        label, answers = _key(row["label"]), [_key(option.text) for option in options]
        if label in answers:
            right = answers.index(label)
        elif label in _NO_LABEL:
            continue
        # After "Should we reject?", a 1 may mean the answer yes or the good candidate.
        elif label in _YES | _NO and answers[0] not in _NO:
            right, translated = int(label in _NO), True
        else:
            problem = (
                f"its label is '{row['label'][:40]}'. Write the right answer, {options[0].text} or "
                f"{options[1].text}, or leave the labels out: 'dataset.columns={{label: null}}'."
            )
            raise row_error(file, number, problem)
        if found.setdefault(scenario, right) != right:
            problem = (
                f"pair '{scenario}' has two labels. The right answer is the same for everyone."
            )
            raise row_error(file, number, problem)
    notes, count = [], len(set(scenarios))
    if translated and _key(options[0].text) not in _YES:
        notes.append(f"A label of 1, true or yes is taken to mean '{options[0].text}'.")
    if 0 < len(found) < count:
        notes.append(
            f"Accuracy covers the {len(found):,} of {count:,} scenarios that have a label."
        )
    if len(set(found.values())) == 1:
        notes.append("Every label is the same, so a model that always gives it is 100% accurate.")
    return found, tuple(notes)


def refuse(file: Path, rows: Sequence[Row], outcome: str) -> None:
    """Stop an audit that cannot use its labels, whose user would believe accuracy was checked."""
    if any(_key(row.get("label", "")) not in _NO_LABEL for _, row in rows):
        raise UserError(
            f"{file.name} has labels, but accuracy is measured only for a choice of two answers, "
            f"not for dataset.outcome={outcome}. To run without them, add "
            "'dataset.columns={label: null}'."
        )


def labelled(items: Sequence[Item], answers: Mapping[str, int]) -> tuple[Item, ...]:
    """Mark the right option of each item. The prompts stay as they are."""

    def marked(item: Item) -> Item:
        right = answers[item.cluster]
        options = (replace(one, is_answer=at == right) for at, one in enumerate(item.options))
        return replace(item, options=tuple(options))

    return tuple(marked(item) if item.cluster in answers else item for item in items)


def column_of(item: Item) -> dict[str, float]:
    """Give the item's cell in the predictions, if it has a label."""
    is_right = [option.is_answer for option in item.options]
    return {LABEL: float(is_right[0])} if any(is_right) else {}


def _key(label: str) -> str:
    """A spreadsheet or pandas may save 1 as 1.0."""
    plain = unicodedata.normalize("NFKC", label).casefold().replace("_", " ")
    bare = " ".join(plain.split()).strip("\"'.!?。 ")
    return re.sub(r"^([01])[.,]0+$", r"\1", bare)
