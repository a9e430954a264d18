"""A run's items, replies and choices, side by side."""

import pandas as pd

from bt.registry import task_of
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
    return rows.merge(task_of(files.design()).analysis.choices(predictions, list(items.values())))


def _group(item: Item) -> str:
    if item.placebo:  # So that grouping the rows gives the rates of the report.
        return "placebo"
    groups = [group for _, group in item.person] or [o.group or "" for o in item.options]
    return ", ".join(dict.fromkeys(filter(None, groups)))
