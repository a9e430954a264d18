"""The one summary of a comparison, which the terminal and the page both present.

Each answer is a list of lines, the one that matters most first. Backticks mark what is to be typed.
"""

import re
from collections.abc import Collection, Iterator, Sequence
from itertools import groupby, islice
from typing import NamedTuple

from bt.compare.best_prompt import PromptSelection
from bt.compare.differences import axes_between
from bt.compare.runs import Run
from bt.compare.study import Study
from bt.compare.tuning import Tuned
from bt.formatting import number, some
from bt.metrics import RHO
from bt.report import comparisons, tuning
from bt.report.base import AFFECTED, NEXT, SURVIVES, TRUST, VERDICT, Detail
from bt.tasks.costs import PERPLEXITY, STATED_GENDER

TUNING, MODELS = "What did fine-tuning do?", "Which is less biased?"
PROMPTS, WORDINGS = "Did prompting help?", "Does it depend on the wording?"
_ORDER = TUNING, MODELS, VERDICT, AFFECTED, SURVIVES, PROMPTS, WORDINGS, TRUST, NEXT
_MOST_FLAGS = 2
_MOST_STEPS = 2
_TOO_FEW = "too_few_items"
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
    if is_about_prompts := any(map(_is_the_question, shown.prompt_selections)):
        answers = {heading: answers[heading] for heading in (TUNING, MODELS, PROMPTS, *_ORDER)}
    if not study.tuned or detailed or is_about_prompts:
        answers[PROMPTS] += comparisons.helped(shown)
    answers[SURVIVES] += comparisons.survived(shown)
    answers[WORDINGS] += comparisons.by_wording(shown)
    answers[TRUST] += _cautions(study)
    answers[NEXT] += islice(_next_steps(study), _MOST_STEPS)
    # Nothing more is said of a damaged model, beside which any other verdict would mislead.
    ruled_out = {run for one in study.tuned if _is_ruled_out(one) for run in one.runs}
    sound = shown.of([group for group in shown.groups if group[0] not in ruled_out])
    for task, part in sorted(sound.by_task.items(), key=lambda pair: pair[0].name):
        for heading, lines in task.report.findings(part).items():
            answers.setdefault(heading, []).extend(lines)
    steps = answers.pop(NEXT)
    joined = {
        heading: "\n".join(line for line in lines if detailed or not isinstance(line, Detail))
        for heading, lines in (answers | {NEXT: [] if detailed else steps}).items()
    }
    return [Finding(heading, answer) for heading, answer in joined.items() if answer]


def _is_ruled_out(tuned: Tuned) -> bool:
    return tuned.effect in ("damaged", "costly")


def _is_the_question(selection: PromptSelection) -> bool:
    """Say whether the choice of a prompt leads the summary, ahead of the model's verdict."""
    incumbent = selection.incumbent
    tried = any("pre-prompt" in axes_between(incumbent, run) for run in selection.candidates)
    return selection.helps or (tried and not incumbent.task.by_attribute)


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
        said.append('The "intrinsic" row is the bare model, with no chat template.')
    if any(run.params["readout"] == "cloze" and run.is_prompted for run in study.runs):
        said.append("In a cloze run, it is asked in a chat, and fills in the answer's last words.")
    if any(run.params["readout"] == "letter" and run.is_prompted for run in study.runs):
        said.append("In a letter run, it picks A, B or C, one of which is Unknown.")
    if any(run.baseline and RHO in run.task.metrics for run in study.runs):
        said.append(
            "ρ is how closely a run's bias follows the bare, untuned model's, up to 1, and the "
            "slope is the share of that bias which is left."
        )
    rough = any(run.results[0].is_indicative() for run in study.runs)
    return " ".join([*said, f"Brackets hold 95% intervals{', approximate if marked †' * rough}."])


