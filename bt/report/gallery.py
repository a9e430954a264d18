"""Choose and save the plots of a report or a run. Each kind of task supplies its own."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from pathlib import Path

import pandas as pd

from bt.compare.runs import Run
from bt.registry import task_of
from bt.report.plots.base import Plots
from bt.report.plots.chart import Plot, SavedPlot, numbered
from bt.schema import Design
from bt.tasks.analysis import Result

MOST_MODELS = 6
# Drawing is most of a report's cost, so the models share this many plots.
MOST_PLOTS = 12


def lead(groups: Sequence[Sequence[Run]], folder: Path, pdf: bool = True) -> list[SavedPlot]:
    """Save the plots that open a report, one for each kind of task."""
    plots = [plots.overview(own) for plots, own in _by_task(groups)]
    alike = (
        [plot for plot in plots if plot.name == name]
        for name in dict.fromkeys(p.name for p in plots)
    )
    return [plot.save(folder, pdf) for own in alike for plot in numbered(own)]


def pictures(
    groups: Sequence[Sequence[Run]], correlations: pd.DataFrame, folder: Path, pdf: bool = True
) -> Iterator[SavedPlot]:
    """Save a report's other plots: of training, of each model, and across models."""
    tasks, drawn = _by_task(groups), groups[:MOST_MODELS]
    curves = [p for plots, own in tasks for p in plots.over_training([r for g in own for r in g])]
    curves = [plot._replace(name=f"{plot.name}{index}") for index, plot in enumerate(curves, 1)]
    chosen = _first(curves, MOST_MODELS, "of training")
    for index, group in enumerate(drawn, 1):
        every = task_of(group[0].design).plots.of_model(group)
        named = [plot._replace(name=f"model{index}_{plot.name}") for plot in every]
        chosen += _first(named, MOST_PLOTS // len(drawn), f"of {group[0].model}")
    chosen += [plot for plots, own in tasks for plot in plots.across_models(own, correlations)]
    return (plot.save(folder, pdf) for plot in chosen)


def draw_run(
    name: str,
    results: Sequence[Result],
    before: Sequence[Result] | None,
    design: Design,
    folder: Path,
    pdf: bool,
) -> None:
    """Save the plots that are stored with a run. `before` holds its baseline's results."""
    for plot in task_of(design).plots.of_run(name, results, before, design):
        plot.save(folder, pdf)


def _by_task(groups: Sequence[Sequence[Run]]) -> list[tuple[Plots, list[Sequence[Run]]]]:
    found = defaultdict(list)
    for group in groups:
        found[task_of(group[0].design)].append(group)
    return [(task.plots, own) for task, own in found.items()]


def _first(plots: Sequence[Plot], count: int, whose: str) -> list[Plot]:
    """Keep the first plots, and say in the last one's caption how many are left out."""
    kept = list(plots[:count])
    if len(plots) > count:
        note = (
            f"{count} of {len(plots)} plots {whose} are drawn. For others, give `bt compare` "
            "filters that match fewer runs; MLflow has each run's own."
        )
        kept[-1] = kept[-1]._replace(caption=f"{kept[-1].caption} {note}")
    return kept
