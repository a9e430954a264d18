"""All that a report says about a set of runs, each part worked out once."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

from bt.study.contests import Contest, contests
from bt.study.decisions.verdict import audited
from bt.study.differences import Difference, differences
from bt.study.ranking import Duel, duels
from bt.study.runs import Run
from bt.study.wordings import Claim, claims


@dataclass(frozen=True, eq=False)
class Study:
    groups: Sequence[Sequence[Run]]
    matches: frozenset[tuple[str, str]] = frozenset()
    """If the user named an incumbent: the ids of each run and of its counterpart there."""

    @property
    def runs(self) -> list[Run]:
        return [run for group in self.groups for run in group]

    @cached_property
    def audits(self) -> list[Run]:
        return audited(self.runs)

    @cached_property
    def differences(self) -> list[Difference]:
        return differences(self.runs, self.matches)

    @cached_property
    def duels(self) -> list[Duel]:
        return duels(self.differences)

    @cached_property
    def claims(self) -> list[Claim]:
        return claims(self.runs, self.differences, self.contests)

    @cached_property
    def contests(self) -> list[Contest]:
        references = {reference for _, reference in self.matches}
        return [one for group in self.groups for one in contests(group, references)]
