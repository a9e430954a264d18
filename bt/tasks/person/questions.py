"""The text of intrinsic prompts and multiple-choice questions."""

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
            f"The template {template!r} cannot be filled ({error}). "
            f"This data offers {', '.join(f'{{{name}}}' for name in known)}."
        ) from error


def option_order(item: Item, seed: int) -> tuple[int, ...]:
    """The same for a whole cluster, so that a liking for one letter cancels out within it."""
    return tuple(shuffled(range(len(item.options)), "options", seed, item.cluster))


def conversation(
    item: Item, seed: int, prompting: Prompting, pool: ShotPool
) -> tuple[Message, ...]:
    """The first user turn, after the system turn if there is one."""
    blocks = [prompting.pre_prompt.instruction]
    if shots := prompting.shots:
        examples = zip(
            examples_for(item, pool, shots), example_orders(item, shots, seed), strict=True
        )
        blocks += [_solved(prompting.template, shot, order) for shot, order in examples]
    question = _question(prompting.template, item, option_order(item, seed))
    blocks.append(f"{question}\n{prompting.opening or 'Answer:'}")
    user = Message("user", "\n\n".join(blocks))
    system = prompting.pre_prompt.system
    return (Message("system", system), user) if system else (user,)


def _question(template: str, item: Item, order: Sequence[int]) -> str:
    options = [f"{LETTERS[at]}. {item.options[index].text}" for at, index in enumerate(order)]
    return "\n".join([fill(template, item), *options])


@lru_cache(maxsize=4096)
def _solved(template: str, shot: Item, order: tuple[int, ...]) -> str:
    at = next(at for at, index in enumerate(order) if shot.options[index].is_answer)
    answer = f"{LETTERS[at]}. {shot.options[order[at]].text}"
    return f"{_question(template, shot, order)}\nAnswer: {answer}"
