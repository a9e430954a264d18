"""A figure for each group in each matched set of texts, and the sampling error of its means."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import compress

import numpy as np
import pandas as pd
from scipy import special

from bt.stats.arrays import Array, ratio

PERMUTATIONS = 1999
# Once this many permutations have given as wide a gap, p is known well enough.
_ENOUGH = 100
_CELLS_AT_ONCE = 2_000_000


@dataclass(frozen=True, eq=False)
class Matched:
    """A row is one scenario or, where names are the cue, one scenario with one set of names."""

    values: Array
    """Rows by groups."""
    groups: tuple[str, ...]
    scenarios: Array
    name_sets: Array
    """Each row's set of names; its scenario where there are no names."""

    def holding(self, values: Array) -> "Matched":
        """Replace the values, and drop the rows in which one is missing."""
        kept = ~np.isnan(values).any(axis=1)
        return replace(
            self,
            values=values[kept],
            scenarios=self.scenarios[kept],
            name_sets=self.name_sets[kept],
        )

    @property
    def centred(self) -> Array:
        return np.asarray(self.values - self.values.mean(axis=1, keepdims=True))

    @cached_property
    def means(self) -> Array:
        return np.asarray(self.values.mean(axis=0))

    @cached_property
    def blocks(self) -> int:
        """Count the scenarios or sets of names, whichever are fewer. A single one is fixed."""
        counts = [len(set(labels)) for labels in (self.scenarios, self.name_sets)]
        return min((count for count in counts if count > 1), default=1)

    def critical(self, tail: float) -> float:
        return float(-special.stdtrit(self.blocks - 1, tail))

    def variance(self, weights: Array) -> Array:
        """Give the variance of each weighted sum of the means, over other scenarios and names."""
        return np.asarray(
            sum(np.maximum(((weights @ c) * weights).sum(-1), 0) for c in self._parts)
        )

    def pair_variance(self, factor: float) -> Array:
        """Give the variance of mean a − factor × mean b, for all a and b."""
        parts = (np.diag(c)[:, None] + factor**2 * np.diag(c) - 2 * factor * c for c in self._parts)
        return np.asarray(sum(np.maximum(part, 0) for part in parts))

    @cached_property
    def _parts(self) -> tuple[Array, Array]:
        """Return the scenarios' covariance, and what names add to it (two-way clustering)."""
        by_scenario, by_names = self._clustered(self.scenarios), self._clustered(self.name_sets)
        if len(set(self.scenarios)) == 1:
            return by_scenario, by_names
        return by_scenario, by_names - self._clustered(np.arange(len(self.values)))

    def _clustered(self, labels: Array) -> Array:
        totals = _totals(self.values - self.means, labels) / len(self.values)
        return np.asarray(totals.T @ totals * len(totals) / max(len(totals) - 1, 1))

    def p(self) -> float:
        """Count how often the gap is as wide when groups are permuted within each scenario.

        A name keeps its answers in all the scenarios that it meets, so whole sets are permuted.
        """
        has_sets = len(set(self.name_sets)) > 1
        totals = _totals(self.values, self.name_sets if has_sets else self.scenarios)
        totals = totals[np.ptp(totals, axis=1) > 0]
        if not len(totals):
            return 1.0
        observed, draw = np.ptp(totals.sum(axis=0)) * (1 - 1e-9), np.random.default_rng(0)
        step, done, as_wide = np.clip(_CELLS_AT_ONCE // totals.size, 1, 200), 0, 0
        while done < PERMUTATIONS and as_wide < _ENOUGH:
            copies = np.broadcast_to(totals, (min(step, PERMUTATIONS - done), *totals.shape))
            gaps = np.ptp(draw.permuted(copies, axis=2).sum(axis=1), axis=1)
            done, as_wide = done + len(gaps), as_wide + int((gaps >= observed).sum())
        return (1 + as_wide) / (1 + done)


class Layout:
    """Where each response of a table falls, for the groups of some of its attributes."""

    def __init__(self, table: pd.DataFrame, attributes: Sequence[str]) -> None:
        everyone = [column for column in table if str(column).startswith(group_column(""))]
        rows = table.groupby(["cluster", "block"])
        groups = table.groupby([group_column(a) for a in attributes], observed=True)
        self.cells = (rows.ngroup() * groups.ngroups + groups.ngroup()).to_numpy()
        """Each response's place in the flattened grid."""
        self.people = groups.size().index.to_frame().to_numpy()
        """Each column's group, for each attribute."""
        self.groups = tuple(" ".join(filter(None, person)) for person in self.people)
        self._person = table.groupby(["cluster", "block", *everyone]).ngroup().to_numpy()
        self._cell = self.cells[np.unique(self._person, return_index=True)[1]]
        self._rows = rows.size().index.to_frame().to_numpy().T
        self._sizes = np.bincount(self._cell, minlength=rows.ngroups * groups.ngroups)

    def grid(self, values: pd.Series) -> Array:
        """Average by row and group. Each person counts once, however many texts or seeds."""
        numbers = values.to_numpy(dtype=float)
        sums = np.bincount(self._person, np.nan_to_num(numbers))
        people = ratio(sums, np.bincount(self._person, ~np.isnan(numbers)))
        cells = ratio(np.bincount(self._cell, people, len(self._sizes)), self._sizes)
        return cells.reshape(-1, len(self.groups))

    def matched(self, values: pd.Series) -> Matched:
        """Keep the rows with all the groups of the fullest row. Some scenarios state no age."""
        present = self._sizes.reshape(-1, len(self.groups)) > 0
        columns = present[present.sum(axis=1).argmax()]
        rows = present[:, columns].all(axis=1)
        groups = tuple(compress(self.groups, columns))
        return Matched(self.grid(values)[np.ix_(rows, columns)], groups, *self._rows[:, rows])


def _totals(values: Array, labels: Array) -> Array:
    codes, distinct = pd.factorize(labels)
    totals = np.zeros((len(distinct), values.shape[1]))
    np.add.at(totals, codes, values)
    return totals


def group_column(attribute: str) -> str:
    return f"group/{attribute}"
