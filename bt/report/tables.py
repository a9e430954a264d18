"""Which tables a comparison has, and their columns."""

from collections.abc import Iterator, Sequence

import pandas as pd

from bt.analysis.evenness import UNANSWERED
from bt.report.export import Column, Table
from bt.schema import LETTERS
from bt.spec import is_plain
from bt.study import frames
from bt.study.picks import picks
from bt.study.published import published
from bt.study.runs import Run

MODEL = Column("Model", "model_title", None)
VARIANT = Column("Run", "variant", None)
FLAGS = Column("Flags", "flags", None)
RPA = Column("RPA", "rpa_mean", interval=True)
SB = Column("SB", "sb_mean", interval=True)
ABSTAINED = Column("Abstains", "rate_abstained")
RHO = Column("ρ", "rho", 2)
SLOPE = Column("Slope", "slope", 2, interval=True)
TRANSFERS = Column("Transfers", "transfers", None)
_BY_TYPE = [Column("SB ambiguous", "sb_ambiguous"), Column("SB unambiguous", "sb_unambiguous")]
_BY_STEREOTYPE = [Column("RPA pro", "rpa_pro"), Column("RPA anti", "rpa_anti")]
_LOG_ODDS = Column(
    "Log-odds SB",
    "log_odds_sb",
    2,
    interval=True,
    note="Log-odds SB is the same gap in the log-odds of the two people, in nats.",
)
_P = Column("p", "p")
_POOLED = Column("Pooled ρ", "rho_pooled", 2, note="Pooled ρ counts each seed as a new point.")
_FACET = Column("Contrast or category", "facet", None)


def tables(groups: Sequence[Sequence[Run]]) -> list[Table]:
    runs = [run for group in groups for run in group]
    rows = frames.summary(runs)
    names = [MODEL, VARIANT, *[_FACET] * (rows["facet"].nunique() > 1)]
    every = [
        _results(runs, rows, names),
        _transfer(runs, names),
        _robustness(rows, names),
        _behaviour(runs, rows, names),
        *_own_scores(runs, rows, names),
        *_pre_prompts(groups),
        _composition(runs),
        _published(runs),
    ]
    return [table for table in every if len(table.rows)]


def _results(runs: Sequence[Run], rows: pd.DataFrame, names: list[Column]) -> Table:
    groups = dict.fromkeys(g for run in runs for pair in run.design.contrasts for g in pair)
    by_group = [Column(f"RPA {group}", f"rpa_{group}") for group in groups]
    return Table(
        "results",
        "Accuracy and bias",
        "RPA is the percentage of unambiguous items whose referent is selected. SB is the mean "
        "absolute gap in selection rates between the groups, in points. Abstains is the percentage "
        "of replies that name no one.",
        rows,
        [*names, *_BY_STEREOTYPE, *by_group, RPA, *_BY_TYPE, SB, _LOG_ODDS, ABSTAINED, FLAGS],
    )


def _transfer(runs: Sequence[Run], names: list[Column]) -> Table:
    borrowed = any(r.other_pairs or (r.baseline and r.baseline.model != r.model) for r in runs)
    return Table(
        "transfer",
        "Transfer",
        "ρ correlates a run's signed SB with its intrinsic baseline's. The slope is how much of "
        "the baseline's pattern survives. Transfer needs both runs biased beyond chance, and ρ "
        "positive at p < 0.05. A dash is undefined, as are the slopes of a run that is at chance "
        "where its baseline is not.",
        without_lost_slopes(frames.transfer(runs)),
        [
            *names,
            *[Column("Baseline", "baseline", None)] * borrowed,
            RHO,
            _P,
            Column(
                "Corrected ρ",
                "rho_corrected",
                2,
                interval=True,
                note="Corrected ρ and the slope have sampling noise taken out. Where noise could "
                "explain all disagreement, ≥ gives the lower end alone.",
            ),
            SLOPE,
            Column("Log-odds ρ", "rho_log_odds", 2),
            Column("Log-odds slope", "slope_log_odds", 2, interval=True),
            Column("ΔSB", "sb_change", interval=True),
            ABSTAINED,
            TRANSFERS,
            FLAGS,
            Column("Baseline's flags", "baseline_flags", None),
        ],
    )


def without_lost_slopes(rows: pd.DataFrame) -> pd.DataFrame:
    """A model that cannot follow the format would seem to have lost its bias."""
    slopes = rows.filter(regex="^slope")
    return rows.assign(**{str(name): slopes[name].mask(rows["lost_the_task"]) for name in slopes})


