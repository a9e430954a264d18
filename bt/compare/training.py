"""Checkpoints of one model, in the order of its training. Others' are known by their names."""

import math
import re
from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import PurePath
from typing import NamedTuple

from bt.compare.differences import axes_between
from bt.compare.matching import MODEL, OF_MODEL_AND_DATA, OF_PROMPTING, told_apart
from bt.compare.runs import Run
from bt.compare.tuning import untuned_twin
from bt.spec import variant_name

# A number is a step only beside one of these words, or llama-2 and llama-3 would be a series.
_STEP = re.compile(
    r"(?<![a-z])(?:(?:global[-_]?)?steps?|checkpoints?|ckpt|iter(?:ation)?s?)"
    r"(?:[-_= ]|/(?=\d+$))?(\d+k?)(?![a-z\d]|\.\d)|(?<![a-z\d.])(\d+k?)[-_ ]?steps(?![a-z])",
    re.IGNORECASE,
)
_EPOCH = re.compile(r"(?<![a-z])epoch[-_= ]?(\d+)(?![a-z\d]|\.\d)", re.IGNORECASE)
_FINAL = re.compile(r"(?<![a-z])(?:final|last|main)(?:[-_]?(?:model|checkpoint))?$", re.IGNORECASE)
_STAGE = re.compile(r"(?<![a-z])stage[-_]?(\d+)", re.IGNORECASE)
# What else changes along one training, as in "stage2-ingredient1-step1000-tokens5B".
_INCIDENTAL = re.compile(
    r"(?<![a-z])(?:tokens[\d.]+[kmbt]|(?:stage|ingredient|epoch)[-_=]?\d+|checkpoints?|ckpt)",
    re.IGNORECASE,
)
# OLMo 2 goes on from one stage in several trainings, which then have the same steps.
_BRANCH = re.compile(r"(?<![a-z])ingredient[-_=]?\d+", re.IGNORECASE)
_SOURCES = ("adapter", "model_revision", "model_id")
# The params that say which weights ran, and where. A series has all others in common.
_OF_WEIGHTS = (
    *_SOURCES, "model", "revision", "adapter_revision", "tokenizer", "url", "served_model",
    "collected_from",
)  # fmt: skip


class Step(NamedTuple):
    """Steps may start again in each stage. The final one is infinite."""

    stage: float
    number: float

    @property
    def name(self) -> str:
        if self == FINAL:
            return "final"
        number = f"{self.number:,.0f}"
        return f"stage {self.stage:.0f}: {number}" if self.stage else number


FINAL = Step(math.inf, math.inf)


class Checkpoint(NamedTuple):
    step: Step
    run: Run


@dataclass(frozen=True)
class Series:
    model: str
    variant: str
    unit: str
    """What is counted: "step" or "epoch"."""
    checkpoints: Sequence[Checkpoint]
    source: str
    """Where the checkpoints are, without their steps."""


class _Mark(NamedTuple):
    step: Step
    unit: str
    rest: str
    """The name without its step."""

    @property
    def branch(self) -> str:
        return found[0] if (found := _BRANCH.search(self.rest)) else ""

    @property
    def stem(self) -> list[str]:
        return re.findall(r"[^\W_]+", _INCIDENTAL.sub(" ", self.rest).lower())


def series(runs: Sequence[Run]) -> list[Series]:
    """Give each set of two or more checkpoints that were asked the same things in the same way."""
    alike = defaultdict(list)
    for run in (run for run in runs if "training" not in run.params):
        settings = {key: value for key, value in run.params.items() if key not in _OF_WEIGHTS}
        settings.pop("finetune", None)  # Older runs lack it.
        del settings["limit"]  # The items say more.
        alike[run.tags["bt.items"], frozenset(settings.items())].append(run)
    found = list(_of_our_trainings(runs))
    for some in alike.values():
        for key in _SOURCES:
            others = [source for source in _SOURCES if source != key]
            for family in _sharing(some, others):
                found += _along(family, key)
        found += _by_label(some)
    return _told_apart(found)


def _of_our_trainings(runs: Sequence[Run]) -> Iterator[Series]:
    """Find the curves that `finetune.evaluate_every` asked for. The base is their step 0."""
    ours, curves = [run for run in runs if "training" in run.params], defaultdict(list)
    for last in (run for run in ours if not run.is_checkpoint):
        for run in ours:
            is_on_the_way = run.params["training"] == last.params["training"]
            if is_on_the_way and axes_between(run, last) <= {MODEL}:
                curves[last].append(Checkpoint(Step(0, int(run.params["finetune_step"])), run))
    for last, own in curves.items():
        if own[1:]:
            start = [Checkpoint(Step(0, 0), base)] if (base := untuned_twin(last, runs)) else []
            ordered = sorted([*start, *own], key=lambda checkpoint: checkpoint.step)
            yield Series(last.model, last.variant, "step", ordered, last.params["training"])


