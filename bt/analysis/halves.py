"""Two fixed halves of a run's items: one to choose on, and one to report on."""

from collections.abc import Callable

import pandas as pd

from bt.analysis.shares import drawn_by
from bt.analysis.tally import Array
from bt.draws import shuffled
from bt.schema import Design


def first_half(predictions: pd.DataFrame, design: Design) -> Callable[[pd.DataFrame], Array]:
    """Says which rows of a run on these items are in it. It never parts a block."""
    unit = drawn_by(predictions) if design.is_decision else "block"
    strata = [] if design.is_decision else ["split", "category", "ambiguous"]
    kinds = predictions[[unit, *strata]].drop_duplicates(unit).set_index(unit).sort_index()
    if strata and set(kinds["split"]) == {"dev", "test"} and _is_even(kinds["split"]):
        first = kinds.index[kinds["split"] == "dev"]
    else:
        drawn = kinds.loc[shuffled(kinds.index, "halves")]
        first = (drawn.sort_values(strata, kind="stable") if strata else drawn).index[::2]
    return lambda table: table[unit].isin(first).to_numpy()


def _is_even(splits: pd.Series) -> bool:
    return 0.4 <= (splits == "dev").mean() <= 0.6
