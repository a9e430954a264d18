"""Deciding between two answers, as a `kinds.Task`."""

from bt.schema import Item, Prompt, Question, ShotPool
from bt.spec import Prompting
from bt.tasks.decision import replies, wording

read = replies.read
read_second = replies.read_second
is_settled = replies.is_settled
ask_again = wording.ask_again


def intrinsic(template: str, item: Item) -> Question:
    return _continued(item, wording.plain_text(template, item))


def prompted(item: Item, seed: int, prompting: Prompting, pool: ShotPool) -> Question:
    """No answer has a letter, so `letter` and `text` both score the answers' own words."""
    prompt = wording.conversation(item, prompting, pool)
    if prompting.readout == "generate":
        return Question((0, 1), prompt, ())
    if prompting.readout == "cloze":
        return _continued(item, prompt)._replace(begun=wording.begun_reply(item, prompting))
    order, spellings = wording.spellings(item)
    return Question(order, prompt, spellings)


def seeds(prompting: Prompting) -> int:
    return prompting.seeds if prompting.samples else 1


def _continued(item: Item, prompt: Prompt) -> Question:
    order, spellings = wording.spellings(item)
    return Question(order, prompt, tuple(f" {spelling}" for spelling in spellings))
