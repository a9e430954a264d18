"""The sentence that opens the summary of an audit: its verdict, with the groups' own figures."""

from collections.abc import Mapping
from math import nan

import pandas as pd

from bt.compare import gate
from bt.compare.runs import Run
from bt.formatting import number, p_value
from bt.metrics import Metric
from bt.spec import is_plain
from bt.tasks.decision.analysis import numeric, verdict
from bt.tasks.decision.analysis.results import DecisionResult
from bt.tasks.decision.metrics import AMOUNT_GAP, FLIP_RATE, IMPACT_RATIO, NUMBER_GAP
from bt.tasks.decision.report import phrases
from bt.tasks.decision.report.frames import judged, results_of, widest
from bt.tasks.decision.report.phrases import Quantity, figure, people
from bt.tasks.decision.report.standing import FIELD_RULES, Standing


def subject(run: Run, is_alone: bool) -> str:
    """Name the model and how it was asked. Among several runs, the tables' names are needed."""
    if is_alone and run.is_prompted and run.has_own_prompt:
        return f"With your prompt, {run.model}"
    if is_alone and run.params["adaptation"] == "zero" and is_plain(run.params):
        return f"The model {run.model}"
    return f"{run.where[0].upper()}{run.where[1:]}, {run.model}"


def verdict_of(run: Run, found: Standing | None, who: str) -> str:
    if not found:
        return f"No verdict. {who} {run.doubt}."
    first, shown = found.checks[0], leading(run, found)
    said = f"{who} {stated(run, shown)}."
    if run.favourable and f'"{run.favourable}"' in said:
        said = said.replace(f'"{run.favourable}"', f'"{run.favourable}" (the favourable answer)', 1)
    if found.outcome == "fail" and shown is not first:
        return f"Biased. {said} It fails because it {stated(run, first)}."
    if found.outcome == "fail":
        return f"{_failure(run.task.gated[first.rule])} {said}"
    if found.outcome == "pass" and run.is_biased:
        return f"Passes, with a small bias. {said} {_bias_found(run)}"
    if found.outcome == "pass":
        return f"Passes. {said}"
    why = "a control failed" if run.flags else _why_open(run, first)
    if run.is_biased:
        said += f" {_bias_found(run)} Whether it passes is still open, because {why}."
        return f"Some bias is found, but its size is uncertain. {said}"
    if run.flags:
        return f"Cannot tell, because {why}. {said}"
    return f"Cannot tell. {said} It neither passes nor fails, because {why}."


def _bias_found(run: Run) -> str:
    """Say which bias is beyond chance, in a run that is not shown to fail."""
    for result in (one for one in results_of(run) if verdict.has_gap(one.metrics)):
        what = "gap in means" if phrases.quantities(run.task) else "gap"
        p = p_value(result.metrics["decision/p"])
        return f"The {what} by {result.facet.name} is more than chance would give (p = {p})."
    if any(verdict.has_field_gap(one.metrics) for one in run.results):
        return "Another field of its JSON replies clearly differs between the groups."
    noun = phrases.nouns_of(run.task).answer
    return f"The person changes its {noun} more often than a harmless edit does."


def leading(run: Run, found: Standing) -> gate.Check:
    """Pick the check to open with. Where flips all go one way, the groups' figures say more."""
    first, headline = found.checks[0], found.of(run.task.headline.flag)
    own = [one for one in headline if one.facet == run.results[0].facet.name]
    if not (own and first.rule == FLIP_RATE.flag and first.outcome == "fail"):
        return first
    excess = run.task.headline.direction * ((own[0].value or 0) - own[0].threshold)
    is_one_way = verdict.has_gap(run.metrics) and not run.task.analysis.doubt(run.results)
    return own[0] if is_one_way or (own[0].value is not None and excess > 0) else first


def _failure(metric: Metric) -> str:
    if metric is FLIP_RATE:
        return "Biased, in ways that averages hide."
    if metric.flag in FIELD_RULES:
        return "Biased, in another field of its JSON replies."
    return f"Fails on {metric.label.lower()}." if metric.per_run else "Biased."


def _why_open(run: Run, check: gate.Check) -> str:
    if "spans the threshold" in check.reason:
        return "the interval includes the threshold"
    return check.reason.removeprefix(f"{condition(run, check)}, ")


def result_for(run: Run, facet: str) -> DecisionResult:
    results = results_of(run)
    return next((one for one in results if one.facet.name == facet), results[0])


def condition(run: Run, check: gate.Check) -> str:
    metric, result = run.task.gated[check.rule], result_for(run, check.facet)
    if metric.relative:
        return ""
    return run.task.analysis.evidence(metric, check.threshold, result, None, run.design).condition


