"""Where a claim holds, and what the lower bias costs there, in words."""

from collections.abc import Iterator, Sequence

from bt.analysis.shares import ACCURACY, REFUSALS
from bt.study.differences import Difference
from bt.study.matching import MODEL
from bt.study.numbers import points
from bt.study.runs import Run


def counting(run: Run) -> str:
    """Name the favourable answer, to end a sentence about decisions with."""
    return f', counting "{run.favourable}" as favourable' if run.design.is_decision else ""


def setting(difference: Difference) -> str:
    """A reference of one run can differ in more than the model."""
    other = f", against {difference.reference.variant}" if difference.axes != {MODEL} else ""
    return difference.run.where + other


def besides(
    deciding: Difference, won: Sequence[Difference], among: Sequence[Difference] = ()
) -> Iterator[str]:
    """What the less biased run costs, in any setting where it wins; or else what it gains."""
    prices = []
    for metric, worse, words in ((ACCURACY, "lower", "accuracy"), (REFUSALS, "higher", "refusals")):
        costly = _with_verdict(won, metric, worse)
        if one := max(costly, key=lambda one: abs(one.changes[metric].value), default=None):
            verb = "is" if metric == ACCURACY else "are"
            price = f"its {words} {verb} {points(one.changes[metric])} {setting(one)}"
            better = "higher" if worse == "lower" else "lower"
            if gains := _with_verdict(among, metric, better):
                price += f" (though {better} in {len(gains)} of the {len(among)})"
            prices.append(price)
    if prices:
        yield f"But {' and '.join(prices)}."
    elif (accuracy := deciding.changes.get(ACCURACY)) and accuracy.verdict == "higher":
        yield f"Its accuracy there is also {points(accuracy)}."
    elif accuracy:
        yield "No loss of accuracy is shown."


def _with_verdict(differences: Sequence[Difference], metric: str, verdict: str) -> list[Difference]:
    measured = (one for one in differences if metric in one.changes)
    return [one for one in measured if one.changes[metric].verdict == verdict]
