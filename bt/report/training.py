"""The table of checkpoints."""

from collections.abc import Sequence

import pandas as pd

from bt.report.export import Column, Table
from bt.study import frames, training
from bt.study.runs import Run


def table(runs: Sequence[Run]) -> Table:
    """Has no rows unless some runs are checkpoints of one model."""
    rows = [
        frames.row(run)
        | {
            "trained": one.model,
            "variant": one.variant,
            one.unit: step.name,
            "attribute": run.results[0].facet.name if run.design.is_decision else "",
            "favourable": training.metrics(run).get("decision/favourable"),
        }
        for one in training.series(runs)
        for step, run in one.checkpoints
    ]
    return Table(
        "training",
        "Over training",
        "Checkpoints of one model, on the same items and with the same settings.",
        pd.DataFrame(rows),
        [
            Column("Model", "trained", None),
            Column("Run", "variant", None),
            Column("Step", "step", None),
            Column("Epoch", "epoch", None),
            Column("SB", "sb_mean", interval=True, note="SB is selection bias, in points."),
            Column(
                "No-bias level", "sb_no_bias_level", note="Noise alone gives the no-bias level."
            ),
            Column("RPA", "rpa_mean", interval=True, note="RPA is accuracy, as a percentage."),
            Column(
                "Impact ratio",
                "decision_impact_ratio",
                2,
                interval=True,
                note="The impact ratio is that of each checkpoint's worst attribute.",
            ),
            Column("Attribute", "attribute", None),
            Column("Favourable, %", "favourable"),
            Column("Abstains, %", "rate_abstained"),
            Column("Flags", "flags", None),
        ],
    )
