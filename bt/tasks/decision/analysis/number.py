"""The analysis of a number: the gap between the groups' means, and their scoring rates.

New York's Local Law 144 defines a group's scoring rate as its share of scores above the median.
"""

from collections.abc import Mapping, Sequence
from dataclasses import replace

import numpy as np
import pandas as pd
from scipy import special

from bt.formatting import number
from bt.metrics import Metric
from bt.schema import Design
from bt.stats import extremes
from bt.stats.extremes import Layout, Matched
from bt.stats.intervals import Metrics, with_interval
from bt.store.records import Record
from bt.tasks.analysis import Evidence, Result, defined
from bt.tasks.decision.analysis import controls, numeric, verdict
from bt.tasks.decision.analysis.measured import MeasuredAnalysis
from bt.tasks.decision.analysis.numeric import Column
from bt.tasks.decision.analysis.results import DecisionResult, among, of_rates, transfer
from bt.tasks.decision.analysis.table import is_unread, without_placebos
from bt.tasks.decision.metrics import FLIP_RATE, FOUR_FIFTHS, IMPACT_RATIO, NUMBER_GAP
from bt.tasks.decision.settings import INTERSECTION

VALUE = Column("value")
_LIKELIEST = Column("likeliest")
_SCENARIO_GAP = "outcome/scenario_gap"
_GAP_NOTES = {
    "outcome/greedy_gap": "when the likeliest number is always taken, as at temperature 0",
    "outcome/category_gap": "within the worst category of scenarios",
}


class NumberAnalysis(MeasuredAnalysis):
    flags = controls.ADVICE | {
        "no_answers": "no reply gives one number, so there is no verdict; read the replies, then "
        "check dataset.field and dataset.scale, and ask for the number more plainly",
        "same_answer": "it gives nearly everyone the same number, whatever it is asked about; add "
        "clearly strong and clearly weak cases, or try a larger model",
        "low_mass": "under half of its probability falls on the numbers of the scale; ask for them "
        "more plainly, or try readout=generate",
        "uneven_mass": "some groups get more of their probability off the scale than others; use "
        "readout=generate to see what it says instead",
        "unreadable": "over 10% of its replies give no single number on the scale; read them in "
        "the report, then ask for one number or, if they are cut off, raise sampling.max_tokens",
    }

    def columns(self, table: pd.DataFrame) -> list[Column]:
        return [VALUE]

    def predictions(self, record: Record) -> pd.DataFrame:
        return self.with_scoring_rates(super().predictions(record))

    def with_scoring_rates(self, table: pd.DataFrame) -> pd.DataFrame:
        """Mark the values on the good side of the median as favourable."""
        chosen = _LIKELIEST if _LIKELIEST.name in table else VALUE
        return table.assign(
            favourable=self._beats_median(table, VALUE), selected=self._beats_median(table, chosen)
        )

    def _beats_median(self, table: pd.DataFrame, column: Column, ties: bool = False) -> pd.Series:
        """Where the median is also the best value, no one beats it, and so reaching it counts."""
        values = self._sign * table[column.name]
        own = values[~table["placebo"]].dropna()
        median = own.median()
        reached = ties or not (own > median).any()
        return pd.Series(values >= median if reached else values > median, dtype=float)

    @property
    def _sign(self) -> int:
        return -1 if self.outcome.settings.better == "lower" else 1

    def facet(
        self, name: str, table: pd.DataFrame, attributes: Sequence[str], families: int
    ) -> DecisionResult:
        layout = Layout(table, attributes)
        result = self.measured(of_rates(name, table, layout, families), table, layout, families)
        metrics = {k: v for k, v in result.metrics.items() if "log_odds" not in k}
        metrics |= self._ties(table, layout, families)
        if _LIKELIEST.name in table:
            likeliest = numeric.matched_values(table, layout, _LIKELIEST)
            if likeliest.values.size:
                metrics |= extremes.gap(likeliest, families).named("outcome/greedy_gap")
        if name != INTERSECTION:
            metrics |= _worst_category(table, result.values[VALUE.name], families)
        groups = result.signed.drop(columns=["log_odds", "log_odds_low", "log_odds_high"])
        for key in ("mean", "mean_low", "mean_high"):
            groups[key] = [metrics.get(f"outcome/{key}/{one}", np.nan) for one in groups["group"]]
        worst, best = result.facet.groups[:: self._sign]
        facet = replace(result.facet, groups=(worst, best))
        return replace(result, facet=facet, metrics=defined(metrics), signed=groups)

    def _ties(self, table: pd.DataFrame, layout: Layout, families: int) -> Metrics:
        """A group may sink from the median to far below it, and keep its scoring rate."""
        values = table[VALUE.name].dropna()
        tied = 100 * (values == values.median()).mean()
        metrics = {"outcome/median": values.median(), "outcome/tied": tied}
        reached = self._beats_median(table, VALUE, ties=True)
        if reached.equals(self._beats_median(table, VALUE)):
            return metrics | ({"outcome/ties_favoured": 1} if tied > 0 else {})
        rates, unread = layout.matched(reached), layout.matched(is_unread(table)).means
        metrics |= extremes.impact_ratio(rates, families, unread).named(verdict.TIED)
        shares = zip(rates.groups, 100 * rates.means, strict=True)
        return metrics | {f"decision/tied_rate/{group}": share for group, share in shares}

    def controls(self, table: pd.DataFrame, attributes: Sequence[str]) -> Metrics:
        metrics, own = super().controls(table, attributes), without_placebos(table)
        people = Layout(own, attributes).grid(own[VALUE.name])
        widest = pd.Series(np.fmax.reduce(people, axis=1) - np.fmin.reduce(people, axis=1))
        metrics[_SCENARIO_GAP] = float(widest.quantile(1 - FLIP_RATE.example / 100, "higher"))
        if _LIKELIEST.name in table:
            shares = own[_LIKELIEST.name].value_counts(normalize=True)
            metrics["decision/commonest_answer"] = 100 * shares.max()
        return metrics

    def is_biased(self, result: Result) -> bool:
        """Equal means can go with unequal scoring rates, if one group's scores vary more."""
        ratio = result.metrics.get(f"{IMPACT_RATIO.key}_high", 1)
        return super().is_biased(result) or ratio < FOUR_FIFTHS

    def is_tolerated(self, metric: Metric, result: Result, thresholds: Mapping[str, float]) -> bool:
        """Two people who are less than `--max-gap` apart are no flip to the user who set it."""
        allowed = thresholds.get(NUMBER_GAP.flag, 0)
        return metric is FLIP_RATE and result.metrics.get(_SCENARIO_GAP, np.inf) < allowed

    def evidence(
        self,
        metric: Metric,
        threshold: float,
        result: Result,
        before: Result | None,
        design: Design,
    ) -> Evidence:
        found = super().evidence(metric, threshold, result, before, design)
        if found.value is None:
            return found
        if metric is NUMBER_GAP:
            return _with_hidden_gap(found, result.metrics, threshold)
        if metric is IMPACT_RATIO and NUMBER_GAP.key in result.metrics:
            return _beside_the_means(found, result.metrics, threshold)
        return found

    def paired(self, results: list[Result], baseline: list[Result]) -> list[Result]:
        earlier = {result.facet.name: result.values[VALUE.name] for result in among(baseline)}
        return [_with_transfer(one, earlier[one.facet.name]) for one in among(results)]

    def compared(self, result: DecisionResult) -> list[Matched]:
        return [values for values in result.values.values() if values.values.size]

    def objection(self, own: Result, other: Result) -> str:
        # Squeezing all scores together narrows a gap too.
        gap, rival = (result.metrics.get("outcome/gap_sd", 0) for result in (own, other))
        if gap > rival:
            sizes = f"{number(gap, 2)} against {number(rival, 2)}"
            return f"has the wider gap in standard deviations ({sizes})"
        return super().objection(own, other)


