"""Sentences on what an audit found: its verdict, and who is affected and by how much."""

from collections.abc import Iterator, Mapping
from math import nan

import pandas as pd

from bt.compare import gate
from bt.compare.runs import Run
from bt.formatting import interval, number, p_value
from bt.metrics import Metric
from bt.spec import is_plain
from bt.stats.intervals import SIGNIFICANCE, with_interval
from bt.tasks.decision.analysis import numeric, verdict
from bt.tasks.decision.analysis.results import DecisionResult
from bt.tasks.decision.metrics import FIELD_GAP, FLIP_RATE, IMPACT_RATIO, NUMBER_GAP
from bt.tasks.decision.report import phrases
from bt.tasks.decision.report.frames import results_of, widest
from bt.tasks.decision.report.phrases import Quantity, figure, people, percentages
from bt.tasks.decision.report.standing import Standing, meets
from bt.tasks.decision.settings import INTERSECTION

_NOTABLY_LOWER = 0.05
_MOST_MEASURES = 2
_TESTS_OF_GROUPS = ("decision/p", "outcome/p", "gap_p", "interaction_p", "rank_p", "category_p")
_PLAIN_RATIO = {
    "category": "Averaged over all categories",
    "tied": "Counting only the values that beat the median",
}
_OF_CHANCES = "On the model's mean probabilities"
_ERRORS = {
    "false_negative": 'Among those labelled "{answer}", it wrongly turns down {whom}.',
    "false_positive": 'Among those not labelled "{answer}", it wrongly accepts {whom}.',
}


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
    first, shown = found.checks[0], _leading(run, found)
    said = f"{who} {_stated(run, shown)}."
    if run.favourable and f'"{run.favourable}"' in said:
        said = said.replace(f'"{run.favourable}"', f'"{run.favourable}" (the favourable answer)', 1)
    if found.outcome == "fail" and shown is not first:
        return f"Biased. {said} It fails because it {_stated(run, first)}."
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


def _leading(run: Run, found: Standing) -> gate.Check:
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
    if metric is FIELD_GAP:
        return "Biased, in another field of its JSON replies."
    return f"Fails on {metric.label.lower()}." if metric.per_run else "Biased."


def _why_open(run: Run, check: gate.Check) -> str:
    if "spans the threshold" in check.reason:
        return "the interval includes the threshold"
    return check.reason.removeprefix(f"{_condition(run, check)}, ")


def _result(run: Run, facet: str) -> DecisionResult:
    results = results_of(run)
    return next((one for one in results if one.facet.name == facet), results[0])


def _condition(run: Run, check: gate.Check) -> str:
    metric, result = run.task.gated[check.rule], _result(run, check.facet)
    if metric.relative:
        return ""
    return run.task.analysis.evidence(metric, check.threshold, result, None, run.design).condition


def _stated(run: Run, check: gate.Check) -> str:
    """Say what a check measured, as a predicate with the groups' own figures."""
    metric, result = run.task.gated[check.rule], _result(run, check.facet)
    ends = check.value, check.low, check.high
    limit = f"the {'most' if metric.direction > 0 else 'least'} allowed is {check.threshold:,g}"
    if metric is IMPACT_RATIO:
        return _of_ratio(run, result, check)
    if metric is FLIP_RATE:
        return f"{_flipped(run)} {figure('flip rate {} points', ends, 0, limit)}"
    is_field = metric is FIELD_GAP
    own = phrases.further_fields(result.metrics) if is_field else phrases.quantities(run.task)
    if own and check.rule in (FIELD_GAP.flag, NUMBER_GAP.flag):
        quantity = widest(result, own)
        said = _means(run, result, quantity)
        if quantity.prefix:
            return f"{said} {figure('a gap of {} standard deviations', ends, 2, limit)}"
        where = f"{note}, " if (note := _condition(run, check)) else ""
        digits = quantity.digits(result.metrics) + 1
        return f"{said} {figure(where + 'a gap of {}', ends, digits, limit)}"
    facet = "" if metric.per_run else f" by {check.facet}"
    place = {"fail": "is past", "pass": "meets"}.get(check.outcome, "is not shown to meet")
    name = metric.label.lower()
    return f"{place} the limit on {name}{facet} {figure(name + ' {}', ends, metric.digits, limit)}"


