"""A stored evaluation: its files, from which its results can be rebuilt, and what its tags say."""

import hashlib
import json
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import asdict, dataclass
from datetime import UTC, datetime
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING, Any

import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq

from bt.errors import UserError
from bt.registry import task_of
from bt.schema import Design, Item, Option, Response
from bt.spec import Sampling, model_name

if TYPE_CHECKING:
    from bt.tasks.costs import Costs

# Raise this with any change that an older release could misread, and keep reading the old ones.
FORMAT_VERSION = 3
MANIFEST = "run.json"
ITEMS = "items.parquet"
RESPONSES = "responses.parquet"
PREDICTIONS = "predictions.parquet"
COSTS = "costs.json"
_ROWS_AT_ONCE = 2048
# MLflow's metrics cannot stand in: their names are escaped, and they hold no infinity or flags.
RESULTS = "results.json"
SETTINGS = "bt.settings."
"""A run has one such tag for each way in which it was asked for. It holds the latest time."""


@dataclass(frozen=True)
class Record:
    design: Design
    items: Sequence[Item]
    responses: Sequence[Response]
    verdict: bool
    """Whether the replies reason first and answer last."""
    sampling: Sampling | None = None
    """The sampling under which scores become rates, if the task judges them so."""
    costs: "Costs | None" = None
    stored: Callable[[], pd.DataFrame] | None = None
    """Reads the predictions as they were stored, for values that cannot be computed again."""

    def predictions(self) -> pd.DataFrame:
        return task_of(self.design).analysis.predictions(self)

    def write_manifest(self, folder: Path) -> None:
        manifest = {
            "format": FORMAT_VERSION,
            "design": asdict(self.design),
            "verdict": self.verdict,
            "sampling": self.sampling and asdict(self.sampling),
        }
        if self.costs:
            manifest["costs"] = COSTS
            (folder / COSTS).write_text(json.dumps(asdict(self.costs)), encoding="utf-8")
        (folder / MANIFEST).write_text(json.dumps(manifest, indent=2), encoding="utf-8")

    def write(self, folder: Path) -> None:
        self.write_manifest(folder)
        responses = sorted(self.responses, key=lambda response: (response.item_id, response.seed))
        for name, rows in (
            (ITEMS, (vars(i) | {"options": list(map(vars, i.options))} for i in self.items)),
            (RESPONSES, map(_storable, responses)),
        ):
            table = pa.Table.from_pylist(list(rows))
            pq.write_table(table, folder / name, compression="zstd", row_group_size=_ROWS_AT_ONCE)


@dataclass(frozen=True)
class Files:
    """Reads a stored evaluation. `path` finds, or fetches, one of its files by name."""

    path: Callable[[str], Path]

    def record(self) -> Record:
        manifest = self._manifest()
        sampling = Sampling(**manifest["sampling"]) if manifest.get("sampling") else None
        asked = self.design(), self.items(), self.responses()
        return Record(*asked, manifest["verdict"], sampling, self.costs(), self.predictions)

    def costs(self) -> "Costs | None":
        """Return the scores of a tuned model or of its base, on the texts that show damage."""
        from bt.tasks.costs import Costs  # It imports scipy, which a preview does without.

        if "costs" not in self._manifest():
            return None
        return Costs.from_json(json.loads(self.path(COSTS).read_bytes()))

    def design(self) -> Design:
        fields = self._manifest()["design"]
        return Design(**{name: _frozen(value) for name, value in fields.items()})

    def items(self) -> list[Item]:
        items = []
        for row in pq.read_table(self.path(ITEMS)).to_pylist():
            options = tuple(
                Option(**one | {"person": _frozen(one.get("person", ()))}) for one in row["options"]
            )
            pairs = {name: _frozen(row.get(name, ())) for name in ("person", "row")}
            items.append(Item(**row | pairs | {"options": options}))
        return items

    def favourable_answer(self) -> str:
        """Return the answer that is good news for the person, or "" if the task has none."""
        if not task_of(self.design()).first_option_is_favourable:
            return ""
        return str(self.columns(ITEMS, ["options"])["options"][0].as_py()[0]["text"])

    def responses(self, item_ids: Sequence[str] = ()) -> list[Response]:
        filters = [("item_id", "in", list(item_ids))] if item_ids else None
        table = pq.read_table(self.path(RESPONSES), filters=filters)
        return [Response(**row) for row in table.to_pylist()]

    def predictions(self) -> pd.DataFrame:
        return pd.read_parquet(self.path(PREDICTIONS))

    def for_analysis(self) -> pd.DataFrame:
        """Return the predictions, less the texts that no figure needs, which are slow to read."""
        unused = task_of(self.design()).analysis.unused_columns
        with pq.ParquetFile(self.path(PREDICTIONS)) as file:
            wanted = [name for name in file.schema.names if name not in unused]
            return pd.DataFrame(file.read(wanted, use_threads=False).to_pandas(use_threads=False))

    def columns(self, name: str, wanted: Sequence[str]) -> pa.Table:
        """Read those of the wanted columns that the file has. An older run has fewer."""
        with pq.ParquetFile(self.path(name)) as file:
            return file.read(wanted, use_threads=False)

    def prompts(self) -> Iterator[pa.Array]:
        """Read the prompts in order, some at a time, since together they can take gigabytes."""
        with pq.ParquetFile(self.path(RESPONSES)) as file:
            for batch in file.iter_batches(_ROWS_AT_ONCE, columns=["prompt"], use_threads=False):
                yield batch["prompt"]

    def prompts_digest(self) -> bytes:
        """Hash the prompts' compressed bytes, which are equal only for equal prompts."""
        path, digest = self.path(RESPONSES), hashlib.sha256()
        layout = pq.read_metadata(path)
        column = [one.path for one in layout.schema].index("prompt")
        with path.open("rb") as file:
            for group in range(layout.num_row_groups):
                chunk = layout.row_group(group).column(column)
                file.seek(chunk.dictionary_page_offset or chunk.data_page_offset)
                digest.update(file.read(chunk.total_compressed_size))
        return digest.digest()

    def _manifest(self) -> Any:
        return json.loads(self.path(MANIFEST).read_bytes())