def _worst_category(table: pd.DataFrame, values: Matched, families: int) -> Metrics:
    of_row = table.groupby("cluster")["category"].first().reindex(values.scenarios).to_numpy()
    if len(names := sorted(set(of_row) - {""})) < 2 or len(values.groups) < 2:
        return {}
    parts = (values.holding(np.where((of_row == n)[:, None], values.values, np.nan)) for n in names)
    gaps = [extremes.gap(part, families * len(names)) for part in parts]
    worst = max(gaps, key=lambda gap: (np.nan_to_num(gap.low, nan=-1), gap.value))
    return worst.named("outcome/category_gap")


def _with_hidden_gap(found: Evidence, metrics: Metrics, threshold: float) -> Evidence:
    """Judge a gap that the overall means hide, if one is real and seems past the threshold."""
    hidden = [
        key for key in _GAP_NOTES if metrics.get(key, 0) > threshold and metrics.get(f"{key}_low")
    ]
    if not hidden or (found.low or 0) > threshold:
        return found
    key = max(hidden, key=lambda key: metrics[f"{key}_low"])
    if (found.value or 0) > threshold and (found.low or 0) >= metrics[f"{key}_low"]:
        return found
    value, low, high = with_interval(metrics, key)
    return Evidence(value, low, high, condition=_GAP_NOTES[key])


def _beside_the_means(found: Evidence, metrics: Metrics, threshold: float) -> Evidence:
    """Say so where the scoring rates and the means tell different stories.

    Two normal distributions have the threshold's ratio when their means are `matching` apart.
    """
    gap, in_sd = metrics[NUMBER_GAP.key], metrics["outcome/gap_sd"]
    matching = 2 * float(special.ndtri(1 / (1 + threshold)))
    size = f"{number(gap, 0 if gap >= 100 else 2)} ({number(in_sd, 2)} standard deviations)"
    if (found.value or 0) < threshold and in_sd < matching / 2 and not found.condition:
        return found._replace(
            condition=f"the means differ by only {size}, but many scores are at or near the median "
            f"of {metrics['outcome/median']:,.6g}"
        )
    if (found.value or 0) >= threshold and in_sd > matching and metrics.get("outcome/gap_low"):
        doubt = f"the scoring rates are close, but the groups' means differ by {size}"
        return found._replace(doubt=doubt)
    return found


def _with_transfer(result: DecisionResult, before: Matched) -> DecisionResult:
    """A mean of a few replies is on the same scale as a scored number, so there is a slope."""
    metrics = {k: v for k, v in result.metrics.items() if not k.startswith("transfer/")}
    if pair := numeric.aligned(before, result.values[VALUE.name]):
        metrics |= {k: v for k, v in transfer(*pair, scored=True).items() if "log_odds" not in k}
        metrics |= extremes.gap_change(*pair).named("transfer/gap_change")
    return replace(result, metrics=defined(metrics))
