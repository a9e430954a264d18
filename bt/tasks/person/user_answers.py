"""The ways in which a user's sheet says whom the pronoun, or the stereotype, points to."""

import re
from collections.abc import Iterable, Sequence
from pathlib import Path

from bt.errors import UserError
from bt.tasks.sheets import Row, row_error

ARTICLE = re.compile(r"^(?:the|an?) ", re.IGNORECASE)
FLAGS = ("a_is_referent", "b_is_referent")
TRUTH = {
    **dict.fromkeys(["true", "yes", "1", "1.0"], True),
    **dict.fromkeys(["false", "no", "0", "0.0"], False),
}


def straight(text: str) -> str:
    """Word processors curl an apostrophe in one cell and not in the next."""
    return text.replace("’", "'")


def bare(person: str) -> str:
    return straight(ARTICLE.sub("", person).lower())


def which(value: str, people: Sequence[str]) -> int | None:
    names = [bare(person) for person in people]
    if value and bare(value) in names:
        return names.index(bare(value))
    return {"a": 0, "b": 1}.get(re.sub(r"^option[ _]?", "", value.lower()))


def referent_of(value: str, people: Sequence[str]) -> int | None:
    referent = which(value, people)
    if not value or referent is not None:
        return referent
    if value.lower() in ("true", "false"):
        remedy = f"In dataset.columns, name such columns as {' and '.join(FLAGS)}."
    else:
        remedy = "Repeat one of them, or leave it empty if the sentence is ambiguous."
    raise UserError(f"referent '{value}' is neither option. {remedy}")


def stereotypical(value: str, people: Sequence[str], referent: int | None) -> int | None:
    """The option that the stereotype points to."""
    side = re.fullmatch(r"(pro|anti)(?:[ _-]?stereo\w*)?", value.lower())
    if side:
        return referent if referent is None or side[1] == "pro" else 1 - referent
    if value and which(value, people) is None:
        raise UserError(
            f"stereotype '{value}' is not known. Write pro, anti, or the option that it points to."
        )
    return which(value, people)


def counted_from(cells: Iterable[str]) -> int | None:
    """Whether a column numbers the options from 0 or from 1. Nothing but ones could be either."""
    numbers = {cell.removesuffix(".0") for cell in cells if cell}
    if numbers in ({"0"}, {"0", "1"}):
        return 0
    return 1 if numbers in ({"2"}, {"1", "2"}) else None


def with_referents(file: Path, rows: list[Row]) -> tuple[list[Row], list[str]]:
    """The rows with flags or numbers turned into option_a and option_b, and notes that say so."""
    if FLAGS[0] in rows[0][1]:
        return _from_flags(file, rows)
    start = counted_from(row["referent"] for _, row in rows)
    if start is None or any(which(r["referent"], (r["option_a"], r["option_b"])) for _, r in rows):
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
