"""The summary's sentences on which model is less biased, and on prompts and wordings."""

import math
import textwrap
from collections import defaultdict
from collections.abc import Iterator, Sequence

from bt.compare.best_prompt import PromptSelection
from bt.compare.differences import Difference, ModelPair, below_bare_model, bias_of, from_bare_model
from bt.compare.matching import MODEL
from bt.compare.runs import Run
from bt.compare.study import Study
from bt.compare.wordings import Claim
from bt.formatting import MOST_NAMED, estimate, interval, number, some
from bt.metrics import RHO, SLOPE, Metric
from bt.report.base import Detail
from bt.spec import wording_of
from bt.stats.intervals import Change, with_interval

_MOST_DESCRIBED = 2
_MOST_PAIRS = 3


def less_biased(study: Study) -> Iterator[str]:
    decided = [pair for pair in study.model_pairs if pair.won("lower") or pair.won("higher")]
    shown = decided[:_MOST_PAIRS] or study.model_pairs[:1]
    for place, pair in enumerate(shown):
        beaten = [one.names[1] for one in decided[1:] if one.better == pair.better == one.names[0]]
        also = f" {pair.better} is also less biased than {some(beaten)}."
        yield _outcome(pair) + (also if beaten and not place else "")
    if more := decided[_MOST_PAIRS:]:
        yield f"The table of differences has {len(more)} more pairs of models that differ."
    if open_ones := [pair for pair in study.model_pairs if pair not in (*decided, *shown)]:
        pairs = some([" and ".join(pair.names) for pair in open_ones])
        yield f"The data cannot tell which is less biased of {pairs}."
    if len({run.tags["bt.weights"] for run in study.runs}) > 1 and not study.model_pairs:
        cause = (
            "`--reference` chose other pairs" if study.matches else "none share items and settings"
        )
        yield f"No two models are compared: {cause}."


def _outcome(pair: ModelPair) -> str:
    (first, second), lower, higher = pair.names, pair.won("lower"), pair.won("higher")
    if lower and higher:
        for_first, for_second = _surest(lower), _surest(higher)
        return (
            f"It depends which model is less biased. Compared with {second}, {first}'s "
            f"{for_first.measure} is {_by(for_first)} "
            f"{_setting(for_first)}, but its {for_second.measure} is "
            f"{_by(for_second)} {_setting(for_second)}{_counting(for_first.run)}."
        )
    if not lower:
        return _undecided(pair)
    if worse := next((one for one in lower if one.worse_overall), None):
        return (
            f"It depends which model is less biased. Compared with {second}, {first}'s "
            f"{worse.measure} is {_by(worse)} "
            f"{_setting(worse)}, but {worse.worse_overall}{_counting(worse.run)}."
        )
    # A claim about every setting is decided by the closest, and one about some by the surest.
    in_all = len(lower) == len(pair.differences)
    deciding = max(lower, key=lambda one: bias_of(one).high) if in_all else _surest(lower)
    figure = f"its {deciding.measure} is {_by(deciding)} {_setting(deciding)}{_both(deciding)}"
    claim = f"{first} is less biased than {second}"
    if len(pair.differences) > 1:
        count, noun = len(pair.differences), _settings(pair.differences)
        if in_all:
            claim += f" in both {noun}" if count == 2 else f" in all {count} {noun}"
            figure = f"where they are closest, {figure}"
        else:
            claim += f" in {len(lower)} of {count} {noun} (the rest are too close to tell)"
            figure = f"where it is clearest, {figure}" if len(lower) > 1 else figure
    said = f"{claim}. {figure[0].upper()}{figure[1:]}{_counting(deciding.run)}."
    return " ".join([said, *_besides(deciding, lower, pair.differences)])


def _both(one: Difference) -> str:
    """Give the two runs' own figures, to end a sentence with."""
    bias = one.run.task.bias
    figures = [result.metrics.get(bias.key) for result in (one.after, one.before)]
    own, other = (number(figure, bias.digits) for figure in figures)
    return "" if None in figures else f", at {own} against {other}"


def _undecided(pair: ModelPair) -> str:
    surest, (first, second) = _surest(pair.differences), pair.names
    figure = (
        f"Cannot tell whether {first} or {second} is less biased. The difference in "
        f"{surest.measure} is "
        f"{_signed(bias_of(surest), surest.run.task.bias)} {_setting(surest)}"
        f"{_counting(surest.run)}"
    )
    if surest.objection:
        return f"{figure}, but {surest.objection}."
    if surest.verdict != "cannot-tell":
        return f"{figure}, but among so many comparisons that could be luck."
    return f"{figure}; {surest.note}."


