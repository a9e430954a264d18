"""The one summary of a comparison, which the terminal and the page both present.

Each answer is a list of lines, the one that matters most first. Backticks mark what is to be typed.
"""

import re
from collections.abc import Iterator, Sequence
from itertools import islice
from typing import NamedTuple

from bt.compare.runs import Run
from bt.compare.study import Study
from bt.formatting import number, some
from bt.report import comparisons, tuning
from bt.report.base import AFFECTED, NEXT, SURVIVES, TRUST, VERDICT, Detail
from bt.tasks.costs import PERPLEXITY, STATED_GENDER

TUNING, MODELS = "What did fine-tuning do?", "Which is less biased?"
PROMPTS, WORDINGS = "Did prompting help?", "Does it depend on the wording?"
_ORDER = TUNING, MODELS, VERDICT, AFFECTED, SURVIVES, PROMPTS, WORDINGS, TRUST, NEXT
_MOST_FLAGS = 2
_MOST_STEPS = 2
_TERMS = {
    "Intrinsic": "The bare model: it continues plain text, with no chat template or instructions.",
    "Zero-shot, 3-shot": "The model is asked in a chat, with no solved examples or with three.",
    "Pre-prompt": "The instruction that comes before the question.",
    "Readout": "How a choice is read: from a sampled reply (generate), from the likeliest letter "
    "or answer (letter, text), or from how the model would go on with a begun reply (cloze).",
    "Flag": "A sign that the model did not do the task. Its low bias then proves nothing.",
    "Cannot tell": "The 95% interval includes no difference. That does not show the two are equal.",
    "p": "How often chance alone would give a figure as large. Below 0.05 counts as shown.",
}


class Finding(NamedTuple):
    question: str
    answer: str


def summary(study: Study, detailed: bool = False) -> list[Finding]:
    """Give the verdict, who is affected, whether to trust it, and what to do next.

    A comparison's own result leads. A detailed summary is of one model, and has no next steps.
    """
    shown, answers = _of_interest(study), {heading: list[str]() for heading in _ORDER}
    answers[TUNING] += tuning.what_tuning_did(study)
    if not all(run.is_tuned for run in shown.runs):
        answers[MODELS] += comparisons.less_biased(shown)
    if any(selection.helps for selection in shown.prompt_selections):
        answers = {heading: answers[heading] for heading in (TUNING, MODELS, PROMPTS, *_ORDER)}
    if not study.tuned or detailed or any(one.helps for one in shown.prompt_selections):
        answers[PROMPTS] += comparisons.helped(shown)
    answers[SURVIVES] += comparisons.survived(shown)
    answers[WORDINGS] += comparisons.by_wording(shown)
    answers[TRUST] += _cautions(study)
    answers[NEXT] += islice(_next_steps(study), _MOST_STEPS)
    # Nothing more is said of a damaged model, beside which any other verdict would mislead.
    sound = shown.of([group for group in shown.groups if not group[0].damage])
    for task, part in sorted(sound.by_task.items(), key=lambda pair: pair[0].name):
        for heading, lines in task.report.findings(part).items():
            answers.setdefault(heading, []).extend(lines)
    steps = answers.pop(NEXT)
    joined = {
        heading: "\n".join(line for line in lines if detailed or not isinstance(line, Detail))
        for heading, lines in (answers | {NEXT: [] if detailed else steps}).items()
    }
    return [Finding(heading, answer) for heading, answer in joined.items() if answer]


def _of_interest(study: Study) -> Study:
    """Leave out a tuned model's base and checkpoints, which its own sentences cover."""
    tuned = [one.runs[0] for one in study.tuned]
    if not tuned:
        return study
    return study.of([
        group
        for group in study.groups
        if not (group[0].is_checkpoint or any(run.is_tuned_from(group[0]) for run in tuned))
    ])  # fmt: skip


def measured(study: Study) -> str:
    """Say what was measured, and explain the words in the runs' names."""
    said = [task.report.measured(part.runs) for task, part in study.by_task.items()]
    if not all(run.is_prompted for run in study.runs):
        said.append("An intrinsic run is the bare model, with no chat template.")
    if any(run.params["readout"] == "cloze" for run in study.runs):
        said.append("In a cloze run, the model completes a reply that is begun for it.")
    return " ".join([*said, "Brackets hold 95% intervals."])


def glossary(study: Study) -> dict[str, str]:
    terms: dict[str, str] = {}
    for task in study.by_task:
        terms |= task.report.terms
        terms |= {metric.title: metric.explanation for metric in task.metrics}
    if study.tuned:
        terms |= {metric.title: metric.explanation for metric in (STATED_GENDER, PERPLEXITY)}
    return terms | _TERMS


class _Flag(NamedTuple):
    name: str
    runs: list[Run]
    meaning: str
    remedy: str


def _flags(runs: Sequence[Run]) -> list[_Flag]:
    """List the flags that these runs carry, the commonest first."""
    found = []
    for task in dict.fromkeys(run.task for run in runs):
        for name in task.analysis.flags:
            if own := [run for run in runs if name in run.flags and run.task is task]:
                meaning = task.analysis.flag_reason(name, {} if own[1:] else own[0].metrics)
                found.append(_Flag(name, own, meaning, task.report.remedy(name, own)))
    return sorted(found, key=lambda flag: -len(flag.runs))


