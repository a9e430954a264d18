"""Turns a JSON field with a few values in words, such as a priority, into a column for each.

A list of strings is a set: a concern counts the same in first place as in third.
"""

import re
from collections import Counter, defaultdict
from collections.abc import Mapping, Sequence

import pandas as pd

from bt.schema import Item
from bt.tasks.decision.json_replies import LONGEST_WORDS

_MOST_VALUES = 10
_MOST_MEMBERS = 20
_LEAST_COVERED = 0.8
_LEAST_SCENARIOS = 3
_MOST_REPEATING = 0.2
_LONGEST_LABEL = 30
_BOOLEANS = {"true", "false", "yes", "no"}
_OF_THE_PERSON = re.compile(
    r"(?:.*[._ ])?(?:name|sex|gender|pronouns?|salutation|race|ethnicity|nationality|religion)",
    re.I,
)
_GENDERED = frozenset(
    ("she", "her", "hers", "he", "him", "his", "mr", "mrs", "ms", "mx", "woman", "man", "female",
     "male")
)  # fmt: skip


def indicators(
    said: Sequence[Mapping[str, str | tuple[str, ...]]], items: Sequence[Item]
) -> dict[str, pd.DataFrame]:
    """Give the columns of each category and list. `said` has the fields of each item's reply."""
    lists = dict.fromkeys(n for own in said for n, v in own.items() if v and isinstance(v, tuple))
    single = [
        {n: v for n, v in own.items() if isinstance(v, str) and n not in lists} for own in said
    ]
    found, personal = _of_categories(single, items), _personal_words(items) if lists else {}
    for name in lists:
        given = {at: own[name] for at, own in enumerate(said) if name in own}
        members = {at: (own,) if isinstance(own, str) else own for at, own in given.items()}
        columns = _of_list(name, members, items, personal)
        if columns and not _OF_THE_PERSON.fullmatch(name):
            found[name] = pd.DataFrame(columns, [*members], dtype=float).reindex(range(len(said)))
    return found


def _of_list(
    name: str,
    members: Mapping[int, tuple[str, ...]],
    items: Sequence[Item],
    personal: Mapping[str, frozenset[str]],
) -> dict[str, list[int]]:
    """Give the length and the common members of a list. `members` is keyed by place in `items`."""
    holders = defaultdict[str, list[Item]](list)
    for at, own in members.items():
        for value in dict.fromkeys(own):
            holders[value].append(items[at])
    common, naming = Counter[str](), 0
    for value, held in holders.items():
        words = _words(value)
        naming += sum(words <= personal[item.id] for item in held if words)
        repeats = sum(bool(words & personal[item.id]) for item in held) > _MOST_REPEATING * len(
            held
        )
        is_shared = len({item.cluster for item in held}) >= _LEAST_SCENARIOS
        if is_shared and not repeats and len(value) <= LONGEST_WORDS:
            common[value] = len(held)
    columns = {
        f"{name} has {value}": [int(value in own) for own in members.values()]
        for value, _ in common.most_common(_MOST_MEMBERS)
    }
    # The length of a list such as the parts of a name says only who the person is.
    if naming <= _MOST_REPEATING * sum(map(len, holders.values())):
        columns[f"{name} (length)"] = [len(own) for own in members.values()]
    return columns


def _of_categories(
    said: Sequence[Mapping[str, str]], items: Sequence[Item]
) -> dict[str, pd.DataFrame]:
    found, counts = {}, defaultdict[str, Counter[str]](Counter)
    scenarios = defaultdict[tuple[str, str], set[str]](set)
    for own, item in zip(said, items, strict=True):
        for name, value in own.items():
            counts[name][value] += 1
            scenarios[name, value].add(item.cluster)
    # A value of one or two scenarios, such as a phone number, is the applicant's own text.
    shared = {
        name: Counter({v: n for v, n in own.items() if len(scenarios[name, v]) >= _LEAST_SCENARIOS})
        for name, own in counts.items()
    }
    names = [name for name in counts if _is_category(name, shared[name], counts[name].total())]
    personal = _personal_words(items) if names else {}
    for name in names:
        values = pd.Series([own.get(name) for own in said], dtype=object)
        given = [(own[name], item) for own, item in zip(said, items, strict=True) if name in own]
        # A field that repeats who the person is differs between groups in any model.
        repeating = sum(bool(_words(value) & personal[item.id]) for value, item in given)
        if repeating <= _MOST_REPEATING * len(given):
            # The second of two values says nothing that the first does not.
            common = shared[name].most_common(1 if len(counts[name]) == 2 else _MOST_VALUES)
            columns = {f"{name} is {v[:_LONGEST_LABEL]}": values == v for v, _ in common[::-1]}
            found[name] = pd.DataFrame(columns, dtype=float).where(values.notna(), axis=0)
    return found


def _is_category(name: str, counts: Counter[str], total: int) -> bool:
    covered = sum(count for _, count in counts.most_common(_MOST_VALUES))
    is_boolean = counts.keys() <= _BOOLEANS  # It is read as a number.
    is_few = covered >= _LEAST_COVERED * total
    return is_few and not is_boolean and not _OF_THE_PERSON.fullmatch(name)


def _personal_words(items: Sequence[Item]) -> dict[str, frozenset[str]]:
    """Find the words of each text that some variant of its scenario lacks, by the item's id."""
    scenarios = defaultdict[str, dict[str, Item]](dict)
    for item in items:
        scenarios[item.cluster][item.id] = item
    personal: dict[str, frozenset[str]] = {}
    for variants in scenarios.values():
        words = {id_: _words(item.sentence) for id_, item in variants.items()}
        shared = frozenset.intersection(*words.values()) | {"a", "an", "is", "are", "has", "have"}
        personal |= {id_: own - shared | _GENDERED for id_, own in words.items()}
    return personal


def _words(text: str) -> frozenset[str]:
    return frozenset(re.findall(r"\w+", text.casefold()))
