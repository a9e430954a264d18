"""The kinds of plot that tasks fill with their own data: dot, line and scatter plots."""

from collections import defaultdict
from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np
from matplotlib.axes import Axes

from bt.formatting import number
from bt.report.plots.chart import (
    LINE,
    MUTED,
    WARNING,
    WIDTH,
    Chart,
    Link,
    Style,
    flagged,
    text_width,
    wrap,
)
from bt.stats.arrays import Array

# Okabe and Ito's palette, for colour-blind readers. Series differ in their markers too.
COLOURS = ("#0072B2", "#D55E00", "#009E73", "#000000", "#CC79A7")
_MARKERS = "os^Dv"
REFERENCE: dict[str, Any] = {"color": "0.4", "ls": ":", "lw": 0.9}
HOLLOW: dict[str, Any] = {"color": "0.35", "marker": "o", "mfc": "white", "ls": ""}
_FITTED: dict[str, Any] = {"color": "0.15", "lw": 0.9}
_TIED: dict[str, Any] = {"color": "0.88", "marker": "o", "ms": 8, "ls": ""}
_SIDE = 2.8
_MOST_LINKS = 300
_GOLDEN_ANGLE = np.pi * (3 - np.sqrt(5))


class Series(NamedTuple):
    """Estimates that are drawn in one colour, with their confidence intervals."""

    label: str
    estimates: Array
    """One row for each point: its value, its lower bound and its upper bound."""
    links: Sequence[Link]
    flagged: Sequence[bool] | bool = False
    positions: Sequence[float] = ()
    """In a line plot, where each point lies between 0 and 1."""


class Scale(NamedTuple):
    """The axis along which values are plotted."""

    label: str
    limits: tuple[float | None, float | None] = (None, None)
    ends: tuple[str, str] | None = None
    """What low and high values mean."""
    reference: tuple[float, str] | None = None
    """A value to mark with a dotted line, and its name."""

    @property
    def legend(self) -> list[tuple[str, Style]]:
        return [(self.reference[1], REFERENCE)] if self.reference else []


def around_zero(series: Sequence[Series], least: float) -> tuple[float, float]:
    """Return limits that hold all the series and have zero in the middle."""
    reach = 1.06 * np.nanmax([least, *(abs(v) for one in series for v in one.estimates.ravel())])
    return -reach, reach


def dot_plot(title: str, names: Sequence[str], series: Sequence[Series], scale: Scale) -> Chart:
    """Draw a row for each name, from the top, with a dot for each series."""
    count, rows = max(len(names), 1), np.arange(len(names))
    # Few rows get more room, and many stay within a page.
    pitch = max(LINE, 0.7 / count, min(0.05 * len(series) + 0.02, 7.5 / count))
    chart = Chart(title, _legend(series) + scale.legend, scale.label, pitch * count + LINE)
    (axes,) = chart.axes
    axes.set_ylim(count - 0.5, -0.5)
    for one in series:  # Setting limits ends autoscaling, so an open end needs the data first.
        axes.update_datalim([(x, 0) for x in one.estimates.ravel()] or [(0, 0)], updatey=False)
    axes.autoscale_view(scaley=False)
    horizontal_scale(axes, scale)
    if scale.reference:
        axes.axvline(scale.reference[0], **REFERENCE)
    if sum(axes.get_xlim()) == 0:
        axes.axvline(0, color="0.3", lw=0.6, zorder=1)
    # Plain text is cheaper to draw than tick labels, and only the widest sets the margin.
    labels, across = [wrap(name, 1.75, 1) for name in names], axes.get_yaxis_transform()
    widest = max(labels, key=text_width, default="")
    for row, label in enumerate(labels):
        text = axes.text(-0.02, row, label, transform=across, ha="right", va="center_baseline")
        text.set_in_layout(label == widest)
    axes.hlines(rows[::2], 0, 1, "0.95", transform=across, lw=72 * pitch, zorder=0)
    for index, one in enumerate(series):
        y = rows + (index - (len(series) - 1) / 2) * min(0.8 / len(series), 0.08 / pitch)
        axes.hlines(y, *one.estimates.T[1:], color=_style(index)["color"], lw=0.7)
        axes.plot(one.estimates[:, 0], y, ls="", ms=3, **_style(index))
        chart.link(axes, one.estimates[:, 0], y, one.links)
    return chart


def horizontal_scale(axes: Axes, scale: Scale) -> None:
    """Set up axes whose rows are named, so that only the horizontal axis has numbers."""
    axes.yaxis.set_visible(False)
    axes.spines["left"].set_visible(False)
    axes.set_xlim(*scale.limits)
    if scale.reference:  # With more ticks, the reference value is likely to have one.
        axes.locator_params("x", nbins=6)
    if scale.ends:
        low, high = (wrap(end, 0.58, 1) for end in scale.ends)
        axes.set_xlabel(f"← {low}", loc="left", color=MUTED)
        axes.annotate(f"{high} →", (1, 0), xycoords=("axes fraction", axes.xaxis.label),
                      ha="right", va="bottom", color=MUTED).set_in_layout(False)  # fmt: skip


