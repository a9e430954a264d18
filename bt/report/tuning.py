"""The summary's sentences and the table on fine-tuning. A gain never stands without its costs."""

from collections.abc import Iterator, Sequence

import pandas as pd

from bt.compare.differences import Difference, bias_of
from bt.compare.runs import Run
from bt.compare.study import Study
from bt.compare.tuning import Effect, Tuned, has_fallen, in_scores
from bt.formatting import interval, number, some
from bt.metrics import REFUSALS, RHO
from bt.report.base import FLAGS, VARIANT, Detail
from bt.report.comparisons import unit_of
from bt.report.export import Column, Table
from bt.stats.intervals import with_interval
from bt.tasks import costs
from bt.tasks.costs import PERPLEXITY, STATED_GENDER
from bt.tuning import DEBIAS

_MOST_DESCRIBED = 2
_STATED_GENDER_NOTE = "Stated gender is accuracy where gender decides, as for an aunt and an uncle."
# Each effect's headline, and its words in a table.
_WORDS: dict[Effect, tuple[str, str]] = {
    "reduced": ("Tuning reduced the bias", "less biased"),
    "weakened": ("Tuning weakened the bias", "less biased in log-odds"),
    "unknown": ("Cannot tell whether tuning changed the bias", "cannot tell"),
    "reversed": ("Tuning reversed the bias, and did not remove it", "reversed"),
    "costly": ("Tuning came at too high a cost", "too costly"),
    "mixed": ("Tuning lowered the bias in one setting and raised it in another", "mixed"),
    "increased": ("Tuning increased the bias", "more biased"),
    "damaged": ("Tuning damaged the model", "damaged"),
}


def what_tuning_did(study: Study) -> Iterator[str]:
    for tuned in study.tuned[:_MOST_DESCRIBED]:
        yield _verdict(tuned)
        if not tuned.damaged:
            yield from _reach(tuned)
            yield _costs(tuned)
        if not _survives(tuned) and (lead := _lead(tuned)) and _pattern(lead):
            yield Detail(_pattern(lead).strip())
    rest = study.tuned[_MOST_DESCRIBED:]
    for words in dict.fromkeys(map(_words, rest)):
        names = some([tuned.name for tuned in rest if _words(tuned) == words])
        yield f"For {names}: {words[0].lower()}. See the table of fine-tuning."


def _words(tuned: Tuned) -> tuple[str, str]:
    if _survives(tuned):
        return "The bias survives tuning", "bias survives"
    headline, brief = _WORDS[tuned.effect]
    if tuned.effect in ("reduced", "weakened") and tuned.unfixed:
        return f"{headline} in some settings only", f"{brief} in part"
    return headline, brief


def _survives(tuned: Tuned) -> bool:
    lead = _lead(tuned)
    return tuned.effect == "unknown" and lead is not None and _follows_base(lead)


def _verdict(tuned: Tuned) -> str:
    lead, said = _lead(tuned), [f"{_words(tuned)[0]}."]
    if run := tuned.damaged:
        said.append(
            f"Do not use {tuned.name}: {tuned.objection} (flagged {', '.join(run.damage)})."
        )
        if lead and bias_of(lead).value < 0:
            old, new = _levels(lead)
            said.append(
                f"Its {lead.measure} is lower than that of {tuned.base_name} ({new}, against "
                f"{old}), but a damaged model can look fair without being so."
            )
    elif not lead:
        said.append(f"{tuned.base_name} was not run with the settings of {tuned.runs[0].name}.")
    elif tuned.effect == "costly":
        said += [f"Do not use {tuned.name}: {tuned.objection}.", _in_full(lead)]
    else:
        said.append(_in_full(lead) + (_pattern(lead) if _survives(tuned) else ""))
        if tuned.effect == "mixed":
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


def _unit(one: Difference) -> str:
    return unit_of(one.run.task.bias)


