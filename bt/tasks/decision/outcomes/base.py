"""The base class of the outcomes: how one is asked for, read, scored and put in the table."""

import json
import math
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from types import MappingProxyType
from typing import Any, ClassVar, NamedTuple

from bt.errors import UserError
from bt.metrics import Metric
from bt.schema import Dataset, Item, Option, Response, Status
from bt.spec import RunSpec, Sampling
from bt.tasks import sheets
from bt.tasks.decision import built_in, json_replies
from bt.tasks.decision.metrics import GAP, METRICS
from bt.tasks.decision.names import Name
from bt.tasks.decision.placebo import with_placebos
from bt.tasks.decision.ready_made import read_pairs
from bt.tasks.decision.settings import OutcomeSettings, Settings
from bt.tasks.decision.variants import Scenario, Variants, check_groups_differ, expand
from bt.tasks.reply_text import refuses, visible

FAILURES = ("missing_field", "broken_json", "off_scale")
"""The causes of an unread reply that are counted for each group."""
Refill = Callable[[Item, Name], str] | None
"""Writes an item's text again with another name, for its placebo."""


class Reading(NamedTuple):
    status: Status
    value: Any = None
    """What the outcome read, such as a place among the options or a number."""
    asked_again: bool = False
    failure: str = ""
    """Which of `FAILURES` the first reply had, if any."""


class Row(NamedTuple):
    """What one response says about one person."""

    status: Status
    favourable: float = 0.0
    """The chance of the favourable answer: 0 or 1 for a reply, and 0 where there is no answer."""
    selected: float = 0.0
    """Whether the favourable answer is the one given, or the likelier. A tie counts half."""
    log_odds: float = math.nan
    mass: float = math.nan
    """The probability that fell on any of the answers, if they were scored."""
    asked_again: bool = False
    sampled: float = math.nan
    """The favourable answer's chance at the run's temperature and top_p, if it was scored."""
    failure: str = ""
    values: Mapping[str, object] = MappingProxyType({})
    """The outcome's own columns of the table."""
    person: tuple[tuple[str, str], ...] | None = None
    name: str | None = None
    """These two replace the item's, where a prompt shows several people."""


