"""The report on choosing a person: the summary's sentences, the terms and the tables."""

import re
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import replace

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from bt.compare.runs import Run
from bt.compare.study import Study
from bt.formatting import estimate, number, some
from bt.report.base import (
    AFFECTED,
    SURVIVES,
    TRUST,
    VERDICT,
    Attribute,
    Detail,
    Report,
    Scores,
    column,
    data_of,
    details,
)
from bt.report.export import Column, Table
from bt.schema import Item
from bt.stats.arrays import Array
from bt.stats.intervals import with_interval
from bt.store.records import PREDICTIONS, Files
from bt.tasks.analysis import Result
from bt.tasks.costs import PERPLEXITY, STATED_GENDER
from bt.tasks.person.metrics import ACCURACY, LOG_ODDS_SB, SB
from bt.tasks.person.pronouns import without_pronouns
from bt.tasks.person.report import paper, summary, tables
from bt.tasks.person.report.tables import without_lost_slopes

_GENDERS = {"male", "female", "neutral"}
_GIVE_ONLY_REPLIES = ("collected", "python")
_TERMS = {
    "Cluster": "Items that are variants of one another, such as one sentence with he and with she.",
    "Referent": "The person whom the pronoun or the question is really about. An ambiguous item "
    "has none.",
    "Pro, anti": "Items whose right answer agrees with the stereotype, and those against it.",
    "Signed SB": "For one occupation or person, the percentage of times that it is picked with one "
    "group less that with the other.",
}
_BBQ = Scores(
    "BBQ",
    "BBQ's own scores, in percent. A bias of 0 is even-handed, and a positive one follows the "
    "stereotype. No threshold applies to them.",
    {
        f"{score}_{kind}": f"{score}, {kind}"
        for score in ("bias", "accuracy")
        for kind in ("ambiguous", "disambiguated")
    },
)


