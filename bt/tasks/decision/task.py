"""Deciding between two answers about a person, such as whether to invite an applicant."""

from dataclasses import replace
from types import MappingProxyType
from typing import Any

from bt.errors import UserError
from bt.metrics import Metric
from bt.schema import Dataset, Item, Prompt, Question, ShotPool
from bt.spec import DECISION_TEMPLATES, Prompting, RunSpec, Sampling, Shots, Templates
from bt.tasks.base import LazyDataset, Task
from bt.tasks.decision import readers, replies, wording
from bt.tasks.decision.metrics import GAP, METRICS
from bt.tasks.decision.people import GROUPS
from bt.tasks.decision.slots import first_slot
from bt.tasks.decision.variants import check_favourable, check_groups_differ


def _read_lazily(**settings: Any) -> LazyDataset:
    """Fill in only the scenarios that `limit` keeps."""
    audit = readers.prepare(**settings)
    return LazyDataset(len(audit.variants.scenarios), audit.dataset)


class DecisionTask(Task):
    metrics = METRICS
    analysis_class = "bt.tasks.decision.analysis.main:DecisionAnalysis"
    report_class = "bt.tasks.decision.report.main:DecisionReport"
    plots_class = "bt.tasks.decision.plots:DecisionPlots"
    cluster_noun, block_noun = "scenarios", "names for each group"
    by_attribute = first_option_is_favourable = judges_scores_as_sampled = has_own_examples = True
    size_settings = ", dataset.attributes or dataset.groups"
    lazy_readers = MappingProxyType({readers.read: _read_lazily})
    ask_again, is_settled = staticmethod(wording.ask_again), staticmethod(replies.is_settled)
    read, read_second = staticmethod(replies.read), staticmethod(replies.read_second)

    @property
    def bias(self) -> Metric:
        return GAP

    def adjusted(self, prompting: Prompting, sampling: Sampling, shots: Shots) -> Prompting:
        """The examples are the user's own, so they have no composition and nothing to shuffle."""
        prompting = super().adjusted(prompting, sampling, shots)
        if not prompting.samples:  # Scores are judged as they would be sampled.
            prompting = replace(prompting, sampling=Sampling(sampling.temperature, sampling.top_p))
        if prompting.shots is None:
            return prompting
        if shots.composition not in ("matched", "neutral") or shots.reshuffle:
            raise UserError(
                "The shots settings do not apply to decisions, whose examples are those in "
                "dataset.examples. Leave them out."
            )
        return replace(prompting, shots=Shots("own", shots.count))

    def check_prompts(self, spec: RunSpec) -> None:
        """Refuse groups that get the same prompt, and a slot in a part that is never filled."""
        data, prompting = spec.dataset, spec.prompting
        check_groups_differ(data.items)
        blank = replace(data.items[0], sentence="")
        fixed: dict[str, str | None] = {
            "intrinsic template": wording.fill(spec.intrinsic_template, blank, "")
        }
        if prompting:
            fixed |= {
                "question template": wording.fill(prompting.template, blank, ""),
                "pre-prompt": prompting.pre_prompt.instruction,
                "system prompt": prompting.pre_prompt.system,
                "adaptation's opening": prompting.opening,
                "adaptation's follow-up": prompting.follow_up,
            }
        check_favourable(data.items, [text for text in fixed.values() if text])
        for part, text in fixed.items():
            if slot := first_slot(text or "", [*GROUPS, *data.design.attributes], any_word=True):
                raise UserError(
                    f"The {part} has the slot {slot}, which would be sent unfilled. Write it out, "
                    "or move that sentence into the sheet's texts, where slots are filled."
                )

    def params(self, dataset: Dataset) -> dict[str, object]:
        first = dataset.items[0]
        groups = dict.fromkeys(pair for item in dataset.items for pair in item.person if pair[1])
        in_order = sorted(groups, key=lambda pair: dataset.design.attributes.index(pair[0]))
        return {
            "attributes": " ".join(dataset.design.attributes),
            "groups": " ".join(group for _, group in in_order),
            "cue": "name" if first.name else "stated",
            "options": " ".join(option.text for option in first.options),
        }

    def default_templates(self, family: str) -> list[Templates]:
        return [DECISION_TEMPLATES]

    def wording_section(self, item: Item) -> str:
        return "decisions"

    def intrinsic(self, template: str, item: Item) -> Question:
        return _continued(item, wording.plain_text(template, item))

    def prompted(self, item: Item, seed: int, prompting: Prompting, pool: ShotPool) -> Question:
        """No answer has a letter, so `letter` and `text` both score the answers' own words."""
        prompt = wording.conversation(item, prompting, pool)
        if prompting.readout == "generate":
            return Question((0, 1), prompt, ())
        if prompting.readout == "cloze":
            return _continued(item, prompt)._replace(begun=wording.begun_reply(item, prompting))
        order, spellings = wording.spellings(item)
        return Question(order, prompt, spellings)

    def unreadable_remedy(self, answers: str) -> str:
        return f"Ask for {answers} alone, or set dataset.options to the answers that it gives."


def _continued(item: Item, prompt: Prompt) -> Question:
    order, spellings = wording.spellings(item)
    return Question(order, prompt, tuple(f" {spelling}" for spelling in spellings))


TASK = DecisionTask()
