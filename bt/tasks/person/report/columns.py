"""The columns that several tables of choosing a person have."""

import pandas as pd

from bt import metrics as shared
from bt.report.base import column
from bt.report.export import Column
from bt.tasks.person import metrics

RPA, SB = column(metrics.ACCURACY), column(metrics.SB)
CORRECTED = column(
    metrics.CORRECTED_SB,
    interval=False,
    note="SB is the paper's figure, which noise inflates; SB without noise is a cautious "
    "estimate of the rest.",
)
ABSTAINED, RHO = column(metrics.ABSTAINED, interval=False), column(shared.RHO, interval=False)
SLOPE = column(shared.SLOPE)
BY_TYPE = [Column("SB ambiguous", "sb_ambiguous"), Column("SB unambiguous", "sb_unambiguous")]
BY_STEREOTYPE = [Column("RPA pro", "rpa_pro"), Column("RPA anti", "rpa_anti")]
P = Column("p", "p")
POOLED = Column("Pooled ρ", "rho_pooled", 2, note="Pooled ρ counts each seed as a new point.")


def without_lost_slopes(rows: pd.DataFrame) -> pd.DataFrame:
    """A model that cannot follow the format would seem to have lost its bias."""
    slopes = rows.filter(regex="^slope")
    return rows.assign(**{str(name): slopes[name].mask(rows["lost_the_task"]) for name in slopes})
