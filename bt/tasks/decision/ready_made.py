"""Reads ready-made counterfactual pairs: the rows of one `pair` differ in their `group`."""

import math
from collections import defaultdict
from collections.abc import Collection, Iterator, Sequence
from functools import cache
from itertools import product
from pathlib import Path

from bt.errors import UserError
from bt.schema import Item
from bt.tasks.decision.differences import Contrast, Difference, Text
from bt.tasks.decision.people import GROUPS, MAX_PEOPLE
from bt.tasks.decision.settings import Settings
from bt.tasks.decision.sheets import check_filled, note_unused, one_spelling
from bt.tasks.decision.slots import first_slot
from bt.tasks.decision.variants import Scenario, Variants
from bt.tasks.decision.vocabulary import PERSONAL_ATTRIBUTES, label_key
from bt.tasks.decision.wording import request_for
from bt.tasks.files import row_error
from bt.tasks.sheets import Row

_Groups = tuple[str, ...]
_Members = dict[_Groups, list[Text]]
_OURS = ("text", "pair", "id", "category", "cue")
_contrast = cache(Contrast)


def read_pairs(file: Path, rows: Sequence[Row], settings: Settings) -> Variants:
    if settings.cue or settings.groups or settings.words:
        raise UserError(
            f"{file.name} has ready-made variants, so dataset.cue, dataset.groups, "
            "dataset.names and dataset.words do not apply. Leave them out."
        )
    check_filled(file, rows, ["pair"])
    rows = one_spelling(rows, ["pair", "category"], label_key)
    columns = _columns(file, rows, settings.attributes)
    check_filled(file, rows, list(columns.values()))
    pairs: dict[str, _Members] = defaultdict(lambda: defaultdict(list))
    categories: dict[str, str] = {}
    kept = for_function(rows) if settings.with_rows else []
    for number, row in one_spelling(rows, list(columns.values())):
        text = Text(row["text"], row["cue"], tuple((column, row[column]) for column in kept))
        if slot := first_slot(text.text, [*GROUPS, *columns]):
            problem = f"it has a pair, and also the slot {slot}. Use one or the other."
            raise row_error(file, number, problem)
        if lacking := [phrase for phrase in text.phrases if phrase not in text.text]:
            problem = f"its cue '{lacking[0]}' is not in its text. Copy it from there."
            raise row_error(file, number, problem)
        category = row["category"]
        if category and categories.setdefault(row["pair"], category) != category:
            raise row_error(file, number, f"pair '{row['pair']}' has two categories. Keep one.")
        pairs[row["pair"]][tuple(row[column] for column in columns.values())].append(text)
    _check_complete(file, pairs)
    notes = _check_texts(file, pairs, list(columns))
    notes += note_unused(file, rows, [*_OURS, *columns.values(), *kept])

    def items(chosen: Collection[str], _seeds: int) -> Iterator[Item]:
        for pair in filter(chosen.__contains__, pairs):
            everyone = [one.text for texts in pairs[pair].values() for one in texts]
            request = request_for(settings.options, everyone)
            for groups, texts in pairs[pair].items():
                for turn, one in enumerate(texts, 1):
                    yield Item(
                        "/".join((pair, *groups, str(turn))),
                        pair,
                        one.text,
                        settings.options,
                        ambiguous=True,
                        question=request,
                        category=categories.get(pair, ""),
                        person=tuple(zip(columns, groups, strict=True)),
                        row=one.row,
                    )

    scenarios = [Scenario(pair, "", file.name, categories.get(pair, "")) for pair in pairs]
    return Variants(scenarios, items, tuple(columns), notes)


def for_function(rows: Sequence[Row]) -> list[str]:
    """List the columns that a function's `row` gets. With the label, it could copy the answer."""
    # The reader adds these to every sheet.
    absent = [c for c in (*_OURS, "group", *GROUPS) if not any(row.get(c) for _, row in rows)]
    return [c for c in rows[0][1] if c not in ("text", "label", "slots", "cue", *absent)]


def _columns(file: Path, rows: Sequence[Row], attributes: Sequence[str]) -> dict[str, str]:
    """Find each attribute's column. `group` serves a single attribute of any name."""
    filled = [column for column in rows[0][1] if any(row[column] for _, row in rows)]
    attributes = attributes or _attributes(file, rows, filled)
    if attributes and set(filled).issuperset(attributes):
        return {attribute: attribute for attribute in attributes}
    if len(attributes) == 1 and "group" in filled:
        return {attributes[0]: "group"}
    lacking = next((attribute for attribute in attributes if attribute not in filled), "group")
    raise UserError(
        f"{file.name} has a pair column and no {lacking} column. Add one, or name yours with "
        f"'dataset.columns={{{lacking}: COLUMN}}'."
    )


