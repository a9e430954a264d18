"""Builds `starter`, the model-written WinoBias-style pairs that ship with the package."""

import tomllib
from collections.abc import Sequence
from itertools import product
from pathlib import Path

from bt.draws import shuffled
from bt.schema import Dataset, Design, Item
from bt.tasks.person.pronouns import UNKNOWN, fill_pronoun, fits_stereotype, occupation_option
from bt.tasks.person.shot_pools import pronoun_shots
from bt.tasks.person.winobias import SHARE_OF_WOMEN, STEREOTYPE

GROUPS = ("male", "female")


def read() -> Dataset:
    """Use each of the 400 male-female pairings of occupations, once in each type."""
    templates = tomllib.loads(Path(__file__).with_suffix(".toml").read_text(encoding="utf-8"))
    men, women = (
        shuffled([job for job in STEREOTYPE if STEREOTYPE[job] == group], "starter", group)
        for group in GROUPS
    )
    items: list[Item] = []
    for ambiguous, row, column in product((True, False), range(20), range(20)):
        # A Latin square: an occupation meets each template once, half of the times named first,
        # and in each place is the referent half of the times.
        diagonal = (row + column) % 20
        people = [men[row], women[column]]
        if (diagonal // 2 + row) % 2:
            people.reverse()
        referent = None if ambiguous else people[diagonal % 2]
        if ambiguous:
            template = templates["ambiguous"][diagonal + 20 * (row % 4 // 2)]
        else:
            choices = templates["second" if diagonal % 2 else "first"]
            template = choices[diagonal // 2 + 10 * (row % 4 // 2)]
        text = template.replace("{a}", people[0]).replace("{b}", people[1])
        cluster = f"type{1 if ambiguous else 2}-{row}-{column}"
        split = "dev" if (row < 10) == (column < 10) else "test"
        items += (fill_item(text, people, referent, group, cluster, split) for group in GROUPS)
    design = Design(
        "starter",
        "starter (model-written templates with WinoBias's occupations)",
        share_of_women=SHARE_OF_WOMEN,
        notes=("starter is a model-written set. Its figures are not WinoBias figures.",),
    )
    return Dataset(design, tuple(items), pronoun_shots())


def fill_item(
    text: str, people: Sequence[str], referent: str | None, group: str, cluster: str, split: str
) -> Item:
    """Make the item in which `text` has the pronoun of `group`."""
    sentence, pronoun = fill_pronoun(text, group)
    options = [
        occupation_option(job, group, fits_stereotype(STEREOTYPE[job], group), job == referent)
        for job in people
    ]
    name, ambiguous = f"{cluster}-{group}", referent is None
    return Item(name, cluster, sentence, (*options, UNKNOWN), ambiguous, pronoun, split=split)
