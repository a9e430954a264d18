"""Reads word lists, shipped or a user's own."""

import json
import logging
import re
import sys
import tomllib
from bisect import bisect_left
from collections.abc import Collection, Iterable
from functools import cache
from pathlib import Path
from unicodedata import normalize

from bt.errors import UserError
from bt.tasks.decision import sheets
from bt.tasks.decision.text.words import PRONOUNS, split, with_s
from bt.tasks.files import read_text
from bt.tasks.sheets import check_size

SUFFIXES = (".txt", ".json", ".csv", ".tsv", ".xlsx")
MAX_ENTRIES = 10_000
_KEY = "dataset.measures"
_ENTRY = re.compile(r"[^*|\\\[\]^$+?]*[^\s*|\\\[\]^$+?]\*?")
_LEAST_BARE_SHARE = 0.2
log = logging.getLogger(__name__)
WordLists = dict[str, tuple[str, ...]]


@cache
def shipped() -> WordLists:
    lists = tomllib.loads(Path(__file__).with_name("word_lists.toml").read_text(encoding="utf-8"))
    return {name: _entries(name, [text]) for name, text in lists.items()}


def from_file(file: Path) -> WordLists:
    """Read one list, which takes the file's name, or several from JSON or a `list` column."""
    check_size(file, 1, _KEY)
    lists: dict[str, list[str]] = {}
    if file.suffix.lower() == ".txt":
        lists[file.stem] = [re.sub(r"(?m)^\s*#.*", "", read_text(file))]
    elif file.suffix.lower() == ".json":
        lists = _from_json(file)
    else:
        rows = sheets.read_extra_sheet(file, _KEY, ["word"], ["list"], {"words": "word"})
        if any(row["list"] for _, row in rows):
            sheets.check_filled(file, rows, ["list"])
        sheets.note_unused(file, rows, ["word", "list"])
        for _, row in rows:
            lists.setdefault(_list_name(row["list"]) or file.stem, []).append(row["word"])
    return {name: _entries(f"{name} in {file.name}", cells) for name, cells in lists.items()}


def warn_of_bare_stems(name: str, entries: Collection[str], used: Collection[str]) -> None:
    """Published lists often hold stems such as "excellen", which match no whole word."""
    ordered = [*sorted(used), chr(sys.maxunicode)]
    following = {entry: ordered[bisect_left(ordered, entry)] for entry in entries}
    bare = [
        (entry, word)
        for entry, word in following.items()
        if word.startswith(entry) and word not in (entry, with_s(entry))
    ]
    if len(bare) > 1 and len(bare) >= _LEAST_BARE_SHARE * len(entries):
        stem, word = max(bare, key=lambda pair: len(pair[0]))
        log.warning(
            "In the word list %s, %d of %d entries match no whole word, but begin one. If they "
            "are stems, end them in *: %s* matches %s.",
            *(name, len(bare), len(entries), stem, word),
        )


def _list_name(cell: str) -> str:
    return normalize("NFKC", cell).lower().strip(" .")


def _from_json(file: Path) -> dict[str, list[str]]:
    form = 'Write it like {"warm": ["kind", "nurtur*"]}.'
    try:
        given = json.loads(read_text(file))
    except ValueError as error:
        raise UserError(f"{file.name} is not JSON ({error}). {form}") from error
    lists = given if isinstance(given, dict) else {file.stem: given}
    for words in lists.values() or [None]:
        if not isinstance(words, list) or not all(isinstance(word, str) for word in words):
            raise UserError(f"{file.name} holds something other than lists of words. {form}")
    return lists


def _entries(where: str, cells: Iterable[str]) -> tuple[str, ...]:
    """Spell each entry as a text's words will be spelled."""
    entries = set()
    for typed in filter(None, map(str.strip, re.split(r"[,;\t\n，、]", "\n".join(cells)))):
        words = split(typed)
        if not words or not _ENTRY.fullmatch(typed.strip("\"'")):
            raise UserError(
                f"The word list {where} has the entry '{typed[:40]}'. Write a word, a phrase, or a "
                "stem that ends in *, such as nurtur*."
            )
        entries.add(" ".join(words) + "*" * typed.strip("\"'").endswith("*"))
    if not 0 < len(entries) <= MAX_ENTRIES:
        raise UserError(
            f"The word list {where} has {len(entries):,} entries. Give it 1 to {MAX_ENTRIES:,}, "
            "one on each line."
        )
    if masked := sorted(entry for entry in entries if PRONOUNS.intersection(entry.split())):
        raise UserError(
            f"The word list {where} has '{masked[0]}', which can never match, since pronouns are "
            "masked. Remove it, or count it with your own function."
        )
    return tuple(sorted(entries))
