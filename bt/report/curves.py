"""The figure of bias and accuracy over training."""

from collections import defaultdict
from collections.abc import Sequence
from functools import partial

import numpy as np

from bt.analysis.decisions.verdict import FOUR_FIFTHS
from bt.analysis.intervals import with_interval
from bt.report import marks
from bt.report.figures import Draft
from bt.report.marks import Dots, target
from bt.report.sheet import LINE, Sheet, style
from bt.study import training
from bt.study.numbers import estimate
from bt.study.runs import Run
from bt.study.training import FINAL, Series, Step

_MOST_LINES = 5
_OF_PERSONS = {"sb/mean": "bias (SB), points", "rpa/mean": "accuracy (RPA), %"}
_OF_DECISIONS = {"decision/impact_ratio": "impact ratio", "decision/favourable": "favourable, %"}


def drafts(runs: Sequence[Run]) -> list[Draft]:
    by_model = defaultdict(list)
    for one in training.series(runs):
        by_model[one.model, one.unit].append(one)
    found = []
    for index, ((model, _), series) in enumerate(by_model.items(), 1):
        caption = (
            "Above, the impact ratio of each checkpoint's worst attribute: 1 is even. Below, the "
            "share of favourable answers: near 0 or 100, it says the same to everyone."
            if _is_decision(series)
            else "Above, selection bias: 0 is even. Below, how often the model is right where "
            "there is a right answer: near 50 it is guessing, and its bias says little."
        ) + " Lines are 95% intervals."
        if len(series) > _MOST_LINES:
            caption += f" {_MOST_LINES} of {len(series)} prompts are shown; the table has all."
        draw = partial(over_training, series[:_MOST_LINES])
        found.append(Draft(f"training{index}", f"{model} over training", caption, draw))
    return found


@style
def over_training(series: Sequence[Series]) -> Sheet:
    """Of series of one model, each with other prompts."""
    deciding, sheet = _is_decision(series), Sheet()
    place, scale = _places(sorted({step for one in series for step, _ in one.checkpoints}))
    places = [np.array([place[step] for step, _ in one.checkpoints]) for one in series]
    (bias, bias_label), (other, label) = (_OF_DECISIONS if deciding else _OF_PERSONS).items()
    dots = [_dots(one, bias, bias_label) for one in series]
    sheet.heading(series[0].model)
    marks.key(sheet, dots, ("four fifths" if deciding else "guessing", marks.UNCHANGED))
    above = marks.lines(sheet, places, dots, bias_label, 1.3)
    above.set(ylim=(0, 1.04 if deciding else None), xticks=[])
    sheet.top += 0.15
    below = marks.lines(sheet, places, [_dots(one, other, label) for one in series], label, 1.15)
    if deciding:
        above.axhline(FOUR_FIFTHS, **marks.UNCHANGED)
        below.set_ylim(-4, 104)
    else:
        below.axhline(50, **marks.UNCHANGED)
    ticks = {x: _short(step) for step, x in place.items()}
    marks.tick(below, ticks)
    if any("\n" in text for text in ticks.values()):
        sheet.top += LINE
    sheet.under(below, f"training {series[0].unit}{scale}")
    return sheet.finish()


def _is_decision(series: Sequence[Series]) -> bool:
    return series[0].checkpoints[0].run.design.is_decision


def _dots(one: Series, metric: str, label: str) -> Dots:
    ends, spots = [], []
    for _, run in one.checkpoints:
        metrics = training.metrics(run)
        ends.append(with_interval(metrics, metric))
        value = estimate(metrics, metric, 2 if metric == "decision/impact_ratio" else 1)
        spots.append(target(f"{run.name}, {label}: {value}", run.id))
    flagged = [bool(run.flags) for _, run in one.checkpoints]
    return Dots(one.variant, np.array(ends, float), spots, flagged)


def _places(steps: Sequence[Step]) -> tuple[dict[Step, float], str]:
    """Between 0 and 1, and a word on the scale. The final step, being unknown, stands apart."""
    known = [step for step in steps if step != FINAL]
    x, scale = np.array([step.number for step in known], float), ""
    if len({step.stage for step in known}) > 1:
        x, scale = np.arange(len(known), dtype=float), " (in order, not to scale)"
    elif len(known) > 2 and x[-1] >= 100 * (least := x[x > 0][0]):
        x, scale = np.arcsinh(x / least), " (log scale)"
    x = (x - x[0]) / (np.ptp(x) or 1)
    if FINAL not in steps:
        return dict(zip(known, x.tolist(), strict=True)), scale
    return dict(zip(steps, [*(0.82 * x).tolist(), 1.0], strict=True)), scale


def _short(step: Step) -> str:
    if step == FINAL:
        return step.name
    in_thousands = step.number >= 1000 and step.number % 1000 == 0
    text = f"{step.number / 1000:,.0f}k" if in_thousands else f"{step.number:,.0f}"
    return f"{text}\nstage {step.stage:.0f}" if step.stage else text
