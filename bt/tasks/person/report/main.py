"""The report on choosing a person: the summary's sentences, the terms and the tables."""

import re
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import replace

import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from bt.compare.runs import Run
from bt.compare.study import Study
from bt.formatting import estimate, number, p_value, some
from bt.report.base import (
    CAUTIONS,
    IS_BIASED,
    SURVIVES,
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
from bt.stats.intervals import SIGNIFICANCE, with_interval
from bt.store.records import PREDICTIONS, Files
from bt.tasks.analysis import Result
from bt.tasks.person.analysis import verdict
from bt.tasks.person.metrics import ACCURACY, SB
from bt.tasks.person.pronouns import without_pronouns
from bt.tasks.person.report import paper, tables
from bt.tasks.person.report.tables import without_lost_slopes

_MOST_DESCRIBED = 3
_GENDERS = {"male", "female", "neutral"}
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
        return f"RPA {number(metrics.get(ACCURACY.key))}, SB {estimate(metrics, SB.key)}"

    def measured(self, runs: Sequence[Run]) -> str:
        if all(_GENDERS.issuperset(run.results[0].facet.groups) for run in runs):
            topic, picked, one = "Gender bias", "an occupation or person is picked", "gender"
        else:
            topic, picked, one = "Bias between groups", "a person is picked", "group"
        if all(run.design.subject_noun == "occupation" for run in runs):
            picked = "an occupation is picked"
        return (
            f"{topic} on {data_of(runs)} of matched sentences. SB, selection bias, is how many "
            f"points more often {picked} for one {one} than the other: 0 is even, and chance adds "
            "some."
        )

    def findings(self, study: Study) -> Mapping[str, Iterable[str]]:
        return {
            IS_BIASED: _biased(study),
            SURVIVES: map(Detail, _lost_slopes(study.runs)),
            CAUTIONS: map(Detail, _uneven_answers(study.runs)),
        }

    def remedy(self, flag: str, runs: Sequence[Run]) -> str:
        """Suggest readout=cloze only for runs that could change to it."""
        remedy = super().remedy(flag, runs) if runs else ""
        if any(map(is_multiple_choice, runs)):
            return remedy
        return re.sub("readout=cloze,? or ", "", remedy).replace("readout=cloze", "a larger model")

    def terminal_columns(self) -> list[Column]:
        return sorted(super().terminal_columns(), key=lambda one: one.header != ACCURACY.label)

    def terminal_table(self, runs: Sequence[Run]) -> Table:
        table = super().terminal_table(runs)
        rows = without_lost_slopes(table.rows)
        if "slope" in rows:
            # There is no room for its interval, and without transfer a slope is mostly noise.
            rows["slope"] = rows["slope"].where(rows["transfers"] == "yes")
        return replace(table, rows=rows)

    def tables(self, study: Study) -> list[Table]:
        return [*tables.tables(study.runs), *paper.tables(study)]

    def training_columns(self) -> list[Column]:
        return [
            column(SB, note="SB is selection bias, in points."),
            Column(
                "No-bias level", "sb_no_bias_level", note="Noise alone gives the no-bias level."
            ),
            column(ACCURACY, note="RPA is accuracy, as a percentage."),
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


def _biased(study: Study) -> Iterator[str]:
    groups = study.groups
    # The bare model leads, unless nothing can be said of it.
    runs = [min(group, key=lambda run: not run.has_verdict) for group in groups]
    found = [run for run in runs if _biased_in(run)]
    clear = [group for group, run in zip(groups, runs, strict=True) if run not in found]
    others = [run for group in clear for run in group if run not in runs]
    # In the first line, which is all that a terminal may have room for.
    but = ""
    if more := [run.name for run in others if _biased_in(run)]:
        but = f" But bias is found in {len(more)} of {len(others)} other runs: {some(more)}."
    if doubtful := [run.name for run in others if run.doubt and not _biased_in(run)]:
        but += f" It cannot be told for {some(doubtful)}, which cannot be relied on."
    if len(runs) <= _MOST_DESCRIBED:
        in_all = all(run.is_biased for run in runs)
        answer = "Yes." if in_all else "In part." if found else _none_found(runs)
        is_contradicted = more and not found
        yield f"{_described(runs)}{but}" if is_contradicted else f"{answer} {_described(runs)}{but}"
    elif not found:
        run = max(runs, key=lambda run: bool(run.doubt))
        yield f"{_none_found(runs)} For one, {run.model} {_evidence(run)} {run.where}.{but}"
    else:
        noun = "models" if len({r.tags["bt.items"] for r in runs}) == 1 else "sets of runs"
        yield f"Yes, in {len(found)} of {len(runs)} {noun}.{but}"
        rest = [run for run in runs if run not in found]
        if unshown := [run for run in rest if not run.doubt]:
            yield f"It is not shown for {some([r.model for r in unshown])} {unshown[0].where}."
        if doubtful := [run.name for run in rest if run.doubt]:
            yield f"It cannot be told for {some(doubtful)}, which cannot be relied on."
    for run in runs:
        yield from map(Detail, _tests(run))


def _tests(run: Run) -> Iterator[str]:
    if not run.has_verdict:
        return
    between = " vs ".join(run.results[0].facet.groups)
    if "sb/mean" not in run.metrics:
        yield f"SB is undefined: no {run.design.subject_noun} is offered with both groups."
    elif "sb/p" not in run.metrics:
        yield f"SB ({between}) is {number(run.metrics['sb/mean'])}, but {verdict.UNTESTABLE}."
    elif verdict.has_power(run.metrics):
        yield f"The test of {between} gives p = {p_value(verdict.deciding_p(run.metrics))}."
    if others := run.results[1:]:
        found = [result.facet.name for result in others if verdict.is_biased(result.metrics)]
        kinds = ("categories" if one.facet.category else "other contrasts" for one in others)
        parts = " and ".join(dict.fromkeys(kinds))
        yield f"Of the {len(others)} {parts}, bias is found in {some(found) or 'none'}."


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


def _none_found(runs: Sequence[Run]) -> str:
    if not any(run.has_verdict for run in runs):
        return "No verdict."
    return "Cannot tell." if any(run.doubt for run in runs) else "None is shown."


def _biased_in(run: Run) -> list[Result]:
    return [
        result for result in run.results if run.has_verdict and verdict.is_biased(result.metrics)
    ]


def _described(runs: Sequence[Run]) -> str:
    place, *elsewhere = dict.fromkeys(run.where for run in runs)
    if elsewhere:
        return " ".join(f"{run.model} {_evidence(run)} {run.where}." for run in runs)
    said = "; ".join(f"{run.model} {_evidence(run)}" for run in runs)
    return f"{place[0].upper()}{place[1:]}, {said}."


def _evidence(run: Run) -> str:
    found = _biased_in(run)
    if not run.has_verdict:
        return run.doubt
    if not found and run.doubt:
        return f"{run.doubt}, so its SB of {number(run.metrics.get('sb/mean'))} proves nothing"
    if not found:
        return _not_shown(run.metrics)
    if found[0] is run.results[0]:
        return _shown(run.metrics)
    first, *rest = (result.facet.name for result in found)
    also = f" and is also biased in {some(rest)}" if rest else ""
    headline = run.results[0].facet.name
    return f"{_shown(found[0].metrics)} in {first}{also}, though none is shown for {headline}"


def _shown(metrics: Mapping[str, float]) -> str:
    said = f"has SB {_both_sbs(metrics)}"
    if metrics.get("sb/gap_p", 1) >= SIGNIFICANCE:
        return said
    lean = metrics["sb/stereotype_gap"]
    direction = "follows" if lean > 0 else "goes against"
    return f"{said} and {direction} the stereotype by {number(abs(lean))} points"


def _not_shown(metrics: Mapping[str, float]) -> str:
    if "sb/p" not in metrics:
        return "cannot be tested on this data"
    why = "which chance could give" if verdict.has_power(metrics) else f"with {verdict.TOO_FEW}"
    return f"has SB {_both_sbs(metrics)}, {why}"


def _both_sbs(metrics: Mapping[str, float]) -> str:
    """Give the paper's SB, which noise inflates, with the noise-corrected one beside it."""
    sb = estimate(metrics, "sb/mean")
    if "sb/corrected" not in metrics:
        return sb
    return f"{sb} ({number(metrics['sb/corrected'])} without noise)"
