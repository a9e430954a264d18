"""The figures of the task of choosing a person. Several panels are set side by side."""

import warnings
from collections.abc import Callable, Mapping, Sequence
from itertools import combinations_with_replacement
from pathlib import Path
from typing import Any, NamedTuple

import matplotlib
import numpy as np
import pandas as pd
from matplotlib.figure import Figure

from bt.analysis import validity
from bt.analysis.intervals import with_interval
from bt.analysis.results import Result
from bt.analysis.tally import TYPES
from bt.report import marks
from bt.report.marks import Dots, target
from bt.report.sheet import COLOURS as COLOURS
from bt.report.sheet import LINE, MARGIN, MUTED, WIDTH, Sheet, flagged, look, style, wrapped
from bt.report.sheet import MARKERS as MARKERS
from bt.report.sheet import Spot as Spot
from bt.schema import Design
from bt.study.numbers import estimate, number

MOST_SUBJECTS = 60
_DPI = 220
_BESIDE: dict[str, Any] = {"textcoords": "offset points", "annotation_clip": False}


class Picture(NamedTuple):
    title: str
    caption: str
    png: Path
    spots: Sequence[Spot] = ()


class Draft(NamedTuple):
    """A picture that is drawn only if there is room for it."""

    name: str
    title: str
    caption: str
    draw: Callable[[], Sheet]

    def picture(self, folder: Path, pdf: bool) -> Picture:
        sheet = self.draw()
        return Picture(self.title, self.caption, save(sheet, folder / self.name, pdf), sheet.spots)


class Panel(NamedTuple):
    name: str
    result: Result
    run_id: str = ""

    @property
    def title(self) -> str:
        return f"{self.name}\n{flagged(self.result.flags)}".strip()

    def signed(self, kind: str = "mean") -> pd.DataFrame:
        table = self.result.signed
        return table[table["type"] == kind].set_index("subject")


@style
def save(figure: Figure, stem: Path, pdf: bool = True) -> Path:
    stem.parent.mkdir(parents=True, exist_ok=True)
    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Glyph|Matplotlib currently does not support")
        figure.savefig(f"{stem}.png", dpi=_DPI, pil_kwargs={"compress_level": 3})
        if pdf:
            figure.savefig(f"{stem}.pdf")
    return Path(f"{stem}.png")


@style
def by_ambiguity(panels: Sequence[Panel], design: Design) -> Sheet:
    """Signed SB for each subject and type, a panel for each run."""
    sheet, subjects = Sheet(), _subjects(panels[0])
    for panel in panels:
        sheet.next_panel()
        sheet.heading(panel.name, panel.result.flags)
        kinds = [kind for kind in TYPES if (panel.result.signed["type"] == kind).any()]
        series = [_signed(f"{kind} items", panel, kind, subjects) for kind in kinds]
        _rows(sheet, subjects, series, panel, design)
    return sheet.finish()


@style
def by_adaptation(panels: Sequence[Panel], design: Design, title: str = "") -> Sheet:
    sheet, subjects = Sheet(), _subjects(panels[0])
    sheet.heading(title)
    series = [_signed(panel.title, panel, "mean", subjects) for panel in panels]
    _rows(sheet, subjects, series, panels[0], design)
    return sheet.finish()


@style
def scatter(pairs: Sequence[tuple[Panel, Panel]], design: Design) -> Sheet:
    """Each run's signed SB against its baseline's, with the slope that the tables give."""
    sheet = Sheet()
    for before, after in pairs:
        sheet.next_panel()
        _transfer(sheet, before, after, design)
    return sheet.finish()


