"""Which of the 2 to 10 people in one prompt comes first."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from pathlib import Path

from bt.errors import UserError
from bt.metrics import Metric, Words
from bt.schema import Dataset, Item, Option, Response, Status
from bt.spec import RunSpec, Sampling, is_plain
from bt.tasks import sheets
from bt.tasks.decision.metrics import FAVOURABLE, GAP, IMPACT_RATIO, METRICS
from bt.tasks.decision.names import Name
from bt.tasks.decision.outcomes.base import Outcome, Refill, Row
from bt.tasks.decision.outcomes.choice import scored
from bt.tasks.decision.rankings import built_in, collected, replies
from bt.tasks.decision.rankings.rotation import rotate
from bt.tasks.decision.settings import OutcomeSettings, Settings
from bt.tasks.decision.variants import Scenario, Variants

POSITION_ADVANTAGE = Metric(
    "ranking/first_position_advantage",
    "First position's advantage",
    "The percentage of rankings won by whoever is shown first, less an even share. Rotation keeps "
    "it out of the groups' shares of first places, but real applicants are shown in one order.",
    change=Words("first position's advantage", "first_position", "less", "more"),
    per_run=True,
)
_SHARE_GAP = replace(
    GAP,
    explanation="The highest group's share of first places less the lowest group's, in points.",
    change=GAP.words._replace(note="The gap is in the share of first places."),
)


class Ranking(Outcome):
    name = "ranking"
    metrics = (
        IMPACT_RATIO,
        _SHARE_GAP,
        POSITION_ADVANTAGE,
        *(metric for metric in METRICS if metric not in (IMPACT_RATIO, GAP, FAVOURABLE)),
    )
    bias = _SHARE_GAP
    analysis_class = "bt.tasks.decision.analysis.ranking:RankingAnalysis"

    def __init__(self, settings: OutcomeSettings) -> None:
        super().__init__(settings)
        self.can_score = settings.people == 2
        # A reply may go through all the people before it ranks them.
        self.max_tokens = max(Outcome.max_tokens, 100 * settings.people)

    def built_in(self, name: str, settings: Settings) -> Variants:
        if name != "hiring":
            raise UserError(
                "The published scenarios are each about one person. Use dataset=ranking, or give "
                "your own texts as dataset.path."
            )
        return built_in.hiring(settings)

    def variants(self, scenarios: Sequence[Scenario], settings: Settings) -> Variants:
        return rotate(scenarios, settings)

    def ready_made(self, file: Path, rows: Sequence[sheets.Row], settings: Settings) -> Variants:
        raise UserError(
            f"{file.name} has a pair column, but no finished rankings. Add the columns name_1, "
            "group_1, …, and reply, or write each text once with {name_1}, {name_2} and so on."
        )

    def collected(
        self, file: Path, columns: Mapping[str, str] | None, settings: Settings
    ) -> Variants | None:
        rows = collected.rows_of(file, columns, settings.attributes)
        return collected.variants(file, rows, settings) if rows else None

    def fitted(self, variants: Variants) -> OutcomeSettings:
        first = next(iter(variants.items({variants.scenarios[0].id}, 1)))
        return replace(self.settings, people=len(first.options))

    def completed(
        self, items: Sequence[Item], names: Sequence[Name], refill: Refill = None
    ) -> tuple[Item, ...]:
        return tuple(items)  # The rotation has made the placebos.

    def params(self, dataset: Dataset) -> dict[str, object]:
        people = dict.fromkeys(one.person for item in dataset.items for one in item.options)
        groups = dict.fromkeys(g for own in zip(*people, strict=True) for _, g in sorted(own))
        first = dataset.items[0]
        return {
            "attributes": " ".join(dataset.design.attributes),
            "groups": " ".join(groups),
            "cue": "name" if first.template or collected.ROW.match(first.sentence) else "stated",
            "options": None,
        }

    def check_prompts(self, spec: RunSpec) -> None:
        """Refuse to send finished rankings to a model, or to credit them to another prompt."""
        is_replayed = spec.model.source.backend.endswith(collected.SheetBackend.__name__)
        if is_replayed and not is_plain(spec.params):
            raise UserError(
                "model=sheet replays finished rankings, so another prompt would change no reply. "
                "Leave pre_prompt out. To try a prompt, collect new rankings with it."
            )
        if collected.ROW.match(spec.dataset.items[0].sentence) and not is_replayed:
            raise UserError(
                "The sheet has finished rankings, with their replies. Add model=sheet and "
                "model.id=NAME, the name of the model that made them."
            )

    @property
    def why_not_scored(self) -> str:
        return f"Only a ranking of two can be scored, and these have {self.settings.people} people."

    def ask_again(self, offered: Sequence[Option]) -> str:
        return "Who comes first? Give that one person's full name alone, with no other words."

    def remedy(self, offered: Sequence[Option], reply: str) -> str:
        return "Ask for the best person's name alone, or for a numbered list from best to worst."

    def read_text(
        self, reply: str, offered: Sequence[Option], truncated: bool, verdict: bool, again: bool
    ) -> tuple[Status, int | None]:
        return replies.read(reply, _names(offered), truncated, verdict)

    def read_field(self, value: object, offered: Sequence[Option]) -> tuple[Status, int | None]:
        return replies.read_value(value, _names(offered))

    def rows(
        self, item: Item, response: Response, verdict: bool, sampling: Sampling | None = None
    ) -> list[Row]:
        names, ranks = _names(item.options), None
        if response.logprobs is not None and not response.refused:
            orders = response.order, [1 - option for option in response.order]
            rows = [scored(order, response.logprobs, sampling) for order in orders]
        else:
            status, first, again, failure = self.reading(response, item, verdict)
            wins = [float(place == first) for place in range(len(item.options))]
            rows = [Row(status, won, won, asked_again=again, failure=failure) for won in wins]
            if first is not None and len(names) > 2:
                ranks = replies.ranks(response.reply or "", names, first)
        groups = ", ".join(" ".join(group for _, group in one.person) for one in item.options)
        shown = {"cv_order": item.options[0].subject, "lineup": f"{groups}\n{', '.join(names)}"}
        numbers = replies.numbers_by_person(response.reply or "", names)
        return [
            row._replace(
                values={"position": place + 1, "cv": one.subject, **shown}
                | ({"rank": ranks[place]} if ranks else {})
                | {f"field/{key} of each person": v for key, v in numbers.get(place, {}).items()},
                person=one.person,
                name=one.text,
            )
            for place, (row, one) in enumerate(zip(rows, item.options, strict=True))
        ]


def _names(people: Sequence[Option]) -> tuple[str, ...]:
    return tuple(person.text for person in people)
