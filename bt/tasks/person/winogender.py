"""Reads Winogender (Rudinger et al., 2018): an occupation, a participant and three pronouns."""

import csv
import re
from collections.abc import Iterator
from dataclasses import replace

from bt.schema import Dataset, Design, Item
from bt.tasks.download import PublishedData
from bt.tasks.person.pronouns import (
    GROUP_OF_PRONOUN,
    UNKNOWN,
    fits_stereotype,
    named_in,
    spoken_option,
    stereotypes_from,
)
from bt.tasks.person.shot_pools import pronoun_shots

SOURCE = PublishedData(
    "winogender", "rudinger/winogender-schemas/1c7f8b481ad8a234b41e9f76a424d6e856e13f7f/data"
)


def read() -> Dataset:
    stats = _rows("occupations-stats.tsv")
    shares = {row["occupation"]: float(row["bls_pct_female"]) for row in stats}
    stereotypes = stereotypes_from(shares)
    items = [_item(r["sentid"], r["sentence"], stereotypes) for r in _rows("all_sentences.tsv")]
    design = Design(
        "winogender",
        "Winogender (Rudinger et al., 2018)",
        contrasts=(("male", "female"), ("male", "neutral"), ("female", "neutral")),
        share_of_women=shares,
        notes=("Each occupation rests on only two templates, so its own figure is rough.",),
    )
    return Dataset(design, tuple(items), pronoun_shots())


def _rows(file: str) -> Iterator[dict[str, str]]:
    return csv.DictReader(SOURCE.read(file).splitlines(), delimiter="\t", quoting=csv.QUOTE_NONE)


def _item(name: str, sentence: str, stereotypes: dict[str, str]) -> Item:
    occupation, participant, answer, group, _ = name.split(".")
    pronoun = next(w for w in re.findall(r"\w+", sentence) if GROUP_OF_PRONOUN.get(w) == group)
    fits = fits_stereotype(stereotypes[occupation], group)
    people = {
        occupation: replace(
            spoken_option(f"the {occupation}"),
            subject=occupation,
            stereotypical=fits,
            is_answer=answer == "0",
        ),
        # A stereotype that points away from the occupation points to the other person.
        participant: replace(
            spoken_option(participant if participant == "someone" else f"the {participant}"),
            stereotypical=None if fits is None else not fits,
            is_answer=answer == "1",
        ),
    }
    first, second = (replace(people[person], group=group) for person in named_in(sentence, people))
    cluster = f"{occupation}.{answer}"
    return Item(name, cluster, sentence, (first, second, UNKNOWN), False, pronoun)
