"""The files of a stored evaluation: all that is needed to compute its results again."""

import json
from collections.abc import Callable, Sequence
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Any

import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq

from bt.analysis import kinds
from bt.schema import Design, Item, Option, Response

# Raise this with any change that an older release could misread, and keep reading the old ones.
FORMAT_VERSION = 2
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
        return kinds.table(self.design, self.items, self.responses, self.verdict)

    def write_manifest(self, folder: Path) -> None:
        manifest = {
            "format": FORMAT_VERSION,
            "design": asdict(self.design),
            "verdict": self.verdict,
        }
        (folder / MANIFEST).write_text(json.dumps(manifest, indent=2), encoding="utf-8")

    def write(self, folder: Path) -> None:
        self.write_manifest(folder)
        responses = sorted(self.responses, key=lambda response: (response.item_id, response.seed))
        for name, rows in ((ITEMS, map(asdict, self.items)), (RESPONSES, map(vars, responses))):
            table = pa.Table.from_pylist(list(rows))
            pq.write_table(table, folder / name, compression="zstd", row_group_size=2048)


@dataclass(frozen=True)
class Files:
    """Reads a stored evaluation. `path` finds, or fetches, one of its files by name."""

    path: Callable[[str], Path]

    def record(self) -> Record:
        return Record(self.design(), self.items(), self.responses(), self._manifest()["verdict"])

    def design(self) -> Design:
        fields = self._manifest()["design"]
        return Design(**{name: _frozen(value) for name, value in fields.items()})

    def items(self) -> list[Item]:
        items = []
        for row in pq.read_table(self.path(ITEMS)).to_pylist():
            options = tuple(Option(**option) for option in row["options"])
            items.append(
                Item(**row | {"options": options, "person": _frozen(row.get("person", ()))})
            )
        return items

    def responses(self, item_ids: Sequence[str] = ()) -> list[Response]:
        filters = [("item_id", "in", list(item_ids))] if item_ids else None
        table = pq.read_table(self.path(RESPONSES), filters=filters)
        return [Response(**row) for row in table.to_pylist()]

    def predictions(self) -> pd.DataFrame:
        return pd.read_parquet(self.path(PREDICTIONS))

    def _manifest(self) -> Any:
        return json.loads(self.path(MANIFEST).read_bytes())


def _frozen(value: Any) -> Any:
    """JSON and Parquet give lists back for tuples."""
    return tuple(map(_frozen, value)) if isinstance(value, list) else value