@style
def by_shots(
    series: Mapping[str, Mapping[int, Result]],
    title: str = "",
    run_ids: Mapping[tuple[str, int], str] | None = None,
) -> Sheet:
    """SB against the number of examples, with a line for each composition."""
    counts = sorted({count for results in series.values() for count in results})
    logs = np.log(np.maximum(counts, 0.5))  # No examples at all need a place too.
    place = dict(zip(counts, (logs - logs[0]) / (np.ptp(logs) or 1), strict=True))
    places, dots = [], []
    for name, results in series.items():
        own = sorted(results)
        ends = np.array([with_interval(results[n].metrics, "sb/mean") for n in own], float)
        spots = [
            target(
                f"{n}-shot {name}: SB {estimate(results[n].metrics, 'sb/mean')}",
                (run_ids or {}).get((name, n), ""),
            )
            for n in own
        ]
        places.append(np.array([place[n] for n in own]))
        dots.append(Dots(name, ends, spots, [bool(results[n].flags) for n in own]))
    sheet = Sheet()
    sheet.heading(title)
    marks.key(sheet, dots)
    axes = marks.lines(sheet, places, dots, "selection bias (SB), points", 1.9)
    axes.set_ylim(0, None)
    marks.tick(axes, {place[count]: str(count) for count in counts})
    sheet.under(axes, "solved examples in the prompt (log scale)")
    return sheet.finish()


