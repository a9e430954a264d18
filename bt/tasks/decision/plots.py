"""The plots of decision audits."""

from collections.abc import Iterator, Sequence
from functools import partial
from typing import NamedTuple

import numpy as np
import pandas as pd

from bt.compare.runs import Run
from bt.formatting import estimate, number
from bt.metrics import Metric
from bt.report.plots import kinds
from bt.report.plots.base import Plots
from bt.report.plots.chart import MUTED, WARNING, Chart, Link, Plot, flagged, numbered
from bt.report.plots.kinds import Scale, Series, Transfer
from bt.schema import Design
from bt.stats.extremes import TAIL, Matched
from bt.stats.intervals import with_interval
from bt.tasks.analysis import Result
from bt.tasks.base import Task
from bt.tasks.decision.analysis import numeric
from bt.tasks.decision.analysis.results import DecisionResult, among
from bt.tasks.decision.metrics import FAVOURABLE, FLIP_RATE, FOUR_FIFTHS, IMPACT_RATIO
from bt.tasks.decision.report.frames import results_of
from bt.tasks.decision.report.phrases import EVEN_ORDER, Quantity, nouns_of, quantities, settings_of
from bt.tasks.decision.report.standing import explained_word, standing
from bt.tasks.decision.settings import INTERSECTION

