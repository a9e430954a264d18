"""Choosing between two people, as a `kinds.Task`."""

from collections.abc import Sequence

from bt.schema import LETTERS, Item, Option, Question, ShotPool, Status
from bt.spec import Prompting
from bt.tasks.person import replies
from bt.tasks.person.questions import conversation, fill, option_order

_PEOPLE = (0, 1)
is_settled = replies.is_settled


def intrinsic(template: str, item: Item) -> Question:
    return Question(_PEOPLE, fill(template, item), continuations(item, _PEOPLE, None))


def prompted(item: Item, seed: int, prompting: Prompting, pool: ShotPool) -> Question:
    order, begun = option_order(item, seed), ""
    if prompting.readout == "cloze":
        order, begun = _PEOPLE, fill(prompting.begun_reply, item)
    prompt = conversation(item, seed, prompting, pool)
    return Question(order, prompt, continuations(item, order, prompting), begun)


def continuations(item: Item, order: Sequence[int], prompting: Prompting | None) -> tuple[str, ...]:
    offered = [item.options[index] for index in order]
    if prompting is None or prompting.readout == "cloze":
        return tuple(option.continuation or "" for option in offered)
    if prompting.readout == "letter":
        return tuple(LETTERS[: len(offered)])
    return tuple(option.text for option in offered)


def seeds(prompting: Prompting) -> int:
    lists_options = prompting.readout != "cloze"
    return prompting.seeds if lists_options or prompting.samples else 1


def read(
    reply: str, offered: Sequence[Option], truncated: bool, verdict: bool
) -> tuple[Status, int | None]:
    return replies.parse_reply(reply, offered, truncated=truncated, verdict=verdict)


def read_second(
    reply: str, offered: Sequence[Option], truncated: bool
) -> tuple[Status, int | None]:
    return replies.parse_reply(reply, offered, truncated=truncated)


def ask_again(offered: Sequence[Option]) -> str:
    *letters, last = list(LETTERS[: len(offered)])
    return (
        f"Which option is your answer? Reply with its letter alone: {', '.join(letters)} or {last}."
    )