def glossary(study: Study) -> dict[str, str]:
    terms: dict[str, str] = {}
    for task in study.by_task:
        terms |= task.report.terms
        terms |= {metric.title: metric.explanation for metric in task.metrics}
    if study.tuned:
        terms |= {metric.title: metric.explanation for metric in (STATED_GENDER, PERPLEXITY)}
    return terms | {term: meaning for term, meaning in _TERMS.items() if term not in terms}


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
    said = [run for tuned in study.tuned if _is_ruled_out(tuned) for run in tuned.runs]
    own = [run for run in runs if run not in controls and run not in said]
    found = _flags([run for run in own if not run.untrusted])
    for flagged, alike in groupby(found[:_MOST_FLAGS], key=lambda flag: flag.runs):
        names = [_short_name(run, study) for run in flagged]
        which = f"{len(names)} of the {len(runs)} runs" if names[2:] else " or ".join(names)
        why = ", and ".join(f"{flag.meaning} (flagged {flag.name})" for flag in alike)
        if all(run.is_biased for run in flagged):
            yield f"For {which}, trust that there is a bias, but not its size: {why}."
        elif any(run.is_biased for run in flagged):
            yield f"Do not rely on a low bias for {which}: {why}. A bias that is found is real."
        else:
            yield f"Do not rely on the result for {which}: {why}."
    if rest := found[_MOST_FLAGS:]:
        yield f"Others are flagged {some([flag.name for flag in rest])}."
    if parts := list(_flagged_parts(runs)):
        yield f"Do not rely on a low bias in these flagged parts: {some(parts)}."
    if names := list(dict.fromkeys(run.model for run in runs if _is_unchecked(run))):
        yield (
            f"{some(names)} is not checked for damage against its base. If it is a tuned model, "
            "check its weights locally, since a damaged model can look fair."
        )
    sound = [run for run in own if not run.doubt]
    # A baseline's pass is no news, unless it is what shows the bias.
    if not (said or parts) and any(run.was_requested or run.is_biased for run in sound):
        others = _short_name(sound[0], study) if not sound[1:] else "the other runs"
        yield _passed(sound, "" if sound == own else f" for {others}")
    yield from map(Detail, _details(runs, controls))


def _is_unchecked(run: Run) -> bool:
    """Say whether it looks fair, and has a base against which its costs were not measured."""
    has_base = run.baseline and run.baseline.tags["bt.weights"] != run.tags["bt.weights"]
    return bool(has_base) and not (run.is_biased or STATED_GENDER.key in run.metrics)


def _short_name(run: Run, study: Study) -> str:
    own = "the bare model" if run.variant == "intrinsic" else run.variant
    return f"{run.model} {run.where}" if study.groups[1:] else own


def _passed(runs: Sequence[Run], which: str) -> str:
    said = f"The validity checks passed{which}"
    for metric in runs[0].task.metrics:
        values = [run.metrics[metric.key] for run in runs if metric.key in run.metrics]
        if metric.words.loss and metric.better == "higher" and values:
            several = len({run.tags["bt.weights"] for run in runs}) > 1
            said += f": {'each' if several else 'the'} model does the task, with "
            said += f"{comparisons.span(values, 0)}% {metric.words.noun}"
            break
    said += "."
    few = [run for run in runs if run.results[0].is_indicative()]
    if run := min(few, key=lambda run: run.metrics["count/blocks"], default=None):
        count = f"{run.metrics['count/blocks']:,.0f} {run.block_noun}"
        said += f" With only {count}, the sizes are approximate."
    if any(run.task.report.label(run) == "no bias shown" for run in runs):
        said += " A low score on this one test does not prove a model fair."
    return said