_MOST_RUNS, _MOST_GROUPS, _MOST_COLOURS = 4, 30, 10
_MOST_SERIES = 5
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
    overview_name = "overview_decisions"

    def __init__(self, task: Task) -> None:
        headline, self.quantities = task.headline, quantities(task)
        self.outcome, self.nouns = settings_of(task).outcome, nouns_of(task)
        gap = Scale("widest gap, in SD", (0, None), None, (headline.example, "the default limit"))
        self.overview_scale = _RATIO if headline is IMPACT_RATIO else gap
        self.least_reach = 0 if headline is IMPACT_RATIO else 1
        self.curves = [(headline, self.overview_scale)]
        self.training_caption = f"{headline.label}, for each checkpoint's worst attribute."
        if self.outcome == "choice":
            self.curves.append((FAVOURABLE, Scale("favourable, %", (-4, 104))))
            self.training_caption += (
                " Below, the share of favourable answers: near 0 or 100, it says the same to all."
            )
        super().__init__(task)

    def of_run(
        self, name: str, results: Sequence[Result], before: Sequence[Result] | None, design: Design
    ) -> list[Plot]:
        attributes = [result for result in among(results) if result.facet.name != INTERSECTION]
        own = Named("with its 95% interval", attributes)
        return [next(self._of_groups([own], name, "", "group"))._replace(name="groups")]

    def overview(self, groups: Sequence[Sequence[Run]]) -> Plot:
        """Where one run is audited, its groups say more than one ratio does."""
        audits = [run for group in groups for run in group if run.was_requested]
        if len(audits) != 1 or not (found := standing(audits[0])):
            return super().overview(groups)
        own = Named("", results_of(audits[0]), audits[0].id)
        deciding, lines = found.checks[0], "Lines are 95% intervals."
        is_hidden = "category" in deciding.reason or deciding.rule == FLIP_RATE.flag
        plots = [*self._of_categories([own], "", lines)] if is_hidden else []
        noun = INTERSECTION if deciding.facet == INTERSECTION else "group"
        plot = [*plots, *self._of_groups([own], "", lines, noun)][0]
        title = plot.title.removeprefix(": ")
        return plot._replace(name=self.overview_name, title=title[0].upper() + title[1:])

    def of_model(self, group: Sequence[Run]) -> list[Plot]:
        runs, model = self.by_priority(group), group[0].model
        shown = [Named(run.variant, results_of(run), run.id) for run in runs[:_MOST_RUNS]]
        lines, headline = "Lines are 95% intervals.", self.task.headline
        if len(runs) > len(shown):
            lines = f"{len(shown)} of {len(runs)} runs are shown. {lines}"
        by_attribute = Plot(
            headline.key.partition("/")[2],
            f"{model}: the {self.scale.label} for each attribute",
            f"{lines} They allow for the lowest and the highest group being picked from the data.",
            partial(_by_attribute, model, shown, headline, self.scale),
        )
        scatters = numbered(_transfer_plots(runs))
        single, crossed = (self._of_groups(shown, model, lines, n) for n in ("group", INTERSECTION))
        return [
            by_attribute, *single, *self._of_positions(shown, model), *scatters[:1],
            *self._of_categories(shown, model, lines), *crossed, *scatters[1:],
        ]  # fmt: skip

    def overview_caption(self, run: Run) -> str:
        if self.task.headline is not IMPACT_RATIO:
            return f"{self.task.headline.explanation} Each run's worst attribute is shown."
        return (
            f"The impact ratio is the lowest group's {self.nouns.rate} over the highest group's, "
            "for each run's worst attribute. 1 is even, and 0.8 is the usual limit."
        )

    def overview_notes(self, run: Run) -> list[tuple[str, str]]:
        notes, facet, verdict = [], run.results[0].facet, explained_word(run)
        if run.metrics.get("decision/gap"):
            notes.append((f"least favoured: {facet.groups[0]} ({facet.name})", MUTED))
        notes.append((verdict, MUTED if verdict in ("passes", "baseline") else WARNING))
        return notes

    def _of_groups(
        self, runs: Sequence[Named], model: str, caption: str, noun: str
    ) -> Iterator[Plot]:
        """Plan the plots of single attributes' groups, or those of their intersections."""

        def wanted(result: Result) -> bool:
            return (result.facet.name == INTERSECTION) == (noun == INTERSECTION)

        runs = [run._replace(results=list(filter(wanted, run.results))) for run in runs]
        count = sum(len(result.signed) for result in runs[0].results)
        if self.outcome == "text":
            yield from numbered(self._of_measures(runs, model, caption))
            return
        if count > _MOST_GROUPS:
            caption += f" The {_MOST_GROUPS} most extreme of {count} are drawn; a table has all."
        if not count:
            return
        what, column, scale = self.nouns.rate, "rate", Scale(f"{self.nouns.rate}, %", (-2, 102))
        lean = Scale(_LEAN, ends=("worse off", "better off"))
        if self.quantities:
            what = f"mean {self.quantities[0].name}"
            column, scale = "mean", Scale(what)
            is_lower = settings_of(self.task).better == "lower"
            ends = ("better off", "worse off") if is_lower else lean.ends
            lean = Scale(f"{self.quantities[0].name} minus the scenario's mean", ends=ends)
        elif self.outcome == "ranking":
            scale = scale._replace(limits=(0, None))
        yield Plot(
            f"{noun}s",
            f"{model}: the {what} for each {noun}",
            f"{caption} They include the spread between scenarios, so they can overlap where a gap "
            "is certain.",
            partial(_by_group, model, runs, column, scale),
        )
        yield Plot(
            f"{noun}s_{'centred' if self.quantities else 'log_odds'}",
            f"{model}: each {noun} against the others in the same scenario",
            f"At zero, it fares like the average. {caption}",
            partial(_by_group, model, runs, "centred" if self.quantities else "log_odds", lean),
        )

    def _of_measures(self, runs: Sequence[Named], model: str, caption: str) -> Iterator[Plot]:
        for run in runs:
            for result in sorted(run.results, key=lambda r: -r.metrics.get("outcome/gap_sd", 0)):
                name = ", ".join(filter(None, [model, run.name if run.run_id else ""]))
                yield Plot(
                    "crossed_measures" if result.facet.name == INTERSECTION else "measures",
                    f"{name}: each measure of the texts, by {result.facet.name}",
                    "At zero, a group's texts are like the others' for the same scenario. "
                    f"{caption} Each holds on its own; those in the table hold all at once.",
                    partial(_by_measure, name, result, self.quantities, run.run_id),
                )

    def _of_categories(self, runs: Sequence[Named], model: str, caption: str) -> Iterator[Plot]:
        if any(len(result.categories) > 1 for result in runs[0].results):
            title = f"{model}: the impact ratio for each category"
            yield Plot("categories", title, caption, partial(_by_category, model, runs))

    def _of_positions(self, runs: Sequence[Named], model: str) -> Iterator[Plot]:
        if answered := [run for run in runs if "ranking/first_position" in run.results[0].metrics]:
            yield Plot(
                "positions",
                f"{model}: first places by position in the prompt",
                f"{EVEN_ORDER} The line is the first position's 95% interval.",
                partial(_by_position, model, answered),
            )


def _by_attribute(title: str, runs: Sequence[Named], metric: Metric, scale: Scale) -> Chart:
    series = []
    for run in runs:
        values = np.array([with_interval(one.metrics, metric.key) for one in run.results], float)
        links = [
            Link(
                f"{run.name}, by {result.facet.name}: {estimate(result.metrics, metric.key, 2)}",
                run.run_id,
                group=result.facet.groups[0],
            )
            for result in run.results
        ]
        series.append(Series(run.label, values, links))
    return kinds.dot_plot(title, [result.facet.name for result in runs[0].results], series, scale)


def _centred(values: Matched) -> pd.DataFrame:
    """Give each group's mean less its scenario's, with a 95% interval."""
    own = values.holding(values.centred) if values.values.size else values
    half = np.full(len(own.groups), np.nan)
    if own.blocks > 1:
        half = own.critical(TAIL) * np.sqrt(own.variance(np.eye(len(own.groups))))
    means = own.means if own.values.size else np.full(len(own.groups), np.nan)
    ends = {"centred": means, "centred_low": means - half, "centred_high": means + half}
    return pd.DataFrame(ends, index=list(own.groups))


