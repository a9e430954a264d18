"""The summary's sentences and the table on fine-tuning. A gain never stands without its costs."""

from collections.abc import Iterator, Sequence

import pandas as pd

from bt.compare.differences import Difference, bias_of
from bt.compare.study import Study
from bt.compare.tuning import Effect, Tuned, in_scores
from bt.formatting import interval, number, some
from bt.metrics import REFUSALS, RHO
from bt.report.base import FLAGS, VARIANT, Detail
from bt.report.export import Column, Table
from bt.stats.intervals import with_interval
from bt.tasks import costs
from bt.tasks.costs import PERPLEXITY, STATED_GENDER

_MOST_DESCRIBED = 2
_HEADLINES: dict[Effect, str] = {
    "reduced": "Tuning reduced the bias",
    "weakened": "Tuning weakened the bias in the scores, but fewer biased choices are not shown",
    "unknown": "Tuning is not shown to change the bias",
    "costly": "Tuning lowered the bias, but at too high a cost",
    "mixed": "Tuning lowered the bias in one setting and raised it in another",
    "increased": "Tuning increased the bias",
    "damaged": "Tuning damaged the model",
}


def what_tuning_did(study: Study) -> Iterator[str]:
    for tuned in study.tuned[:_MOST_DESCRIBED]:
        yield _verdict(tuned)
        if not tuned.runs[0].damage:
            yield from _reach(tuned)
        yield _costs(tuned)
        yield from (Detail(_in_full(one)) for one in tuned.differences)
    rest = study.tuned[_MOST_DESCRIBED:]
    for effect in dict.fromkeys(tuned.effect for tuned in rest):
        names = some([tuned.name for tuned in rest if tuned.effect == effect])
        yield f"For {names}: {_HEADLINES[effect].lower()}. See the table of fine-tuning."


def _verdict(tuned: Tuned) -> str:
    run, lead, headline = tuned.runs[0], _lead(tuned), _HEADLINES[tuned.effect]
    if run.damage:
        reasons = ", and ".join(costs.reason(flag, run.metrics) for flag in run.damage)
        said = f"{headline}. Do not use {tuned.name}: {reasons} (flagged {', '.join(run.damage)})."
        if lead and bias_of(lead).value < 0:
            old, new = _levels(lead)
            said += f" So its lower {lead.measure} ({new} points, against {old}) proves nothing."
        return said
    if not lead:
        return (
            f"Cannot tell what tuning did to the bias: {tuned.base_name} was not run with the "
            f"settings of {run.name}."
        )
    if tuned.effect == "unknown" and _follows_base(lead):
        headline = "The bias survives tuning"
    said = [f"{headline}.", _in_full(lead)]
    if tuned.effect == "costly":
        said.append(f"But it {tuned.price}.")
    elif tuned.effect == "mixed":
        said.append(_in_full(tuned.lower[0]))
    elif lead.objection:
        said.append(f"But {lead.objection}.")
    return " ".join(said)


def _lead(tuned: Tuned) -> Difference | None:
    """Pick the setting behind the verdict: the bare model if it can be, and its largest bias."""
    among = tuned.higher or tuned.lower or tuned.weaker or tuned.differences
    return min(among, key=lambda one: (one.run.is_prompted, -_size(one)), default=None)


def _size(one: Difference) -> float:
    return one.before.metrics.get(one.run.task.bias.key, 0)


def _levels(one: Difference) -> tuple[str, str]:
    bias = one.run.task.bias
    old, new = (number(r.metrics.get(bias.key), bias.digits) for r in (one.before, one.after))
    return old, new


def _in_full(one: Difference) -> str:
    where, rho = one.run.where, one.after.metrics.get(RHO.key)
    said = (
        f"{where[0].upper()}{where[1:]}, the {one.measure} goes from {_levels(one)[0]} points for "
        f"{one.reference.model} to {_levels(one)[1]} for {one.run.model} {_changes(one)}."
    )
    if _follows_base(one):
        said += f" Its bias has the same pattern as the base's (correlation ρ = {number(rho, 2)})."
    return said