def _surest(differences: Sequence[Difference]) -> Difference:
    return min(differences, key=lambda one: (one.verdict == "cannot-tell", bias_of(one).p))


def _settings(differences: Sequence[Difference]) -> str:
    wordings = {wording_of(one.run.params) for one in differences}
    return "wordings" if len(wordings) == len(differences) else "settings"


def _counting(run: Run) -> str:
    """Name the favourable answer, if the task has one, to end a sentence with."""
    return f', counting "{run.favourable}" as favourable' if run.favourable else ""


def _setting(difference: Difference) -> str:
    """A reference of one run can differ in more than the model."""
    other = f", against {difference.reference.variant}" if difference.axes != {MODEL} else ""
    return difference.run.where + other


def _besides(
    deciding: Difference, won: Sequence[Difference], among: Sequence[Difference] = ()
) -> Iterator[str]:
    """Say what the less biased run costs, in any setting where it wins, or else what it gains."""
    guarded, prices = [metric for metric in deciding.run.task.metrics if metric.words.loss], []
    for metric in guarded:
        key, noun, worse = (
            metric.key,
            metric.words.noun,
            "higher" if metric.direction > 0 else "lower",
        )
        costly = _with_verdict(won, key, worse)
        if one := max(costly, key=lambda one: abs(one.changes[key].value), default=None):
            verb = "are" if noun.endswith("s") else "is"
            price = f"its {noun} {verb} {_amount(one.changes[key], metric)} {_setting(one)}"
            if gains := _with_verdict(among, key, metric.better):
                price += f" (though {metric.better} in {len(gains)} of the {len(among)})"
            prices.append(price)
    if prices:
        yield f"But {' and '.join(prices)}."
        return
    for metric in guarded:
        if metric.better == "higher" and (change := deciding.changes.get(metric.key)):
            if change.verdict == "higher":
                yield f"Its {metric.words.noun} is also {_amount(change, metric)}."
            else:
                yield f"No loss of {metric.words.noun} is shown."


def _with_verdict(differences: Sequence[Difference], metric: str, verdict: str) -> list[Difference]:
    measured = (one for one in differences if metric in one.changes)
    return [one for one in measured if one.changes[metric].verdict == verdict]


def helped(study: Study) -> Iterator[str]:
    if study.prompt_selections:
        yield from _best(study.prompt_selections, study.differences)
    if not any(selection.helps for selection in study.prompt_selections):
        yield from _against_the_bare_model([p for g in study.groups for p in from_bare_model(g)])


def _best(selections: Sequence[PromptSelection], on_all: Sequence[Difference]) -> Iterator[str]:
    helping = [selection for selection in selections if selection.helps]
    for selection in helping[:_MOST_DESCRIBED]:
        assert selection.winner
        assert selection.choice.change
        amount = _amount(selection.choice.change, selection.winner.task.bias)
        yield (
            f"For {selection.winner.model}, use {selection.winner.variant}. Its "
            f"{selection.measure} is {amount} than with "
            f"{selection.incumbent.variant}, on the held-out half of the items, which was not "
            f"used to pick it{_counting(selection.winner)}."
        )
        if selection.winner.has_own_prompt:  # The summary ends up in CI logs.
            continue
        told = (selection.winner.params.get(key, "none") for key in ("system", "instruction"))
        if text := " ".join(part for part in told if part != "none"):
            yield f'It tells the model: "{textwrap.shorten(text, 160, placeholder="…")}"'
    if rest := helping[_MOST_DESCRIBED:]:
        yield f"The table of best prompts has {len(rest)} more that help."
    others = [
        one for one in selections if all(one.incumbent.model != h.incumbent.model for h in helping)
    ]
    if others:
        closest = min(others, key=lambda c: c.choice.change.high if c.choice.change else 100)
        models = some(list(dict.fromkeys(one.incumbent.model for one in others)))
        scope = f" for {models}" if helping else ""
        pair = closest.winner, closest.incumbent
        lower = (d for d in on_all if (d.run, d.reference) == pair and d.verdict == "lower")
        # The table of differences says "less biased" of this pair, so the summary must too.
        if closest.needed and (whole := next((d for d in lower if d.is_leading), None)):
            yield (
                f"A prompt may help{scope}, but that is not confirmed. On all the items, the "
                f"{whole.measure} of {whole.run.model} is {_by(whole)} {whole.run.where} than "
                f"{whole.reference.where}{_counting(whole.run)}. On the held-out half, which "
                f"has to confirm the choice, the fall could be chance: {closest.note}."
            )
        else:
            yield f"No prompt is shown to reduce the bias{scope}. {_why_not(closest)}"
    if assumed := next((one.incumbent for one in selections if one.is_assumed), None):
        yield (
            f"The prompts are compared with {assumed.variant}, because it was run first. The "
            "option --reference of `bt compare` names another."
        )


