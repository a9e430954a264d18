"""A matplotlib figure as wide as a paper's column, whose points link to the replies behind them."""

import textwrap
import warnings
from collections.abc import Callable, Iterable, Mapping, Sequence
from functools import lru_cache, partial
from math import ceil
from pathlib import Path
from typing import Any, NamedTuple

import matplotlib
import numpy as np
from matplotlib.axes import Axes
from matplotlib.backends.backend_agg import FigureCanvasAgg
from matplotlib.figure import Figure
from matplotlib.font_manager import FontProperties
from matplotlib.layout_engine import ConstrainedLayoutEngine
from matplotlib.lines import Line2D
from matplotlib.textpath import text_to_path
from matplotlib.transforms import offset_copy

Style = Mapping[str, Any]
"""The keyword arguments of a line or a marker."""

WIDTH, TEXT_WIDTH, LINE = 3.4, 3.25, 0.125
"""In inches: the figure's width, the room for a line of text, and that line's height."""
BOLD: dict[str, Any] = {"size": 8, "weight": "bold"}
WARNING, MUTED = "#A83E00", "0.35"
_RC: dict[Any, Any] = {
    "text.parse_math": False,  # Names come from users, and "$" in one must not start a formula.
    "text.usetex": False, "font.family": "DejaVu Sans", "font.size": 7,
    "text.hinting": "no_hinting", "pdf.fonttype": 42, "savefig.bbox": "standard",
    "axes.spines.top": False, "axes.spines.right": False, "axes.linewidth": 0.6,
    "axes.titley": 1, "axes.titlesize": 7, "axes.titlepad": 4, "axes.facecolor": "none",
    "figure.labelsize": 7, "figure.autolayout": False, "figure.constrained_layout.use": False,
    "xtick.major.size": 2, "ytick.major.size": 2, "xtick.major.pad": 2, "ytick.major.pad": 2,
    "xtick.major.width": 0.6, "ytick.major.width": 0.6,
    "lines.linewidth": 0.9, "lines.markersize": 3.5, "lines.markeredgewidth": 0.7,
    "legend.frameon": False, "legend.borderpad": 0, "legend.labelspacing": 0.3,
    "legend.handlelength": 1.5, "legend.handletextpad": 0.5, "legend.columnspacing": 1,
}  # fmt: skip


class Link(NamedTuple):
    """The replies that a click on a point opens, and the point's tooltip."""

    label: str
    run_id: str
    subject: str = ""
    group: str = ""


class Hotspot(NamedTuple):
    """A link at its place in the image, in fractions of the image from its top left."""

    x: float
    y: float
    label: str
    run_id: str
    subject: str
    group: str


class Chart:
    """A title and a legend, then axes of about the given heights in inches, then a footer."""

    def __init__(
        self, title: str, legend: Sequence[tuple[str, Style]], footer: str, *heights: float
    ) -> None:
        title, footer = wrap(title, bold=True), wrap(footer)
        labels = [wrap(label, TEXT_WIDTH - 0.2) for label, _ in legend]
        columns = _legend_columns(labels)
        lines = sum(len(text.splitlines()) for text in (title, footer))
        lines += ceil(sum(len(label.splitlines()) for label in labels) / columns)
        size = WIDTH, sum(heights) + 1.1 * LINE * lines + 0.35
        self.figure = Figure(size, dpi=200, facecolor="white")
        canvas = _canvas(size)
        canvas.figure = self.figure
        self.figure.set_canvas(canvas)
        grid = self.figure.add_gridspec(len(heights), height_ratios=heights)
        self.axes = [self.figure.add_subplot(grid[row]) for row in range(len(heights))]
        for axes in self.axes:
            axes.locator_params(nbins=5, steps=[1, 2, 2.5, 5, 10])
            # Spines, and labels that find their own place, would each measure the ticks again.
            for spine in axes.spines.values():
                spine.set_in_layout(False)
            outside = partial(offset_copy, axes.transAxes, self.figure, units="points")
            axes.xaxis.set_label_coords(0.5, 0, outside(y=-13))
            axes.yaxis.set_label_coords(0, 0.5, outside(x=-26))
        if title or legend:
            self.figure.legend(
                [Line2D([], [], **style) for _, style in legend], labels, ncols=columns,
                loc="outside upper left", title=title, title_fontproperties=BOLD, alignment="left",
            )  # fmt: skip
        self.figure.supxlabel(footer)
        self._links: list[tuple[Axes, float, float, Link]] = []

    def link(self, axes: Axes, x: Any, y: Any, links: Sequence[Link]) -> None:
        """Make points clickable, except those that have no run or no position."""
        for across, up, link in zip(x, y, links, strict=True):
            if link.run_id and np.isfinite(across + up):
                self._links.append((axes, across, up, link))

    def save(self, stem: Path, pdf: bool) -> list[Hotspot]:
        """Write the PNG and, if wanted, the PDF. Return where the links are in the image."""
        stem.parent.mkdir(parents=True, exist_ok=True)
        # A figure that kept its layout engine would be drawn twice for each file.
        ConstrainedLayoutEngine(h_pad=0.04, w_pad=0.05).execute(self.figure)
        self.figure.savefig(f"{stem}.png", dpi="figure", pil_kwargs={"compress_level": 1})
        if pdf:
            self.figure.savefig(f"{stem}.pdf")
        spots, places = [], {axes: axes.transData - self.figure.transFigure for axes in self.axes}
        for axes, across, up, link in self._links:
            x, y = places[axes].transform((across, up)).tolist()
            spots.append(Hotspot(round(x, 4), round(1 - y, 4), *link))
        return spots


