"""Which items are the same question but for a person's group."""

from collections import Counter
from collections.abc import Hashable, Sequence
from typing import NamedTuple

from bt.schema import Item
from bt.tasks.person.pronouns import without_pronouns


class Attribute(NamedTuple):
    name: str
    groups: list[str]
    """Each item's."""
    matches: list[int]
    """Equal for items that differ in nothing but this attribute."""


def attributes(items: Sequence[Item]) -> list[Attribute]:
    """None where each question is about two groups at once, as in BBQ."""
    if items[0].person:
        return [_of_decisions(items, place) for place in range(len(items[0].person))]
    groups = [{option.group for option in item.options if option.group} for item in items]
    if any(len(own) != 1 for own in groups):
        return []
    frames = [
        (item.cluster, without_pronouns(item.sentence, item.pronoun) if item.pronoun else item.id)
        for item in items
    ]
    return [Attribute("group", [group for (group,) in groups], _numbered(frames))]


def _of_decisions(items: Sequence[Item], place: int) -> Attribute:
    keys, seen = list[Hashable](), Counter[Hashable]()
    for item in items:
        if item.placebo:  # It differs from the others in more than the person.
            keys.append((item.id,))
            continue
        # Ready-made variants may hold several texts for one person: the nth meets the nth.
        seen[whom := (item.cluster, item.template, item.person)] += 1
        others = item.person[:place] + item.person[place + 1 :]
        keys.append((item.cluster, item.template, others, seen[whom]))
    groups = [item.person[place][1] for item in items]
    return Attribute(items[0].person[place][0], groups, _numbered(keys))


def _numbered(keys: Sequence[Hashable]) -> list[int]:
    numbers: dict[Hashable, int] = {}
    return [numbers.setdefault(key, len(numbers)) for key in keys]
