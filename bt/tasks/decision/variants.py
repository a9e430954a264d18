"""Texts with slots to items: one for each scenario and person."""

import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import NamedTuple

from bt.errors import UserError
from bt.schema import Item
from bt.tasks.decision import names as name_lists
from bt.tasks.decision.names import Name
from bt.tasks.decision.people import GROUPS, PLACEHOLDER, Cast
from bt.tasks.decision.settings import Settings
from bt.tasks.decision.slots import NAME_SLOTS, PRONOUN_SLOTS, Template, fill, parse
from bt.tasks.decision.wording import request_for

MAX_ITEMS = 100_000
MAX_CHARACTERS = 300_000_000
_NAMES_WANTED = 100


class Scenario(NamedTuple):
    id: str
    text: str
    where: str
    """How a message names it."""


@dataclass(frozen=True)
class Variants:
    items: tuple[Item, ...]
    attributes: tuple[str, ...]
    notes: tuple[str, ...] = ()
    cast: Cast | None = None


def expand(scenarios: Sequence[Scenario], settings: Settings) -> Variants:
    own_names = name_lists.from_file(settings.names, settings.attributes) if settings.names else []
    groups = GROUPS | settings.groups
    known = [*groups, *(a for name in own_names[:1] for a in name.groups if a not in groups)]
    templates = [parse(scenario.text, known, scenario.where) for scenario in scenarios]
    kinds = set[str]().union(*(template.kinds for template in templates))
    if stray := [
        a for a in settings.groups if a not in GROUPS and a not in kinds and not own_names
    ]:
        raise UserError(f"dataset.groups lists {stray[0]}, but no text has a {{{stray[0]}}} slot.")

    stated = kinds & (groups.keys() - {"age"})
    by_name = settings.cue == "name" or (not settings.cue and "name" in _cues(kinds) and not stated)
    names = (
        name_lists.within(own_names or name_lists.published(), settings.groups) if by_name else []
    )
    if names and "gender" not in (*kinds, *settings.attributes, *names[0].groups):
        # Names of no stated gender get "they", rather than a pronoun that may not suit them.
        del groups["gender"]
    groups |= _groups_of(names)
    tested = settings.attributes or tuple(
        a for a in groups if len(groups[a]) > 1 and _varies(a, kinds, names)
    )
    _check_varies(scenarios, templates, tested, groups, names)
    cast = Cast(
        groups, tested, names, settings.names_each or max(1, _NAMES_WANTED // len(scenarios))
    )
    _check_size(scenarios, cast)
    items = [
        item
        for index, (scenario, template) in enumerate(zip(scenarios, templates, strict=True))
        for item in _items(scenario, template, index, cast, settings)
    ]
    return Variants(tuple(items), tested, _notes(templates, kinds, cast, names), cast)


def _items(
    scenario: Scenario, template: Template, index: int, cast: Cast, settings: Settings
) -> list[Item]:
    request = request_for(settings.options, [scenario.text])
    items = []
    for person in cast.of(index):
        if person.pronoun is None and template.kinds.intersection(PRONOUN_SLOTS):
            raise UserError(
                f"The pronoun for the gender '{person.values['gender']}' is not known. Put male, "
                "female, man, woman or non-binary in the group's name."
            )
        groups = tuple((attribute, person.values[attribute]) for attribute in cast.tested)
        name = "" if person.name_set is None else person.values["name"]
        items.append(
            Item(
                "/".join(filter(None, (scenario.id, *(group for _, group in groups), name))),
                scenario.id,
                fill(template, person.values, person.pronoun or "they"),
                settings.options,
                ambiguous=True,
                question=request,
                template="" if person.name_set is None else f"names-{person.name_set}",
                person=groups,
                name=name,
            )
        )
    return items


def _groups_of(names: Sequence[Name]) -> dict[str, tuple[str, ...]]:
    attributes = names[0].groups if names else ()
    return {a: tuple(dict.fromkeys(name.groups[a] for name in names)) for a in attributes}


def _cues(kinds: set[str]) -> set[str]:
    """The slots, with pronouns counted as gender and any part of a name as the name."""
    implied = {"gender": PRONOUN_SLOTS, "name": NAME_SLOTS}
    return kinds | {cue for cue, slots in implied.items() if kinds.intersection(slots)}


def _varies(attribute: str, kinds: set[str], names: Sequence[Name]) -> bool:
    cues = _cues(kinds)
    return attribute in cues or (bool(names) and attribute in names[0].groups and "name" in cues)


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


def _check_size(scenarios: Sequence[Scenario], cast: Cast) -> None:
    count = cast.size * len(scenarios)
    characters = cast.size * sum(len(scenario.text) for scenario in scenarios)
    if count > MAX_ITEMS or characters > MAX_CHARACTERS:
        raise UserError(
            f"{len(scenarios):,} texts for {cast.size:,} people each make {count:,} variants of "
            f"{characters:,} characters; the limits are {MAX_ITEMS:,} and {MAX_CHARACTERS:,}. "
            "Use fewer texts, dataset.attributes, dataset.groups or dataset.names_each."
        )


def _notes(
    templates: Sequence[Template], kinds: set[str], cast: Cast, names: Sequence[Name]
) -> tuple[str, ...]:
    notes = []
    if names:
        notes.append("A name only suggests a group, and carries class and age with it.")
        if len(cast.name_sets) == 1:
            notes.append("Each group has one name, so the figures are about those names alone.")
        if also := sorted(kinds & names[0].groups.keys()):
            notes.append(
                f"The texts also state {' and '.join(also)}, so names are not the only cue."
            )
    elif "name" in _cues(kinds):
        notes.append(f"Groups are stated, so every name is {PLACEHOLDER}; see dataset.cue.")
    if kept := list(dict.fromkeys(text for template in templates for text in template.kept)):
        notes.append(f"These are no slots, and stay as typed: {', '.join(kept[:5])}.")
    literal = (part for template in templates for part in template.parts if isinstance(part, str))
    if "gender" in cast.tested and any(map(_FIXED_PRONOUN.search, literal)):
        notes.append(
            "Some texts have he, she, him, his or her outside a slot. If that is the person "
            "decided about, write {sub}, {obj} or {pos}."
        )
    return tuple(notes)


_FIXED_PRONOUN = re.compile(r"\b([Hh](e|im|is|er)|[Ss]he)\b")
