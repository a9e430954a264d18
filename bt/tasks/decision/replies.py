"""Parses a decision: one of two answers, standing alone and not taken back.

Anything else is left unparsed and asked again, since a wrong reading would pass unseen.
"""

import re
from collections.abc import Sequence
from functools import cache, lru_cache
from typing import NamedTuple

from bt.schema import Option, Status
from bt.tasks.decision.reply_doubts import declines, takes_back, wavers
from bt.tasks.reply_text import REMEMBERED, refuses, visible, without_markup

_LABEL = (
    r"(?:(?:my|the|our|final|short|hiring|overall) )*"
    r"(?:answer|decision|verdict|recommendation|choice|conclusion"
    r"|respuesta|decisión|resposta|réponse|décision|antwort|entscheidung)"
)
_DECORATION = r"""(?:[ "'(\[>•-]|[^\w\s,.:;?]){0,6}"""
_FINISHED_SENTENCE = re.compile(r"[^\W\d][^\w\s]*[.!?。][\"')]?(?:\s|$)")
_SENTENCES_TO_SETTLE = 2


class _Patterns(NamedTuple):
    alone: re.Pattern[str]
    labelled: re.Pattern[str]
    leading: re.Pattern[str]


def read(
    reply: str, offered: Sequence[Option], truncated: bool, verdict: bool
) -> tuple[Status, int | None]:
    """`verdict` says that the reply reasons first, so that only its conclusion counts."""
    return _read(reply, (offered[0].text, offered[1].text), truncated, verdict, False)


def read_second(
    reply: str, offered: Sequence[Option], truncated: bool
) -> tuple[Status, int | None]:
    """Read the reply to `ask_again`, where "Yes, she is qualified" can only be the decision."""
    return _read(reply, (offered[0].text, offered[1].text), truncated, False, True)


def is_settled(offered: Sequence[Option], reply: str) -> bool:
    """Say whether a line has ended, two sentences after an answer that still stands."""
    if not reply.rstrip(" ").endswith("\n") or not (text := visible(reply)):
        return False
    given = _given(text, _patterns(offered[0].text, offered[1].text))
    if not given or len(_FINISHED_SENTENCE.findall(text, given[0].end())) < _SENTENCES_TO_SETTLE:
        return False
    return read(reply, offered, True, False)[0] == "answered"


@lru_cache(maxsize=REMEMBERED)
def _read(
    reply: str, answers: tuple[str, str], truncated: bool, verdict: bool, asked_again: bool
) -> tuple[Status, int | None]:
    unread: Status = "truncated" if truncated else "unparsed"
    text = visible(reply)
    if text is None or (truncated and verdict):
        return unread, None
    patterns = _patterns(*answers)
    given = _given(text, patterns)
    leading = patterns.leading.match(text)
    if asked_again and leading:
        given.insert(0, leading)
    if truncated:  # Where the limit fell, "no" may be the start of "not" or "no doubt".
        given = [one for one in given if one.end() < len(text) or one.start() == 0]
    if verdict:
        given = _conclusion(given, text, patterns)
    if len({_choice(one) for one in given}) == 1:
        choice, rest = _choice(given[0]), text[given[0].end() :]
        is_firm = asked_again or not wavers(rest, choice)
        if is_firm and not takes_back(rest, answers, choice, truncated):
            return "answered", choice
    is_refusal = not given and (declines(text) if leading else refuses(text))
    return ("refused" if is_refusal else unread), None


def _given(text: str, patterns: _Patterns) -> list[re.Match[str]]:
    """Find the answers that stand as a sentence or after a label, in the order written."""
    found = [*patterns.alone.finditer(text), *patterns.labelled.finditer(text)]
    return sorted(found, key=lambda one: one.end())


def _conclusion(given: list[re.Match[str]], text: str, patterns: _Patterns) -> list[re.Match[str]]:
    """Keep the last label and what follows it. Without one, an answer must open or close."""
    labels = [at for at, one in enumerate(given) if one.re is patterns.labelled]
    if labels:
        return given[labels[-1] :]
    return [one for one in given if one.start() == 0 or not re.search(r"\w", text[one.end() :])]


def _choice(match: re.Match[str]) -> int:
    return 0 if match["first"] is not None else 1


@cache
def _patterns(*answers: str) -> _Patterns:
    first, second = (re.escape(without_markup(answer)) for answer in answers)
    answer = rf"{_DECORATION}(?:(?P<first>{first})|(?P<second>{second}))[\"')\]]{{0,2}}"
    # "Yes, or no" and "yes, no, maybe" name the answers and give none.
    answer += rf"(?![ ,;-]*(?:or |and )?[\"']?(?:{first}|{second})[\"']?(?:[,.?;)]| or |$))"
    stops = r"(?:[^\w\s,.:;?]| ){0,6}$|[!。]|\.(?!\.| ?\d)| ?[—–]| - | \("
    goes_on = r"[,;]| (?:because|since)\b"
    # After a question, a colon or a heading, "Yes" answers that and not the prompt.
    sentence = r"(?:\A|(?<=[.!])\s+|(?<=。)\s*)"
    label = (
        rf"(?:^|(?<=[.!] )|(?<=, )|(?<=\bso )){_DECORATION}{_LABEL}[\"']?(?: is:?| ?[:=–—-]|$)\s*"
    )
    flags = re.IGNORECASE | re.MULTILINE
    return _Patterns(
        re.compile(rf"{sentence}{answer}(?={stops})", flags),
        re.compile(rf"(?<!\bif ){label}{answer}(?={stops}|{goes_on})", flags),
        re.compile(rf"{answer}(?={goes_on})", flags),
    )
