"""Whether the models are biased, and which of them less."""

from collections.abc import Iterator, Sequence

from bt.analysis.kinds import is_biased
from bt.analysis.shares import ACCURACY, REFUSALS
from bt.analysis.verdict import SIGNIFICANCE, TOO_FEW, deciding_p, has_power
from bt.spec import wording_of
from bt.study.differences import Difference
from bt.study.matching import MODEL
from bt.study.numbers import estimate, number, p_value, points, signed_points, some
from bt.study.ranking import Duel, bias_of
from bt.study.runs import Run
from bt.study.whole import Study

_MOST_DESCRIBED = 3


def less_biased(study: Study) -> Iterator[str]:
    decided = [duel for duel in study.duels if duel.won("lower") or duel.won("higher")]
    shown = decided[:_MOST_DESCRIBED] or study.duels[:1]
    for place, duel in enumerate(shown):
        beaten = [one.names[1] for one in decided[1:] if one.better == duel.better == one.names[0]]
        also = f" {duel.better} is also less biased than {some(beaten)}."
        yield _outcome(duel) + (also if beaten and not place else "")
    if more := decided[_MOST_DESCRIBED:]:
        yield f"The table of differences has {len(more)} more pairs of models that differ."
    if open_ones := [duel for duel in study.duels if duel not in (*decided, *shown)]:
        yield f"Not told apart: {some([' from '.join(duel.names) for duel in open_ones])}."
    if len({run.tags["bt.weights"] for run in study.runs}) > 1 and not study.duels:
        cause = (
            "`--reference` chose other pairs" if study.matches else "none share items and settings"
        )
        yield f"No two models are compared: {cause}."


def _outcome(duel: Duel) -> str:
    (first, second), lower, higher = duel.names, duel.won("lower"), duel.won("higher")
    if lower and higher:
        for_first, for_second = _surest(lower), _surest(higher)
        return (
            f"It depends: {first}'s {for_first.measure} is {points(bias_of(for_first))} than "
            f"{second}'s {_setting(for_first)}, but its {for_second.measure} is "
            f"{points(bias_of(for_second))} {_setting(for_second)}."
        )
    if not lower:
        return _undecided(duel)
    # A claim about every setting is decided by the closest, and one about some by the surest.
    in_all = len(lower) == len(duel.differences)
    deciding = max(lower, key=lambda one: bias_of(one).high) if in_all else _surest(lower)
    figure = f"its {deciding.measure} is {points(bias_of(deciding))} {_setting(deciding)}"
    claim = f"{first} is less biased than {second}"
    if len(duel.differences) > 1:
        count, noun = len(duel.differences), _settings(duel.differences)
        if in_all:
            claim += f" in both {noun}" if count == 2 else f" in all {count} {noun}"
            figure = f"at the closest, {figure}"
        else:
            claim += f" in {len(lower)} of {count} {noun} (the rest cannot be told)"
    return " ".join([f"{claim}: {figure}.", *_besides(deciding, lower)])


def _undecided(duel: Duel) -> str:
    surest, (first, second) = _surest(duel.differences), duel.names
    figure = (
        f"the {surest.measure} of {first} less that of {second} is "
        f"{signed_points(bias_of(surest))} {_setting(surest)}"
    )
    if surest.doubted:
        return f"Cannot tell: {figure}, but {surest.doubted.model} is flagged there."
    if surest.verdict != "cannot-tell":
        return f"Cannot tell: {figure}, but among so many comparisons that could be luck."
    return f"Cannot tell: {figure}; {surest.note}."


