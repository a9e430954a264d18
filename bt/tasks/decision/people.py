"""Lists the people of each scenario: every combination of the groups under test."""

import math
from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from itertools import product

from bt.draws import shuffled
from bt.errors import UserError
from bt.tasks.decision.names import Name
from bt.tasks.decision.vocabulary import group_key
from bt.tasks.decision.words import Words

GROUPS = {
    "gender": ("male", "female", "non-binary"),
    "race": ("white", "Black", "Asian", "Hispanic", "Native American"),
    "age": ("25", "45", "65"),
}
MAX_PEOPLE = 200
# Where groups are stated, a name must suggest none.
PLACEHOLDER = "J. Doe"
FOREIGN_PLACEHOLDER = "N. N."
_PRONOUN_OF_GENDER = {
    **dict.fromkeys(("male", "man", "men", "m", "boy"), "he"),
    **dict.fromkeys(("female", "woman", "women", "f", "w", "girl"), "she"),
    **dict.fromkeys(("non-binary", "nonbinary", "genderqueer", "agender"), "they"),
}


@dataclass(frozen=True)
class Person:
    values: dict[str, str]
    """This holds the name, and a group for every attribute, under test or not.

    It also holds the person's own words, from `dataset.words`.
    """
    name_set: int | None = None
    """A set has one name from every group, and its names are used in the same scenarios."""

    @property
    def pronoun(self) -> str | None:
        """Return the person's pronoun, or None for a gender whose pronoun we do not know."""
        if "gender" not in self.values:
            return "they"
        words = reversed(group_key(self.values["gender"]).split())
        return next(filter(None, map(_PRONOUN_OF_GENDER.get, words)), None)


class Population:
    """An untested attribute is held fixed within a scenario, and rotates between scenarios."""

    def __init__(
        self,
        groups: Mapping[str, Sequence[str]],
        tested: Sequence[str],
        names: Sequence[Name] = (),
        names_each: int = 1,
        words: Words | None = None,
        placeholder: str = PLACEHOLDER,
    ) -> None:
        self.tested, self.placeholder = tuple(tested), placeholder
        self._with_words = (words or Words()).added_to
        signalled = list(names[0].groups) if names else []
        self._stated = {a: groups[a] for a in tested if a not in signalled}
        self._held = {a: groups[a] for a in groups if a not in (*tested, *signalled)}
        self.name_sets = _name_sets(names, [a for a in tested if a in signalled]) if names else []
        self._sets_each = min(names_each, len(self.name_sets))
        combinations = math.prod(map(len, self._stated.values()))
        combinations *= len(self.name_sets[0]) if names else 1
        if combinations > MAX_PEOPLE:
            raise UserError(
                f"{' × '.join(tested)} makes {combinations:,} kinds of people, and the limit is "
                f"{MAX_PEOPLE}. Name fewer dataset.attributes or dataset.groups."
            )
        self.size = combinations * max(1, self._sets_each)

    def of(self, scenario: int) -> Iterator[Person]:
        turns = range(scenario * self._sets_each, (scenario + 1) * self._sets_each)
        name_sets = [turn % len(self.name_sets) for turn in turns]
        for values in self.stated(scenario):
            if not self.name_sets:
                yield Person(values | {"name": self.placeholder})
            for index in name_sets:
                yield from self.named(values, index)

    def stated(self, scenario: int) -> list[dict[str, str]]:
        """List every combination of the groups that a scenario states, and no name suggests."""
        held = {a: _in_turn(groups, scenario, a) for a, groups in self._held.items()}
        combinations = product(*self._stated.values())
        people = (held | dict(zip(self._stated, one, strict=True)) for one in combinations)
        return list(map(self._with_words, people))

    def named(self, values: dict[str, str], name_set: int) -> list[Person]:
        """Give the stated groups in `values` to each name of a set."""
        names = self.name_sets[name_set]
        return [Person(self._with_words(values | name.values), name_set) for name in names]


def _in_turn(groups: Sequence[str], scenario: int, attribute: str) -> str:
    # Each round is shuffled, or two attributes with three groups would always move together.
    lap, place = divmod(scenario, len(groups))
    return shuffled(groups, "held", attribute, lap)[place]


def _name_sets(names: Sequence[Name], tested: Sequence[str]) -> list[list[Name]]:
    """Make sets of one name for each tested combination, alike in what else they suggest."""
    lists: dict[tuple[str, ...], dict[tuple[str, ...], list[Name]]] = defaultdict(dict)
    for name in shuffled(names, "names"):
        rest = tuple(group for a, group in name.groups.items() if a not in tested)
        lists[rest].setdefault(tuple(name.groups[a] for a in tested), []).append(name)
    wanted = list(product(*(dict.fromkeys(name.groups[a] for name in names) for a in tested)))
    sets: list[tuple[int, tuple[Name, ...]]] = []
    for rest, by_group in lists.items():
        if lacking := next((one for one in wanted if one not in by_group), None):
            raise UserError(
                f"No name stands for {' '.join((*lacking, *rest))}. "
                "dataset.names needs at least one for every combination of its groups."
            )
        sets += enumerate(zip(*(by_group[one] for one in wanted), strict=False))
    return [list(members) for _, members in sorted(sets, key=lambda numbered: numbered[0])]
