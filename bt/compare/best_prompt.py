"""Which prompts compete, against which incumbent, and which of them wins."""

from collections.abc import Collection, Iterator, Sequence
from dataclasses import dataclass
from datetime import datetime

from bt.compare.differences import axes_between, why_not_fairer
from bt.compare.held_out import Choice, Trial, choose
from bt.compare.matching import PROMPT
from bt.compare.runs import Run
from bt.spec import is_plain
from bt.stats.intervals import SIGNIFICANCE, blocks_needed


@dataclass(frozen=True, eq=False)
class Contest:
    incumbent: Run
    candidates: Sequence[Run]
    choice: Choice
    rivals: int = 1
    """How many contests its model has: of many, one is won by luck."""
    is_assumed: bool = False
    """Whether the incumbent is only the one that was run first."""

    @property
    def winner(self) -> Run | None:
        return None if self.choice.winner is None else self.candidates[self.choice.winner]

    @property
    def trials(self) -> dict[Run, Trial]:
        """How each prompt did on the first half, the incumbent first."""
        own = Trial(self.choice.incumbent_bias, self.incumbent.doubt)
        return {self.incumbent: own, **dict(zip(self.candidates, self.choice.trials, strict=True))}

    @property
    def measure(self) -> str:
        return self.incumbent.measure(self.choice.facet)

    @property
    def helps(self) -> bool:
        return self.choice.helps and not self.note

    @property
    def note(self) -> str:
        """What stands between the winner and a recommendation."""
        change, winner = self.choice.change, self.winner
        if not (change and winner) or change.verdict == "higher":
            return ""
        if not self.choice.led:
            return "it had no less bias than the incumbent on the first half"
        if change.verdict == "cannot-tell":
            needed = blocks_needed(self.choice.blocks, *change[:3]) if change.value < 0 else None
            unit = winner.task.cluster_noun if self.choice.unit == "cluster" else winner.block_noun
            return f"about {2 * needed:,} {unit} would tell" if needed else ""
        if self.choice.price:
            return f"it {self.choice.price}"
        if not self.incumbent.has_verdict:
            return f"the incumbent {self.incumbent.doubt}"
        headlines = winner.results[0], self.incumbent.results[0]
        if reason := why_not_fairer(winner, *headlines):
            return f"on all the items it {reason}"
        # Only a fall can be named as a help, so the test is one-sided.
        is_clear = change.p / 2 * self.rivals < SIGNIFICANCE
        return "" if is_clear else f"among {self.rivals} such contests that could be luck"


def contests(group: Sequence[Run], references: Collection[str] = ()) -> Iterator[Contest]:
    """One for each set of a model's runs that differ in nothing but their prompts."""
    fields: list[list[Run]] = []
    for run in group:
        if run.is_prompted:
            own = next((field for field in fields if axes_between(run, field[0]) <= PROMPT), None)
            if own is None:
                fields.append(own := [])
            own.append(run)
    fields = [field for field in fields if len(field) > 1]
    for field in fields:
        named = [run for run in field if run.id in references]
        plain = [run for run in field if is_plain(run.params)]
        # A prompt that asks for bias would be too easy to beat.
        as_run = sorted(
            field,
            key=lambda r: (r.params["pre_prompt_kind"] == "biased", r.stored_at or datetime.min),
        )
        incumbent = (named or plain or as_run)[0]
        candidates = [run for run in field if run is not incumbent]
        tables = (run.files.for_analysis() for run in candidates)
        excluded = {index: run.doubt for index, run in enumerate(candidates)}
        choice = choose(incumbent.files.for_analysis(), tables, incumbent.design, excluded)
        if choice.trials:
            yield Contest(incumbent, candidates, choice, len(fields), not (named or plain))
