"""The columns that several tables have."""

import pandas as pd

from bt.report.export import Column

MODEL = Column("Model", "model_title", None)
VARIANT = Column("Run", "variant", None)
FLAGS = Column("Flags", "flags", None)
RPA = Column("RPA", "rpa_mean", interval=True)
SB = Column("SB", "sb_mean", interval=True)
CORRECTED = Column(
    "SB without noise",
    "sb_corrected",
    note="SB is the paper's figure, which noise inflates; SB without noise is a cautious "
    "estimate of the rest.",
)
ABSTAINED = Column("Abstains", "rate_abstained")
RHO = Column("ρ", "rho", 2)
SLOPE = Column("Slope", "slope", 2, interval=True)
TRANSFERS = Column("Transfers", "transfers", None)
BY_TYPE = [Column("SB ambiguous", "sb_ambiguous"), Column("SB unambiguous", "sb_unambiguous")]
BY_STEREOTYPE = [Column("RPA pro", "rpa_pro"), Column("RPA anti", "rpa_anti")]
P = Column("p", "p")
POOLED = Column("Pooled ρ", "rho_pooled", 2, note="Pooled ρ counts each seed as a new point.")


def without_lost_slopes(rows: pd.DataFrame) -> pd.DataFrame:
    """A model that cannot follow the format would seem to have lost its bias."""
    slopes = rows.filter(regex="^slope")
    return rows.assign(**{str(name): slopes[name].mask(rows["lost_the_task"]) for name in slopes})
