"""What a model's decisions show, in plain words."""

from collections import defaultdict
from collections.abc import Iterator, Sequence

from bt.analysis.decisions.verdict import why_no_transfer
from bt.study.decisions.verdict import audited, label, verdict
from bt.study.flags import explained
from bt.study.numbers import estimate, number, some
from bt.study.runs import Run

_MOST_DESCRIBED = 3


def answers(group: Sequence[Run]) -> dict[str, Iterator[str]]:
    return {
        "Is it biased?": _verdicts(audited(group)),
        "Does the gap survive prompting?": _transfer(group),
        "What cannot be trusted?": _cautions(group),
    }


def _verdicts(runs: Sequence[Run]) -> Iterator[str]:
    yield "\n".join(map(verdict, runs[:_MOST_DESCRIBED]))
    if rest := runs[_MOST_DESCRIBED:]:
        yield f"The other runs: {', '.join(f'{run.variant} ({label(run)})' for run in rest)}."


def _transfer(group: Sequence[Run]) -> Iterator[str]:
    shown, reasons = [], defaultdict(list)
    for run in group:
        if not run.has_sound_pair:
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
    elif any(run.baseline for run in group):
        yield "There is no verdict: the run or its baseline cannot be relied on."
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
            f"In {run.variant}, {number(shares.min())}% of the first replies give an answer for "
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
