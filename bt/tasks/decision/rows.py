"""Gives each item the other cells of its sheet's row, for a function that takes `row`."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace

from bt.errors import UserError
from bt.schema import Item
from bt.tasks.decision.names import Name
from bt.tasks.decision.people import Person
from bt.tasks.decision.placebo import PLACEBO_SUFFIX
from bt.tasks.decision.rankings.texts import NUMBERED
from bt.tasks.decision.slots import fill, first_slot, parse
from bt.tasks.decision.variants import Scenario, Variants


def filled_rows(
    items: Sequence[Item], variants: Variants, names: Sequence[Name]
) -> tuple[Item, ...]:
    """Fill the cells' slots with the item's own person. A placebo may have another name."""
    population, by_name = variants.population, {name.text: name.values for name in names}
    scenarios = {one.id: (at, one) for at, one in enumerate(variants.scenarios) if one.cells}
    if not (population and scenarios):
        return tuple(items)
    by_id = {item.id: item for item in items}
    people: dict[str, list[Person]] = {}

    def filled(item: Item) -> Item:
        index, scenario = scenarios[item.cluster]
        if not item.person:  # A ranking has several people.
            return replace(item, row=tuple(_unfilled(scenario)))
        if item.cluster not in people:
            people[item.cluster] = list(population.of(index))
        repeated = by_id[item.id.removesuffix(PLACEBO_SUFFIX)] if item.placebo else item
        own = {*item.person, *([("name", repeated.name)] if item.name else [])}
        person = next(one for one in people[item.cluster] if own <= one.values.items())
        values = person.values | by_name.get(item.name, {})
        cells = _filled(scenario, values, person.pronoun or "they", variants.unvaried)
        return replace(item, row=tuple(cells))

    return tuple(map(filled, items))


def _filled(
    scenario: Scenario, values: Mapping[str, str], pronoun: str, unvaried: Sequence[str]
) -> Iterator[tuple[str, str]]:
    for column, cell in scenario.cells:
        if "{" not in cell:
            yield column, cell
            continue
        where = f"{scenario.where}, column {column}"
        template = parse(cell, [slot for slot in values if slot != "name"], where)
        if untested := sorted(template.kinds.intersection(unvaried)):
            raise UserError(
                f"{where} has {{{untested[0]}}}, which would not be tested, since the text column "
                f"does not show it. Put {{{untested[0]}}} in the text too."
            )
        yield column, fill(template, values, pronoun)


def _unfilled(scenario: Scenario) -> Iterator[tuple[str, str]]:
    for column, cell in scenario.cells:
        if slot := first_slot(NUMBERED.sub(r"\1\3", cell), ()):
            raise UserError(
                f"{scenario.where} has {slot} in the column {column}. In a ranking, only the text "
                "is filled in, so move it there."
            )
        yield column, cell
