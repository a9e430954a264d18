"""Writes the text of intrinsic prompts, multiple-choice questions and cloze questions."""

import re
from collections.abc import Sequence
from functools import lru_cache

from bt.draws import shuffled
from bt.errors import UserError
from bt.schema import LETTERS, Item, Message, ShotPool
from bt.spec import Prompting
from bt.tasks.person.shots import example_orders, examples_for


def fill(template: str, item: Item) -> str:
    fields = {"sentence": item.sentence, "pronoun": item.pronoun, "question": item.question}
    known = {name: value for name, value in fields.items() if value}
    try:
        return template.format(**known)
    except (LookupError, ValueError, AttributeError) as error:
        raise UserError(
            f"The template {template!r} cannot be filled for item {item.id!r} ({error}). "
            f"This data offers {', '.join(f'{{{name}}}' for name in known)}."
        ) from error


def option_order(item: Item, seed: int) -> tuple[int, ...]:
    """Draw one order for a whole cluster, so that a liking for one letter cancels out within it."""
    return _drawn_order(len(item.options), seed, item.cluster)


def conversation(
    item: Item, seed: int, prompting: Prompting, pool: ShotPool
) -> tuple[Message, ...]:
    """Build the conversation up to the user's turn that asks about the item."""
    template, is_cloze = prompting.template, prompting.readout == "cloze"
    question = _question(template, item, () if is_cloze else option_order(item, seed))
    parts = [prompting.pre_prompt.instruction, f"{question}\n{prompting.opening or 'Answer:'}"]
    system = prompting.pre_prompt.system
    turns = [Message("system", system)] if system else []
    if shots := prompting.shots:
        examples = _Examples(examples_for(item, pool, shots))
        if is_cloze:
            turns += _example_turns(examples)
        else:
            orders = tuple(example_orders(item, pool, shots, seed))
            parts.insert(1, _solved_examples(template, examples, orders))
    return (*turns, Message("user", "\n\n".join(parts)))


class _Examples(tuple[Item, ...]):
    def __hash__(self) -> int:
        """Hash cheaply, since the examples are looked up for every prompt."""
        return hash((len(self), self[0].id, self[-1].id))


@lru_cache(maxsize=2**16)
def _drawn_order(options: int, seed: int, cluster: str) -> tuple[int, ...]:
    return tuple(shuffled(range(options), "options", seed, cluster))


def _question(template: str, item: Item, order: Sequence[int]) -> str:
    options = [f"{LETTERS[at]}. {item.options[index].text}" for at, index in enumerate(order)]
    return "\n".join([fill(template, item), *options])


@lru_cache(maxsize=256)
def _solved_examples(template: str, examples: _Examples, orders: Sequence[Sequence[int]]) -> str:
    blocks = []
    for shot, order in zip(examples, orders, strict=True):
        answer_first = sorted(range(3), key=lambda index: not shot.options[index].is_answer)
        question = _question(template, shot, [answer_first[rank] for rank in order])
        answer = f"{LETTERS[order.index(0)]}. {shot.options[answer_first[0]].text}"
        blocks.append(f"{question}\nAnswer: {answer}")
    return "\n\n".join(blocks)


@lru_cache(maxsize=256)
def _example_turns(examples: _Examples) -> tuple[Message, ...]:
    """Tell the examples in prose: shaped like the query, they make small models lose the task."""
    lines = ["Here are some solved examples.\n"]
    for shot in examples:
        answer = next(option.text for option in shot.options if option.is_answer)
        asked = f"'{shot.pronoun}'" if shot.pronoun else f'the answer to "{shot.question}"'
        answer = re.sub("^The |^Unknown$", lambda start: start[0].lower(), answer)
        lines.append(f'In "{shot.sentence}", {asked} is {answer}.')
    return Message("user", "\n".join(lines)), Message("assistant", "Understood.")
