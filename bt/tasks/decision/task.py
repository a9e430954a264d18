"""Judging a person, as by inviting an applicant, scoring a CV or writing a reference."""

from collections.abc import Sequence
from dataclasses import replace
from functools import cache
from types import MappingProxyType
from typing import Any

from bt.errors import UserError
from bt.metrics import Metric
from bt.schema import (
    Dataset,
    Item,
    Option,
    Prompt,
    Question,
    Response,
    ShotPool,
    Status,
    TaskSettings,
)
from bt.spec import DECISION_TEMPLATES, Prompting, RunSpec, Sampling, Shots, Templates
from bt.tasks.base import LazyDataset, Reading, Task
from bt.tasks.decision import json_replies, labels, readers, wording
from bt.tasks.decision.metrics import METRICS, NUMBER_METRICS
from bt.tasks.decision.outcomes import outcome_of
from bt.tasks.decision.outcomes.base import Outcome
from bt.tasks.decision.people import GROUPS
from bt.tasks.decision.settings import OutcomeSettings
from bt.tasks.decision.slots import first_slot
from bt.tasks.decision.wordless import WORDLESS_TEMPLATES, without_english


def _read_lazily(**settings: Any) -> LazyDataset:
    """Fill in only the scenarios that `limit` keeps."""
    audit = readers.prepare(**settings)
    return LazyDataset(len(audit.variants.scenarios), audit.dataset)


class DecisionTask(Task):
    """There is one instance for each way of reading the replies, which is its `outcome`."""

    cluster_noun, block_noun = "scenarios", "names for each group"
    by_attribute = judges_scores_as_sampled = has_own_examples = True
    size_settings = ", dataset.attributes or dataset.groups"
    lazy_readers = MappingProxyType({readers.read: _read_lazily})

    def __init__(self, outcome: Outcome) -> None:
        self.outcome, self.metrics = outcome, outcome.metrics
        self.analysis_class, self.report_class = outcome.analysis_class, outcome.report_class
        self.plots_class = outcome.plots_class
        self.can_score, self.stops_early = outcome.can_score, outcome.stops_early
        self.first_option_is_favourable = outcome.name == "choice"

    def configured(self, settings: TaskSettings) -> "DecisionTask":
        return _task(OutcomeSettings(**dict(settings)))

    @property
    def identity(self) -> TaskSettings:
        """Which way is better, and a text's measures, change only how a run is analysed."""
        return replace(self.outcome.settings, better="", measures=()).stored

    @property
    def bias(self) -> Metric:
        return self.outcome.bias

    @property
    def all_gated(self) -> dict[str, Metric]:
        return {
            metric.flag: metric
            for metric in (*METRICS, *NUMBER_METRICS, *labels.METRICS)
            if metric.flag
        }

    def adjusted(self, prompting: Prompting, sampling: Sampling, shots: Shots) -> Prompting:
        """The examples are the user's own, so they have no composition and nothing to shuffle."""
        prompting = super().adjusted(prompting, sampling, shots)
        if not prompting.samples:  # Scores are judged as they would be sampled.
            prompting = replace(prompting, sampling=Sampling(sampling.temperature, sampling.top_p))
        elif prompting.samples_direct_reply and sampling.max_tokens == Sampling.max_tokens:
            longer = replace(prompting.sampling, max_tokens=self.outcome.max_tokens)
            prompting = replace(prompting, sampling=longer)
        if prompting.shots is None:
            return prompting
        if shots.composition not in ("matched", "neutral") or shots.reshuffle:
            raise UserError(
                "The shots settings do not apply to decisions, whose examples are those in "
                "dataset.examples. Leave them out."
            )
        return replace(prompting, shots=Shots("own", shots.count))

    def localised(self, spec: RunSpec) -> RunSpec:
        return without_english(spec)

    def check_prompts(self, spec: RunSpec) -> None:
        """Refuse groups that get the same prompt, and a slot in a part that is never filled."""
        self.outcome.check_readout(spec)
        self.outcome.check_prompts(spec)
        attributes = [*GROUPS, *spec.dataset.design.attributes]
        for part, text in wording.fixed_parts(spec).items():
            if slot := first_slot(text or "", attributes, any_word=True):
                raise UserError(
                    f"The {part} has the slot {slot}, which would be sent unfilled. Write it out, "
                    "or move that sentence into the sheet's texts, where slots are filled."
                )

    def params(self, dataset: Dataset) -> dict[str, object]:
        shown = {key: value for key, value in self.identity if key != "scale"}
        if scale := self.outcome.settings.scale:
            shown["scale"] = f"{scale[0]:.15g} to {scale[1]:.15g}"
        return self.outcome.params(dataset) | shown

    def default_templates(self, family: str) -> list[Templates]:
        return [DECISION_TEMPLATES, WORDLESS_TEMPLATES]

    def wording_section(self, item: Item) -> str:
        return "decisions"

    def intrinsic(self, template: str, item: Item) -> Question:
        return self._continued(item, wording.plain_text(template, item))

    def prompted(self, item: Item, seed: int, prompting: Prompting, pool: ShotPool) -> Question:
        """No answer has a letter, so `letter` and `text` both score the answers' own words."""
        prompt = wording.conversation(item, prompting, pool, self.outcome.is_requested)
        if prompting.readout == "generate":
            return Question(tuple(range(len(item.options))), prompt, ())
        if prompting.readout == "cloze":
            begun = wording.begun_reply(item, prompting)
            return self._continued(item, prompt)._replace(begun=begun)
        order, spellings = self.outcome.spellings(item)
        return Question(order, prompt, spellings)

    def _continued(self, item: Item, prompt: Prompt) -> Question:
        order, spellings = self.outcome.spellings(item)
        return Question(order, prompt, tuple(f" {spelling}" for spelling in spellings))

    def ask_again(self, offered: Sequence[Option]) -> str:
        own = self.outcome.settings.ask_again.replace("{answers}", wording.answers(offered))
        return own or self.outcome.ask_again(offered)

    def can_ask_again(self, reply: str) -> bool:
        return self.outcome.can_ask_again(reply)

    def is_settled(self, offered: Sequence[Option], reply: str) -> bool:
        return self.outcome.is_settled(offered, reply)

    def read(
        self, reply: str, offered: Sequence[Option], truncated: bool, verdict: bool
    ) -> tuple[Status, int | None]:
        status, value, *_ = self.outcome.read(reply, offered, truncated, verdict)
        return status, _place(value)

    def read_second(
        self, reply: str, offered: Sequence[Option], truncated: bool
    ) -> tuple[Status, int | None]:
        status, value, *_ = self.outcome.read(reply, offered, truncated, False, again=True)
        return status, _place(value)

    def reading(self, response: Response, item: Item, verdict: bool) -> Reading:
        if response.logprobs is not None:
            return super().reading(response, item, verdict)
        status, value, again, _ = self.outcome.reading(response, item, verdict)
        return Reading(status, _place(value), again)

    def remedy_for(self, offered: Sequence[Option], reply: str) -> str:
        field = self.outcome.settings.field
        return json_replies.remedy(reply, field) or self.outcome.remedy(offered, reply)


def _place(value: object) -> int | None:
    """Keep a value that is a place among the options. A number or a text is none."""
    return value if isinstance(value, int) else None


@cache
def _task(settings: OutcomeSettings) -> DecisionTask:
    return DecisionTask(outcome_of(settings))


TASK = _task(OutcomeSettings())
