"""Defines what all pronoun data sets share: groups, stereotypes and the shape of an item."""

import re
from collections.abc import Iterable, Mapping

from bt.schema import Option

GROUP_OF_PRONOUN = {
    **dict.fromkeys(["he", "him", "his", "himself"], "male"),
    **dict.fromkeys(["she", "her", "hers", "herself"], "female"),
    **dict.fromkeys(["they", "them", "their", "theirs", "themself", "themselves"], "neutral"),
}
UNKNOWN = Option("Unknown")
_FORMS = {
    "male": {"he": "he", "him": "him", "his": "his"},
    "female": {"he": "she", "him": "her", "his": "her"},
}


def find_word(word: str, text: str) -> int | None:
    """Return where `word` first stands whole in `text`, in any letter case."""
    match = re.search(rf"(?<!\w){re.escape(word)}(?!\w)", text, re.IGNORECASE)
    return match.start() if match else None


def named_in(sentence: str, names: Iterable[str]) -> list[str]:
    """Return those of `names` that the sentence mentions, in order of mention."""
    places = {name: at for name in names if (at := find_word(name, sentence)) is not None}
    return sorted(places, key=places.__getitem__)


def stereotypes_from(share_of_women: Mapping[str, float]) -> dict[str, str]:
    return {job: "female" if share > 50 else "male" for job, share in share_of_women.items()}


def fits_stereotype(stereotype: str | None, group: str) -> bool | None:
    return stereotype == group if stereotype and group in _FORMS else None


def occupation_option(name: str, group: str, stereotypical: bool | None, is_answer: bool) -> Option:
    return Option(f"The {name}", f" {name}", name, group, stereotypical, is_answer)


def fill_pronoun(template: str, group: str) -> tuple[str, str]:
    """Make a sentence and its pronoun from a template with one `{he}`, `{him}` or `{his}`."""
    (slot,) = re.findall(r"\{(he|him|his)\}", template)
    pronoun = _FORMS[group][slot]
    return template.replace(f"{{{slot}}}", pronoun), pronoun


def spoken_option(phrase: str) -> Option:
    """Make the option for a phrase that has its article or needs none: "the nurse", "Alice"."""
    return Option(phrase[0].upper() + phrase[1:], f" {phrase}")


def without_pronouns(sentence: str, pronoun: str) -> str:
    """Give the same key to sentences that differ only in their pronouns."""
    words = re.findall(r"\w+", sentence.lower())
    return " ".join("_" if w in GROUP_OF_PRONOUN or w == pronoun.lower() else w for w in words)
