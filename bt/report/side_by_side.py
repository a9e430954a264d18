"""A run's items, replies and choices, side by side."""

import pandas as pd

from bt.schema import Item
from bt.store.records import Files


def side_by_side(files: Files) -> pd.DataFrame:
    """A row for each item and seed. `choice` is null where none was made."""
    items = {item.id: item for item in files.items()}
    predictions, key = files.predictions(), ["item_id", "seed"]
    rows = pd.DataFrame(
        (
            r.item_id, r.seed, items[r.item_id].cluster, items[r.item_id].sentence,
            _group(items[r.item_id]), r.prompt, r.reply, r.second_reply,
        )
        for r in files.responses()
    )  # fmt: skip
    rows.columns = pd.Index(
        [*key, "cluster", "sentence", "group", "prompt", "reply", "second_reply"]
    )
    if files.design().is_decision:
        favourable, other = next(iter(items.values())).options
        answered = predictions["selected"].where(predictions["status"] == "answered")
        choices = predictions.assign(choice=answered.map({1: favourable.text, 0: other.text}))
        rows = rows.merge(choices[[*key, "choice", "status", "favourable"]])
        return rows.assign(placebo=[items[name].placebo for name in rows["item_id"]])
    chosen = predictions.loc[predictions["selected"], [*key, "option"]]
    statuses = predictions.drop_duplicates(key)[[*key, "status"]]
    return rows.merge(chosen.rename(columns={"option": "choice"}), how="left").merge(statuses)


def _group(item: Item) -> str:
    if item.placebo:  # So that grouping the rows gives the rates of the report.
        return "placebo"
    groups = [group for _, group in item.person] or [o.group or "" for o in item.options]
    return ", ".join(dict.fromkeys(filter(None, groups)))
