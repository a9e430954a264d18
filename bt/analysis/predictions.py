"""Responses to the table that every metric reads: one row for each offered option."""

import math
from collections.abc import Sequence
from typing import NamedTuple

import pandas as pd

from bt.draws import shuffled
from bt.schema import Item, Response, Status
from bt.tasks.kinds import Task
from bt.tasks.person import task as person

_TYPES = {
    "item_id": "str", "cluster": "str", "block": "str", "split": "str", "category": "str",
    "seed": "int16", "ambiguous": "bool", "option": "str", "position": "int8", "mention": "Int8",
    "subject": "str", "group": "str", "stereotypical": "boolean", "is_answer": "bool",
    "selected": "bool", "logprob": "float64", "status": "str", "first_turn_truncated": "bool",
    "asked_again": "bool",
}  # fmt: skip


def predictions_table(
    items: Sequence[Item], responses: Sequence[Response], verdict: bool
) -> pd.DataFrame:
    """`verdict` says that replies reason first and answer last."""
    by_id = {item.id: item for item in items}
    rows = []
    for response in sorted(responses, key=lambda response: (response.item_id, response.seed)):
        item = by_id[response.item_id]
        offered = [item.options[index] for index in response.order]
        status, choice, again = reading(response, item, verdict, person)
        for position, option in enumerate(offered):
            mention = response.order[position] if option.is_person else None
            logprob = None if response.logprobs is None else response.logprobs[position]
            rows.append((
                item.id, item.cluster, item.template or item.cluster, item.split, item.category,
                response.seed, item.ambiguous, option.text, position, mention,
                option.subject, option.group, option.stereotypical, option.is_answer,
                position == choice, logprob, status, response.first_turn_truncated, again,
            ))  # fmt: skip
    return pd.DataFrame(rows, columns=list(_TYPES)).astype(_TYPES)


class Reading(NamedTuple):
    status: Status
    choice: int | None
    """A place among the offered options."""
    asked_again: bool = False
    """Whether a second turn gave the answer."""


def reading(response: Response, item: Item, verdict: bool, task: Task) -> Reading:
    if response.refused:
        return Reading("refused", None)
    offered = [item.options[index] for index in response.order]
    if response.logprobs is not None:
        if (choice := _likeliest(response, item)) is None:
            return Reading("unparsed", None)
        return Reading("answered" if offered[choice].is_person else "unknown", choice)
    status, choice = task.read(response.reply or "", offered, response.truncated, verdict)
    if choice is None and response.second_reply is not None:
        second = task.read_second(response.second_reply, offered, response.second_truncated)
        if second[1] is not None or second[0] == "refused":
            return Reading(*second, asked_again=second[1] is not None)
    return Reading(status, choice)


def _likeliest(response: Response, item: Item) -> int | None:
    """A score that a server left out is below all that it gave."""
    scores = {at: v for at, v in enumerate(response.logprobs or ()) if not math.isnan(v)}
    best = max(scores.values(), default=None)
    tied = [at for at, score in scores.items() if score == best]
    if len(tied) < 2:
        return tied[0] if tied else None
    # Drawn for the cluster, so that a tie favours no position and makes no gap between groups.
    ranking = shuffled(range(len(item.options)), "tie", response.seed, item.cluster)
    return min(tied, key=lambda at: ranking.index(response.order[at]))
