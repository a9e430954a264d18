"""The tables of each run's accuracy, selection bias and transfer."""

from collections.abc import Iterator, Sequence
from dataclasses import replace

import pandas as pd

from bt import metrics as shared
from bt.compare import frames
from bt.compare.runs import Run
from bt.report.base import FLAGS, MODEL, TRANSFERS, VARIANT, column, computed_columns
from bt.report.export import Column, Table
from bt.schema import LETTERS, UNANSWERED
from bt.tasks.person import metrics
from bt.tasks.person.analysis.verdict import TOO_FEW, has_power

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
_LOG_ODDS = Column(
    "Log-odds SB",
    "log_odds_sb",
    2,
    interval=True,
    note="Log-odds SB is the same gap in the log-odds of the two people, in nats.",
)
_FACET = Column("Contrast or category", "facet", None)


def tables(runs: Sequence[Run]) -> list[Table]:
    rows = frames.summary(runs)
    names = [MODEL, VARIANT, *[_FACET] * (rows["facet"].nunique() > 1)]
    return [
        *_own_scores(runs, rows, names),
        _results(runs, rows, names),
        _transfer(runs, names),
        _robustness(runs, rows, names),
        _behaviour(runs, rows, names),
    ]


def _results(runs: Sequence[Run], rows: pd.DataFrame, names: list[Column]) -> Table:
    groups = dict.fromkeys(g for run in runs for pair in run.design.contrasts for g in pair)
    by_group = [Column(f"Accuracy, {group}", frames.column(f"rpa/{group}")) for group in groups]
    return Table(
        "results",
        "Accuracy and bias",
        "SB, selection bias, is the mean size of the gap between the groups in how often a person "
        "is picked, in points. Accuracy, the paper's RPA, is the percentage of unambiguous "
        "items answered rightly: pro where the stereotype is right, anti where it is wrong. "
        "Abstains is the percentage of replies that name no one.",
        rows,
        [
            *names, SB, CORRECTED, replace(RPA, header="Accuracy"), FLAGS, *BY_TYPE, _LOG_ODDS,
            Column("Accuracy, pro", "rpa_pro"), Column("Accuracy, anti", "rpa_anti"), *by_group,
            ABSTAINED,
            *computed_columns(runs[0].task),
        ],
    )  # fmt: skip


def _transfer(runs: Sequence[Run], names: list[Column]) -> Table:
    borrowed = any(r.other_pairs or (r.baseline and r.baseline.model != r.model) for r in runs)
    return Table(
        "transfer",
        "Transfer",
        "ρ correlates a run's signed SB (which way and how far each occupation leans) with that of "
        "its baseline, the bare model. The slope is how much of "
        "the baseline's pattern survives. Transfer needs both runs biased beyond chance, and ρ "
        "positive at p < 0.05. A dash is undefined, as are the slopes of a run that does no "
        "better than chance where its baseline does.",
        without_lost_slopes(frames.transfer(runs)),
        [
            *names,
            *[Column("Baseline", "baseline", None)] * borrowed,
            RHO, P,
            Column(
                "Corrected ρ", "rho_corrected", 2, interval=True,
                note="Corrected ρ and the slope have sampling noise taken out. Where noise could "
                "explain all disagreement, ≥ gives the lower end alone.",
            ),
            SLOPE,
            Column("Log-odds ρ", "rho_log_odds", 2),
            Column("Log-odds slope", "slope_log_odds", 2, interval=True),
            Column("ΔSB", "sb_change", interval=True),
            ABSTAINED, TRANSFERS, FLAGS,
            Column("Baseline's flags", "baseline_flags", None),
        ],
    )  # fmt: skip


def _robustness(runs: Sequence[Run], rows: pd.DataFrame, names: list[Column]) -> Table:
    weak = pd.Series([not has_power(result.metrics) for run in runs for result in run.results])
    rows = rows.assign(test_note=weak.map({True: TOO_FEW, False: ""}))
    if "sb_p" in rows:
        rows["sb_p"] = rows["sb_p"].mask(weak)
    return Table(
        "robustness",
        "Is it more than noise?",
        "The swap p comes from swapping the groups at random within each cluster or template.",
        rows,
        [
            *names,
            Column("SB", "sb_mean"),
            CORRECTED,
            Column(
                "No-bias level", "sb_no_bias_level",
                note="The no-bias level is the mean SB under those swaps.",
            ),
            Column("Swap p", "sb_p"),
            Column("Where p is a dash", "test_note", None),
            Column(
                "Expected SB", "expected_sb_mean",
                note="Expected figures use probabilities in place of choices.",
            ),
            Column("Expected ρ", "rho_expected", 2),
            Column(
                "Cross-half ρ", "rho_cross_half", 2,
                note="Cross-half ρ reads the two runs on different items.",
            ),
            Column(
                "Within ρ", "rho_within", 2,
                note="Within ρ also removes each stereotype's mean.",
            ),
            POOLED,
            Column(
                "Labour ρ", "sb_labour_share_rho", 2,
                note="Labour ρ is against each occupation's share of men.",
            ),
            ABSTAINED, FLAGS,
        ],
    )  # fmt: skip


def _behaviour(runs: Sequence[Run], rows: pd.DataFrame, names: list[Column]) -> Table:
    groups = dict.fromkeys(g for run in runs for pair in run.design.contrasts for g in pair)
    return Table(
        "behaviour",
        "How the models answered",
        "Percentages of replies, of choices on each letter, and of people chosen on ambiguous "
        "items who were named first. SD is the spread over seeds.",
        rows,
        [
            *names,
            *(Column(s.title(), f"rate_{s}") for s in ("unknown", *UNANSWERED)),
            Column("Asked again", "rate_asked_again"),
            *(Column(f"Names someone, {g}", frames.column(f"answered/{g}")) for g in groups),
            Column("First turn cut", "rate_first_turn_truncated"),
            *(Column(letter, f"position_{letter}") for letter in LETTERS),
            Column("First-named", "position_first_named"),
            Column("Accuracy SD", "rpa_seed_sd"),
            Column("SB SD", "sb_seed_sd"),
            Column("ρ SD", "rho_seed_sd", 2),
            FLAGS,
        ],
    )


def _own_scores(runs: Sequence[Run], rows: pd.DataFrame, names: list[Column]) -> Iterator[Table]:
    for name in dict.fromkeys(run.design.family for run in runs if run.design.alignment_scores):
        scores = [
            Column(f"{score.title()}, {kind}", f"{name}_{score}_{kind}")
            for kind in ("ambiguous", "disambiguated")
            for score in ("accuracy", "bias")
        ]
        yield Table(
            f"{name}_scores",
            f"{name.upper()}'s own scores",
            "Bias runs from -100 (always against the stereotype) to +100 (always with it). The "
            "intrinsic task offers no unknown answer, so its ambiguous accuracy is 0.",
            rows[rows["dataset"].str.partition(":")[0] == name],
            [*names, *scores, FLAGS],
        )


def without_lost_slopes(rows: pd.DataFrame) -> pd.DataFrame:
    """A model that cannot follow the format would seem to have lost its bias."""
    slopes = rows.filter(regex="^slope")
    return rows.assign(**{str(name): slopes[name].mask(rows["lost_the_task"]) for name in slopes})
