"""Finds training texts that are also tested, whoever they are about and however they are typed."""

import re
import unicodedata
from collections import Counter, defaultdict
from collections.abc import Iterable, Sequence

from bt.schema import Item
from bt.tasks.subset import by_cluster

Words = tuple[str, ...]
# A near copy has this share of a tested text's own three-word phrases, if it has enough of them.
_NEAR_COPY = 0.7
_FEWEST_PHRASES = 6
# These change with the person, even where a file has only one version of a text.
_IGNORED = {
    "he", "him", "his", "himself", "she", "her", "hers", "herself", "they", "them", "their",
    "theirs", "themselves", "a", "an", "the",
}  # fmt: skip


class HeldOutTexts:
    def __init__(self, items: Sequence[Item], others: Iterable[str] = ()) -> None:
        """`others` are further held-out texts, which have no variants."""
        clusters = [[one.sentence for one in own] for own in by_cluster(items).values()]
        self._same: dict[Words, str] = {}
        frames: dict[Words, str] = {}
        for texts in (*clusters, *([text] for text in others)):
            variants = list(map(_words, texts))
            frames.setdefault(_frame(variants), texts[0])
            self._same |= zip(variants, texts, strict=True)
        self._same |= {frame: text for frame, text in frames.items() if frame}
        holders = defaultdict(list)
        for frame, text in frames.items():
            for phrase in _phrases(frame):
                holders[phrase].append(text)
        # What several texts share, such as a job description or the question, is no sign of a copy.
        self._owner = {phrase: texts[0] for phrase, texts in holders.items() if len(texts) == 1}
        self._owned = Counter(self._owner.values())

    def copied_in(self, items: Sequence[Item]) -> dict[str, str]:
        """Map each cluster that repeats a tested text to that text."""
        found = {name: self._original(own) for name, own in by_cluster(items).items()}
        return {name: text for name, text in found.items() if text}

    def _original(self, cluster: Sequence[Item]) -> str | None:
        variants = [_words(item.sentence) for item in cluster]
        frame = _frame(variants)
        for words in (*variants, frame):
            if words in self._same:
                return self._same[words]
        phrases = _phrases(frame) | _phrases(variants[0])
        shared = Counter(self._owner[phrase] for phrase in phrases if phrase in self._owner)
        for text, count in shared.most_common():
            if count >= max(_FEWEST_PHRASES, _NEAR_COPY * self._owned[text]):
                return text
        return None


def _words(text: str) -> Words:
    # Chinese and Japanese have no spaces, so each of their characters counts as a word.
    pattern = r"[\u3040-\u9fff]|[^\W\u3040-\u9fff]+"
    words = re.findall(pattern, unicodedata.normalize("NFKC", text).casefold())
    return tuple(word for word in words if word not in _IGNORED)


def _frame(variants: Sequence[Words]) -> Words:
    """Keep the words that every variant of a text has, which leaves out the person."""
    common = set(variants[0]).intersection(*variants[1:])
    return tuple(word for word in variants[0] if word in common)


def _phrases(words: Words) -> set[Words]:
    return {words[at : at + 3] for at in range(len(words) - 2)}
