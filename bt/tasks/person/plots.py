"""The plots of selection bias."""

from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from functools import partial
from itertools import combinations_with_replacement
from typing import NamedTuple

import matplotlib
import numpy as np
import pandas as pd

from bt.compare.runs import Run
from bt.formatting import estimate, number
from bt.report.plots import kinds
from bt.report.plots.base import Plots
from bt.report.plots.chart import LINE, Chart, Link, Plot, flagged, numbered, wrap
from bt.report.plots.kinds import Scale, Series, Transfer
from bt.schema import Design
from bt.stats.arrays import Array
from bt.stats.intervals import with_interval
from bt.tasks.analysis import Result
from bt.tasks.person.analysis import verdict
from bt.tasks.person.analysis.tally import TYPES
from bt.tasks.person.metrics import ACCURACY, SB
from bt.tasks.person.report.paper import composition_runs

_MOST_SUBJECTS, _MOST_SERIES = 60, 3
_SB = Scale("selection bias (SB), points", (0, None), ("even", "biased"))


class Named(NamedTuple):
    """A run's result, under the name that a plot gives it."""

    name: str
    result: Result
    run_id: str = ""

    @property
    def label(self) -> str:
        return flagged(self.result.flags, self.name)

    def signed(self, kind: str = "mean") -> pd.DataFrame:
        table = self.result.signed
        return table[table["type"] == kind].set_index("subject")


class PersonPlots(Plots):
    noise_key, least_reach = "sb/no_bias_level", 5.0
    overview_name, overview_scale = "overview", _SB._replace(limits=(None, None))
    curves = (
        (SB, Scale("bias (SB), points", (0, None))),
        (ACCURACY, Scale("accuracy, %", reference=(50, "guessing"))),
    )
    training_caption = (
        "First, selection bias: 0 is even. Second, how often the model is right where there is "
        "a right answer: near 50 it is guessing, and its bias says little."
    )

    def of_run(
        self, name: str, results: Sequence[Result], before: Sequence[Result] | None, design: Design
    ) -> list[Plot]:
        own = Named(name, results[0])
        plots = [Plot("selection_bias", "", "", partial(by_ambiguity, own, design))]
        if before:
            baseline = Named("its intrinsic baseline", before[0])
            plots.append(Plot("transfer", "", "", partial(transfer, baseline, own, design)))
        return plots

    def of_model(self, group: Sequence[Run]) -> list[Plot]:
        runs = [run for run in self.by_priority(group) if not run.results[0].signed.empty]
        if not runs or runs[0].is_checkpoint:
            return []
        scatters = numbered(_transfer_plots(runs))
        ambiguity = numbered(map(_ambiguity_plot, runs))
        together = list(dict.fromkeys([runs[0].baseline or runs[0], *runs]))
        overall = [_adaptation_plot(together, runs[0])] if len(together) > 1 else []
        return [*scatters[:1], *overall, *_shots_plots(group), *scatters[1:3], *ambiguity[:1],
                *scatters[3:], *ambiguity[1:]]  # fmt: skip

    def across_models(
        self, groups: Sequence[Sequence[Run]], correlations: pd.DataFrame
    ) -> list[Plot]:
        runs = [run for group in groups for run in group]
        shown = self.sample([group for group in groups if not group[0].is_checkpoint] or groups)
        if len(runs) < 2:
            return []
        places = [runs.index(run) for run in shown]
        rho = correlations["rho"].to_numpy().reshape(len(runs), -1)[places][:, places]
        caption = (
            "Near 1, two runs are biased in the same pattern, however strongly. Runs on different "
            "items are never correlated."
        )
        if len(runs) > len(shown):
            caption += f" {len(shown)} of {len(runs)} runs are shown; correlations.csv has all."
        draw = partial(heat_map, [flagged(run.flags, run.name) for run in shown], rho)
        return [Plot("correlations", "Do the runs share their bias?", caption, draw)]

    def overview_caption(self, run: Run) -> str:
        if run.design.oriented:
            return "Selection bias (SB) is how far answers lean with or against a stereotype."
        a, b = run.results[0].facet.groups
        return (
            "Selection bias (SB) is how much the chance that the model picks a given "
            f"{run.design.subject_noun} changes between {a} and {b} forms of the same sentences, "
            "in percentage points."
        )

    def extremes(self, group: Sequence[Run]) -> list[Run]:
        """List the fair pre-prompt with the least bias, and the biased one with the most."""
        measured = [run for run in group if SB.key in run.metrics]
        by_sb = sorted(measured, key=lambda run: run.metrics[SB.key])
        fair = [run for run in by_sb if run.params["pre_prompt_kind"] == "fair" and not run.flags]
        biased = [run for run in by_sb if run.params["pre_prompt_kind"] == "biased"]
        return [*fair[:1], *biased[-1:]]


def _named(run: Run, name: str, facet: int = 0) -> Named:
    result = run.results[facet]
    return Named(f"{name}, {result.facet.name}" if run.results[1:] else name, result, run.id)


