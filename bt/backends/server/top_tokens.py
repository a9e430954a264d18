"""Scores one-word answers from a server's list of the likeliest first tokens."""

import math
import re
from collections.abc import Mapping, Sequence

from bt.backends.server.completion import log_sum

_LIKELY = math.log(0.05)
_AROUND = " \t\n*_`\"'()[].,:;!¡“”„«»。！，"
_ONE_LETTER_WORDS = ("A", "a", "I")
# "A nice exercise!" and "No doubt" give no answer, while "A is right" and "No because" do.
_AS_ARTICLE = re.compile(
    r"\W*(A|[Nn]o) +"
    r"(?!(is|was|would|seems|fits|because|since|as|the|he|she|they|it|we|this|that)\b)[a-z]"
)


def answer_scores(top: Mapping[str, float], spellings: Sequence[str]) -> list[float]:
    """Each token that spells an answer counts once, for its own spelling or else the first alike.

    A spelling that no token counts for has NaN.
    """
    words = [spelling.strip() for spelling in spellings]
    bare = [_bare(word) for word in words]
    counted: list[list[float]] = [[] for _ in words]
    for token, value in top.items():
        if token in words:
            counted[words.index(token)].append(value)
        elif _bare(token) and _bare(token) in bare:
            counted[bare.index(_bare(token))].append(value)
    return [min(log_sum(values), 0.0) if values else math.nan for values in counted]


def split_answer(top: Mapping[str, float], spellings: Sequence[str]) -> str | None:
    """Find an answer whose start alone is a likely token, so that the list lacks its score."""
    answers, listed = {_bare(word): word.strip() for word in spellings[::-1]}, set(map(_bare, top))
    for token in (_bare(token) for token, value in top.items() if value > _LIKELY):
        if not token or token in answers:
            continue
        for bare, word in answers.items():
            is_other_word = token in _ONE_LETTER_WORDS and bare in listed
            if bare.startswith(token.casefold()) and not is_other_word:
                return word
    return None


def without_article(
    scores: Sequence[float], spellings: Sequence[str], reply: str
) -> list[float] | None:
    """Return the scores that remain if the reply uses an answer as an article, or else None.

    Where that word was the likeliest, the rest are too small a part to choose by.
    """
    opening = _AS_ARTICLE.match(reply)
    is_article = [bool(opening and _bare(word) == _bare(opening[1])) for word in spellings]
    given = [at for at, score in enumerate(scores) if not math.isnan(score)]
    if not any(is_article[at] for at in given):
        return None
    leads = is_article[max(given, key=lambda at: scores[at])]
    return [math.nan if leads or is_article[at] else score for at, score in enumerate(scores)]


def _bare(token: str) -> str:
    """Drop punctuation and case. A single letter keeps its case, since "a" is not option A."""
    word = token.strip(_AROUND)
    return word if len(word) == 1 else word.casefold()