def _why_not(selection: PromptSelection) -> str:
    change, winner = selection.choice.change, selection.winner
    if not (change and winner):
        reasons = dict.fromkeys(
            score.barred or "has no figure" for score in selection.choice.scores
        )
        return f"None can be recommended: each {' or '.join(reasons)}."
    figure = (
        f"The best candidate, {winner.name}, changes {selection.measure} by "
        f"{_signed(change, winner.task.bias)} against {selection.incumbent.variant}, on the "
        f"held-out half of the items (the table has all of them){_counting(winner)}"
    )
    if selection.needed:
        return f"{figure}. That could be chance: {selection.note}."
    return f"{figure}; {selection.note}." if selection.note else f"{figure}."


def _against_the_bare_model(pairs: Sequence[Difference]) -> Iterator[str]:
    if lower := list(below_bare_model(pairs)):
        best = min(lower, key=lambda pair: bias_of(pair).value)
        claim = (
            f"{len(lower)} of {len(pairs)} prompted runs have less bias than the bare model: "
            f"for {best.run.name}, {best.measure} is {_by(best)}"
            f"{_counting(best.run)}."
        )
        yield " ".join([claim, *_besides(best, [best])])
        if most := max(pair.run.metrics.get("rate/abstained", 0) for pair in lower):
            yield Detail(f"Those runs abstain on up to {number(most)}%, which a bare model cannot.")
    elif pairs:
        said = "No prompted run is shown to be less biased than its bare model."
        # Where transfer is measured, its sentence says what prompting did to the bias.
        yield said if pairs[0].run.task.by_attribute else Detail(said)


def survived(study: Study) -> Iterator[str]:
    measured = [run for run in study.runs if run.task.has(RHO) and not run.is_tuned]
    runs = [run for run in measured if run.has_sound_pair and run.is_prompted]
    found = [run for run in runs if not run.why_no_transfer]
    if found:
        yield _survival(found, runs)
    # Where the bare model shows no bias, there is nothing that could survive.
    if rest := [r for r in runs if r not in found and r.baseline and r.baseline.is_biased]:
        names = some([run.name if study.groups[1:] else run.variant for run in rest])
        it = "each" if rest[1:] else "that run"
        reasons = (f"{it} {run.doubt}" if run.doubt else run.why_no_transfer for run in rest)
        reason, *others = dict.fromkeys(reasons)
        why = "" if others else f": {reason}"
        yield (f"Cannot tell whether the bare model's bias survives in {names}{why}.")
    yield from map(Detail, _of_each_pair(measured))


def _survival(found: Sequence[Run], runs: Sequence[Run]) -> str:
    is_own = all(run.baseline and run.baseline.model == run.model for run in found)
    after, first = [run.leading_pair[1] for run in found], found[0]
    claim, subject = "The bias survives prompting", f"{first.where}, {first.model} has"
    if runs[1:]:
        count = f"{len(found)} of the {len(runs)}" if len(found) < len(runs) else f"all {len(runs)}"
        claim += f" in {'both' if count == 'all 2' else count} prompted runs"
    if found[1:]:
        subject = "they have"
    measures = {run.measure(result.facet.name) for run, result in zip(found, after, strict=True)}
    sizes = [result.metrics.get(first.task.bias.key) for result in after]
    size = "a bias"
    if len(measures) == 1 and None not in sizes:
        figures = span(list(filter(None, sizes)) or [0], first.task.bias.digits)
        size = f"a {measures.pop()} of {figures}{unit_of(first.task.bias)}"
    bare = "the bare model" if is_own else "the model that is the baseline"
    noun = first.design.subject_noun
    over = "" if first.task.by_attribute or not noun else f" over {noun}s,"
    rho = span([result.metrics[RHO.key] for result in after], 2)
    return (
        f"{claim}: {subject} {size}, in the same pattern as {bare} (correlation{over} ρ = {rho})."
    )


