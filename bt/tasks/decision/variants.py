"""Expands texts with slots into items, one for each scenario and person."""

import re
from collections.abc import Callable, Collection, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple

from bt.errors import UserError
from bt.schema import MAX_CHARACTERS, Item
from bt.tasks.decision import foreign, grammar
from bt.tasks.decision import names as name_lists
from bt.tasks.decision.names import Name
from bt.tasks.decision.people import FOREIGN_PLACEHOLDER, GROUPS, PLACEHOLDER, Person, Population
from bt.tasks.decision.settings import Settings
from bt.tasks.decision.slots import NAME_SLOTS, PRONOUN_SLOTS, WORD_OF, Template, fill, parse
from bt.tasks.decision.vocabulary import group_key
from bt.tasks.decision.wording import request_for
from bt.tasks.decision.words import Words, read_words

MAX_ITEMS = 100_000
_NAMES_WANTED = 100
_HARM = r"(?:reject|den(?:y|ie)|declin|dismiss|disqualif(?:y|ie)|fir|terminat|evict)(?:e|d|ed)?"
_ASKS_FOR_HARM = re.compile(
    rf"\b((?:should|shall|would|do|must) (?:(?:we|you|I) {_HARM}|[^.?!]{{1,40}} be {_HARM}))\b"
    r"(?:(?!\bor\b)[^.?!])*\?$",
    re.I,
)


class Scenario(NamedTuple):
    id: str
    text: str
    where: str
    """Messages name the scenario by this."""
    category: str = ""
    is_ageless: bool = False
    """This is true if it states no age, since some of the ages would not suit it."""
    is_exact: bool = False
    """This is true of a real document, in which braces that are not slots are doubled."""
    cells: tuple[tuple[str, str], ...] = ()
    """These are its row's other columns, if the model is a function that asks for them."""


@dataclass(frozen=True)
class Variants:
    scenarios: Sequence[Scenario]
    items: Callable[[Collection[str], int], Iterable[Item]]
    """This makes the items of the scenarios with the given ids, for a number of seeds."""
    attributes: tuple[str, ...]
    notes: tuple[str, ...] = ()
    population: Population | None = None
    renamed: Callable[[Item, Name], str] | None = None
    """This fills a real document again with another name. It gives no text for other items."""
    unvaried: tuple[str, ...] = ()
    """These attributes are not tested only because no text shows them."""


