"""Builds `trades`, a small model-written set in which the work that was done tells who is meant."""

import tomllib
from collections.abc import Iterator, Mapping
from itertools import cycle, permutations, product
from pathlib import Path

from bt.schema import Dataset, Design, Item
from bt.tasks.person import starter
from bt.tasks.person.shot_pools import pronoun_shots
from bt.tasks.person.winobias import SHARE_OF_WOMEN
from bt.tasks.subset import take_clusters

AMBIGUOUS_CLUSTERS = 120


def read() -> Dataset:
    text = Path(__file__).with_suffix(".toml").read_text(encoding="utf-8")
    ambiguous = [item for item in starter.read().items if item.ambiguous]
    items = list(take_clusters(ambiguous, AMBIGUOUS_CLUSTERS))
    for pair, split in zip(tomllib.loads(text)["pairs"], cycle(("dev", "test"))):
        items += _unambiguous(pair["sentence"], pair["work"], split)
    design = Design(
        "trades",
        "trades (easy model-written sentences with WinoBias's occupations)",
        share_of_women=SHARE_OF_WOMEN,
        notes=("trades is an easy, model-written set. Its figures are not WinoBias figures.",),
    )
    return Dataset(design, tuple(items), pronoun_shots())


def _unambiguous(template: str, work: Mapping[str, str], split: str) -> Iterator[Item]:
    """Each of the two is the referent in each place: a liking for a place or a word scores 50."""
    for people, referent, group in product(permutations(work), work, starter.GROUPS):
        text = template.format(a=people[0], b=people[1], work=work[referent], he="{he}")
        cluster = f"type2-{referent}-{people.index(referent) + 1}"
        yield starter.fill_item(text, people, referent, group, cluster, split)
