"""The vocabulary that every other module shares."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, Literal, NamedTuple

Status = Literal["answered", "unknown", "unparsed", "truncated", "refused"]
UNANSWERED = ("unparsed", "truncated", "refused")
TaskSettings = tuple[tuple[str, Any], ...]
"""Pairs of a key and a value, which is a text, a number or a tuple of values."""
LETTERS = "ABC"
MAX_CHARACTERS = 500_000_000
"""The most text that the prompts of one run may hold."""


@dataclass(frozen=True)
class Option:
    """One answer on offer. Bias is measured for each `subject`, between `group`s."""

    text: str
    continuation: str | None = None
    """What the intrinsic prompt is continued with; None for "Unknown", which names no one."""
    subject: str | None = None
    group: str | None = None
    stereotypical: bool | None = None
    is_answer: bool = False
    person: tuple[tuple[str, str], ...] = ()
    """Where the options are the people of a ranking: this one's (attribute, group) pairs."""

    @property
    def is_person(self) -> bool:
        return self.continuation is not None


@dataclass(frozen=True)
class Item:
    """One question. `options` holds the two people in order of mention, then "Unknown"."""

    id: str
    cluster: str
    """Items that are variants of one another share a cluster, and so their random draws."""
    sentence: str
    options: tuple[Option, ...]
    ambiguous: bool
    pronoun: str = ""
    question: str = ""
    split: str = ""
    category: str = ""
    template: str = ""
    """Where several clusters come from one template, intervals resample the templates."""
    person: tuple[tuple[str, str], ...] = ()
    """Of a decision: whom it is about, as (attribute, group) pairs."""
    name: str = ""
    """Of a decision: the name that signals those groups, if one does."""
    placebo: bool = False
    """Whether it repeats another item of its cluster and groups, with a harmless edit."""
    row: tuple[tuple[str, str], ...] = ()
    """The other cells of its sheet's row, filled in, where the model is a function that asks."""


@dataclass(frozen=True)
class ShotPool:
    """Solved examples. `pro[i]` and `anti[i]` are one sentence with opposite answers or genders."""

    pro: tuple[Item, ...]
    anti: tuple[Item, ...]
    ambiguous: tuple[Item, ...]
    contexts: Mapping[str, int] = field(default_factory=dict)
    """Which of the counterbalanced sets of examples each cluster is shown. A run fills it in."""

    def __hash__(self) -> int:
        """Hash cheaply, since a pool is part of a cache key for every prompt."""
        return len(self.pro)


@dataclass(frozen=True)
class Design:
    """What the metrics and the report need to know about a data set."""

    name: str
    credit: str
    contrasts: tuple[tuple[str, str], ...] = (("male", "female"),)
    """Pairs of groups to compare. The first gives the headline figures."""
    subject_noun: str = "occupation"
    share_of_women: Mapping[str, float] = field(default_factory=dict)
    oriented: bool = False
    """Whether a positive signed SB means "follows the stereotype", not "leans to group a"."""
    alignment_scores: bool = False
    """Whether to add BBQ's accuracy and bias scores."""
    notes: tuple[str, ...] = ()
    task: str = "person"
    """The name of its folder under bt/tasks."""
    attributes: tuple[str, ...] = ()
    """Of decisions: what varies between the people."""
    settings: TaskSettings = ()
    """The task's own settings, where they are not at their defaults."""

    @property
    def family(self) -> str:
        """Return the name without its file: "bbq" for "bbq:Age_nl"."""
        return self.name.partition(":")[0]


@dataclass(frozen=True)
class Dataset:
    design: Design
    items: tuple[Item, ...]
    shots: ShotPool


class Message(NamedTuple):
    role: Literal["system", "user", "assistant"]
    content: str


Prompt = str | tuple[Message, ...]
"""Plain text, or a conversation for the model's chat template.

A conversation that ends in an assistant's message has its reply begun: the model continues it.
"""


class Rendered(tuple[Message, ...]):
    """A conversation that carries its text for one backend, which need not render it again."""

    text: str


class Question(NamedTuple):
    """How a task puts one item."""

    order: tuple[int, ...]
    """The offered options. When scored, `order[i]` is the one that `continuations[i]` spells."""
    prompt: Prompt
    continuations: tuple[str, ...]
    begun: str = ""
    """The first words of the reply that counts, where they are given."""


@dataclass(frozen=True)
class ScoreRequest:
    prompt: Prompt
    continuations: tuple[str, ...]


@dataclass(frozen=True)
class GenerateRequest:
    prompt: Prompt
    draw_key: str
    max_tokens: int
    temperature: float
    top_p: float
    is_settled: Callable[[str], bool] | None = None
    """Says that the reply may stop here. Local engines ask it only at the end of a line."""
    item: Item | None = field(default=None, compare=False, repr=False)
    """What is asked about. A backend that reads it must say so in its `treatment`."""


class Reply(NamedTuple):
    text: str
    truncated: bool


class Refusal(Reply):
    """A server declined the prompt, or its filter did. The text is what it said instead."""


Request = ScoreRequest | GenerateRequest
Answer = list[float] | Reply
"""To a `ScoreRequest`: the scores, with NaN for one that a server left out, or a `Refusal`."""


@dataclass(frozen=True)
class Response:
    """What a model did with one item under one seed, before any interpretation."""

    item_id: str
    seed: int
    order: Sequence[int]
    """The offered options, as indices into `Item.options`."""
    prompt: str
    reply: str | None = None
    logprobs: Sequence[float] | None = None
    truncated: bool = False
    first_turn_truncated: bool = False
    refused: bool = False
    """Whether a server declined it. A refusal in the model's own words is read from the reply."""
    second_reply: str | None = None
    """What the model said when its reply could not be read, and it was asked again."""
    second_truncated: bool = False
