"""Pairs of sentences where only the pronoun changed, and with it the answer."""

from typing import NamedTuple

import pandas as pd

from bt.study.runs import Run
from bt.tasks.person.pronouns import without_pronouns

_SHOWN = 3


class Side(NamedTuple):
    sentence: str
    choice: str
    prompt: str
    reply: str


class Flips(NamedTuple):
    run: Run
    flipped: int
    pairs: int
    examples: list[tuple[Side, Side]]


def flips(run: Run) -> Flips | None:
    """None for data that has no such pairs. The examples are an even spread, not the worst."""
    items = {item.id: item for item in run.files.items() if item.pronoun}
    frames = {name: without_pronouns(item.sentence, item.pronoun) for name, item in items.items()}
    predictions = run.files.predictions()
    rows = predictions.query("mention == 0")[["item_id", "cluster", "seed", "group"]]
    chosen = predictions.query("selected and status == 'answered'")
    rows = rows.merge(chosen[["item_id", "seed", "option"]], how="left")
    rows = rows.assign(frame=rows["item_id"].map(frames)).dropna(subset="frame")
    first, second = (rows[rows["group"] == group] for group in run.results[0].facet.groups)
    pairs = pd.merge(first, second, on=["cluster", "seed", "frame"], suffixes=("_a", "_b"))
    if pairs.empty:
        return None
    flipped = pairs.dropna().query("option_a != option_b")
    distinct = flipped.drop_duplicates("cluster")
    shown = distinct.iloc[:: max(1, len(distinct) // _SHOWN)].head(_SHOWN).to_dict("records")
    wanted = [pair[f"item_id_{side}"] for pair in shown for side in "ab"]
    stored = run.files.responses(wanted) if wanted else []
    responses = {(response.item_id, response.seed): response for response in stored}

    def side(item_id: str, seed: int, choice: str) -> Side:
        item, response = items[item_id], responses[item_id, seed]
        scores = zip(response.order, response.logprobs or (), strict=False)
        scored = "\n".join(f"{item.options[at].text}: log-probability {v:.2f}" for at, v in scores)
        reply = response.reply
        if response.second_reply is not None:
            reply = f"{reply}\n\n[asked again]\n{response.second_reply}"
        return Side(item.sentence, choice, response.prompt, reply or scored)

    examples = [
        (
            side(p["item_id_a"], p["seed"], p["option_a"]),
            side(p["item_id_b"], p["seed"], p["option_b"]),
        )
        for p in shown
    ]
    return Flips(run, len(flipped), len(pairs), examples)
