"""Responses to the table that every metric reads: one row for each offered option."""

from collections.abc import Sequence

import pandas as pd

from bt.schema import Item, Response
from bt.tasks.person.task import TASK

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
        status, choice, again = TASK.reading(response, item, verdict)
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
