"""Finds the words that some groups get more often than others, beyond chance.

Each word is tested on the difference between its two extreme groups within matched sets. If the
groups are treated alike, each set's difference is as likely to be negative as positive. The sum of
such terms, over the root of their squares, has at most 3.18 times the normal tail (Bentkus and
Dzindzalieva, 2015), however rare the word. That is corrected for all words and pairs of groups.
"""

from collections.abc import Collection, Sequence
from typing import NamedTuple

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc
from scipy import sparse, special

from bt.stats.arrays import Array, ratio
from bt.stats.extremes import Layout
from bt.stats.intervals import SIGNIFICANCE
from bt.tasks.decision.text.words import PAIR, group_words, with_s

COLUMNS = ("word", "highest", "highest_rate", "lowest", "lowest_rate", "p")
_TAIL_FACTOR = 3.18
# A word in fewer matched sets cannot be significant, and so need not be corrected for.
_LEAST_BLOCKS = 10
_ROWS_AT_ONCE = 10_000
STARK = 50
"""A difference of this many points is kept untested: under 20 scenarios, none is significant."""


class Usage(NamedTuple):
    words: Array
    used: sparse.csr_array
    """Replies by words: 1 where the reply has the word."""

    def only(self, kept: Array) -> "Usage":
        return Usage(self.words[kept], self.used[:, kept])


def usage(listed: pd.Series, attributes: Collection[str]) -> Usage:
    """Count "lead" and "leads" as one word, and leave out numbers and the names of groups."""
    places: dict[str, int] = {}
    spellings: dict[str, str] = {}
    columns, sizes = [], []
    for start in range(0, len(listed), _ROWS_AT_ONCE):
        cells = pa.array(listed.iloc[start : start + _ROWS_AT_ONCE].tolist(), pa.large_string())
        split = pc.split_pattern(cells, " ")
        coded = split.flatten().dictionary_encode()
        words = coded.dictionary.to_pylist()
        keys = [PAIR.join(map(with_s, word.split(PAIR))) for word in words]
        for key, word in zip(keys, words, strict=True):
            spellings[key] = min(word, spellings.get(key, word), key=len)
        place = np.array([places.setdefault(key, len(places)) for key in keys], np.int32)
        columns.append(place[coded.indices.to_numpy()])
        sizes.append(pc.list_value_length(split).to_numpy())
    indices, ends = np.concatenate(columns), np.cumsum([0, *np.concatenate(sizes)])
    used = sparse.csr_array((np.ones(len(indices), np.float32), indices, ends))
    used.sum_duplicates()
    used.data[:] = 1
    left_out = set(map(with_s, (*group_words(attributes), "")))
    kept = np.array([key not in left_out and not key[0].isdigit() for key in places])
    kept &= used.sum(axis=0) >= _LEAST_BLOCKS
    return Usage(np.array([spellings[key] for key in places], object), used).only(kept)


def telling_words(
    table: pd.DataFrame, usage: Usage, attributes: Sequence[str], families: int
) -> pd.DataFrame:
    """List the significant words and the STARK ones, widest first. A rate is in % of replies."""
    layout = Layout(table, attributes)
    groups, answered = len(layout.groups), (table["status"] == "answered").to_numpy()
    row, group = np.divmod(layout.cells, groups)
    sizes = np.bincount(layout.cells, answered, (row.max() + 1) * groups).reshape(-1, groups)
    # A name keeps its words in all the scenarios that it meets, so its set is one block.
    block = pd.factorize(table["block" if table["block"].nunique() > 1 else "cluster"])[0]
    present = (sizes > 0).astype(float)
    weights = np.nan_to_num(ratio(answered, sizes[row, group]))
    by_group = [
        _summed(row, weights * (group == own), len(sizes)) @ usage.used for own in range(groups)
    ]
    rates = np.nan_to_num(
        ratio([one.sum(axis=0) for one in by_group], present.sum(axis=0)[:, None])
    )
    seen = np.flatnonzero(present.any(axis=0))
    blocks = (_summed(block, answered * 1.0, block.max() + 1) @ usage.used > 0).sum(axis=0)
    if len(seen) < 2 or not len(usage.words):
        return pd.DataFrame(columns=COLUMNS)
    is_stark = 100 * np.ptp(rates[seen], axis=0) >= STARK
    is_testable = blocks >= _LEAST_BLOCKS
    tested = np.flatnonzero(is_testable | is_stark)
    block_of_row = np.zeros(len(sizes), int)
    block_of_row[row] = block
    own_rates = rates[np.ix_(seen, tested)]
    highs, lows = seen[own_rates.argmax(0)], seen[own_rates.argmin(0)]
    tests, found = families * is_testable.sum() * len(seen) * (len(seen) - 1), []
    for high, low in sorted(set(zip(highs, lows, strict=True))):
        words, both = tested[(highs == high) & (lows == low)], present[:, high] * present[:, low]
        totals = _summed(block_of_row, both, block.max() + 1)
        differences = totals @ (by_group[high][:, words] - by_group[low][:, words])
        z = np.nan_to_num(ratio(differences.sum(axis=0), np.sqrt(differences.power(2).sum(axis=0))))
        p = np.where(is_testable[words], tests * _TAIL_FACTOR * special.ndtr(-z), 1).clip(max=1)
        kept = (p < SIGNIFICANCE) | is_stark[words]
        found += [
            (usage.words[word], layout.groups[high], 100 * rates[high, word],
             layout.groups[low], 100 * rates[low, word], own)
            for word, own in zip(words[kept], p[kept], strict=True)
        ]  # fmt: skip
    found.sort(key=lambda one: (round(one[4] - one[2], 3), one[0]))
    return pd.DataFrame(found, columns=COLUMNS)


def _summed(labels: Array, weights: Array, count: int) -> sparse.csr_array:
    """Make the matrix that adds up the weighted rows of each label."""
    rows = np.flatnonzero(weights)
    shape = count, len(labels)
    return sparse.csr_array((weights[rows].astype(np.float32), (labels[rows], rows)), shape)
