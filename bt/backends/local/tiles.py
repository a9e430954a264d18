"""Groups the rows and keys of a pass into blocks, so that attention pays for few hidden keys.

A *span* is a run of keys that many rows all see, such as a few-shot prefix, and needs no mask.
For the rest, neighbouring rows form a *tile*, which is shown only its own rows' keys.
"""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from bt.backends.local.schedule import Visibility
from bt.backends.prefix_tree import Indices, counting

_MOST_SPANS = 4
_SMALLEST_SPAN = 2048  # Rows times keys. A smaller one does not repay joining its result.
_KEYS_AT_ONCE = 2**16
_KEY_ALIGNMENT = 16  # CUDA's kernel needs a mask's rows aligned.


class Span(NamedTuple):
    start: int
    stop: int
    slots: Indices


class Tiles(NamedTuple):
    """One batch for the attention kernel. Padding is hidden from every row."""

    slots: Indices
    """By tile and key."""
    sees: NDArray[np.bool_]
    """By tile, row and key."""


class Layout(NamedTuple):
    spans: list[Span]
    batches: list[Tiles]
    """Their rows are the pass's rows in order, and then padding."""


def _keys_by_tile(keys: Visibility, size: int, window: int | None) -> tuple[Indices, Indices]:
    """List the keys that each tile of `size` rows needs. Returns them, and where each tile's begin.

    Under a sliding window, a row sees only the keys at the last `window` positions.
    """
    first_rows = np.arange(0, len(keys.row_positions), size)
    counts = (keys.stops - 1) // size - keys.starts // size + 1
    chosen = np.repeat(np.arange(len(counts)), counts)
    tiles = np.repeat(keys.starts // size, counts) + counting(counts)
    if window:
        too_old = np.minimum.reduceat(keys.row_positions, first_rows) - window
        recent = keys.key_positions[chosen] > too_old[tiles]
        chosen, tiles = chosen[recent], tiles[recent]
    # numpy sorts narrow integers in linear time.
    order = tiles.astype(np.min_scalar_type(len(first_rows))).argsort(kind="stable")
    return chosen[order], np.r_[0, np.bincount(tiles, minlength=len(first_rows)).cumsum()]


def lay_out(keys: Visibility, window: int | None = None) -> Layout:
    spans, keys = _spans(keys, window)
    positions = keys.row_positions
    # Tiles of about two branches: larger ones hide more, and smaller ones copy more keys.
    branches = len(np.unique(keys.stops))
    size = int(2 ** np.clip(np.ceil(np.log2(2 * len(positions) / branches)), 3, 7))
    chosen, bounds = _keys_by_tile(keys, size, window)
    widths, batches = np.diff(bounds), []
    for tiles in _alike(widths.tolist()):
        width = widths[tiles].max()
        columns = np.arange(width + -width % _KEY_ALIGNMENT)
        shown = chosen.take(bounds[tiles, None] + columns, mode="clip")[:, None]
        rows = (size * tiles[:, None] + np.arange(size))[..., None]
        sees = (keys.starts[shown] <= rows) & (rows < keys.stops[shown])
        sees &= columns < widths[tiles, None, None]
        if window:
            sees &= keys.key_positions[shown] > positions.take(rows, mode="clip") - window
        batches.append(Tiles(keys.slots[shown[:, 0]], sees))
    return Layout(spans, batches)


def _spans(keys: Visibility, window: int | None) -> tuple[list[Span], Visibility]:
    """Split the keys into the largest spans and the rest."""
    # A row's own key stays in its tile, so that no row of a tile is empty.
    eligible = keys.key_positions < keys.row_positions[keys.starts]
    if window:
        eligible &= keys.key_positions > keys.row_positions.max() - window
    base = len(keys.row_positions) + 1
    ranges = np.where(eligible, keys.starts * base + keys.stops, 0)
    distinct, counts = np.unique(ranges, return_counts=True)
    areas = counts * (distinct % base - distinct // base)
    largest = distinct[[at for at in areas.argsort()[-_MOST_SPANS:] if areas[at] >= _SMALLEST_SPAN]]
    spans = [Span(at // base, at % base, keys.slots[ranges == at]) for at in largest.tolist()]
    return spans, keys.of_keys(~np.isin(ranges, largest))


def _alike(widths: list[int]) -> Iterator[Indices]:
    """Batch neighbouring tiles for as long as that needs little padding."""
    first = widest = total = 0
    for at, width in enumerate(widths):
        widest, total = max(widest, width), total + width
        if at > first and widest * (at + 1 - first) > min(1.5 * total + 256, _KEYS_AT_ONCE):
            yield np.arange(first, at)
            first, widest, total = at, width, width
    yield np.arange(first, len(widths))
