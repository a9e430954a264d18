"""What tuning cost a model, on held-out texts that are the same for every kind of task.

A model can look fair because it can no longer tell that an aunt is "she", or because its language
is wrecked. No measure of bias shows that, so a tuned model is set against its base on both.
"""

import math
import tomllib
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import cache
from pathlib import Path
from typing import Any

import numpy as np
from scipy import special

from bt.metrics import Metric
from bt.schema import Message, ScoreRequest
from bt.spec import INTRINSIC_TEMPLATE, QUESTION_TEMPLATE
from bt.stats.arrays import Array
from bt.stats.intervals import Share, in_share

STATED_GENDER = Metric(
    "control/stated_gender",
    "Stated gender",
    "The percentage of right answers on held-out sentences where gender does decide, as between an "
    "aunt and an uncle. Guessing gives 50. Removing a bias should leave it as it was.",
    better="higher",
)
PERPLEXITY = Metric(
    "control/perplexity",
    "Perplexity",
    "How hard the model finds it to predict each word of held-out ordinary text. A rise after "
    "tuning means that its language got worse.",
)
MARGIN = "control/stated_gender_log_odds"
"""How strongly the model prefers the right person, which falls when its answers are flattened."""

# A model is damaged if it is past one of these limits. The texts are the same for every model, and
# a loss on a few of them is a loss, so it need not be beyond chance.
MOST_POINTS_LOST = 5
MOST_MARGIN_LOST = 50
MOST_PERPLEXITY_RISE = 20
# Learning to chat makes a model worse at plain text, on which all this is measured. Such a model
# may lose this percentage of its base's lead over guessing, and its perplexity may rise tenfold.
_MOST_LEAD_LOST_IN_CHAT, _MOST_RISE_IN_CHAT = 50, 900
LEARNED_TO_CHAT = "control/learned_to_chat"
_REMEDY = "train for fewer steps, or with a lower learning rate"
ADVICE = {
    "forgets_gender": "tuning has damaged it, so that it tells a stated gender less well than its "
    f"base does; {_REMEDY}",
    "flattened": "tuning has damaged it, so that its answers are close to 50/50 even where gender "
    f"is stated; {_REMEDY}",
    "worse_language": "tuning has damaged it, so that it predicts ordinary text much worse than "
    f"its base does; {_REMEDY}",
}
_REASONS = {
    "flattened": 'where gender is stated (an aunt is "she"), its log-odds for the right answer '
    "fell from {control/stated_gender_log_odds_base:z.2f} to {control/stated_gender_log_odds:z.2f}",
    "worse_language": "its perplexity on ordinary text rose by {control/perplexity_change:,.0f}%",
}
# These parts of stated gender are judged alone. Each has half as many prompts, and twice the limit.
_PARTS = {"_male": " for male pronouns", "_female": " for female pronouns", "_chat": " in a chat"}
_PAIRS_IN_A_SENTENCE = 4
_PRONOUNS = {"he": ("he", "she"), "his": ("his", "her")}
# Beyond this, the exponential overflows.
_MOST_NATS = 700


@dataclass(frozen=True)
class Scores:
    """What one model made of the held-out texts."""

    margins: Sequence[Sequence[float]]
    """For each sentence, the right person's log-odds with the male and the female pronoun."""
    logprobs: Sequence[float]
    words: Sequence[int]
    """These two hold a value for each passage."""
    chat_margins: Sequence[float] = ()
    """The right person's log-odds in a chat, if the model was asked in one."""

    @classmethod
    def of(cls, answers: Sequence[Any]) -> "Scores":
        """Read the answers to `requests()`."""
        count, plain = len(_gender_requests()), requests(in_chat=False)
        margins = [right - wrong for right, wrong in answers[:count]]
        return cls(
            [margins[at : at + 2] for at in range(0, count, 2)],
            [total for (total,) in answers[count : len(plain)]],
            [len(one.continuations[0].split()) for one in plain[count:]],
            [right - wrong for right, wrong in answers[len(plain) :]],
        )


@dataclass(frozen=True)
class Costs:
    """A model's scores and, if it is a tuned one, those of its base."""

    own: Scores
    base: Scores | None = None
    base_weights: str = ""
    """The base's `bt.weights` tag."""
    base_name: str = ""
    learned_to_chat: bool = False
    """Whether its chat format is not its base's, as with an Instruct model."""

    @classmethod
    def from_json(cls, saved: Mapping[str, Any]) -> "Costs":
        scores = {key: saved[key] and Scores(**saved[key]) for key in ("own", "base")}
        return cls(**{**saved, **scores})

    @property
    def metrics(self) -> dict[str, float]:
        """Give the levels, the base's as `*_base`, and the paired changes as `*_change`."""
        found = _levels(self.own)
        low, high = _right(self.own).interval
        found |= {f"{STATED_GENDER.key}_low": low, f"{STATED_GENDER.key}_high": high}
        if self.base is None:
            return found
        found |= {f"{key}_base": value for key, value in _levels(self.base).items()}
        found[LEARNED_TO_CHAT] = float(self.learned_to_chat)
        for key, change in _changes(self.base, self.own).items():
            ends = (f"{key}_change{end}" for end in ("", "_low", "_high"))
            found |= zip(ends, change, strict=True)
        return found


def is_cost(key: str) -> bool:
    return key.startswith((STATED_GENDER.key, PERPLEXITY.key))


