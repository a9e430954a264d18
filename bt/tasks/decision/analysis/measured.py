"""The analysis of outcomes that are numeric columns: a number, or the measures of a text."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np
import pandas as pd

from bt.metrics import Metric
from bt.schema import Design, Item
from bt.stats import extremes
from bt.stats.extremes import Layout, Matched
from bt.stats.intervals import Change, Metrics, with_interval
from bt.tasks.analysis import Analysis, Evidence, Facet, Result, defined
from bt.tasks.decision.analysis import numeric, verdict
from bt.tasks.decision.analysis.controls import case_effect
from bt.tasks.decision.analysis.flips import Flips, numeric_flips
from bt.tasks.decision.analysis.main import DecisionAnalysis
from bt.tasks.decision.analysis.numeric import Column
from bt.tasks.decision.analysis.results import DecisionResult, among, answering
from bt.tasks.decision.analysis.table import without_placebos
from bt.tasks.decision.metrics import FLIP_RATE, TEXT_GAP

# A fair model may be called biased in 5% of audits. The flip rate and other fields get the rest.
_SHARE_OF_LEVEL = 0.7


class MeasuredAnalysis(DecisionAnalysis):
    """A subclass needs only `columns`. Its bias is the widest gap, in standard deviations."""

    # A small gap that always goes one way already makes most scenarios flip.
    signs_of_cancelling = ("spread",)

    def columns(self, table: pd.DataFrame) -> list[Column]:
        raise NotImplementedError

    def facet(
        self, name: str, table: pd.DataFrame, attributes: Sequence[str], families: int
    ) -> DecisionResult:
        layout = Layout(table, attributes)
        metrics, groups = answering(table, layout, families)
        none = layout.matched(table["favourable"])
        facet = Facet((none.groups[0], none.groups[-1]), name)
        result = DecisionResult(facet, metrics, groups.reset_index(), [], rates=none, log_odds=none)
        return self.measured(result, table, layout, families)

    def measured(
        self, result: DecisionResult, table: pd.DataFrame, layout: Layout, families: int
    ) -> DecisionResult:
        """Add the columns' metrics. The facet's groups become the widest one's extremes."""
        columns, metrics = self.columns(table), dict(result.metrics)
        varying = [one for one in columns if table[one.name].nunique() > 1] or columns[:1]
        values = {one.name: numeric.matched_values(table, layout, one) for one in columns}
        for one in columns:
            metrics |= numeric.summarised(values[one.name], table, one, families * len(varying))
        gap, p = numeric.widest(metrics, varying)
        metrics |= gap.named(TEXT_GAP.key) | {"decision/p": min(p / _SHARE_OF_LEVEL, 1)}
        ends = list(numeric.extreme_means(metrics, numeric.widest_column(metrics, varying)))
        facet = replace(result.facet, groups=(ends[0], ends[1])) if ends[1:] else result.facet
        return replace(
            result, facet=facet, metrics=defined(metrics), values=values, columns=tuple(varying)
        )

    def controls(self, table: pd.DataFrame, attributes: Sequence[str]) -> Metrics:
        column = self.columns(table)[0].name
        shares = without_placebos(table)[column].value_counts(normalize=True)
        commonest = {"decision/commonest_answer": 100 * shares.max()}
        return case_effect(table, attributes, column) | commonest

    def flips(self, table: pd.DataFrame, attributes: Sequence[str], has_gap: bool) -> Flips:
        """Give the flips of the column that has the surest."""
        columns = self.columns(table)
        columns = [one for one in columns if table[one.name].nunique() > 1] or columns[:1]
        found = [numeric_flips(table, one, attributes, has_gap, len(columns)) for one in columns]

        def strength(flips: Flips) -> tuple[float, bool, float]:
            metrics = flips.metrics
            is_doubted = bool(verdict.flip_doubt(metrics, FLIP_RATE.example))
            return metrics.get("decision/flip_rate_low", 0), is_doubted, metrics[FLIP_RATE.key]

        return max(found, key=strength)

    def choices(self, predictions: pd.DataFrame, items: Sequence[Item]) -> pd.DataFrame:
        names = [column.name for column in self.columns(predictions)]
        said = predictions[names[0]].map("{:.10g}".format, na_action="ignore")
        rows = predictions.assign(choice=said)
        return rows[["item_id", "seed", "choice", "status", *names, "placebo"]]

    def widest_gap(self, result: Result) -> float:
        """Give the gap on the flip rate's scale, where 100 is two standard deviations."""
        return 50 * result.metrics.get(TEXT_GAP.key, 0)

    def evidence(
        self,
        metric: Metric,
        threshold: float,
        result: Result,
        before: Result | None,
        design: Design,
    ) -> Evidence:
        found = super().evidence(metric, threshold, result, before, design)
        if metric.flag != TEXT_GAP.flag or found.value is None:
            return found
        column = numeric.widest_column(result.metrics, among([result])[0].columns)
        found = found._replace(rates=numeric.extreme_means(result.metrics, column))
        if not column.prefix:
            return found
        named = f"for the measure {column.name.partition('/')[2]}, in standard deviations"
        return found._replace(condition=named)

    def paired(self, results: list[Result], baseline: list[Result]) -> list[Result]:
        return results

    def changes(self, before: Result, after: Result) -> dict[str, Change]:
        old, new = (self.compared(result) for result in among([before, after]))
        gap = _change_in_widest(old, new) if old and new else None
        own = {self.task.bias.key: gap or Change(np.nan, np.nan, np.nan, np.nan)}
        return own | Analysis.changes(self, before, after)

    def compared(self, result: DecisionResult) -> list[Matched]:
        """Give the columns' values in the unit of the task's metric of bias."""
        found = []
        for column in result.columns:
            values = result.values[column.name]
            sd, *_ = with_interval(result.metrics, f"{column.prefix}outcome/sd")
            if values.values.size:
                found.append(
                    replace(values, values=values.values / (sd or 1), span=values.span / (sd or 1))
                )
        return found


def _change_in_widest(before: Sequence[Matched], after: Sequence[Matched]) -> Change | None:
    """The widest gap has narrowed only if every gap is now under the widest that there was."""
    old, new = (max(run, key=lambda values: np.ptp(values.means)) for run in (before, after))
    own = _change(old, new)
    rises = [change for one in after if (change := _change(old, one))]
    falls = [change for one in before if (change := _change(one, new))]
    if own is None:
        return None
    low, high = min(one.low for one in falls), max(one.high for one in rises)
    p = max(one.p for one in (rises if own.value < 0 else falls))
    return Change(own.value, low, high, p)


def _change(before: Matched, after: Matched) -> Change | None:
    pair = numeric.aligned(before, after)
    return pair and Change(*extremes.gap_change(*pair), extremes.gap_change_p(*pair))
