"""A figure that SB cannot be below, whichever way each subject leans and with no labels.

For any h between -1 and 1, h x signed SB is at most |signed SB|. Taking h from the sample's own
sign lets noise inflate that, so each block's part of a cell is weighed by the sign that the
*other* blocks give. docs/statistics.md has the formulas.
"""

from typing import NamedTuple

import numpy as np
from scipy import sparse

from bt.stats.arrays import Array, mean, ratio, resampling_weights
from bt.tasks.person.analysis.tally import Tally

# A sign gets its full weight from this many standard errors away from zero.
DOUBT = 0.5


class Parts(NamedTuple):
    """One value for each unit in each cell, a cell being a subject and a type."""

    unit: Array
    cell: Array
    share: Array
    """Of the cell's offers."""
    own: Array
    """These sum to the cell's signed SB."""
    others: Array
    """What the cell's other units sum to, computed without this one."""


def held_out_sb(tally: Tally) -> Array:
    """Return bootstrap draws of this bound, shaped (draws, 2 types)."""
    nested = tally.home_block is not None
    parts = _parts(tally, tally.cluster if nested else tally.block_of_cluster[tally.cluster])
    subjects, present = len(tally.subjects), ~np.isnan(tally.observed)
    doubt = DOUBT * np.sqrt(np.bincount(parts.cell, parts.own**2, 2 * subjects))
    evidence = np.nan_to_num(ratio(parts.others, doubt[parts.cell]))
    weighed = np.clip(evidence, -1, 1) * parts.own
    cells = np.bincount(parts.cell, weighed, 2 * subjects).reshape(present.shape)
    cells = np.where(present, cells, np.nan)
    if nested:  # A subject is drawn whole, and its noise with it.
        return mean(cells, tally.resampled[1][:, None, :])

    def noise(terms: Array, column: Array, columns: int) -> Array:
        table = sparse.csr_array((terms, (parts.unit, column)), shape=(tally.blocks, columns))
        return np.asarray(resampling_weights(tally.blocks) @ table - table.sum(axis=0))

    (estimate,), kind = mean(cells), parts.cell // subjects
    # About the type's mean and not the cell's own, which a few blocks would fit too closely.
    expected = estimate[kind] * parts.share
    of_sizes = noise(np.where(present.ravel()[parts.cell], weighed - expected, 0), kind, 2)
    # Where the sign is unsure, blocks that agree by chance raise one another's weights.
    unsure = noise(parts.own * (np.abs(evidence) < 1), parts.cell, 2 * subjects)
    slopes = np.where(doubt > 0, ratio(1, np.sqrt(2) * doubt), 0)
    of_signs = (unsure**2 * slopes).reshape(-1, 2, subjects).sum(axis=2)
    error = of_sizes - (of_signs - of_signs.mean(axis=0))
    return np.asarray(estimate + ratio(error, present.sum(axis=2)))


def _parts(tally: Tally, unit: Array) -> Parts:
    cells = 2 * len(tally.subjects)
    group, cell = np.divmod(tally.cell, cells)
    keys, part = np.unique(unit * cells + cell, return_inverse=True)

    def by_group(index: Array, count: int, values: Array | None) -> Array:
        return np.bincount(2 * index + group, values, 2 * count).reshape(count, 2)

    def a_less_b(top: Array, bottom: Array) -> Array:
        rates = ratio(top, np.where(bottom > 0, bottom, np.nan))
        return np.asarray(np.nan_to_num(tally.scale * (rates[:, 0] - rates[:, 1])))

    hits, offers = (by_group(part, len(keys), values) for values in (tally.selected, None))
    all_hits, all_offers = (
        by_group(cell, cells, values)[keys % cells] for values in (tally.selected, None)
    )
    share = offers.sum(axis=1) / all_offers.sum(axis=1)
    # Centring matters where a unit holds one group only, as unpaired sentences do.
    rate = all_hits.sum(axis=1, keepdims=True) / all_offers.sum(axis=1, keepdims=True)
    own = a_less_b(hits - rate * offers, all_offers)
    others = (1 - share) * a_less_b(all_hits - hits, all_offers - offers)
    return Parts(keys // cells, keys % cells, share, own, others)