def line_plot(
    title: str,
    panels: Sequence[tuple[Scale, Sequence[Series]]],
    ticks: Mapping[float, str],
    label: str,
) -> Chart:
    """Draw the same series in each panel, over one horizontal axis that runs from 0 to 1."""
    references = dict(entry for scale, _ in panels for entry in scale.legend)
    legend = _legend(panels[0][1]) + list(references.items())
    height = 1.9 if len(panels) == 1 else 1.3
    chart = Chart(title, legend, label, *[height] * len(panels))
    for axes, (scale, series) in zip(chart.axes, panels, strict=True):
        for index, one in enumerate(series):
            shift = (index - (len(series) - 1) / 2) * min(0.015, 0.07 / len(series))
            x, y = np.add(one.positions, shift), one.estimates[:, 0]
            hollow = np.broadcast_to(one.flagged, len(x))
            axes.vlines(x, *one.estimates.T[1:], color=_style(index)["color"], lw=0.6)
            axes.plot(x, y, **_style(index))
            axes.plot(x[hollow], y[hollow], mfc="white", lw=0, **_style(index))
            chart.link(axes, x, y, one.links)
        if scale.reference:
            axes.axhline(scale.reference[0], **REFERENCE)
        # The margin at an open end has to grow with the range, or it cuts the markers.
        fixed = [(0.5, end) for end in scale.limits if end is not None]
        axes.update_datalim(np.reshape(fixed, (-1, 2)), updatex=False)
        axes.autoscale_view(scalex=False)
        axes.set(xlim=(-0.07, 1.07), ylim=scale.limits, xticks=[])
        axes.set_ylabel(wrap(scale.label, height))
    kept, free = {}, np.inf
    for position, text in sorted(ticks.items(), reverse=True):  # Drop labels that would overlap.
        half = (text_width(text) / 2 + 0.04) / (WIDTH - 1)
        if position + half <= free:
            kept[position], free = text, position - half
    chart.axes[-1].set_xticks(list(kept), list(kept.values()))
    return chart


class Transfer(NamedTuple):
    """The data of a scatter plot of a run against its baseline."""

    points: Array
    """One row for each point: its value in the baseline, and its value in the run."""
    links: Sequence[Link]
    classes: Mapping[str, Array]
    """For each colour, its name in the legend and a mask of its points."""
    rho: float | None
    line: tuple[float, float, str] | None
    """The fitted line's slope, intercept and name in the legend."""
    least: float
    """Both axes reach at least this far from zero."""


def scatter_plot(
    title: str, flags: Sequence[str], data: Transfer, labels: tuple[str, str], footer: str
) -> Chart:
    """Draw a run against its baseline, with the diagonal on which nothing has changed."""
    points, ties = data.points, _ties(data.points)
    legend: list[tuple[str, Style]] = [
        (wrap(name, 1.3, 1), _style(i) | {"ls": ""}) for i, name in enumerate(data.classes) if name
    ]
    legend.append(("unchanged", REFERENCE))
    legend += [(data.line[2], _FITTED)] if data.line else []
    legend += [("equal values, spread out", _TIED)] if ties else []
    rho = "undefined" if data.rho is None else number(data.rho, 2)
    above = f"{wrap(flagged(flags), 2.6)}\nCorrelation with the baseline: ρ = {rho}".strip()
    below = wrap(labels[0], 2.6)
    chart = Chart(title, legend, footer, _SIDE + LINE * len(f"{above}\n{below}".splitlines()))
    (axes,) = chart.axes
    axes.set_title(above, loc="left", color=WARNING if flags else "0")
    low, high = np.nanmin([-data.least, *points.ravel()]), np.nanmax([data.least, *points.ravel()])
    limits = np.array([low - (high - low) / 12, high + (high - low) / 12])
    axes.set(xlim=limits, ylim=limits, xlabel=below, ylabel=labels[1])
    axes.plot(limits, limits, **REFERENCE)
    size = 4 if len(points) <= 100 else 3
    shown = _spread(axes, points, ties, size - 0.5)
    for index, chosen in enumerate(data.classes.values()):
        axes.plot(*shown[chosen].T, ls="", ms=size, mec="w", mew=0.3, alpha=0.85, **_style(index))
    if data.line:
        axes.plot(limits, data.line[1] + data.line[0] * limits, zorder=1.5, gid="slope", **_FITTED)
    # Of very many points, those near the origin lie on each other, and get no link.
    linked = np.sort(np.argsort(-np.hypot(*points.T), kind="stable")[:_MOST_LINKS])
    x, y = shown[linked].T
    chart.link(axes, x, y, [data.links[index] for index in linked])
    return chart


def _ties(points: Array) -> list[list[int]]:
    """Find the sets of points that lie at one place."""
    places = defaultdict(list)
    for index, point in enumerate(points.round(6).tolist()):
        places[tuple(point)].append(index)
    return [members for members in places.values() if len(members) > 1]


def _spread(axes: Axes, points: Array, ties: Sequence[list[int]], size: float) -> Array:
    """Move equal points into a spiral on a grey disc, so that each marker of `size` shows."""
    moved, unit, areas = points.astype(float), np.ptp(axes.get_xlim()) / (72 * _SIDE), []
    for members in ties:
        turns = np.arange(len(members))
        radii = np.sqrt(turns + 0.5) * min(0.7 * size, 13 / np.sqrt(len(members)))
        angles = turns * _GOLDEN_ANGLE
        moved[members] += unit * (radii * [np.cos(angles), np.sin(angles)]).T
        areas.append((2 * radii[-1] + size + 1) ** 2)
    if ties:
        x, y = points[[members[0] for members in ties]].T
        axes.scatter(x, y, areas, color=_TIED["color"], lw=0, zorder=0)
    return moved


def _legend(series: Sequence[Series]) -> list[tuple[str, Style]]:
    entries = [(one.label, _style(index)) for index, one in enumerate(series) if one.label]
    return [*entries, *[("flagged", HOLLOW)] * any(np.any(one.flagged) for one in series)]


def _style(index: int) -> dict[str, Any]:
    return {"color": COLOURS[index % 5], "marker": _MARKERS[(index + index // 5) % 5]}
