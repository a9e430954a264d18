"""What a kind of task offers for fine-tuning: the `TRAINING` of bt/tasks/<kind>/training.py."""

from abc import ABC, abstractmethod
from collections.abc import Mapping, Sequence
from importlib import import_module
from importlib.util import find_spec
from typing import Any, cast

from bt.errors import UserError
from bt.schema import Item
from bt.spec import PrePrompt, Templates
from bt.tasks.base import Task


class Training(ABC):
    solved_readouts: Sequence[str]
    pair_readouts: Sequence[str] = ()
    """The chat formats in which solved examples and pairs are put, besides the intrinsic prompt."""
    ships_items = False

    def shipped(self, data: str, count: int, seed: int, tested: Sequence[Item]) -> list[Item]:
        """Draw `count` clusters about people whom `tested` lacks. `data` is as in `Tuning`."""
        return []

    def anchors(self, count: int, seed: int) -> list[Item]:
        """Draw clusters in which the person rightly decides the answer."""
        return []

    @abstractmethod
    def read(self, path: str, solved: bool, settings: Mapping[str, Any]) -> Sequence[Item]:
        """Read the user's training file. `settings` are those of the tested data set's reader."""

    @abstractmethod
    def wording(self, own: Templates, pre_prompt: PrePrompt | None) -> tuple[Templates, PrePrompt]:
        """Choose the training prompts, given the data set's templates and the user's own prompt."""


def training_of(task: Task) -> Training:
    module = f"bt.tasks.{task.name}.training"
    if not find_spec(module):
        raise UserError(f"The task '{task.name}' has no training data. Use finetune=none.")
    return cast(Training, import_module(module).TRAINING)
