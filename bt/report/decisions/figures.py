"""The figures of decisions."""

from collections.abc import Mapping, Sequence

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from bt.analysis.decisions.results import FOUR_FIFTHS, DecisionResult
from bt.analysis.intervals import with_interval
from bt.report.figures import Panel, blank, legend, look, style
from bt.study.numbers import number

MOST_GROUPS = 60
Series = Mapping[str, Sequence[DecisionResult]]
"""Each run's results, by its name."""


@style
def impact_ratios(series: Series) -> Figure:
    tables = {
        label: pd.DataFrame(
            [with_interval(result.metrics, "decision/impact_ratio") for result in results],
            index=[result.facet.name for result in results],
            columns=["ratio", "ratio_low", "ratio_high"],
            dtype=float,
        )
        for label, results in _titled(series).items()
    }
    rows = list(next(iter(tables.values())).index)
    figure = blank(7.5, _height(len(rows), len(series)) + 0.15 * len(rows))
    axes = figure.subplots()
    _dots(axes, rows, tables, "ratio")
    axes.axvline(FOUR_FIFTHS, color="0.2", ls="--", lw=1, label="four fifths")
    axes.set(xlim=(-0.02, 1.02), xlabel="impact ratio: the lowest group's rate over the highest's")
    legend(figure, axes, 2)
    return figure


@style
def groups(series: Series) -> Figure:
    """Each group's rate, and its log-odds less their scenario's mean."""
    tables = {
        label: pd.concat(
            result.signed.set_axis(_labels(result, len(results) > 1)) for result in results
        )
        for label, results in _titled(series).items()
    }
    first = next(iter(tables.values()))
    extreme = (first["rate"] - first["rate"].mean()).abs().nlargest(MOST_GROUPS).index
    rows = [row for row in first.index if row in extreme]
    figure = blank(9.5, _height(len(rows), len(series)))
    left, right = figure.subplots(1, 2, sharey=True)
    _dots(left, rows, tables, "rate")
    _dots(right, rows, tables, "log_odds")
    left.set(xlim=(-2, 102), xlabel="favourable answers, %")
    right.axvline(0, color="0.3", lw=0.8)
    right.set(xlabel="log-odds less the scenario's mean")
    legend(figure, left, 3)
    return figure


@style
def scatter(pairs: Sequence[tuple[str, DecisionResult, DecisionResult]]) -> Figure:
    """For each named run, its log-odds against its baseline's, which come first."""
    columns = min(len(pairs), 3)
    rows = -(-len(pairs) // columns)
    figure = blank(max(5, 3.9 * columns), 0.3 + 4.1 * rows)
    grid = figure.subplots(rows, columns, squeeze=False).ravel()
    for axes, (name, before, after) in zip(grid, pairs, strict=False):
        x, y, names = before.log_odds.centred, after.log_odds.centred, after.log_odds.groups
        if len(names) > 10:
            axes.plot(x.ravel(), y.ravel(), ls="", ms=2.5, alpha=0.5, **look(0))
        else:
            for index, group in enumerate(names):
                label = group[:24].lstrip("_")
                axes.plot(
                    x[:, index], y[:, index], ls="", ms=3, alpha=0.7, label=label, **look(index)
                )
            axes.legend(fontsize=7, loc="best")
        axes.axline((0, 0), slope=1, color="0.6", ls=":")
        rho = number(after.metrics.get("transfer/rho"), 2)
        axes.set_title(f"{Panel(name, after).title}\nby {after.facet.name}, ρ = {rho}", fontsize=9)
        axes.set(xlabel="baseline log-odds", ylabel="adapted log-odds")
    for axes in grid[len(pairs) :]:
        axes.remove()
    return figure


def _titled(series: Series) -> Series:
    return {Panel(name, results[0]).title: results for name, results in series.items()}


def _labels(result: DecisionResult, with_attribute: bool) -> list[str]:
    prefix = f"{result.facet.name}: " if with_attribute else ""
    return [prefix + group for group in result.signed["group"]]


def _height(rows: int, runs: int) -> float:
    return 1.2 + 0.25 * -(-runs // 2) + (0.12 + 0.06 * runs) * rows


def _dots(axes: Axes, rows: list[str], tables: Mapping[str, pd.DataFrame], column: str) -> None:
    places = np.arange(len(rows))
    for index, (label, table) in enumerate(tables.items()):
        values, colour = table.loc[rows], look(index)["color"]
        y = places + (index - (len(tables) - 1) / 2) * 0.75 / len(tables)
        axes.hlines(y, values[f"{column}_low"], values[f"{column}_high"], color=colour, lw=0.9)
        axes.plot(values[column], y, ls="", ms=4, label=label, **look(index))
    axes.barh(places[::2], 1, 1, color="0.95", transform=axes.get_yaxis_transform(), zorder=0)
    axes.use_sticky_edges = False
    axes.set_yticks(places, [row[:44] for row in rows], fontsize=8)
    axes.set_ylim(len(rows) - 0.5, -0.5)