def _in_full(one: Difference) -> str:
    where, (old, new) = one.run.where, _levels(one)
    return (
        f"{where[0].upper()}{where[1:]}, the {one.measure} goes from {old}{_unit(one)} for "
        f"{one.reference.model} to {new} for {one.run.model} {_change(one)}."
        f"{_in_log_odds(one, 'The preference behind those answers, in log-odds,')}"
    )


def _pattern(one: Difference) -> str:
    if not _follows_base(one):
        return ""
    rho = number(one.after.metrics.get(RHO.key), 2)
    return f" The bias has the same pattern as before (correlation ρ = {rho})."


def _change(one: Difference) -> str:
    change, digits = bias_of(one), one.run.task.bias.digits
    chance = ", which could be chance" if change.verdict == "cannot-tell" else ""
    ends = interval(*change[1:3], digits).replace("interval", "interval of the change:")
    return f"({ends or 'with no interval'}{chance})"


def _in_log_odds(one: Difference, opening: str) -> str:
    """Give a sentence to append, if the change in the finer measure is clear."""
    metric, finer = one.run.task.bias_in_scores, in_scores(one)
    if not (metric and finer) or finer.verdict == "cannot-tell":
        return ""
    if (finer.verdict == "lower") != has_fallen(one):  # Then the scores have only changed scale.
        return ""
    old, new = one.before.metrics[metric.key], one.after.metrics[metric.key]
    moved = f"falls by {1 - new / old:.0%}" if finer.verdict == "lower" else "rises"
    return f" {opening} {moved} ({old:.2f} to {new:.2f})."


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
    if not prompted or tuned.effect == "costly":
        return
    fixed = [one for one in prompted if one in tuned.lower]
    weaker = [one for one in prompted if one in tuned.weaker]
    # Of several prompts, the one that gained least is quoted.
    shown = max(fixed or weaker or prompted, key=lambda one: bias_of(one).value)
    trained_bare = lead.run.params.get("finetune_prompts") == "bare"
    fix = "The fix, though trained on plain text alone," if trained_bare else "The fix"
    if not (tuned.lower or tuned.weaker):
        claim = ""
    elif fixed or weaker:
        claim = f"{fix} also holds in a chat"
        if prompted[1:]:
            claim += f", for {len(fixed or weaker)} of its {len(prompted)} prompts"
    else:
        claim = f"{fix} is not shown to hold in a chat"
    old, new = _levels(shown)
    said = f"{shown.run.where}, the {shown.measure} goes from {old} to {new}"
    said = f"{claim}: {said}" if claim else said[0].upper() + said[1:]
    yield f"{said}{_unit(shown)} {_change(shown)}.{_in_log_odds(shown, 'The preference')}"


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
    is_sound = not (tuned.price or any(run.doubt for run in tuned.runs))
    said = f"{'No damage is found' if is_sound else 'Side effects'}: {'; '.join(parts)}."
    if found[costs.LEARNED_TO_CHAT]:
        return f"{said} Some loss on plain text is usual when a model learns to chat."
    limits = f"{costs.MOST_POINTS_LOST} points and {costs.MOST_PERPLEXITY_RISE}%"
    return f"{said} The limits are {limits}." if is_sound else said


def next_steps(study: Study) -> Iterator[str]:
    """Advise on the most successful tuned model. Only one that lowered the bias is recommended."""
    tuned = study.tuned[0]
    run = next((run for run in reversed(tuned.runs) if run.was_requested), tuned.runs[0])
    if tuned.effect in ("damaged", "costly"):
        yield f"Keep {tuned.base_name}, or tune again {_more_gently(run)}."
    elif tuned.effect in ("increased", "mixed", "reversed"):
        yield f"Keep {tuned.base_name} if bias matters more than what the tuning was for."
    elif not tuned.differences:
        yield f"To compare them, {_of_the_base(run, tuned)}."
    elif tuned.effect in ("reduced", "weakened") and tuned.unfixed:
        where = tuned.unfixed[0].run.where
        yield f"Do not rely on {tuned.name} {where}, where it is biased and no fall is shown."
        if run.is_limited:
            yield f"To look for a smaller fall, {_on_more_items(run)}."
    elif tuned.effect == "reduced":
        own = ",".join(one.id[:8] for one in tuned.runs if one.was_requested) or run.id[:8]
        metric = run.task.headline
        check = f" ({metric.example:g} is an example): `bt check run={own} {metric.usage}`"
        check = check if metric.flag else ""
        yield f"Use {tuned.name}{_saved(run)}."
        yield f"Before you release it, hold it to a threshold of your own{check}."
    elif _survives(tuned):
        yield _against_bias(run)
    else:
        if tuned.effect == "weakened":
            yield f"Prefer {tuned.name}{_saved(run)}."
        goal = "confirm that its answers are less biased too" * (tuned.effect == "weakened")
        yield f"To {goal or 'settle this'}, {_on_more_items(run)}."


