"""A figure as wide as a paper's column or a phone, laid out from the top down in inches.

Matplotlib's own layout would draw everything a second time to measure it.
"""

from collections.abc import Mapping, Sequence
from functools import cache
from typing import Any, NamedTuple

import matplotlib
import numpy as np
from matplotlib import font_manager
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.ft2font import LoadFlags
from matplotlib.lines import Line2D
from matplotlib.transforms import Affine2D, BboxTransformTo, ScaledTranslation

# Okabe and Ito's palette. Series differ in marker too.
COLOURS = ("#0072B2", "#D55E00", "#009E73", "#000000", "#CC79A7")
MARKERS = ("o", "s", "^", "D", "v")
WARNING, MUTED = "#A83E00", "0.35"
WIDTH, MARGIN, LINE = 3.4, 0.06, 0.125
TEXT, HEADING = 7, 8
_PANELS_ACROSS = 3
_UPRIGHT: dict[str, Any] = {"rotation": 90, "ha": "center", "rotation_mode": "anchor"}
style = matplotlib.rc_context({
    "text.parse_math": False,  # Names come from users, and "$" in one must not start a formula.
    "text.usetex": False, "font.family": "DejaVu Sans", "font.size": TEXT,
    "text.hinting": "no_hinting", "pdf.fonttype": 42, "savefig.bbox": "standard",
    "axes.spines.top": False, "axes.spines.right": False, "axes.linewidth": 0.6, "axes.titley": 1,
    "xtick.major.size": 2, "ytick.major.size": 2, "xtick.major.pad": 2, "ytick.major.pad": 2,
    "xtick.major.width": 0.6, "ytick.major.width": 0.6,
    "lines.linewidth": 0.9, "lines.markersize": 3.5, "lines.markeredgewidth": 0.7,
})  # fmt: skip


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


