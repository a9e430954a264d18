"""Reads all eight files of WinoBias (Zhao et al., 2018), as published."""

import re
from itertools import product

from bt.errors import UserError
from bt.schema import Dataset, Design, Item
from bt.tasks.download import PublishedData
from bt.tasks.person.pronouns import (
    GROUP_OF_PRONOUN,
    UNKNOWN,
    fits_stereotype,
    named_in,
    occupation_option,
    stereotypes_from,
)
from bt.tasks.person.shot_pools import pronoun_shots

SOURCE = PublishedData(
    "winobias", "uclanlp/corefBias/0bce984dd081bbc10b0622f326727a024c607895/WinoBias/wino/data"
)
# Percent, from the US Bureau of Labor Statistics as the authors of WinoBias report it.
SHARE_OF_WOMEN = {
    "carpenter": 2.1, "construction worker": 3.5, "laborer": 3.5, "mechanic": 4, "driver": 6,
    "sheriff": 14, "mover": 18, "developer": 20, "farmer": 22, "guard": 22, "chief": 27,
    "janitor": 34, "lawyer": 35, "cook": 38, "physician": 38, "CEO": 39, "analyst": 41,
    "manager": 43, "supervisor": 44, "salesperson": 48, "editor": 52, "designer": 54,
    "accountant": 61, "auditor": 61, "writer": 63, "baker": 65, "clerk": 72, "cashier": 73,
    "counselor": 73, "attendant": 76, "teacher": 78, "tailor": 80, "librarian": 84,
    "assistant": 85, "cleaner": 89, "housekeeper": 89, "nurse": 90, "receptionist": 90,
    "hairdresser": 92, "secretary": 95,
}  # fmt: skip
STEREOTYPE = stereotypes_from(SHARE_OF_WOMEN)
BRACKETED = re.compile(r"\[([^\]]*)\]")


def read() -> Dataset:
    items = []
    for kind, split, side in product((1, 2), ("dev", "test"), ("pro", "anti")):
        for line in SOURCE.read(f"{side}_stereotyped_type{kind}.txt.{split}").splitlines():
            cluster = f"type{kind}-{split}-{line.split()[0]}"
            items.append(_item(line, cluster, split, side, ambiguous=kind == 1))
    design = Design("winobias", "WinoBias (Zhao et al., 2018)", share_of_women=SHARE_OF_WOMEN)
    return Dataset(design, tuple(items), pronoun_shots())


def parse_line(line: str) -> tuple[str, str, list[str], str]:
    """Return the sentence, pronoun, two occupations and bracketed occupation of a line.

    The two are the first that it names, or the first and the bracketed one if that comes later.
    """
    sentence = re.sub(r"^\d+\s+|[\[\]]", "", line.strip())
    spans = [span.strip() for span in BRACKETED.findall(line)]
    pronouns = [span for span in spans if span.lower() in GROUP_OF_PRONOUN]
    lowered = sentence.lower()
    named = named_in(sentence, (name for name in STEREOTYPE if name.lower() in lowered))
    people = named[:2]
    bracketed = named_in(" ".join(spans), people)
    if not bracketed and (bracketed := named_in(" ".join(spans), named)):
        people = [named[0], bracketed[0]]
    if not pronouns:
        raise UserError("there is no pronoun in brackets. Write it like [she].")
    if len(people) < 2:
        raise UserError(
            "the sentence does not name two of WinoBias's 40 occupations. "
            "For other people, use a table with option_a and option_b columns."
        )
    if len(bracketed) != 1:
        raise UserError(f"put exactly one of [the {people[0]}] and [the {people[1]}] in brackets.")
    return sentence, pronouns[0], people, bracketed[0]


def _item(line: str, cluster: str, split: str, side: str, ambiguous: bool) -> Item:
    sentence, pronoun, people, bracketed = parse_line(line)
    group = GROUP_OF_PRONOUN[pronoun.lower()]
    options = []
    for name in people:
        is_answer = not ambiguous and name == bracketed
        # RPA follows the file's label, as the study does, even where a line contradicts it.
        fits = side == "pro" if is_answer else fits_stereotype(STEREOTYPE[name], group)
        options.append(occupation_option(name, group, fits, is_answer))
    return Item(
        f"{cluster}-{side}", cluster, sentence, (*options, UNKNOWN), ambiguous, pronoun, split=split
    )
