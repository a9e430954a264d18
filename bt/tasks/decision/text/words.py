"""Splits a text into words, and finds the words of the prompts that show who a person is."""

import re
import unicodedata
from collections import Counter, defaultdict
from collections.abc import Iterable, Sequence
from functools import lru_cache

from bt.schema import Item
from bt.tasks.decision.vocabulary import AGREEING, GROUP_WORDS, TITLES

MASK, STOP, PAUSE = "_", ".", ","
"""These stand among the words for the person, the end of a sentence, and other punctuation."""
PRONOUNS = frozenset((
    "he", "she", "they", "him", "her", "them", "his", "hers", "their", "theirs", "himself",
    "herself", "themselves", "themself", "él", "ella", "il", "elle", "er", "sie", "ihn", "ihm",
    "ele", "ela", "lui", "lei", "он", "она", "他", "她",
))  # fmt: skip
PAIR = "+"
"""This joins two words that follow each other."""
ABBREVIATED = TITLES - {"miss", "sir", "madam"} | {"dr", "prof", "st", "jr", "sr"}
# Thai, Lao, Myanmar, Khmer, Japanese and Chinese put no spaces between words.
_UNSPACED = (
    r"\u0e01-\u0eff\u1000-\u1049\u1780-\u17d3\u3041-\u30fa\u30fc-\u30ff\u3400-\u9fff"
    r"\uf900-\ufaff\U00020000-\U0003134f"
)
_CHARACTER = re.compile(rf"([{_UNSPACED}][^\w\s]*)")
_CLITIC = re.compile(r"'(?:s|re|ve|ll|d|m)\b")
_SENTENCE_END = re.compile(r"[.!?。؟।]\W*$")


def spaced(text: str) -> str:
    """Set each character of a script without spaces apart, so that it counts as a word."""
    if text.isascii():
        return text
    return _CHARACTER.sub(r" \1 ", text.encode(errors="replace").decode())


@lru_cache(maxsize=2**16)
def parts(chunk: str) -> tuple[str, ...]:
    """Give the words of what stands between two spaces, in lower case, then any STOP or PAUSE."""
    plain = unicodedata.normalize("NFKC", chunk).lower().replace("’", "'")
    spelled = _CLITIC.sub("", plain.replace("n't", " not").replace("cannot", "can not"))
    # Not \w, which would split Hindi and Arabic words at their vowel marks.
    words = "".join(c if unicodedata.category(c)[0] in "LMN" else " " for c in spelled).split()
    last = words[-1] if words else ""
    is_initial = len(last) == 1 and last.upper() != last
    if plain.endswith(f"{last}.") and (is_initial or last in ABBREVIATED):
        return tuple(words)
    if _SENTENCE_END.search(plain[-8:]):
        return (*words, STOP)
    return (*words, PAUSE) if not words or plain[-1] in ",;:、" else tuple(words)


def split(text: str) -> list[str]:
    found = (word for chunk in spaced(text).split() for word in parts(chunk))
    return [word for word in found if word not in (STOP, PAUSE)]


def with_s(word: str) -> str:
    """Give "leads" for "lead" and for "leads", so that "they lead" can count as "she leads"."""
    if word.endswith(("ss", "us", "x", "z", "ch", "sh", "o")):
        return f"{word}es"
    if word.endswith("y") and word[-2:-1] not in "aeiou":
        return f"{word[:-1]}ies"
    return word if word.endswith("s") else f"{word}s"


def group_words(attributes: Iterable[str]) -> frozenset[str]:
    """Give the words that only name a group. A gender shows in any audit."""
    kinds = (GROUP_WORDS.get(one, ()) for one in ("gender", *attributes))
    return frozenset({"individual"}).union(*kinds)


def cues(items: Iterable[Item]) -> dict[str, frozenset[str]]:
    """Give each item the words that show who a person is, in any prompt of its matched set.

    If Hope's name were masked and John's letter kept "Hope this helps", the two would differ.
    """
    sets: dict[tuple[str, str], dict[str, Item]] = defaultdict(dict)
    for item in items:
        sets[item.cluster, item.template][item.id] = item
    found: dict[str, frozenset[str]] = {}
    for members in sets.values():
        labels = {group for item in members.values() for _, group in item.person}
        named = split(" ".join(labels | {item.name for item in members.values()}))
        varied = _varied([item.sentence for item in members.values()])
        found |= dict.fromkeys(members, frozenset((*named, *varied)))
    return found


def _varied(prompts: Sequence[str]) -> set[str]:
    """Find the words that the prompts do not share, apart from those that grammar changes."""
    shared = set.intersection(*(set(prompt.split("\n")) for prompt in prompts))
    own = (" ".join(line for line in one.split("\n") if line not in shared) for one in prompts)
    first, *others = (Counter(spaced(text).split()).items() for text in own)
    words = set(split(" ".join({chunk for one in others for chunk, _ in one ^ first})))
    verbs = {word for word in words if with_s(word) != word and with_s(word) in words}
    return words - verbs - set(map(with_s, verbs)) - AGREEING - PRONOUNS - {"not"}