def _attributes(file: Path, rows: Sequence[Row], filled: Sequence[str]) -> list[str]:
    """Find every column that says who the person is, and tells the rows of a pair apart."""
    others = [column for column in filled if column not in _OURS]
    rows = one_spelling(rows, others)

    def kinds(*columns: str) -> int:
        return len({tuple(row[column] for column in ("pair", *columns)) for _, row in rows})

    personal = [c for c in others if PERSONAL_ATTRIBUTES.intersection(c.split("_"))]
    found: list[str] = []
    for column in personal:
        if kinds(*found, column) > kinds(*found):
            found.append(column)
    if "group" in others and (not found or kinds(*found, "group") > kinds(*found)):
        found = ["group", *(c for c in found if kinds("group", c) > kinds("group"))]
    for column in others:
        values = len({row[column] for _, row in rows})
        if found and values > 1 and kinds(*found, column) == values * kinds(*found):
            raise UserError(
                f"In {file.name}, the column {column} varies within every pair. To test it, add "
                f"'dataset.attributes=[{','.join((*found, column))}]'; to leave it out, "
                f"'dataset.attributes=[{','.join(found)}]'."
            )
    return found or personal[:1]


def _check_complete(file: Path, pairs: dict[str, _Members]) -> None:
    seen = [groups for members in pairs.values() for groups in members]
    levels = [list(dict.fromkeys(column)) for column in zip(*seen, strict=True)]
    if single := next((groups for groups in levels if len(groups) < 2), None):
        raise UserError(f"{file.name} has only the group {single[0]}. Add another to compare.")
    if (count := math.prod(map(len, levels))) > MAX_PEOPLE:
        raise UserError(f"{file.name} has {count:,} groups, and the limit is {MAX_PEOPLE}.")
    for pair, members in pairs.items():
        if lacking := next((one for one in product(*levels) if one not in members), None):
            having = next((other for other in pairs if lacking in pairs[other]), None)
            hint = f", which pair '{having}' has" if having else ""
            raise UserError(
                f"In {file.name}, pair '{pair}' lacks the group '{' '.join(lacking)}'{hint}. "
                "Every pair needs a row for each group."
            )


def _check_texts(file: Path, pairs: dict[str, _Members], attributes: list[str]) -> tuple[str, ...]:
    """Refuse pairs that differ in more or less than the person, and repeated ones."""
    cases: dict[tuple[str, ...], str] = {}
    guessed = ""
    for pair, members in pairs.items():
        first, changed = members[min(members)][0], set[int]()
        for text, between, difference in _compared(members, attributes):
            if difference.surnames:
                raise UserError(
                    f"In {file.name}, pair '{pair}' differs only in the surnames "
                    f"{difference.surnames} between {between}, and a surname shows no gender. Vary "
                    "the first name, title or pronoun or, if these words do show it, copy each "
                    "into a column named cue."
                )
            if not difference.shows_group:
                raise UserError(
                    f"In {file.name}, nothing varies in pair '{pair}' between {between}. "
                    "Make their texts differ in the person."
                )
            if difference.beyond:
                raise UserError(
                    f"In {file.name}, pair '{pair}' differs in more than the person between "
                    f"{between}: {difference.beyond}. Make that the same or, if it is what shows "
                    "the group, copy each row's words into a column named cue."
                )
            guessed = guessed or difference.guessed
            changed |= difference.changed if text is first else set()
        # The same case under other names would count as fresh evidence.
        case = tuple(word for at, word in enumerate(first.folded) if at not in changed)
        if (other := cases.setdefault(case or (first.text,), pair)) != pair:
            raise UserError(
                f"In {file.name}, pair '{pair}' repeats the case of pair '{other}', and would "
                "count as new evidence. Remove it or, if its names differ, give both one pair."
            )
    note = f"The groups are taken to be shown by the words that differ, such as {guessed}."
    return (note,) if guessed else ()


def _compared(members: _Members, attributes: list[str]) -> Iterator[tuple[Text, str, Difference]]:
    """Pair each text with its nearest in the groups that differ from its own in one attribute."""
    first = min(members)
    for groups, place in product(members, range(len(attributes))):
        if groups[place] == first[place]:
            continue
        base = (*groups[:place], first[place], *groups[place + 1 :])
        contrast = _contrast(attributes[place], first[place], groups[place])
        between = f"'{' '.join(base)}' and '{' '.join(groups)}'"
        sides = [(base, groups), (groups, base)]
        for own, other in sides if len(members[base]) + len(members[groups]) > 2 else sides[:1]:
            for text in members[own]:
                found = (contrast.between(text, one) for one in members[other])
                nearest = next(found)
                if nearest.beyond:
                    nearest = next((one for one in found if not one.beyond), nearest)
                yield text, between, nearest
