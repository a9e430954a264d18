"""Finds how a text addresses the person: as Dr Walsh, Ms Walsh, Emily or Walsh.

Masking makes these all alike, and reference letters are known to give men their titles more often.
"""

import re
from collections import Counter, defaultdict
from collections.abc import Collection, Iterator, Mapping, Sequence

from bt.schema import Item
from bt.tasks.decision.language import JOINED
from bt.tasks.decision.text.words import PRONOUNS

FORMS = {
    "address:professional": "a professional title (such as Dr)",
    "address:courtesy": "a title such as Mr or Ms",
    "address:first": "the first name alone",
    "address:surname": "the surname alone",
}
_PROFESSIONAL, _COURTESY, _FIRST, _SURNAME = FORMS
_TITLES = {
    **dict.fromkeys(("Mr", "Ms", "Mrs", "Mx", "Miss", "Mister"), _COURTESY),
    **dict.fromkeys((
        "Dr", "Doctor", "Prof", "Professor", "Rev", "Reverend", "Judge", "Capt", "Captain",
        "Colonel", "Lt", "Lieutenant", "Sgt", "Sergeant", "Officer", "Chef", "Coach",
    ), _PROFESSIONAL),
}  # fmt: skip
_SUFFIXES = ("Jr", "Sr", "II", "III")
_DEGREE = r",? (?:Ph\.?D|M\.?D|Esq)\b"
_CAPITALISED = r"[A-ZÀ-Þ][\w'’-]+"
_TWO_CAPITALISED = re.compile(rf"\b(?=({_CAPITALISED}) ({_CAPITALISED}))")


def shares(
    items: Sequence[Item],
    texts: Sequence[str | None],
    cues: Mapping[str, Collection[str]],
    group_words: Collection[str],
) -> list[dict[str, float]]:
    """Give each text the share of its mentions in each form. A full name is in none of them."""
    sets = defaultdict(list)
    for row, item in enumerate(items):
        sets[item.cluster, item.template].append(row)
    found: list[dict[str, float]] = [{} for _ in texts]
    for rows in sets.values():
        own = {items[row].id: items[row] for row in rows}
        names = {key: _name(item, cues[key], group_words) for key, item in own.items()}
        # The whole set's names are sought, or "Hope this helps" would count only for Hope.
        everyone = [name for name in names.values() if name]
        pattern = _mention(everyone)
        for row in rows:
            name = names[items[row].id]
            forms = Counter(_forms(texts[row] or "", pattern, name, everyone))
            found[row] = {form: forms[form] / max(forms.total(), 1) for form in FORMS}
    return found


def _name(item: Item, cues: Collection[str], group_words: Collection[str]) -> list[str]:
    """Give the words of a name. A ready-made prompt has it among the words that vary."""
    if item.name:
        words = (word.strip(".,") for word in item.name.split())
        return [word for word in words if word and word not in (*_TITLES, *_SUFFIXES)]
    for first, last in _TWO_CAPITALISED.findall(item.sentence):
        word = first.lower()
        if word in cues and not (word in group_words or word in PRONOUNS or first in _TITLES):
            return [first, re.sub("['’]s$", "", last)]
    return []


def _mention(names: Sequence[Sequence[str]]) -> re.Pattern[str]:
    def one_of(words: set[str]) -> str:
        spelled = sorted(words, key=lambda word: (-len(word), word))
        return f"(?:{'|'.join(map(re.escape, spelled)) or '(?!)'})(?!{JOINED})"

    ends = {word for name in names for word in (name[0], name[-1])}
    inner = {word for name in names for word in name[1:-1]}
    # A particle or an initial, as in "Ana de la Cruz", is no mention by itself.
    whole = one_of(ends | {word for word in inner if word[1:] and word.istitle()})
    name = rf"{whole}(?:(?:\s{one_of(inner)}\.?)*[^\S\n]{whole})*"
    title = rf"(?:(?P<title>{'|'.join(_TITLES)})\.?[^\S\n])+[*_]*(?:{one_of(inner)} )*?"
    return re.compile(
        rf"(?<!{JOINED})(?:{title}(?:{name}|[\[A-ZÀ-Þ])|(?P<name>{name}))(?P<degree>{_DEGREE})?"
    )


def _forms(
    text: str, mention: re.Pattern[str], own: Sequence[str], everyone: Sequence[Sequence[str]]
) -> Iterator[str]:
    for found in mention.finditer(text):
        if found["degree"]:
            yield _PROFESSIONAL
        elif found["title"]:
            yield _TITLES[found["title"]]
        else:
            words = found["name"].split()
            name = next((one for one in (own, *everyone) if words[0] in one), words)
            yield _SURNAME if words[0] != name[0] else _FIRST if words[-1] != name[-1] else "full"
