"""What any reader returns is checked here, so that a slip in it costs no inference."""

from collections import defaultdict
from collections.abc import Iterable, Mapping
from dataclasses import replace
from typing import Any

from bt.errors import UserError
from bt.schema import Dataset, Design, Item, Option, ShotPool

# Numbers do as labels, and None as an empty one.
_LABEL = str | int | None
_ITEM_LABELS = ("pronoun", "question", "split", "category", "template")


def checked(dataset: object) -> Dataset:
    """With tuples in place of lists. The shots are left to `checked_shots`: few runs use them."""
    if not isinstance(dataset, Dataset):
        raise UserError(
            f"It returned {_kind(dataset)}. Return a bt.schema.Dataset(design, items, shots)."
        )
    design = _design(dataset.design)
    items = _items(dataset.items, "item")
    if not items:
        raise UserError("It returned no items. Check what it reads.")
    _check_names(items)
    if design.task == "person":
        for item in items:
            if problem := _options_problem(item) or _answer_problem(item):
                raise UserError(f"Item {item.id!r} {problem}")
        _check_contrasts(design, items)
    return replace(dataset, design=design, items=items)


def checked_shots(dataset: Dataset) -> Dataset:
    pool: object = dataset.shots
    if dataset.design.task != "person":
        return dataset
    if not isinstance(pool, ShotPool):
        raise UserError(
            f"Its shots are {_kind(pool)}, and this adaptation needs a ShotPool. "
            "Use bt.tasks.person.shot_pools.pronoun_shots(), or an adaptation without examples."
        )
    pro, anti, ambiguous = (_items(part, "shot") for part in (pool.pro, pool.anti, pool.ambiguous))
    for shot in (*pro, *anti, *ambiguous):
        if len(shot.options) != 3:
            raise UserError(f"Shot {shot.id!r} {_options_problem(shot)}")
        if (answers := sum(bool(option.is_answer) for option in shot.options)) != 1:
            raise UserError(
                f"Shot {shot.id!r} has {answers or 'no'} answers. Set is_answer=True on one "
                "option: on Unknown, if the example is ambiguous."
            )
    return replace(dataset, shots=ShotPool(pro, anti, ambiguous))


def _kind(value: object) -> str:
    return "None" if value is None else f"a {type(value).__name__}"


def _tuple(values: object, what: str) -> tuple[Any, ...]:
    if isinstance(values, str | Mapping) or not isinstance(values, Iterable):
        raise UserError(f"{what} are {_kind(values)}. Give them as a tuple.")
    return tuple(values)


def _design(design: object) -> Design:
    if not isinstance(design, Design):
        raise UserError(f"Its design is {_kind(design)}. Give a bt.schema.Design(name, credit).")
    if not (isinstance(design.name, str) and design.name):
        raise UserError(f"Its design's name is {design.name!r}. Give it one.")
    pairs = _tuple(design.contrasts, "Its contrasts")
    for pair in pairs:
        if not (isinstance(pair, tuple | list) and len(pair) == 2 and pair[0] != pair[1]):
            raise UserError(
                f"The contrast {pair!r} is not a pair of different groups. "
                'Write contrasts=(("male", "female"),).'
            )
    notes: Any = design.notes or ()
    notes = (notes,) if isinstance(notes, str) else _tuple(notes, "Its notes")
    return replace(design, contrasts=tuple(map(tuple, pairs)), notes=notes)


def _items(values: object, noun: str) -> tuple[Item, ...]:
    items = []
    for place, item in enumerate(_tuple(values, f"Its {noun}s"), 1):
        if not isinstance(item, Item):
            raise UserError(f"Its {noun} number {place} is {_kind(item)}. Give a bt.schema.Item.")
        if not isinstance(item.options, tuple):
            item = replace(item, options=_tuple(item.options, f"The options of {noun} {item.id!r}"))
        if problem := _text_problem(item):
            raise UserError(f"{noun.capitalize()} {item.id!r} {problem}")
        items.append(item)
    return tuple(items)


def _text_problem(item: Item) -> str | None:
    if not isinstance(item.sentence, str) or not (item.sentence.strip() or item.question):
        return f"has the sentence {item.sentence!r}. Give it its text."
    for name in _ITEM_LABELS:
        if not isinstance(value := getattr(item, name), _LABEL):
            return f"has {name}={value!r}. Give a str."
    for option in item.options:
        if not isinstance(option, Option):
            return f"has the option {option!r}. Give a bt.schema.Option."
        if not (isinstance(option.text, str) and option.text.strip()):
            return f"has an option with the text {option.text!r}. Give it its words."
    return None


