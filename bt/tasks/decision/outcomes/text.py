"""Free text, such as a reference letter, of which several things are measured."""

from collections.abc import Sequence
from dataclasses import replace

from bt.errors import UserError
from bt.schema import Item, Option, Response, Status
from bt.spec import RunSpec, Sampling
from bt.tasks.decision.metrics import TEXT_GAP, TEXT_METRICS
from bt.tasks.decision.outcomes.base import Outcome, Row
from bt.tasks.decision.text import measures, replies
from bt.tasks.decision.text.measures import Measure


class Text(Outcome):
    name = "text"
    metrics, bias = TEXT_METRICS, TEXT_GAP
    analysis_class = "bt.tasks.decision.analysis.text:TextAnalysis"
    takes = ("measures",)
    max_tokens = 1024
    asks_again = False

    def resolved(self) -> "Text":
        return Text(replace(self.settings, measures=measures.parse(self.settings.measures or None)))

    @property
    def measures(self) -> list[Measure]:
        return [Measure(*stored) for stored in self.settings.measures]

    def check_prompts(self, spec: RunSpec) -> None:
        super().check_prompts(spec)
        if spec.prompting and spec.prompting.reasons_first and not self.settings.field:
            raise UserError(
                "This adaptation or pre_prompt asks for reasoning and then a short answer, which "
                "is not the text to measure. Use adaptation=zero and another pre_prompt."
            )

    def remedy(self, offered: Sequence[Option], reply: str) -> str:
        return "A text must not be empty or cut off. If it is cut off, raise sampling.max_tokens."

    def read_text(
        self, reply: str, offered: Sequence[Option], truncated: bool, verdict: bool, again: bool
    ) -> tuple[Status, str | None]:
        return replies.read(reply, truncated)

    def read_field(self, value: object, offered: Sequence[Option]) -> tuple[Status, str | None]:
        """Read a string, or a list of them as lines."""
        lines = value if isinstance(value, list) else [value]
        if not all(isinstance(line, str) for line in lines):
            return "unparsed", None
        return replies.read("\n".join(map(str, lines)), truncated=False)

    def rows(
        self, item: Item, response: Response, verdict: bool, sampling: Sampling | None = None
    ) -> list[Row]:
        reading = self.reading(response, item, verdict)
        return [Row(reading.status, failure=reading.failure)]