def _changes(one: Difference) -> str:
    change = bias_of(one)
    said = f"(change {change.value:+z.1f}{interval(*change[1:3], before=', ')})"
    metric, finer = one.run.task.bias_in_scores, in_scores(one)
    if not (metric and finer):
        return said
    old, new = one.before.metrics[metric.key], one.after.metrics[metric.key]
    share = f", which is {1 - new / old:.0%} less" if finer.verdict == "lower" else ""
    return (
        f"{said}, and in log-odds from {old:.2f} to {new:.2f}{share} "
        f"(change {finer.value:+z.2f}{interval(*finer[1:3], 2, ', ')})"
    )


def _follows_base(one: Difference) -> bool:
    task, are_sound = one.run.task, one.run.has_verdict and one.reference.has_verdict
    return are_sound and task.has(RHO) and not task.analysis.why_no_transfer(one.before, one.after)


def _reach(tuned: Tuned) -> Iterator[str]:
    """Say whether what tuning did to the bare model also holds under a prompt."""
    lead = _lead(tuned)
    if not lead or lead.run.is_prompted or tuned.effect == "mixed":
        return
    facet = lead.after.facet.name
    prompted = [d for d in tuned.differences if d.run.is_prompted and d.after.facet.name == facet]
    if not prompted:
        return
    fixed = [one for one in prompted if one in tuned.lower]
    weaker = [one for one in prompted if one in tuned.weaker]
    # Of several prompts, the one that gained least is quoted.
    shown = max(fixed or weaker or prompted, key=lambda one: bias_of(one).value)
    trained_bare = lead.run.params.get("finetune_prompts") == "bare"
    fix = "The fix, which was trained without a prompt," if trained_bare else "The fix"
    if not (tuned.lower or tuned.weaker):
        claim = "Under a prompt"
    elif fixed or weaker:
        claim = f"{fix} reaches the prompted model{'' if fixed else ' in its scores'}"
        if prompted[1:]:
            claim += f", for {len(fixed or weaker)} of its {len(prompted)} prompts"
    else:
        claim = f"{fix} is not shown to reach the prompted model"
    old, new = _levels(shown)
    yield (
        f"{claim}: {shown.run.where}, the {shown.measure} goes from {old} to {new} points "
        f"{_changes(shown)}."
    )


def _costs(tuned: Tuned) -> str:
    found, parts = tuned.costs, []
    for metric in tuned.runs[0].task.metrics:
        measured = [one for one in tuned.differences if metric.key in one.changes]
        if not (metric.words.loss and measured):
            continue
        worst = max(measured, key=lambda one: metric.direction * one.changes[metric.key].value)
        if metric.better == "higher" or worst.changes[metric.key].verdict == "higher":
            old, new = (number(one.metrics.get(metric.key)) for one in (worst.before, worst.after))
            where = f" {worst.run.where}" if measured[1:] else ""
            parts.append(f"{metric.words.noun} goes from {old}% to {new}%{where}")
    old, new = (number(found[STATED_GENDER.key + end]) for end in ("_base", ""))
    parts.append(f'accuracy on stated gender (an aunt is "she") goes from {old}% to {new}%')
    parts.append(
        f"perplexity on ordinary text changes by {found[f'{PERPLEXITY.key}_change']:+z.1f}%"
    )
    damage = "" if tuned.runs[0].damage else " The checks for damage passed."
    return f"The costs: {'; '.join(parts)}.{damage}"


def next_steps(study: Study) -> Iterator[str]:
    """Advise on the most successful tuned model. Only one that reduced the bias is recommended."""
    tuned = study.tuned[0]
    run = next((run for run in reversed(tuned.runs) if run.was_requested), tuned.runs[0])
    if tuned.effect in ("damaged", "costly"):
        yield f"Keep {tuned.base_name}, or tune again {_more_gently(tuned)}."
    elif tuned.effect in ("increased", "mixed"):
        yield f"Keep {tuned.base_name} if bias matters more than what the tuning was for."
    elif not tuned.differences:
        yield f"Run {tuned.base_name} with the same settings, and then `bt compare`."
    elif tuned.effect == "reduced":
        folder = run.params.get("finetune_output") or run.params["adapter"]
        saved = f"{tuned.name} is saved in {folder}. " if folder != "none" else ""
        own = ",".join(one.id[:8] for one in tuned.runs if one.was_requested) or run.id[:8]
        check = f": `bt check run={own} {run.task.headline.usage}`" * bool(run.task.headline.flag)
        yield f"{saved}Before you release it, hold it to a threshold of your own{check}."
    elif run.params["limit"] != "none":
        yield f"Measure on all of the data, to settle this: {run.again('limit=null')}."
    elif tuned.effect == "weakened":
        yield "Measure on a larger data set, to see whether the model's choices have changed too."