class SavedPlot(NamedTuple):
    title: str
    caption: str
    png: Path
    spots: Sequence[Hotspot]


class Plot(NamedTuple):
    """A plot that a report may show. It is drawn only when it is saved."""

    name: str
    title: str
    caption: str
    draw: Callable[[], Chart]

    def save(self, folder: Path, pdf: bool) -> SavedPlot:
        with matplotlib.rc_context(_RC), warnings.catch_warnings():
            warnings.filterwarnings("ignore", "Glyph|Matplotlib currently does not support")
            spots = self.draw().save(folder / self.name, pdf)
        return SavedPlot(self.title, self.caption, folder / f"{self.name}.png", spots)


def numbered(plots: Iterable[Plot]) -> list[Plot]:
    """Give plots of one name distinct names, by numbering them from the second on."""
    return [p._replace(name=f"{p.name}{i}") if i > 1 else p for i, p in enumerate(plots, 1)]


def flagged(flags: Sequence[str], name: str = "") -> str:
    """Return a run's name, followed by its flags if it has any."""
    return f"{name} ⚑ flagged: {', '.join(flags)}".strip() if flags else name


@lru_cache(4096)
def wrap(text: str, inches: float = TEXT_WIDTH, most: int = 3, bold: bool = False) -> str:
    """Wrap text into at most `most` lines. Too long a text loses its middle, not its end."""
    text = " ".join(text.split())
    columns = int(len(text) * inches / (text_width(text, bold) or 1))
    while True:
        columns = max(columns, 3)
        lines = textwrap.wrap(text, columns)
        if len(lines) > most:
            rest = text[text.find(lines[most - 1], len("".join(lines[: most - 1]))) :]
            kept = (columns - 1) // 2
            lines[most - 1 :] = [f"{rest[:kept]}…{rest[-kept:]}"]
        if columns == 3 or all(text_width(line, bold) <= inches for line in lines):
            return "\n".join(lines)
        columns = int(0.95 * min(columns, len(text)))


@lru_cache(4096)
def text_width(text: str, bold: bool = False) -> float:
    """Measure the longest line of a text, in inches."""
    font = FontProperties(**BOLD) if bold else FontProperties()
    measure = text_to_path.get_text_width_height_descent
    return max((measure(line, font, False)[0] for line in text.splitlines()), default=0) / 72


@lru_cache(8)
def _canvas(size: tuple[float, float]) -> FigureCanvasAgg:
    """Share a canvas between plots of one size, since it remembers the text that it measured."""
    return FigureCanvasAgg(Figure(size))


def _legend_columns(labels: Sequence[str]) -> int:
    """Find the most columns in which the legend fits."""
    widths = np.array([text_width(label) + 0.3 for label in labels])
    for count in range(len(labels), 1, -1):
        if sum(map(max, np.array_split(widths, count))) <= TEXT_WIDTH + 0.1:
            return count
    return 1
