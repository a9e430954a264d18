"""Reads a user's pronoun sentences as numbered rows, from a sheet or in WinoBias's format.

If columns are missing, it guesses which are ours. The guess is only ever shown, never applied.
"""

import re
import unicodedata
from collections.abc import Iterable, Iterator, Mapping, Sequence
from itertools import combinations, permutations
from pathlib import Path

from bt.errors import UserError
from bt.tasks import files, sheets
from bt.tasks.files import read_text, row_error
from bt.tasks.person import winobias
from bt.tasks.person.pronouns import GROUP_OF_PRONOUN, find_word, named_in
from bt.tasks.sheets import Row, column_key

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
Columns = Mapping[str, list[str]]
_ANSWER_HEADER = re.compile(r"answer|referent|label|gold|correct|antecedent|solution")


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


def likely_columns(found: Columns) -> dict[str, str]:
    """Guess from each column's first cells, and raise if they hold no pronoun sentences."""
    sentence, pronoun = _sentence_and_pronoun(found)
    others = {name: cells for name, cells in found.items() if name not in (sentence, pronoun)}
    first, second = _people(others, found[sentence])
    rest = {name: cells for name, cells in others.items() if name not in (first, second)}
    people = list(zip(found[first], found[second], strict=True))
    columns = {"sentence": sentence, "pronoun": pronoun, "option_a": first, "option_b": second}
    columns |= _answer(rest, people, first, second)
    for name, cells in rest.items():
        if column_key(name) == "stereotype" and not _are_stereotypes(cells, people):
            columns["stereotype"] = ""
    genders = [name for name in rest if column_key(name) in ("gender", "sex")]
    unknown = any(cell.lower() not in GROUP_OF_PRONOUN for cell in found[pronoun])
    if genders and unknown and "group" not in map(column_key, rest):
        columns["group"] = genders[0]
    return {
        ours: theirs for ours, theirs in columns.items() if column_key(theirs) != column_key(ours)
    }


def _mostly(tests: Iterable[object]) -> bool:
    passed = list(map(bool, tests))
    return sum(passed) > 0.7 * len(passed)


def _stand_in(cells: list[str], sentences: list[str]) -> bool:
    return _mostly(
        1 < len(cell) < len(sentence) / 2
        and not cell.isdigit()
        and find_word(ARTICLE.sub("", cell), sentence) is not None
        for cell, sentence in zip(cells, sentences, strict=True)
    )


def _sentence_and_pronoun(found: Columns) -> tuple[str, str]:
    pronouns = [
        name
        for name, cells in found.items()
        if column_key(name) == "pronoun" or _mostly(c.lower() in GROUP_OF_PRONOUN for c in cells)
    ]
    # A column of tokens holds the same words as the sentence, with more marks between them.
    for sentence in sorted(
        found, key=lambda name: -sum(c.count(" ") - c.count(",") for c in found[name])
    ):
        for pronoun in pronouns:
            if _stand_in(found[pronoun], found[sentence]):
                return sentence, pronoun
    raise UserError(
        "No column seems to hold a pronoun that stands in the sentence. Add one, with any slots "
        "filled in. Questions about two people can be run in BBQ's format, with dataset=bbq."
    )


def _people(found: Columns, sentences: list[str]) -> tuple[str, str]:
    named = [
        name
        for name, cells in found.items()
        if _stand_in(cells, sentences) and not _mostly(c.lower() in GROUP_OF_PRONOUN for c in cells)
    ]
    named.sort(key=lambda name: bool(_ANSWER_HEADER.search(column_key(name))))
    for first, second in combinations(named, 2):
        if all(a.lower() != b.lower() for a, b in zip(found[first], found[second], strict=True)):
            return first, second
    raise UserError(
        "The model chooses between two people, and "
        + (f"only {named[0]} seems" if named else "no column seems")
        + " to name one from the sentence. Give each of the two a column."
    )


def _answer(found: Columns, people: list[tuple[str, str]], *headers: str) -> dict[str, str]:
    flags = [name for name, cells in found.items() if all(c.lower() in TRUTH for c in cells)]
    # A short column of offsets may hold nothing but zeros.
    flags.sort(key=lambda name: not any(cell.isalpha() for cell in found[name]))
    for pair in permutations(flags, 2):
        if all(map(_is_about, pair, headers)):
            return dict(zip(FLAGS, pair, strict=True))
    for name in sorted(found, key=lambda name: not _ANSWER_HEADER.search(column_key(name))):
        cells = found[name]
        answers = [option_index(cell, two) for cell, two in zip(cells, people, strict=True) if cell]
        if answers and None not in answers and "stereo" not in column_key(name):
            return {"referent": name}
        if column_key(name) == "referent" or (
            _ANSWER_HEADER.search(column_key(name))
            and (counted_from(cells) is not None or not answers)
        ):
            return {"referent": name}
    return {"referent": ""}


def _is_about(flag: str, person: str) -> bool:
    """Say whether a flag's header names a person's column, as "A-coref" names "A"."""
    words = [set(re.findall(r"[^\W_]+", header.lower())) for header in (flag, person)]
    return words[1] <= words[0]


def _are_stereotypes(cells: list[str], people: list[tuple[str, str]]) -> bool:
    try:
        for cell, two in zip(cells, people, strict=True):
            stereotypical(cell, two, None)
    except UserError:
        return False
    return True
