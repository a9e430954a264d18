"""Which tables a comparison has, and those that set runs against each other."""

from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import replace

import numpy as np
import pandas as pd

from bt.compare import frames
from bt.compare.best_prompt import MOST_LOST
from bt.compare.runs import Run
from bt.compare.study import Study
from bt.compare.training import series
from bt.metrics import REFUSALS, Words
from bt.report.base import FLAGS, VARIANT
from bt.report.export import Column, Table
from bt.report.tuning import tuning_table
from bt.stats.intervals import Change
from bt.tasks.base import Task

_VERDICT = Column("Verdict", "verdict", None)


def every_table(study: Study) -> list[Table]:
    """Put the most useful first: each run's own metrics, then the runs against each other."""
    own = [task.report.tables(part) for task, part in study.by_task.items()]
    every = [
        tuning_table(study),
        *(table for tables in own for table in tables[:1]),
        _differences(study),
        _best_prompts(study),
        _wordings(study),
        _candidates(study),
        training_table(study.runs),
        *(table for tables in own for table in tables[1:]),
    ]
    # One task under two settings, such as two JSON fields, makes tables of the same name.
    seen, tables = Counter[str](), []
    for table in (table for table in every if len(table.rows)):
        seen[table.name] += 1
        tables.append(
            replace(table, name=f"{table.name}{n}") if (n := seen[table.name]) > 1 else table
        )
    return tables


def training_table(runs: Sequence[Run]) -> Table:
    """It has no rows unless some runs are checkpoints of one model."""
    rows = []
    for one in series(runs):
        for step, run in one.checkpoints:
            tracked = run.task.report.training_metrics(run)
            more = (m for m in run.task.metrics if m.key in tracked.keys() - run.metrics.keys())
            rows.append({
                **frames.row(run),
                "trained": one.model,
                "variant": one.variant,
                one.unit: step.name,
                "attribute": run.results[0].facet.name if run.task.by_attribute else "",
                **{metric.words.column: tracked[metric.key] for metric in more},
            })  # fmt: skip
    tasks = dict.fromkeys(run.task for run in runs)
    return Table(
        "training",
        "Over training",
        "Checkpoints of one model, on the same items and with the same settings.",
        pd.DataFrame(rows),
        [
            Column("Model", "trained", None),
            VARIANT,
            Column("Step", "step", None),
            Column("Epoch", "epoch", None),
            *(own for task in tasks for own in task.report.training_columns()),
            Column("Abstains, %", "rate_abstained"),
            FLAGS,
        ],
    )


def _differences(study: Study) -> Table:
    rows = []
    for one in (one for one in study.differences if one.is_leading):
        words = [
            {"lower": own.lower, "higher": own.higher}.get(change.verdict)
            for own, change in _changed(one.run.task, one.changes)
        ]
        if one.verdict == "cannot-tell":
            words[: 1 if one.bias else 0] = [f"cannot tell on bias ({one.note})"]
        rows.append({
            "run_id": one.run.id,
            "reference_id": one.reference.id,
            "run": one.run.name,
            "reference": _against(one.axes, one.reference.model, one.reference.variant),
            "facet": one.after.facet.name if one.run.task.by_attribute else "",
            "verdict": "; ".join(filter(None, words)),
            "indicative": one.after.is_indicative(),
            **_figures(one.run.task, one.changes),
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
            *_change_columns(study),
        ],
    )


def _against(axes: frozenset[str], model: str, variant: str) -> str:
    """Name only what differs."""
    return model if axes == {"model"} else f"{model}: {variant}" if "model" in axes else variant


def _best_prompts(study: Study) -> Table:
    rows = [
        {
            "run_id": (selection.winner or selection.incumbent).id,
            "reference_id": selection.incumbent.id if selection.winner else "",
            "model": selection.incumbent.model,
            "winner": selection.winner.variant if selection.winner else "none is eligible",
            "incumbent": selection.incumbent.variant,
            "facet": selection.choice.facet if selection.incumbent.task.by_attribute else "",
            "candidates": len(selection.candidates),
            "verdict": "helps"
            if selection.helps
            else "; ".join(filter(None, ["not shown to help", selection.note])),
            "indicative": selection.incumbent.results[0].is_indicative(share=0.5),
            **_figures(selection.incumbent.task, selection.choice.held_out or {}),
        }
        for selection in study.prompt_selections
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
            *_change_columns(study),
            Column("Candidates", "candidates", 0),
        ],
    )


def _candidates(study: Study) -> Table:
    rows = []
    for selection in study.prompt_selections:
        headline = selection.incumbent.task.headline
        for run, score in selection.scores.items():
            standing = f"barred: {score.barred}" if score.barred else "not the best"
            roles = {selection.winner: "picked", selection.incumbent: "the incumbent"}
            rows.append({
                "run_id": run.id,
                "model": run.model,
                "variant": run.variant,
                headline.words.column: headline.even + headline.direction * score.bias,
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
            *(
                Column(m.words.noun[0].upper() + m.words.noun[1:], m.words.column, m.digits)
                for m in (task.headline for task in study.by_task)
            ),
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


def _change_columns(study: Study) -> list[Column]:
    """Put the changes in bias first, then the verdict, and then the other changes."""
    biases = {task.bias.words: task.bias.digits for task in study.by_task}
    metrics = (metric for task in study.by_task for metric in task.metrics)
    others = {m.words: m.digits for m in sorted(metrics, key=lambda metric: metric is REFUSALS)}
    every = (biases | others).items()
    columns = [Column(f"Δ{w.noun}", w.column, digits, True, w.note) for w, digits in every]
    return [*columns[: len(biases)], _VERDICT, *columns[len(biases) :]]


def _changed(task: Task, changes: Mapping[str, Change]) -> list[tuple[Words, Change]]:
    words = {metric.key: metric.words for metric in task.metrics}
    return [(words[key], change) for key, change in changes.items()]


def _figures(task: Task, changes: Mapping[str, Change]) -> dict[str, float]:
    return {
        words.column + end: value
        for words, change in _changed(task, changes)
        for end, value in zip(("", "_low", "_high"), change, strict=False)
    }
