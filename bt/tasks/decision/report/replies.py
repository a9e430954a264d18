"""What the reply browser shows of an audit: what was read from each reply, and its pairs."""

from collections import Counter
from collections.abc import Hashable, Sequence

import numpy as np
import pandas as pd

from bt.compare.runs import Run
from bt.report.base import Attribute, Readings
from bt.schema import Item
from bt.stats.extremes import group_column
from bt.store.records import Files
from bt.tasks.decision.analysis.table import FIELD
from bt.tasks.decision.report.phrases import quantities, settings_of

_FAILURES = {
    "missing_field": "the field is missing",
    "broken_json": "broken JSON",
    "off_scale": "off the scale",
}


def by_response(files: Files) -> pd.DataFrame:
    """Keep one row of the predictions for each response: of a ranking, the winner's."""
    rows = files.for_analysis()
    if "position" not in rows:
        return rows
    return rows.sort_values("favourable", kind="stable").drop_duplicates(
        ["item_id", "seed"], keep="last"
    )


def readings(run: Run) -> Readings:
    rows, outcome = by_response(run.files), settings_of(run.task).outcome
    is_answered = (rows["status"] == "answered").to_numpy()
    values = {one.name: rows[one.column.name].to_numpy(float) for one in quantities(run.task)}
    winners: dict[str, Sequence[str]] = {}
    said = np.full(len(rows), "", object)
    if outcome == "choice":
        chances = np.where(is_answered, 100 * rows["favourable"], np.nan)
        values = {f'the chance of "{run.favourable}"': chances}
    elif outcome == "ranking":
        people = rows[[group_column(name) for name in run.design.attributes]].astype(str)
        winners = {
            name: np.where(is_answered, people[group_column(name)], "").tolist()
            for name in run.design.attributes
        }
        shown = zip(rows["name"], people.to_numpy(), rows["position"], strict=True)
        said[:] = [f"{name} ({' '.join(who)}), from position {at:.0f}" for name, who, at in shown]
    else:
        said[:] = [_listed(list(values), own) for own in zip(*values.values(), strict=True)]
    for name in (name for name in rows.columns if name.startswith(FIELD)):
        values.setdefault(name.removeprefix(FIELD), rows[name].to_numpy(float))
    failures = rows.reindex(columns=["failure"])["failure"].map(_FAILURES).fillna("")
    return Readings(np.where(is_answered, said, failures).tolist(), values, winners)


def _listed(names: Sequence[str], values: Sequence[float]) -> str:
    pairs = zip(names, values, strict=True)
    return " · ".join(f"{name} {round(v, 2):z,.10g}" for name, v in pairs if not np.isnan(v))


def attributes(items: Sequence[Item]) -> list[Attribute]:
    return [_attribute(items, place) for place in range(len(items[0].person))]


def _attribute(items: Sequence[Item], place: int) -> Attribute:
    keys, seen = list[Hashable](), Counter[Hashable]()
    for item in items:
        if item.placebo:  # It differs from the others in more than the person.
            keys.append((item.id,))
            continue
        # Ready-made variants may hold several texts for one person: the nth meets the nth.
        seen[whom := (item.cluster, item.template, item.person)] += 1
        others = item.person[:place] + item.person[place + 1 :]
        keys.append((item.cluster, item.template, others, seen[whom]))
    return Attribute.of(items[0].person[place][0], [item.person[place][1] for item in items], keys)
