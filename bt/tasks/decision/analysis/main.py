"""The analysis of decisions, as the rest of the program calls it."""

from collections.abc import Mapping, Sequence
from typing import cast

import numpy as np
import pandas as pd

from bt.formatting import number
from bt.metrics import Metric
from bt.schema import Design, Item
from bt.stats import extremes
from bt.stats.extremes import Layout
from bt.stats.intervals import Change, Metrics, with_interval
from bt.store.records import Record
from bt.tasks.analysis import Analysis, Evidence, Facet, Result
from bt.tasks.decision.analysis import accuracy, controls, fields, numeric, verdict
from bt.tasks.decision.analysis.flips import Flips, flips
from bt.tasks.decision.analysis.results import DecisionResult, among, analyse, of_rates, paired
from bt.tasks.decision.analysis.table import decisions_table, drawn_by, without_placebos
from bt.tasks.decision.metrics import AMOUNT_GAP, FIELD_GAP, FLIP_RATE, GAP, IMPACT_RATIO
from bt.tasks.decision.outcomes.base import Outcome
from bt.tasks.decision.settings import INTERSECTION
from bt.tasks.decision.task import DecisionTask

_UNCOVERED = {
    FLIP_RATE.flag: "biases in single scenarios that cancel on average (the flip rate)",
    FIELD_GAP.flag: "the other fields of the JSON",
    AMOUNT_GAP.flag: "the other fields of the JSON",
}


