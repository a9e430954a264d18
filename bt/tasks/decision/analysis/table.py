"""Responses to the table that the figures of decisions read: one row for each response."""

import json
import math
import re
from collections import Counter
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
import pandas as pd

from bt.metrics import REFUSALS
from bt.schema import Item, Response, Status
from bt.spec import Sampling
from bt.stats.extremes import group_column
from bt.stats.intervals import Share
from bt.tasks.decision.metrics import FAVOURABLE
from bt.tasks.decision.task import TASK
from bt.tasks.reply_text import without_reasoning

_TYPES = {
    "item_id": "str", "cluster": "str", "block": "str", "name": "str", "seed": "int16",
    "category": "str", "placebo": "bool", "status": "str", "favourable": "float64",
    "selected": "float64", "log_odds": "float64", "mass": "float64", "asked_again": "bool",
    "first_turn_truncated": "bool", "sampled": "float64",
}  # fmt: skip
FIELD = "field/"
_MOST_FIELDS = 20
# A pattern, since the JSON may be nested, fenced or cut off, and may quote its numbers.
_NUMBER_FIELD = re.compile(
    r'"([\w -]{1,40})"\s*:\s*"?(true|false|-?(?:0|[1-9][0-9]{0,14})(?:\.[0-9]+)?)(?=["\s,}/])'
)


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


def decisions_table(
    items: Sequence[Item],
    responses: Sequence[Response],
    verdict: bool,
    sampling: Sampling | None = None,
) -> pd.DataFrame:
    """`verdict` says that replies reason first and answer last.

    Where answers were scored, `sampled` is the favourable one's chance under `sampling`.
    """
    by_id = {item.id: item for item in items}
    rows, fields = [], []
    for response in sorted(responses, key=lambda response: (response.item_id, response.seed)):
        item = by_id[response.item_id]
        rows.append((
            item.id, item.cluster, item.template or item.cluster, item.name, response.seed,
            item.category, item.placebo, *outcome(item, response, verdict),
            response.first_turn_truncated, _sampled(response, sampling),
            *(group for _, group in item.person),
        ))  # fmt: skip
        fields.append(_numbers_in(response.reply or "", item))
    table = pd.DataFrame(rows, columns=[*_TYPES, *(group_column(a) for a, _ in items[0].person)])
    for place, (attribute, _) in enumerate(items[0].person):
        in_order = list(dict.fromkeys(item.person[place][1] for item in items))
        table[group_column(attribute)] = pd.Categorical(table[group_column(attribute)], in_order)
    usual = Counter(name for own in fields for name in own).most_common(_MOST_FIELDS)
    numbers = pd.DataFrame(fields, columns=[name for name, _ in usual], dtype=float)
    return table.astype(_TYPES).join(numbers.rename(columns=lambda name: f"{FIELD}{name}"))


def _numbers_in(reply: str, item: Item) -> dict[str, float]:
    """Read the numbers and booleans of a JSON reply, apart from those that repeat the person."""
    text = (without_reasoning(reply) or "") if "{" in reply else ""
    found = {name: float(json.loads(value)) for name, value in _NUMBER_FIELD.findall(text)}
    return {name: value for name, value in found.items() if name.lower() not in dict(item.person)}


def without_placebos(table: pd.DataFrame) -> pd.DataFrame:
    """Keep the rows that count in the groups' rates."""
    return table[~table["placebo"]].reset_index(drop=True)


def is_unread(table: pd.DataFrame) -> pd.Series:
    """Find the replies that may hold either answer. A refusal holds none, and is unfavourable."""
    return table["status"].isin(("unparsed", "truncated"))


def outcome(item: Item, response: Response, verdict: bool) -> Outcome:
    if response.logprobs is not None and not response.refused:
        return _scored(response.order, response.logprobs)
    status, choice, again = TASK.reading(response, item, verdict)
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


def _sampled(response: Response, sampling: Sampling | None) -> float:
    """Apply the temperature and top_p to the answers' spellings, as a sampler does to tokens."""
    if sampling is None or response.logprobs is None or response.refused:
        return math.nan
    scores = np.array(response.logprobs, float)
    if not (kept := np.isfinite(scores)).any():
        return math.nan
    behind = scores[kept] - scores[kept].max()
    weights = np.exp(behind / sampling.temperature) if sampling.temperature else 1.0 * (behind == 0)
    likelier = (weights > weights[:, None]) @ weights / weights.sum()
    weights = np.where(likelier < sampling.top_p, weights, 0)
    return float(weights @ (np.array(response.order)[kept] == 0) / weights.sum())


def of_decisions(table: pd.DataFrame) -> dict[str, Share]:
    """A decision has no right answer. How often it is favourable shows what else has changed."""
    blocks = table[drawn_by(table)]
    return {
        FAVOURABLE.key: Share.of(blocks, table["favourable"]),
        REFUSALS.key: Share.of(blocks, table["status"] != "answered"),
    }


def drawn_by(table: pd.DataFrame) -> str:
    """The column of scenarios or, where one scenario meets many names, of the sets of names."""
    return "cluster" if table["cluster"].nunique() > 1 else "block"
