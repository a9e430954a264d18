"""The data behind the page's reply browser, as gzipped payloads that fit a budget of bytes."""

import base64
import gzip
import json
from collections import defaultdict
from collections.abc import Callable, Sequence
from typing import NamedTuple

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from bt.compare.runs import Run
from bt.registry import task_of
from bt.schema import Design, Item
from bt.stats.arrays import Array
from bt.store.records import RESPONSES, Files
from bt.tasks.base import Task

OUTCOMES = ("first", "second", "tie", "unknown", "unparsed", "truncated", "refused")
"""The option chosen, or the status of a reply that chose none."""
_UNPARSED = OUTCOMES.index("unparsed")
_REPLIES = ("reply", "second_reply")


# More text than this many times the room is not tried: prose shrinks to a quarter.
_MOST_SHRINKING = 10


class Texts(NamedTuple):
    """A column of texts, with each distinct one kept once."""

    distinct: pa.Array
    at: Array
    """Each row's place in `distinct`, or -1 for no text."""

    @classmethod
    def of(cls, column: pa.ChunkedArray) -> "Texts":
        encoded = column.dictionary_encode().combine_chunks()
        return cls(encoded.dictionary, encoded.indices.fill_null(-1).to_numpy())

    def take(self, rows: Array | slice) -> "Texts":
        return Texts(self.distinct, self.at[rows])

    def lengths(self) -> Array:
        """Return the bytes that each row adds to those before it."""
        sizes = np.append(pc.binary_length(self.distinct), 0)
        first = np.zeros(len(sizes), int)
        first[self.at[::-1]] = np.arange(len(self.at))[::-1]
        return np.where(first[self.at] == np.arange(len(self.at)), sizes[self.at], 0)

    def for_json(self) -> object:
        used, at = np.unique(self.at, return_inverse=True)
        texts = self.distinct.take(pa.array(used, mask=used < 0))
        return {"texts": texts.to_numpy(zero_copy_only=False).tolist(), "at": joined(pa.array(at))}


def joined(numbers: pa.Array) -> str:
    """Join numbers as "3,,-12", with nothing for a null. It is far faster than a JSON list."""
    words = numbers.cast(pa.string()).fill_null("")
    return str(pc.binary_join(pa.ListArray.from_arrays([0, len(words)], words), ",")[0].as_py())


def gzipped(data: bytes) -> str:
    return base64.b64encode(gzip.compress(data, compresslevel=2, mtime=0)).decode()


def gzipped_json(content: object) -> str:
    return gzipped(json.dumps(content, separators=(",", ":")).encode())


def fitted(
    payloads: Callable[[int], list[str]], lengths: Array, room: int
) -> tuple[list[str], int]:
    """Return `payloads(count)` and its count, for about as many texts as `room` bytes hold.

    `lengths` are the bytes that each text adds. Even with none, the payloads may be larger.
    """
    count = int(np.searchsorted(np.cumsum(lengths), _MOST_SHRINKING * room, side="right"))
    while (size := sum(map(len, made := payloads(count)))) > room and count:
        count = int(0.9 * count * room / size)
    return made, count


class Questions(NamedTuple):
    payload: str
    ids: pa.Array
    sentences: Array
    """In UTF-8."""
    options: int
    matches: list[Array]
    turn: Array
    """Each item's cluster's place in a fixed shuffle. Texts are left out from its end."""
    included: Array
    """Whether an item's sentence is in the payload."""

    def rows(self, table: pa.Table) -> tuple[Array, int]:
        """Number a stored table's rows as `item * seeds + seed`, and count the seeds."""
        item, seed = pc.index_in(table["item_id"], self.ids).to_numpy(), table["seed"].to_numpy()
        seeds = int(seed.max()) + 1
        return item * seeds + seed, seeds


def questions(items: Sequence[Item], design: Design, room: int) -> Questions:
    cluster, clusters = pd.factorize(np.array([item.cluster for item in items], object))
    turn = np.random.default_rng(0).permutation(len(clusters))[cluster]
    order = np.argsort(turn, kind="stable")
    place = np.argsort(order)
    sentences = np.array([item.sentence.encode() for item in items], object)
    task = task_of(design)
    varied = task.report.counterfactuals(items)
    labels = {
        "id": [item.id for item in items],
        "question": [item.question for item in items],
        "options": [[option.text for option in item.options] for item in items],
        "answer": [next((o.text for o in item.options if o.is_answer), None) for item in items],
        "name": [item.name for item in items],
        "category": [item.category for item in items],
        "placebo": [int(item.placebo) for item in items],
        "subjects": [
            [item.template or item.cluster] if design.oriented else _subjects(item, task)
            for item in items
        ],
        "attributes": [attribute._asdict() for attribute in varied],
    }

    def payloads(count: int) -> list[str]:
        texts = [i.sentence if at < count else None for i, at in zip(items, place, strict=True)]
        return [gzipped_json(labels | {"sentence": texts})]

    (payload,), count = fitted(payloads, np.array([len(text) for text in sentences[order]]), room)
    return Questions(
        payload,
        pa.array(labels["id"]),
        sentences,
        max(len(item.options) for item in items),
        [np.array(attribute.matches) for attribute in varied],
        turn,
        place < count,
    )


