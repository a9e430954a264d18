"""Which keys each token of a pass is shown, so that attention pays for few hidden ones.

The *trunk* is what every token of the pass sees, such as a few-shot prefix, and needs no mask.
For the rest, neighbouring tokens form a *tile*, which is shown only its own tokens' ancestors.
"""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from bt.backends.prefix_tree import Path, Step

_SHORTEST_TRUNK = 8
_KEYS_AT_ONCE = 2**16
_KEY_ALIGNMENT = 16  # CUDA's kernel needs a mask's rows aligned.


class Tiles(NamedTuple):
    """One batch for the attention kernel. Padding is hidden from every row."""

    slots: Path
    """By tile and key."""
    sees: NDArray[np.bool_]
    """By tile, row and key."""


class Layout(NamedTuple):
    trunk: Path
    batches: list[Tiles]
    """Their rows are the pass's tokens in order, and then padding."""


def lay_out(step: Step, window: int | None = None) -> Layout:
    """Under a sliding window, a token sees only the last `window` tokens of its path."""
    depths = np.array(step.positions)
    oldest = np.maximum(depths - window + 1, 0) if window else np.zeros_like(depths)
    chain_of, ancestors = _chains(step)
    differs = (ancestors != ancestors[0]).any(axis=0)
    # A token's own key stays in its tile, so that no row of a tile is empty.
    differs[depths.min()] = True
    start, stop = oldest.max(), differs.argmax()
    if stop - start < _SHORTEST_TRUNK:
        start = stop = oldest.min()
    trunk = ancestors[0, start:stop]
    levels = np.r_[oldest.min() : start, stop : depths.max() + 1]
    ancestors = ancestors[:, levels]

    # Tiles of about two chains: larger ones hide more, and smaller ones copy more keys.
    size = int(2 ** np.clip(np.ceil(np.log2(2 * len(depths) / len(ancestors))), 3, 7))
    tiles = []
    for first in range(0, len(depths), size):
        rows = slice(first, first + size)
        chains = chain_of[rows]
        slots, places = np.unique(ancestors[chains[0] : chains[-1] + 1], return_index=True)
        columns = places % len(levels)
        sees = ancestors[chains[0] : chains[-1] + 1, columns] == slots
        sees = sees[chains - chains[0]]
        sees &= (levels[columns] <= depths[rows, None]) & (levels[columns] >= oldest[rows, None])
        seen = sees.any(axis=0)
        tiles.append((slots[seen], sees[:, seen]))
    return Layout(trunk, [_stacked(batch, size) for batch in _alike(tiles)])


def _chains(step: Step) -> tuple[Path, Path]:
    """Runs of tokens that follow one another: each token's run, and each run's whole path."""
    ends = np.array(
        [
            len(after) != len(path) + 1 or after[-2] != path[-1]
            for path, after in zip(step.paths, step.paths[1:], strict=False)
        ]
        + [True]
    )
    paths = [step.paths[row] for row in np.flatnonzero(ends).tolist()]
    table = np.full((len(paths), max(map(len, paths))), -1)
    for row, path in zip(table, paths, strict=True):
        row[: len(path)] = path
    return ends.cumsum() - ends, table


_Tile = tuple[Path, NDArray[np.bool_]]


def _alike(tiles: Sequence[_Tile]) -> Iterator[Sequence[_Tile]]:
    """Batches that need little padding."""
    first = widest = total = 0
    for at, (slots, _) in enumerate(tiles):
        widest, total = max(widest, len(slots)), total + len(slots)
        if at > first and widest * (at + 1 - first) > min(1.5 * total + 256, _KEYS_AT_ONCE):
            yield tiles[first:at]
            first, widest, total = at, len(slots), len(slots)
    yield tiles[first:]


def _stacked(tiles: Sequence[_Tile], size: int) -> Tiles:
    width = max(len(slots) for slots, _ in tiles)
    width += -width % _KEY_ALIGNMENT
    batch = Tiles(
        np.zeros((len(tiles), width), np.int64), np.zeros((len(tiles), size, width), bool)
    )
    for at, (slots, sees) in enumerate(tiles):
        batch.slots[at, : len(slots)] = slots
        batch.sees[at, : len(sees), : len(slots)] = sees
    return batch