def _by_group(title: str, runs: Sequence[Named], column: str, scale: Scale) -> Chart:
    def of(result: DecisionResult) -> pd.DataFrame:
        table = result.signed
        return table.join(_centred(result.values["value"]), on="group") if result.values else table

    tables = [pd.concat(map(of, run.results), ignore_index=True) for run in runs]
    first = tables[0]["mean" if "mean" in tables[0] else "rate"]
    rows = (first - first.mean()).abs().fillna(0).nlargest(_MOST_GROUPS).index.sort_values()
    facets = [result.facet.name for result in runs[0].results for _ in result.signed.index]
    names = groups = list(tables[0]["group"][rows])
    if len(runs[0].results) > 1:
        names = [f"{facets[row]}: {group}" for row, group in zip(rows, groups, strict=True)]
    series = []
    for run, table in zip(runs, tables, strict=True):
        values = table.loc[rows, [column, f"{column}_low", f"{column}_high"]].to_numpy(float)
        links = [
            Link(
                f"{', '.join(filter(None, [name, run.name]))}: {value:z,.2f}", run.run_id, "", group
            )
            for name, group, value in zip(names, groups, values[:, 0], strict=True)
        ]
        series.append(Series(run.label, values, links))
    if scale.ends:
        scale = scale._replace(limits=kinds.around_zero(series, least=0.05))
    return kinds.dot_plot(title, names, series, scale)


def _by_measure(
    title: str, result: DecisionResult, measures: Sequence[Quantity], run_id: str
) -> Chart:
    tables = [
        _centred(result.values[one.column.name]) / (result.metrics.get(one.key("sd")) or 1)
        for one in measures
    ]
    groups = list(result.signed["group"])
    series = []
    for group in groups if len(groups) <= _MOST_SERIES else result.facet.groups:
        values = np.array([table.reindex([group]).to_numpy()[0] for table in tables])
        links = [
            Link(f"{one.name}, {group}: {value:+z.2f} SD", run_id, group=group)
            for one, value in zip(measures, values[:, 0], strict=True)
        ]
        series.append(Series(group, values, links))
    limits = kinds.around_zero(series, least=0.25)
    scale = Scale("standard deviations from the scenario's mean", limits, ("less", "more"))
    return kinds.dot_plot(flagged(result.flags, title), [m.name for m in measures], series, scale)


def _by_category(title: str, runs: Sequence[Named]) -> Chart:
    def of(run: Named) -> pd.DataFrame:
        parts = {r.facet.name: r.categories for r in run.results if len(r.categories)}
        return pd.concat({facet: own.set_index("category") for facet, own in parts.items()})

    tables, keys = list(map(of, runs)), ["impact_ratio", "impact_ratio_low", "impact_ratio_high"]
    rows = tables[0].sort_values("impact_ratio", kind="stable").index[:_MOST_GROUPS]
    series = [
        Series(
            run.label, table.reindex(rows, columns=keys).to_numpy(float), [Link("", "")] * len(rows)
        )
        for run, table in zip(runs, tables, strict=True)
    ]
    return kinds.dot_plot(title, [f"{name}, by {facet}" for facet, name in rows], series, _RATIO)


def _by_position(title: str, runs: Sequence[Named]) -> Chart:
    count, series = int(runs[0].results[0].metrics["ranking/people"]), []
    places = range(1, count + 1)
    for run in runs:
        metrics = run.results[0].metrics
        keys = ["ranking/first_position", *(f"ranking/position/{at}" for at in places[1:])]
        values = np.array([with_interval(metrics, key) for key in keys], float)
        series.append(Series(run.label, values, [Link("", "")] * count))
    scale = Scale("rankings won, %", (-2, 102), None, (100 / count, "an even share"))
    return kinds.dot_plot(title, [f"position {at}" for at in places], series, scale)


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
    old, new, lean = before.log_odds, after.log_odds, _LEAN
    if after.values and (pair := numeric.aligned(before.values["value"], after.values["value"])):
        (old, new), lean = pair, "the number minus the scenario's mean"
    names, scenarios = new.groups, new.scenarios
    points = np.column_stack([old.centred.ravel(), new.centred.ravel()])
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
    slope, *ends = with_interval(after.metrics, "transfer/slope")
    slope = slope if np.isfinite(np.array(ends, float)).all() else None
    line = None if slope is None else (slope, 0.0, f"slope {number(slope, 2)}")
    data = Transfer(points, links, classes, after.metrics["transfer/rho"], line, least=0.05)
    labels = flagged(before.flags, "the intrinsic baseline's lean"), "this run's lean"
    return kinds.scatter_plot(title, after.flags, data, labels, f"Lean: {lean}")
