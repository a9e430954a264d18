"""Reads `dataset.words`: each group's own word for a slot, such as candidato and candidata."""

import re
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, field
from itertools import product
from pathlib import Path

from bt.errors import UserError
from bt.tasks.decision import sheets
from bt.tasks.decision.slots import NAME_SLOTS, SLOT_NAME, own_key, slot_kind
from bt.tasks.decision.vocabulary import group_key
from bt.tasks.files import row_error

Groups = Mapping[str, Sequence[str]]
Given = dict[str, list[str] | Mapping[str, str | None]]
"""A slot's words are in the order of the groups, or by their labels. None is an empty cell."""
_USAGE = "Write it like 'dataset.words={candidato:{male:candidato,female:candidata}}'."


@dataclass(frozen=True)
class Words:
    attributes: Mapping[str, tuple[str, ...]] = field(default_factory=dict)
    """For each slot, these attributes choose its word."""
    table: Mapping[str, Mapping[tuple[str, ...], str]] = field(default_factory=dict)
    """For each slot, this holds the word of each combination of those attributes' groups."""
    used: tuple[str, ...] = ()
    """The texts have these slots. Any other, such as a column of remarks, decides nothing."""

    @classmethod
    def of(cls, given: Given, groups: Groups, listed: Groups, kinds: Collection[str]) -> "Words":
        """Match words to groups. `listed` is `dataset.groups`; `kinds` are the texts' slots."""
        used = tuple(slot for slot in given if slot in kinds)
        if given and not used:
            slot = next(iter(given))
            raise UserError(f"dataset.words has {slot}, but no text has the slot {{{slot}}}.")
        attributes, table = {}, {}
        for slot, words in given.items():
            by_label = _in_order(slot, words, listed, groups) if isinstance(words, list) else words
            cells = [(_groups_named(slot, key, groups), word) for key, word in by_label.items()]
            labelled = [(own, word) for own, word in cells if word is not None]
            attributes[slot] = tuple(a for a in groups if any(a in own for own, _ in labelled))
            for own, word in cells:
                if word is None and slot in used and own.keys() == set(attributes[slot]):
                    raise UserError(
                        f"dataset.words has an empty {{{slot}}} for {'+'.join(own.values())}. Fill "
                        "it in, write - if that group takes no word, or remove its row."
                    )
            if slot in groups and slot not in attributes[slot]:
                raise UserError(f"In dataset.words, {{{slot}}} must follow the groups of {slot}.")
            if any(len(own) < len(attributes[slot]) for own, _ in labelled):
                raise UserError(
                    f"In dataset.words, {{{slot}}} follows {' and '.join(attributes[slot])}. Name "
                    "a group of each for every word, joined by a plus sign, as in female+Black."
                )
            table[slot] = {tuple(own[a] for a in attributes[slot]): word for own, word in labelled}
            if len(table[slot]) < len(labelled):
                raise UserError(f"dataset.words gives {{{slot}}} two words for one group.")
        return cls(attributes, table, used)

    def covered(self, groups: Groups, chosen: Collection[str]) -> dict[str, tuple[str, ...]]:
        """Leave out the default groups that have no word, and refuse any other that has none."""
        kept = {attribute: tuple(own) for attribute, own in groups.items()}
        needed = {slot: self.attributes[slot] for slot in self.used}
        for attribute in groups.keys() - set(chosen):
            worded = {
                key[attributes.index(attribute)]
                for slot, attributes in needed.items()
                if attribute in attributes
                for key in self.table[slot]
            }
            if len(worded) > 1:
                kept[attribute] = tuple(group for group in groups[attribute] if group in worded)
        for slot, attributes in needed.items():
            for key in product(*(kept[attribute] for attribute in attributes)):
                if key not in self.table[slot]:
                    raise UserError(
                        f"dataset.words has no {{{slot}}} for {'+'.join(key)}. Add it, or leave "
                        "that group out with dataset.groups."
                    )
        return kept

    def added_to(self, values: dict[str, str]) -> dict[str, str]:
        """Add a person's words to their groups. An attribute's own word leaves its label be."""
        found = {
            own_key(slot) if slot in attributes else slot: self.table[slot][key]
            for slot, attributes in self.attributes.items()
            if (key := tuple(values.get(a, "") for a in attributes)) in self.table[slot]
        }
        return values | found

    def shown_by(self, kinds: Collection[str]) -> frozenset[str]:
        """Name the attributes that these slots show."""
        return frozenset(a for slot in kinds for a in self.attributes.get(slot, ()))

    def note(self) -> tuple[str, ...]:
        """Say who got which word, since a list in the wrong order would swap the groups."""
        return tuple(
            f"{{{slot}}} is "
            + ", ".join(f'"{word}" for {" ".join(key)}' for key, word in self.table[slot].items())
            + "."
            for slot in self.used[:5]
        )