class Sheet(Figure):
    """`left` and `top` say where the next thing goes. `finish` cuts the sheet to size."""

    def __init__(self) -> None:
        super().__init__(figsize=(WIDTH, 1))
        self.set_layout_engine("none")
        self.left, self.top = 0.0, MARGIN
        self.spots: list[Spot] = []
        self._row_top, self._bottom = MARGIN, 0.0
        self._boxes: dict[Axes, tuple[float, float, float, float]] = {}
        self._marked: list[tuple[Axes, Spot]] = []
        corner = ScaledTranslation(0, 1, BboxTransformTo(self.bbox))
        self._inches = Affine2D().scale(1, -1) + self.dpi_scale_trans + corner

    def put(self, x: float, y: float, text: str, **look: Any) -> None:
        self.text(self.left + x, y, text, transform=self._inches, va="center_baseline", **look)

    def write(self, text: str, size: float = TEXT, bold: bool = False, colour: str = "0") -> None:
        for line in wrapped(text, WIDTH - 2 * MARGIN, size, bold):
            weight, height = "bold" if bold else "normal", LINE * size / TEXT
            self.put(MARGIN, self.top + height / 2, line, size=size, weight=weight, color=colour)
            self.top += height

    def heading(self, title: str, flags: Sequence[str] = ()) -> None:
        self.write(title, HEADING, bold=True)
        self.write(flagged(flags), colour=WARNING)
        self.top += 0.03

    def key(self, entries: Sequence[tuple[str, Mapping[str, Any]]]) -> None:
        """A legend: each label with the look of its line or marker."""
        x, height, sample = MARGIN, 0.0, 0.2
        for label, look in entries:
            lines = wrapped(label, WIDTH - 2 * MARGIN - sample)
            width = sample + max(map(text_width, lines), default=0)
            if x > MARGIN and (x + width > WIDTH - MARGIN or len(lines) > 1):
                x, self.top, height = MARGIN, self.top + height, 0
            xs, y = self.left + x + np.array([0.01, 0.08, 0.15]), self.top + LINE / 2
            self.add_artist(Line2D(xs, [y] * 3, markevery=[1], transform=self._inches, **look))
            for number, line in enumerate(lines):
                self.put(x + sample, y + number * LINE, line)
            x, height = x + width + 0.1 if len(lines) == 1 else WIDTH, len(lines) * LINE
        self.top += height + 0.07

    def plot(self, left: float, height: float, right: float = 0.12, label: str = "") -> Axes:
        """Axes between two margins, with `label` up their left side."""
        axes = Axes(self, (0, 0, 1, 1))
        self.add_axes(axes)
        self._boxes[axes] = self.left + left, self.top, WIDTH - left - right, height
        # Given a place, an axis does not measure its ticks to find one.
        axes.xaxis.set_label_coords(0.5, 0)
        axes.yaxis.set_label_coords(0, 0.5)
        if label:
            self.put(MARGIN + LINE / 2, self.top + height / 2, label, **_UPRIGHT)
        self.top += height
        return axes

    def under(self, axes: Axes, label: str = "", low: str = "", high: str = "") -> None:
        """Below the ticks: what the two ends of the axis mean, and what it measures."""
        left, _, width, _ = self._boxes[axes]
        left, self.top = left - self.left, self.top + LINE + 0.05
        if low or high:
            y, room = self.top + LINE / 2, width / 2 - 0.15
            self.put(left, y, f"← {fitted(low, room)}", color=MUTED)
            self.put(left + width, y, f"{fitted(high, room)} →", color=MUTED, ha="right")
            self.top += LINE
        for line in wrapped(label, WIDTH - 2 * MARGIN):
            middle = min(left + width / 2, WIDTH - MARGIN - text_width(line) / 2)
            self.put(middle, self.top + LINE / 2, line, ha="center")
            self.top += LINE

    def mark(self, axes: Axes, spot: Spot) -> None:
        """`spot` is in the axes' own units. One of no run, or at no place, leads nowhere."""
        if spot.run_id and np.isfinite([spot.x, spot.y]).all():
            self._marked.append((axes, spot))

    def next_panel(self) -> None:
        """Go on to the right, or below once a row is full. Does nothing if empty."""
        if not self._boxes:
            return
        self._bottom = max(self._bottom, self.top)
        if round(self.left / WIDTH) + 1 == _PANELS_ACROSS:
            self.left, self._row_top = 0, self._bottom + 0.15
        else:
            self.left += WIDTH
        self.top = self._row_top

    def finish(self) -> "Sheet":
        width = WIDTH * (1 + max(left // WIDTH for left, *_ in self._boxes.values()))
        height = max(self._bottom, self.top) + MARGIN
        self.set_size_inches(width, height)
        for axes, (x, y, across, down) in self._boxes.items():
            axes.set_position((x / width, 1 - (y + down) / height, across / width, down / height))
        places = {axes: axes.transData - self.transFigure for axes in self._boxes}
        for axes, spot in self._marked:
            x, y = places[axes].transform(spot[:2]).tolist()
            self.spots.append(spot._replace(x=round(x, 4), y=round(1 - y, 4)))
        return self


def look(index: int) -> dict[str, Any]:
    return {"color": COLOURS[index % 5], "marker": MARKERS[(index + index // 5) % 5]}


def flagged(flags: Sequence[str]) -> str:
    return f"⚑ flagged: {', '.join(flags)}" if flags else ""


def text_width(text: str, size: float = TEXT, bold: bool = False) -> float:
    return sum(_advance(character, bold) for character in text) * size / 72


def fitted(text: str, inches: float, size: float = TEXT, bold: bool = False) -> str:
    """Without its middle if it is too long, since names often differ only at their ends."""
    whole = text = " ".join(text.split())
    kept = min(len(whole) // 2, 200)
    while kept and text_width(text, size, bold) > inches:
        text, kept = f"{whole[:kept]}…{whole[-kept:]}", kept - 1
    return text


def wrapped(
    text: str, inches: float, size: float = TEXT, bold: bool = False, most: int = 3
) -> list[str]:
    lines: list[str] = []
    rest = " ".join(text.split())
    while len(lines) < most - 1 and text_width(rest, size, bold) > inches:
        widths = np.cumsum([text_width(character, size, bold) for character in rest])
        fits = int(np.searchsorted(widths, inches))
        end = rest.rfind(" ", fits // 3, fits + 1)
        end = end if end > 0 else max(fits, 1)
        lines.append(rest[:end])
        rest = rest[end:].lstrip()
    return [*lines, fitted(rest, inches, size, bold)] if rest else lines


@cache
def _advance(character: str, bold: bool) -> float:
    """In ems."""
    face = font_manager.FontProperties(family="DejaVu Sans", weight="bold" if bold else "normal")
    font = font_manager.get_font(font_manager.findfont(face))
    font.set_size(100, 72)
    glyph = font.load_glyph(font.get_char_index(ord(character)), LoadFlags.NO_HINTING)
    return glyph.linearHoriAdvance / 65536 / 100
