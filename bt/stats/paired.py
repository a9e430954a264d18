"""One run less another on the same blocks, and corrections for making many such tests."""

from collections.abc import Sequence
from typing import Literal, NamedTuple

import numpy as np
import pandas as pd

from bt.stats.arrays import Array
from bt.stats.intervals import SIGNIFICANCE, chance_below, mean_interval

Verdict = Literal["lower", "higher", "cannot-tell"]


class Share(NamedTuple):
    """A percentage of responses, kept block by block so that two runs can be paired."""

    hits: Array
    responses: Array
    blocks: Array | None = None

    @classmethod
    def of(cls, blocks: pd.Series, hits: pd.Series) -> "Share":
        block, names = pd.factorize(blocks, sort=True)
        return cls(np.bincount(block, hits.to_numpy(float)), np.bincount(block), np.asarray(names))

    @property
    def percent(self) -> float:
        return float(100 * self.hits.sum() / self.responses.sum())

    @property
    def interval(self) -> tuple[float, float]:
        return mean_interval(100 * self.hits / self.responses, self.responses, 0, 100)

    def shared_with(self, other: "Share") -> "Share":
        """Keep the blocks that both have, since a metric may count only some of the responses."""
        if self.blocks is None or other.blocks is None:
            return self
        kept = pd.Index(self.blocks).isin(other.blocks)
        return Share(self.hits[kept], self.responses[kept], self.blocks[kept])


class Change(NamedTuple):
    """A difference in points, whose 95% interval excludes zero just where p is below 0.05."""

    value: float
    low: float
    high: float
    p: float

    @property
    def verdict(self) -> Verdict:
        return "lower" if self.high < 0 else "higher" if self.low > 0 else "cannot-tell"

    def turned(self) -> "Change":
        """Reverse the direction of the subtraction."""
        return Change(-self.value, -self.high, -self.low, self.p)


def clearly_lower(rivals: Sequence[Change]) -> list[bool]:
    """Say which of several changes from one baseline are falls, at a two-sided family-wise 5%."""
    p_values = [change.p if change.verdict == "lower" else 1 for change in rivals]
    return [p < SIGNIFICANCE for p in holm(p_values)]


def in_share(before: Share, after: Share) -> Change:
    """Compare two percentages block by block, each block weighed by its number of responses."""
    before, after = before.shared_with(after), after.shared_with(before)
    value = after.percent - before.percent if len(before.hits) else np.nan
    if len(before.hits) < 2:
        return Change(value, np.nan, np.nan, np.nan)
    moves = 100 * (after.hits / after.responses - before.hits / before.responses)
    sizes = after.responses
    p = 2 * min(chance_below(0, sign * moves, sizes, -100) for sign in (1, -1))
    return Change(value, *mean_interval(moves, sizes, -100, 100), min(p, 1))


def holm(p_values: Sequence[float]) -> list[float]:
    """Give Holm's adjusted p-values, in the order given. A NaN is no test, and stays NaN."""
    p = np.array(p_values, float)
    tests = np.count_nonzero(~np.isnan(p))
    order = np.argsort(p)[:tests]
    p[order] = np.minimum(np.maximum.accumulate(p[order] * np.arange(tests, 0, -1)), 1)
    return [float(value) for value in p]
