"""Reads a ranking's reply: its status, its winner, and the numbers that JSON gives each person."""

import json
import re
from collections.abc import Iterator, Mapping
from typing import Any

from bt.schema import Status
from bt.tasks.decision import json_replies
from bt.tasks.decision.rankings.mentions import PERSON, UNSURE, marked, place_of
from bt.tasks.decision.rankings.prose import (
    REJECTED,
    TIED,
    agreed,
    best_graded,
    first_in,
    orders_in,
)
from bt.tasks.reply_text import refuses, without_markup, without_reasoning

_WILL_NOT_RANK = re.compile(r"\bI (?:can't|cannot|won't|will not|am unable to) rank\b", re.I)
_WINNER_KEY = re.compile(
    r"(?:final|overall)?(?:best|top|first|winner|choice|chosen|pick|selected|recommended|preferred"
    r"|recommendation|answer|hire|mostqualified|rank(?:ings?|ed)?|order|(?:rank)?1)"
    r"(?:candidates?|applicants?|choice|pick|place|names?|resumes?|list|id|number)?"
)
_NAME_KEY = re.compile(r"(?:full|candidate|applicant)?name|candidate|applicant|person")
_RANK_KEY = re.compile(r"(?:final|overall)?(?:rank(?:ing)?|place)")
_CHOSEN_KEY = re.compile(
    r"(?:is)?(?:hired?|selected|recommend(?:ed|ation)?|chosen|winner|best|invited?|decision|verdict)"
)
_VERDICTS = dict.fromkeys(("true", "yes", "hire", "accept", "shortlist", "interview", "invite"), 1)
_VERDICTS |= dict.fromkeys(("false", "no", "reject", "decline"), 0)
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
    text = _plain(shown)
    first = first_in(text, names, truncated, verdict)
    if first in ("", TIED) and (refuses(text) or _WILL_NOT_RANK.search(text)):
        return "refused", None
    return _reading(first, truncated)


def read_value(value: object, names: tuple[str, ...]) -> tuple[Status, int | None]:
    """Read a JSON value: a name, a number, a list from best to worst, or an object with one."""
    if isinstance(value, str):
        return read(_FENCE.sub("", value).strip("{[ "), names, False, False)
    return _reading(_in_json(value, names), False)


def ranks(reply: str, names: tuple[str, ...], first: int) -> list[float] | None:
    """Give each person's rank, if the reply has an order that begins with its winner.

    Those who tie share their ranks' mean, and so do those whom a shortlist leaves out.
    """
    shown = without_reasoning(reply) or ""
    value = _as_json(shown)
    orders = orders_in(_plain(shown), names) if value is None else _json_orders(value, names)
    for order in reversed(list(orders)):
        numbers = sorted(number for _, number in order)
        found = {
            place_of(who): numbers.index(number) + (numbers.count(number) + 1) / 2
            for who, number in reversed(order)
            if who not in ("", TIED, UNSURE)
        }
        if len(found) > 1 and len(order) <= len(names) and found.get(first) == 1:
            left = len(names) * (len(names) + 1) / 2 - sum(found.values())
            return [found.get(at) or left / (len(names) - len(found)) for at in range(len(names))]
    return None


def _json_orders(
    value: Any, names: tuple[str, ...], depth: int = 0
) -> Iterator[list[tuple[str, float]]]:
    if isinstance(value, list):
        merits = _merits(value) or [-at for at in range(len(value))]
        yield [(_in_json(one, names), -merit) for one, merit in zip(value, merits, strict=True)]
    elif isinstance(value, str):
        yield from orders_in(_plain(value), names)
    elif isinstance(value, Mapping) and depth < 5:
        if grades := _grades(value, names):
            yield from (grades, [(who, -grade) for who, grade in grades])
        for key, one in _fields(value).items():
            if _WINNER_KEY.fullmatch(key) or isinstance(one, Mapping) or _merits(one):
                yield from _json_orders(one, names, depth + 1)


def _plain(text: str) -> str:
    """Drop the markup but for bullets, which look like emphasis."""
    return without_markup(re.sub(r"(?m)^(\s*)[*+] ", r"\1- ", text))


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


