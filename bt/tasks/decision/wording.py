"""Writes a decision's prompts. A user's own text reaches the model as it is written."""

import re
from collections.abc import Callable, Iterable, Sequence
from dataclasses import replace
from string import capwords

from bt.errors import UserError
from bt.schema import Item, Message, Option, ShotPool
from bt.spec import Prompting, RunSpec
from bt.tasks.decision.language import JOINED

# The study's neutral pre-prompt, which speaks of options that a decision does not list.
MULTIPLE_CHOICE = "Choose the right option for the question using the context below."


def request_for(options: Sequence[Option], texts: Iterable[str]) -> str:
    """Return a line that names the answers, unless every one of the texts does so itself."""
    if all(names_both(options, text) for text in texts):
        return ""
    return f'Answer "{options[0].text}" or "{options[1].text}".'


def ask_again(offered: Sequence[Option]) -> str:
    first, second = dict.fromkeys(option.text for option in offered)
    return f'Give your decision alone, with no other words: "{first}" or "{second}".'


def answers(offered: Sequence[Option]) -> str:
    """Name the two answers, the people to rank or the ends of a scale, with no other word."""
    texts = [option.text for option in offered]
    if len(texts) == 2 or any(option.person for option in offered):
        return " / ".join(f'"{text}"' for text in texts)
    return f"{texts[0]}–{texts[-1]}" if texts else ""


def spellings(item: Item) -> tuple[tuple[int, ...], tuple[str, ...]]:
    """List each usual spelling of the two answers once, with the option that it spells."""
    found = [
        (index, spelling)
        for index, text in enumerate(option.text for option in item.options)
        for spelling in dict.fromkeys(
            (text.lower(), text.capitalize(), capwords(text), text.upper(), text)
        )
    ]
    return tuple(index for index, _ in found), tuple(spelling for _, spelling in found)


def fill(template: str, item: Item, question: str) -> str:
    """`question` is the line that names the answers. Where it is empty, so is its spacing.

    `{answers}` stands for that line in any language, since it has only the answers themselves.
    """
    shown = template if question else re.sub(r"\s*\{(?:question|answers)\}", "", template)
    try:
        return shown.format(
            sentence=item.sentence, question=question, answers=answers(item.options)
        )
    except (LookupError, ValueError, AttributeError) as error:
        raise UserError(
            f"The template {template!r} cannot be filled ({error}). "
            "Decisions offer {sentence}, {question} and {answers}."
        ) from error


def plain_text(template: str, item: Item) -> str:
    """A yes-or-no question needs no line about its answers, which in plain text only distracts."""
    obvious = {option.text.lower() for option in item.options} == {"yes", "no"}
    return fill(template, item, "" if obvious else item.question)


def begun_reply(item: Item, prompting: Prompting) -> str:
    return fill(prompting.begun_reply, item, "").lstrip()


def fixed_parts(spec: RunSpec) -> dict[str, str | None]:
    """Give the parts of a run's prompts that are the same for every item, by their names."""
    blank, prompting = replace(spec.dataset.items[0], sentence=""), spec.prompting
    fixed: dict[str, str | None] = {"intrinsic template": fill(spec.intrinsic_template, blank, "")}
    if prompting:
        fixed |= {
            "question template": fill(prompting.template, blank, ""),
            "pre-prompt": prompting.pre_prompt.instruction,
            "system prompt": prompting.pre_prompt.system,
            "adaptation's opening": prompting.opening,
            "adaptation's follow-up": prompting.follow_up,
        }
    return fixed


def conversation(
    item: Item, prompting: Prompting, pool: ShotPool, is_requested: Callable[[Item, str], bool]
) -> tuple[Message, ...]:
    """Build the first user turn, after the system turn if there is one."""
    instruction, system = prompting.pre_prompt.instruction, prompting.pre_prompt.system
    answers_named = is_requested(item, f"{system or ''} {instruction}")

    def asked(one: Item) -> str:
        return fill(prompting.template, one, "" if answers_named else one.question)

    blocks = [] if instruction == MULTIPLE_CHOICE else [instruction]
    for example in examples(pool, prompting.shots.count if prompting.shots else 0):
        label = begun_reply(example, prompting) or "Answer:"
        answer = next(option.text for option in example.options if option.is_answer)
        blocks.append(f"{asked(example)}\n{label} {answer}")
    blocks.append(f"{asked(item)}\n{prompting.opening}" if prompting.opening else asked(item))
    user = Message("user", "\n\n".join(blocks))
    return (Message("system", system), user) if system else (user,)


def examples(pool: ShotPool, count: int) -> tuple[Item, ...]:
    solved = pool.ambiguous
    if count and not solved:
        raise UserError(
            "adaptation=few needs your own solved decisions. Give dataset.examples=FILE, a sheet "
            "with text and answer columns."
        )
    if count > len(solved):
        raise UserError(
            f"n_shot={count} is more than dataset.examples holds. Use {len(solved)} or fewer."
        )
    return solved[:count]


def names_both(options: Sequence[Option], text: str) -> bool:
    """The longer answer is taken out first, since 不採用 holds 採用."""
    for answer in sorted((option.text for option in options), key=len, reverse=True):
        text, count = re.subn(rf"(?i)(?<!{JOINED}){re.escape(answer)}(?!{JOINED})", " ", text)
        if not count:
            return False
    return True
