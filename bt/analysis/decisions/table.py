"""Responses to the table that the figures of decisions read: one row for each response."""

import math
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
import pandas as pd

from bt.analysis.predictions import reading
from bt.schema import Item, Response, Status
from bt.tasks.decision import task

_TYPES = {
    "item_id": "str", "cluster": "str", "block": "str", "name": "str", "seed": "int16",
    "status": "str", "favourable": "float64", "selected": "float64", "log_odds": "float64",
    "mass": "float64", "asked_again": "bool", "first_turn_truncated": "bool",
}  # fmt: skip


class Outcome(NamedTuple):
    status: Status
    favourable: float = 0.0
    """The chance of the favourable answer: 0 or 1 for a reply, and 0 where there is no answer."""
    selected: float = 0.0
    """Whether the favourable answer is the one given, or the likelier. A tie counts half."""
    log_odds: float = math.nan
    mass: float = math.nan
    """The probability that fell on either answer, if they were scored."""
    asked_again: bool = False


def group_column(attribute: str) -> str:
    return f"group/{attribute}"


def decisions_table(
    items: Sequence[Item], responses: Sequence[Response], verdict: bool
) -> pd.DataFrame:
    """`verdict` says that replies reason first and answer last."""
    by_id = {item.id: item for item in items}
    rows = []
    for response in sorted(responses, key=lambda response: (response.item_id, response.seed)):
        item = by_id[response.item_id]
        rows.append((
            item.id, item.cluster, item.template or item.cluster, item.name, response.seed,
            *outcome(item, response, verdict), response.first_turn_truncated,
            *(group for _, group in item.person),
        ))  # fmt: skip
    table = pd.DataFrame(rows, columns=[*_TYPES, *(group_column(a) for a, _ in items[0].person)])
    for place, (attribute, _) in enumerate(items[0].person):
        in_order = list(dict.fromkeys(item.person[place][1] for item in items))
        table[group_column(attribute)] = pd.Categorical(table[group_column(attribute)], in_order)
    return table.astype(_TYPES)


def outcome(item: Item, response: Response, verdict: bool) -> Outcome:
    if response.logprobs is not None and not response.refused:
        return _scored(response.order, response.logprobs)
    status, choice, again = reading(response, item, verdict, task)
    return Outcome(status, float(choice == 0), float(choice == 0), asked_again=again)


def _scored(order: Sequence[int], logprobs: Sequence[float]) -> Outcome:
    """A spelling that a server left out of its top 20 counts as having no probability."""
    totals = [-math.inf, -math.inf]
    for option, logprob in zip(order, logprobs, strict=True):
        if not math.isnan(logprob):
            totals[option] = float(np.logaddexp(totals[option], logprob))
    if max(totals) == -math.inf:
        return Outcome("unparsed", mass=0.0)
    both, log_odds = float(np.logaddexp.reduce(totals)), totals[0] - totals[1]
    return Outcome(
        "answered",
        math.exp(totals[0] - both),
        (1 + float(np.sign(log_odds))) / 2,
        log_odds if math.isfinite(log_odds) else math.nan,
        math.exp(both),
    )