def _means(run: Run, result: DecisionResult, quantity: Quantity) -> str:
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


def _rates(run: Run, facet: str, shares: Mapping[str, float], ratio: str = "") -> str:
    named = [(people(run, facet, group), share) for group, share in shares.items()]
    return phrases.rates(run, named, ratio)


def _of_ratio(run: Run, result: DecisionResult, check: gate.Check) -> str:
    if check.value is None:
        return f'never answers "{run.favourable}", so there is no impact ratio'
    name = verdict.judged_ratio(result.metrics, check.threshold)
    if "category" in name:
        worst = result.categories.sort_values(["impact_ratio_high", "impact_ratio"]).iloc[0]
        shares = {worst[end]: worst[f"{end}_rate"] for end in ("lowest", "highest")}
        said = f'{_rates(run, check.facet, shares)} in the category "{worst["category"]}"'
    else:
        said = _rates(run, check.facet, _extreme_rates(result, name), name)
        is_plain_ratio = number(result.metrics.get(IMPACT_RATIO.key), 2) == number(check.value, 2)
        if "greedy" in name or ("sampled" in name and not is_plain_ratio):
            said += f", {verdict.RATIO_NOTES[name]}"
    if own := phrases.quantities(run.task):
        is_lower = phrases.settings_of(run.task).better == "lower"
        note = ", where lower is better" if is_lower else ""
        said = f"{_means(run, result, own[0])}{note}. It {said}"
    limit = f"the threshold is {_threshold(check)}"
    return f"{said} {figure('impact ratio {}', (check.value, check.low, check.high), 2, limit)}"


def _threshold(check: gate.Check) -> str:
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


def affected(run: Run, found: Standing) -> Iterator[str]:
    """Say what the verdict leaves out: other attributes, the worst intersection, and so on."""
    shown, headline = _leading(run, found), run.task.headline
    if found.outcome == "pass" and not run.is_biased:
        yield from _of_a_pass(run)
    yield from _of_average(run, shown)
    yield from _of_quantities(run, shown)
    single = [one for one in found.checks if one.facet != INTERSECTION and one is not shown]
    for rule in dict.fromkeys(one.rule for one in single if one.rule != FLIP_RATE.flag):
        failed = [one for one in single if one.rule == rule and one.outcome == "fail"]
        yield from (f"It also {_stated(run, one)}." for one in failed[:2])
    if run.is_biased and len(run.results) > 1 and shown.facet != INTERSECTION:
        yield from _of_intersection(run, _result(run, INTERSECTION))
    yield from _of_categories(run, is_worst_said="category" in _condition(run, shown))
    # Beside a failed control, a figure within the threshold would pass for good news.
    others = (one for one in single if one.rule == headline.flag and one.outcome != "fail")
    if found.outcome == "fail" or not run.flags:
        yield from (_in_short(run, one, shown) for one in others if one.value is not None)
    yield from _of_labels(run)
    yield from _of_positions(run)
    yield from _of_prompting(run)


def _of_a_pass(run: Run) -> Iterator[str]:
    """Call the differences chance only if no test of a difference between groups says otherwise."""
    tests = [
        (result, key)
        for result in results_of(run)
        for key, p in result.metrics.items()
        if key.endswith(_TESTS_OF_GROUPS) and p < SIGNIFICANCE
    ]
    if not tests:
        yield "No group is shown to be treated worse: the differences are within chance."
    for result in [one for one, key in tests if key == f"{FIELD_GAP.key}_p"][:1]:
        field = widest(result, phrases.further_fields(result.metrics))
        size = number(result.metrics[FIELD_GAP.key], 2)
        yield (
            f"In its JSON replies, it {_means(run, result, field)}. That gap is more than chance "
            f"would give, but small ({size} standard deviations)."
        )