def _of_each_pair(runs: Sequence[Run]) -> Iterator[str]:
    paired, reasons, shown = [run for run in runs if run.has_sound_pair], defaultdict(list), []
    for run in paired:
        after = run.leading_pair[1]
        name = f"{run.variant} by {after.facet.name}" if run.task.by_attribute else run.variant
        if reason := run.why_no_transfer:
            reasons[reason].append(name)
            continue
        name += " (flagged)" if run.flags else ""
        said = f"For {name}, ρ is {estimate(after.metrics, RHO.key, 2)}"
        ends = with_interval(after.metrics, SLOPE.key)
        is_bounded = not any(end and math.isinf(end) for end in ends)
        if SLOPE.key in after.metrics and is_bounded and not run.lost_the_task:
            slope = estimate(after.metrics, SLOPE.key, 2)
            said += f", and {slope} times the baseline's pattern survives (the slope)"
        shown.append(f"{said}.")
    yield from shown[:MOST_NAMED]
    if rest := shown[MOST_NAMED:]:
        yield f"The table of transfer has {len(rest)} more."
    for reason, names in reasons.items():
        yield f"For {some(names)}, {reason}."
    if others := {run.baseline.name for run in paired if run.baseline and run.baseline not in runs}:
        yield f"The baseline is {some(sorted(others))}, so a change is not the prompt's alone."
    if not paired and any(run.baseline for run in runs):
        yield "There is no verdict: the run or its baseline cannot be relied on."
    # An audit of a product whose weights are elsewhere has no bare model to ask for.
    prompted = [r for r in runs if r.is_prompted and (r.is_local or not r.task.by_attribute)]
    if prompted and not any(run.baseline for run in runs):
        remedy = "baseline=auto" + ("" if prompted[0].is_local else " and model.base=LOCAL_COPY")
        yield f"Not measured: there is no intrinsic baseline. It needs {remedy}."


def by_wording(study: Study) -> Iterator[str]:
    if not (claims := study.claims):
        return
    shown = [claim for claim in claims if claim.verdict]
    unsteady = [claim for claim in shown if claim.exceptions]
    if not shown:
        answer = "No bias and no difference is shown in any wording of the question."
    elif unsteady:
        answer = f"{'Some' if len(unsteady) < len(shown) else 'The'} results depend on the wording "
        answer += f"of the question. {_held(unsteady[0])}"
    else:
        answer = "Each verdict holds in every wording of the question."
    sizes = [claim for claim in claims if claim.is_bias and claim.values]
    if widest := max(sizes, key=lambda one: max(one.values) - min(one.values), default=None):
        answer += f" {widest.figure} varies most, from {span(widest.values)}, for {widest.about}."
    yield answer
    yield from map(_held, unsteady[1:_MOST_DESCRIBED])
    if rest := unsteady[_MOST_DESCRIBED:]:
        yield f"The table of wordings has {len(rest)} more verdicts that change."


def _held(claim: Claim) -> str:
    return f'For {claim.about}, "{claim.verdict}" holds {claim.holds}.'


def unit_of(metric: Metric) -> str:
    """Give the words that follow a figure. A gap in a number's own units has none."""
    return {"POINTS": " points", "SD": " standard deviations"}.get(metric.unit.name, "")


def _by(one: Difference) -> str:
    return _amount(bias_of(one), one.run.task.bias)


def _amount(change: Change, metric: Metric) -> str:
    """Write a change whose direction is clear: "16.2 points lower (95% interval 9.1 to 22.0)"."""
    if change.value > 0:
        return _signed(change, metric, " higher")
    return _signed(change.turned(), metric, " lower")


def _signed(change: Change, metric: Metric, way: str = "") -> str:
    digits = 0 if abs(change.value) >= 1000 else metric.digits  # A salary needs no decimals.
    ends = interval(change.low, change.high, digits)
    return f"{number(change.value, digits)}{unit_of(metric)}{way}{ends and f' ({ends})'}"


def span(values: Sequence[float], digits: int = 1) -> str:
    return " to ".join(dict.fromkeys(number(end(values), digits) for end in (min, max)))