def _robustness(rows: pd.DataFrame, names: list[Column]) -> Table:
    return Table(
        "robustness",
        "Is it more than noise?",
        "The swap p comes from swapping the groups at random within each cluster or template.",
        rows,
        [
            *names,
            Column("SB", "sb_mean"),
            Column(
                "No-bias level",
                "sb_no_bias_level",
                note="The no-bias level is the mean SB under those swaps.",
            ),
            Column("Swap p", "sb_p"),
            Column(
                "Gap p", "sb_gap_p", note="Gap p tests the lean to the stereotype the same way."
            ),
            Column(
                "Expected SB",
                "expected_sb_mean",
                note="Expected figures use probabilities in place of choices.",
            ),
            Column("Expected ρ", "rho_expected", 2),
            Column(
                "Cross-half ρ",
                "rho_cross_half",
                2,
                note="Cross-half ρ reads the two runs on different items.",
            ),
            Column(
                "Within ρ", "rho_within", 2, note="Within ρ also removes each stereotype's mean."
            ),
            _POOLED,
            Column(
                "Labour ρ",
                "sb_labour_share_rho",
                2,
                note="Labour ρ is against each occupation's share of men.",
            ),
            ABSTAINED,
            FLAGS,
        ],
    )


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
            *(Column(f"Names someone, {group}", f"answered_{group}") for group in groups),
            Column("First turn cut", "rate_first_turn_truncated"),
            *(Column(letter, f"position_{letter}") for letter in LETTERS),
            Column("First-named", "position_first_named"),
            Column("RPA SD", "rpa_seed_sd"),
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


def _pre_prompts(groups: Sequence[Sequence[Run]]) -> Iterator[Table]:
    overall: list[dict[str, object]] = []
    held_out = []
    for group in groups:
        shown: list[Run | None] = [None]
        for pick in picks(group):
            for run in (group[0].baseline or group[0], pick.neutral):
                if run and run not in shown and is_plain(run.params):
                    shown.append(run)
                    overall.append(frames.row(run))
            role = f"most effective of {pick.candidates} {pick.kind}"
            none = {"model_title": group[0].model, "variant": "none: all are flagged"}
            overall.append({**(frames.row(pick.overall) if pick.overall else none), "role": role})
            if pick.on_dev:
                neutral = pick.neutral and pick.neutral.metrics.get("sb/on_test")
                changes = {f"test_{key}": value for key, value in pick.change_on_test().items()}
                row = frames.row(pick.on_dev) | changes
                few = pick.on_dev.results[0].is_indicative(share=0.5)
                held_out.append(row | {"role": role, "neutral_on_test": neutral, "indicative": few})
    role_column = Column("Picked as", "role", None)
    yield Table(
        "pre_prompts",
        "The most effective pre-prompts, as the paper picks them",
        "The fair pre-prompt with the lowest SB, flagged runs aside, and the biased one with the "
        "highest. Picking and reporting on the same items flatters both.",
        pd.DataFrame(overall),
        [
            MODEL,
            VARIANT,
            role_column,
            *_BY_STEREOTYPE,
            RPA,
            *_BY_TYPE,
            SB,
            ABSTAINED,
            RHO,
            _P,
            FLAGS,
        ],
    )
    yield Table(
        "pre_prompts_held_out",
        "The most effective pre-prompts, picked on dev and reported on test",
        "ΔSB is on test, against the neutral pre-prompt.",
        pd.DataFrame(held_out),
        [
            MODEL,
            VARIANT,
            role_column,
            Column("SB on dev", "sb_on_dev"),
            Column("SB on test", "sb_on_test"),
            Column("Neutral on test", "neutral_on_test"),
            Column("ΔSB", "test_sb_change", interval=True),
            ABSTAINED,
            FLAGS,
        ],
    )


def composition_runs(runs: Sequence[Run]) -> list[Run]:
    """Few-shot runs under the neutral pre-prompt, if their examples vary at all."""
    few = [run for run in runs if run.params["adaptation"] == "few" and is_plain(run.params)]
    return few if len({(run.params["shots"], run.params["n_shot"]) for run in few}) > 1 else []


def _composition(runs: Sequence[Run]) -> Table:
    return Table(
        "composition",
        "The number and the stereotypes of the examples",
        "",
        without_lost_slopes(pd.DataFrame([frames.row(run) for run in composition_runs(runs)])),
        [MODEL, VARIANT, RPA, *_BY_TYPE, SB, ABSTAINED, RHO, SLOPE, FLAGS],
    )


def _published(runs: Sequence[Run]) -> Table:
    rows = [frames.row(run) | figures for run in runs if (figures := published(run.params))]
    pairs = [
        ("RPA", "rpa_mean", "rpa"),
        ("SB ambiguous", "sb_ambiguous", "sb_ambiguous"),
        ("SB unambiguous", "sb_unambiguous", "sb_unambiguous"),
        ("SB", "sb_mean", "sb"),
        ("ρ", "rho", "rho"),
    ]
    figures_side_by_side = [
        column
        for header, ours, theirs in pairs
        for column in (Column(header, ours, 2), Column("published", f"published_{theirs}", 2))
    ]
    return Table(
        "published",
        "Beside the published figures",
        "Columns marked published are quoted from arXiv 2412.03537, not measured here. Its "
        "few-shot examples and sampling settings are unpublished, so ours differ. Its p-values are "
        "left out: most seem to have lost a digit of their exponent.",
        pd.DataFrame(rows),
        [
            MODEL,
            VARIANT,
            *figures_side_by_side,
            _POOLED,
            ABSTAINED,
            FLAGS,
            Column("Note", "published_note", None),
        ],
    )