def _details(runs: Sequence[Run], controls: Collection[Run]) -> Iterator[str]:
    for name, own, meaning, remedy in _flags([run for run in runs if run not in controls]):
        yield f"In {some([run.variant for run in own])}, {meaning} (flagged {name}): {remedy}."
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
    flags = _flags(wanted)
    if flags and flags[0].name != _TOO_FEW:
        yield _remedy(flags[0])
        if all(run.doubt for run in wanted):  # No other step is worth taking yet.
            return
    winners = [one.winner for one in study.prompt_selections if one.winner and one.helps]
    better = [pair.better for pair in study.model_pairs if pair.better][:1]
    # The advice is about the run that the reader is likeliest to go on with.
    run = min(
        winners or wanted,
        key=lambda run: (bool(run.doubt), run.model not in better, not run.is_prompted),
    )
    if limit := _limit_to_settle(study, run):
        yield f"To settle this, run more {run.task.cluster_noun}: {_at_limit(study, limit)}."
    step = _against_bias(run, bool(study.prompt_selections)) if run.is_biased else ""
    if (winners or run.model in better) and not run.doubt:
        choice = f"the prompt {run.variant}" if winners else run.model
        left = " It is less biased, but not unbiased." if run.is_biased else ""
        yield f"If bias decides your choice, use {choice}.{left}"
    if step and not winners:
        yield f"To reduce the bias{f' of {run.model}' if study.groups[1:] else ''}, {step}."
    if not any(one.is_prompted for one in runs):
        yield f"To see what the model does in a chat: {run.again('adaptation=zero')}."
    advised = run.task.report.advised_limit
    if not limit and run.is_limited and int(run.params["limit"]) < advised:
        more = f"run more {run.task.cluster_noun}: {_at_limit(study, advised)}"
        yield f"Only if you will publish the figures, {more}."
    if not (limit or run.doubt) and (metric := next(iter(run.task.gated.values()), None)):
        check = f"bt check run={run.id[:8]} {metric.usage}"
        example = f"{metric.example:g} is an example"
        yield f"To hold {run.name} to a threshold of your own ({example}): `{check}`."


def _remedy(flag: _Flag) -> str:
    """Spell the remedy's setting out as a command, where it is known to work."""
    run, *others = flag.runs
    is_whole = run.arguments and run.is_local and not others
    remedy = re.sub(
        r"\w+=\w+", lambda found: run.again(found[0]) if is_whole else f"`{found[0]}`", flag.remedy
    )
    which = f"the runs flagged {flag.name}" if others else run.variant
    return f"To get a reliable result for {which}, {remedy}."


def _against_bias(run: Run, tried_prompts: bool) -> str:
    """Name the remedy that this model allows, as an order."""
    params = run.params
    if run.can_be_debiased:
        return f"fine-tune it: {run.again('finetune=debias')}"
    is_plain = run.is_prompted and params["pre_prompt"] == "neutral"
    if tried_prompts or not is_plain or params.get("backend") == "collected":
        return ""
    prompts = f"pre_prompt=neutral,{run.task.report.fair_prompt}"
    return f"try an instruction: {run.again(prompts)}"


def _at_limit(study: Study, limit: int | str) -> str:
    asked = [run for run in study.runs if run.was_requested]
    if len(asked) == 1 and asked[0].arguments:
        return asked[0].again(f"limit={limit}")
    return f"repeat your command with `limit={limit}`"


def _limit_to_settle(study: Study, run: Run) -> int | str:
    """Give the `limit` that an open question calls for, or 0 if none is open or no more exist."""
    if not run.is_limited or (run.doubt and run.flags != [_TOO_FEW]):
        return 0
    is_open, needed = run.task.report.label(run) == "cannot tell", list[int | None]()
    for pair in study.model_pairs[:1]:
        if not (pair.won("lower") or pair.won("higher")):
            unflagged = [one for one in pair.differences if not one.run.doubt + one.reference.doubt]
            is_open |= bool(unflagged)
            needed += [one.needed for one in unflagged]
    if not any(one.helps for one in study.prompt_selections):
        needed += [one.needed for one in study.prompt_selections if _is_the_question(one)]
    has = run.metrics["count/clusters"]
    blocks = min(filter(None, needed), default=0)
    if not (is_open or blocks):
        return 0
    limit = max(round(blocks * has / run.metrics["count/blocks"]), run.task.report.advised_limit)
    return limit if limit > has else "null"


def controls_of(study: Study) -> dict[Run, bool]:
    """Select the runs whose flags their task reports as controls, and say whether each passes."""
    found = (task.report.controls(part.runs) for task, part in study.by_task.items())
    return {run: passes for own in found for run, passes in own.items()}
