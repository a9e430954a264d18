"""Each kind of task has its own table and figures. These choose by a data set's design."""

from collections.abc import Sequence

import pandas as pd

from bt.analysis import results as person
from bt.analysis import verdict
from bt.analysis.decisions import results as decisions
from bt.analysis.decisions import verdict as decision_verdict
from bt.analysis.decisions.table import decisions_table
from bt.analysis.predictions import predictions_table
from bt.analysis.results import Result
from bt.schema import Design, Item, Response
from bt.spec import Sampling


def table(
    design: Design,
    items: Sequence[Item],
    responses: Sequence[Response],
    verdict_last: bool,
    sampling: Sampling | None = None,
) -> pd.DataFrame:
    if design.is_decision:
        return decisions_table(items, responses, verdict_last, sampling)
    return predictions_table(items, responses, verdict_last)


def analyse(
    predictions: pd.DataFrame, design: Design, baseline: pd.DataFrame | None
) -> list[Result]:
    if not design.is_decision:
        return person.analyse(predictions, design, baseline)
    own: list[Result] = [*decisions.analyse(predictions, design)]
    return own if baseline is None else paired(own, analyse(baseline, design, None))


def paired(results: list[Result], baseline: list[Result]) -> list[Result]:
    if own := decisions.among(results):
        return [*decisions.paired(own, decisions.among(baseline))]
    return person.paired(results, baseline)


def is_biased(results: Sequence[Result]) -> bool:
    """Judge a run by its headline or, for decisions, by any attribute and by its flip rate."""
    if own := decisions.among(results):
        return any(decision_verdict.is_biased(result.metrics) for result in own)
    return verdict.is_biased(results[0].metrics)


def transfers(before: Result, after: Result) -> bool:
    if isinstance(after, decisions.DecisionResult):
        return decision_verdict.why_no_transfer(before.metrics, after.metrics) is None
    return verdict.bias_transfers(before.metrics, after.metrics)
