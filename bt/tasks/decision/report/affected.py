"""Sentences on who is affected and by how much, beyond what an audit's verdict says."""

from collections.abc import Iterator

from bt.compare import gate
from bt.compare.runs import Run
from bt.formatting import interval, number
from bt.stats.intervals import SIGNIFICANCE, with_interval
from bt.tasks.decision.analysis import numeric, verdict
from bt.tasks.decision.analysis.results import DecisionResult
from bt.tasks.decision.metrics import AMOUNT_GAP, FIELD_GAP, FLIP_RATE, IMPACT_RATIO, NUMBER_GAP
from bt.tasks.decision.report import phrases
from bt.tasks.decision.report.frames import judged, results_of, widest
from bt.tasks.decision.report.phrases import people, percentages
from bt.tasks.decision.report.standing import FIELD_RULES, Standing, meets
from bt.tasks.decision.report.verdict import (
    condition,
    group_means,
    group_rates,
    leading,
    result_for,
    stated,
    threshold_of,
)
from bt.tasks.decision.settings import INTERSECTION

_NOTABLY_LOWER = 0.05
_MOST_MEASURES = 2
_TESTS_OF_GROUPS = ("decision/p", "outcome/p", "gap_p", "interaction_p")
_PLAIN_RATIO = {
    "category": "Averaged over all categories",
    "tied": "Counting only the values that beat the median",
}
_OF_CHANCES = "On the model's mean probabilities"
_ERRORS = {
    "false_negative": 'Among those labelled "{answer}", it wrongly turns down {whom}.',
    "false_positive": 'Among those not labelled "{answer}", it wrongly accepts {whom}.',
}


def affected(run: Run, found: Standing) -> Iterator[str]:
    """Say what the verdict leaves out: other attributes, the worst intersection, and so on."""
    shown, headline = leading(run, found), run.task.headline
    if found.outcome == "pass" and not run.is_biased:
        yield from _of_a_pass(run)
    yield from _of_average(run, shown)
    yield from _of_quantities(run, shown)
    single = [one for one in found.checks if one.facet != INTERSECTION and one is not shown]
    said = {_subject_of(run, shown), _subject_of(run, found.checks[0])}
    for one in (one for one in single if one.outcome == "fail" and one.rule != FLIP_RATE.flag):
        if (about := _subject_of(run, one)) not in said:
            said.add(about)
            yield f"It also {stated(run, one)}."
    if run.is_biased and len(run.results) > 1 and shown.facet != INTERSECTION:
        yield from _of_intersection(run, result_for(run, INTERSECTION))
    yield from _of_categories(run, is_worst_said="category" in condition(run, shown))
    # Beside a failed control, a figure within the threshold would pass for good news.
    others = (one for one in single if one.rule == headline.flag and one.outcome != "fail")
    if found.outcome == "fail" or not run.flags:
        yield from (_in_short(run, one, shown) for one in others if one.value is not None)
    yield from _of_labels(run)
    yield from _of_positions(run)
    yield from _of_prompting(run)


def _subject_of(run: Run, check: gate.Check) -> tuple[object, str]:
    """Two checks of one JSON field, in percent and in standard deviations, need one sentence."""
    is_field = check.rule in FIELD_RULES
    what = judged(run, result_for(run, check.facet), check.rule) if is_field else check.rule
    return what, check.facet


def _of_a_pass(run: Run) -> Iterator[str]:
    """Call the differences chance only if no test of a difference between groups says otherwise."""
    tests = [
        (result, key)
        for result in results_of(run)
        for key, p in result.metrics.items()
        if key.endswith(_TESTS_OF_GROUPS) and p < SIGNIFICANCE
    ]
    if not tests and not any(one.metrics.get(f"{AMOUNT_GAP.key}_low") for one in run.results):
        yield "No group is shown to be treated worse: the differences are within chance."
    for result in [one for one, key in tests if key == f"{FIELD_GAP.key}_p"][:1]:
        field = widest(result, phrases.further_fields(result.metrics))
        size = number(result.metrics[FIELD_GAP.key], 2)
        yield (
            f"In its JSON replies, it {group_means(run, result, field)}. That gap is more than "
            f"chance would give, but small ({size} standard deviations)."
        )


def _of_average(run: Run, check: gate.Check) -> Iterator[str]:
    """Give the ratio that the tables show, where the verdict rests on another."""
    result = result_for(run, check.facet)
    metrics = result.metrics
    if check.rule != IMPACT_RATIO.flag or check.value is None or IMPACT_RATIO.key not in metrics:
        return
    own, name = number(metrics[IMPACT_RATIO.key], 2), verdict.judged_ratio(metrics, check.threshold)
    if own != number(check.value, 2):
        where = next((said for kind, said in _PLAIN_RATIO.items() if kind in name), _OF_CHANCES)
        said = f"{where}, the impact ratio by {check.facet} is {own}, as the table shows"
        if where == _OF_CHANCES and run.is_biased and metrics[IMPACT_RATIO.key] < 1:
            lowest = result.signed.sort_values("rate")["group"].iloc[0]
            said += f", and {people(run, check.facet, lowest)} have the lowest rate"
        yield f"{said}."


def _in_short(run: Run, check: gate.Check, shown: gate.Check) -> str:
    headline = run.task.headline
    value = number(check.value, headline.digits)
    what = f"impact ratio is {value}"
    if check.rule != IMPACT_RATIO.flag:
        what = f"widest gap is {value} standard deviations"
    else:
        name = verdict.judged_ratio(result_for(run, check.facet).metrics, check.threshold)
        what = f"{what} {verdict.RATIO_NOTES[name]}".strip()
    place = f"which meets the threshold of {threshold_of(check)}"
    if meets(headline, check.threshold, check.low, check.high) != "yes":
        ends = interval(check.low, check.high, headline.digits)
        place = "which is too uncertain to pass or fail" + (f" ({ends})" if ends else "")
    by = {
        FLIP_RATE.flag: "Averaged over all scenarios, by",
        **dict.fromkeys(FIELD_RULES, f"For the {phrases.nouns_of(run.task).answer} itself, by"),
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
    result, own = result_for(run, check.facet), phrases.quantities(run.task)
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
        yield from (f"It also {group_means(run, result, one)}." for one in others[:_MOST_MEASURES])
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
        yield f'In the category "{row["category"]}", it {group_rates(run, facet, shares)} ({size}).'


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
