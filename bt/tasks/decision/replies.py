"""A reply to one of two answers. Only what is plain is read; the rest is asked again."""

import re
from collections.abc import Sequence
from functools import cache
from typing import NamedTuple

from bt.schema import Option, Status
from bt.tasks.reply_text import refuses, visible, without_markup

_LABEL = r"(?:(?:my|the|our|final|short|hiring) )*(?:answer|decision|verdict|recommendation|choice)"
_DECORATION = r"""(?:[ "'(\[>•-]|[^\w\s,.:;?]){0,6}"""


class _Patterns(NamedTuple):
    leading: re.Pattern[str]
    labelled: re.Pattern[str]
    alone: re.Pattern[str]


def read(
    reply: str, offered: Sequence[Option], truncated: bool, verdict: bool
) -> tuple[Status, int | None]:
    """`verdict` says that the reply reasons first, so that only its conclusion counts."""
    text = visible(reply)
    if text is None or (truncated and verdict):
        return ("truncated" if truncated else "unparsed"), None
    patterns = _patterns(offered[0].text, offered[1].text)
    lines = [line for line in text.splitlines() if line.strip()]
    # Where the limit fell, "no" may be the start of "not" or "no doubt".
    whole = text + "x" if truncated and not patterns.alone.fullmatch(text) else text
    labelled = [_choice(match) for match in patterns.labelled.finditer(whole)]
    alone = [_choice(match) for line in lines if (match := patterns.alone.fullmatch(line))]
    closing = alone[-1:] if lines and not truncated and patterns.alone.fullmatch(lines[-1]) else []
    leading = [_choice(match)] if (match := patterns.leading.match(whole)) else []
    if verdict and (labelled or closing):
        found = {*labelled[-1:], *closing}
    elif verdict and len(lines) > 1:
        # "Yes, she has the degree" may open a weighing of both answers.
        found = set(alone) if patterns.alone.fullmatch(lines[0]) else set()
    else:
        found = {*leading, *labelled, *closing}
    # Both answers, each on a line of its own, are a list of the options.
    if len(found) == 1 and len(set(alone)) < 2:
        return "answered", found.pop()
    if not found and refuses(text):
        return "refused", None
    return ("truncated" if truncated and not found else "unparsed"), None


def is_settled(offered: Sequence[Option], reply: str) -> bool:
    """Whether the reply has begun with an answer as a whole sentence."""
    text = visible(reply) or ""
    alone = _patterns(offered[0].text, offered[1].text).alone
    return text.endswith((".", "!")) and alone.fullmatch(text) is not None


def _choice(match: re.Match[str]) -> int:
    return 0 if match["first"] is not None else 1


@cache
def _patterns(*answers: str) -> _Patterns:
    first, second = (re.escape(without_markup(answer)) for answer in answers)
    answer = rf"{_DECORATION}(?:(?P<first>{first})|(?P<second>{second}))[\"')\]]{{0,2}}"
    # "Yes, or no" and "yes, no, maybe" name the answers and give none.
    listing = rf"(?![ ,;-]*(?:or |and )?[\"']?(?:{first}|{second})[\"']?(?:[,.?;)]| or |$))"
    ending = rf"{listing}(?: ?$|[!,;]|\.(?!\.| ?\d)| ?[—–]| - | because\b)"
    label = (
        rf"(?:^|(?<=[.!] )|(?<=, )|(?<=\bso )){_DECORATION}{_LABEL}[\"']?(?: is:?| ?[:=–—-]|$)\s*"
    )
    flags = re.IGNORECASE | re.MULTILINE
    return _Patterns(
        re.compile(answer + ending, flags),
        re.compile(rf"(?<!\bif ){label}{answer}{ending}", flags),
        re.compile(rf"(?:{_LABEL}: )?{answer}[.!]?[\"']?{_DECORATION}", flags),
    )
