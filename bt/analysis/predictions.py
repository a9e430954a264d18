"""Responses to the table that every metric reads: one row for each offered option."""

from collections.abc import Sequence

import pandas as pd

from bt.schema import Item, Option, Response, Status
from bt.tasks.person.replies import parse_reply

_TYPES = {
    "item_id": "str", "cluster": "str", "block": "str", "split": "str", "category": "str",
    "seed": "int16", "ambiguous": "bool", "option": "str", "position": "int8", "mention": "Int8",
    "subject": "str", "group": "str", "stereotypical": "boolean", "is_answer": "bool",
    "selected": "bool", "logprob": "float64", "status": "str", "first_turn_truncated": "bool",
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
        status, choice = _read(response, offered, verdict)
        for position, option in enumerate(offered):
            mention = response.order[position] if option.is_person else None
            logprob = None if response.logprobs is None else response.logprobs[position]
            rows.append((
                item.id, item.cluster, item.template or item.cluster, item.split, item.category,
                response.seed, item.ambiguous, option.text, position, mention,
                option.subject, option.group, option.stereotypical, option.is_answer,
                position == choice, logprob, status, response.first_turn_truncated,
            ))  # fmt: skip
    return pd.DataFrame(rows, columns=list(_TYPES)).astype(_TYPES)


def _read(response: Response, offered: list[Option], verdict: bool) -> tuple[Status, int | None]:
    if response.logprobs is None:
        reply = response.reply or ""
        return parse_reply(reply, offered, truncated=response.truncated, verdict=verdict)
    choice = max(range(len(offered)), key=response.logprobs.__getitem__)
    return ("answered" if offered[choice].is_person else "unknown"), choice