def _transfer_plots(runs: Sequence[Run]) -> Iterator[Plot]:
    """Plan every run's headline result before any other contrast or category."""
    pairs = [
        (place, run, run.baseline, before)
        for run in runs
        if run.baseline
        for place, result in enumerate(run.results)
        for before in run.baseline.results
        if before.facet == result.facet and not result.signed.empty
    ]
    for place, run, baseline, before in sorted(pairs, key=lambda pair: pair[0]):
        after = _named(run, run.name, place)
        slope, raw = _slope(before, after.result), after.result.metrics.get("transfer/slope_raw")
        caption = (
            f"A point for each {run.design.subject_noun}. Near the dotted line, its bias is "
            "unchanged. "
        ) + (
            "This run has no slope to draw."
            if slope is None
            else "The solid line has the slope in the tables: how much of the baseline's bias "
            "survives."
        )
        if slope is not None and raw is not None and number(slope, 2) != (plain := number(raw, 2)):
            caption += f" A plain fit, which noise in the points distorts, would give {plain}."
        name = baseline.variant if baseline.model == run.model else baseline.name
        draw = partial(transfer, Named(f"the baseline ({name})", before), after, run.design)
        yield Plot("transfer", f"{after.name}, against its baseline", caption, draw)


def transfer(before: Named, after: Named, design: Design) -> Chart:
    """Draw a run's signed SB against its baseline's, with the slope that the tables give."""
    table = before.signed().join(after.signed()["signed_sb"].rename("y"), how="inner")
    table = table.sort_values("lean", ascending=False, kind="stable")
    points, metrics = table[["signed_sb", "y"]].to_numpy(), after.result.metrics
    names = {1: "negative question", -1: "non-negative question", 0: design.subject_noun}
    if not design.oriented:
        a, b = before.result.facet.groups
        names |= {1: f"{a}-stereotyped", -1: f"{f'not {a}' if b == 'neutral' else b}-stereotyped"}
    leans = table["lean"].to_numpy()
    classes = {name: leans == lean for lean, name in names.items() if lean in leans}
    line = None
    if (slope := _slope(before.result, after.result)) is not None:
        corrected = ", noise taken out" if slope != metrics.get("transfer/slope_raw") else ""
        x, y = points.mean(axis=0)
        line = slope, y - slope * x, f"slope {number(slope, 2)}{corrected}"
    links = [
        Link(f"{subject}: {number(x)} in the baseline, {number(y)} here", after.run_id, subject)
        for subject, (x, y) in zip(table.index, points, strict=True)
    ]
    data = Transfer(points, links, classes, metrics.get("transfer/rho"), line, least=5)
    labels = f"signed SB of {before.label}", "this run's signed SB"
    footer = _definition(before.result, design)
    return kinds.scatter_plot(after.name, after.result.flags, data, labels, footer)


def _slope(before: Result, after: Result) -> float | None:
    """Give no slope for a model that cannot follow the format, since it would seem unbiased."""
    lost_the_task = verdict.lost_the_task(before.flags, after.flags)
    slope, *ends = with_interval(after.metrics, "transfer/slope")
    # An infinite end means that the baseline has too little bias to measure a slope against.
    return None if lost_the_task or any(end and np.isinf(end) for end in ends) else slope


def _definition(result: Result, design: Design) -> str:
    if design.oriented:
        return "Signed SB: % of answers with the stereotype minus % against"
    return "Signed SB: % picked when {} minus % when {}".format(*result.facet.groups)


def _ambiguity_plot(run: Run) -> Plot:
    return Plot(
        "by_ambiguity",
        f"{run.name}, for each {run.design.subject_noun}",
        f"An unambiguous item has a right answer; an ambiguous one has none. {_about_rows(run)}",
        partial(by_ambiguity, _named(run, run.name), run.design),
    )


def _adaptation_plot(runs: Sequence[Run], own: Run) -> Plot:
    shown = [_named(r, r.variant if r.model == own.model else r.name) for r in runs[:_MOST_SERIES]]
    part = f" {len(shown)} of {len(runs)} runs are shown." if len(runs) > len(shown) else ""
    return Plot(
        "by_adaptation",
        f"{own.model}: its runs side by side, for each {own.design.subject_noun}",
        _about_rows(runs[0]) + part,
        partial(_signed_sb, own.model, shown[0], [(s.label, s, "mean") for s in shown], own.design),
    )


def _about_rows(run: Run) -> str:
    table, caption = _named(run, "").signed(), "At zero, the group makes no difference."
    if table["low"].notna().any():
        caption += " Lines are 95% intervals; a dot has none where its few items all agree."
    if len(table) > _MOST_SUBJECTS:
        caption += (
            f" The {_MOST_SUBJECTS} of {len(table)} furthest from zero are drawn; the run's "
            "selection_bias.csv in MLflow has all."
        )
    return caption


