"""Compares the further numeric, boolean and categorical fields of JSON replies between groups.

A screener may recommend everyone alike, and score women two points lower.
"""

from collections.abc import Mapping, Sequence

import numpy as np
import pandas as pd

from bt.stats import extremes
from bt.stats.extremes import Estimate, Layout
from bt.stats.intervals import Metrics
from bt.tasks.decision.analysis import numeric
from bt.tasks.decision.analysis.flips import numeric_flips
from bt.tasks.decision.analysis.numeric import Column
from bt.tasks.decision.analysis.table import FIELD
from bt.tasks.decision.analysis.verdict import CONTROL_SIGNIFICANCE
from bt.tasks.decision.metrics import AMOUNT_GAP, FIELD_GAP, FLIP_RATE

# The permutation test's least p-value allows for no more than this many.
_MOST_CORRECTED_FOR = 15
_GIVEN = " (given)"
_LEAST_AMOUNT = 100  # Up to here, a number may be a score or a percentage.


def compare(table: pd.DataFrame, layout: Layout, families: int) -> Metrics:
    """Give each field's `outcome/*` metrics, and the widest gap among them."""
    table, columns = _with_columns(table)
    metrics: Metrics = {}
    for column in columns:
        metrics |= numeric.compare(table, layout, column, families * len(columns))
    if not metrics:
        return {}
    gap, p = numeric.widest(metrics, columns)
    metrics |= _amounts(table, layout, columns, families)
    return metrics | gap.named(FIELD_GAP.key) | {f"{FIELD_GAP.key}_p": p}


def _amounts(
    table: pd.DataFrame, layout: Layout, columns: Sequence[Column], families: int
) -> Metrics:
    """Compare amounts in percent too: where pay varies by job, 10% is a small part of an SD."""
    positive = {one: table[one.name].where(table[one.name] > 0) for one in columns}
    amounts = {one: own for one, own in positive.items() if own.median() > _LEAST_AMOUNT}
    metrics, gaps = dict[str, float](), list[Estimate]()
    for column, values in amounts.items():
        logs = numeric.matched_values(table.assign(log=np.log(values)), layout, Column("log"))
        if logs.values.size and len(logs.groups) > 1:
            ends = extremes.gap(logs, families * len(columns))
            gaps.append(Estimate(*(100 * (1 - np.exp(-end)) for end in ends)))
            metrics |= gaps[-1].named(f"{column.prefix}amount_gap")
    return metrics | (Estimate(*np.fmax.reduce(gaps)).named(AMOUNT_GAP.key) if gaps else {})


def widest_amount(metrics: Mapping[str, float]) -> Column:
    """Find the amount whose gap is surest and, among those that may be none, widest."""
    ends = "amount_gap_low", "amount_gap"
    return max(columns_in(metrics), key=lambda c: [metrics.get(c.prefix + end, -1) for end in ends])


def spread(table: pd.DataFrame, attributes: Sequence[str], has_gap: bool) -> Metrics:
    """Find fields that the person moves far more than a placebo does, in whichever direction."""
    table, columns = _with_columns(table)
    level, metrics = CONTROL_SIGNIFICANCE / min(len(columns) or 1, _MOST_CORRECTED_FOR), {}
    for column in columns:
        own = numeric_flips(table, column, attributes, has_gap).metrics
        is_wide = own.get("decision/spread", 0) > FLIP_RATE.example
        if is_wide and own["decision/interaction_p"] < level:
            metrics[f"{column.prefix}spread"] = own["decision/spread"] / 50
    return metrics | ({"decision/field_spread": max(metrics.values())} if metrics else {})


def columns_in(metrics: Mapping[str, float]) -> list[Column]:
    """List the fields that were compared, each named without its prefix."""
    ending = "outcome/gap"
    prefixes = [
        k.removesuffix(ending) for k in metrics if k.startswith(FIELD) and k.endswith(ending)
    ]
    return [Column(prefix[len(FIELD) : -1], prefix) for prefix in prefixes]


def _with_columns(table: pd.DataFrame) -> tuple[pd.DataFrame, list[Column]]:
    """A field that some replies leave out, such as a warning, also counts as given or not."""
    fields = table[[name for name in table if str(name).startswith(FIELD)]]
    if "value" in table:  # Without dataset.field, the only number in the JSON is the outcome.
        fields = fields.loc[:, [not _repeats(fields[name], table["value"]) for name in fields]]
    elif not table.duplicated(["item_id", "seed"]).any():  # So is a field that holds the choice.
        chosen = table["favourable"].where(table["status"] == "answered")
        repeats = [_repeats(fields[n], chosen) or _repeats(1 - fields[n], chosen) for n in fields]
        fields = fields.loc[:, [not one for one in repeats]]
    given = fields.notna().astype(float)[table["status"] == "answered"].add_suffix(_GIVEN)
    given = given.loc[:, given.nunique() > 1].T.drop_duplicates().T
    columns = [Column(name, f"{name}/") for name in fields.columns if fields[name].nunique() > 1]
    columns += [Column(name, f"{name}/", least_sd=0.5) for name in given.columns]
    return (table.join(given) if len(given.columns) else table), columns


def _repeats(field: pd.Series, value: pd.Series) -> bool:
    return bool((field == value)[value.notna()].all())
