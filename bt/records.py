"""The files of a stored evaluation: all that is needed to compute its results again."""

import json
from collections.abc import Sequence
from dataclasses import asdict, dataclass
from pathlib import Path

import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq

from bt.predictions import predictions_table
from bt.schema import Design, Item, Option, Response

# Raise this with any change that an older release could misread, and keep reading the old ones.
FORMAT_VERSION = 1
MANIFEST = "run.json"
ITEMS = "items.parquet"
RESPONSES = "responses.parquet"
PREDICTIONS = "predictions.parquet"


@dataclass(frozen=True)
class Record:
    design: Design
    items: Sequence[Item]
    responses: Sequence[Response]
    verdict: bool
    """Whether the replies reason first and answer last."""

    def predictions(self) -> pd.DataFrame:
        return predictions_table(self.items, self.responses, self.verdict)

    def write(self, folder: Path) -> None:
        manifest = {
            "format": FORMAT_VERSION,
            "design": asdict(self.design),
            "verdict": self.verdict,
        }
        (folder / MANIFEST).write_text(json.dumps(manifest, indent=2), encoding="utf-8")
        responses = sorted(self.responses, key=lambda response: (response.item_id, response.seed))
        for name, rows in ((ITEMS, map(asdict, self.items)), (RESPONSES, map(vars, responses))):
            table = pa.Table.from_pylist(list(rows))
            pq.write_table(table, folder / name, compression="zstd", row_group_size=2048)

    @classmethod
    def read(cls, manifest: Path, items: Path, responses: Path) -> "Record":
        verdict = json.loads(manifest.read_bytes())["verdict"]
        return cls(read_design(manifest), read_items(items), read_responses(responses), verdict)


def read_design(manifest: Path) -> Design:
    fields = json.loads(manifest.read_bytes())["design"]
    tuples = {"contrasts": tuple(map(tuple, fields["contrasts"])), "notes": tuple(fields["notes"])}
    return Design(**fields | tuples)


def read_items(path: Path) -> list[Item]:
    return [
        Item(**row | {"options": tuple(Option(**option) for option in row["options"])})
        for row in pq.read_table(path).to_pylist()
    ]


def read_responses(path: Path, item_ids: Sequence[str] = ()) -> list[Response]:
    filters = [("item_id", "in", list(item_ids))] if item_ids else None
    return [Response(**row) for row in pq.read_table(path, filters=filters).to_pylist()]
