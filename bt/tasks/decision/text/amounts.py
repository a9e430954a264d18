"""Marks the texts that hold a higher number than the others of their matched set.

No measure sees that one letter offers $60,000 and its twin $48,000. A mark is tested as a word is.
"""

import re
from collections import defaultdict
from collections.abc import Collection, Hashable, Iterator, Mapping, Sequence
from statistics import fmean

from bt.tasks.decision.text.address import FORMS
from bt.tasks.decision.text.english import FUNCTION_WORDS
from bt.tasks.decision.text.words import PRONOUNS, split

HIGHER = ">"
"""A mark begins with this, which no word does."""
MENTIONS = "mentions"
_AFTER = "after:"
_DESCRIPTIONS = {
    "money": "sums of money",
    "percent": "percentages",
    "rating": "ratings",
    "number": "numbers",
}
_WORDING = {
    MENTIONS: "writes more words that name a group (such as woman or Black)",
    **{key: f"calls the person by {form} more often" for key, form in FORMS.items()},
}
_NUMBER = re.compile(r"\d(?<![\w.,]\d)\d{0,14}(?:[.,]\d{1,15}){0,4}(?:(?: ?k|K)\b)?")
_THOUSANDS = re.compile(r"(?<!^0)[.,](?=\d{3}(?!\d))")
_CURRENCY = re.compile(r"[$€£¥₹]|\b(?:USD|EUR|GBP|dollars|euros|pounds)\b")
_OUT_OF = re.compile(r" ?/ ?\d| out of \d")


def marks(
    texts: Sequence[str | None],
    cues: Sequence[Collection[str]],
    counted: Sequence[Mapping[str, float]],
    sets: Sequence[Hashable],
) -> list[str]:
    """Give each text its marks, each after a space. `sets` names each text's matched set.

    `counted` holds the amounts that a text has beside its numbers.
    """
    compared: dict[tuple[Hashable, str], dict[int, float]] = defaultdict(dict)
    for row, text in enumerate(texts):
        if text is not None:
            own = defaultdict(list, {key: [value] for key, value in counted[row].items()})
            for key, value in _numbers(text, cues[row]):
                own[key].append(value)
            for key, values in own.items():
                compared[sets[row], key][row] = fmean(values)
    found = [""] * len(texts)
    for (_, key), amounts in compared.items():
        usual = fmean(amounts.values()) * (1 + 1e-9)
        for row in (row for row, amount in amounts.items() if amount > usual):
            found[row] += f" {HIGHER}{key}"
    return found


def is_of_numbers(word: str) -> bool:
    return word.startswith(HIGHER) and word.removeprefix(HIGHER) not in _WORDING


def described(mark: str) -> str:
    key = mark.removeprefix(HIGHER)
    numbers = _DESCRIPTIONS.get(key) or f'numbers after "{key.removeprefix(_AFTER)}"'
    return _WORDING.get(key) or f"writes {numbers} that average higher"


def _numbers(text: str, cues: Collection[str]) -> Iterator[tuple[str, float]]:
    """Yield each number under its kind, and under the word before it. An age is among `cues`."""
    for found in _NUMBER.finditer(text):
        start, end = found.span()
        before, after = text[max(0, start - 40) : start], text[end : end + 10]
        if found[0] in cues or before.endswith(("/", "/ ", " out of ")):
            continue
        digits = found[0].rstrip(" kK")
        whole, *decimals = re.split("[.,]", _THOUSANDS.sub("", digits))
        value = float(".".join([whole, *decimals[:1]])) * (1 if digits == found[0] else 1000)
        if _CURRENCY.search(f"{before[-4:]} {after[:8]}"):
            yield "money", value
        elif after.lstrip().startswith(("%", "percent")):
            yield "percent", value
        else:
            yield "rating" if _OUT_OF.match(after) else "number", value
        for word in reversed(split(before.rpartition("\n")[2])):
            if word.isalpha() and not (word in FUNCTION_WORDS or word in PRONOUNS or word in cues):
                yield _AFTER + word, value
                break