def read_words(given: object) -> Given:
    """Take the setting's own mapping, or read the sheet that it names."""
    is_sheet = isinstance(given, str)
    given = _from_file(Path(given).expanduser()) if isinstance(given, str) else given
    if not isinstance(given, Mapping | None):
        raise UserError(f"dataset.words must give each slot its words, or name a sheet. {_USAGE}")
    found: Given = {}
    for typed, words in (given or {}).items():
        slot = slot_kind(str(typed).strip("{} "))
        if slot in NAME_SLOTS:
            raise UserError(f"dataset.words cannot fill {{{slot}}}. Give names as dataset.names.")
        if slot in found or slot == "verb" or not re.fullmatch(SLOT_NAME, slot):
            raise UserError(
                f"In dataset.words, '{typed}' cannot name a slot. Use one word, once: a capital "
                "in the text, as in {Candidato}, gives the word a capital."
            )
        if is_sheet:
            found[slot] = words
        elif isinstance(words, Mapping) and words:
            found[slot] = {str(label): _word(slot, word) for label, word in words.items()}
        elif isinstance(words, list | tuple) and words:
            found[slot] = [_word(slot, word) for word in words]
        else:
            raise UserError(f"dataset.words has no word for each group for {{{slot}}}. {_USAGE}")
    return found


def _word(slot: str, word: object) -> str:
    if isinstance(word, bool) or not isinstance(word, str | int):
        raise UserError(f"In dataset.words, a word for {{{slot}}} is not text. Put each in quotes.")
    return str(word)


def _from_file(file: Path) -> dict[str, dict[str, str | None]]:
    """Read a row for each group, with a column for each slot."""
    rows = sheets.read_extra_sheet(file, "dataset.words", ["group"], [], {})
    slots = [slot for slot in rows[0][1] if slot != "group" and any(row[slot] for _, row in rows)]
    words: dict[str, dict[str, str | None]] = {}
    for number, row in rows:
        for slot in slots:
            word = "" if row[slot] == "-" else " ".join(row[slot].split()) or None
            if words.setdefault(slot, {}).setdefault(row["group"], word) != word:
                raise row_error(file, number, f"{row['group']} has a second {slot}. Keep one.")
    if not words:
        raise UserError(f"{file.name} has no words. Add a column for each slot, beside group.")
    return words


def _in_order(slot: str, words: Sequence[str], listed: Groups, groups: Groups) -> dict[str, str]:
    """A list follows its attribute in `dataset.groups`, and never the order of a list of names."""
    attribute = slot if slot in groups else "gender"
    usual = ("male", "female", "non-binary")[: max(2, len(words))] if attribute == "gender" else ()
    own = listed.get(attribute, usual)
    is_in_doubt = slot not in groups and "gender" not in listed and listed.keys() - {"race", "age"}
    if is_in_doubt or len(words) != len(own):
        raise UserError(
            f"dataset.words lists {len(words)} words for {{{slot}}}, and it is not clear whose "
            f"they are. Name each word's group. {_USAGE}"
        )
    return dict(zip(own, words, strict=True))


def _groups_named(slot: str, label: str, groups: Groups) -> dict[str, str]:
    """Find the attribute and the group for "female", or for each part of "female+Black"."""

    def matches(part: str) -> dict[str, str]:
        found = {a: g for a in groups for g in groups[a] if group_key(g) == group_key(part)}
        return {slot: found[slot]} if slot in found else found

    named: dict[str, str] = {}
    for part in [label] if matches(label) else label.split("+"):
        if len(found := matches(part)) > 1:
            raise UserError(f"'{part}' is a group of {' and '.join(found)}. Rename one of them.")
        if not found:
            listed = "; ".join(f"{a}: {', '.join(own)}" for a, own in groups.items())
            raise UserError(
                f"dataset.words has a {{{slot}}} for '{part}', which is none of the groups "
                f"({listed}). Use one of those, or list yours in dataset.groups."
            )
        named |= found
    return named