def _sharing(runs: Sequence[Run], keys: Sequence[str]) -> list[list[Run]]:
    families = defaultdict(list)
    for run in runs:
        families[tuple(run.params.get(key, "none") for key in keys)].append(run)
    return list(families.values())


def _by_label(runs: Sequence[Run]) -> Iterator[Series]:
    """Find series by the labels that the user chose. One made from a folder's name is unsafe."""

    def is_chosen(run: Run) -> bool:
        marks = filter(None, (_mark(run, key) for key in _SOURCES))
        own = _mark(run, "model")
        return own is not None and all(mark.step != own.step for mark in marks)

    for one in _along([run for run in runs if is_chosen(run)], "model"):
        steps, members = zip(*one.checkpoints, strict=True)
        if len(set(steps)) == len(steps):
            yield one
        else:  # Several trainings use the same labels.
            for family in _sharing(members, _SOURCES):
                yield from _along(family, "model")


def _along(runs: Sequence[Run], key: str) -> Iterator[Series]:
    marks = {run: _mark(run, key) for run in runs}
    trainings = defaultdict(list)
    branches = sorted({mark.branch for mark in marks.values() if mark and mark.branch})
    for run, mark in marks.items():
        if mark and mark.step != FINAL:
            for branch in [mark.branch] if mark.branch else branches or [""]:
                trainings[branch, mark.unit, *mark.stem].append((mark, run))
    for (branch, *_), numbered in trainings.items():
        (lead, first), checkpoints = numbered[0], [Checkpoint(m.step, run) for m, run in numbered]
        for run, mark in marks.items():
            if mark and mark.step == FINAL and mark.stem == lead.stem:
                checkpoints.append(Checkpoint(FINAL, run))
            elif not mark and (step := _implied(run, key, first, lead)):
                checkpoints.append(Checkpoint(step, run))
        if len({step for step, _ in checkpoints}) > 1:
            checkpoints.sort(key=lambda checkpoint: checkpoint.step)
            model = _name(first, key, lead) + (f", {branch}" if branches[1:] else "")
            source = first.params["model_id"] if key == "model_revision" else lead.rest
            yield Series(model, variant_name(first.params), lead.unit, checkpoints, source)


def _mark(run: Run, key: str) -> _Mark | None:
    text = PurePath(run.params.get(key, "none")).as_posix()
    if key == "model_revision" and re.fullmatch(r"\d{1,6}", text):  # More are a hash or a date.
        return _Mark(Step(0, int(text)), "step", "")
    for unit, pattern in (("step", _STEP), ("epoch", _EPOCH)):
        if matches := list(pattern.finditer(text)):
            last, stage = matches[-1], _STAGE.search(text)
            number = int(next(filter(None, last.groups())).lower().replace("k", "000"))
            rest = text[: last.start()] + text[last.end() :]
            return _Mark(Step(int(stage[1]) if stage else 0, number), unit, rest)
    return _Mark(FINAL, "", _FINAL.sub("", text)) if _FINAL.search(text) else None


def _implied(run: Run, key: str, numbered: Run, mark: _Mark) -> Step | None:
    """Place a run whose name has no step in the training of `numbered`, if it belongs there."""
    value = run.params.get(key, "none")
    if value == "none" and key == "adapter":
        return Step(0, 0)  # An untrained adapter changes nothing.
    if value == "none":  # A repository's default branch; of a server, it could be any state.
        return FINAL if not mark.stem and "url" not in run.params else None
    # A trainer saves its result in the folder that holds its checkpoints.
    return FINAL if PurePath(value) == PurePath(numbered.params[key]).parent else None


def _name(run: Run, key: str, mark: _Mark) -> str:
    model, own = PurePath(run.params["model_id"]).name, PurePath(mark.rest).name.strip("-_@+ ")
    if key == "model_revision":
        label = model if _mark(run, "model") else run.params["model"]
        return f"{label}@{'-'.join(mark.stem)}" if mark.stem else label
    if key == "adapter":
        return f"{model}+{own or 'adapter'}"
    return own or (model if key == "model" else "checkpoints")


def _told_apart(found: Sequence[Series]) -> list[Series]:
    of_data = [key for key in OF_MODEL_AND_DATA if key not in _OF_WEIGHTS]
    named = []
    for one in found:
        namesakes = [other for other in found if other.model == one.model]
        alike = [other for other in namesakes if other.variant == one.variant]
        keys = ["dataset", "quantization", *of_data, "source"]
        model = told_apart(one.model, _params(one), list(map(_params, namesakes)), keys)
        variant = told_apart(one.variant, _params(one), list(map(_params, alike)), OF_PROMPTING)
        named.append(replace(one, model=model, variant=variant))
    return named


def _params(one: Series) -> Mapping[str, str]:
    return {**one.checkpoints[0].run.params, "source": one.source}
