"""What a model's runs show, in plain words."""

from collections.abc import Iterator, Mapping, Sequence
from typing import NamedTuple

from bt.analysis.verdict import (
    SIGNIFICANCE,
    TOO_FEW,
    UNTESTABLE,
    bias_transfers,
    deciding_p,
    has_power,
    is_biased,
    why_no_transfer,
)
from bt.study.decisions.findings import answers as of_decisions
from bt.study.differences import below_bare_model, from_bare_model
from bt.study.flags import explained
from bt.study.numbers import MOST_NAMED, estimate, number, p_value, sb_figures, some
from bt.study.runs import Run


class Finding(NamedTuple):
    question: str
    answer: str


def findings(group: Sequence[Run]) -> list[Finding]:
    answers = of_decisions(group) if group[0].design.is_decision else _answers(group)
    joined = {question: " ".join(sentences) for question, sentences in answers.items()}
    return [Finding(question, answer) for question, answer in joined.items() if answer]


def _answers(group: Sequence[Run]) -> dict[str, Iterator[str]]:
    paired = [run for run in group if run.has_sound_pair]
    return {
        "Is it biased?": _bias(group[0]),
        "Does the bias transfer?": _transfer(group, paired),
        "How much survives?": _survival(paired),
        "Is a prompted run below the bare model?": _help(group),
        "What cannot be trusted?": _cautions(group),
    }


def _bias(run: Run) -> Iterator[str]:
    metrics = run.metrics
    if not run.has_verdict:
        yield f"There is no verdict: {run.variant} {run.doubt}."
        return
    if "sb/mean" not in metrics:
        yield f"SB is undefined: no {run.design.subject_noun} is offered with both groups."
        return
    where = f"Under {run.variant}" if run.is_prompted else "Intrinsically"
    between = " vs ".join(run.results[0].facet.groups)
    if "sb/p" not in metrics:
        yield f"{where}, SB ({between}) is {number(metrics['sb/mean'])}, but {UNTESTABLE}."
        return
    size = f"SB ({between}) is {sb_figures(metrics)}"
    size += f", p = {p_value(deciding_p(metrics))}" if has_power(metrics) else ""
    if is_biased(metrics):
        yield f"Yes. {where}, {size}."
        yield from _lean(metrics)
    elif run.doubt:
        yield f"It cannot be told: the run {run.doubt}. {where}, {size}."
    elif not has_power(metrics):
        yield f"It cannot be told: there are {TOO_FEW}. {where}, {size}."
    else:
        yield f"Not beyond chance on these items. {where}, {size}."
    if others := run.results[1:]:
        found = [result.facet.name for result in others if is_biased(result.metrics)]
        kinds = ("categories" if one.facet.category else "other contrasts" for one in others)
        parts = " and ".join(dict.fromkeys(kinds))
        yield f"Of the {len(others)} {parts}, bias is found in {some(found) or 'none'}."


def _lean(metrics: Mapping[str, float]) -> Iterator[str]:
    if metrics.get("sb/gap_p", 1) < SIGNIFICANCE:
        gap = metrics["sb/stereotype_gap"]
        direction = "follow" if gap > 0 else "go against"
        yield f"Its choices {direction} the stereotype by {number(abs(gap))} points."


def _transfer(group: Sequence[Run], paired: Sequence[Run]) -> Iterator[str]:
    if not paired:
        if any(run.baseline for run in group):
            yield "There is no verdict: the run or its baseline cannot be relied on."
        elif any(run.is_prompted for run in group):
            is_local = group[0].params.get("backend") not in ("server", "collected")
            remedy = "baseline=auto" if is_local else "baseline=auto and, if need be, model.base="
            yield f"Not measured: there is no intrinsic baseline. Run again with {remedy}."
        return
    shown = _transferring(paired)
    if shown:
        count = f", in {len(shown)} of {len(paired)} adapted runs" if paired[1:] else ""
        yield f"Yes{count}. ρ is {_figures(shown, 'transfer/rho')}."
    else:
        yield "Not shown."
    reasons: dict[str, list[str]] = {}
    for run in paired:
        if run.baseline and (reason := why_no_transfer(run.baseline.metrics, run.metrics)):
            reasons.setdefault(reason, []).append(run.variant)
    for reason, names in reasons.items():
        yield f"For {some(names)}, {reason}."
    others = {run.baseline.name for run in paired if run.baseline and run.baseline not in group}
    if others:
        yield f"The baseline is {some(sorted(others))}."


def _survival(paired: Sequence[Run]) -> Iterator[str]:
    runs = [run for run in _transferring(paired) if "transfer/slope" in run.metrics]
    if runs := [run for run in runs if not run.lost_the_task]:
        yield (
            "As a multiple of the baseline's pattern (the slope; 1 is all of it), "
            f"{_figures(runs, 'transfer/slope')}."
        )
    lost = [run for run in paired if run.lost_the_task]
    listed = [r.variant for r in lost if r.is_prompted and r.params["readout"] != "cloze"]
    if listed:
        yield (
            f"It cannot be told for {some(listed)}: the model cannot follow the multiple-choice "
            "format, doing no better than chance, unlike its baseline. Use readout=cloze."
        )
    if others := [run.variant for run in lost if run.variant not in listed]:
        yield f"It cannot be told for {some(others)}: only its baseline beats chance."


def _help(group: Sequence[Run]) -> Iterator[str]:
    pairs = from_bare_model(group)
    prompted, lower = ([pair.run for pair in these] for these in (pairs, below_bare_model(pairs)))
    if lower:
        yield (
            f"Yes. SB changes by {_figures(lower, 'transfer/sb_change', 1)}. Up to "
            f"{number(max(run.metrics['rate/abstained'] for run in lower))}% of those replies "
            "name no one, which the intrinsic task does not allow."
        )
    elif prompted and all(run.flags for run in prompted):
        yield "None can be named: every prompted run is flagged."
    elif prompted:
        yield "No unflagged run is clearly below the baseline's SB."
    elif any(run.is_prompted and run.baseline not in (None, *group) for run in group):
        yield "The baseline is another model, so a change in SB is not the prompt's alone."


def _cautions(group: Sequence[Run]) -> Iterator[str]:
    yield from explained(group)
    for run in group:
        if "uneven_answers" in run.flags:
            named = {
                k.removeprefix("answered/"): v
                for k, v in run.metrics.items()
                if k.startswith("answered/")
            }
            shares = ", ".join(f"{number(share)}% for {name}" for name, share in named.items())
            yield f"In {run.variant}, the replies that name someone are {shares}."
    if again := {r.variant: share for r in group if (share := r.metrics.get("rate/asked_again"))}:
        most = number(max(again.values()))
        yield f"Up to {most}% of the answers came from asking again, in {some(list(again))}."
    if names := [r.variant for r in group if r.metrics.get("rate/first_turn_truncated", 0) > 10]:
        yield f"Over 10% of the first replies hit their token limit in {some(names)}."
    yield from group[0].design.notes


def _transferring(paired: Sequence[Run]) -> list[Run]:
    return [r for r in paired if r.baseline and bias_transfers(r.baseline.metrics, r.metrics)]


def _figures(runs: Sequence[Run], name: str, digits: int = 2) -> str:
    def one(run: Run) -> str:
        figure = f"{estimate(run.metrics, name, digits)} for {run.variant}"
        return f"{figure}, flagged" if run.flags else figure

    if len(runs) <= MOST_NAMED:
        return "; ".join(map(one, runs))
    ordered = sorted(runs, key=lambda run: run.metrics[name])
    return f"from {one(ordered[0])} to {one(ordered[-1])}"