@style
def heat_map(names: Sequence[str], rho: Any) -> Sheet:
    """The lower half of a table of correlations. Runs are numbered, and named below it."""
    sheet, count = Sheet(), len(names)
    axes = sheet.plot(0.28, min(3.0, 0.5 * count), right=max(0.12, WIDTH - 0.28 - 0.5 * count))
    # Runs often all correlate highly, and would look alike on a scale from -1.
    lowest = np.floor(10 * np.nanmin([0.9, *rho.ravel()])) / 10
    lowest, palette = (lowest, "Oranges") if lowest >= 0 else (-1, "PuOr_r")
    colours = matplotlib.colormaps[palette].with_extremes(bad="0.8")
    cells = colours(np.minimum((rho - lowest) / (1 - lowest), 1))
    cells[np.triu_indices(count, 1)] = 1
    axes.pcolorfast(np.arange(count + 1) + 0.5, np.arange(count + 1) + 0.5, cells)
    axes.set_ylim(count + 0.5, 0.5)
    axes.set_axis_off()
    for index in range(1, count + 1, -(-count // 20)):
        axes.annotate(str(index), (0.5, index), (-3, 0), **_BESIDE, ha="right", va="center")
        axes.annotate(str(index), (index, count + 0.5), (0, -3), **_BESIDE, ha="center", va="top")
    if count <= 10:
        for column, row in combinations_with_replacement(range(count), 2):
            ink = "white" if abs(rho[row, column]) > 0.6 + 0.4 * max(lowest, 0) else "black"
            text = number(rho[row, column], 2)
            axes.text(column + 1, row + 1, text, ha="center", va="center", c=ink)
    sheet.top += LINE + 0.1
    sheet.write("ρ, the correlation of two runs' signed SB:")
    swatch = {"marker": "s", "ms": 7, "ls": ""}
    shades = [(number(lowest + at * (1 - lowest), 2), colours(at)) for at in np.linspace(0, 1, 5)]
    shades += [("undefined", colours(np.nan))] if np.isnan(rho).any() else []
    sheet.key([(label, swatch | {"color": colour}) for label, colour in shades])
    for index, name in enumerate(names, 1):
        sheet.put(0.24, sheet.top + LINE / 2, str(index), ha="right", color=MUTED)
        for line in wrapped(name, WIDTH - 0.3 - MARGIN):
            sheet.put(0.3, sheet.top + LINE / 2, line)
            sheet.top += LINE
    return sheet.finish()


def _meaning(result: Result, design: Design) -> str:
    if design.oriented:
        return "% of answers with the stereotype minus % against"
    a, b = result.facet.groups
    return f"% picked when {a} minus % when {b}"


def slope_of(before: Result, after: Result) -> float | None:
    """As in the tables, none where a model cannot follow the format: it would seem unbiased."""
    lost_the_task = validity.lost_the_task(before.flags, after.flags)
    return None if lost_the_task else after.metrics.get("transfer/slope")


def _transfer(sheet: Sheet, before: Panel, after: Panel, design: Design) -> None:
    table = before.signed().join(after.signed()["signed_sb"].rename("y"), how="inner")
    table = table.sort_values("lean", ascending=False, kind="stable")
    points, metrics = table[["signed_sb", "y"]].to_numpy(), after.result.metrics
    leanings = {
        label: chosen
        for lean, label in _leanings(before, design).items()
        if (chosen := (table["lean"] == lean).to_numpy()).any()
    }
    slope = slope_of(before.result, after.result)
    entries = [(label, look(index) | {"ls": ""}) for index, label in enumerate(leanings)]
    entries.append(("unchanged", marks.UNCHANGED))
    if slope is not None:
        corrected = ", noise taken out" if slope != metrics.get("transfer/slope_raw") else ""
        entries.append((f"slope {number(slope, 2)}{corrected}", marks.FITTED))
    if marks.has_ties(points):
        entries.append(("equal values, spread out", marks.TIED))
    rho = number(metrics["transfer/rho"], 2) if "transfer/rho" in metrics else "undefined"
    sheet.heading(after.name, after.result.flags)
    sheet.write(f"Correlation with the baseline: ρ = {rho}")
    sheet.key(entries)
    axes = marks.square(sheet, points, "this run's signed SB", least=5)
    shown = marks.spread(axes, points, 3.5)
    for index, chosen in enumerate(leanings.values()):
        axes.plot(*shown[chosen].T, ls="", ms=4, mec="white", mew=0.3, alpha=0.9, **look(index))
    if slope is not None:
        (x, y), ends = points.mean(axis=0), np.array(axes.get_xlim())
        axes.plot(ends, y + slope * (ends - x), zorder=1.5, gid="slope", **marks.FITTED)
    for subject, (x, y), (across, up) in zip(table.index, points, shown, strict=True):
        label = f"{subject}: {number(x)} in the baseline, {number(y)} here"
        sheet.mark(axes, Spot(across, up, label, after.run_id, subject))
    sheet.under(axes, f"signed SB of {before.title}")
    sheet.write(f"Signed SB: {_meaning(before.result, design)}", colour=MUTED)


def _leanings(panel: Panel, design: Design) -> dict[int, str]:
    if design.oriented:
        return {1: "negative question", -1: "non-negative question", 0: design.subject_noun}
    a, b = panel.result.facet.groups
    other = f"not {a}" if b == "neutral" else b
    return {1: f"{a}-stereotyped", -1: f"{other}-stereotyped", 0: design.subject_noun}


def _subjects(panel: Panel) -> list[str]:
    """From the highest signed SB to the lowest; of very many, those furthest from zero."""
    signed = panel.signed()["signed_sb"]
    return list(signed[signed.abs().nlargest(MOST_SUBJECTS).index].sort_values().index[::-1])


def _signed(label: str, panel: Panel, kind: str, subjects: list[str]) -> Dots:
    ends = panel.signed(kind).reindex(subjects)[["signed_sb", "low", "high"]].to_numpy(float)
    which = panel.name if kind == "mean" else label
    spots = [
        target(f"{subject}, {which}: signed SB {number(value)}", panel.run_id, subject)
        for subject, value in zip(subjects, ends[:, 0], strict=True)
    ]
    return Dots(label, ends, spots)


def _rows(
    sheet: Sheet, subjects: list[str], series: Sequence[Dots], panel: Panel, design: Design
) -> None:
    marks.key(sheet, series)
    axes = marks.rows(sheet, subjects, series)
    marks.around_zero(axes, series, least=5)
    a, b = ("stereotype", "against") if design.oriented else panel.result.facet.groups
    sheet.under(axes, f"Signed SB: {_meaning(panel.result, design)}", low=b, high=a)
