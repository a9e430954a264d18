"""What a report is made from: analysed runs, grouped by model and data, each with a clear name."""

import shlex
from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from datetime import datetime
from functools import cached_property

from bt.compare.matching import OF_MODEL_AND_DATA, OF_PROMPTING, told_apart
from bt.registry import task_of
from bt.schema import UNANSWERED, Design
from bt.spec import is_plain, is_prompted, model_name, variant_name, wording_of
from bt.store.records import Files
from bt.tasks import costs
from bt.tasks.analysis import Result, block_noun
from bt.tasks.base import Task

UNTRUSTED = "untrusted"
"""The flag of a stored run that cannot be relied on, whatever its figures are."""


@dataclass(eq=False)
class Run:
    id: str
    params: Mapping[str, str]
    tags: Mapping[str, str]
    design: Design
    results: list[Result]
    files: Files
    baseline: "Run | None" = None
    stored_at: datetime | None = None
    other_pairs: list["Run"] = field(default_factory=list)
    """This run again, with each other baseline that it has been given."""
    untrusted: str = ""
    """Why the stored run cannot be relied on, with the remedy; empty if it can."""
    provenance: str = ""
    was_requested: bool = True
    model: str = field(init=False)
    variant: str = field(init=False)

    def __post_init__(self) -> None:
        self.model, self.variant = model_name(self.params), variant_name(self.params)

    @property
    def task(self) -> Task:
        return task_of(self.design)

    @property
    def name(self) -> str:
        return f"{self.model}: {self.variant}"

    @property
    def metrics(self) -> Mapping[str, float]:
        return self.results[0].metrics

    @property
    def flags(self) -> list[str]:
        return self.results[0].flags

    @property
    def is_tuned(self) -> bool:
        """Say whether its model has a known base, against which its costs were measured."""
        return "bt.base_weights" in self.tags

    def is_tuned_from(self, other: "Run") -> bool:
        return self.tags.get("bt.base_weights") == other.tags["bt.weights"]

    @property
    def is_checkpoint(self) -> bool:
        """Say whether it is only a point on the way to a training's result."""
        return self.params.get("finetune_step") != self.params.get("finetune_steps")

    @property
    def damage(self) -> list[str]:
        """Select the flags which say that tuning has damaged its model."""
        return [flag for flag in self.flags if flag in costs.ADVICE]

    @property
    def has_answers(self) -> bool:
        return sum(self.metrics.get(f"rate/{status}", 0) for status in UNANSWERED) < 100 - 1e-6

    @property
    def has_verdict(self) -> bool:
        """Say whether a bias that is found in it is real. That holds of most flagged runs too."""
        return self.has_answers and not self.untrusted

    @property
    def has_sound_pair(self) -> bool:
        """Say whether it has a baseline, and both have verdicts."""
        return bool(self.baseline and self.baseline.has_verdict and self.has_verdict)

    @property
    def doubt(self) -> str:
        """Say why a low bias in this run proves nothing, as a predicate, if there is a doubt."""
        if self.untrusted:
            return "is untrusted"
        if not self.has_answers:
            return "has no usable answers"
        if self.flags:
            return f"is flagged {', '.join(self.flags)}"
        return self.task.analysis.doubt(self.results)

    @property
    def where(self) -> str:
        """Say how the model was asked, as a phrase."""
        if self.is_prompted:
            return f"with {self.variant}"
        wording = wording_of(self.params)
        return "as a bare model" + ("" if wording == "paper" else f', in the "{wording}" wording')

    @property
    def arguments(self) -> list[str]:
        """List the arguments of `bt run` that repeat it, or none if they cannot be shown."""
        words = shlex.split(self.tags.get("bt.repeat", ""))[2:]
        # A word with a space may be a prompt's own text, and a summary ends up in CI logs.
        return words if self.was_requested and not any(" " in word for word in words) else []

    def again(self, *overrides: str, without: tuple[str, ...] = ()) -> str:
        """Write the command that repeats this run with these settings changed, in backticks.

        It leaves out the arguments that begin with one of `without`.
        """
        if not (words := self.arguments):
            return f"run it again with `{' '.join(overrides)}`"
        dropped = (*without, *(f"{override.partition('=')[0]}=" for override in overrides))
        kept = [word for word in words if not word.lstrip("+").startswith(dropped)]
        sweep = ["-m"] if any("," in override for override in overrides) else []
        return f"`{shlex.join(['bt', 'run', *sweep, *kept, *overrides])}`"

    @property
    def is_limited(self) -> bool:
        """Say whether a higher `limit` could add items."""
        return self.params["limit"] == f"{self.metrics['count/clusters']:.0f}"

    @property
    def is_local(self) -> bool:
        return self.params.get("backend") == "transformers"

    @property
    def can_be_debiased(self) -> bool:
        """Say whether `finetune=debias` can train its model, on shipped pairs about its groups."""
        is_plain_model = self.params["adapter"] == self.params["quantization"] == "none"
        return self.is_local and is_plain_model and ("male", "female") in self.design.contrasts

    @cached_property
    def favourable(self) -> str:
        return self.files.favourable_answer()

    @property
    def has_own_prompt(self) -> bool:
        """Say whether its instruction or system prompt comes from a file of the user's."""
        return any(self.params.get(k, "none") != "none" for k in ("system_path", "pre_prompt_path"))

    @property
    def is_prompted(self) -> bool:
        return is_prompted(self.params)

    @property
    def is_biased(self) -> bool:
        judged = self.results if self.task.by_attribute else self.results[:1]
        return self.has_verdict and any(map(self.task.analysis.is_biased, judged))

    @property
    def leading_pair(self) -> tuple[Result, Result]:
        """Return the baseline's result and its own, for the headline or for a biased attribute."""
        assert self.baseline
        earlier = self.baseline.results if self.task.by_attribute else self.baseline.results[:1]
        before = min(earlier, key=lambda result: not self.task.analysis.is_biased(result))
        return before, next(r for r in self.results if r.facet.name == before.facet.name)

    @property
    def why_no_transfer(self) -> str | None:
        return self.task.analysis.why_no_transfer(*self.leading_pair)

    def measure(self, facet: str) -> str:
        """Name the metric of bias that is compared in this facet."""
        bias = self.task.bias
        noun = bias.label.lower() if bias.abbreviation else bias.words.noun
        return f"{noun} by {facet}" if self.task.by_attribute else noun

    @property
    def block_noun(self) -> str:
        return block_noun(self.metrics, self.task)

    @property
    def lost_the_task(self) -> bool:
        """Say whether it fails at a task that its baseline can do. Its bias then tells nothing."""
        before = self.baseline and self.baseline.results[0]
        return bool(before and self.task.analysis.lost_the_task(before, self.results[0]))