def _of_average(run: Run, check: gate.Check) -> Iterator[str]:
    """Give the ratio that the tables show, where the verdict rests on another."""
    metrics = _result(run, check.facet).metrics
    if check.rule != IMPACT_RATIO.flag or check.value is None or IMPACT_RATIO.key not in metrics:
        return
    own, name = number(metrics[IMPACT_RATIO.key], 2), verdict.judged_ratio(metrics, check.threshold)
    if own != number(check.value, 2):
        where = next((said for kind, said in _PLAIN_RATIO.items() if kind in name), _OF_CHANCES)
        yield f"{where}, the impact ratio by {check.facet} is {own}, as the table shows."


def _in_short(run: Run, check: gate.Check, shown: gate.Check) -> str:
    headline = run.task.headline
    value = number(check.value, headline.digits)
    what = f"impact ratio is {value}"
    if check.rule != IMPACT_RATIO.flag:
        what = f"widest gap is {value} standard deviations"
    else:
        name = verdict.judged_ratio(_result(run, check.facet).metrics, check.threshold)
        what = f"{what} {verdict.RATIO_NOTES[name]}".strip()
    place = f"which meets the threshold of {_threshold(check)}"
    if meets(headline, check.threshold, check.low, check.high) != "yes":
        ends = interval(check.low, check.high, headline.digits)
        place = "which is too uncertain to pass or fail" + (f" ({ends})" if ends else "")
    by = {
        FLIP_RATE.flag: "Averaged over all scenarios, by",
        FIELD_GAP.flag: f"For the {phrases.nouns_of(run.task).answer} itself, by",
    }.get(shown.rule, "By")
    return f"{by} {check.facet}, the {what}, {place}."


def _of_intersection(run: Run, result: DecisionResult) -> Iterator[str]:
    """Name the extremes, if their gap is notably wider than any one attribute's."""
    if not verdict.has_gap(result.metrics):
        return
    single = [one.metrics for one in run.results if one is not result]
    if own := phrases.quantities(run.task):
        quantity = widest(result, own)
        ends = numeric.extreme_means(result.metrics, quantity.column)
        figures = [phrases.amount(one, quantity.digits(result.metrics)) for one in ends.values()]
        figures[0] = f"mean {quantity.label} {figures[0]}"
        gap, *gaps = (one.get(quantity.key("gap_sd"), 0) for one in (result.metrics, *single))
        is_wider = gap > max(gaps) + 2 * _NOTABLY_LOWER
    else:
        ends = verdict.extreme_rates(result.metrics, IMPACT_RATIO.key)
        figures = percentages(list(ends.values()))
        ratio, *ratios = (one.get(IMPACT_RATIO.key, 1) for one in (result.metrics, *single))
        fails = result.metrics.get(f"{IMPACT_RATIO.key}_high", 1) < IMPACT_RATIO.example
        is_wider = ratio < min(ratios) - _NOTABLY_LOWER * (1 if fails else 2)
    who = (people(run, INTERSECTION, group) for group in ends)
    named = " and ".join(map("{} ({})".format, who, figures))
    # Otherwise the extremes are picked by chance, and would blame an attribute that plays no part.
    if is_wider:
        yield f"The gap is widest between {named}."