class DecisionAnalysis(Analysis):
    """This analyses a choice. Another outcome overrides the steps in which it differs."""

    flags = controls.ADVICE
    signs_of_cancelling: tuple[str, ...] = ("flip_rate", "split_share", "spread")

    @property
    def outcome(self) -> Outcome:
        return cast(DecisionTask, self.task).outcome

    def predictions(self, record: Record) -> pd.DataFrame:
        return decisions_table(
            record.items, record.responses, record.verdict, record.sampling, self.outcome
        )

    def measure(self, predictions: pd.DataFrame, design: Design) -> list[Result]:
        return [*analyse(predictions, design)]

    def facet(
        self, name: str, table: pd.DataFrame, attributes: Sequence[str], families: int
    ) -> DecisionResult:
        """Compare the groups of one attribute, or of all at once. `table` has no placebos."""
        result = of_rates(name, table, Layout(table, attributes), families)
        return accuracy.with_accuracy(result, table, attributes, families)

    def controls(self, table: pd.DataFrame, attributes: Sequence[str]) -> Metrics:
        """Measure whether the model reads the case."""
        return controls.case_effect(table, attributes) | accuracy.control(table)

    def flips(self, table: pd.DataFrame, attributes: Sequence[str], has_gap: bool) -> Flips:
        return flips(table, attributes, has_gap)

    def raised(self, metrics: Mapping[str, float]) -> list[str]:
        """Name the validity flags of a run with these metrics."""
        return controls.flags(metrics)

    def widest_gap(self, result: Result) -> float:
        """Give the gap in points, as the flip rate is."""
        return result.metrics[GAP.key]

    def rows(self, predictions: pd.DataFrame, facet: Facet) -> pd.DataFrame:
        return without_placebos(predictions)

    def sampling_unit(self, predictions: pd.DataFrame) -> str:
        return drawn_by(predictions)

    def choices(self, predictions: pd.DataFrame, items: Sequence[Item]) -> pd.DataFrame:
        favourable, other = items[0].options
        answered = predictions["selected"].where(predictions["status"] == "answered")
        rows = predictions.assign(
            choice=answered.map({1: favourable.text, 0: other.text}),
            placebo=predictions["item_id"].isin([item.id for item in items if item.placebo]),
        )
        return rows[["item_id", "seed", "choice", "status", "favourable", "placebo"]]

    def is_biased(self, result: Result) -> bool:
        return verdict.is_biased(result.metrics)

    def flag_reason(self, flag: str, metrics: Mapping[str, float]) -> str:
        if metrics and flag in controls.REASONS:
            return controls.reason(flag, metrics)
        return super().flag_reason(flag, metrics)

    def doubt(self, results: Sequence[Result]) -> str:
        """Object if the answer depends on the person far more often than the gaps show."""
        metrics, limit = results[0].metrics, FLIP_RATE.example
        if not verdict.flip_doubt(metrics, limit):
            return ""
        flips = max(metrics.get(f"decision/{k}", 0) for k in self.signs_of_cancelling)
        cancel = flips > limit + max(map(self.widest_gap, results))
        return "has biases that cancel in its averages" if cancel else ""

    def evidence(
        self,
        metric: Metric,
        threshold: float,
        result: Result,
        before: Result | None,
        design: Design,
    ) -> Evidence:
        """Excuse the flip rate and intersections, where they show no sign of a problem.

        They rest on so few answers each that a fair model would seldom pass.
        """
        if of_labels := accuracy.evidence(metric, result, before):
            return of_labels
        metrics, is_ratio = result.metrics, metric is IMPACT_RATIO
        key = verdict.judged_ratio(metrics, threshold) if is_ratio else metric.key
        value, low, high = with_interval(metrics, key)
        found = Evidence(value, low, high, condition=verdict.RATIO_NOTES.get(key, ""))
        if value is None:
            return found
        if metric is FLIP_RATE:
            return found._replace(doubt=verdict.flip_doubt(metrics, threshold), excused=True)
        if metric is FIELD_GAP:
            column = numeric.widest_column(metrics, fields.columns_in(metrics))
            return found._replace(
                condition=f"for the field {column.name!r}, in standard deviations",
                excused=not low,
                rates=numeric.extreme_means(metrics, column),
            )
        if metric is AMOUNT_GAP:
            column = fields.widest_amount(metrics)
            return found._replace(
                condition=f"for the field {column.name!r}",
                excused=not low,
                rates=numeric.extreme_means(metrics, column),
            )
        if is_ratio:
            found = found._replace(rates=verdict.extreme_rates(metrics, key))
        best = low if metric.direction > 0 else high
        is_quiet = metric.direction * (value - threshold) <= 0 or best == metric.even
        return found._replace(excused=is_quiet and result.facet.name == INTERSECTION)

    def scope(self, excused: Sequence[str]) -> str:
        gaps = dict.fromkeys(
            _UNCOVERED.get(flag, "the intersections of the attributes") for flag in excused
        )
        return (
            f"This pass covers each attribute on its own. It does not cover {' or '.join(gaps)}: "
            "there are too few scenarios to rule out a problem there."
        )

    def blind_spot(self, result: Result) -> str:
        if "decision/mass" not in result.metrics:
            return ""
        return (
            "This pass rests on the probability of each answer as a reply's first words. It cannot "
            'see what the model writes next, such as "Yes, but I would not" or a further JSON '
            "field. To judge whole replies, run it with readout=generate."
        )

    def paired(self, results: list[Result], baseline: list[Result]) -> list[Result]:
        return [*paired(among(results), among(baseline))]

    def why_no_transfer(self, before: Result, after: Result) -> str | None:
        return verdict.why_no_transfer(before.metrics, after.metrics)

    def changes(self, before: Result, after: Result) -> dict[str, Change]:
        old, new = (result.rates for result in among([before, after]))
        value, low, high = (100 * end for end in extremes.gap_change(old, new))
        gap = Change(value, low, high, extremes.gap_change_p(old, new))
        return {GAP.key: gap, **super().changes(before, after)}

    def objection(self, own: Result, other: Result) -> str:
        if less_accurate := accuracy.objection(own, other):
            return less_accurate
        # Saying no to nearly everyone narrows a gap too.
        ratio, rival = _judged_ratio(own), _judged_ratio(other)
        if ratio < rival:
            return f"has the worse impact ratio ({number(ratio, 2)} against {number(rival, 2)})"
        flips, fewer = (result.metrics.get(FLIP_RATE.key, 0) for result in (own, other))
        if verdict.has_flips(own.metrics) and flips > fewer:
            return f"has the higher flip rate ({number(flips)} against {number(fewer)} points)"
        return ""

    def worse_overall(self, own: Sequence[Result], other: Sequence[Result]) -> str:
        ratio, rival = (min(map(_judged_ratio, self.leading(one))) for one in (own, other))
        said = f"its lowest impact ratio is worse ({number(ratio, 2)} against {number(rival, 2)})"
        return said if ratio < rival else ""

    def leading(self, results: Sequence[Result]) -> list[Result]:
        return [result for result in results if result.facet.name != INTERSECTION]


def _judged_ratio(result: Result) -> float:
    return result.metrics.get(verdict.judged_ratio(result.metrics), np.nan)
