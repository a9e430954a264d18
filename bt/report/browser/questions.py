"""A data set's items, packed once for all the runs on them."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from bt.registry import task_of
from bt.report.browser.packs import fitted, packed_json
from bt.schema import Design, Item
from bt.stats.arrays import Array


class Questions(NamedTuple):
    pack: str
    ids: pa.Array
    sentences: Array
    """In UTF-8."""
    options: int
    matches: list[Array]
    turn: Array
    """Each item's cluster's place in a fixed shuffle. Texts are left out from its end."""
    included: Array
    """Whether an item's sentence is in the pack."""

    def rows(self, table: pa.Table) -> tuple[Array, int]:
        """A stored table's rows as the browser's, `item * seeds + seed`, and how many seeds."""
        item, seed = pc.index_in(table["item_id"], self.ids).to_numpy(), table["seed"].to_numpy()
        seeds = int(seed.max()) + 1
        return item * seeds + seed, seeds


def questions(items: Sequence[Item], design: Design, room: int) -> Questions:
    cluster, clusters = pd.factorize(np.array([item.cluster for item in items], object))
    turn = np.random.default_rng(0).permutation(len(clusters))[cluster]
    order = np.argsort(turn, kind="stable")
    place = np.argsort(order)
    sentences = np.array([item.sentence.encode() for item in items], object)
    varied = task_of(design).report.counterfactuals(items)
    labels = {
        "id": [item.id for item in items],
        "question": [item.question for item in items],
        "options": [[option.text for option in item.options] for item in items],
        "answer": [next((o.text for o in item.options if o.is_answer), None) for item in items],
        "placebo": [int(item.placebo) for item in items],
        "subjects": [
            [item.template or item.cluster] if design.oriented else _subjects(item)
            for item in items
        ],
        "attributes": [attribute._asdict() for attribute in varied],
    }

    def packs(count: int) -> list[str]:
        texts = [i.sentence if at < count else None for i, at in zip(items, place, strict=True)]
        return [packed_json(labels | {"sentence": texts})]

    (pack,), count = fitted(packs, np.array([len(text) for text in sentences[order]]), room)
    return Questions(
        pack,
        pa.array(labels["id"]),
        sentences,
        max(len(item.options) for item in items),
        [np.array(attribute.matches) for attribute in varied],
        turn,
        place < count,
    )


def _subjects(item: Item) -> list[str]:
    return [option.subject for option in item.options if option.subject] or [item.cluster]
