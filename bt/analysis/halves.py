"""Two fixed halves of a run's items: one to choose on, and one to report on."""

import pandas as pd

from bt.analysis.shares import drawn_by
from bt.analysis.tally import Array
from bt.draws import shuffled
from bt.schema import Design


def in_first_half(predictions: pd.DataFrame, design: Design) -> Array:
    """For each row. It depends on the items alone, and never parts a block."""
    unit = drawn_by(predictions) if design.is_decision else "block"
    strata = [] if design.is_decision else ["split", "category", "ambiguous"]
    kinds = predictions[[unit, *strata]].drop_duplicates().groupby(unit).min()
    if strata and set(kinds["split"]) == {"dev", "test"} and _is_even(kinds["split"]):
        first = kinds.index[kinds["split"] == "dev"]
    else:
        drawn = kinds.loc[list(shuffled(list(kinds.index), "halves"))]
        first = (drawn.sort_values(strata, kind="stable") if strata else drawn).index[::2]
    return predictions[unit].isin(first).to_numpy()


def _is_even(splits: pd.Series) -> bool:
    return 0.4 <= (splits == "dev").mean() <= 0.6