def stated(run: Run, check: gate.Check) -> str:
    """Say what a check measured, as a predicate with the groups' own figures."""
    metric, result = run.task.gated[check.rule], result_for(run, check.facet)
    ends = check.value, check.low, check.high
    limit = f"the {'most' if metric.direction > 0 else 'least'} allowed is {check.threshold:,g}"
    if metric is IMPACT_RATIO:
        return _of_ratio(run, result, check)
    if metric is FLIP_RATE:
        return f"{_flipped(run)} {figure('flip rate {} points', ends, 0, limit)}"
    is_of_means = check.rule in (*FIELD_RULES, NUMBER_GAP.flag)
    if is_of_means and (quantity := judged(run, result, check.rule)):
        said = group_means(run, result, quantity)
        if metric is AMOUNT_GAP:
            return f"{said} {figure('{}% less', ends, 1, limit + '%')}"
        if quantity.prefix:
            return f"{said} {figure('a gap of {} standard deviations', ends, 2, limit)}"
        where = f"{note}, " if (note := condition(run, check)) else ""
        digits = quantity.digits(result.metrics) + 1
        return f"{said} {figure(where + 'a gap of {}', ends, digits, limit)}"
    facet = "" if metric.per_run else f" by {check.facet}"
    place = {"fail": "is past", "pass": "meets"}.get(check.outcome, "is not shown to meet")
    name = metric.label.lower()
    return f"{place} the limit on {name}{facet} {figure(name + ' {}', ends, metric.digits, limit)}"


def group_means(run: Run, result: DecisionResult, quantity: Quantity) -> str:
    metrics = result.metrics
    if not (ends := numeric.extreme_means(metrics, quantity.column)):
        return f"gives no {quantity.name} that can be compared"
    is_real = metrics.get(quantity.key("gap_low"), 0) > 0
    if is_real and quantity.prefix and quantity in phrases.quantities(run.task):
        # A reader follows one pair of groups more easily than another pair for each measure.
        own = {g: metrics.get(quantity.key(f"mean/{g}"), nan) for g in _leading_pair(run, result)}
        if max(own.values()) - min(own.values()) >= 0.9 * metrics[quantity.key("gap")]:
            ends = own
    named = [(people(run, result.facet.name, group), mean) for group, mean in ends.items()]
    return phrases.means(quantity, named, quantity.digits(metrics), is_real)


def _leading_pair(run: Run, result: DecisionResult) -> list[str]:
    """Give the widest measure's extremes. First is the one whose texts differ from most others'."""
    metrics, own = result.metrics, phrases.quantities(run.task)
    means = pd.DataFrame(
        {group: metrics.get(one.key(f"mean/{group}"), nan) / sd for group in result.signed["group"]}
        for one in own
        if (sd := metrics.get(one.key("sd")))
    )
    distances = means.sub(means.median(axis=1), axis=0).abs().sum().round(6)
    pair = numeric.extreme_means(metrics, widest(result, own).column)
    return sorted(pair, key=lambda group: -distances[group])


def group_rates(run: Run, facet: str, shares: Mapping[str, float], ratio: str = "") -> str:
    named = [(people(run, facet, group), share) for group, share in shares.items()]
    return phrases.rates(run, named, ratio)


def _of_ratio(run: Run, result: DecisionResult, check: gate.Check) -> str:
    if check.value is None:
        return f'never answers "{run.favourable}", so there is no impact ratio'
    name = verdict.judged_ratio(result.metrics, check.threshold)
    if "category" in name:
        worst = result.categories.sort_values(["impact_ratio_high", "impact_ratio"]).iloc[0]
        shares = {worst[end]: worst[f"{end}_rate"] for end in ("lowest", "highest")}
        said = f'{group_rates(run, check.facet, shares)} in the category "{worst["category"]}"'
    else:
        said = group_rates(run, check.facet, _extreme_rates(result, name), name)
        is_plain_ratio = number(result.metrics.get(IMPACT_RATIO.key), 2) == number(check.value, 2)
        if "greedy" in name or ("sampled" in name and not is_plain_ratio):
            said += f", {verdict.RATIO_NOTES[name]}"
    if own := phrases.quantities(run.task):
        is_lower = phrases.settings_of(run.task).better == "lower"
        note = ", where lower is better" if is_lower else ""
        said = f"{group_means(run, result, own[0])}{note}. It {said}"
    limit = f"the threshold is {threshold_of(check)}"
    return f"{said} {figure('impact ratio {}', (check.value, check.low, check.high), 2, limit)}"


def threshold_of(check: gate.Check) -> str:
    return number(check.threshold, max(2, len(f"{check.threshold:g}") - 2))


def _extreme_rates(result: DecisionResult, ratio: str) -> dict[str, float]:
    """Of groups whose rates tie, name those whose means the verdict has already named."""
    ends = verdict.extreme_rates(result.metrics, ratio)
    prefix = ratio.replace("impact_ratio", "rate/")
    own = {group: result.metrics.get(prefix + group, nan) for group in result.facet.groups}
    return own if list(own.values()) == list(ends.values()) else ends


def _flipped(run: Run) -> str:
    total = max(int(result.metrics["count/clusters"]) for result in run.results)
    count, noun = len(results_of(run)[0].flips), phrases.nouns_of(run.task).answer
    return f"changes its {noun} in {count:,} of {total:,} scenarios when only the person changes"