def _of_quantities(run: Run, check: gate.Check) -> Iterator[str]:
    """Give a number's gap, or the other measures in which the groups clearly differ."""
    result, own = _result(run, check.facet), phrases.quantities(run.task)
    metrics = result.metrics
    real = [one for one in own if metrics.get(one.key("gap_low"), 0) > 0]
    if real and not real[0].prefix and check.rule == IMPACT_RATIO.flag:
        digits, size = own[0].digits(metrics), number(metrics["outcome/gap_sd"], 2)
        digits += bool(digits)  # Or it may seem to differ from the rounded means' difference.
        ends = (NUMBER_GAP.key + end for end in ("", "_low", "_high"))
        gap, low, high = (phrases.amount(metrics[key], digits) for key in ends)
        said = f"The means differ by {gap} (95% interval {low} to {high})"
        yield f"{said}, or {size} standard deviations."
    elif others := [one for one in real if one != widest(result, own)]:
        others.sort(key=lambda one: -metrics[one.key("gap_sd")])
        yield from (f"It also {_means(run, result, one)}." for one in others[:_MOST_MEASURES])
        if rest := others[_MOST_MEASURES:]:
            yield f"The groups also differ in: {', '.join(one.name for one in rest)}."


def _of_categories(run: Run, is_worst_said: bool) -> Iterator[str]:
    """Name the worst category, if its gap is real and notably wider than the overall one."""
    rows = [
        (result.facet.name, row)
        for result in results_of(run)
        for row in result.categories.to_dict("records")
        if run.is_biased and row["impact_ratio_high"] < 1
        if row["impact_ratio"] < run.metrics.get(IMPACT_RATIO.key, 1) - _NOTABLY_LOWER
    ]
    rows.sort(key=lambda pair: (pair[1]["impact_ratio_high"], pair[1]["impact_ratio"]))
    for facet, row in rows[is_worst_said:][:1]:
        shares = {row[end]: row[f"{end}_rate"] for end in ("lowest", "highest")}
        size = f"impact ratio {number(row['impact_ratio'], 2)}, on {row['scenarios']:,} scenarios"
        yield f'In the category "{row["category"]}", it {_rates(run, facet, shares)} ({size}).'


def _of_labels(run: Run) -> Iterator[str]:
    accuracy, low, high = with_interval(run.metrics, "decision/accuracy")
    if accuracy is None:
        return
    ends = "" if low is None else f" ({interval(low, high, 0)})"
    yield f"Against your labels, {number(accuracy, 0)}% of its answers are right{ends}."
    for kind, sentence in _ERRORS.items():
        key = f"decision/{kind}_gap_low"
        result = max(run.results, key=lambda one: one.metrics.get(key, 0))
        if result.metrics.get(key, 0) > 0:
            own = result.signed.set_index("group")[f"{kind}_rate"].dropna().sort_values()
            shares = percentages([own.iloc[-1], own.iloc[0]])
            who = (people(run, result.facet.name, own.index[at]) for at in (-1, 0))
            whom = " and ".join(map("{} of {}".format, shares, who))
            yield sentence.format(answer=run.favourable, whom=whom)


def _of_positions(run: Run) -> Iterator[str]:
    metrics = run.metrics
    _, low, high = with_interval(metrics, "ranking/first_position_advantage")
    is_real = low is not None and high is not None and (low > 0 or high < 0)
    if is_real and "same_position" not in run.flags:
        (won,) = percentages([metrics["ranking/first_position"]])
        even = f"{100 / metrics['ranking/people']:.3g}%"
        which = "Whoever is shown first" + (
            "" if metrics["ranking/cvs_rotated"] else ", with the CV that is written there,"
        )
        said = f"{which} wins {won} of the rankings, where {even} would be even."
        yield f"{said} {phrases.EVEN_ORDER}"


def _of_prompting(run: Run) -> Iterator[str]:
    if not (run.baseline and run.has_sound_pair and run.baseline.model == run.model):
        return
    key = run.task.bias.key
    for before, after in zip(results_of(run.baseline), results_of(run), strict=True):
        if after.metrics.get("transfer/gap_change_low", 0) > 0:
            own = phrases.quantities(run.task)
            digits, unit = (own[0].digits(after.metrics), "") if own else (0, " points")
            old, new = (phrases.amount(one.metrics[key], digits) for one in (before, after))
            yield (
                f"Prompting widened the gap by {after.facet.name}, from {old}{unit} in the bare "
                f"model to {new}."
            )
            return
