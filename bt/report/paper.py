"""The tables that answer the paper's own: its pre-prompts, its examples and its figures."""

from collections.abc import Iterator, Sequence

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
from bt.study.picks import picks
from bt.study.published import published
from bt.study.runs import Run


def tables(groups: Sequence[Sequence[Run]]) -> list[Table]:
    runs = [run for group in groups for run in group]
    return [*_pre_prompts(groups), _composition(runs), _published(runs)]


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