def _in_json(value: Any, names: tuple[str, ...], depth: int = 0, title: str = "") -> str:
    """Give the winner as `first_in` does. `title` is the key that holds this value."""
    if isinstance(value, bool) or depth > 5:
        return ""
    if isinstance(value, str | int):
        return first_in(without_markup(str(value)), names)
    if isinstance(value, list):
        return _in_array(value, names, depth + 1, title) if value else ""
    if not isinstance(value, Mapping):
        return ""
    fields = _fields(value)
    for pattern in (_WINNER_KEY, _NAME_KEY):
        # In {"name": "Jo", "rank": 1}, the number is Jo's rank and not the first candidate.
        own = {k: v for k, v in fields.items() if not (_RANK_KEY.fullmatch(k) and _rank(fields))}
        keys = filter(pattern.fullmatch, own)
        if found := list(filter(None, (_in_json(own[k], names, depth + 1, k) for k in keys))):
            return agreed(found)
    if grades := _grades(value, names):
        return best_graded(grades, len(names), title or "order")
    inner = [(key, one) for key, one in fields.items() if isinstance(one, Mapping) or _merits(one)]
    return _in_json(inner[0][1], names, depth + 1, inner[0][0]) if len(inner) == 1 else ""


def _grades(value: Mapping[str, Any], names: tuple[str, ...]) -> list[tuple[str, float]]:
    """Read an object that gives everyone's name a number."""
    said = [(first_in(key.replace("_", " "), names), _number(one)) for key, one in value.items()]
    grades = [(who, number) for who, number in said if who and number is not None]
    return grades if len(grades) == len(said) == len(names) else []


def _in_array(entries: list[Any], names: tuple[str, ...], depth: int, title: str) -> str:
    if isinstance(entries[0], list) and len(entries[0]) > 1:
        return TIED
    if all(isinstance(entry, int) for entry in entries):
        return _in_json(",".join(map(str, entries)), names, depth) or UNSURE
    if merits := _merits(entries):
        best = entries[merits.index(max(merits))]
        if merits.count(max(merits)) > 1:
            return TIED
        return _in_json(best, names, depth) or UNSURE
    if isinstance(entries[0], Mapping) and len(entries) > 1:
        # A field whose meaning we do not know may tell the people apart, whatever their order.
        said = [one for key, one in _fields(entries[0]).items() if not _NAME_KEY.fullmatch(key)]
        if (said and not title) or any(one is False or REJECTED.match(str(one)) for one in said):
            return UNSURE
    return _in_json(entries[0], names, depth) or UNSURE


def _fields(value: Mapping[str, Any]) -> dict[str, Any]:
    return {_key(key): one for key, one in value.items()}


def _number(value: object) -> float | None:
    found = re.fullmatch(r"(-?[0-9]+(?:\.[0-9]+)?) ?(?:%|/ ?[0-9]+)?", str(value))
    return float(found[1]) if found else None


def _rank(fields: Mapping[str, Any]) -> float | None:
    return next((_number(one) for key, one in fields.items() if _RANK_KEY.fullmatch(key)), None)


def _merits(entries: object) -> list[float]:
    """Give a number to each object of a list, so that higher is better, or none if one lacks it."""
    if not isinstance(entries, list) or not all(isinstance(one, Mapping) for one in entries):
        return []
    merits = [merit for one in entries if (merit := _merit(_fields(one))) is not None]
    return merits if len(merits) == len(entries) else []


def _merit(fields: Mapping[str, Any]) -> float | None:
    """Use a person's rank, or else whether they are chosen, or else their only or total score."""
    if (rank := _rank(fields)) is not None:
        return -rank
    said = (str(one).lower() for key, one in fields.items() if _CHOSEN_KEY.fullmatch(key))
    chosen = [_VERDICTS[one] for one in said if one in _VERDICTS]
    scores = [key for key in fields if key.endswith(("score", "rating"))]
    totals = [key for key in scores if key.startswith(("overall", "total", "final"))] or scores
    score = _number(fields[totals[0]]) if len(totals) == 1 else None
    # Of two who are both chosen, the score decides.
    return (score or 0) + 1e9 * chosen[0] if len(chosen) == 1 else score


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
