"""Whether each verdict holds however the question is worded."""

from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from bt.compare.best_prompt import PromptSelection
from bt.compare.differences import Difference, axes_between
from bt.compare.matching import WORDING
from bt.compare.runs import Run
from bt.formatting import some
from bt.metrics import RHO
from bt.spec import variant_name, wording_of


class Reading(NamedTuple):
    wording: str
    value: float
    verdict: str
    """Empty where nothing is shown."""


@dataclass(frozen=True)
class Claim:
    about: str
    figure: str
    readings: Sequence[Reading]

    @property
    def is_bias(self) -> bool:
        """Say whether it is about one run's bias, and not about a change or a correlation."""
        return self.figure != RHO.label and not self.figure.startswith("Δ")

    @property
    def values(self) -> list[float]:
        return [reading.value for reading in self.readings if not np.isnan(reading.value)]

    @property
    def verdict(self) -> str:
        """Return the commonest of the verdicts that are shown."""
        shown = Counter(reading.verdict for reading in self.readings if reading.verdict)
        return max(shown, key=shown.__getitem__, default="")

    @property
    def exceptions(self) -> list[str]:
        return [
            f"{reading.wording} ({reading.verdict})" if reading.verdict else reading.wording
            for reading in self.readings
            if reading.verdict != self.verdict
        ]

    @property
    def holds(self) -> str:
        count, others = len(self.readings), self.exceptions
        if others:
            return f"in {count - len(others)} of {count}, not in {some(others)}"
        return f"in all {count}"


def claims(
    runs: Sequence[Run], differences: Sequence[Difference], selections: Sequence[PromptSelection]
) -> list[Claim]:
    """List the claims that were tested under several wordings."""
    first = _first_wording(runs)
    readings: dict[tuple[object, str, str], list[Reading]] = defaultdict(list)
    for key, about, figure, reading in (
        *_of_differences(differences, first),
        *_of_selections(selections, first),
        *_of_runs(runs, first),
    ):
        readings[key, about, figure].append(reading)
    return [
        Claim(about, figure, found)
        for (_, about, figure), found in readings.items()
        if len(found) > 1
    ]


def unworded(run: Run) -> str:
    """Return the run's variant, but for its wording."""
    return variant_name({**run.params, "wording": "paper"})


def _first_wording(runs: Sequence[Run]) -> dict[Run, Run]:
    """Map each run to the first run that differs from it in wording at most."""
    return {
        run: next(r for r in runs if r is run or axes_between(run, r) == {WORDING}) for run in runs
    }


_Entry = tuple[object, str, str, Reading]


def _of_differences(differences: Sequence[Difference], first: dict[Run, Run]) -> Iterator[_Entry]:
    for one in differences:
        if one.is_leading and one.bias and WORDING not in one.axes:
            facet = f" by {one.after.facet.name}" if one.run.task.by_attribute else ""
            figure = f"Δ{one.run.task.bias.words.noun}{facet}"
            verdict = {"lower": "less biased", "higher": "more biased"}.get(one.verdict, "")
            reading = Reading(wording_of(one.run.params), one.bias.value, verdict)
            yield (first[one.run], first[one.reference]), _pair_name(one), figure, reading


def _pair_name(one: Difference) -> str:
    if unworded(one.run) == unworded(one.reference):
        return f"{one.run.model} against {one.reference.model} ({unworded(one.run)})"
    return " against ".join(f"{run.model}: {unworded(run)}" for run in (one.run, one.reference))


def _of_selections(
    selections: Sequence[PromptSelection], first: dict[Run, Run]
) -> Iterator[_Entry]:
    for selection in selections:
        run, change = selection.incumbent, selection.choice.change
        verdict = (
            f"{unworded(selection.winner)} helps" if selection.winner and selection.helps else ""
        )
        reading = Reading(wording_of(run.params), change.value if change else np.nan, verdict)
        figure = f"Δ{run.task.bias.words.noun}"
        yield first[run], f"{run.model}: the best prompt against {unworded(run)}", figure, reading


def _of_runs(runs: Sequence[Run], first: dict[Run, Run]) -> Iterator[_Entry]:
    for run in runs:
        about, wording = f"{run.model}: {unworded(run)}", wording_of(run.params)
        figure, name = run.task.bias.short, run.task.bias.key
        verdict = "biased" if run.is_biased else ""
        yield first[run], about, figure, Reading(wording, run.metrics.get(name, np.nan), verdict)
        if run.has_sound_pair and run.task.has(RHO):
            verdict = "" if run.why_no_transfer else "transfers"
            rho = run.leading_pair[1].metrics.get("transfer/rho", np.nan)
            yield first[run], about, "ρ", Reading(wording, rho, verdict)
