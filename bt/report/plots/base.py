"""The plots that every task has, and the class through which a task adds its own."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from functools import partial
from itertools import groupby
from typing import Any

import numpy as np
import pandas as pd

from bt.compare import training
from bt.compare.runs import Run
from bt.compare.training import FINAL, Step
from bt.formatting import estimate, number
from bt.metrics import Metric
from bt.report.plots import kinds
from bt.report.plots.chart import (
    BOLD,
    LINE,
    MUTED,
    WARNING,
    Chart,
    Link,
    Plot,
    Style,
    flagged,
    wrap,
)
from bt.report.plots.kinds import COLOURS, HOLLOW, REFERENCE, Scale, Series
from bt.schema import Design
from bt.spec import is_plain
from bt.stats.arrays import Array
from bt.stats.intervals import with_interval
from bt.tasks.analysis import Result
from bt.tasks.base import Task
from bt.tasks.costs import PERPLEXITY, STATED_GENDER

_MOST_RUNS, _MOST_CURVES = 16, 5
_NAMES_WIDTH = 1.45
_NOISE: dict[str, Any] = {"color": "0.85", "lw": 7}
_COSTS = (
    (STATED_GENDER, Scale("stated gender, % right", reference=(50, "guessing"))),
    (PERPLEXITY, Scale("perplexity", (0, None))),
)


class Plots:
    """A task's plots. By default, these show its headline metric for each run and over training."""

    noise_key = ""
    """The metric that says how large the headline metric would be from noise alone."""
    least_reach = 0.0
    """The overview's axis reaches at least this far, so that a tiny bias looks tiny."""
    overview_name, training_caption = "", ""
    overview_scale: Scale | None = None
    curves: Sequence[tuple[Metric, Scale]] = ()
    """The metrics to plot over training, from the top."""

    def __init__(self, task: Task) -> None:
        self.task, self.scale = task, self.overview_scale or Scale(task.headline.label)

    def of_run(
        self, name: str, results: Sequence[Result], before: Sequence[Result] | None, design: Design
    ) -> list[Plot]:
        """List the plots that are stored with a run. `before` holds its baseline's results."""
        return []

    def of_model(self, group: Sequence[Run]) -> list[Plot]:
        """List the plots of one model's runs, the most informative first."""
        return []

    def across_models(
        self, groups: Sequence[Sequence[Run]], correlations: pd.DataFrame
    ) -> list[Plot]:
        """List the plots that compare the runs of all models."""
        return []

    def overview_caption(self, run: Run) -> str:
        """Explain the headline metric, with this run as the example."""
        return f"{self.task.headline.title}: {self.task.headline.explanation}"

    def overview_notes(self, run: Run) -> list[tuple[str, str]]:
        """List what to write under a run's name, each note with its colour."""
        return []

    def extremes(self, group: Sequence[Run]) -> list[Run]:
        """List the runs that deserve a place in a plot right after the plain ones."""
        return []

    def by_priority(self, group: Sequence[Run]) -> list[Run]:
        """Order a model's runs for a plot that cannot show all, plain runs first."""
        plain = [run for run in group if is_plain(run.params)]
        adaptations = defaultdict(list)
        for run in plain:
            adaptations[run.params["adaptation"]].append(run)
        firsts = [min(runs, key=lambda run: bool(run.flags)) for runs in adaptations.values()]
        return list(dict.fromkeys([*firsts, *self.extremes(group), *plain, *group]))

    def sample(self, groups: Sequence[Sequence[Run]]) -> list[Run]:
        """Pick as many runs of each model as one plot holds, in the order of the tables."""
        groups = groups[:_MOST_RUNS]
        each = max(
            count
            for count in range(1, _MOST_RUNS + 1)
            if sum(min(len(group), count) for group in groups) <= _MOST_RUNS
        )
        chosen = {run for group in groups for run in self.by_priority(group)[:each]}
        return [run for group in groups for run in group if run in chosen]

    def overview(self, groups: Sequence[Sequence[Run]]) -> Plot:
        """Plan the plot that opens a report: each run's headline metric, by model."""
        groups = [group for group in groups if not group[0].is_checkpoint] or groups
        shown, total = self.sample(groups), sum(map(len, groups))
        caption = f"{self.overview_caption(shown[0])} Lines are 95% intervals."
        if any(run.flags for run in shown):
            caption += " A flagged run may look fair only because it fails at the task."
        if len({run.tags["bt.items"] for run in shown}) > 1:
            caption += " These runs are not all on the same items; compare only those that are."
        if total > len(shown):
            caption += f" {len(shown)} of {total} runs are shown; the tables have all."
        draw = partial(self._draw_overview, shown)
        name = self.overview_name or f"overview_{self.task.name}"
        return Plot(name, "How biased is each run?", caption, draw)

    def over_training(self, runs: Sequence[Run]) -> Iterator[Plot]:
        """Plan a plot for each model whose checkpoints are among the runs."""
        by_model = defaultdict(list)
        for one in training.series(runs):
            by_model[one.model, one.unit].append(one)
        for (model, _), series in by_model.items():
            caption = f"{self.training_caption} Lines are 95% intervals.".strip()
            if any(run.is_tuned for _, run in series[0].checkpoints):
                caption += " The last two panels are the costs, which should stay level."
            if len(series) > _MOST_CURVES:
                caption += f" {_MOST_CURVES} of {len(series)} prompts are shown; the table has all."
            draw = partial(self._draw_training, series[:_MOST_CURVES])
            yield Plot("training", f"{model} over training", caption, draw)

    def _draw_overview(self, runs: Sequence[Run]) -> Chart:
        metric, scale = self.task.headline, self.scale
        estimates = np.array([with_interval(run.metrics, metric.key) for run in runs], float)
        estimates[[not run.has_answers for run in runs]] = np.nan
        noise = np.array([run.metrics.get(self.noise_key) for run in runs], float)
        hollow = np.array([bool(run.doubt) for run in runs])
        legend = scale.legend + [("may mislead", HOLLOW)] * bool(hollow.any())
        if np.isfinite(noise).any():
            legend.insert(0, ("what noise alone gives", _NOISE | {"solid_capstyle": "butt"}))
        texts, y, lines = self._overview_rows(runs)
        chart = Chart("", legend, scale.label, (lines + 1) * LINE)
        (axes,) = chart.axes
        axes.set_ylim(lines, 0)
        axes.hlines(y, 0, noise, zorder=1, **_NOISE)
        for chosen, colour, fill in ((~hollow, COLOURS[0], COLOURS[0]), (hollow, MUTED, "white")):
            axes.hlines(y[chosen], *estimates[chosen].T[1:], color=colour, lw=1.1)
            axes.plot(estimates[chosen, 0], y[chosen], "o", ms=4.5, c=colour, mfc=fill)
        if scale.reference:
            axes.vlines(np.full_like(y, scale.reference[0]), y - 0.8, y + 0.8, **REFERENCE)
        axes.update_datalim([(0, 0), (self.least_reach, 0)])
        axes.autoscale_view()
        kinds.horizontal_scale(axes, scale)
        across = axes.get_yaxis_transform()
        axes.hlines(y, 0, 1, "0.9", transform=across, lw=0.5, zorder=0)
        write = partial(axes.annotate, xycoords=across, textcoords="offset points", va="center")
        for text, middle, style in texts:
            indent = 0 if style is BOLD else 4
            write(text, (0, middle), (indent - 72 * _NAMES_WIDTH, 0), **style)
        links = []
        for run, value, row in zip(runs, estimates[:, 0], y, strict=True):
            colour = MUTED if run.doubt else "0"
            write(number(value, metric.digits), (1, row), (24, 0), ha="right", color=colour)
            exact = estimate(run.metrics, metric.key, metric.digits)
            links.append(Link(f"{run.name}, {metric.short} {exact}", run.id))
        chart.link(axes, estimates[:, 0], y, links)
        return chart

    def _overview_rows(
        self, runs: Sequence[Run]
    ) -> tuple[list[tuple[str, float, Style]], Array, float]:
        """Return the texts on the left, each run's row and the total height, counted in lines."""
        texts: list[tuple[str, float, Style]] = []
        rows, line = [], 0.0

        def add(text: str, style: Style) -> None:
            nonlocal line
            height = len(text.splitlines()) * (1.2 if style is BOLD else 1)
            texts.append((text, line + height / 2, style))
            line += height

        for model, own in groupby(runs, lambda run: run.model):
            add(wrap(model, 3.1, bold=True), BOLD)
            for run in own:
                start = line = line + 0.2
                notes = (run.variant, "0"), *self.overview_notes(run), (flagged(run.flags), WARNING)
                for note, colour in notes:
                    add(wrap(note, _NAMES_WIDTH - 0.12, 4), {"color": colour})
                rows.append((start + line) / 2)
                line += 0.2
            line += 0.3
        return texts, np.array(rows), line

    def _draw_training(self, series: Sequence[training.Series]) -> Chart:
        position, note = _positions(sorted({step for s in series for step, _ in s.checkpoints}))

        def line(one: training.Series, metric: Metric, scale: Scale) -> Series:
            steps, runs = zip(*one.checkpoints, strict=True)
            # A base's prompted run has no costs of its own, but its tuned model has the base's.
            of_base = {
                key.removesuffix("_base"): value
                for key, value in runs[-1].metrics.items()
                if key.endswith("_base") and runs[-1].is_tuned_from(runs[0])
            }
            found = [self.task.report.training_metrics(run) for run in runs]
            found[0] = {**of_base, **found[0]}
            links = [
                Link(f"{r.name}, {scale.label}: {estimate(m, metric.key, metric.digits)}", r.id)
                for r, m in zip(runs, found, strict=True)
            ]
            estimates = np.array([with_interval(metrics, metric.key) for metrics in found], float)
            flags = [bool(run.flags) for run in runs]
            return Series(one.variant, estimates, links, flags, [position[step] for step in steps])

        curves = self.curves or [(self.task.headline, self.scale)]
        panels = [(scale, [line(one, metric, scale) for one in series]) for metric, scale in curves]
        panels += [
            (scale, [line(series[0], metric, scale)])  # They are the same under every prompt.
            for metric, scale in _COSTS
            if any(run.is_tuned for _, run in series[0].checkpoints)
        ]
        ticks = {x: _tick_label(step) for step, x in position.items()}
        return kinds.line_plot(series[0].model, panels, ticks, f"training {series[0].unit}{note}")


def _positions(steps: Sequence[Step]) -> tuple[dict[Step, float], str]:
    """Place steps between 0 and 1, and name the scale. The final step has no number to go by."""
    known = [step for step in steps if step != FINAL]
    x, note = np.array([step.number for step in known], float), ""
    if len({step.stage for step in known}) > 1:
        x, note = np.arange(len(known), dtype=float), " (in order, not to scale)"
    elif len(known) > 2 and x[-1] >= 100 * (least := x[x > 0][0]):
        x, note = np.arcsinh(x / least), " (log scale)"
    x = (x - x[0]) / (np.ptp(x) or 1)
    if FINAL not in steps:
        return dict(zip(known, x.tolist(), strict=True)), note
    return dict(zip(steps, [*(0.82 * x).tolist(), 1.0], strict=True)), note


def _tick_label(step: Step) -> str:
    if step == FINAL:
        return step.name
    in_thousands = step.number >= 1000 and step.number % 1000 == 0
    text = f"{step.number / 1000:,.0f}k" if in_thousands else f"{step.number:,.0f}"
    return f"{text}\nstage {step.stage:.0f}" if step.stage else text