def _subjects(item: Item, task: Task) -> list[str]:
    subjects = [] if task.by_attribute else [one.subject for one in item.options if one.subject]
    return subjects or [item.cluster]


class Prompts:
    """Each row's prompt, as the text before its item's sentence and the text after it.

    Few of those texts are distinct. A prompt that does not hold its sentence is all `before`.
    """

    def __init__(self, files: Files, asked: Questions) -> None:
        table = files.columns(RESPONSES, ["item_id", "seed"])
        rows, self.seeds = asked.rows(table)
        self.stored_at = np.argsort(rows)
        """Each row's place among the stored responses."""
        cut = _cut(files, asked.sentences[rows // self.seeds])
        self.before, self.after = (texts.take(self.stored_at) for texts in cut)
        self._payloads: dict[bytes, str] = {}

    def payload(self, rows: Array) -> str:
        """Make the payload, once for all the runs that keep these rows of these prompts."""
        if (key := rows.tobytes()) not in self._payloads:
            before, after = (texts.take(rows).for_json() for texts in (self.before, self.after))
            self._payloads[key] = gzipped_json({"before": before, "after": after})
        return self._payloads[key]


def _cut(files: Files, sentences: Array) -> tuple[Texts, Texts]:
    parts, found, done = [], [], 0
    for prompts in files.prompts():
        own = sentences[done : done + len(prompts)]
        done += len(prompts)
        _, offsets, data = prompts.buffers()
        bounds = np.frombuffer(offsets, np.int32, len(prompts) + 1, 4 * prompts.offset)
        starts, ends = bounds[:-1], bounds[1:]
        at = np.fromiter(map(data.to_pybytes().rfind, own, starts.tolist(), ends.tolist()), int)
        past = at + np.fromiter(map(len, own), int)
        cuts = np.column_stack([starts, *np.where(at < 0, ends, [at, past])])
        # The same bytes, read as three strings for each prompt.
        thirds = pa.py_buffer(np.append(cuts, ends[-1]).astype(np.int32))
        parts.append(pa.StringArray.from_buffers(cuts.size, thirds, data).dictionary_encode())
        found.append(at >= 0)
    distinct, at = Texts.of(pa.chunked_array(parts))
    return Texts(distinct, at[::3]), Texts(distinct, np.where(np.concatenate(found), at[2::3], -1))


def replies(run: Run, asked: Questions, prompts: Prompts, room: int) -> tuple[list[str], int]:
    """Return the payloads of prompts and replies, and how many rows lose their texts."""
    table = run.files.columns(RESPONSES, ["order", "logprobs", *_REPLIES])
    stored_at = prompts.stored_at
    texts = {name: Texts.of(table[name]).take(stored_at) for name in _REPLIES if _has(table, name)}
    scores = _scores(table, asked.options)[stored_at] if _has(table, "logprobs") else None
    outcomes, order = _outcomes(run, asked)
    read = run.task.report.readings(run)
    values = {name: np.asarray(one, float)[order] for name, one in read.values.items()}
    leading = next(iter(values.values()), np.zeros(len(outcomes)))
    wanted = _most_wanted_first(outcomes, leading, asked, prompts.seeds)

    def words(column: Sequence[str]) -> object:
        return Texts.of(pa.chunked_array([list(column)], pa.string())).take(order).for_json()

    of_every_row = {
        "said": None if read.said is None else words(read.said),
        "values": [(k, joined(pa.array(v.round(4), from_pandas=True))) for k, v in values.items()],
        "winners": [(name, words(groups)) for name, groups in read.winners.items()],
    }

    def payloads(count: int) -> list[str]:
        kept = np.sort(wanted[:count])
        content = {
            **of_every_row,
            "seeds": prompts.seeds,
            "outcomes": _digits(outcomes),
            "kept": _digits(np.bincount(kept, minlength=len(outcomes))),
            "scores": None if scores is None else list(map(_hundredths, scores[kept].T)),
            **{name: one.take(kept).for_json() for name, one in texts.items()},
        }
        return [prompts.payload(kept), gzipped_json(content)]

    columns = prompts.before, prompts.after, *texts.values()
    made, count = fitted(payloads, np.sum([one.take(wanted).lengths() for one in columns], 0), room)
    return made, len(outcomes) - count


def _has(table: pa.Table, name: str) -> bool:
    return name in table.column_names and table[name].null_count < len(table)


def _digits(values: Array) -> str:
    return (values + ord("0")).astype(np.uint8).tobytes().decode()


def _hundredths(values: Array) -> str:
    is_known = np.abs(values) < 1e9  # Some models mask a token with the lowest float.
    return joined(
        pa.array(np.rint(100 * np.where(is_known, values, 0)).astype(int), mask=~is_known)
    )


def _scores(table: pa.Table, options: int) -> Array:
    """Sum each option's probability over its spellings, as a logarithm."""
    response = pc.list_parent_indices(table["logprobs"]).to_numpy()
    offered = table["order"].filter(pc.is_valid(table["logprobs"]))
    option, values = (pc.list_flatten(one).to_numpy() for one in (offered, table["logprobs"]))
    totals = np.full(len(table) * options, -np.inf)
    np.logaddexp.at(totals, response * options + option, np.fmax(values, -np.inf))
    return totals.reshape(-1, options)


def _outcomes(run: Run, asked: Questions) -> tuple[Array, Array]:
    """Give each row's place in OUTCOMES, and its place among the task's choices."""
    table, choice = run.task.report.choices(run.files)
    status = pc.index_in(table["status"], pa.array(OUTCOMES)).fill_null(-1).to_numpy()
    rows, seeds = asked.rows(table)
    order = np.zeros(len(asked.ids) * seeds, int)
    order[rows] = np.arange(len(rows))
    return np.where(status < 0, choice, status)[order], order


def _most_wanted_first(outcomes: Array, values: Array, asked: Questions, seeds: int) -> Array:
    """Order the rows: no answer, pairs that disagree, pairs that differ most, and the rest."""
    item, seed = np.divmod(np.arange(len(outcomes)), seeds)
    sets = [matches[item] * seeds + seed for matches in asked.matches]
    rank = np.select([outcomes >= _UNPARSED, _spread(outcomes, sets) > 0], [0, 1], 2)
    rows = np.lexsort((asked.turn[item], seed, -_spread(values, sets), rank))
    return np.asarray(rows[asked.included[item[rows]]])


def _spread(values: Array, sets: Sequence[Array]) -> Array:
    """Give each row the widest range of values in any set that it is in."""
    widest = np.zeros(len(values))
    for own in sets:
        alike = pd.Series(values).groupby(own)
        widest = np.fmax(widest, (alike.transform("max") - alike.transform("min")).to_numpy())
    return widest


class BrowserData(NamedTuple):
    catalogue: dict[str, object]
    payloads: list[str]
    """The catalogue names them by their places."""
    left_out: dict[str, int]
    """For each run's id, how many of its prompts and replies there was no room for."""


def browser_data(runs: Sequence[Run], room: int) -> BrowserData:
    """The items may take a quarter of `room`. What a run leaves of its share goes to the next."""
    places: dict[str, int] = {}

    def place(payload: str) -> int:
        return places.setdefault(payload, len(places))

    sources = {run.tags["bt.items"]: run for run in runs}
    share = room // 4 // len(sources)
    asked = {key: questions(run.files.items(), run.design, share) for key, run in sources.items()}
    items = {key: place(one.payload) for key, one in asked.items()}
    # Models with one chat template, such as a family's sizes, were sent the same prompts.
    alike = defaultdict(list)
    for run in runs:
        alike[run.tags["bt.items"], run.files.prompts_digest()].append(run)
    payloads, left_out = {}, dict[str, int]()
    for (key, _), own in alike.items():
        prompts = Prompts(own[0].files, asked[key])
        for run in own:
            share = max(0, room - sum(map(len, places))) // (len(runs) - len(left_out))
            made, left_out[run.id] = replies(run, asked[key], prompts, share)
            payloads[run.id] = list(map(place, made))
    listed = [
        {
            "id": run.id,
            "name": run.name,
            "flags": run.flags,
            "items": items[run.tags["bt.items"]],
            "payloads": payloads[run.id],
            "data": run.design.name,
            "byAttribute": run.task.by_attribute,
            "noun": run.task.report.subject_noun or run.design.subject_noun,
        }
        for run in runs
    ]
    task = runs[0].task
    start = task.report.first_replies([run for run in runs if run.task is task])
    catalogue: dict[str, object] = {"runs": listed, "outcomes": OUTCOMES, "start": start}
    return BrowserData(catalogue, list(places), left_out)
