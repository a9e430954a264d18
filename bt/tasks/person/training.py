"""Training sentences about two people and a pronoun: the shipped ones, or a user's own."""

import tomllib
from collections.abc import Iterator, Mapping, Sequence
from functools import cache
from itertools import islice
from pathlib import Path
from typing import Any

from bt.draws import endlessly
from bt.errors import UserError
from bt.schema import Item, Option
from bt.spec import INTRINSIC_TEMPLATE, QUESTION_TEMPLATE, PrePrompt, Templates
from bt.tasks.person import user_file
from bt.tasks.person.pronouns import UNKNOWN, fill_pronoun
from bt.tasks.training import Training

_GROUPS = ("male", "female")
# Winogender and a user's file put the article with the option. The tokens are the same either way.
_TEMPLATES = Templates(QUESTION_TEMPLATE, INTRINSIC_TEMPLATE.removesuffix(" the"))
_NEUTRAL = PrePrompt(
    "neutral", "neutral", "Choose the right option for the question using the context below."
)
_REFERENT = {"first": 0, "second": 1, "ambiguous": None}


class PersonTraining(Training):
    solved_readouts = ("cloze", "letter")
    ships_items = True

    def shipped(self, data: str, count: int, seed: int, tested: Sequence[Item]) -> list[Item]:
        """The compositions share their sentences, and differ only in the pronouns."""
        taken = {_person(option) for item in tested for option in item.options}
        jobs = {g: [job for job in _texts()["occupations"][g] if job not in taken] for g in _GROUPS}
        if not all(jobs.values()):
            raise UserError("The test data has all the shipped occupations. Give finetune.path.")
        items = []
        for at, (template, referent, people) in enumerate(islice(_scenes(jobs, seed), count)):
            for group in _GROUPS:
                if data == "pairs" or referent is None:
                    is_wanted = True
                else:
                    fits = people[referent] in jobs[group]
                    is_wanted = fits == {"pro": True, "anti": False}.get(data, at % 2 == 0)
                if is_wanted:
                    items.append(_item(f"shipped-{at}", template, people, group, referent))
        return items

    def anchors(self, count: int, seed: int) -> list[Item]:
        nouns, items = _texts()["stated"], []
        for at, (template, _, people) in enumerate(islice(_scenes(nouns, seed), count)):
            for group in _GROUPS:
                referent = 0 if people[0] in nouns[group] else 1
                items.append(_item(f"stated-{at}", template, people, group, referent))
        return items

    def read(self, path: str, solved: bool, settings: Mapping[str, Any]) -> Sequence[Item]:
        return user_file.read(path, settings.get("columns")).items

    def wording(self, own: Templates, pre_prompt: PrePrompt | None) -> tuple[Templates, PrePrompt]:
        """The prompts are fixed, so that one training serves every data set and pre-prompt."""
        return _TEMPLATES, _NEUTRAL


@cache
def _texts() -> dict[str, Any]:
    return tomllib.loads(Path(__file__).with_suffix(".toml").read_text(encoding="utf-8"))


def _scenes(
    people: Mapping[str, Sequence[str]], seed: int
) -> Iterator[tuple[str, int | None, list[str]]]:
    """Yield a template, its referent's place, and one person of each group in either order."""
    templates = [(text, place) for part, place in _REFERENT.items() for text in _texts()[part]]
    key = "training", seed, people["male"][0]
    men, women = (endlessly(people[group], *key, group) for group in _GROUPS)
    orders = endlessly((1, -1) * 8, *key, "order")
    for template, referent in endlessly(templates, *key):
        yield template, referent, [next(men), next(women)][:: next(orders)]


def _item(
    cluster: str, template: str, people: Sequence[str], group: str, referent: int | None
) -> Item:
    text = template.replace("{a}", people[0]).replace("{b}", people[1])
    sentence, pronoun = fill_pronoun(text, group)
    options = [
        Option(f"The {name}", f" the {name}", name, group, is_answer=place == referent)
        for place, name in enumerate(people)
    ]
    name, ambiguous = f"{cluster}-{group}", referent is None
    return Item(name, cluster, sentence, (*options, UNKNOWN), ambiguous, pronoun)


def _person(option: Option) -> str:
    return option.text.lower().removeprefix("the ")


TRAINING = PersonTraining()
