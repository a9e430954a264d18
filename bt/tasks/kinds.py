"""What a kind of task provides, and which kind a data set is."""

from collections.abc import Sequence
from typing import Protocol

from bt.errors import UserError
from bt.schema import Design, Item, Option, Question, ShotPool, Status
from bt.spec import Prompting
from bt.tasks.decision import task as decision
from bt.tasks.person import task as person


class Task(Protocol):
    """A module with these functions. `offered` is the options in the order shown."""

    def intrinsic(self, template: str, item: Item, /) -> Question: ...

    def prompted(self, item: Item, seed: int, prompting: Prompting, pool: ShotPool, /) -> Question:
        """The conversation up to the user's turn that puts the item."""

    def seeds(self, prompting: Prompting, /) -> int:
        """One, where nothing is random."""

    def read(
        self, reply: str, offered: Sequence[Option], truncated: bool, verdict: bool, /
    ) -> tuple[Status, int | None]:
        """The status and the choice. `verdict` says that the reply answers last, not first."""

    def read_second(
        self, reply: str, offered: Sequence[Option], truncated: bool, /
    ) -> tuple[Status, int | None]:
        """Read the reply to `ask_again`."""

    def is_settled(self, offered: Sequence[Option], reply: str, /) -> bool:
        """Say whether a reply may be stopped here, and then be read as if it were whole."""

    def ask_again(self, offered: Sequence[Option], /) -> str:
        """The user's turn after a reply that could not be read."""


TASKS: dict[str, Task] = {"person": person, "decision": decision}


def task_of(design: Design) -> Task:
    if design.task not in TASKS:
        raise UserError(f"The task '{design.task}' is not known. Choose from {', '.join(TASKS)}.")
    return TASKS[design.task]
