"""What can be read from English text alone: sentiment, and which words carry no content.

Sentiment is VADER's (Hutto and Gilbert, 2014). The other word lists here are model-written.
"""

import re
from functools import cache, lru_cache

import numpy as np
import pandas as pd
from vaderSentiment import vaderSentiment as vader

from bt.stats.arrays import Array
from bt.tasks.decision.language import is_english
from bt.tasks.decision.text.masking import STOP_ID, Words
from bt.tasks.decision.text.words import MASK, with_s

_OURS = """the and with that this these those are were be been being have does did not would can
could should you your our it its who which from or but if any all than then there about into"""
# These are as common in some other language.
_SHARED = "a i in on an me am so no as do is of was we to for at by my has had will also s ca wo"
FUNCTION_WORDS = frozenset(f"{_OURS} {_SHARED}".split())
LEAST_ENGLISH = 0.08
"""A text is English if `count_english` finds at least this share of its words, or else unless it
`is_foreign`."""
_PHRASE_END = re.compile(r"\n|[,;.] ")
_STEERING = frozenset((*vader.NEGATE, *vader.BOOSTER_DICT, "no", "least", "at", "or", "this", "of"))
_CONTEXT = 3
_ALPHA = 15  # VADER's own constant, which puts a sentence's sum between −1 and 1.


@cache
def _analyzer() -> vader.SentimentIntensityAnalyzer:
    return vader.SentimentIntensityAnalyzer()


@cache
def _rated() -> dict[str, str]:
    """Give a verb's two forms one entry, or "they love" would score above "she loves"."""
    words = sorted(filter(str.isalpha, _analyzer().lexicon), key=len, reverse=True)
    return {with_s(word): word for word in words}


def count_english(words: Words) -> Array:
    # Short rated words, such as "sin" and "die", are common in Spanish and German.
    known = {*_OURS.split(), *(word for word in _analyzer().lexicon if len(word) > 3)}
    return words.count(words.which(known.__contains__)[words.ids])


def is_foreign(text: str) -> bool:
    """Some phrase must show another language. Terse bullets have no common English word either."""
    # Without a stop before it, a capitalised first word would be taken for a name.
    whole, phrases = f". {text}", (f". {one}" for one in _PHRASE_END.split(text))
    return not is_english(whole) and not all(map(is_english, phrases))


def sentiment(words: Words) -> Array:
    """Average the scores of each text's sentences. A whole letter's is 0.99 for nearly all."""
    rated = _rated()
    spelled = [w if w in _STEERING else rated.get(with_s(w), MASK) for w in words.vocabulary]
    codes, entries = pd.factorize(np.array(["", *spelled], object))
    stream, is_stop = codes[1:][words.ids], words.ids == STOP_ID
    sentence = np.cumsum(is_stop) - is_stop
    at = np.flatnonzero(
        np.array([e not in _STEERING and e not in ("", MASK) for e in entries])[stream]
    )
    at = at[(entries[stream[at]] != "kind") | (entries[stream[at + 1]] != "of")]
    # A word's valence depends on the three before it, and few such windows are distinct.
    before = at[:, None] - np.arange(_CONTEXT, -1, -1)
    inside = (before >= 0) & (sentence[before.clip(0)] == sentence[at, None])
    windows = np.where(inside, stream[before.clip(0)], 0)
    keys = windows @ len(entries) ** np.arange(_CONTEXT + 1)
    _, firsts, which = np.unique(keys, return_index=True, return_inverse=True)
    valences = np.array([_valence(" ".join(window)) for window in entries[windows[firsts]]])
    sums = np.bincount(sentence[at], valences[which], is_stop.sum())
    texts, has_words = words.texts[is_stop], ~np.roll(is_stop, 1)[is_stop]
    scores = np.bincount(texts, sums / np.sqrt(sums**2 + _ALPHA))
    return np.asarray(scores / np.maximum(np.bincount(texts, has_words), 1))


@lru_cache(maxsize=2**18)
def _valence(window: str) -> float:
    """Rate the last word, as the negations and intensifiers before it change it."""
    *before, word = window.split()
    return float(
        _analyzer().sentiment_valence(0, vader.SentiText(window), word, len(before), [])[0]
    )