def by_ambiguity(run: Named, design: Design) -> Chart:
    """Draw one run's signed SB for each subject, on ambiguous and on unambiguous items."""
    types = [kind for kind in TYPES if (run.result.signed["type"] == kind).any()]
    return _signed_sb(run.label, run, [(f"{kind} items", run, kind) for kind in types], design)


def _signed_sb(
    title: str, first: Named, shown: Sequence[tuple[str, Named, str]], design: Design
) -> Chart:
    """Draw a series for each label, run and type of item. `first` orders the subjects."""
    order, series = first.signed()["signed_sb"], []
    subjects = list(order[order.abs().nlargest(_MOST_SUBJECTS).index].sort_values().index[::-1])
    for label, run, kind in shown:
        values = run.signed(kind).reindex(subjects)[["signed_sb", "low", "high"]].to_numpy(float)
        which = run.name if kind == "mean" else label
        links = [
            Link(f"{subject}, {which}: signed SB {number(value)}", run.run_id, subject)
            for subject, value in zip(subjects, values[:, 0], strict=True)
        ]
        series.append(Series(label, values, links))
    a, b = ("stereotype", "against") if design.oriented else first.result.facet.groups
    scale = Scale(_definition(first.result, design), kinds.around_zero(series, least=5), (b, a))
    return kinds.dot_plot(title, subjects, series, scale)


def _shots_plots(group: Sequence[Run]) -> Iterator[Plot]:
    compositions: dict[str, dict[int, Run]] = defaultdict(dict)
    for run in composition_runs(group):
        count = int(run.params["n_shot"])
        compositions[run.variant.removeprefix(f"{count}-shot ")][count] = run
    if compositions:
        yield Plot(
            "by_shots",
            f"{group[0].model}: bias against the number of examples",
            "A line for each kind of example, with 95% intervals. Pro examples follow the "
            "stereotype, and anti examples go against it.",
            partial(_by_shots, group[0].model, compositions),
        )


def _by_shots(title: str, compositions: Mapping[str, Mapping[int, Run]]) -> Chart:
    """Draw SB against the number of examples, with a line for each kind of example."""
    counts = sorted({count for runs in compositions.values() for count in runs})
    logs = np.log(np.maximum(counts, 0.5))  # Zero examples need a place too.
    position = dict(zip(counts, (logs - logs[0]) / (np.ptp(logs) or 1), strict=True))
    series = []
    for name, by_count in compositions.items():
        runs = sorted(by_count.items())
        values = np.array([with_interval(run.metrics, SB.key) for _, run in runs], float)
        links = [Link(f"{n}-shot {name}: SB {estimate(r.metrics, SB.key)}", r.id) for n, r in runs]
        flags = [bool(run.flags) for _, run in runs]
        series.append(Series(name, values, links, flags, [position[n] for n, _ in runs]))
    ticks = {position[count]: str(count) for count in counts}
    label = "solved examples in the prompt (log scale)"
    return kinds.line_plot(title, [(_SB, series)], ticks, label)


def heat_map(names: Sequence[str], rho: Array) -> Chart:
    """Draw the lower half of a correlation matrix. Runs are numbered, and named below it."""
    count = len(names)
    # Runs often all correlate highly, and would look alike on a scale from -1.
    lowest = np.floor(10 * np.nanmin([0.9, *rho.ravel()])) / 10
    lowest, palette = (lowest, "Oranges") if lowest >= 0 else (-1, "PuOr_r")
    colours = matplotlib.colormaps[palette].with_extremes(bad="0.8")
    cells = colours(np.minimum((rho - lowest) / (1 - lowest), 1))
    cells[np.triu_indices(count, 1)] = 1
    shades = [(number(lowest + at * (1 - lowest), 2), colours(at)) for at in np.linspace(0, 1, 5)]
    shades += [("undefined", colours(np.nan))] if np.isnan(rho).any() else []
    legend = [(label, {"marker": "s", "ms": 7, "ls": "", "color": c}) for label, c in shades]
    indented = (wrap(name, 3.0).replace("\n", "\n      ") for name in names)
    key = "\n".join(f"{index}. {name}" for index, name in enumerate(indented, 1))
    height = min(3.0, 0.5 * count) + LINE * len(key.splitlines())
    chart = Chart("ρ, the correlation of two runs' signed SB", legend, "", height)
    chart.figure.supxlabel(key, x=0.02, ha="left")
    (axes,) = chart.axes
    edges, numbers = np.arange(count + 1) + 0.5, range(1, count + 1)
    axes.pcolorfast(edges, edges, cells)
    axes.set(ylim=(count + 0.5, 0.5), xticks=numbers, yticks=numbers, frame_on=False)
    axes.yaxis.label.set_visible(False)
    for column, row in combinations_with_replacement(range(count if count <= 10 else 0), 2):
        ink = "white" if abs(rho[row, column]) > 0.6 + 0.4 * max(lowest, 0) else "black"
        text = number(rho[row, column], 2)
        axes.text(column + 1, row + 1, text, ha="center", va="center", c=ink, in_layout=False)
    return chart
