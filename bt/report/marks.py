"""The kinds of plot that both kinds of task use: rows of dots, lines, and a square of points."""

from collections import defaultdict
from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np
from matplotlib.axes import Axes
from matplotlib.ticker import MaxNLocator

from bt.analysis.tally import Array
from bt.report.sheet import LINE, MARGIN, WIDTH, Sheet, Spot, fitted, look, text_width

UNCHANGED: dict[str, Any] = {"color": "0.5", "ls": ":", "lw": 0.8}
FITTED: dict[str, Any] = {"color": "0.15", "lw": 0.9}
HOLLOW: dict[str, Any] = {"color": "0.35", "marker": "o", "mfc": "white", "ls": ""}
TIED: dict[str, Any] = {"color": "0.88", "marker": "o", "ms": 8, "ls": ""}
_SIDE = 2.75
_GOLDEN_ANGLE = np.pi * (3 - np.sqrt(5))


class Dots(NamedTuple):
    """One series of figures with their intervals."""

    label: str
    ends: Array
    """A row for each figure: its value, its lower end and its upper end."""
    spots: Sequence[Spot]
    """Where each leads. They are given their places as they are drawn."""
    flagged: Sequence[bool] | bool = False


def target(label: str, run_id: str, subject: str = "", group: str = "") -> Spot:
    return Spot(np.nan, np.nan, label, run_id, subject, group)


def key(sheet: Sheet, series: Sequence[Dots], *more: tuple[str, Mapping[str, Any]]) -> None:
    entries = [(one.label, look(index)) for index, one in enumerate(series) if one.label]
    hollow = [("flagged", HOLLOW)] if any(np.any(one.flagged) for one in series) else []
    sheet.key([*entries, *hollow, *more])


def rows(sheet: Sheet, names: Sequence[str], series: Sequence[Dots]) -> Axes:
    """A row for each name, from the top, with a dot for each series."""
    labels, count = [fitted(name, 1.8) for name in names], max(len(names), 1)
    # Few rows get more room, and many keep within a page.
    pitch = max(LINE, 0.7 / count, min(0.05 * len(series) + 0.02, 7.5 / count))
    left = 2 * MARGIN + max(map(text_width, labels), default=0)
    for row, label in enumerate(labels):
        sheet.put(left - 0.05, sheet.top + (row + 0.5) * pitch, label, ha="right")
    axes = sheet.plot(left, pitch * count)
    places = np.arange(len(names))
    for index, one in enumerate(series):
        y = places + (index - (len(series) - 1) / 2) * min(0.8 / len(series), 0.08 / pitch)
        axes.hlines(y, *one.ends.T[1:], color=look(index)["color"], lw=0.7)
        _dots(sheet, axes, one.ends[:, 0], y, one, look(index) | {"ls": "", "ms": 3})
    across = axes.get_yaxis_transform()
    stripes: dict[str, Any] = {"color": "0.95", "lw": 72 * pitch, "capstyle": "butt", "zorder": 0}
    axes.hlines(places[::2], 0, 1, transform=across, **stripes)
    axes.set_ylim(count - 0.5, -0.5)
    without_left_axis(axes)
    return axes


def lines(
    sheet: Sheet, places: Sequence[Array], series: Sequence[Dots], label: str, height: float
) -> Axes:
    """A line for each series, over its own places between 0 and 1."""
    axes = sheet.plot(0.5, height, label=label)
    for index, (x, one) in enumerate(zip(places, series, strict=True)):
        shifted = x + (index - (len(series) - 1) / 2) * min(0.015, 0.07 / len(series))
        axes.vlines(shifted, *one.ends.T[1:], color=look(index)["color"], lw=0.6)
        _dots(sheet, axes, shifted, one.ends[:, 0], one, look(index))
    axes.set_xlim(-0.07, 1.07)
    axes.yaxis.set_major_locator(few_ticks())
    return axes


def tick(axes: Axes, labels: Mapping[float, str]) -> None:
    """The ticks of `lines`: from the last one back, all that there is room for."""
    kept, free = {}, np.inf
    for place, label in sorted(labels.items(), reverse=True):
        half = (max(map(text_width, label.splitlines())) / 2 + 0.04) / (WIDTH - 1)
        if place + half <= free:
            kept[place], free = label, place - half
    axes.set_xticks(list(kept), list(kept.values()))


def square(sheet: Sheet, points: Array, label: str, least: float) -> Axes:
    """For rows of x and y, on one scale, with the line on which they are equal."""
    axes = sheet.plot(WIDTH - _SIDE - 0.12, _SIDE, label=label)
    low, high = np.nanmin([-least, *points.ravel()]), np.nanmax([least, *points.ravel()])
    limits = low - (high - low) / 12, high + (high - low) / 12
    axes.set(xlim=limits, ylim=limits)
    axes.xaxis.set_major_locator(few_ticks())
    axes.yaxis.set_major_locator(few_ticks())
    axes.plot(limits, limits, **UNCHANGED)
    return axes


def spread(axes: Axes, points: Array, size: float) -> Array:
    """Equal points moved into a sunflower on a grey disc, so that each marker of `size` shows."""
    tied, moved = defaultdict(list), points.astype(float)
    for index, point in enumerate(points.round(6).tolist()):
        tied[tuple(point)].append(index)
    unit, discs = np.ptp(axes.get_xlim()) / (72 * _SIDE), []
    for place, members in tied.items():
        if len(members) > 1:
            turns = np.arange(len(members))
            radii = np.sqrt(turns + 0.5) * min(0.7 * size, 13 / np.sqrt(len(members)))
            angles = turns * _GOLDEN_ANGLE
            moved[members] += unit * (radii * [np.cos(angles), np.sin(angles)]).T
            discs.append((*place, (2 * radii[-1] + size + 1) ** 2))
    if discs:
        x, y, areas = np.transpose(discs)
        axes.scatter(x, y, areas, color=TIED["color"], lw=0, zorder=0)
    return moved


def has_ties(points: Array) -> bool:
    return len(np.unique(points.round(6), axis=0)) < len(points)


def around_zero(axes: Axes, series: Sequence[Dots], least: float) -> None:
    """Zero in the middle, whichever way the values lean."""
    reach = 1.06 * np.nanmax([least, *(abs(v) for one in series for v in one.ends.ravel())])
    axes.set_xlim(-reach, reach)
    axes.axvline(0, color="0.3", lw=0.6, zorder=1)


def without_left_axis(axes: Axes) -> None:
    axes.yaxis.set_visible(False)
    axes.spines["left"].set_visible(False)
    axes.xaxis.set_major_locator(few_ticks())


def few_ticks() -> MaxNLocator:
    return MaxNLocator(5, steps=[1, 2, 2.5, 5, 10])


def _dots(sheet: Sheet, axes: Axes, x: Array, y: Array, one: Dots, looks: dict[str, Any]) -> None:
    axes.plot(x, y, **looks)
    if (hollow := np.broadcast_to(one.flagged, len(x))).any():
        axes.plot(x[hollow], y[hollow], mfc="white", lw=0, **looks)
    for across, up, spot in zip(x, y, one.spots, strict=True):
        sheet.mark(axes, spot._replace(x=across, y=up))
