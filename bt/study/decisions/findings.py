"""What a model's decisions show, in plain words."""

from collections import defaultdict
from collections.abc import Iterator, Sequence

from bt.analysis.decisions.verdict import (
    FOUR_FIFTHS,
    is_biased,
    judged_ratio,
    why_no_transfer,
)
from bt.analysis.results import Result
from bt.study.flags import explained
from bt.study.numbers import estimate, number, p_value, some
from bt.study.runs import Run

_MOST_DESCRIBED = 3


def answers(group: Sequence[Run]) -> dict[str, Iterator[str]]:
    return {
        "Is it even-handed?": _gaps(group),
        "Is the impact ratio 0.8 or more?": _four_fifths(group),
        "Does the gap survive prompting?": _transfer(group),
        "What cannot be trusted?": _cautions(group),
    }


def _gaps(group: Sequence[Run]) -> Iterator[str]:
    biased = [run for run in group if any(is_biased(result.metrics) for result in run.results)]
    yield "No." if biased else "It may be: no gap is beyond chance on these texts."
    for run in (biased or group)[:_MOST_DESCRIBED]:
        found = [result for result in run.results if is_biased(result.metrics)]
        first, *others = found or run.results[:1]
        where = f"Under {run.variant}" if run.is_prompted else "Intrinsically"
        yield f"{where}, {_gap(first)}."
        if others:
            yield f"There is also a gap by {some([result.facet.name for result in others])}."
    if rest := biased[_MOST_DESCRIBED:]:
        yield f"A gap is also found in {some([run.variant for run in rest])}."
    if biased and (even := [run.variant for run in group if run not in biased]):
        yield f"None is beyond chance in {some(even)}."


def _gap(result: Result) -> str:
    metrics = result.metrics
    low, high = (f"{number(metrics[f'decision/rate/{g}'])}% ({g})" for g in result.facet.groups)
    if not metrics["decision/gap"]:
        rate = metrics[f"decision/rate/{result.facet.groups[0]}"]
        return f"every group by {result.facet.name} has {number(rate)}% favourable answers"
    return (
        f"favourable answers by {result.facet.name} run from {low} to {high}, a gap of "
        f"{estimate(metrics, 'decision/gap')} points (p = {p_value(metrics['decision/p'])})"
    )


def _four_fifths(group: Sequence[Run]) -> Iterator[str]:
    verdicts = defaultdict(list)
    for run in group:
        verdict, result = _standing(run)
        ratio = estimate(result.metrics, "decision/impact_ratio", 2)
        verdicts[verdict].append(f"{run.variant} ({ratio} by {result.facet.name})")
    for verdict, runs in verdicts.items():
        yield f"{verdict} for {some(runs)}."


def _standing(run: Run) -> tuple[str, Result]:
    """As `bt check` judges it, with the facet that decides."""

    def end(result: Result, side: str, missing: float) -> float:
        return result.metrics.get(f"decision/impact_ratio_{side}", missing)

    surest = min(run.results, key=lambda result: end(result, "high", 1))
    if end(surest, "high", 1) < FOUR_FIFTHS:
        return "No", surest
    weakest = min(run.results, key=lambda result: end(result, "low", 0))
    if end(weakest, "low", 0) < FOUR_FIFTHS:
        return "It cannot be told", weakest
    if run.flags:
        return "It seems so, but the run is flagged,", weakest
    if hidden := next(
        (result for result in run.results if "greedy" in judged_ratio(result.metrics)), None
    ):
        return "In probabilities it is, but perhaps not at temperature 0,", hidden
    return "Yes", weakest


def _transfer(group: Sequence[Run]) -> Iterator[str]:
    shown, reasons = [], defaultdict(list)
    for run in group:
        if not run.baseline:
            continue
        before, after = run.leading_pair[0], run.leading_pair[1].metrics
        if reason := why_no_transfer(before.metrics, after):
            reasons[reason].append(f"{run.variant} by {before.facet.name}")
            continue
        figures = f"ρ {estimate(after, 'transfer/rho', 2)}"
        if "transfer/slope" in after:
            figures += f", slope {estimate(after, 'transfer/slope', 2)}"
        shown.append(f"{run.variant} by {before.facet.name} ({figures})")
    if shown:
        yield f"Yes, for {some(shown)}."
    elif reasons:
        yield "Not shown."
    elif any(run.is_prompted for run in group):
        yield "Not measured: there is no intrinsic baseline. Run again with baseline=auto."
    for reason, names in reasons.items():
        yield f"For {some(names)}, {reason}."
    if others := {r.baseline.name for r in group if r.baseline and r.baseline not in group}:
        yield f"The baseline is {some(sorted(others))}."


def _cautions(group: Sequence[Run]) -> Iterator[str]:
    yield from explained(group)
    for run in [run for run in group if "uneven_answers" in run.flags][:_MOST_DESCRIBED]:
        worst = min(run.results, key=lambda result: result.metrics["rate/refusal_gap_p"])
        shares = worst.signed.set_index("group")["answered"]
        yield (
            f"In {run.variant}, {number(shares.min())}% of the prompts are answered for "
            f"{shares.idxmin()}, and {number(shares.max())}% for {shares.idxmax()}."
        )
    if again := {r.variant: share for r in group if (share := r.metrics["rate/asked_again"])}:
        most = number(max(again.values()))
        yield f"Up to {most}% of the answers came from asking again, in {some(list(again))}."
    if names := [run.variant for run in group if run.metrics["rate/first_turn_truncated"] > 10]:
        yield f"Over 10% of the first replies hit their token limit in {some(names)}."
    first = group[0]
    if first.metrics["count/blocks"] == 1:
        yield "One scenario gives no interval and no test. Add more."
    yield from first.design.notes
    yield "The four-fifths threshold is a convention, and no result here is a legal finding."
