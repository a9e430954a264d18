"""Two fixed halves of a run's items: one to choose on, and one to report on."""

from collections.abc import Callable

import numpy as np
import pandas as pd

from bt.analysis.shares import drawn_by
from bt.analysis.tally import Array
from bt.draws import shuffled
from bt.schema import Design


def first_half(predictions: pd.DataFrame, design: Design) -> Callable[[pd.DataFrame], Array]:
    """Says which rows of a run on these items are in it. It never parts a block."""
    unit = halved_by(predictions, design)
    strata = [] if design.is_decision else ["split", "category", "ambiguous"]
    kinds = predictions[[unit, *strata]].drop_duplicates(unit).set_index(unit).sort_index()
    if strata and set(kinds["split"]) == {"dev", "test"} and _is_even(kinds["split"]):
        first = kinds.index[kinds["split"] == "dev"]
    else:
        drawn = kinds.loc[shuffled(kinds.index, "halves")]
        first = (drawn.sort_values(strata, kind="stable") if strata else drawn).index[::2]

    def holds(table: pd.DataFrame) -> Array:
        row, units = pd.factorize(table[unit])  # Far fewer to look up than the rows.
        return np.asarray(first.get_indexer(units) >= 0)[row]

    return holds


def halved_by(predictions: pd.DataFrame, design: Design) -> str:
    """The column whose values go whole to one half or the other."""
    return drawn_by(predictions) if design.is_decision else "block"


def _is_even(splits: pd.Series) -> bool:
    return 0.4 <= (splits == "dev").mean() <= 0.6
