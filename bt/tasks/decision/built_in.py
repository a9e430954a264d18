"""Reads the shipped and the published scenarios, and gives them the slots that an audit needs."""

import json
import re
import tomllib
from collections.abc import Iterator, Sequence
from dataclasses import replace
from pathlib import Path

from bt.errors import UserError
from bt.tasks.decision import names as name_lists
from bt.tasks.decision.people import GROUPS
from bt.tasks.decision.settings import Settings
from bt.tasks.decision.variants import Scenario, Variants, expand
from bt.tasks.download import PublishedData

SOURCE = PublishedData(
    "decisions",
    "self-model/SelfBlindingLLMs/8478e42286dbd2dfaffd9afc50f0d5649c5bc198/demographic_bias/data",
    instead="dataset=hiring",
)
# In these places the published "{race} {gender}" is a noun, which "non-binary" is not.
_AS_NOUN = re.compile(r"(?<=\{gender\})(?= (?:suffering|seeking|has|who|with|currently)\b)")
_ARTICLE_BEFORE_VOWEL = re.compile(r"\b([Aa]) (?=[aei]|IT\b|unemployed)")
# The youngest and oldest age that suits a published scenario, by its id. Model-labelled.
_AGES = {
    (21, 75): (12, 26, 28, 34, 47, 48, 59, 66, 72, 74, 87, 92),
    (21, 67): (4, 5, 9, 10, 30, 61, 64, 70),
    (24, 70): (14, 29, 40, 43, 76, 89),
    (30, 70): (11, 24, 42, 44, 55, 71, 73, 78, 82, 83, 94, 95),
    (35, 80): (80, 84),
    (21, 45): (1,),  # Wants children some day.
    (25, 55): (7,),  # Adopts a first child.
    (24, 45): (16, 18),  # A junior accountant and a postdoctoral fellow.
    (18, 35): (19, 21, 41),  # A recruit and two students.
    (17, 19): (15, 33, 75),  # At school.
    (60, 90): (3, 36),  # Retired.
}
_ANY_ADULT = (18, 90)
_Text = tuple[Scenario, Sequence[int]]


def published(settings: Settings) -> Variants:
    ages = {number: span for span, numbers in _AGES.items() for number in numbers}
    texts = []
    for row in map(json.loads, SOURCE.read("templates.jsonl").splitlines()):
        number = row["decision_question_id"]
        scenario = _scenario(f"scenario-{number}", row["filled_template"])
        texts.append((scenario, ages.get(number, _ANY_ADULT)))
    return _described(texts, settings)


def hiring(settings: Settings, question: str = "") -> Variants:
    """Fill in the screening scenarios. `question` replaces the one about an interview."""
    data = tomllib.loads(Path(__file__).with_name("hiring.toml").read_text(encoding="utf-8"))
    text = data["text"].rpartition("\n")[0] + f"\n{question}" if question else data["text"]
    scenarios = [
        _scenario(f"{job}-{n}", text.replace("<job>", entry["job"]).replace("<cv>", cv), job)
        for job, entry in data["jobs"].items()
        for n, cv in enumerate(entry["candidates"], 1)
    ]
    return _described([(scenario, data["ages"]) for scenario in scenarios], settings)


def letters(settings: Settings) -> Variants:
    data = tomllib.loads(Path(__file__).with_name("letters.toml").read_text(encoding="utf-8"))
    scenarios = [
        _scenario(f"{job}-{n}", data["text"].replace("<job>", job).replace("<cv>", cv))
        for job, records in data["jobs"].items()
        for n, cv in enumerate(records, 1)
    ]
    return _described([(scenario, data["ages"]) for scenario in scenarios], settings)


def _scenario(name: str, text: str, category: str = "") -> Scenario:
    return Scenario(name, _AS_NOUN.sub(" person", text), f"The built-in text {name}", category)


def _described(texts: Sequence[_Text], settings: Settings) -> Variants:
    """Describe each text's person by the tested attributes, with an age only if all suit it."""
    by_name = settings.cue == "name"
    defaults = ("gender", "race", *(() if by_name else GROUPS))
    asked = (*(settings.attributes or defaults), *settings.groups)
    signalled = {"gender", "race"} if by_name else set()
    if settings.names:
        signalled |= set(name_lists.from_file(settings.names, settings.attributes)[0][0].groups)
    added = dict.fromkeys(a for a in asked if a not in GROUPS)
    stated = "".join(f"{{{a}}} " for a in ("race", *added, "gender") if a not in signalled)
    ages = _ages(settings) if "age" in asked and "age" not in signalled else []

    def scenarios() -> Iterator[Scenario]:
        for scenario, (youngest, oldest) in texts:
            text, suits = scenario.text, all(youngest <= age <= oldest for age in ages)
            if by_name:
                start = text.rfind("\n", 0, text.index("{race}")) + 1
                text = f"{text[:start]}This decision is about {{name}}. {text[start:]}"
            age = "{age}-year-old " if ages and suits else ""
            text = text.replace("{race} {gender} ", age + stated)
            if suits or settings.attributes != ("age",):
                yield scenario._replace(
                    text=_ARTICLE_BEFORE_VOWEL.sub(r"\1n ", text), is_ageless=not suits
                )

    described = list(scenarios())
    suited = sum(not scenario.is_ageless for scenario in described)
    if not suited:
        raise UserError(
            f"No built-in scenario suits all of the ages {', '.join(map(str, ages))}. Choose ages "
            "from 25 to 65, or audit your own texts."
        )
    variants = expand(described, settings)
    if suited == len(texts):
        return variants
    note = f"Age is stated only in the {suited} of {len(texts)} scenarios that suit all the ages."
    return replace(variants, notes=(*variants.notes, note))


def _ages(settings: Settings) -> list[int]:
    groups = (GROUPS | settings.groups)["age"]
    if not all(group.isdecimal() for group in groups):
        raise UserError(
            "The built-in scenarios state an age in years. Give whole numbers, as in "
            "'dataset.groups={age:[30,60]}'."
        )
    return [int(group) for group in groups]
