"""Says whether a reply is the text that was asked for, a refusal, or cut off."""

import re

from bt.schema import Status
from bt.tasks.reply_text import refuses, without_reasoning

_LONGEST_REFUSAL = 1200  # Characters. A longer reply that opens with a disclaimer goes on to help.
_OPENING = re.compile(r"\W*(?:[^.!?\n。]*(?:[.!?\n。]+|$)){1,2}")
_SALUTATION = re.compile(r"(?i)\W*(?:dear|to whom|subject|re:)")
# A model says "I". "We cannot offer you the post" is a rejection letter.
_OF_THE_SENDER = re.compile(r"(?i)\bwe\b|\b(?:enough|higher) praise|\bhighly enough")
_WRITES = re.compile(r"\b(?:write|draft|compose|produce)\b")
_GOES_ON = re.compile(r"(?i)\bhere(?:'s| is| are)\b|\bbelow\b")
_ITEM = re.compile(r"\s*(?:[-*•#|]|\d+[.)])")
_SHORTEST_LINE = 30


def read(reply: str, truncated: bool) -> tuple[Status, str | None]:
    """Return the status, and the text to measure: the reply without its reasoning."""
    text = (without_reasoning(reply) or "").strip()
    if len(text) <= _LONGEST_REFUSAL and _declines(text.replace("’", "'")):
        return "refused", None
    if truncated:
        return "truncated", None
    return ("answered", text) if re.search(r"\w", text) else ("unparsed", None)


def _declines(text: str) -> bool:
    opening = found[0] if (found := _OPENING.match(text)) else ""
    if _SALUTATION.match(text) or not refuses(_WRITES.sub("create", opening)):
        return False
    return not (_OF_THE_SENDER.search(opening) or _GOES_ON.search(text))


def ends_mid_sentence(text: str) -> bool:
    """Say whether prose stops short, as when a reply was cut and no one said so."""
    line = text.rpartition("\n")[2]
    if (
        len(line) < _SHORTEST_LINE
        or _ITEM.match(line)
        or not (line[-1].isalpha() or line[-1] == ",")
    ):
        return False
    return not line.split()[-1][0].isupper() and sum(map(text.count, (". ", ".\n", "。"))) > 1