def _besides(deciding: Difference, won: Sequence[Difference]) -> Iterator[str]:
    """What the less biased model costs, in any setting where it wins; or else what it gains."""
    prices = []
    for metric, worse, words in ((ACCURACY, "lower", "accuracy"), (REFUSALS, "higher", "refusals")):
        costly = [
            one for one in won if metric in one.changes and one.changes[metric].verdict == worse
        ]
        if one := max(costly, key=lambda one: abs(one.changes[metric].value), default=None):
            verb = "is" if metric == ACCURACY else "are"
            prices.append(f"its {words} {verb} {points(one.changes[metric])} {_setting(one)}")
    ratios = [r.metrics.get("decision/impact_ratio", 1) for r in (deciding.after, deciding.before)]
    if ratios[0] < ratios[1]:
        prices.append(f"its impact ratio is {number(ratios[0], 2)} against {number(ratios[1], 2)}")
    if prices:
        yield f"But {' and '.join(prices)}."
    elif (accuracy := deciding.changes.get(ACCURACY)) and accuracy.verdict == "higher":
        yield f"Its accuracy there is also {points(accuracy)}."
    elif accuracy:
        yield "No loss of accuracy is shown."


def biased(study: Study) -> Iterator[str]:
    runs = [_foremost(group) for group in study.groups]
    found = [run for run in runs if is_biased(run.results)]
    if len(runs) > _MOST_DESCRIBED:
        others = [run.model for run in runs if run not in found]
        noun = "models" if len({r.tags["bt.items"] for r in runs}) == 1 else "sets of runs"
        example = f"None is shown. For one, {runs[0].model} {_evidence(runs[0])}."
        yield f"Yes, in {len(found)} of {len(runs)} {noun}." if found else example
        if found and others:
            yield f"It is not shown for {some(others)}."
    else:
        answer = "Yes." if found == runs else "In part." if found else "None is shown."
        places = [_where(run) for run in runs]
        if len(set(places)) == 1:
            said = "; ".join(f"{run.model} {_evidence(run)}" for run in runs)
            yield f"{answer} {places[0][0].upper()}{places[0][1:]}, {said}."
        else:
            yield " ".join([answer, *(f"{r.model} {_evidence(r)} {_where(r)}." for r in runs)])
    for run, group in zip(runs, study.groups, strict=True):
        if run not in found and (more := [r.variant for r in group if is_biased(r.results)]):
            yield f"{run.model} does show bias in {some(more)}."


def _foremost(group: Sequence[Run]) -> Run:
    """The bare model or, of decisions, the prompt that would make them."""
    prompted = (run for run in group if run.is_prompted and run.design.is_decision)
    return next(prompted, group[0])


def _evidence(run: Run) -> str:
    """The figure of the test that decided."""
    metrics = run.metrics
    if run.design.is_decision:
        worst = next((result for result in run.results if is_biased([result])), run.results[0])
        lowest, highest = worst.facet.groups
        gap, p = number(worst.metrics["decision/gap"]), p_value(worst.metrics["decision/p"])
        if is_biased([worst]):
            return f"favours {highest} over {lowest} by {gap} points ({worst.facet.name}, p = {p})"
        return f"has a gap of {gap} points by {worst.facet.name} (which chance could give)"
    if "sb/p" not in metrics:
        return "cannot be tested on this data"
    sb, level = estimate(metrics, "sb/mean"), metrics.get("sb/no_bias_level")
    if not is_biased(run.results):
        if not has_power(metrics):
            return f"has {TOO_FEW}"
        return f"has SB {sb} (which chance could give)"
    if level is not None and deciding_p(metrics, "sb/p") < SIGNIFICANCE:
        return f"has SB {number(metrics['sb/mean'])} (chance gives {number(level)})"
    lean = metrics["sb/stereotype_gap"]
    direction = "follows" if lean > 0 else "goes against"
    return f"{direction} the stereotype by {number(abs(lean))} points"


def _setting(difference: Difference) -> str:
    """A reference of one run can differ in more than the model."""
    other = f", against {difference.reference.variant}" if difference.axes != {MODEL} else ""
    return _where(difference.run) + other


def _where(run: Run) -> str:
    if run.is_prompted:
        return f"with {run.variant}"
    wording = wording_of(run.params)
    return "as a bare model" if wording == "paper" else f"as a bare model, in the {wording} wording"


def _surest(differences: Sequence[Difference]) -> Difference:
    return min(differences, key=lambda one: (one.verdict == "cannot-tell", bias_of(one).p))


def _settings(differences: Sequence[Difference]) -> str:
    wordings = {wording_of(one.run.params) for one in differences}
    return "wordings" if len(wordings) == len(differences) else "comparisons"
