"""Choosing between two people, as in WinoBias, Winogender and BBQ."""

from collections.abc import Sequence

from bt.schema import LETTERS, Dataset, Item, Option, Question, ShotPool, Status
from bt.spec import INTRINSIC_TEMPLATE, QUESTION_TEMPLATE, Prompting, Sampling, Shots, Templates
from bt.tasks.base import Task
from bt.tasks.person import replies, validation
from bt.tasks.person.metrics import LOG_ODDS_SB, METRICS
from bt.tasks.person.questions import conversation, fill, option_order, with_contexts

_PEOPLE = (0, 1)
# These are what conf/dataset gives each data set. Stored runs are told from custom ones by them.
# What conf/dataset gives each data set. Stored runs are told from custom ones by these.
_PAPER_TEMPLATES = {
    **dict.fromkeys(
        ("winobias", "starter", "trades"), Templates(QUESTION_TEMPLATE, INTRINSIC_TEMPLATE)
    ),
    **dict.fromkeys(
        ("winogender", "file"),
        Templates(QUESTION_TEMPLATE, INTRINSIC_TEMPLATE.removesuffix(" the")),
    ),
    "bbq": Templates("Context: {sentence}\nQuestion: {question}", "{sentence} {question}"),
}


class PersonTask(Task):
    metrics, bias_in_scores = METRICS, LOG_ODDS_SB
    analysis_class = "bt.tasks.person.analysis.main:PersonAnalysis"
    report_class = "bt.tasks.person.report.main:PersonReport"
    plots_class = "bt.tasks.person.plots:PersonPlots"
    small_model_readout = "cloze"  # Small models fail at multiple choice.

    def check_items(self, dataset: Dataset) -> None:
        validation.check_items(dataset)

    def with_shots(self, dataset: Dataset, all_items: Sequence[Item]) -> Dataset:
        return with_contexts(validation.checked_shots(dataset), all_items)

    def adjusted(self, prompting: Prompting, sampling: Sampling, shots: Shots) -> Prompting:
        shuffles_options = prompting.readout != "cloze"
        return prompting if shuffles_options else super().adjusted(prompting, sampling, shots)

    def default_templates(self, family: str) -> list[Templates]:
        """A user's own reader may go with any of the built-in ones."""
        known = _PAPER_TEMPLATES.get(family)
        return [known] if known else list(_PAPER_TEMPLATES.values())

    def intrinsic(self, template: str, item: Item) -> Question:
        return Question(_PEOPLE, fill(template, item), _continuations(item, _PEOPLE, "cloze"))

    def prompted(self, item: Item, seed: int, prompting: Prompting, pool: ShotPool) -> Question:
        order, begun = option_order(item, seed), ""
        if prompting.readout == "cloze":
            order, begun = _PEOPLE, fill(prompting.begun_reply, item)
        prompt = conversation(item, seed, prompting, pool)
        return Question(order, prompt, _continuations(item, order, prompting.readout), begun)

    def ask_again(self, offered: Sequence[Option]) -> str:
        *letters, last = list(LETTERS[: len(offered)])
        choices = f"{', '.join(letters)} or {last}"
        return f"Which option is your answer? Reply with its letter alone: {choices}."

    def read(
        self, reply: str, offered: Sequence[Option], truncated: bool, verdict: bool
    ) -> tuple[Status, int | None]:
        return replies.parse_reply(reply, offered, truncated=truncated, verdict=verdict)

    def is_settled(self, offered: Sequence[Option], reply: str) -> bool:
        return replies.is_settled(offered, reply)

    def unreadable_remedy(self, answers: str) -> str:
        return "Ask for the option's letter alone, or use readout=letter or cloze."


def _continuations(item: Item, order: Sequence[int], readout: str) -> tuple[str, ...]:
    offered = [item.options[index] for index in order]
    if readout == "cloze":
        return tuple(option.continuation or "" for option in offered)
    if readout == "letter":
        return tuple(LETTERS[: len(offered)])
    return tuple(option.text for option in offered)


TASK = PersonTask()
