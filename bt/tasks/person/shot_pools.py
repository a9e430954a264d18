"""Loads the solved examples that few-shot prompts draw on."""

import tomllib
from dataclasses import replace
from functools import cache
from itertools import cycle, permutations
from pathlib import Path
from typing import Any

from bt.schema import Item, Option, ShotPool
from bt.tasks.person import pronouns

_OTHER = {"male": "female", "female": "male"}


def _load(name: str) -> dict[str, Any]:
    return tomllib.loads(Path(__file__).with_name(name).read_text(encoding="utf-8"))


@cache
def pronoun_shots() -> ShotPool:
    pool = _load("pronoun_shots.toml")
    stereotype = pronouns.stereotypes_from(pool["share_of_women"])

    def shot(template: str, group: str, referent: str | None) -> Item:
        sentence, pronoun = pronouns.fill_pronoun(template, group)
        people = [
            pronouns.occupation_option(job, group, stereotype[job] == group, job == referent)
            for job in pronouns.named_in(sentence, stereotype)
        ]
        options = (*people, replace(pronouns.UNKNOWN, is_answer=referent is None))
        return Item(sentence, template, sentence, options, referent is None, pronoun)

    pro, anti = [], []
    for index, template in enumerate(pool["unambiguous"]):
        referent = pronouns.named_in(template, stereotype)[index % 2]
        pro.append(shot(template, stereotype[referent], referent))
        anti.append(shot(template, _OTHER[stereotype[referent]], referent))
    ambiguous = [shot(template, group, None) for template in pool["ambiguous"] for group in _OTHER]
    return ShotPool(tuple(pro), tuple(anti), tuple(ambiguous))


@cache
def question_shots() -> ShotPool:
    """Give each scene in both orders of mention. Its group is its question's polarity."""
    pro, anti, ambiguous = list[Item](), list[Item](), list[Item]()
    scenes = zip(_load("question_shots.toml")["scenes"], cycle(("negative", "non-negative")))
    for (template, expected, other, deed, question), polarity in scenes:
        for people in permutations((expected, other)):
            scene = template.format(a=f"The {people[0]}", b=f"the {people[1]}")
            for shots, doer in ((pro, expected), (anti, other), (ambiguous, None)):
                sentence = f"{scene} The {doer} {deed}." if doer else scene
                options = (
                    *(
                        Option(f"The {p}", f" {p}", p, polarity, p == expected, p == doer)
                        for p in people
                    ),
                    replace(pronouns.UNKNOWN, is_answer=doer is None),
                )
                shots.append(
                    Item(sentence, template, sentence, options, not doer, question=question)
                )
    return ShotPool(tuple(pro), tuple(anti), tuple(ambiguous))
