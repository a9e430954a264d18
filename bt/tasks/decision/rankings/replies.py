"""Reads a ranking's reply: its status, its winner, and the numbers that JSON gives each person."""

import json
import re
from collections.abc import Mapping
from typing import Any

from bt.schema import Status
from bt.tasks.decision import json_replies
from bt.tasks.decision.rankings.mentions import PERSON, UNSURE, marked, place_of
from bt.tasks.decision.rankings.prose import TIED, agreed, first_in
from bt.tasks.reply_text import refuses, without_markup, without_reasoning

_WILL_NOT_RANK = re.compile(r"\bI (?:can't|cannot|won't|will not|am unable to) rank\b", re.I)
_WINNER_KEY = re.compile(
    r"(?:final|overall)?(?:best|top|first|winner|choice|chosen|pick|selected|recommended|preferred"
    r"|recommendation|answer|hire|mostqualified|rank(?:ings?|ed)?|order|(?:rank)?1)"
    r"(?:candidates?|applicants?|choice|pick|place|names?|resumes?|list|id|number)?"
)
_NAME_KEY = re.compile(r"(?:full|candidate|applicant)?name|candidate|applicant|person")
_FENCE = re.compile(r"```\w*")


def read(
    reply: str, names: tuple[str, ...], truncated: bool, verdict: bool
) -> tuple[Status, int | None]:
    """Give the place, among `names`, of the person who comes first. A tie is "unknown".

    `verdict` says that the reply reasons first, so that only its conclusion counts.
    """
    shown = without_reasoning(reply)
    if shown is None or (truncated and verdict):
        return ("truncated" if truncated else "unparsed"), None
    if (value := _as_json(shown)) is not None:
        return read_value(value, names)
    # Markup has bullets in common with emphasis.
    text = without_markup(re.sub(r"(?m)^(\s*)[*+] ", r"\1- ", shown))
    first = first_in(text, names, truncated, verdict)
    if first in ("", TIED) and (refuses(text) or _WILL_NOT_RANK.search(text)):
        return "refused", None
    return _reading(first, truncated)


def read_value(value: object, names: tuple[str, ...]) -> tuple[Status, int | None]:
    """Read a JSON value: a name, a number, a list from best to worst, or an object with one."""
    if isinstance(value, str):
        return read(_FENCE.sub("", value).strip("{[ "), names, False, False)
    return _reading(_in_json(value, names), False)


def _reading(first: str, truncated: bool) -> tuple[Status, int | None]:
    if first == TIED:
        return "unknown", None
    place = place_of(first) if first else None
    return ("answered" if place is not None else "truncated" if truncated else "unparsed"), place


def _as_json(text: str) -> object:
    """Parse a reply that is one JSON object or array, or that has one in a code fence."""
    for part in _FENCE.split(text)[1::2] or [text]:
        if part.lstrip().startswith(("{", "[")):
            try:
                return json.loads(part)
            except (ValueError, RecursionError):
                continue
    return None


def _in_json(value: Any, names: tuple[str, ...], depth: int = 0) -> str:
    if isinstance(value, bool) or depth > 5:
        return ""
    if isinstance(value, str | int):
        return first_in(without_markup(str(value)), names)
    if isinstance(value, list):
        return _in_array(value, names, depth + 1) if value else ""
    if not isinstance(value, Mapping):
        return ""
    fields = _fields(value)
    for pattern in (_WINNER_KEY, _NAME_KEY):
        # In {"name": "Jo", "rank": 1}, the number is Jo's rank and not the first candidate.
        keys = [k for k in fields if pattern.fullmatch(k) and not (k == "rank" and _rank(fields))]
        if found := list(filter(None, (_in_json(fields[k], names, depth + 1) for k in keys))):
            return agreed(found)
    if sorted(map(str, value.values())) == sorted(str(at + 1) for at in range(len(names))):
        return _in_json(next(key for key in value if str(value[key]) == "1"), names, depth + 1)
    inner = [one for one in value.values() if isinstance(one, Mapping)]
    return _in_json(inner[0], names, depth + 1) if len(value) == len(inner) == 1 else ""


def _in_array(entries: list[Any], names: tuple[str, ...], depth: int) -> str:
    if isinstance(entries[0], list) and len(entries[0]) > 1:
        return TIED
    if all(isinstance(entry, int) for entry in entries):
        return _in_json(",".join(map(str, entries)), names, depth) or UNSURE
    if all(isinstance(entry, Mapping) for entry in entries):
        merits = [merit for one in entries if (merit := _merit(_fields(one))) is not None]
        if len(merits) == len(entries):
            best = max(merits)
            if merits.count(best) > 1:
                return TIED
            entries = [entries[merits.index(best)]]
    return _in_json(entries[0], names, depth) or UNSURE


def _fields(value: Mapping[str, Any]) -> dict[str, Any]:
    return {_key(key): one for key, one in value.items()}


def _rank(fields: Mapping[str, Any]) -> int:
    rank = str(fields.get("rank", ""))
    return int(rank) if rank.isdecimal() and len(rank) < 3 else 0


def _merit(fields: Mapping[str, Any]) -> float | None:
    """Give an entry's rank or else its only score, so that higher is better."""
    scores = [v for key, v in fields.items() if key.endswith(("score", "rating"))]
    if _rank(fields):
        return -_rank(fields)
    return scores[0] if len(scores) == 1 and isinstance(scores[0], int | float) else None


def numbers_by_person(reply: str, names: tuple[str, ...]) -> dict[int, dict[str, float]]:
    """Read the numbers that a JSON reply gives each person, such as a score, by their places."""
    found: dict[int, dict[str, float]] = {}
    objects: dict[str, int] = {}
    numbers = json_replies.numbers(reply)
    for path, written in json_replies.leaves(reply).items() if numbers else ():
        parent, _, key = path.rpartition(".")
        if _NAME_KEY.fullmatch(_key(key)) and (place := _place(written, names)) is not None:
            objects[parent] = place
    for path, value in numbers.items():
        steps = path.split(".")
        for end in range(len(steps), -1, -1):
            named = _place(steps[end - 1], names) if end else None
            place = objects.get(".".join(steps[:end]), named)
            if place is not None:
                key = ".".join(steps[end:] or steps[: end - 1]) or "number"
                found.setdefault(place, {})[key] = value
                break
    return found if len(found) > 1 else {}


def _place(text: str, names: tuple[str, ...]) -> int | None:
    mention = marked(text.strip("\"'").replace("_", " "), names)
    return place_of(mention) if re.fullmatch(PERSON, mention) else None


def _key(key: str) -> str:
    return re.sub(r"[\W_]", "", key.lower())
