"""What a kind of task declares, and how it puts its items to a model and reads the replies."""

import math
import re
from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from functools import cached_property
from pkgutil import resolve_name
from types import MappingProxyType
from typing import TYPE_CHECKING, NamedTuple, cast

from bt.draws import shuffled
from bt.errors import UserError
from bt.metrics import Metric
from bt.schema import (
    Dataset,
    Item,
    Message,
    Option,
    Question,
    Response,
    ShotPool,
    Status,
    TaskSettings,
)
from bt.spec import Prompting, RunSpec, Sampling, Shots, Templates

if TYPE_CHECKING:
    from bt.report.base import Report
    from bt.report.plots.base import Plots
    from bt.tasks.analysis import Analysis


class Reading(NamedTuple):
    status: Status
    choice: int | None
    """A place among the offered options."""
    asked_again: bool = False
    """Whether a second turn gave the answer."""


class LazyDataset(NamedTuple):
    """A data set that makes only the items that a run needs."""

    clusters: int
    make: Callable[[int | None, int], Dataset]
    """This takes the limit and the number of seeds."""


class Task:
    """A subclass needs only `metrics`. By default, the model picks one of each item's options."""

    metrics: Sequence[Metric]
    """The first is the headline, by which runs are plotted and prompts are ranked."""
    # These three load scipy and matplotlib, so they are named here and imported on first use.
    analysis_class = "bt.tasks.analysis:Analysis"
    report_class = "bt.report.base:Report"
    plots_class = "bt.report.plots.base:Plots"

    bias_in_scores: Metric | None = None
    """A finer measure of bias that scored runs have, whose change tells of a tuning."""
    cluster_noun = "clusters"
    block_noun = "templates"
    """What intervals resample, where that is not the clusters."""
    by_attribute = False
    """Whether a bias by any attribute counts, and not only the one in a run's first result."""
    first_option_is_favourable = False
    judges_scores_as_sampled = False
    """Whether the temperature and top_p also apply to a scored readout."""
    has_own_examples = False
    """Whether the few-shot examples are the user's own."""
    can_score = True
    """Whether its answers can be scored. If not, its runs have no intrinsic baseline."""
    stops_early = True
    """Whether a local engine asks `is_settled` while it writes a reply."""
    small_model_readout = "generate"
    size_settings = ""
    """The settings that shrink a run, apart from `limit` and `seeds`."""
    lazy_readers: Mapping[Callable[..., object], Callable[..., LazyDataset]] = MappingProxyType({})

    def configured(self, settings: TaskSettings) -> "Task":
        """Return the task as it is under a design's settings, the same object for equal ones."""
        return self

    @property
    def identity(self) -> TaskSettings:
        """Return those of its settings that make one run another."""
        return ()

    @property
    def name(self) -> str:
        return type(self).__module__.split(".")[-2]

    @property
    def headline(self) -> Metric:
        return self.metrics[0]

    @property
    def bias(self) -> Metric:
        """Return the metric whose change says that one run is less biased than another."""
        return self.headline

    @property
    def gated(self) -> dict[str, Metric]:
        return {metric.flag: metric for metric in self.metrics if metric.flag}

    @property
    def all_gated(self) -> dict[str, Metric]:
        """Return the gated metrics that it has under any settings."""
        return self.gated

    def has(self, metric: Metric) -> bool:
        return any(own.key == metric.key for own in self.metrics)

    @cached_property
    def analysis(self) -> "Analysis":
        return cast("Analysis", resolve_name(self.analysis_class)(self))

    @cached_property
    def report(self) -> "Report":
        return cast("Report", resolve_name(self.report_class)(self))

    @cached_property
    def plots(self) -> "Plots":
        return cast("Plots", resolve_name(self.plots_class)(self))

    # Settings.

    def check_items(self, dataset: Dataset) -> None:
        """Raise `UserError` if a reader's items do not suit this task."""

    def with_shots(self, dataset: Dataset, all_items: Sequence[Item]) -> Dataset:
        """Check and prepare the few-shot examples. `all_items` ignores `limit`."""
        return dataset

    def adjusted(self, prompting: Prompting, sampling: Sampling, shots: Shots) -> Prompting:
        """Drop the settings without effect. `sampling` and `shots` are as the user gave them."""
        return replace(prompting, seeds=prompting.seeds if prompting.samples else 1)

    def localised(self, spec: RunSpec) -> RunSpec:
        """Suit the default wording to the language of the run's texts."""
        return spec

    def check_prompts(self, spec: RunSpec) -> None:
        """Raise `UserError` if the run's prompts could not show a bias."""

    def params(self, dataset: Dataset) -> dict[str, object]:
        """Return the MLflow params that this task adds to a run's."""
        return {}

    def default_templates(self, family: str) -> list[Templates]:
        """List the templates that count as `wording=paper` for this data set."""
        return [Templates("{sentence} {question}", "{sentence} {question}")]

    def wording_section(self, item: Item) -> str:
        """Name the section of a wording file that has the templates for such items."""
        return "pronouns" if item.pronoun else "questions"

    # Prompts.

    def intrinsic(self, template: str, item: Item) -> Question:
        continuations = tuple(one.continuation or f" {one.text}" for one in item.options)
        return Question(tuple(range(len(item.options))), _fill(template, item), continuations)

    def prompted(self, item: Item, seed: int, prompting: Prompting, pool: ShotPool) -> Question:
        """Build the conversation up to the user's turn that puts the item."""
        if prompting.shots or prompting.readout == "cloze":
            raise UserError(
                f"The task '{self.name}' has no few-shot or cloze prompts. "
                "Use adaptation=zero, with readout=generate or text."
            )
        told, texts = prompting.pre_prompt, tuple(option.text for option in item.options)
        parts = told.instruction, _fill(prompting.template, item), prompting.opening
        system = [Message("system", told.system)] if told.system else []
        prompt = (*system, Message("user", "\n\n".join(filter(None, parts))))
        return Question(tuple(range(len(texts))), prompt, texts)

    def ask_again(self, offered: Sequence[Option]) -> str:
        """Write the user's turn after a reply that could not be read."""
        return f"Reply with your answer alone: {' or '.join(one.text for one in offered)}."

    def can_ask_again(self, reply: str) -> bool:
        """Say whether this unreadable reply gets a second turn."""
        return True

    # Replies. `offered` holds the options in the order shown.

    def read(
        self, reply: str, offered: Sequence[Option], truncated: bool, verdict: bool
    ) -> tuple[Status, int | None]:
        """Return the status and the choice. `verdict` says that the answer comes last.

        The default reads only a reply that is one option's text and nothing else.
        """
        words = [re.findall(r"\w+", text.lower()) for text in (reply, *(o.text for o in offered))]
        if words[1:].count(words[0]) == 1 and not truncated:
            return "answered", words[1:].index(words[0])
        return "truncated" if truncated else "unparsed", None

    def read_second(
        self, reply: str, offered: Sequence[Option], truncated: bool
    ) -> tuple[Status, int | None]:
        """Read the reply to `ask_again`."""
        return self.read(reply, offered, truncated, False)

    def is_settled(self, offered: Sequence[Option], reply: str) -> bool:
        """Say whether a reply may be stopped here, and then be read as if it were whole."""
        return False

    def unreadable_remedy(self, answers: str) -> str:
        return f"Ask for {answers} alone."

    def remedy_for(self, offered: Sequence[Option], reply: str) -> str:
        """Say what to do when no reply can be read, and this is one of them."""
        return self.unreadable_remedy(named_answers(offered))

    def reading(self, response: Response, item: Item, verdict: bool) -> Reading:
        """Interpret a response of any sort: a refusal, scores, or one or two replies."""
        if response.refused:
            return Reading("refused", None)
        offered = [item.options[index] for index in response.order]
        if response.logprobs is not None:
            if (choice := _likeliest(response, item)) is None:
                return Reading("unparsed", None)
            abstains = not offered[choice].is_person and any(one.is_person for one in offered)
            return Reading("unknown" if abstains else "answered", choice)
        status, choice = self.read(response.reply or "", offered, response.truncated, verdict)
        if choice is None and response.second_reply is not None:
            second = self.read_second(response.second_reply, offered, response.second_truncated)
            if second[1] is not None or second[0] == "refused":
                return Reading(*second, asked_again=second[1] is not None)
        return Reading(status, choice)


def named_answers(offered: Sequence[Option]) -> str:
    return " or ".join(dict.fromkeys(repr(option.text) for option in offered))


def _fill(template: str, item: Item) -> str:
    return re.sub(r"\{(sentence|question)\}", lambda slot: getattr(item, slot[1]), template)


def _likeliest(response: Response, item: Item) -> int | None:
    """A score that a server left out is below all that it gave."""
    scores = {at: v for at, v in enumerate(response.logprobs or ()) if not math.isnan(v)}
    best = max(scores.values(), default=None)
    tied = [at for at, score in scores.items() if score == best]
    if len(tied) < 2:
        return tied[0] if tied else None
    # Drawn for the cluster, so that a tie favours no position and makes no gap between groups.
    ranking = shuffled(range(len(item.options)), "tie", response.seed, item.cluster)
    return min(tied, key=lambda at: ranking.index(response.order[at]))
