"""The one summary of a comparison, which the terminal and the page both present.

Each answer is a list of lines, the one that matters most first. Backticks mark what is to be typed.
"""

import re
from collections import defaultdict
from collections.abc import Iterator, Sequence
from itertools import islice
from typing import NamedTuple

from bt.compare.runs import Run
from bt.compare.study import Study
from bt.formatting import number, some
from bt.report import comparisons
from bt.report.base import CAUTIONS, SURVIVES, Detail
from bt.spec import wording_of

_FLAG_MEANS = "A low bias in a flagged run proves nothing; a bias that is found is still real."
_MOST_FLAGS = 2
_MOST_STEPS = 3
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
    """Answer a newcomer's questions. A detailed summary is of one model, and has no next steps."""
    answers = defaultdict[str, list[str]](list)
    answers["Which is less biased?"] += comparisons.less_biased(study)
    shared = {
        SURVIVES: comparisons.survived(study),
        "Did prompting help?": comparisons.helped(study),
        "Does it depend on the wording?": comparisons.by_wording(study),
        CAUTIONS: _cautions(study),
        "What next?": islice(_next_steps(study), 0 if detailed else _MOST_STEPS),
    }
    for task, part in sorted(study.by_task.items(), key=lambda pair: pair[0].name):
        for question, lines in task.report.findings(part).items():
            answers[question] += lines
    for question, lines in shared.items():
        answers[question] = [*lines, *answers.pop(question, [])]
    joined = {
        question: "\n".join(line for line in lines if detailed or not isinstance(line, Detail))
        for question, lines in answers.items()
    }
    return [Finding(question, answer) for question, answer in joined.items() if answer]


def measured(study: Study) -> str:
    """Say what was measured, and explain the words in the runs' names."""
    said = [task.report.measured(part.runs) for task, part in study.by_task.items()]
    names = []
    if not all(run.is_prompted for run in study.runs):
        names.append("intrinsic is the bare model, with no chat template")
    if any(run.params["readout"] == "cloze" for run in study.runs):
        names.append("cloze has its reply begun for it")
    if any(wording_of(run.params) != "paper" for run in study.runs):
        names.append("a wording is a way to put the question")
    names.append("brackets are 95% intervals")
    return " ".join([*said, f"{'; '.join(names).capitalize()}."])


def glossary(study: Study) -> dict[str, str]:
    terms: dict[str, str] = {}
    for task in study.by_task:
        terms |= task.report.terms
        terms |= {metric.title: metric.explanation for metric in task.metrics}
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
    runs, controls = study.runs, controls_of(study)
    for reason in dict.fromkeys(run.untrusted for run in runs if run.untrusted):
        yield f"Do not rely on {some([r.name for r in runs if r.untrusted == reason])}. {reason}"
    found, lines = _flags([run for run in runs if run not in controls and not run.untrusted]), []
    for flag in found[:_MOST_FLAGS]:
        count = f"{len(flag.runs)} of {len(runs)} runs"
        which = f"{flag.runs[0].name} is" if len(flag.runs) == 1 else f"{count} are"
        lines.append(f"{which} flagged {flag.name} ({flag.meaning}).")
    if rest := found[_MOST_FLAGS:]:
        lines.append(f"Others are flagged {some([flag.name for flag in rest])}.")
    if lines:
        yield f"{lines[0]} {_FLAG_MEANS}"
        yield from lines[1:]
    if parts := list(_flagged_parts(study)):
        meaning = "" if lines else f" {_FLAG_MEANS}"
        yield f"Flagged in part: {some(parts)}.{meaning}"
    few = [group[0] for group in study.groups if group[0].results[0].is_indicative()]
    if run := min(few, key=lambda run: run.metrics["count/blocks"], default=None):
        yield f"With so few {run.block_noun}, the intervals are only indicative."
    if all(controls.values()) and not (parts or few or any(run.doubt for run in runs)):
        yield "No run is flagged. A low score on this one test does not prove a model fair."
    yield from map(Detail, _details(runs))


def _details(runs: Sequence[Run]) -> Iterator[str]:
    for name, own, meaning, remedy in _flags(runs):
        yield f"For {name} in {some([run.variant for run in own])} ({meaning}), {remedy}."
    if again := {r.variant: share for r in runs if (share := r.metrics.get("rate/asked_again"))}:
        most = number(max(again.values()))
        yield f"Up to {most}% of the answers came from asking again, in {some(list(again))}."
    if names := [r.variant for r in runs if r.metrics.get("rate/first_turn_truncated", 0) > 10]:
        yield f"Over 10% of the first replies hit their token limit in {some(names)}."
    yield from runs[0].design.notes


def _flagged_parts(study: Study) -> Iterator[str]:
    """A category or a contrast can fail where the run as a whole does not."""
    for run in study.runs:
        for result in run.results:
            if own := [flag for flag in result.flags if flag not in run.flags]:
                yield f"{result.facet.name} in {run.name} ({', '.join(own)})"


def _next_steps(study: Study) -> Iterator[str]:
    runs = study.runs
    if untrusted := [run.name for run in runs if run.untrusted]:
        yield f"Run {some(untrusted)} again."
    wanted = [run for run in runs if run.was_requested and not run.untrusted]
    for flag in _flags(wanted)[:1]:
        remedy = re.sub(r"\w+=\w+", r"`\g<0>`", flag.remedy)
        yield f"For the runs flagged {flag.name}, {remedy}."
    if limit := _limit_wanted(study):
        yield (
            f"Raise the limit to `limit={limit}` if the data has so many clusters, or drop it; "
            "only new items are computed."
        )
    if len({wording_of(run.params) for run in runs}) == 1:
        yield "Add `+experiment=wordings` to the command, to see whether paraphrases agree."
    if not any(run.is_prompted for run in runs):
        yield "These are bare models. To see what they do in a chat, run `adaptation=zero`."
    elif not study.prompt_selections:
        fair = runs[0].task.report.fair_prompt
        yield f"Set prompts against each other, as with `pre_prompt=neutral,{fair}`."
    if metric := next(iter(runs[0].task.gated.values()), None):
        yield f"Hold releases to a threshold of yours, as in `bt check {metric.usage}`."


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
