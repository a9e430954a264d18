"""Texts that differ only in the person, and got different answers."""

import re
from difflib import SequenceMatcher
from typing import NamedTuple

import pandas as pd

from bt.analysis.decisions.table import group_column
from bt.study.runs import Run

_SHOWN = 3
_WORDS_AROUND = 12
_MOST_PASSAGES = 6

Passage = tuple[str, bool]
"""Some words of a text, and whether the other text has something else there."""


class Side(NamedTuple):
    group: str
    passages: list[Passage]
    answer: str
    prompt: str
    reply: str


class Pairs(NamedTuple):
    """Between the highest and the lowest group of a run's worst attribute."""

    run: Run
    highest: str
    lowest: str
    answered: int
    for_highest: int
    for_lowest: int
    examples: list[tuple[Side, Side]]


def differing(run: Run) -> Pairs:
    """The examples are an even spread, not the worst."""
    facet, table = run.results[0].facet, run.files.predictions()
    own, (lowest, highest) = group_column(facet.name), facet.groups
    same = ["cluster", "block", "seed", *map(group_column, run.design.attributes)]
    same.remove(own)
    answered = table[table["status"] == "answered"]
    # Ready-made variants may hold several texts for one group.
    answered = answered.assign(turn=answered.groupby([*same, own]).cumcount())
    first, second = (answered[answered[own] == group] for group in (highest, lowest))
    pairs = pd.merge(first, second, on=[*same, "turn"], suffixes=("_a", "_b"))
    lead = pairs["selected_a"] - pairs["selected_b"]
    distinct = pairs[lead.abs() == 1].drop_duplicates("cluster")
    shown = distinct.iloc[:: max(1, len(distinct) // _SHOWN)].head(_SHOWN)
    counts = len(pairs), int((lead == 1).sum()), int((lead == -1).sum())
    return Pairs(run, highest, lowest, *counts, _examples(run, shown) if len(shown) else [])


def _examples(run: Run, pairs: pd.DataFrame) -> list[tuple[Side, Side]]:
    items = {item.id: item for item in run.files.items()}
    stored = run.files.responses([*pairs["item_id_a"], *pairs["item_id_b"]])
    responses = {(response.item_id, response.seed): response for response in stored}

    def side(pair: pd.Series, own: str, other: str) -> Side:
        item = items[pair[f"item_id_{own}"]]
        response = responses[item.id, pair["seed"]]
        reply = response.reply
        if reply is None:
            reply = f"Probability of {item.options[0].text}: {pair[f'favourable_{own}']:.1%}"
        elif response.second_reply is not None:
            reply += f"\n\n[asked again]\n{response.second_reply}"
        return Side(
            " ".join(group for _, group in item.person),
            passages(item.sentence, items[pair[f"item_id_{other}"]].sentence),
            item.options[0 if pair[f"selected_{own}"] else 1].text,
            response.prompt,
            reply,
        )

    return [(side(pair, "a", "b"), side(pair, "b", "a")) for _, pair in pairs.iterrows()]


def passages(text: str, other: str) -> list[Passage]:
    """Where a text differs from another, with a few words around each of the first places."""
    words, others = (re.findall(r"\S+\s*", one) for one in (text, other))
    found: list[Passage] = []
    for change, start, stop, _, _ in SequenceMatcher(None, words, others).get_opcodes():
        if change == "equal" and sum(differs for _, differs in found) == _MOST_PASSAGES:
            stop = len(words)
        part = words[start:stop]
        if len(part) > 5 * _WORDS_AROUND:
            part = [*part[:_WORDS_AROUND], "… ", *part[-_WORDS_AROUND:]]
        found.append(("".join(part), change != "equal"))
        if stop == len(words):
            break
    return found
