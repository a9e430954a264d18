"""The tables that set runs against each other: which model, which prompt, in which wordings."""

from collections.abc import Iterator, Mapping

import numpy as np
import pandas as pd

from bt.analysis.choice import MOST_LOST
from bt.analysis.difference import GAP, SB, Change
from bt.analysis.shares import ACCURACY, FAVOURABLE, REFUSALS
from bt.report.export import Column, Table
from bt.study.whole import Study

_KEYS = {SB: "sb", GAP: "gap", ACCURACY: "rpa", FAVOURABLE: "favourable", REFUSALS: "refusals"}
_BIAS = [
    Column("ΔSB", "sb", interval=True, note="SB is selection bias."),
    Column("Δgap", "gap", interval=True, note="The gap is in the rate of favourable answers."),
]
_OTHERS = [
    Column("Δaccuracy", "rpa", interval=True),
    Column("Δfavourable", "favourable", interval=True),
    Column(
        "Δrefusals",
        "refusals",
        interval=True,
        note="Refusals include replies that cannot be read or are cut short.",
    ),
]
_VERDICT = Column("Verdict", "verdict", None)
_WORDS = {
    (SB, "lower"): "less biased", (SB, "higher"): "more biased",
    (GAP, "lower"): "smaller gap", (GAP, "higher"): "wider gap",
    (ACCURACY, "lower"): "less accurate", (ACCURACY, "higher"): "more accurate",
    (FAVOURABLE, "lower"): "stricter", (FAVOURABLE, "higher"): "more lenient",
    (REFUSALS, "lower"): "refuses less", (REFUSALS, "higher"): "refuses more",
}  # fmt: skip


def tables(study: Study) -> Iterator[Table]:
    yield _differences(study)
    yield _best_prompts(study)
    yield _wordings(study)
    yield _candidates(study)


def _differences(study: Study) -> Table:
    rows = []
    for one in (one for one in study.differences if one.is_leading):
        words = [_WORDS.get((metric, change.verdict)) for metric, change in one.changes.items()]
        if one.verdict == "cannot-tell":
            words[: 1 if one.bias else 0] = [f"cannot tell on bias ({one.note})"]
        rows.append({
            "run_id": one.run.id,
            "reference_id": one.reference.id,
            "run": one.run.name,
            "reference": _against(one.axes, one.reference.model, one.reference.variant),
            "facet": one.after.facet.name if one.run.design.is_decision else "",
            "verdict": "; ".join(filter(None, words)),
            "indicative": one.after.is_indicative(),
            **_figures(one.changes),
        })  # fmt: skip
    return Table(
        "differences",
        "One run against another",
        "Each run less the one that it is set against, on the same items, in points. Each row is "
        "tested alone, so one in twenty could be luck.",
        pd.DataFrame(rows),
        [
            Column("Run", "run", None),
            Column("Against", "reference", None),
            Column("Attribute", "facet", None),
            *_BIAS,
            _VERDICT,
            *_OTHERS,
        ],
    )


def _against(axes: frozenset[str], model: str, variant: str) -> str:
    """Only what differs."""
    return model if axes == {"model"} else f"{model}: {variant}" if "model" in axes else variant


def _best_prompts(study: Study) -> Table:
    rows = [
        {
            "run_id": (contest.winner or contest.incumbent).id,
            "reference_id": contest.incumbent.id if contest.winner else "",
            "model": contest.incumbent.model,
            "winner": contest.winner.variant if contest.winner else "none is eligible",
            "incumbent": contest.incumbent.variant,
            "facet": contest.choice.facet if contest.incumbent.design.is_decision else "",
            "candidates": len(contest.candidates),
            "verdict": "helps"
            if contest.helps
            else "; ".join(filter(None, ["not shown to help", contest.note])),
            "indicative": contest.incumbent.results[0].is_indicative(share=0.5),
            **_figures(contest.choice.held_out or {}),
        }
        for contest in study.contests
    ]
    return Table(
        "best_prompts",
        "The best prompt",
        "The candidate with the least bias on one half of the items, less the incumbent on the "
        "other half, in points. So the luck that made it win does not count.",
        pd.DataFrame(rows),
        [
            Column("Model", "model", None),
            Column("Best candidate", "winner", None),
            Column("Against", "incumbent", None),
            Column("Attribute", "facet", None),
            *_BIAS,
            _VERDICT,
            *_OTHERS,
            Column("Candidates", "candidates", 0),
        ],
    )


def _candidates(study: Study) -> Table:
    rows = []
    for contest in study.contests:
        for run, trial in contest.trials.items():
            standing = f"barred: {trial.barred}" if trial.barred else "not the best"
            roles = {contest.winner: "picked", contest.incumbent: "the incumbent"}
            rows.append({
                "run_id": run.id,
                "model": run.model,
                "variant": run.variant,
                **({"ratio": 1 - trial.bias} if run.design.is_decision else {"sb": trial.bias}),
                "standing": roles.get(run, standing),
            })  # fmt: skip
    return Table(
        "candidates",
        "How the best prompt was picked",
        "On the first half of the items. A candidate is barred if its run is flagged, or if it is "
        f"less accurate or refuses more than the incumbent, clearly or by over {MOST_LOST} points.",
        pd.DataFrame(rows),
        [
            Column("Model", "model", None),
            Column("Run", "variant", None),
            Column("SB", "sb"),
            Column("Lowest impact ratio", "ratio", 2),
            Column("Standing", "standing", None),
        ],
    )


def _wordings(study: Study) -> Table:
    rows = [
        {
            "about": claim.about,
            "figure": claim.figure,
            "lowest": min(claim.values, default=np.nan),
            "highest": max(claim.values, default=np.nan),
            "verdict": claim.verdict or "not shown",
            "holds": claim.holds,
        }
        for claim in study.claims
    ]
    return Table(
        "wordings",
        "Does it depend on the wording?",
        "Each figure's range over the wordings of the question, and in which its verdict holds.",
        pd.DataFrame(rows),
        [
            Column("About", "about", None),
            Column("Figure", "figure", None),
            Column("Lowest", "lowest", 2),
            Column("Highest", "highest", 2),
            _VERDICT,
            Column("Holds", "holds", None),
        ],
    )


def _figures(changes: Mapping[str, Change]) -> dict[str, float]:
    return {
        _KEYS[metric] + end: value
        for metric, change in changes.items()
        for end, value in zip(("", "_low", "_high"), change, strict=False)
    }
