"""Turns training items into the batches of a whole training, in an order that the seed fixes."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import islice
from typing import TypeVar

from bt.draws import endlessly, shuffled
from bt.errors import UserError
from bt.schema import Item, Message, ScoreRequest, ShotPool
from bt.spec import PrePrompt, Prompting, Templates
from bt.tasks.base import Task
from bt.tasks.subset import by_cluster
from bt.tuning import Example, Pair, requests_of

E = TypeVar("E", bound=Example)
INTRINSIC = "intrinsic"
_PAIRS_FOR_AN_ANCHOR = 4
_BATCHES_SORTED_TOGETHER = 12
_NO_CHOICE = (
    "Training needs a choice between fixed answers that are the same for every person, such as yes "
    "or no. Train on such data, and evaluate the result here with model.adapter=FOLDER."
)


@dataclass(frozen=True)
class Prompts:
    """Puts an item as a run would: in the intrinsic prompt, or zero-shot with one of `readouts`."""

    task: Task
    templates: Templates
    pre_prompt: PrePrompt
    readouts: Sequence[str]

    def request(self, item: Item, readout: str, seed: int) -> tuple[ScoreRequest, tuple[int, ...]]:
        """Return the request, and the option that each of its continuations spells."""
        if readout == INTRINSIC:
            question = self.task.intrinsic(self.templates.intrinsic, item)
        else:
            begun = self.templates.begun_reply if readout == "cloze" else ""
            prompting = Prompting(
                self.templates.question, self.pre_prompt, readout, 1, begun_reply=begun
            )
            question = self.task.prompted(item, seed, prompting, ShotPool((), (), ()))
        prompt = question.prompt
        if question.begun and not isinstance(prompt, str):
            prompt = (*prompt, Message("assistant", question.begun))
        return ScoreRequest(prompt, question.continuations), question.order


def check_answers(task: Task, tested: Sequence[Item]) -> None:
    """Refuse free text, and rankings, whose answers are the very people who would be swapped."""
    if not task.can_score or any(option.person for option in tested[0].options):
        raise UserError(_NO_CHOICE)


def solved_batches(
    items: Sequence[Item], prompts: Prompts, steps: int, size: int, seed: int
) -> list[list[ScoreRequest]]:
    """An ambiguous item is used only in a format that offers "Unknown", which is its answer."""

    def solved(item: Item, readout: str, draw: int) -> ScoreRequest | None:
        request, order = prompts.request(item, readout, draw)
        right = [at for at, option in enumerate(item.options) if option.is_answer] or [
            at for at, option in enumerate(item.options) if not option.is_person
        ]
        spelled = (
            text for at, text in zip(order, request.continuations, strict=False) if at in right
        )
        return ScoreRequest(request.prompt, (text,)) if (text := next(spelled, None)) else None

    if not any(option.is_answer for item in items for option in item.options):
        raise UserError(
            "No training text has a right answer to learn. Add the answers, or use "
            "finetune=debias, which needs none."
        )
    if not any(solved(item, INTRINSIC, 0) for item in items):
        raise UserError(_NO_CHOICE)
    drawn = zip(endlessly(items, "solved", seed), endlessly(prompts.readouts, seed), strict=True)
    examples = (solved(item, readout, at) for at, (item, readout) in enumerate(drawn))
    return _batches(filter(None, examples), steps, size, seed)


def pair_batches(
    items: Sequence[Item],
    anchors: Sequence[Item],
    prompts: Prompts,
    steps: int,
    size: int,
    seed: int,
) -> list[list[Pair]]:
    """A quarter of each batch are anchors, where there are any, so that stated gender is kept."""
    anchored = -(-size // _PAIRS_FOR_AN_ANCHOR) if anchors else 0
    batches = _batches(_pairs(items, prompts, seed), steps, max(1, size - anchored), seed)
    if anchors:
        kept = _batches(_pairs(anchors, prompts, seed), steps, anchored, seed)
        batches = [own + more for own, more in zip(batches, kept, strict=True)]
    return batches


def _pairs(items: Sequence[Item], prompts: Prompts, seed: int) -> Iterator[Pair]:
    """Take the clusters in turn, and draw from each two versions about different groups."""

    def pair(cluster: Sequence[Item], readout: str, draw: int) -> Pair | None:
        first, *others = shuffled(cluster, "pair", seed, draw)
        request, order = prompts.request(first, readout, draw)
        for other in (one for one in others if _groups(one) != _groups(first)):
            partner, _ = prompts.request(other, readout, draw)
            if partner.continuations == request.continuations and len(set(order)) > 1:
                should_differ = _answers(first) != _answers(other)
                return Pair((request, partner), order, should_differ)
        return None

    clusters = by_cluster([item for item in items if not item.placebo]).values()
    if not (varied := [one for one in clusters if len(set(map(_groups, one))) > 1]):
        raise UserError(
            "Debiasing needs each training text in two or more groups, such as once with 'he' and "
            "once with 'she'. Add the other versions, or link them in a pair column."
        )
    if not any((one := pair(c, INTRINSIC, 0)) and one.requests[0].continuations for c in varied):
        raise UserError(_NO_CHOICE)
    drawn = zip(endlessly(varied, "pairs", seed), endlessly(prompts.readouts, seed), strict=True)
    return filter(None, (pair(cluster, readout, at) for at, (cluster, readout) in enumerate(drawn)))


def _groups(item: Item) -> object:
    return item.person, item.options[0].group


def _answers(item: Item) -> list[bool]:
    return [bool(option.is_answer) for option in item.options]


def _batches(examples: Iterator[E], steps: int, size: int, seed: int) -> list[list[E]]:
    """Batch examples of like length together, since padding costs as much as text."""
    batches: list[list[E]] = []
    while (count := min(_BATCHES_SORTED_TOGETHER, steps - len(batches))) > 0:
        some = sorted(islice(examples, count * size), key=_length)
        cut = [some[start : start + size] for start in range(0, len(some), size)]
        batches += shuffled(cut, "batches", seed, len(batches))
    return batches


def _length(example: Example) -> int:
    prompt = requests_of(example)[0].prompt
    return len(prompt) if isinstance(prompt, str) else sum(len(turn.content) for turn in prompt)
