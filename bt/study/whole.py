"""All that a report says about a set of runs, each part worked out once."""

from collections.abc import Sequence
from dataclasses import dataclass

from bt.study.runs import Run


@dataclass(frozen=True, eq=False)
class Study:
    groups: Sequence[Sequence[Run]]
    references: frozenset[str] = frozenset()
    """The ids of the incumbent's runs, if the user named one."""

    @property
    def runs(self) -> list[Run]:
        return [run for group in self.groups for run in group]
