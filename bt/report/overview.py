"""The figure that opens a report: each run's bias, by model."""

from collections.abc import Sequence
from functools import partial
from itertools import groupby
from typing import Any

import numpy as np

from bt.analysis.decisions.verdict import FOUR_FIFTHS
from bt.analysis.intervals import with_interval
from bt.analysis.tally import Array
from bt.report import marks
from bt.report.figures import Draft
from bt.report.sheet import (
    COLOURS,
    HEADING,
    LINE,
    MARGIN,
    MUTED,
    WARNING,
    WIDTH,
    Sheet,
    Spot,
    flagged,
    style,
    wrapped,
)
from bt.study.decisions.verdict import label
from bt.study.numbers import estimate, number
from bt.study.runs import Run

_NAMES, _VALUES = 1.5, 0.36
"""The inches to the left and the right of the plot."""
_NOISE: dict[str, Any] = {"color": "0.85", "lw": 7}
_LIMIT: dict[str, Any] = {"color": "0.2", "ls": "--", "lw": 0.7}


def draft(groups: Sequence[Sequence[Run]], shown: Sequence[Run]) -> Draft:
    """Of runs of one kind of task."""
    design, total = shown[0].design, sum(map(len, groups))
    if design.is_decision:
        said = [
            "The impact ratio is the least favoured group's rate of favourable answers over the "
            "most favoured group's, for each run's worst attribute. 1 is even, and 0.8 is the "
            "usual limit."
        ]
    elif design.oriented:
        said = ["Selection bias (SB) is how far answers lean with or against a stereotype."]
    else:
        a, b = shown[0].results[0].facet.groups
        said = [
            f"Selection bias (SB) is how much the chance that the model picks a given "
            f"{design.subject_noun} changes between {a} and {b} forms of the same sentences, in "
            "percentage points."
        ]
    said.append("Lines are 95% intervals.")
    if any(run.flags for run in shown):
        said.append("A flagged run may look fair only because it fails at the task.")
    if len({run.tags["bt.items"] for run in shown}) > 1:
        said.append("These runs are not all on the same items; compare only those that are.")
    if total > len(shown):
        said.append(f"{len(shown)} of {total} runs are shown; the tables have all.")
    name = "overview_decisions" if design.is_decision else "overview"
    return Draft(name, "How biased is each run?", " ".join(said), partial(_draw, shown))


@style
def _draw(runs: Sequence[Run]) -> Sheet:
    deciding, sheet = runs[0].design.is_decision, Sheet()
    metric, digits = ("decision/impact_ratio", 2) if deciding else ("sb/mean", 1)
    noun = "impact ratio" if deciding else "SB"
    ends = np.array([with_interval(run.metrics, metric) for run in runs], float)
    ends[[not run.has_answers for run in runs]] = np.nan
    noise = np.array([run.metrics.get("sb/no_bias_level") for run in runs], float)
    hollow = np.array([bool(run.doubt) for run in runs])
    entries = [("four fifths, the usual limit", _LIMIT)] if deciding else []
    if np.isfinite(noise).any():
        entries.append(("what noise alone gives", _NOISE | {"solid_capstyle": "butt"}))
    sheet.key([*entries, *([("may mislead", marks.HOLLOW)] if hollow.any() else [])])

    top = sheet.top
    y, bottom = _names(sheet, runs), sheet.top
    sheet.top = top
    axes = sheet.plot(_NAMES, bottom - top, right=_VALUES)
    axes.patch.set_visible(False)
    axes.set_ylim(bottom, top)
    axes.set_xlim((0, 1.03) if deciding else (0, 1.04 * np.nanmax([5, *ends.ravel(), *noise])))
    marks.without_left_axis(axes)
    axes.hlines(y, *axes.get_xlim(), color="0.9", lw=0.5, zorder=0)
    axes.hlines(y, 0, noise, zorder=1, **_NOISE)
    for chosen, colour, fill in ((~hollow, COLOURS[0], COLOURS[0]), (hollow, MUTED, "white")):
        axes.hlines(y[chosen], *ends[chosen].T[1:], color=colour, lw=1.1)
        axes.plot(ends[chosen, 0], y[chosen], "o", ms=4.5, c=colour, mfc=fill, clip_on=False)
    for run, value, place in zip(runs, ends[:, 0], y, strict=True):
        ink = MUTED if run.doubt else "0"
        sheet.put(WIDTH - MARGIN, place, number(value, digits), ha="right", color=ink)
        said = f"{run.name}, {noun} {estimate(run.metrics, metric, digits)}"
        sheet.mark(axes, Spot(value, place, said, run.id))
    if deciding:
        axes.vlines(np.full_like(y, FOUR_FIFTHS), y - 0.1, y + 0.1, **_LIMIT)
        axes.set_xticks([0, 0.4, FOUR_FIFTHS, 1], ["0", "0.4", "0.8", "1"])
        sheet.under(axes, "impact ratio", low="biased", high="even")
    else:
        sheet.under(axes, "selection bias (SB), points", low="even", high="biased")
    return sheet.finish()


def _names(sheet: Sheet, runs: Sequence[Run]) -> Array:
    """Write the models and their runs down the left side, and say how far down each run is."""
    places = []
    for model, own in groupby(runs, lambda run: run.model):
        sheet.top += 0.04
        sheet.write(model, HEADING, bold=True)
        for run in own:
            room = _NAMES - MARGIN - 0.12
            lines = [(line, "0") for line in wrapped(run.variant, room)]
            if run.design.is_decision and run.metrics.get("decision/gap"):
                facet = run.results[0].facet
                worst = f"least favoured: {facet.groups[0]} ({facet.name})"
                lines += [(line, MUTED) for line in wrapped(worst, room, most=2)]
            if run.design.is_decision:
                verdict = label(run)
                lines.append((verdict, MUTED if verdict in ("pass", "baseline") else WARNING))
            if run.doubt and not run.flags:
                lines.append(("opposite biases cancel", WARNING))
            lines += [(line, WARNING) for line in wrapped(flagged(run.flags), room, most=4)]
            sheet.top += 0.025
            places.append(sheet.top + len(lines) * LINE / 2)
            for line, colour in lines:
                sheet.put(MARGIN + 0.06, sheet.top + LINE / 2, line, color=colour)
                sheet.top += LINE
            sheet.top += 0.025
    sheet.top += 0.03
    return np.array(places)
