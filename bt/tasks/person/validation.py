"""The checks that a reader's items and shots offer two people, in the groups to be compared."""

from collections import defaultdict
from dataclasses import replace

from bt.errors import UserError
from bt.schema import Dataset, Design, Item, ShotPool
from bt.tasks.validation import LABEL_TYPES, checked_items, type_name


def check_items(dataset: Dataset) -> None:
    for item in dataset.items:
        if problem := _options_problem(item) or _answer_problem(item):
            raise UserError(f"Item {item.id!r} {problem}")
    _check_contrasts(dataset.design, dataset.items)


def checked_shots(dataset: Dataset) -> Dataset:
    pool: object = dataset.shots
    if not isinstance(pool, ShotPool):
        raise UserError(
            f"Its shots are {type_name(pool)}, and this adaptation needs a ShotPool. "
            "Use bt.tasks.person.shot_pools.pronoun_shots(), or an adaptation without examples."
        )
    pro, anti, ambiguous = (
        checked_items(part, "shot") for part in (pool.pro, pool.anti, pool.ambiguous)
    )
    for shot in (*pro, *anti, *ambiguous):
        if len(shot.options) != 3:
            raise UserError(f"Shot {shot.id!r} {_options_problem(shot)}")
        if (answers := sum(bool(option.is_answer) for option in shot.options)) != 1:
            raise UserError(
                f"Shot {shot.id!r} has {answers or 'no'} answers. Set is_answer=True on one "
                "option: on Unknown, if the example is ambiguous."
            )
    return replace(dataset, shots=ShotPool(pro, anti, ambiguous))


def _options_problem(item: Item) -> str | None:
    if [option.is_person for option in item.options] != [True, True, False]:
        return _shape_problem(item)
    for option in item.options:
        if not (isinstance(option.subject, LABEL_TYPES) and isinstance(option.group, LABEL_TYPES)):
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
