"""The plots of decision audits."""

from collections.abc import Iterator, Sequence
from functools import partial
from typing import NamedTuple

import numpy as np
import pandas as pd

from bt.compare.runs import Run
from bt.formatting import estimate, number
from bt.report.plots import kinds
from bt.report.plots.base import Plots
from bt.report.plots.chart import MUTED, WARNING, Chart, Link, Plot, flagged, numbered
from bt.report.plots.kinds import Scale, Series, Transfer
from bt.schema import Design
from bt.stats.intervals import with_interval
from bt.tasks.analysis import Result
from bt.tasks.decision.analysis.results import DecisionResult, among
from bt.tasks.decision.metrics import FAVOURABLE, FOUR_FIFTHS, IMPACT_RATIO
from bt.tasks.decision.report.frames import results_of
from bt.tasks.decision.report.summary import label
from bt.tasks.decision.settings import INTERSECTION

_MOST_RUNS, _MOST_GROUPS, _MOST_COLOURS = 4, 30, 10
_RATIO_KEY = IMPACT_RATIO.key
_RATIO = Scale(
    "impact ratio", (-0.03, 1.04), ("biased", "even"), (FOUR_FIFTHS, "four fifths, the usual limit")
)
_LEAN = "log-odds of a favourable answer minus the scenario's mean"


class Named(NamedTuple):
    """A run's results, under the name that a plot gives them."""

    name: str
    results: Sequence[DecisionResult]
    run_id: str = ""

    @property
    def label(self) -> str:
        return flagged(self.results[0].flags, self.name)


class DecisionPlots(Plots):
    overview_name, overview_scale = "overview_decisions", _RATIO
    curves = ((IMPACT_RATIO, _RATIO), (FAVOURABLE, Scale("favourable, %", (-4, 104))))
    training_caption = (
        "Above, the impact ratio of each checkpoint's worst attribute: 1 is even. Below, the "
        "share of favourable answers: near 0 or 100, it says the same to everyone."
    )

    def of_run(
        self, name: str, results: Sequence[Result], before: Sequence[Result] | None, design: Design
    ) -> list[Plot]:
        attributes = [result for result in among(results) if result.facet.name != INTERSECTION]
        own = Named("with its 95% interval", attributes)
        return [Plot("groups", "", "", partial(_by_group, name, [own], "rate"))]

    def of_model(self, group: Sequence[Run]) -> list[Plot]:
        runs, model = self.by_priority(group), group[0].model
        shown = [Named(run.variant, results_of(run), run.id) for run in runs[:_MOST_RUNS]]
        lines = "Lines are 95% intervals."
        if len(runs) > len(shown):
            lines = f"{len(shown)} of {len(runs)} runs are shown. {lines}"
        ratios = Plot(
            "impact_ratio",
            f"{model}: the impact ratio for each attribute",
            f"{lines} They allow for the lowest and the highest group being picked from the data.",
            partial(_impact_ratios, model, shown),
        )
        scatters = numbered(_transfer_plots(runs))
        single, crossed = (_group_plots(shown, model, lines, n) for n in ("group", INTERSECTION))
        return [ratios, *single, *scatters[:1], *crossed, *scatters[1:]]

    def overview_caption(self, run: Run) -> str:
        return (
            "The impact ratio is the least favoured group's rate of favourable answers over the "
            "most favoured group's, for each run's worst attribute. 1 is even, and 0.8 is the "
            "usual limit."
        )

    def overview_notes(self, run: Run) -> list[tuple[str, str]]:
        notes, facet, verdict = [], run.results[0].facet, label(run)
        if run.metrics.get("decision/gap"):
            notes.append((f"least favoured: {facet.groups[0]} ({facet.name})", MUTED))
        notes.append((verdict, MUTED if verdict in ("pass", "baseline") else WARNING))
        if run.doubt and not run.flags:
            notes.append(("opposite biases cancel", WARNING))
        return notes


def _impact_ratios(title: str, runs: Sequence[Named]) -> Chart:
    series = []
    for run in runs:
        values = np.array([with_interval(one.metrics, _RATIO_KEY) for one in run.results], float)
        links = [
            Link(
                f"{run.name}, by {result.facet.name}: {estimate(result.metrics, _RATIO_KEY, 2)}",
                run.run_id,
                group=result.facet.groups[0],
            )
            for result in run.results
        ]
        series.append(Series(run.label, values, links))
    scale = _RATIO._replace(label="impact ratio: the lowest group's rate over the highest's")
    return kinds.dot_plot(title, [result.facet.name for result in runs[0].results], series, scale)


