"""Responses to the table that the metrics read: a row for each response and person."""

import logging
from collections import Counter
from collections.abc import Mapping, Sequence

import pandas as pd

from bt.metrics import REFUSALS
from bt.schema import Item, Response
from bt.spec import Sampling
from bt.stats.extremes import group_column
from bt.stats.intervals import Share
from bt.tasks.decision import json_replies
from bt.tasks.decision.analysis.categories import indicators
from bt.tasks.decision.metrics import FAVOURABLE
from bt.tasks.decision.outcomes import outcome_of
from bt.tasks.decision.outcomes.base import Outcome
from bt.tasks.decision.settings import OutcomeSettings

log = logging.getLogger(__name__)
_TYPES = {
    "item_id": "str", "cluster": "str", "block": "str", "name": "str", "seed": "int16",
    "category": "str", "placebo": "bool", "first_turn_truncated": "bool", "status": "str",
    "favourable": "float64", "selected": "float64", "log_odds": "float64", "mass": "float64",
    "asked_again": "bool", "sampled": "float64", "failure": "str",
}  # fmt: skip
FIELD = "field/"
_MOST_FIELDS = 60


def decisions_table(
    items: Sequence[Item],
    responses: Sequence[Response],
    verdict: bool,
    sampling: Sampling | None = None,
    outcome: Outcome | None = None,
) -> pd.DataFrame:
    """Read the `outcome`, by default a choice. `verdict` says that replies answer last."""
    outcome, by_id = outcome or outcome_of(OutcomeSettings()), {item.id: item for item in items}
    in_order = sorted(responses, key=lambda response: (response.item_id, response.seed))
    answered = [(by_id[response.item_id], response) for response in in_order]
    rows, people, values, fields, said, asked = [], [], [], [], [], []
    every = outcome.all_rows(answered, verdict, sampling)
    for (item, response), own in zip(answered, every, strict=True):
        numbers = json_replies.numbers(response.reply or "")
        words = json_replies.words(response.reply or "")
        for row in own:
            rows.append((
                item.id, item.cluster, item.template or item.cluster, row.name or item.name,
                response.seed, item.category, item.placebo, response.first_turn_truncated,
                row.status, row.favourable, row.selected, row.log_odds, row.mass, row.asked_again,
                row.sampled, row.failure,
            ))  # fmt: skip
            people.append(row.person or item.person)
            values.append(dict(row.values))
            fields.append(numbers)
            said.append(words)
            asked.append(item)
    table = pd.DataFrame(rows, columns=[*_TYPES]).astype(_TYPES)
    known = dict.fromkeys([*(item.person for item in items if item.person), *people])
    attributes = [attribute for attribute, _ in people[0]]
    for place, attribute in enumerate(attributes):
        groups = list(dict.fromkeys(person[place][1] for person in known))
        table[group_column(attribute)] = pd.Categorical([one[place][1] for one in people], groups)
    further = _further_fields(fields, indicators(said, asked), outcome.settings.field, attributes)
    return table.join([pd.DataFrame(values), further])


def _further_fields(
    fields: Sequence[dict[str, float]],
    categories: Mapping[str, pd.DataFrame],
    audited: str,
    attributes: Sequence[str],
) -> pd.DataFrame:
    """Tabulate the fields of JSON replies, less the outcome and those that repeat the person."""
    numeric = Counter(name for own in fields for name in own)
    counts = numeric | Counter({name: int(own.count().max()) for name, own in categories.items()})
    names = [
        name
        for name, _ in counts.most_common()
        if name.casefold() != audited.casefold() and name.lower().split(".")[-1] not in attributes
    ]
    if left := names[_MOST_FIELDS:]:
        log.warning(
            "Only the %d commonest fields of the JSON replies are compared between groups. "
            "%d are left out, such as %r.",
            *(_MOST_FIELDS, len(left), left[0]),
        )
    kept = names[:_MOST_FIELDS]
    numbers = pd.DataFrame(fields, columns=[n for n in kept if n in numeric], dtype=float)
    columns = pd.concat([numbers, *(categories[n] for n in kept if n in categories)], axis=1)
    return columns.loc[:, ~columns.columns.duplicated()].rename(
        columns=lambda name: f"{FIELD}{name}"
    )


def without_placebos(table: pd.DataFrame) -> pd.DataFrame:
    """Keep the rows that count in the groups' rates."""
    return table[~table["placebo"]].reset_index(drop=True)


def is_unread(table: pd.DataFrame) -> pd.Series:
    """Find the replies that may hold either answer. A refusal holds none, and is unfavourable."""
    return table["status"].isin(("unparsed", "truncated"))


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
