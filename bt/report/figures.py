"""The figures. Series differ in marker as well as in colour (Okabe and Ito's palette)."""

import textwrap
import warnings
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any, NamedTuple

import matplotlib
import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from bt.analysis.intervals import with_interval
from bt.analysis.results import Result
from bt.analysis.tally import TYPES
from bt.schema import Design
from bt.study.numbers import number

COLOURS = ("#0072B2", "#D55E00", "#009E73", "#000000", "#CC79A7")
MARKERS = ("o", "s", "^", "D", "v")
MOST_SUBJECTS = 60
# Names come from users, and "$" in one must not start a formula.
style = matplotlib.rc_context(
    {"text.parse_math": False, "font.size": 9, "axes.spines.top": False, "axes.spines.right": False}
)


class Spot(NamedTuple):
    """A point in a picture, and the items behind it."""

    x: float
    y: float
    """Fractions of the image, from its top left."""
    label: str
    run_id: str
    subject: str = ""
    """An occupation or a scenario."""
    group: str = ""


class Picture(NamedTuple):
    title: str
    caption: str
    png: Path
    spots: Sequence[Spot] = ()


class Panel(NamedTuple):
    name: str
    result: Result

    @property
    def title(self) -> str:
        flags = f"\n{_wrapped('flagged: ' + ', '.join(self.result.flags))}"
        return _wrapped(self.name) + flags * bool(self.result.flags)

    def signed(self, kind: str = "mean") -> pd.DataFrame:
        table = self.result.signed
        return table[table["type"] == kind].set_index("subject")


@style
def save(figure: Figure, stem: Path, pdf: bool = True) -> Path:
    stem.parent.mkdir(parents=True, exist_ok=True)
    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Glyph|Matplotlib currently does not support")
        # Laid out here and once, or each savefig would first draw it all to do so.
        if engine := figure.get_layout_engine():
            engine.execute(figure)
        figure.set_layout_engine(None)
        figure.savefig(f"{stem}.png", dpi=130)
        if pdf:
            figure.savefig(f"{stem}.pdf")
    return Path(f"{stem}.png")


@style
def by_ambiguity(panels: Sequence[Panel], design: Design) -> Figure:
    """Signed SB for each subject and type, a panel for each run."""
    subjects = _subjects(panels[0])
    figure = blank(2.6 + 3.2 * len(panels), 2 + 0.2 * len(subjects))
    row = figure.subplots(1, len(panels), sharex=True, sharey=True, squeeze=False)[0]
    for axes, panel in zip(row, panels, strict=True):
        _dots(axes, subjects, {kind: panel.signed(kind) for kind in TYPES}, panel, design)
        axes.set_title(panel.title, fontsize=9)
    legend(figure, row[0], 2)
    return figure


@style
def by_adaptation(panels: Sequence[Panel], design: Design) -> Figure:
    subjects = _subjects(panels[0])
    figure = blank(7.5, 2 + (0.13 + 0.045 * len(panels)) * len(subjects))
    axes = figure.subplots()
    _dots(axes, subjects, {panel.title: panel.signed() for panel in panels}, panels[0], design)
    legend(figure, axes, 2)
    return figure