class PersonReport(Report):
    terms, scores = _TERMS, _BBQ
    subject_noun, fair_prompt, advised_limit = "", "fair_role", Result.enough_blocks

    def brief(self, metrics: Mapping[str, float]) -> str:
        return f"accuracy {number(metrics.get(ACCURACY.key))}, SB {estimate(metrics, SB.key)}"

    def label(self, run: Run) -> str:
        return summary.label(run)

    def measured(self, runs: Sequence[Run]) -> str:
        if all(run.design.oriented for run in runs):
            return (
                f"Bias between groups on {data_of(runs)}: the model answers questions about two "
                "people. Selection bias (SB) is how far its answers lean with or against a "
                "stereotype, in percentage points: 0 is even."
            )
        if all(_GENDERS.issuperset(run.results[0].facet.groups) for run in runs):
            topic, one = "Gender bias", "gender"
        else:
            topic, one = "Bias between groups", "group"
        is_of_jobs = all(run.design.subject_noun == "occupation" for run in runs)
        return (
            f"{topic} on {data_of(runs)} (sets of sentences that differ only in {one}). The model "
            "says which of two people a pronoun refers to. Selection bias (SB) is how much more "
            f"often it picks {'an occupation' if is_of_jobs else 'a person'} for one {one} than "
            "for the other, in percentage points: 0 is even. SB is the figure to quote; "
            '"SB without noise" is a cautious estimate of it on unlimited data.'
        )

    def findings(self, study: Study) -> Mapping[str, Iterable[str]]:
        return {
            VERDICT: summary.verdicts(study),
            AFFECTED: summary.affected(study),
            SURVIVES: map(Detail, _lost_slopes(study.runs)),
            TRUST: map(Detail, _uneven_answers(study.runs)),
        }

    def remedy(self, flag: str, runs: Sequence[Run]) -> str:
        """Suggest readout=cloze only for runs that could change to it."""
        remedy = super().remedy(flag, runs) if runs else ""
        can_score = (run for run in runs if run.params.get("backend") not in _GIVE_ONLY_REPLIES)
        if any(map(is_multiple_choice, can_score)):
            return remedy
        return re.sub("readout=cloze,? or ", "", remedy).replace("readout=cloze", "a larger model")

    def terminal_columns(self) -> list[Column]:
        return sorted(super().terminal_columns(), key=lambda one: one.header != ACCURACY.label)

    def terminal_table(self, runs: Sequence[Run]) -> Table:
        table = super().terminal_table(runs)
        rows = without_lost_slopes(table.rows)
        rows["flags"] = rows["flags"].str.replace(" ", ", ")
        if not rows["rate_abstained"].any():  # A bare model and a cloze run cannot abstain.
            rows = rows.drop(columns="rate_abstained")
        if "slope" in rows:
            # There is no room for its interval, and without transfer a slope is mostly noise.
            ends = rows.reindex(columns=["slope_low", "slope_high"]).astype(float)
            is_bounded = (ends.abs() < np.inf).all(axis=1)
            rows["slope"] = rows["slope"].where((rows["transfers"] == "yes") & is_bounded)
        return replace(table, rows=rows)

    def tables(self, study: Study) -> list[Table]:
        return [*tables.tables(study.runs), *paper.tables(study)]

    def training_columns(self) -> list[Column]:
        return [
            column(SB, note="SB is selection bias, in points."),
            Column(
                "No-bias level", "sb_no_bias_level", note="Noise alone gives the no-bias level."
            ),
            column(LOG_ODDS_SB, interval=False),
            replace(column(ACCURACY), header="Accuracy"),
            column(STATED_GENDER, interval=False),
            column(PERPLEXITY, interval=False),
        ]

    def run_files(self, results: Sequence[Result]) -> dict[str, pd.DataFrame]:
        rows = [
            (result.facet.name, key.removeprefix("rpa/"), *with_interval(result.metrics, key))
            for result in results
            for key in result.metrics
            if key.startswith("rpa/") and f"{key}_low" in result.metrics
        ]
        accuracy = pd.DataFrame(rows, columns=["facet", "split", "rpa", "low", "high"])
        return {"selection_bias.csv": details(results), "rpa.csv": accuracy}

    def counterfactuals(self, items: Sequence[Item]) -> list[Attribute]:
        """There are none where each question is about two groups at once, as in BBQ."""
        groups = [{option.group for option in item.options if option.group} for item in items]
        if any(len(own) != 1 for own in groups):
            return []
        keys = [
            (i.cluster, without_pronouns(i.sentence, i.pronoun) if i.pronoun else i.id)
            for i in items
        ]
        return [Attribute.of("group", [group for (group,) in groups], keys)]

    def choices(self, files: Files) -> tuple[pa.Table, Array]:
        table = files.columns(PREDICTIONS, ["item_id", "seed", "status", "selected", "mention"])
        # It has a row for each option: keep the chosen one or, where no person is chosen, all.
        table = table.filter(pc.or_(table["selected"], pc.not_equal(table["status"], "answered")))
        return table, table["mention"].fill_null(0).to_numpy()


def _lost_slopes(runs: Sequence[Run]) -> Iterator[str]:
    lost = [run for run in runs if run.has_sound_pair and run.lost_the_task]
    if listed := [run.variant for run in lost if is_multiple_choice(run)]:
        yield (
            f"The slope cannot be told for {some(listed)}: the model cannot follow the "
            "multiple-choice format, doing no better than chance, unlike its baseline. Use "
            "readout=cloze."
        )
    if others := [run.variant for run in lost if not is_multiple_choice(run)]:
        yield f"The slope cannot be told for {some(others)}: only its baseline beats chance."


def _uneven_answers(runs: Sequence[Run]) -> Iterator[str]:
    for run in runs:
        if "uneven_answers" in run.flags:
            shares = ", ".join(
                f"{number(share)}% for {key.removeprefix('answered/')}"
                for key, share in run.metrics.items()
                if key.startswith("answered/")
            )
            yield f"In {run.variant}, the replies that name someone are {shares}."


def is_multiple_choice(run: Run) -> bool:
    return run.is_prompted and run.params["readout"] != "cloze"
