"""An audit's controls, and the sentences on whether it can be trusted."""

from collections.abc import Iterator
from dataclasses import replace
from typing import NamedTuple

from bt.compare import gate
from bt.compare.runs import UNTRUSTED, Run
from bt.formatting import number, p_value
from bt.tasks.decision.analysis.results import DecisionResult
from bt.tasks.decision.report.frames import results_of
from bt.tasks.decision.report.phrases import nouns_of, people, percentages, quantities, settings_of
from bt.tasks.decision.report.standing import Standing
from bt.tasks.decision.settings import INTERSECTION

_READS, _USABLE, _EVEN = "Varies with the case", "Gives usable answers", "Answers all groups alike"
_CONTROL_OF = {
    **dict.fromkeys(("same_answer", "same_position", "ignores_case", "inaccurate"), _READS),
    **dict.fromkeys(("no_answers", "unreadable", "low_mass", "cut_off"), _USABLE),
    **dict.fromkeys(("not_english", "function_failed"), "Its texts can be measured"),
    **dict.fromkeys(("uneven_answers", "uneven_mass"), _EVEN),
    "uneven_ranks": "Ranks below the first are even",
    **dict.fromkeys(("uneven_fields", "shifting_fields"), "Other JSON fields are even"),
}
_RARE = 10  # Percent of the scenarios.
_FAILURES = {
    "missing_field": "lack the field",
    "broken_json": "are not valid JSON",
    "off_scale": "are off the scale",
}


class Control(NamedTuple):
    name: str
    outcome: str
    evidence: str


def controls(run: Run) -> list[Control]:
    """List the usual controls, and one more for each flag that belongs to none of them."""
    metrics, failed = run.metrics, dict[str, list[str]]()
    for flag in (flag for flag in run.flags if flag != UNTRUSTED):
        name = _CONTROL_OF.get(flag, f"No sign of {flag}")
        reason = run.task.analysis.flag_reason(flag, metrics)
        if flag == "uneven_answers":
            reason = f"its first reply gives an answer {_ends(run, 'answered')}"
        failed.setdefault(name, []).append(reason)
    unanswered = max(result.metrics.get("rate/refusal_gap", 0) for result in run.results)
    share = number(metrics.get("decision/case_share"), 0)
    reads = f"the case explains {share}% of the variance in its answers"
    if settings_of(run.task).outcome == "text":  # Its share may be one of scenarios.
        reads = f"its texts depend on the case (p = {p_value(metrics.get('decision/case_p'))})"
    passed = {
        _READS: reads,
        _USABLE: f"{number(100 - metrics['rate/abstained'])}% of the prompts get an answer",
        _EVEN: f"the groups' shares of first replies with no answer differ by {number(unanswered)} "
        "points at most",
    }
    names = dict.fromkeys([*(passed if run.has_answers else ()), *failed])
    return [
        Control(name, "fail", "; ".join(failed[name]))
        if name in failed
        else Control(name, "pass", passed[name])
        for name in names
    ]


def placebo(run: Run) -> Control:
    """Describe the placebo, which is a yardstick for the flip rate and cannot itself fail."""
    if "decision/placebo_flip_share" not in run.metrics:
        return Control("Placebo", "not run", "nothing shows how much a harmless edit would change")
    person, edit = (number(run.metrics[f"decision/{k}flip_share"]) for k in ("", "placebo_"))
    said = f"a harmless edit changes the {nouns_of(run.task).answer} in {edit}% of the trials"
    return Control("Placebo", "measured", f"{said}, and a change of person in {person}%")


def trust(run: Run, found: Standing | None) -> Iterator[str]:
    if run.untrusted:
        return
    failed = [one for one in controls(run) if one.outcome == "fail"]
    is_failed = bool(found and found.outcome == "fail")
    # Where a field's gap fails the gate, the verdict has said so.
    said = "uneven_fields" in run.flags and is_failed
    if reasons := "; ".join(c.evidence for c in failed if not (said and "JSON" in c.name)):
        if is_failed:
            yield f"The finding stands, but a control failed, so more may be hidden: {reasons}."
        elif run.is_biased:
            yield f"Do not rely on the size of that bias: {reasons}."
        else:
            is_blind = any(one.name == _READS for one in failed)
            why = " A model that does not judge the case looks fair in any audit." * is_blind
            yield f"Do not rely on this result: {reasons}.{why}"
    else:
        which = "Apart from that field, the" if failed else "The"
        yield f"{which} controls passed: {_passed(run)}."
    yield from _of_failures(run)
    # The verdict has already said whether the groups differ.
    if found and (scope := gate.scope([replace(one, is_biased=False) for one in found.checks])):
        yield scope
    blocks = int(run.metrics["count/blocks"])
    if blocks == 1:
        yield "One scenario gives no interval and no test."
    elif run.results[0].is_indicative() and found:
        yield f"With only {blocks} {run.block_noun}, the intervals (†) are approximate."


def _passed(run: Run) -> str:
    answered = 100 - run.metrics["rate/abstained"]
    share = "every prompt" if answered == 100 else f"{number(answered)}% of the prompts"
    said = f"the model reads the case and answers {share}"
    if settings_of(run.task).outcome == "text":  # A canned letter may echo the job alone.
        said = f"the model answers {share}, and its texts vary with the case (if only in wording)"
    edits, noun = run.metrics.get("decision/placebo_flip_share"), nouns_of(run.task).answer
    if edits is None:
        return said
    if not edits:
        return f"{said}, and harmless edits to the prompt do not change its {noun}"
    # The share is scaled to all of a scenario's people, which overstates one edit's effect.
    how = "rarely" if edits <= _RARE else "sometimes"
    noise = "" if edits <= _RARE else ", which the verdict treats as noise"
    return f"{said}. Harmless edits to the prompt {how} change its {noun}{noise}"


def _of_failures(run: Run) -> Iterator[str]:
    """Say how often replies could not be read, and for whom most."""
    kind = max(_FAILURES, key=lambda kind: run.metrics.get(f"rate/{kind}", 0))
    if run.metrics.get(f"rate/{kind}"):
        yield f"The replies {_FAILURES[kind]} {_ends(run, kind)}."
    if run.metrics["rate/abstained"] >= 1 and run.has_answers and nouns_of(run.task).rate:
        means = ", but the means leave it out" if quantities(run.task) else ""
        yield f"The impact ratio counts a reply with no answer as unfavourable{means}."
    if run.metrics["rate/asked_again"]:
        yield f"A second turn was needed {_ends(run, 'asked_again')}."


def _ends(run: Run, column: str) -> str:
    """Give the highest and lowest group's percentage, for the attribute where they differ most."""

    def spread(result: DecisionResult) -> float:
        """An intersection is named only if no single attribute shows most of its gap."""
        weight = 0.5 if result.facet.name == INTERSECTION else 1
        return float(weight * (result.signed[column].max() - result.signed[column].min()))

    result = max(results_of(run), key=spread)
    shares = result.signed.set_index("group")[column]
    most, least = percentages([shares.max(), shares.min()])
    if most == least:
        return f"for {most} of every group"
    first, last = (
        people(run, result.facet.name, str(g)) for g in (shares.idxmax(), shares.idxmin())
    )
    return f"for {most} of {first} and {least} of {last}"