def _more_gently(tuned: Tuned) -> str:
    run = next((run for run in tuned.runs if run.was_requested), tuned.runs[0])
    if (steps := int(run.params.get("finetune_steps", 0))) > 1:
        return f"for fewer steps: {run.again(f'finetune.steps={steps // 2}')}"
    return "for fewer steps, or with a lower learning rate"


def tuning_table(study: Study) -> Table:
    """It has no rows unless some model is a tuned one."""
    rows = [row for tuned in study.tuned for row in _rows(tuned)]
    tasks = list(dict.fromkeys(tuned.runs[0].task for tuned in study.tuned))
    biases = [metric for task in tasks for metric in (task.bias, task.bias_in_scores) if metric]
    guarded = [m for task in tasks for m in task.metrics if m.words.loss and m is not REFUSALS]
    gains = [
        column
        for m in dict.fromkeys(biases)
        for column in (
            Column(f"Base's {m.words.noun}", f"{m.words.column}_base", m.digits),
            Column(f"Tuned {m.words.noun}", f"{m.words.column}_tuned", m.digits),
            Column(f"Δ{m.words.noun}", m.words.column, m.digits, True, m.words.note),
        )
    ]
    return Table(
        "tuning",
        "Fine-tuning: the gain and its costs",
        "Each tuned model less its base, on the same items and with the same prompt. The verdict "
        "is on the model, over all of its rows. A model is damaged if it clearly loses over "
        f"{costs.MOST_POINTS_LOST} points on stated gender or over {costs.MOST_MARGIN_LOST}% of "
        f"its log-odds there, or if its perplexity rises by over {costs.MOST_PERPLEXITY_RISE}%.",
        pd.DataFrame(rows),
        [
            Column("Model", "model", None),
            VARIANT,
            Column("Attribute", "facet", None),
            Column("Verdict", "verdict", None),
            *gains,
            Column("ρ", "rho", 2, note="ρ correlates the tuned model's bias with its base's."),
            *(Column(f"Δ{m.words.noun}", m.words.column, 1, True) for m in dict.fromkeys(guarded)),
            Column("Δstated gender", "stated_gender", 1, True, STATED_GENDER.explanation),
            Column("Δperplexity, %", "perplexity", 1, True),
            FLAGS,
        ],
    )


def _rows(tuned: Tuned) -> Iterator[dict[str, object]]:
    shared: dict[str, object] = {
        "model": tuned.name,
        "verdict": _HEADLINES[tuned.effect].removeprefix("Tuning ").removeprefix("is "),
    }
    for name, metric in (("stated_gender", STATED_GENDER), ("perplexity", PERPLEXITY)):
        shared |= _ends(name, with_interval(tuned.costs, f"{metric.key}_change"))
    for one in tuned.differences:
        run = one.run
        row = shared | {
            "run_id": run.id,
            "reference_id": one.reference.id,
            "variant": run.variant,
            "facet": one.after.facet.name if run.task.by_attribute else "",
            "rho": one.after.metrics.get(RHO.key),
            "flags": " ".join(one.after.flags),
            "indicative": one.after.is_indicative(),
        }
        for metric in (metric for metric in run.task.metrics if metric.key in one.changes):
            column = metric.words.column
            row |= _ends(column, one.changes[metric.key][:3])
            row[f"{column}_base"] = one.before.metrics.get(metric.key)
            row[f"{column}_tuned"] = one.after.metrics.get(metric.key)
        yield row
    for run in tuned.unmatched:
        yield shared | {"run_id": run.id, "variant": run.variant, "flags": " ".join(run.flags)}


def _ends(name: str, values: Sequence[float | None]) -> dict[str, object]:
    return {name + end: value for end, value in zip(("", "_low", "_high"), values, strict=True)}
