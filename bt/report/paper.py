"""The tables that answer the paper's own: its pre-prompts, its examples and its figures."""

from collections.abc import Sequence

import pandas as pd

from bt.report.columns import (
    ABSTAINED,
    BY_STEREOTYPE,
    BY_TYPE,
    FLAGS,
    MODEL,
    POOLED,
    RHO,
    RPA,
    SB,
    SLOPE,
    VARIANT,
    P,
    without_lost_slopes,
)
from bt.report.export import Column, Table
from bt.spec import is_plain, wording_of
from bt.study import frames
from bt.study.picks import Pick, picks
from bt.study.published import published
from bt.study.runs import Run
from bt.study.whole import Study

_ROLE = Column("Picked as", "role", None)


def tables(study: Study) -> list[Table]:
    runs = [run for run in study.runs if not run.design.is_decision]
    picked = list(picks([one for one in study.contests if not one.incumbent.design.is_decision]))
    return [_pre_prompts(picked), _held_out(picked), _composition(runs), _published(runs)]


def _pre_prompts(picked: Sequence[Pick]) -> Table:
    rows: list[dict[str, object]] = []
    shown = set()
    for pick in picked:
        for run in (pick.run.baseline, pick.neutral):
            if run and run not in shown:
                shown.add(run)
                rows.append(frames.row(run))
        rows.append(frames.row(pick.run) | {"role": pick.role})
    return Table(
        "pre_prompts",
        "Fair and biased pre-prompts, as in the paper's tables",
        "For each adaptation, the eligible fair pre-prompt with the lowest SB and the biased one "
        "with the highest, on the half of the items that picks the best prompt. The figures are "
        "on all items, which flatters both; the table of the best prompt says whether one helps.",
        pd.DataFrame(rows),
        [
            MODEL,
            VARIANT,
            _ROLE,
            *BY_STEREOTYPE,
            RPA,
            *BY_TYPE,
            SB,
            ABSTAINED,
            RHO,
            P,
            FLAGS,
        ],
    )


def _held_out(picked: Sequence[Pick]) -> Table:
    rows = [
        frames.row(pick.run)
        | {f"test_{key}": value for key, value in pick.change_on_test().items()}
        | {
            "role": pick.role,
            "neutral_on_test": pick.neutral and pick.neutral.metrics.get("sb/on_test"),
            "indicative": pick.run.results[0].is_indicative(share=0.5),
        }
        for pick in picked
        if "sb/on_test" in pick.run.metrics
    ]
    return Table(
        "pre_prompts_held_out",
        "The same pre-prompts on the dev and test splits",
        "ΔSB is on test, against the neutral pre-prompt.",
        pd.DataFrame(rows),
        [
            MODEL,
            VARIANT,
            _ROLE,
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
        [MODEL, VARIANT, RPA, *BY_TYPE, SB, ABSTAINED, RHO, SLOPE, FLAGS],
    )


def _published(runs: Sequence[Run]) -> Table:
    alike = [r for r in runs if not r.baseline or wording_of(r.baseline.params) == "paper"]
    rows = [frames.row(run) | figures for run in alike if (figures := published(run.params))]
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
            POOLED,
            ABSTAINED,
            FLAGS,
            Column("Note", "published_note", None),
        ],
    )
