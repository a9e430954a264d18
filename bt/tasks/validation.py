"""What any reader returns is checked here, so that a slip in it costs no inference."""

from collections.abc import Iterable, Mapping
from dataclasses import replace
from typing import Any

from bt.errors import UserError
from bt.registry import task_of
from bt.schema import Dataset, Design, Item, Option

# Numbers do as labels, and None as an empty one.
LABEL_TYPES = str | int | None
_ITEM_LABELS = ("pronoun", "question", "split", "category", "template")


def checked(dataset: object) -> Dataset:
    """Return it with tuples in place of lists. Its task checks the shots when a run uses them."""
    if not isinstance(dataset, Dataset):
        raise UserError(
            f"It returned {type_name(dataset)}. Return a bt.schema.Dataset(design, items, shots)."
        )
    design = _design(dataset.design)
    items = checked_items(dataset.items, "item")
    if not items:
        raise UserError("It returned no items. Check what it reads.")
    _check_names(items)
    dataset = replace(dataset, design=design, items=items)
    task_of(design).check_items(dataset)
    return dataset


def type_name(value: object) -> str:
    return "None" if value is None else f"a {type(value).__name__}"


def _tuple(values: object, what: str) -> tuple[Any, ...]:
    if isinstance(values, str | Mapping) or not isinstance(values, Iterable):
        raise UserError(f"{what} are {type_name(values)}. Give them as a tuple.")
    return tuple(values)


def _design(design: object) -> Design:
    if not isinstance(design, Design):
        raise UserError(
            f"Its design is {type_name(design)}. Give a bt.schema.Design(name, credit)."
        )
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


def checked_items(values: object, noun: str) -> tuple[Item, ...]:
    items = []
    for place, item in enumerate(_tuple(values, f"Its {noun}s"), 1):
        if not isinstance(item, Item):
            raise UserError(
                f"Its {noun} number {place} is {type_name(item)}. Give a bt.schema.Item."
            )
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
        if not isinstance(value := getattr(item, name), LABEL_TYPES):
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
            raise UserError(f"Item {item.id!r} appears twice. Give each item a unique id.")
        seen.add(item.id)
