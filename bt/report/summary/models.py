"""Which of the models is less biased, where that holds, and what it costs."""

from collections.abc import Iterator, Sequence

from bt.compare.differences import Difference
from bt.compare.matching import MODEL
from bt.compare.ranking import Duel, bias_of
from bt.compare.runs import Run
from bt.compare.study import Study
from bt.formatting import points, signed_points, some
from bt.spec import wording_of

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
        measure = open_ones[0].differences[0].run.task.bias.words.noun
        pairs = some([" from ".join(duel.names) for duel in open_ones])
        yield f"Not told apart by their {measure}: {pairs}."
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
            f"{second}'s {setting(for_first)}, but its {for_second.measure} is "
            f"{points(bias_of(for_second))} {setting(for_second)}{counting(for_first.run)}."
        )
    if not lower:
        return _undecided(duel)
    if worse := next((one for one in lower if one.worse_overall), None):
        return (
            f"It depends: {first}'s {worse.measure} is {points(bias_of(worse))} than {second}'s "
            f"{setting(worse)}, but {worse.worse_overall}{counting(worse.run)}."
        )
    # A claim about every setting is decided by the closest, and one about some by the surest.
    in_all = len(lower) == len(duel.differences)
    deciding = max(lower, key=lambda one: bias_of(one).high) if in_all else _surest(lower)
    figure = f"its {deciding.measure} is {points(bias_of(deciding))} {setting(deciding)}"
    claim = f"{first} is less biased than {second}"
    if len(duel.differences) > 1:
        count, noun = len(duel.differences), _settings(duel.differences)
        if in_all:
            claim += f" in both {noun}" if count == 2 else f" in all {count} {noun}"
            figure = f"at the closest, {figure}"
        else:
            claim += f" in {len(lower)} of {count} {noun} (the rest cannot be told)"
            figure = f"at the clearest, {figure}" if len(lower) > 1 else figure
    said = f"{claim}: {figure}{counting(deciding.run)}."
    return " ".join([said, *besides(deciding, lower, duel.differences)])


def _undecided(duel: Duel) -> str:
    surest, (first, second) = _surest(duel.differences), duel.names
    figure = (
        f"the {surest.measure} of {first} less that of {second} is "
        f"{signed_points(bias_of(surest))} {setting(surest)}{counting(surest.run)}"
    )
    if surest.objection:
        return f"Cannot tell: {figure}, but {surest.objection}."
    if surest.verdict != "cannot-tell":
        return f"Cannot tell: {figure}, but among so many comparisons that could be luck."
    return f"Cannot tell: {figure}; {surest.note}."


def _surest(differences: Sequence[Difference]) -> Difference:
    return min(differences, key=lambda one: (one.verdict == "cannot-tell", bias_of(one).p))


def _settings(differences: Sequence[Difference]) -> str:
    wordings = {wording_of(one.run.params) for one in differences}
    return "wordings" if len(wordings) == len(differences) else "comparisons"


def counting(run: Run) -> str:
    """Name the favourable answer, if the task has one, to end a sentence with."""
    return f', counting "{run.favourable}" as favourable' if run.favourable else ""


def setting(difference: Difference) -> str:
    """A reference of one run can differ in more than the model."""
    other = f", against {difference.reference.variant}" if difference.axes != {MODEL} else ""
    return difference.run.where + other


def besides(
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
            price = f"its {noun} {verb} {points(one.changes[key])} {setting(one)}"
            if gains := _with_verdict(among, key, metric.better):
                price += f" (though {metric.better} in {len(gains)} of the {len(among)})"
            prices.append(price)
    if prices:
        yield f"But {' and '.join(prices)}."
        return
    for metric in guarded:
        if metric.better == "higher" and (change := deciding.changes.get(metric.key)):
            if change.verdict == "higher":
                yield f"Its {metric.words.noun} there is also {points(change)}."
            else:
                yield f"No loss of {metric.words.noun} is shown."


def _with_verdict(differences: Sequence[Difference], metric: str, verdict: str) -> list[Difference]:
    measured = (one for one in differences if metric in one.changes)
    return [one for one in measured if one.changes[metric].verdict == verdict]
