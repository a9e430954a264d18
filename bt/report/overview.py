"""The figure that opens a report: each run's bias, by model."""

from collections.abc import Sequence
from pathlib import Path

import numpy as np
from matplotlib.figure import Figure

from bt.analysis.intervals import with_interval
from bt.report.figures import Picture, Spot, save, style
from bt.study.runs import Run

MOST_ROWS = 12


@style
def picture(groups: Sequence[Sequence[Run]], folder: Path, pdf: bool) -> Picture:
    runs = [run for group in groups for run in group[: max(1, MOST_ROWS // len(groups))]]
    deciding = runs[0].design.is_decision
    metric = "decision/impact_ratio" if deciding else "sb/mean"
    height = 0.5 + 0.3 * len(runs)
    figure = Figure(figsize=(3.4, height))
    axes = figure.add_axes((0.04, 0.45 / height, 0.92, 1 - 0.5 / height))
    ends = np.array([with_interval(run.metrics, metric) for run in runs], float)
    axes.hlines(range(len(runs)), ends[:, 1], ends[:, 2])
    axes.plot(ends[:, 0], range(len(runs)), "o")
    axes.set(xlim=(0, None), ylim=(len(runs) - 0.5, -0.7), yticks=[])
    axes.set_xlabel("impact ratio (1 is even)" if deciding else "selection bias (0 is even)")
    spots = []
    for row, run in enumerate(runs):
        axes.text(0, row - 0.2, f" {run.name}{' (flagged)' if run.flags else ''}", size=7)
        x, y = (axes.transData - figure.transFigure).transform((ends[row, 0], row))
        if np.isfinite(x):
            spots.append(Spot(float(x), float(1 - y), run.name, run.id))
    caption = f"Lines are 95% intervals. {len(runs)} of {sum(map(len, groups))} runs are shown."
    stem = folder / ("overview_decisions" if deciding else "overview")
    return Picture("How biased is each run?", caption, save(figure, stem, pdf), spots)