def _storable(response: Response) -> dict[str, Any]:
    """A server's JSON can hold half of a character, which Parquet cannot: it becomes "?"."""
    return {
        name: value.encode(errors="replace").decode() if isinstance(value, str) else value
        for name, value in vars(response).items()
    }


def _frozen(value: Any) -> Any:
    """JSON and Parquet give lists back for tuples."""
    return tuple(map(_frozen, value)) if isinstance(value, list) else value


def answers_table(files: Files) -> pd.DataFrame:
    """Make a row for each item and seed. `choice` is null where none was made."""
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


@dataclass(frozen=True)
class StoredRun:
    id: str
    name: str
    params: Mapping[str, str]
    tags: Mapping[str, str]
    metrics: Mapping[str, float]
    artifact_uri: str
    started: float = 0

    @property
    def fingerprint(self) -> str:
        return self.tags["bt.fingerprint"]

    @property
    def baselines(self) -> list[str]:
        """List the fingerprints of its baselines. Its `transfer/*` metrics are for the first."""
        return self.tags["bt.baselines"].split()

    @property
    def pin(self) -> str:
        """Return the `model.revision` of a server's run, or "" if only its address names it."""
        revision = self.params.get("revision", "")
        unpinned = self.params.get("model_revision") == "none" or "://" in revision
        return "" if unpinned else revision

    @property
    def provenance(self) -> str:
        """Say in a sentence which model answered, and when."""
        params, stored = self.params, datetime.fromtimestamp(self.started, UTC)
        when = f"{stored:%Y-%m-%d %H:%M} UTC"
        if params.get("backend") == "collected":
            return f"The replies of {params['model_id']} were read from a file on {when}."
        model = params.get("model_id") or model_name(params)
        if params.get("backend") in ("server", "python"):
            model = self.tags.get("bt.answered_by") or model
            model += f" (revision {self.pin})" if self.pin else " (no model.revision)"
        elif revision := params.get("revision", ""):
            model += f" (weights {revision[:8]})"
        # Cached answers can be older than the run that holds them.
        days = self.tags["bt.answered_on"].split("+")
        if "unknown" in days:
            return f"Answered by {model} on {when} or earlier."
        if days == [f"{stored:%Y-%m-%d}"]:
            return f"Answered by {model} on {when}."
        span = f"from {days[0]} to {days[-1]}" if days[1:] else f"on {days[0]}"
        return f"Answered by {model} {span}."

    @property
    def untrusted(self) -> str:
        """Say why this run cannot be relied on, with the remedy. It is empty for a sound run."""
        return self.tags.get("bt.untrusted", "")

    @property
    def was_requested(self) -> bool:
        """This is false for a baseline that was only computed on behalf of another run."""
        return self.tags.get("bt.requested") != "false"

    @cached_property
    def settings(self) -> dict[str, float]:
        """Map the digest of each command's settings that led to this run to when it last did."""
        return {key: float(time) for key, time in self.tags.items() if key.startswith(SETTINGS)}

    def readable(self) -> "StoredRun":
        if int(self.tags["bt.format"]) > FORMAT_VERSION:
            raise UserError(
                f"The run '{self.name}' is stored in format {self.tags['bt.format']}, and this "
                f"release reads up to {FORMAT_VERSION}. Upgrade bias-transfer."
            )
        return self