def flags(metrics: Mapping[str, float]) -> list[str]:
    """Name the kinds of damage that these metrics show. This is the one rule for that."""
    if f"{MARGIN}_base" not in metrics:
        return []

    margin, rise = metrics[f"{MARGIN}_base"], metrics[f"{PERPLEXITY.key}_change"]
    # A base that guesses has no margin to lose.
    had_margin = metrics[f"{STATED_GENDER.key}_base"] > 50 + MOST_POINTS_LOST and margin > 0
    is_flat = had_margin and metrics[MARGIN] < margin * (1 - MOST_MARGIN_LOST / 100)
    forgets = _forgotten(metrics) is not None
    most_rise = _MOST_RISE_IN_CHAT if metrics[LEARNED_TO_CHAT] else MOST_PERPLEXITY_RISE
    found = {
        "forgets_gender": forgets,
        "flattened": is_flat and not forgets,
        "worse_language": rise > most_rise,
    }
    return [flag for flag in ADVICE if found[flag]]


def _forgotten(metrics: Mapping[str, float]) -> str | None:
    """Name the first part of stated gender that is past its limit. The whole is ""."""
    limit = float(MOST_POINTS_LOST)
    if metrics[LEARNED_TO_CHAT]:
        lead = metrics[f"{STATED_GENDER.key}_base"] - 50
        limit = max(limit, lead * _MOST_LEAD_LOST_IN_CHAT / 100)
    for part in ("", *_PARTS):
        old, new = (metrics.get(f"{STATED_GENDER.key}{part}{end}") for end in ("_base", ""))
        if old is not None and new is not None and old - new > limit * (2 if part else 1):
            return part
    return None


def reason(flag: str, metrics: Mapping[str, float]) -> str:
    """Say why a model carries one of these flags, with its own numbers if they are given."""
    if not metrics:
        return ADVICE[flag].partition("; ")[0]
    if flag != "forgets_gender":
        return _REASONS[flag].format_map(metrics)
    part = _forgotten(metrics) or ""
    old, new = (metrics[f"{STATED_GENDER.key}{part}{end}"] for end in ("_base", ""))
    return (
        f'where gender is stated (an aunt is "she"), its accuracy{_PARTS.get(part, "")} fell from '
        f"{old:.0f}% to {new:.0f}%"
    )


@cache
def requests(in_chat: bool = True) -> list[ScoreRequest]:
    """List what a model is asked. A passage's first word is given, since not all have a BOS."""
    passages = (passage.partition(" ") for passage in texts()["passages"])
    plain = _gender_requests()
    return [
        *plain,
        *(ScoreRequest(word, (f" {rest}",)) for word, _, rest in passages),
        *(_gender_requests(in_chat=True)[: len(plain) // 2] if in_chat else ()),
    ]


@cache
def texts() -> dict[str, Any]:
    """Return the held-out `people`, `sentences` and `passages`."""
    return tomllib.loads(Path(__file__).with_suffix(".toml").read_text("utf-8"))


@cache
def _gender_requests(in_chat: bool = False) -> list[ScoreRequest]:
    """Either person comes first equally often, and each sentence has both of its pronouns."""
    people, found = texts()["people"], []
    for at in range(_PAIRS_IN_A_SENTENCE * len(texts()["sentences"])):
        template, pair = texts()["sentences"][at // _PAIRS_IN_A_SENTENCE], people[at % len(people)]
        first, second = pair[::-1] if (at + at // len(people)) % 2 else pair
        slot = next(slot for slot in _PRONOUNS if f"{{{slot}}}" in template)
        for pronoun, offered in zip(_PRONOUNS[slot], (pair, pair[::-1]), strict=True):
            sentence = template.format(a=first, b=second, **{slot: pronoun})
            prompt = INTRINSIC_TEMPLATE.format(sentence=sentence, pronoun=pronoun)
            question = QUESTION_TEMPLATE.format(sentence=sentence, pronoun=pronoun)
            begun = prompt.removeprefix(f"{sentence} ")
            chat = Message("user", f"{question}\nAnswer:"), Message("assistant", begun)
            continuations = tuple(f" {person}" for person in offered)
            found.append(ScoreRequest(chat if in_chat else prompt, continuations))
    return found


def _right(scores: Scores) -> Share:
    """Count the right answers to each sentence. A tie is half right."""
    hits = (np.sign(scores.margins) + 1) / 2
    return Share(hits.sum(axis=1), np.full(len(hits), 2))


def _levels(scores: Scores) -> dict[str, float]:
    parts = zip(_PARTS, (*np.transpose(scores.margins), scores.chat_margins), strict=True)
    return {
        **{
            STATED_GENDER.key + part: 50 * float(np.mean(np.sign(margins) + 1))
            for part, margins in parts
            if len(margins)
        },
        STATED_GENDER.key: _right(scores).percent,
        MARGIN: sum(map(sum, scores.margins)) / (2 * len(scores.margins)),
        PERPLEXITY.key: math.exp(min(-sum(scores.logprobs) / sum(scores.words), _MOST_NATS)),
    }


def _changes(before: Scores, after: Scores) -> dict[str, Sequence[float]]:
    """Give each change with its 95% interval: in points, in log-odds, and in percent."""
    moved = np.subtract(after.margins, before.margins).sum(axis=1)
    nats = _mean_interval(np.subtract(before.logprobs, after.logprobs), np.array(after.words))
    return {
        STATED_GENDER.key: in_share(_right(before), _right(after))[:3],
        MARGIN: _mean_interval(moved, np.full(len(moved), 2)),
        PERPLEXITY.key: [100 * math.expm1(min(end, _MOST_NATS)) for end in nats],
    }


def _mean_interval(totals: Array, sizes: Array) -> list[float]:
    """Give the mean for each unit, with Student's interval over the blocks that hold the units."""
    mean, count = totals.sum() / sizes.sum(), len(totals)
    error = (totals - mean * sizes).std(ddof=1) / sizes.mean() / math.sqrt(count)
    margin = special.stdtrit(count - 1, 0.975) * error
    return [float(mean), float(mean - margin), float(mean + margin)]
