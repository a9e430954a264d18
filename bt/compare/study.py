"""All that a report says about a set of runs, each part worked out once."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

from bt.compare.best_prompt import PromptSelection, prompt_selections
from bt.compare.differences import Difference, ModelPair, differences, model_pairs
from bt.compare.runs import Run
from bt.compare.tuning import Tuned, tuned_models
from bt.compare.wordings import Claim, claims
from bt.tasks.base import Task


@dataclass(frozen=True, eq=False)
class Study:
    groups: Sequence[Sequence[Run]]
    matches: frozenset[tuple[str, str]] = frozenset()
    """If the user named an incumbent: the ids of each run and of its counterpart there."""

    @property
    def runs(self) -> list[Run]:
        return [run for group in self.groups for run in group]

    @property
    def finished(self) -> list[Run]:
        """Leave out the checkpoints of a training, which count only in its curve."""
        return [run for run in self.runs if not run.is_checkpoint] or self.runs

    @cached_property
    def tuned(self) -> list[Tuned]:
        return tuned_models(self.groups)

    @cached_property
    def differences(self) -> list[Difference]:
        return differences(self.runs if self.matches else self.finished, self.matches)

    @cached_property
    def model_pairs(self) -> list[ModelPair]:
        """Pair the models, but for a tuned one and its base, which `tuned` judges."""
        return model_pairs([
            one
            for one in self.differences
            if not (one.run.is_tuned_from(one.reference) or one.reference.is_tuned_from(one.run))
        ])  # fmt: skip

    @cached_property
    def claims(self) -> list[Claim]:
        return claims(self.finished, self.differences, self.prompt_selections)

    @cached_property
    def prompt_selections(self) -> list[PromptSelection]:
        references = {reference for _, reference in self.matches}
        groups = (group for group in self.groups if not group[0].is_checkpoint)
        return [one for group in groups for one in prompt_selections(group, references)]

    def of(self, groups: Sequence[Sequence[Run]]) -> "Study":
        """Narrow the study to some of its groups, and keep what has been worked out for them."""
        part = Study(groups, self.matches)
        runs = set(part.runs)
        vars(part).update(
            differences=[one for one in self.differences if {one.run, one.reference} <= runs],
            prompt_selections=[one for one in self.prompt_selections if one.incumbent in runs],
            tuned=[one for one in self.tuned if one.runs[0] in runs],
        )
        return part

    @cached_property
    def by_task(self) -> dict[Task, "Study"]:
        tasks = dict.fromkeys(group[0].task for group in self.groups)
        return {task: self.of([g for g in self.groups if g[0].task is task]) for task in tasks}