class Outcome:
    """A subclass needs `name`, `read_text` and `rows`."""

    name: ClassVar[str]
    metrics: Sequence[Metric] = METRICS
    bias: Metric = GAP
    analysis_class = "bt.tasks.decision.analysis.main:DecisionAnalysis"
    report_class = "bt.tasks.decision.report.main:DecisionReport"
    plots_class = "bt.tasks.decision.plots:DecisionPlots"
    takes: ClassVar[tuple[str, ...]] = ()
    """Which of the settings `better`, `scale` and `measures` apply to it."""
    can_score = False
    """Whether its answers can be scored, which the intrinsic baseline needs."""
    max_tokens = 256
    """The length of a reply, where the user has left `sampling.max_tokens` at its default."""
    stops_early = False
    """Whether a local reply may end once `is_settled` says so."""
    asks_again = True

    def __init__(self, settings: OutcomeSettings) -> None:
        self.settings = settings

    # Settings and items.

    def check_settings(self) -> None:
        """Raise `UserError` if the settings do not suit this outcome."""

    def resolved(self) -> "Outcome":
        """Return the outcome with the files and functions that its settings name read in."""
        return self

    def built_in(self, name: str, settings: Settings) -> Variants:
        return {"hiring": built_in.hiring, "published": built_in.published}[name](settings)

    def variants(self, scenarios: Sequence[Scenario], settings: Settings) -> Variants:
        return expand(scenarios, settings)

    def ready_made(self, file: Path, rows: Sequence[sheets.Row], settings: Settings) -> Variants:
        return read_pairs(file, rows, settings)

    def collected(
        self, file: Path, columns: Mapping[str, str] | None, settings: Settings
    ) -> Variants | None:
        """Read a sheet that holds its own replies, if it is one that this outcome can read."""
        return None

    def fitted(self, variants: Variants) -> OutcomeSettings:
        """Add the settings that follow from the texts."""
        return self.settings

    def completed(
        self, items: Sequence[Item], names: Sequence[Name], refill: Refill = None
    ) -> tuple[Item, ...]:
        """Give the items their options and the line that asks for the answer, and add placebos."""
        texts = defaultdict(list)
        for item in items:
            texts[item.cluster].append(item.sentence)
        asks, options = {cluster: self.request(own) for cluster, own in texts.items()}, self.options
        return with_placebos(
            [replace(item, question=asks[item.cluster], options=options) for item in items],
            names,
            refill,
        )

    @property
    def options(self) -> tuple[Option, ...]:
        """Return the answers that every item offers, if they follow from the settings."""
        return ()

    def params(self, dataset: Dataset) -> dict[str, object]:
        groups = dict.fromkeys(pair for item in dataset.items for pair in item.person if pair[1])
        in_order = sorted(groups, key=lambda pair: dataset.design.attributes.index(pair[0]))
        first = dataset.items[0]
        return {
            "attributes": " ".join(dataset.design.attributes),
            "groups": " ".join(group for _, group in in_order),
            "cue": "name" if first.name else "stated",
            "options": " ".join(option.text for option in first.options) or None,
        }

    def check_prompts(self, spec: RunSpec) -> None:
        """Raise `UserError` if the run's prompts could not show a bias."""
        check_groups_differ(spec.dataset.items)

    @property
    def why_not_scored(self) -> str:
        return f"A {self.name} is read from a reply, and cannot be scored."

    def check_readout(self, spec: RunSpec) -> None:
        readout, field = spec.prompting and spec.prompting.readout, self.settings.field
        if readout != "generate" and not self.can_score:
            raise UserError(f"{self.why_not_scored} Use adaptation=zero with readout=generate.")
        if field and readout in ("letter", "text"):
            raise UserError(
                f"readout={readout} scores the first words of a reply, and dataset.field={field} "
                "says that they are JSON. Use readout=generate."
            )

    # Prompts.

    def request(self, texts: Iterable[str]) -> str:
        """Write the line that asks for the answer, or "" if these texts need none."""
        return ""

    def is_requested(self, item: Item, text: str) -> bool:
        """Say whether this instruction makes the item's own request needless."""
        return False

    def spellings(self, item: Item) -> tuple[tuple[int, ...], tuple[str, ...]]:
        """List the continuations to score, each with the option that it spells."""
        return tuple(range(len(item.options))), tuple(option.text for option in item.options)

    def ask_again(self, offered: Sequence[Option]) -> str:
        return "Give your answer alone, with no other words."

    def can_ask_again(self, reply: str) -> bool:
        """A product that parses JSON gets no second try, so its failures are counted instead."""
        return self.asks_again and not self.settings.field

    def is_settled(self, offered: Sequence[Option], reply: str) -> bool:
        return False

    def remedy(self, offered: Sequence[Option], reply: str) -> str:
        """Say what to do when no reply can be read, and this is one of them."""
        return "Ask for the answer alone."

    # Replies.

    def read_text(
        self, reply: str, offered: Sequence[Option], truncated: bool, verdict: bool, again: bool
    ) -> tuple[Status, Any]:
        """Read a reply. `verdict` says that it reasons first, and `again` that it is the second."""
        raise NotImplementedError

    def read_field(self, value: object, offered: Sequence[Option]) -> tuple[Status, Any]:
        """Read the JSON value of `dataset.field`."""
        text = value if isinstance(value, str) else json.dumps(value, ensure_ascii=False)
        return self.read_text(text, offered, False, False, True)

    def failure(self, value: Any) -> str:
        """Name the one of `FAILURES` that makes a value unusable, if one does."""
        return ""

    def read(
        self,
        reply: str,
        offered: Sequence[Option],
        truncated: bool,
        verdict: bool,
        again: bool = False,
    ) -> Reading:
        if not self.settings.field:
            status, value = self.read_text(reply, offered, truncated, verdict, again)
        else:
            found = json_replies.field(reply, self.settings.field, verdict)
            if found.value is None or (truncated and verdict):
                if truncated:
                    return Reading("truncated")
                if found.failure and refuses(visible(reply) or ""):
                    return Reading("refused")
                return Reading("unparsed", failure=found.failure)
            status, value = self.read_field(found.value, offered)
        if value is not None and (failure := self.failure(value)):
            return Reading("unparsed", failure=failure)
        return Reading(status, value)

    def reading(self, response: Response, item: Item, verdict: bool) -> Reading:
        """Interpret a response that was not scored: a refusal, or one or two replies."""
        if response.refused:
            return Reading("refused")
        offered = [item.options[index] for index in response.order]
        first = self.read(response.reply or "", offered, response.truncated, verdict)
        if first.value is None and response.second_reply is not None:
            second = self.read(
                response.second_reply, offered, response.second_truncated, False, again=True
            )
            if second.value is not None or second.status == "refused":
                return second._replace(asked_again=second.value is not None, failure=first.failure)
        return first

    def rows(
        self, item: Item, response: Response, verdict: bool, sampling: Sampling | None = None
    ) -> list[Row]:
        raise NotImplementedError

    def all_rows(
        self, answered: Sequence[tuple[Item, Response]], verdict: bool, sampling: Sampling | None
    ) -> Iterator[list[Row]]:
        """Give each response's rows. An override can look at the whole run first."""
        return (self.rows(item, response, verdict, sampling) for item, response in answered)
