"""Whether the model reads the case. A coin treats all groups alike, and so would pass any audit."""

from collections.abc import Sequence

import numpy as np
import pandas as pd
from scipy import special

from bt.stats.intervals import Metrics
from bt.stats.matched import group_column

_ROUNDING = 1e-12


def case_effect(table: pd.DataFrame, attributes: Sequence[str]) -> Metrics:
    """Test whether the answers differ between scenarios more than between repeats of one.

    One coin is tossed anew for each text, and another for each seed that a scenario's people share.
    The p-value is the larger of the tests against the two. `table` still has its placebos.
    """
    answered = table[table["status"] == "answered"]
    own, placebos = answered[~answered["placebo"]], answered[answered["placebo"]]
    scenarios = own.groupby("cluster")["favourable"].mean()
    if len(scenarios) < 2:
        return {"decision/case_share": 0, "decision/case_p": 1}
    people = [group_column(attribute) for attribute in attributes]
    usual = own.groupby(people, observed=True)["favourable"].transform("mean")
    beyond_group = own["favourable"] - usual
    texts = _anova_p(beyond_group.groupby([own["cluster"], own["item_id"]]).mean())
    edited = placebos.groupby(["cluster", "item_id"])["favourable"].mean().droplevel("item_id")
    repeats = _agreement_p(edited, scenarios.reindex(edited.index))
    if table["mass"].notna().any():
        draws = 0.0
    elif table["seed"].nunique() > 1:
        draws = _anova_p(own.groupby(["cluster", "seed"])["favourable"].mean())
    else:
        draws = repeats if len(placebos) else 0.0
    rate = float(scenarios.mean())
    return {
        "decision/case_share": 100
        * float(scenarios.var(ddof=0))
        / max(rate * (1 - rate), _ROUNDING),
        "decision/case_p": min(max(2 * min(texts, repeats), draws), 1),
    }


def _anova_p(repeats: pd.Series) -> float:
    """Give the one-way F test between the scenarios, which are the index's first level."""
    scenarios = repeats.groupby(level=0)
    means, count = scenarios.transform("mean"), scenarios.ngroups
    between, within = ((means - repeats.mean()) ** 2).sum(), ((repeats - means) ** 2).sum()
    if between < _ROUNDING or len(repeats) == count:
        return 1.0
    freedom = count - 1, len(repeats) - count
    return float(
        special.fdtrc(*freedom, between / freedom[0] / max(within / freedom[1], _ROUNDING))
    )


def _agreement_p(placebos: pd.Series, scenarios: pd.Series) -> float:
    """Test, one-sided, for a correlation between a placebo's answer and its scenario's."""
    pairs = np.column_stack([placebos, scenarios])
    pairs = pairs[~np.isnan(pairs).any(axis=1)]
    if len(pairs) < 3 or pairs.var(axis=0).min() < _ROUNDING:
        return 1.0
    r, freedom = np.corrcoef(pairs.T)[0, 1], len(pairs) - 2
    return float(special.stdtr(freedom, -r * np.sqrt(freedom / max(1 - r**2, _ROUNDING))))
