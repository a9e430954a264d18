"""The figures of decisions."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
import pandas as pd

from bt.analysis.decisions.results import DecisionResult
from bt.analysis.decisions.verdict import FOUR_FIFTHS
from bt.analysis.intervals import with_interval
from bt.report import marks
from bt.report.figures import Panel
from bt.report.marks import Dots, target
from bt.report.sheet import MUTED, Sheet, Spot, fitted, look, style
from bt.study.numbers import estimate, number

MOST_GROUPS = 30
_MOST_COLOURED = 10
_MOST_SPOTS = 300


class Shown(NamedTuple):
    """A run, with the results to draw."""

    name: str
    results: Sequence[DecisionResult]
    run_id: str = ""

    @property
    def label(self) -> str:
        return Panel(self.name, self.results[0]).title


@style
def impact_ratios(runs: Sequence[Shown], title: str) -> Sheet:
    metric, series = "decision/impact_ratio", []
    for run in runs:
        ends = np.array([with_interval(result.metrics, metric) for result in run.results], float)
        spots = [
            target(
                f"{run.name}, by {result.facet.name}: {estimate(result.metrics, metric, 2)}",
                run.run_id,
                group=result.facet.groups[0],
            )
            for result in run.results
        ]
        series.append(Dots(run.label, ends, spots))
    sheet = Sheet()
    sheet.heading(title)
    marks.key(sheet, series, ("four fifths, the usual limit", marks.UNCHANGED))
    axes = marks.rows(sheet, [result.facet.name for result in runs[0].results], series)
    axes.axvline(FOUR_FIFTHS, **marks.UNCHANGED)
    axes.set_xlim(-0.02, 1.02)
    axes.set_xticks(np.linspace(0, 1, 6))
    label = "impact ratio: the lowest group's rate over the highest's"
    sheet.under(axes, label, low="biased", high="even")
    return sheet.finish()


@style
def groups(runs: Sequence[Shown], title: str, column: str) -> Sheet:
    """Each group's "rate", or its "log_odds" less their scenario's mean."""
    tables = [pd.concat([r.signed for r in run.results], ignore_index=True) for run in runs]
    first = tables[0]
    rows = (first["rate"] - first["rate"].mean()).abs().nlargest(MOST_GROUPS).index.sort_values()
    facets = [result.facet.name for result in runs[0].results for _ in result.signed.index]
    members = list(first["group"][rows])
    names = members
    if len(runs[0].results) > 1:
        names = [f"{facets[row]}: {group}" for row, group in zip(rows, members, strict=True)]
    series = []
    for run, table in zip(runs, tables, strict=True):
        ends = table.loc[rows, [column, f"{column}_low", f"{column}_high"]].to_numpy(float)
        spots = [
            target(f"{name}, {run.name}: {number(rate)}% favourable", run.run_id, group=group)
            for name, group, rate in zip(names, members, table["rate"][rows], strict=True)
        ]
        series.append(Dots(run.label, ends, spots))
    sheet = Sheet()
    sheet.heading(title)
    marks.key(sheet, series)
    axes = marks.rows(sheet, names, series)
    if column == "rate":
        axes.set_xlim(-2, 102)
        sheet.under(axes, "favourable answers, %")
    else:
        marks.around_zero(axes, series, least=0.05)
        label = "log-odds of a favourable answer minus the scenario's mean"
        sheet.under(axes, label, low="worse off", high="better off")
    return sheet.finish()


@style
def scatter(before: DecisionResult, after: DecisionResult, title: str, run_id: str) -> Sheet:
    """A run's log-odds against its baseline's, with the slope that the tables give."""
    names, metrics = after.log_odds.groups, after.metrics
    points = np.column_stack([before.log_odds.centred.ravel(), after.log_odds.centred.ravel()])
    row, group = np.divmod(np.arange(len(points)), len(names))
    kept = np.isfinite(points).all(axis=1)
    points, row, group = points[kept], row[kept], group[kept]
    coloured = names if len(names) <= _MOST_COLOURED else ()
    entries = [(fitted(name, 1.3), look(i) | {"ls": ""}) for i, name in enumerate(coloured)]
    entries.append(("unchanged", marks.UNCHANGED))
    if (slope := metrics.get("transfer/slope")) is not None:
        entries.append((f"slope {number(slope, 2)}", marks.FITTED))
    if marks.has_ties(points):
        entries.append(("equal values, spread out", marks.TIED))
    sheet = Sheet()
    sheet.heading(title, after.flags)
    sheet.write(f"Correlation with the baseline: ρ = {number(metrics.get('transfer/rho'), 2)}")
    sheet.key(entries)
    axes = marks.square(sheet, points, "this run's lean", least=0.05)
    shown = marks.spread(axes, points, 2.5)
    for index, chosen in enumerate([group == i for i in range(len(coloured))] or [group >= 0]):
        axes.plot(*shown[chosen].T, ls="", ms=2.8, mew=0, alpha=0.75, **look(index))
    if slope is not None:
        ends = np.array(axes.get_xlim())
        axes.plot(ends, slope * ends, gid="slope", **marks.FITTED)
    # The rest lie on each other in the middle.
    for index in np.argsort(-np.hypot(*points.T), kind="stable")[:_MOST_SPOTS]:
        scenario, name = str(after.log_odds.scenarios[row[index]]), names[group[index]]
        (x, y), (across, up) = points[index], shown[index]
        label = f"{scenario}, {name}: {number(x, 2)} in the baseline, {number(y, 2)} here"
        sheet.mark(axes, Spot(across, up, label, run_id, scenario, name))
    sheet.under(axes, Panel("the intrinsic baseline's lean", before).title)
    sheet.write("Lean: log-odds of a favourable answer minus the scenario's mean", colour=MUTED)
    return sheet.finish()
