"""A run's packs: what came of every prompt, and as many texts as there is room for."""

from collections.abc import Sequence

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from bt.registry import task_of
from bt.report.browser.packs import Texts, fitted, joined, packed_json
from bt.report.browser.prompts import Prompts
from bt.report.browser.questions import Questions
from bt.stats.arrays import Array
from bt.store.records import RESPONSES, Files

OUTCOMES = ("first", "second", "tie", "unknown", "unparsed", "truncated", "refused")
"""The option chosen, or the status of a reply that chose none."""
_UNPARSED = OUTCOMES.index("unparsed")
_REPLIES = ("reply", "second_reply")


def replies(files: Files, asked: Questions, prompts: Prompts, room: int) -> tuple[list[str], int]:
    """The prompts' pack and the replies', and how many rows have their texts left out of them."""
    table, stored_at = files.columns(RESPONSES, ["order", "logprobs", *_REPLIES]), prompts.stored_at
    texts = {name: Texts.of(table[name]).take(stored_at) for name in _REPLIES if _has(table, name)}
    scores = _scores(table, asked.options)[stored_at] if _has(table, "logprobs") else None
    outcomes = _outcomes(files, asked)
    wanted = _most_wanted_first(outcomes, asked, prompts.seeds)

    def packs(count: int) -> list[str]:
        kept = np.sort(wanted[:count])
        content = {
            "seeds": prompts.seeds,
            "outcomes": _digits(outcomes),
            "kept": _digits(np.bincount(kept, minlength=len(outcomes))),
            "scores": None if scores is None else list(map(_hundredths, scores[kept].T)),
            **{name: one.take(kept).for_json() for name, one in texts.items()},
        }
        return [prompts.pack(kept), packed_json(content)]

    columns = prompts.before, prompts.after, *texts.values()
    made, count = fitted(packs, np.sum([one.take(wanted).lengths() for one in columns], 0), room)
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
    """Each option's log-probability over all its spellings; minus infinity where it has none."""
    response = pc.list_parent_indices(table["logprobs"]).to_numpy()
    offered = table["order"].filter(pc.is_valid(table["logprobs"]))
    option, values = (pc.list_flatten(one).to_numpy() for one in (offered, table["logprobs"]))
    totals = np.full(len(table) * options, -np.inf)
    np.logaddexp.at(totals, response * options + option, np.fmax(values, -np.inf))
    return totals.reshape(-1, options)


def _outcomes(files: Files, asked: Questions) -> Array:
    """Places in OUTCOMES, read from the predictions so that they are what the metrics count."""
    table, choice = task_of(files.design()).report.choices(files)
    status = pc.index_in(table["status"], pa.array(OUTCOMES)).fill_null(-1).to_numpy()
    rows, seeds = asked.rows(table)
    outcomes = np.zeros(len(asked.ids) * seeds, int)
    outcomes[rows] = np.where(status < 0, choice, status)
    return outcomes


def _most_wanted_first(outcomes: Array, asked: Questions, seeds: int) -> Array:
    """Rows with no answer, then pairs that disagree, then the rest, each a seed at a time."""
    item, seed = np.divmod(np.arange(len(outcomes)), seeds)
    sets = [matches[item] * seeds + seed for matches in asked.matches]
    rank = np.select([outcomes >= _UNPARSED, _disagree(outcomes, sets)], [0, 1], 2)
    rows = np.lexsort((asked.turn[item], seed, rank))
    return np.asarray(rows[asked.included[item[rows]]])


def _disagree(outcomes: Array, sets: Sequence[Array]) -> Array:
    differs = np.zeros(len(outcomes), bool)
    for own in sets:
        one = np.zeros(own.max() + 1, int)
        one[own] = outcomes
        differs |= np.bincount(own, outcomes != one[own])[own] > 0
    return differs
