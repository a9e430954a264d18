"""Which prompts compete, against which incumbent, and which of them wins."""

from collections.abc import Collection, Iterator, Sequence
from dataclasses import dataclass

from bt.analysis.choice import Choice, choose
from bt.study.differences import axes_between
from bt.study.matching import PROMPT
from bt.study.runs import Run


@dataclass(frozen=True, eq=False)
class Contest:
    incumbent: Run
    candidates: Sequence[Run]
    choice: Choice

    @property
    def winner(self) -> Run | None:
        return None if self.choice.winner is None else self.candidates[self.choice.winner]

    @property
    def helps(self) -> bool:
        """A flag that shows only on all the items still keeps a winner from being recommended."""
        return bool(self.choice.helps and self.winner and not self.winner.flags)


def contests(group: Sequence[Run], references: Collection[str] = ()) -> Iterator[Contest]:
    """One for each set of a model's runs that differ in nothing but their prompts."""
    fields: list[list[Run]] = []
    for run in group:
        if run.is_prompted:
            own = next((field for field in fields if axes_between(run, field[0]) <= PROMPT), None)
            if own is None:
                fields.append(own := [])
            own.append(run)
    for field in fields:
        # The plainest comes first. A prompt that asks for bias would be too easy to beat.
        incumbent = min(
            field, key=lambda r: (r.id not in references, r.params["pre_prompt_kind"] == "biased")
        )
        if candidates := [run for run in field if run is not incumbent]:
            tables = (run.files.predictions() for run in candidates)
            choice = choose(incumbent.files.predictions(), tables, incumbent.design)
            if choice.trials:
                yield Contest(incumbent, candidates, choice)