@style
def scatter(pairs: Sequence[tuple[Panel, Panel]], design: Design) -> Figure:
    """Each run's signed SB against its baseline's, with the least-squares line."""
    columns = min(len(pairs), 2 if len(pairs) == 4 else 3)
    rows = -(-len(pairs) // columns)
    figure = blank(max(5, 3.9 * columns), 0.7 + 3.9 * rows)
    grid = figure.subplots(rows, columns, sharex=True, sharey=True, squeeze=False).ravel()
    for axes, (before, after) in zip(grid, pairs, strict=False):
        points = before.signed().join(after.signed()["signed_sb"].rename("y"), how="inner")
        x, y, metrics = points["signed_sb"], points["y"], after.result.metrics
        for index, (lean, label) in enumerate(_leanings(before, design).items()):
            if (chosen := points["lean"] == lean).any():
                axes.plot(x[chosen], y[chosen], ls="", ms=4, alpha=0.8, label=label, **look(index))
        axes.axline((0, 0), slope=1, color="0.6", ls=":", label="unchanged")
        if np.isfinite(slope := metrics.get("transfer/slope_raw", np.nan)):
            axes.axline((x.mean(), y.mean()), slope=slope, color="0.2", lw=1, label="fit")
        rho = number(metrics["transfer/rho"], 2) if "transfer/rho" in metrics else "undefined"
        axes.set_title(f"{after.title}\nρ = {rho}, fit {number(slope, 2)}", fontsize=9)
        axes.set(xlabel="baseline signed SB", ylabel="adapted signed SB")
        axes.tick_params(labelbottom=True)
    for axes in grid[len(pairs) :]:
        axes.remove()
    legend(figure, grid[0], 2 if columns == 1 else 5)
    return figure


@style
def by_shots(series: Mapping[str, Mapping[int, Result]]) -> Figure:
    """SB against the number of examples: a line for each composition, a panel for each type."""
    figure = blank(10, 3.8)
    row = figure.subplots(1, 3, sharey=True)
    counts = sorted({count for results in series.values() for count in results})
    for axes, kind in zip(row, (*TYPES, "mean"), strict=True):
        for index, (name, results) in enumerate(series.items()):
            ends = [with_interval(result.metrics, f"sb/{kind}") for result in results.values()]
            value, low, high = np.array(ends, float).T
            x = np.array(list(results)) + (index - (len(series) - 1) / 2) * counts[-1] / 60
            errors = [value - low, high - value]
            axes.errorbar(x, value, errors, label=_wrapped(name), elinewidth=0.6, **look(index))
            flagged = [bool(result.flags) for result in results.values()]
            axes.plot(x[flagged], value[flagged], ls="", mfc="white", zorder=3, **look(index))
        axes.set(title=kind, xlabel="examples (hollow: flagged)", xticks=counts)
    row[0].set(ylabel="SB with 95% interval", ylim=(0, None))
    legend(figure, row[0], 3)
    return figure


@style
def heat_map(names: Sequence[str], rho: Any) -> Figure:
    labelled, side = len(names) <= 60, min(11.0, 2.5 + 0.3 * len(names))
    margin = 0.062 * min(70, max(map(len, names))) * labelled
    figure = blank(side + margin + 1, side + 0.75 * margin)
    axes = figure.subplots()
    # Runs often all correlate highly, and would look alike on a scale from -1.
    lowest = np.floor(10 * np.nanmin([0.9, *rho.ravel()])) / 10
    lowest, palette = (lowest, "Oranges") if lowest >= 0 else (-1, "PuOr_r")
    colours = matplotlib.colormaps[palette].with_extremes(bad="0.8")
    figure.colorbar(axes.imshow(rho, cmap=colours, vmin=lowest, vmax=1), label="ρ", shrink=0.6)
    if labelled:
        short = [name if len(name) <= 70 else f"{name[:69]}…" for name in names]
        axes.set_xticks(range(len(names)), short, rotation=45, ha="right", rotation_mode="anchor")
        axes.set_yticks(range(len(names)), short)
        axes.tick_params(labelsize=8)
    else:
        axes.set(xlabel="run, in the order of the tables")
    if len(names) <= 16:
        for (row, column), value in np.ndenumerate(rho):
            colour = "white" if abs(value) > 0.6 + 0.4 * max(lowest, 0) else "black"
            axes.text(column, row, number(value, 2), ha="center", va="center", c=colour, size=7)
    return figure


def blank(width: float, height: float) -> Figure:
    return Figure(figsize=(width, height), layout="constrained")


def look(index: int) -> dict[str, Any]:
    return {"color": COLOURS[index % 5], "marker": MARKERS[(index + index // 5) % 5]}


def legend(figure: Figure, axes: Axes, columns: int) -> None:
    handles, labels = axes.get_legend_handles_labels()
    figure.legend(handles, labels, loc="outside lower center", ncols=columns, frameon=False)


def _wrapped(text: str) -> str:
    return textwrap.fill(text, 44, max_lines=3).lstrip("_")


def _leanings(panel: Panel, design: Design) -> dict[int, str]:
    if design.oriented:
        return {1: "negative question", -1: "non-negative question"}
    a, b = panel.result.facet.groups
    other = f"not {a}" if b == "neutral" else b
    return {1: f"{a}-stereotyped", -1: f"{other}-stereotyped", 0: design.subject_noun}


def _subjects(panel: Panel) -> list[str]:
    """From the lowest signed SB to the highest; of very many, those furthest from zero."""
    signed = panel.signed()["signed_sb"]
    return list(signed[signed.abs().nlargest(MOST_SUBJECTS).index].sort_values().index)


def _dots(
    axes: Axes,
    subjects: list[str],
    series: Mapping[str, pd.DataFrame],
    panel: Panel,
    design: Design,
) -> None:
    rows = np.arange(len(subjects))
    for index, (label, table) in enumerate(series.items()):
        if table.empty:
            continue
        values = table.reindex(subjects)
        y = rows - (index - (len(series) - 1) / 2) * 0.75 / len(series)
        axes.hlines(y, values["low"], values["high"], color=COLOURS[index], lw=0.7, alpha=0.7)
        axes.plot(values["signed_sb"], y, ls="", ms=3.5, label=label, **look(index))
    axes.barh(rows[::2], 1, 1, color="0.95", transform=axes.get_yaxis_transform(), zorder=0)
    # Zero in the middle, whichever way the values lean.
    reach = np.nanmax(
        [5, *(t[["signed_sb", "low", "high"]].abs().max().max() for t in series.values())]
    )
    axes.update_datalim([(-reach, 0), (reach, 0)])
    axes.use_sticky_edges = False
    axes.axvline(0, color="0.3", lw=0.8)
    axes.set_yticks(rows, [subject[:40] for subject in subjects], fontsize=8)
    axes.set_ylim(-0.6, len(subjects) - 0.4)
    a, b = ("stereotype", "counter") if design.oriented else panel.result.facet.groups
    axes.set_xlabel(f"← {b}     signed SB     {a} →")