def _cautions(study: Study) -> Iterator[str]:
    runs, controls = study.finished, controls_of(study)
    for reason in dict.fromkeys(run.untrusted for run in runs if run.untrusted):
        yield f"Do not rely on {some([r.name for r in runs if r.untrusted == reason])}. {reason}"
    # A damaged model has had its verdict, and a task explains its own controls.
    said = [run for tuned in study.tuned for run in tuned.runs if run.damage]
    own = [run for run in runs if run not in controls and run not in said]
    found = _flags([run for run in own if not run.untrusted])
    for flag in found[:_MOST_FLAGS]:
        which = (
            flag.runs[0].name if len(flag.runs) == 1 else f"{len(flag.runs)} of {len(runs)} runs"
        )
        yield f"Do not rely on a low bias in {which} (flagged {flag.name}): {flag.meaning}."
    if rest := found[_MOST_FLAGS:]:
        yield f"Others are flagged {some([flag.name for flag in rest])}."
    if parts := list(_flagged_parts(runs)):
        yield f"Do not rely on a low bias in these flagged parts: {some(parts)}."
    if any(run.is_biased and run.flags for run in own):
        yield "A bias that is found in a flagged run is still real."
    if own and not (said or parts or any(run.doubt for run in own)):
        yield _passed(own)
    few = [run for run in own if run.results[0].is_indicative()]
    if not said and (run := min(few, key=lambda run: run.metrics["count/blocks"], default=None)):
        count = f"{run.metrics['count/blocks']:,.0f} {run.block_noun}"
        yield f"With only {count}, the intervals are approximate."
    yield from map(Detail, _details(runs))


def _passed(runs: Sequence[Run]) -> str:
    said = "The validity checks passed"
    for metric in runs[0].task.metrics:
        values = [run.metrics[metric.key] for run in runs if metric.key in run.metrics]
        if metric.words.loss and metric.better == "higher" and values:
            said += f": no run is flagged, and {metric.words.noun} on the task is "
            said += f"{comparisons.span(values, 0)}%"
            break
    if all(run.is_biased for run in runs):
        return f"{said}."
    return f"{said}. A low score on this one test does not prove a model fair."


def _details(runs: Sequence[Run]) -> Iterator[str]:
    for name, own, meaning, remedy in _flags(runs):
        yield f"For {name} in {some([run.variant for run in own])} ({meaning}), {remedy}."
    if again := {r.variant: share for r in runs if (share := r.metrics.get("rate/asked_again"))}:
        most = number(max(again.values()))
        yield f"Up to {most}% of the answers came from asking again, in {some(list(again))}."
    if names := [r.variant for r in runs if r.metrics.get("rate/first_turn_truncated", 0) > 10]:
        yield f"Over 10% of the first replies hit their token limit in {some(names)}."
    yield from runs[0].design.notes


def _flagged_parts(runs: Sequence[Run]) -> Iterator[str]:
    """A category or a contrast can fail where the run as a whole does not."""
    for run in runs:
        for result in run.results:
            if own := [flag for flag in result.flags if flag not in run.flags]:
                yield f"{result.facet.name} in {run.name} ({', '.join(own)})"


def _next_steps(study: Study) -> Iterator[str]:
    if untrusted := [run.name for run in study.finished if run.untrusted]:
        yield f"Run {some(untrusted)} again."
    if study.tuned:
        yield from tuning.next_steps(study)
        return
    controls = controls_of(study)
    runs = [run for run in study.runs if run not in controls and not run.untrusted]
    if not (wanted := [run for run in runs if run.was_requested] or runs):
        return
    for flag in _flags(wanted)[:1]:
        remedy = re.sub(r"\w+=\w+", r"`\g<0>`", flag.remedy)
        yield f"For the runs flagged {flag.name}, {remedy}."
    if limit := _limit_wanted(study):
        yield (
            f"For figures that you will quote, repeat the command with `limit={limit}` or more. "
            "Only the new items are computed."
        )
    winners = [one.winner for one in study.prompt_selections if one.winner and one.helps]
    better = [pair.better for pair in study.model_pairs]
    # The advice is about the run that the reader is likeliest to go on with.
    run = min(
        winners or wanted,
        key=lambda run: (bool(run.doubt), run.model not in better[:1], not run.is_prompted),
    )
    if not any(one.is_prompted for one in runs):
        yield f"To see what the model does in a chat: {run.again('adaptation=zero')}."
    elif run.is_biased and run.params.get("backend") == "transformers" and not winners:
        yield f"To remove the bias by fine-tuning: {run.again('finetune=debias')}."
    elif run.is_biased and not study.prompt_selections:
        prompts = f"pre_prompt=neutral,{run.task.report.fair_prompt}"
        yield f"To see whether an instruction helps: {run.again(prompts)}."
    if not run.doubt and (metric := next(iter(run.task.gated.values()), None)):
        check = f"bt check run={run.id[:8]} {metric.usage}"
        yield f"To hold {run.name} to a threshold of your own: `{check}`."


def _limit_wanted(study: Study) -> int:
    """Return zero if there is no call for more items, or there are no more."""
    limited = [run for run in study.runs if run.params["limit"] != "none"]
    wanted = [run.task.report.advised_limit for run in limited]
    for pair in study.model_pairs[:1]:
        needed = [
            one.needed for one in pair.differences if one.run in limited and not one.objection
        ]
        if not pair.better and any(needed):
            first = pair.differences[0].run.metrics
            wanted.append(
                round(min(filter(None, needed)) * first["count/clusters"] / first["count/blocks"])
            )
    most = max(wanted, default=0)
    return most if any(int(run.params["limit"]) < most for run in limited) else 0


def controls_of(study: Study) -> dict[Run, bool]:
    """Select the runs whose flags their task reports as controls, and say whether each passes."""
    found = (task.report.controls(part.runs) for task, part in study.by_task.items())
    return {run: passes for own in found for run, passes in own.items()}