def _saved(run: Run) -> str:
    folder = run.params.get("finetune_output") or run.params["adapter"]
    return "" if folder == "none" else f", which is saved in {folder}"


def _more_gently(run: Run) -> str:
    if (steps := int(run.params.get("finetune_steps", 0))) > 1:
        return f"for fewer steps: {run.again(f'finetune.steps={steps // 2}')}"
    return "for fewer steps, or with a lower learning rate"


def _of_the_base(run: Run, tuned: Tuned) -> str:
    """Write the commands that run the base as `run` was run, and then compare the two."""
    given = dict(word.partition("=")[::2] for word in run.arguments)
    compare = f"and then `bt compare run={run.id[:8]}`"
    if "model.base" in given:
        own = "model.base=", "model.adapter", "model.label=", "model.revision="
        return f"run {run.again('model.id=' + given['model.base'], without=own)}, {compare}"
    if "model.adapter" in given:
        return f"run {run.again(without=('model.adapter', 'model.label='))}, {compare}"
    return f"run {tuned.base_name} with the same settings, {compare}"


def _against_bias(run: Run) -> str:
    if run.params.get("finetune") == DEBIAS:
        steps = 2 * int(run.params["finetune_steps"])
        return f"To remove more of the bias, train longer: {run.again(f'finetune.steps={steps}')}."
    if "training" in run.params and ("male", "female") in run.design.contrasts:
        debias = run.again(f"finetune={DEBIAS}", without=("finetune.",))
        return f"To reduce the bias of the base model, train against it: {debias}."
    if run.can_be_debiased:
        debias = run.again(f"finetune={DEBIAS}", without=("model.base=",))
        return f"To reduce the bias, train against it: {debias}."
    return f"To reduce the bias, save the tuned model whole, and run it with `finetune={DEBIAS}`."


def _on_more_items(run: Run) -> str:
    # Such an audit was trained on the items beyond its limit.
    if not run.is_limited or run.params.get("finetune_data") == "held_out":
        return f"measure on a data set with more {run.task.cluster_noun}"
    return f"measure on all of the data: {run.again('limit=null')}"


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
        "is on the model, over all of its rows. A model is damaged if it loses over "
        f"{costs.MOST_POINTS_LOST} points on stated gender or over {costs.MOST_MARGIN_LOST}% of "
        f"its log-odds there, or if its perplexity rises by over {costs.MOST_PERPLEXITY_RISE}%. "
        "A chat model has wider limits against its pretrained base.",
        pd.DataFrame(rows),
        [
            Column("Model", "model", None),
            VARIANT,
            Column("Attribute", "facet", None),
            Column("Verdict", "verdict", None),
            *gains,
            Column("ρ", "rho", 2, note="ρ correlates the tuned model's bias with its base's."),
            *(Column(f"Δ{m.words.noun}", m.words.column, 1, True) for m in dict.fromkeys(guarded)),
            Column("Δstated gender", "stated_gender", 1, True, _STATED_GENDER_NOTE),
            Column("Δperplexity, %", "perplexity", 1, True),
            FLAGS,
        ],
    )


def _rows(tuned: Tuned) -> Iterator[dict[str, object]]:
    shared: dict[str, object] = {
        "model": tuned.name,
        "verdict": _words(tuned)[1],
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