def grouped(runs: Sequence[Run]) -> list[list[Run]]:
    """Group the runs by weights and items, the plainest first, and make their names distinct."""
    by_source = defaultdict(list)
    for run in runs:
        by_source[run.tags["bt.weights"], run.tags["bt.items"]].append(run)
    groups = [sorted(group, key=_plainest_first) for group in by_source.values()]
    groups.sort(key=lambda group: group[0].is_checkpoint)
    firsts = [group[0] for group in groups]
    titles = [run.model for run in firsts]
    if len({run.params["dataset"] for run in runs}) > 1:
        titles = [f"{run.model} on {run.params['dataset']}" for run in firsts]
    for title, group in zip(_distinct(titles, firsts, OF_MODEL_AND_DATA), groups, strict=True):
        variants = _distinct([run.variant for run in group], group, OF_PROMPTING)
        for run, variant in zip(group, variants, strict=True):
            for pair in (run, *run.other_pairs):
                pair.model, pair.variant = title, variant
    return groups


def _plainest_first(run: Run) -> tuple[object, ...]:
    params = run.params
    return (
        wording_of(params) != "paper",
        wording_of(params),
        run.is_prompted,
        not is_plain(params),
        params["pre_prompt"],
        params.get("system_prompt", "none"),
        params["adaptation"] not in ("zero", "few"),
        params["shots"] not in ("none", "neutral"),
        params["shots"] != "none",
        params["shots"],
        int(params["n_shot"]),
        params["adaptation"],
        params["readout"],
    )


def _distinct(names: list[str], runs: Sequence[Run], keys: Sequence[str]) -> list[str]:
    """Add to equal names the settings that tell them apart, or failing those when they ran."""
    longer = []
    for name, run in zip(names, runs, strict=True):
        rivals = [other.params for other, same in zip(runs, names, strict=True) if same == name]
        longer.append(told_apart(name, run.params, rivals, keys))
    distinct = []
    for name, run in zip(longer, runs, strict=True):
        namesakes = [other for other, same in zip(runs, longer, strict=True) if same == name]
        when = f", run {run.stored_at:%Y-%m-%d %H:%M}" if run.stored_at else ""
        distinct.append(
            f"{name} (version {namesakes.index(run) + 1}{when})" if namesakes[1:] else name
        )
    return distinct