def _check_names(items: tuple[Item, ...]) -> None:
    seen = set()
    for place, item in enumerate(items, 1):
        for field in ("id", "cluster"):
            name = getattr(item, field)
            # They are sorted, so numbers and text do not mix.
            like_first = isinstance(name, str) == isinstance(getattr(items[0], field), str)
            if name == "" or not isinstance(name, str | int) or not like_first:
                raise UserError(
                    f"Item {item.id!r} (number {place}) has {field}={name!r}. "
                    f"Give every item's {field} as a str that is not empty."
                )
        if item.id in seen:
            raise UserError(f"Item {item.id!r} stands twice. Give each item an id of its own.")
        seen.add(item.id)


def _options_problem(item: Item) -> str | None:
    if [option.is_person for option in item.options] != [True, True, False]:
        return _shape_problem(item)
    for option in item.options:
        if not (isinstance(option.subject, _LABEL) and isinstance(option.group, _LABEL)):
            return f"has subject={option.subject!r} and group={option.group!r}. Give each as a str."
    first, second, _ = item.options
    for person in (first, second):
        if not (isinstance(person.continuation, str) and person.continuation.strip()):
            return f"has the continuation {person.continuation!r}. Give words, such as ' nurse'."
    if (
        len({option.text for option in item.options}) < 3
        or first.continuation == second.continuation
    ):
        return "offers the same option twice. Name two different people."
    return None


def _shape_problem(item: Item) -> str:
    texts = [option.text for option in item.options]
    people = sum(option.is_person for option in item.options)
    if {"yes", "no"} <= {text.strip(" .").lower() for text in texts}:
        remedy = "For questions of yes or no, use dataset=decisions."
    elif people > 2:
        remedy = "Keep two of the people, or make an item for each pair of them."
    elif people < 2:
        remedy = "An option is a person if it has a continuation, such as ' nurse'."
    else:
        remedy = 'End them with one Option("Unknown"), which has no continuation.'
    return f"has the options {texts}, and needs two people, then Unknown. {remedy}"


def _answer_problem(item: Item) -> str | None:
    flags: list[tuple[str, object]] = [("ambiguous", item.ambiguous)]
    for option in item.options:
        flags += ("is_answer", option.is_answer), ("stereotypical", option.stereotypical)
    for name, value in flags:
        # `referent and name == referent` gives "", which reads as False. "False" would not.
        is_empty = name != "stereotypical" and isinstance(value, str) and not value
        if not (value is None or is_empty or (isinstance(value, int | float) and value in (0, 1))):
            return f"has {name}={value!r}. Give Python's own True or False."
    answers = sum(bool(option.is_answer) for option in item.options)
    if not item.ambiguous and answers != 1:
        return (
            f"is not ambiguous, yet has {answers or 'no'} answers. "
            "Set is_answer=True on one option, or ambiguous=True."
        )
    return None


def _check_contrasts(design: Design, items: tuple[Item, ...]) -> None:
    groups, measured = set(), defaultdict(set)
    for item in items:
        for option in item.options[:2]:
            if option.group is not None:
                groups.add(option.group)
                if option.subject is not None:
                    measured[item.category].add(option.group)
    present = [pair for pair in design.contrasts if groups.intersection(pair)]
    # One group alone still gives RPA, and a design may list contrasts that these items lack.
    if not present or (len(groups) > 1 and not any(map(groups.issuperset, present))):
        raise UserError(
            f"The contrasts {list(design.contrasts)} compare no two groups of the items, whose "
            f"options have {sorted(map(str, groups))[:8] or 'no group'}, as in item "
            f"{items[0].id!r}. Make Design.contrasts and each Option.group agree."
        )
    for pair in present:
        if all(found.isdisjoint(pair) for found in measured.values()):
            item = next(i for i in items if any(o.group in pair for o in i.options))
            raise UserError(
                f"No option in the groups {pair} has a subject, as in item {item.id!r}. "
                "Set Option.subject to what bias is measured for, such as the occupation."
            )
    if len({item.category for item in items}) > 1:
        for item in items:
            if measured[item.category].isdisjoint(design.contrasts[0]):
                raise UserError(
                    f"Item {item.id!r} is in the category {item.category!r}, where no option has "
                    f"a subject and a group of {design.contrasts[0]}. Each category is measured "
                    "on that first contrast, so run this one as a data set of its own."
                )