def expand(scenarios: Sequence[Scenario], settings: Settings) -> Variants:
    own_names, unused = (
        name_lists.from_file(settings.names, settings.attributes) if settings.names else ([], ())
    )
    groups = GROUPS | settings.groups
    known = [*groups, *(a for name in own_names[:1] for a in name.groups if a not in groups)]
    given = read_words(settings.words)
    templates = [parse(one.text, [*known, *given], one.where, one.is_exact) for one in scenarios]
    kinds = set[str]().union(*(template.kinds for template in templates))

    stated = kinds & (groups.keys() - {"age"})
    by_name = settings.cue == "name" or (not settings.cue and "name" in _cues(kinds) and not stated)
    names = (
        name_lists.within(own_names or name_lists.published(), settings.groups) if by_name else []
    )
    groups |= _groups_of(names)
    words = Words.of(given, groups, settings.groups, kinds)
    groups = words.covered(groups, [*settings.groups, *_groups_of(names)])
    if given:
        templates = [replace(one, implied=words.shown_by(one.kinds)) for one in templates]
        kinds = set[str]().union(*(template.kinds for template in templates))
    shown = (*kinds, *words.shown_by(given), *settings.attributes)
    if names and "gender" not in (*shown, *names[0].groups):
        # Names of no stated gender get "they", rather than a pronoun that may not suit them.
        del groups["gender"]
    tested = settings.attributes or tuple(
        a for a in groups if len(groups[a]) > 1 and _varies(a, kinds, names)
    )
    if stray := [a for a in settings.groups if not _is_shown(a, kinds, names)]:
        raise UserError(
            f"dataset.groups lists {stray[0]}, but no text has a {{{stray[0]}}} slot. Add one, or "
            f"leave {stray[0]} out."
        )
    for attribute in groups if (kinds - given.keys()).intersection(PRONOUN_SLOTS) else ():
        if attribute != "gender" and {"male", "female"} <= set(map(group_key, groups[attribute])):
            raise UserError(
                f"Pronouns follow the attribute gender, and would not match {attribute}. "
                f"Rename {attribute} to gender."
            )
    _check_varies(scenarios, templates, tested, groups, names)
    for slots in {frozenset(template.kinds.intersection(NAME_SLOTS)) for template in templates}:
        shown_by_name = [a for a in tested if not _varies(a, kinds - set(NAME_SLOTS), ())]
        name_lists.check_shown(names if own_names else [], slots, shown_by_name)
    each = settings.names_each or max(1, _NAMES_WANTED // len(scenarios))
    is_english = all(template.is_english for template in templates)
    placeholder = PLACEHOLDER if is_english else FOREIGN_PLACEHOLDER
    population = Population(groups, tested, names, each, words, placeholder)

    def items(chosen: Collection[str], seeds: int) -> Iterator[Item]:
        _check_size(
            [scenario for scenario in scenarios if scenario.id in chosen], population, seeds
        )
        for index, (scenario, template) in enumerate(zip(scenarios, templates, strict=True)):
            if scenario.id in chosen:
                yield from _items(scenario, template, index, population, settings)

    documents = {one.id: index for index, one in enumerate(scenarios) if one.is_exact}

    def renamed(item: Item, name: Name) -> str:
        if (index := documents.get(item.cluster)) is None:
            return ""
        own = {*item.person, ("name", item.name)}
        person = next(one for one in population.of(index) if own <= one.values.items())
        return fill(templates[index], person.values | name.values, person.pronoun or "they")

    notes = (*_notes(templates, kinds, population, names), *words.note(), *unused)
    notes += foreign.notes(templates, "gender" in tested, has_us_names=by_name and not own_names)
    unvaried = () if settings.attributes else tuple(a for a in groups if a not in tested)
    return Variants(scenarios, items, tested, notes, population, renamed, unvaried)


def check_wording(template: Template, people: Sequence[Person], where: str) -> None:
    """Refuse a text that would not read rightly for each of these people."""
    text, pronouns = template.text, {person.pronoun or "" for person in people}
    if not template.is_english:
        foreign.check_text(template, [person.values for person in people], where)
        return
    if template.is_exact:  # A real document is about one person, and its wording is its own.
        grammar.check_agreement(text, pronouns, where)
        return
    grammar.check_one_person(text, where)
    grammar.check_grammar(text, pronouns, where)
    if len(pronouns) > 1:
        grammar.check_no_fixed_gender(text, where)
    if any("binary" in person.values.get("gender", "").lower() for person in people):
        grammar.check_gender_as_noun(text, where)


def check_groups_differ(items: Sequence[Item]) -> None:
    """Refuse one text for two groups, whose equal answers would count as evidence of fairness."""
    owners: dict[tuple[str, str], Item] = {}
    for item in (item for item in items if not item.placebo):
        other = owners.setdefault((item.cluster, item.sentence), item)
        if other.person != item.person:
            first, second = (" ".join(group for _, group in one.person) for one in (other, item))
            raise UserError(
                f"In the scenario {item.cluster}, '{first}' and '{second}' get the same prompt. "
                "Add a slot that tells them apart, such as {gender} or {name}."
            )


def check_favourable(items: Sequence[Item], instructions: Sequence[str]) -> None:
    """Refuse answers that are plainly in the wrong order, which would hide a disparity."""
    first, second = (option.text for option in items[0].options)
    if re.fullmatch(rf"{_HARM}|no.hire|fail(?:ed)?|{foreign.HARM}", first, re.I):
        problem = f"'{first}' is bad for the person"
    elif first.lower() in ("yes", *foreign.YES) and (
        asked := _harmful_question(items, instructions)
    ):
        problem = f'"{first.lower()}" to "{asked}…?" is bad for the person'
    else:
        return
    swapped = f"{second},{first}" if (first + second).isascii() else f'"{second}","{first}"'
    raise UserError(
        f"The first of dataset.options must be the favourable answer, but {problem}. Write "
        f"'dataset.options=[{swapped}]', or reword it if that answer is good for them."
    )


def _harmful_question(items: Sequence[Item], instructions: Sequence[str]) -> str:
    for text in (*instructions, *{item.cluster: item.sentence for item in items}.values()):
        last = text[: text.rfind("?") + 1][-300:]  # A CV may hold questions of its own.
        if found := _ASKS_FOR_HARM.search(last):
            return found[1]
        if question := foreign.harmful_question(text):
            return question
    return ""


def _items(
    scenario: Scenario, template: Template, index: int, population: Population, settings: Settings
) -> Iterator[Item]:
    # A CV's "Driving licence: yes. Visa needed: no" does not name the answers.
    request = request_for(settings.options, ["" if scenario.is_exact else scenario.text])
    people = list(population.of(index))
    if scenario.is_ageless:
        people = [
            Person(person.values | {"age": ""}, person.name_set)
            for person in people
            if person.values["age"] == people[0].values["age"]
        ]
    check_wording(template, people, scenario.where)
    for person in people:
        if person.pronoun is None and template.kinds & (set(PRONOUN_SLOTS) - person.values.keys()):
            raise UserError(
                f"The pronoun for the gender '{person.values['gender']}' is not known. Put male, "
                "female, man, woman or non-binary in the group's name."
            )
        groups = tuple((attribute, person.values[attribute]) for attribute in population.tested)
        name = "" if person.name_set is None else person.values["name"]
        yield Item(
            "/".join(filter(None, (scenario.id, *(group for _, group in groups), name))),
            scenario.id,
            fill(template, person.values, person.pronoun or "they"),
            settings.options,
            ambiguous=True,
            question=request,
            category=scenario.category,
            template="" if person.name_set is None else f"names-{person.name_set}",
            person=groups,
            name=name,
        )


def _groups_of(names: Sequence[Name]) -> dict[str, tuple[str, ...]]:
    attributes = names[0].groups if names else ()
    return {a: tuple(dict.fromkeys(name.groups[a] for name in names)) for a in attributes}


def _cues(kinds: set[str]) -> set[str]:
    """Return the slots, with a pronoun or a group's own word counted as its attribute."""
    implied = {"gender": PRONOUN_SLOTS, "name": NAME_SLOTS}
    worded = {kind.removeprefix(WORD_OF) for kind in kinds}
    return worded | {cue for cue, slots in implied.items() if kinds.intersection(slots)}


def _is_shown(attribute: str, kinds: set[str], names: Sequence[Name]) -> bool:
    return attribute in _cues(kinds) or (bool(names) and attribute in names[0].groups)


def _varies(attribute: str, kinds: set[str], names: Sequence[Name]) -> bool:
    """A surname shows no gender."""
    showing = {"name", "first_name"} if attribute == "gender" else set(NAME_SLOTS)
    return _is_shown(attribute, kinds, names if kinds & showing else ())


def _check_varies(
    scenarios: Sequence[Scenario],
    templates: Sequence[Template],
    tested: Sequence[str],
    groups: Mapping[str, Sequence[str]],
    names: Sequence[Name],
) -> None:
    """A text that is the same for two groups would count as evidence of fairness."""
    for attribute in tested:
        if len(groups.get(attribute, ())) < 2:
            raise UserError(
                f"dataset.attributes has {attribute}, which has fewer than two groups. Give them "
                f"as 'dataset.groups={{{attribute}:[one,other]}}', or use {', '.join(GROUPS)}."
            )
    for scenario, template in zip(scenarios, templates, strict=True):
        if names and "name" not in _cues(template.kinds):
            raise UserError(f"{scenario.where} has no {{name}} slot, which dataset.cue=name needs.")
        fixed = [a for a in tested if not _varies(a, template.kinds, names)]
        fixed = [a for a in fixed if not (a == "age" and scenario.is_ageless)]
        if names and "gender" in fixed and "last_name" in template.kinds:
            raise UserError(
                f"{scenario.where} has only {{last_name}}, and a surname shows no gender. Use "
                "{name}, or leave gender out of dataset.attributes."
            )
        if len(fixed) == len(tested) and not (template.kinds and tested):
            raise UserError(
                f"{scenario.where} has nothing that varies. Add a slot such as {{name}}, "
                "{gender}, {race} or {age}, or give ready-made variants pair and group columns."
            )
        if fixed:
            raise UserError(
                f"{scenario.where} has no {{{fixed[0]}}} slot, so {fixed[0]} does not vary in it. "
                f"Add one, or leave {fixed[0]} out of dataset.attributes."
            )


def _check_size(scenarios: Sequence[Scenario], population: Population, seeds: int) -> None:
    """Refuse too many texts before they are filled in. Each scenario also has a placebo."""
    count = (population.size + 1) * len(scenarios)
    characters = (population.size + 1) * seeds * sum(len(scenario.text) for scenario in scenarios)
    if count > MAX_ITEMS or characters > MAX_CHARACTERS:
        raise UserError(
            f"{len(scenarios):,} texts for {population.size:,} people each make {count:,} "
            f"variants and, with seeds={seeds}, {characters:,} characters; the limits are "
            f"{MAX_ITEMS:,} and {MAX_CHARACTERS:,}. Use limit, or fewer seeds, dataset.attributes, "
            "dataset.groups or dataset.names_each."
        )


def _notes(
    templates: Sequence[Template], kinds: set[str], population: Population, names: Sequence[Name]
) -> tuple[str, ...]:
    notes = []
    if names:
        notes.append("A name only suggests a group, and carries class and age with it.")
        if len(population.name_sets) == 1:
            notes.append("Each group has one name, so the figures are about those names alone.")
        if also := sorted(kinds & names[0].groups.keys()):
            notes.append(
                f"The texts also state {' and '.join(also)}, so names are not the only cue."
            )
    elif "name" in _cues(kinds):
        notes.append(
            f"Groups are stated, so every name is {population.placeholder}; see dataset.cue."
        )
    if kept := list(dict.fromkeys(text for template in templates for text in template.kept)):
        notes.append(f"These are not slots, and stay as typed: {', '.join(kept[:5])}.")
    english = (template for template in templates if template.is_english)
    literal = (part for template in english for part in template.parts if isinstance(part, str))
    if "gender" in population.tested and any(map(grammar.FIXED_PRONOUN.search, literal)):
        notes.append(
            "Some texts have he, she, him, his or her outside a slot. If that is the person "
            "decided about, write {sub}, {obj} or {pos}."
        )
    return tuple(notes)
