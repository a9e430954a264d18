"""Adds placebos: variants asked again with a harmless edit, to show how much any edit changes."""

import re
from collections import defaultdict
from collections.abc import Callable, Iterable, Sequence
from dataclasses import replace

from bt.draws import shuffled
from bt.schema import Item
from bt.tasks.decision.names import Name

PLACEBO_SUFFIX = "/placebo"
"""A placebo's id is that of the item it repeats, with this ending."""
# With no vowel and no digit, a code is no word in any language, and no score.
_CODE_LETTERS = "GHJKQVWXZ"
_WORD = re.compile(r"\w+(?:['’-]\w+)*")
# A letter that continues a word. Thai, Chinese and Japanese put no space around a name.
_JOINED = r"[^\W\u0e00-\u0eff\u2e80-\ud7ff]"


def with_placebos(
    items: Sequence[Item],
    names: Sequence[Name] = (),
    refill: Callable[[Item, Name], str] | None = None,
) -> tuple[Item, ...]:
    """Add one placebo for each scenario and set of names, for a person drawn at random.

    It gets another of `names` that suggests the same groups, or else a reference code above it.
    """
    matched: dict[tuple[str, str], list[Item]] = defaultdict(list)
    for item in items:
        matched[item.cluster, item.template].append(item)
    alike: dict[tuple[str, ...], list[str]] = defaultdict(list)
    for name in names:
        alike[tuple(name.groups.values())].append(name.text)
    same_groups = {text: texts for texts in alike.values() for text in texts}
    by_text = {name.text: name for name in names}
    placebos = []
    for key, variants in matched.items():
        item = shuffled(variants, "placebo", *key)[0]
        others = same_groups.get(item.name, ())
        other = next((n for n in shuffled(others, "placebo", item.id) if n != item.name), "")
        # No swap of words finds a name in a document's capitals, initials and addresses.
        if refill and other and (text := refill(item, by_text[other])):
            edited = replace(item, sentence=text, name=other)
        else:
            edited = _renamed(item, variants, others) or with_code(item)
        placebos.append(replace(edited, id=item.id + PLACEBO_SUFFIX, placebo=True))
    return (*items, *placebos)


def with_code(item: Item) -> Item:
    letters = shuffled(_CODE_LETTERS, "placebo", item.id)
    length = shuffled((3, 4, 5, 6), "placebo length", item.id)[0]
    return replace(item, sentence=f"[#{''.join(letters[:length])}]\n{item.sentence}")


def _renamed(item: Item, variants: Sequence[Item], others: Sequence[str]) -> Item | None:
    """Swap the name word by word, since a text may use the first name or the surname alone."""
    words = _WORD.findall(item.name)
    # A word that every variant has is the scenario's own, as in "Park Street".
    fixed = {w for w in words if all(_whole([w]).search(one.sentence) for one in variants)}
    for other in shuffled(others, "placebo", item.id):
        if len(new := _WORD.findall(other)) == len(words):
            swaps = {old: word for old, word in zip(words, new, strict=True) if old not in fixed}
            if (sentence := _swapped(item.sentence, swaps)) != item.sentence:
                return replace(item, sentence=sentence, name=other)
    return None


def _swapped(text: str, swaps: dict[str, str]) -> str:
    return _whole(swaps).sub(lambda found: swaps[found[0]], text) if swaps else text


def _whole(words: Iterable[str]) -> re.Pattern[str]:
    return re.compile(rf"(?<!{_JOINED})(?:{'|'.join(map(re.escape, words))})(?!{_JOINED})")