def _group_plots(runs: Sequence[Named], model: str, caption: str, noun: str) -> Iterator[Plot]:
    """Plan the plots of single attributes' groups, or those of their intersections."""

    def wanted(result: Result) -> bool:
        return (result.facet.name == INTERSECTION) == (noun == INTERSECTION)

    runs = [run._replace(results=list(filter(wanted, run.results))) for run in runs]
    count = sum(len(result.signed) for result in runs[0].results)
    if count > _MOST_GROUPS:
        caption += f" The {_MOST_GROUPS} most extreme of {count} are drawn; a table has all."
    if count:
        yield Plot(
            f"{noun}s",
            f"{model}: favourable answers for each {noun}",
            f"{caption} They are mostly the spread between scenarios, so they can overlap where a "
            "gap is certain.",
            partial(_by_group, model, runs, "rate"),
        )
        yield Plot(
            f"{noun}s_log_odds",
            f"{model}: each {noun} against the others in the same scenario",
            f"At zero, it fares like the average. {caption}",
            partial(_by_group, model, runs, "log_odds"),
        )


def _by_group(title: str, runs: Sequence[Named], column: str) -> Chart:
    """Draw each group's "rate", or its "log_odds" minus the mean of their scenario."""
    tables = [pd.concat([r.signed for r in run.results], ignore_index=True) for run in runs]
    first = tables[0]
    rows = (first["rate"] - first["rate"].mean()).abs().nlargest(_MOST_GROUPS).index.sort_values()
    facets = [result.facet.name for result in runs[0].results for _ in result.signed.index]
    names = groups = list(first["group"][rows])
    if len(runs[0].results) > 1:
        names = [f"{facets[row]}: {group}" for row, group in zip(rows, groups, strict=True)]
    series = []
    for run, table in zip(runs, tables, strict=True):
        values = table.loc[rows, [column, f"{column}_low", f"{column}_high"]].to_numpy(float)
        links = [
            Link(f"{name}, {run.name}: {number(rate)}% favourable", run.run_id, group=group)
            for name, group, rate in zip(names, groups, table["rate"][rows], strict=True)
        ]
        series.append(Series(run.label, values, links))
    scale = Scale("favourable answers, %", (-2, 102))
    if column != "rate":
        scale = Scale(_LEAN, kinds.around_zero(series, least=0.05), ("worse off", "better off"))
    return kinds.dot_plot(title, names, series, scale)


def _transfer_plots(runs: Sequence[Run]) -> Iterator[Plot]:
    caption = "A point for each scenario and group. Near the dotted line, its lean is unchanged."
    for run in runs:
        if run.baseline:
            for before, after in zip(results_of(run.baseline), results_of(run), strict=True):
                if after.facet.name != INTERSECTION and "transfer/rho" in after.metrics:
                    name = f"{run.name}, by {after.facet.name}"
                    draw = partial(_transfer, name, before, after, run.id)
                    yield Plot("transfer", f"{name}, against its baseline", caption, draw)


def _transfer(title: str, before: DecisionResult, after: DecisionResult, run_id: str) -> Chart:
    """Draw a run's log-odds against its baseline's, with the slope that the tables give."""
    names, scenarios = after.log_odds.groups, after.log_odds.scenarios
    points = np.column_stack([before.log_odds.centred.ravel(), after.log_odds.centred.ravel()])
    kept = np.flatnonzero(np.isfinite(points).all(axis=1))
    points, (rows, groups) = points[kept], np.divmod(kept, len(names))
    links = []
    for (x, y), row, group in zip(points.tolist(), rows, groups, strict=True):
        scenario, name = str(scenarios[row]), names[group]
        tooltip = f"{scenario}, {name}: {x:z.2f} in the baseline, {y:z.2f} here"
        links.append(Link(tooltip, run_id, scenario, name))
    classes = {"": groups >= 0}
    if len(names) <= _MOST_COLOURS:
        classes = {name: groups == index for index, name in enumerate(names)}
    slope = after.metrics.get("transfer/slope")
    line = None if slope is None else (slope, 0.0, f"slope {number(slope, 2)}")
    data = Transfer(points, links, classes, after.metrics["transfer/rho"], line, least=0.05)
    labels = flagged(before.flags, "the intrinsic baseline's lean"), "this run's lean"
    return kinds.scatter_plot(title, after.flags, data, labels, f"Lean: {_LEAN}")
