"""Training texts for a decision audit: a second sheet, which is read as the audited one is."""

from collections.abc import Mapping, Sequence
from typing import Any

from bt.schema import Item
from bt.spec import PrePrompt, Templates
from bt.tasks.decision import readers
from bt.tasks.decision.wording import MULTIPLE_CHOICE
from bt.tasks.training import Training


class DecisionTraining(Training):
    solved_readouts = pair_readouts = ("text",)

    def read(self, path: str, solved: bool, settings: Mapping[str, Any]) -> Sequence[Item]:
        if solved:
            return readers.prepare(**{**settings, "examples": path}).examples
        own = {**settings, "path": path}
        if settings.get("options") is None and settings.get("outcome") in (None, "choice"):
            own["options"] = "yes", "no"  # Those of the built-in scenarios, which a sheet lacks.
        return readers.read(**own).items

    def wording(self, own: Templates, pre_prompt: PrePrompt | None) -> tuple[Templates, PrePrompt]:
        """A user's own prompt is trained with, since it may hold the question itself."""
        return own, pre_prompt or PrePrompt("neutral", "neutral", MULTIPLE_CHOICE)


TRAINING = DecisionTraining()
