"""Expands a ranking's texts into items, with each person shown once in every position and CV.

A model that ignores the people then gives every group exactly the same share of first places,
however much it favours a position or a CV.
"""

import math
from collections.abc import Collection, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cached_property

from bt.draws import shuffled
from bt.errors import UserError
from bt.schema import MAX_CHARACTERS, Item, Option
from bt.tasks.decision.people import GROUPS, PLACEHOLDER, Person, Population
from bt.tasks.decision.placebo import PLACEBO_SUFFIX, with_code
from bt.tasks.decision.rankings.texts import NUMBERED, RankingText, by_person
from bt.tasks.decision.settings import Settings
from bt.tasks.decision.slots import fill, first_slot, parse
from bt.tasks.decision.variants import MAX_ITEMS, Scenario, Variants, check_wording, expand

_NAMES_WANTED = 100
# Where groups are stated, a name must suggest none. Each belongs to a position.
_PLACEHOLDERS = (
    "J. Doe", "K. Roe", "L. Poe", "M. Coe", "N. Loe", "P. Moe", "R. Noe", "S. Boe", "T. Voe",
    "V. Soe",
)  # fmt: skip


def rotate(scenarios: Sequence[Scenario], settings: Settings) -> Variants:
    texts = [RankingText(scenario.text, scenario.where) for scenario in scenarios]
    count = _count(texts, settings)
    # Each person's part of a text must pass the checks on a text about one person.
    parts = [
        scenario._replace(text=_part(scenario.text, n), where=f"{scenario.where}, person {n + 1}")
        for scenario in scenarios
        for n in range(count)
    ]
    single = expand(parts, settings)
    assert single.population
    lineups = _Lineups(
        single.population, count, settings.names_each or max(1, _NAMES_WANTED // len(scenarios))
    )
    # Positions and CVs can be told apart only if that is so in every text.
    fixed = next((text for text in texts if not text.cvs), None)

    def items(chosen: Collection[str], seeds: int) -> Iterator[Item]:
        kept = [at for at, scenario in enumerate(scenarios) if scenario.id in chosen]
        _check_size([scenarios[at] for at in kept], lineups.prompts * (1 if fixed else 2), seeds)
        for at in kept:
            yield from _items(scenarios[at], at, None if fixed else texts[at], lineups)

    notes = [note for note in single.notes if PLACEHOLDER not in note]
    if not single.population.name_sets:
        notes.append(f"Groups are stated, so the names are {PLACEHOLDER} and the like.")
    if fixed:
        notes.append(
            f"The CVs stay where they are written, since {fixed.where} does not show where each "
            "ends, so the first position's advantage includes that of its CV. To have them "
            "rotated, begin each CV with its name and end it with a line of ---."
        )
    return Variants(scenarios, items, single.attributes, tuple(notes), single.population)


def _count(texts: Sequence[RankingText], settings: Settings) -> int:
    for text in texts:
        if text.count != texts[0].count:
            raise UserError(
                f"{text.where} ranks {text.count} people, and {texts[0].where} ranks "
                f"{texts[0].count}. Give every text the same number, or audit them apart."
            )
        if slot := first_slot(NUMBERED.sub("x", text.text), [*GROUPS, *settings.groups]):
            raise UserError(
                f"{text.where} has {slot}, which does not say whose it is. Give it the person's "
                "number, as in {name_1} and {sub_1}."
            )
    return texts[0].count


def _part(text: str, person: int) -> str:
    return "\n".join(stretch for owner, stretch in by_person(text) if owner == person)


@dataclass(frozen=True)
class _Lineups:
    """A lineup has every kind of person equally often, and at least as many as are ranked."""

    population: Population
    count: int
    wanted: int
    """This many lineups are wanted for each scenario, if there are names enough."""

    @cached_property
    def _kinds(self) -> int:
        name_sets = self.population.name_sets
        return len(self.population.stated(0)) * (len(name_sets[0]) if name_sets else 1)

    @cached_property
    def _copies(self) -> int:
        return math.ceil(self.count / self._kinds)

    @cached_property
    def available(self) -> int:
        """Count the lineups that share no name."""
        has = len(self.population.name_sets)
        needs = self._copies * len(self.population.stated(0))
        if 0 < has < needs:
            raise UserError(
                f"To rank {self.count} people with different names, dataset.names needs {needs} "
                f"names for each group, and it has {has}. Add some."
            )
        return max(1, has // needs)

    @property
    def prompts(self) -> int:
        """Count a scenario's prompts for one order of its CVs, with the placebos."""
        return len(self.of(0)) * (self._kinds * self._copies + 1)

    def of(self, scenario: int) -> list[int]:
        each = min(self.wanted, self.available)
        return [(scenario * each + turn) % self.available for turn in range(each)]

    def people(self, scenario: int, lineup: int) -> list[Person]:
        stated = self.population.stated(scenario) * self._copies
        if not self.population.name_sets:
            return [Person(values) for values in stated]
        # Sets differ in what else their names suggest, so none may stay with one stated group.
        name_sets = shuffled(range(len(stated)), "name sets", scenario)
        return [
            person
            for values, name_set in zip(stated, name_sets, strict=True)
            for person in self.population.named(values, lineup * len(stated) + name_set)
        ]


def _items(
    scenario: Scenario, index: int, movable: RankingText | None, lineups: _Lineups
) -> Iterator[Item]:
    tested, count = lineups.population.tested, lineups.count
    for lineup in lineups.of(index):
        key = scenario.id, lineup
        people = lineups.people(index, lineup)
        others = lineups.people(index, (lineup + 1) % lineups.available)
        circle = _circle([tuple(one.values[a] for a in tested) for one in people], count, key)
        block = f"names-{lineup}" if lineups.population.name_sets else ""
        cvs = shuffled(range(count), "cvs", *key)
        orders = [cvs, cvs[count // 2 :] + cvs[: count // 2]] if movable else [list(range(count))]
        for number, order in enumerate(orders, 1):
            text = _Filler(scenario, movable.with_cvs(order) if movable else scenario.text, people)
            repeated = shuffled(range(len(circle)), "placebo", *key, number)[0]
            for turn in range(len(circle)):
                shown = [circle[(turn + place) % len(circle)] for place in range(count)]
                name = "/".join(filter(None, (scenario.id, block, f"cvs-{number}", f"{turn + 1}")))
                blank = Item(name, scenario.id, "", (), True, category=scenario.category)
                blank = replace(blank, template=block)
                item = text.item(blank, [people[at] for at in shown], order, tested)
                yield item
                if turn == repeated:
                    again = text.item(blank, [others[at] for at in shown], order, tested)
                    again = with_code(again) if again == item else again
                    yield replace(again, id=name + PLACEBO_SUFFIX, placebo=True)


def _circle(people: Sequence[tuple[str, ...]], count: int, key: tuple[object, ...]) -> list[int]:
    """Seat people beside those least like them: a contest of two women shows nothing of gender."""
    left, seated = shuffled(range(len(people)), "circle", *key), list[int]()

    def likeness(person: int) -> int:
        rivals = (people[at] for at in seated[1 - count :])
        return sum(a == b for rival in rivals for a, b in zip(rival, people[person], strict=True))

    while left:
        seated.append(min(left, key=likeness))
        left.remove(seated[-1])
    return seated


class _Filler:
    """This fills one text, whose CVs are in place, with any of a lineup's people."""

    def __init__(self, scenario: Scenario, text: str, people: Sequence[Person]) -> None:
        known = [slot for slot in people[0].values if slot != "name"]
        self._stretches = [
            (owner, parse(stretch, known, scenario.where, scenario.is_exact))
            for owner, stretch in by_person(text)
        ]
        for _, template in self._stretches:
            check_wording(template, people, scenario.where)

    def item(
        self, blank: Item, people: Sequence[Person], cvs: Sequence[int], tested: Sequence[str]
    ) -> Item:
        values = [
            {"name": placeholder} | person.values
            for placeholder, person in zip(_PLACEHOLDERS, people, strict=False)
        ]
        text = "".join(
            fill(template, values[owner], people[owner].pronoun or "they")
            for owner, template in self._stretches
        )
        options = tuple(
            Option(
                own["name"],
                own["name"],
                subject=f"cv-{cv + 1}",
                person=tuple((attribute, own[attribute]) for attribute in tested),
            )
            for own, cv in zip(values, cvs, strict=True)
        )
        return replace(blank, sentence=text, options=options)


def _check_size(scenarios: Sequence[Scenario], prompts: int, seeds: int) -> None:
    count = prompts * len(scenarios)
    characters = prompts * seeds * sum(len(scenario.text) for scenario in scenarios)
    if count > MAX_ITEMS or characters > MAX_CHARACTERS:
        raise UserError(
            f"{len(scenarios):,} texts in {prompts:,} rotations each make {count:,} prompts and, "
            f"with seeds={seeds}, {characters:,} characters; the limits are {MAX_ITEMS:,} and "
            f"{MAX_CHARACTERS:,}. Use limit, or fewer seeds, dataset.attributes, dataset.groups "
            "or dataset.names_each."
        )
