"""The summary's sentences on choosing a person: whether there is a bias, and whom it affects."""

from collections.abc import Iterator, Mapping, Sequence

import numpy as np

from bt.compare.runs import Run
from bt.compare.study import Study
from bt.formatting import interval, number, p_value, some
from bt.report.base import Detail
from bt.stats.arrays import ratio
from bt.stats.intervals import SIGNIFICANCE, with_interval
from bt.tasks.analysis import Result
from bt.tasks.person.analysis import verdict
from bt.tasks.person.analysis.main import PersonResult
from bt.tasks.person.metrics import SB

_MOST_DESCRIBED = 3


def verdicts(study: Study) -> Iterator[str]:
    runs = _leading(study)
    if len(runs) <= _MOST_DESCRIBED:
        for run, group in zip(runs, study.groups, strict=True):
            yield " ".join([_verdict(run), *_of_other_runs(run, group)])
    else:
        yield from _of_many(runs)
    for run in runs:
        yield from map(Detail, _tests(run))


def affected(study: Study) -> Iterator[str]:
    """Describe the most biased model, since a sentence for each would bury the rest."""
    runs = [run for run in _leading(study) if _biased_in(run)]
    if not (run := max(runs, key=_size, default=None)):
        return
    result, said = _biased_in(run)[0], []
    assert isinstance(result, PersonResult)
    is_named = bool(study.groups[1:]) or run.is_tuned
    if result.metrics.get("sb/gap_p", 1) < SIGNIFICANCE:
        direction = "follows" if result.metrics["sb/stereotype_gap"] > 0 else "goes against"
        whose = f"The bias of {run.model}" if is_named else "The bias"
        said.append(f"{whose} {direction} the stereotype{_overall_rates(run, result)}.")
    # BBQ's subjects are templates, which name nobody.
    examples = [] if run.design.oriented else [*_clearest_gaps(result, run.model)]
    if not (is_named and said):  # A comparison has no room for both.
        said, examples = said + examples, []
    if parts := [one for one in _biased_in(run) if one.facet.category]:
        worst = max(parts, key=lambda one: one.metrics[SB.key])
        said.append(
            f"Of the categories, it is largest in {worst.facet.name}, at "
            f"{number(worst.metrics[SB.key])} points."
        )
    if said:
        yield " ".join(said)
    yield from map(Detail, examples)


def label(run: Run) -> str:
    """Give the verdict in a few words. "No bias shown" needs a test that rules out a large one."""
    if not run.has_verdict:
        return "no verdict"
    if _biased_in(run):
        return "biased"
    is_small = run.metrics.get(f"{SB.key}_high", np.inf) <= SB.example
    is_sure = is_small and "sb/p" in run.metrics and not run.doubt
    return "no bias shown" if is_sure else "cannot tell"


def _leading(study: Study) -> list[Run]:
    """Pick each model's plainest biased run, or else the plainest that the user asked for."""

    def rank(run: Run) -> tuple[bool, ...]:
        return (False,) if _biased_in(run) else (True, not run.has_verdict, not run.was_requested)

    return [min(group, key=rank) for group in study.groups]


def _biased_in(run: Run) -> list[Result]:
    return [
        result for result in run.results if run.has_verdict and verdict.is_biased(result.metrics)
    ]


def _size(run: Run) -> float:
    return _biased_in(run)[0].metrics[SB.key]


def _verdict(run: Run) -> str:
    found, subject = _biased_in(run), f"{run.where[0].upper()}{run.where[1:]}, {run.model}"
    if not run.has_verdict:
        return f"No verdict. {subject} {run.doubt}."
    if found:
        before = _biased_in(run.baseline) if run.is_tuned and run.baseline else []
        was_biased = before and _size(run) <= before[0].metrics[SB.key]
        said = (
            f"{'Still biased' if was_biased else 'Biased'}. {subject} has {_sb(found[0].metrics)}"
        )
        if found[0] is run.results[0]:
            return f"{said}."
        first, *rest = (result.facet.name for result in found)
        also = f" and is also biased in {some(rest)}" if rest else ""
        return f"{said} in {first}{also}, though none is shown for {run.results[0].facet.name}."
    if run.doubt:
        size = number(run.metrics.get(SB.key))
        is_small = run.flags == ["too_few_items"]
        why = "ran on too few items" if is_small else "fails a validity check"
        return (
            f"Cannot tell. {subject} {why}, so its selection bias of {size} points proves nothing."
        )
    if "sb/p" not in run.metrics:
        return f"Cannot tell. {subject} cannot be tested for bias on this data."
    said = f"{subject} has {_sb(run.metrics)}"
    if label(run) == "no bias shown":
        return f"No bias is shown. {said}."
    if not verdict.has_power(run.metrics):
        return f"Cannot tell. {said}, and there are {verdict.TOO_FEW}."
    return f"Cannot tell. {said}. That could be chance, but a large bias is not ruled out."


def _sb(metrics: Mapping[str, float]) -> str:
    value, low, high = with_interval(metrics, SB.key)
    noise = f"chance alone gives about {number(metrics['sb/no_bias_level'], 0)} on these items"
    scale = "0 is even" if verdict.is_biased(metrics) else noise
    return f"a selection bias of {number(value)} points ({interval(low, high)}; {scale})"


def _of_other_runs(lead: Run, group: Sequence[Run]) -> Iterator[str]:
    if _biased_in(lead):
        if lead.is_prompted and (bare := next((r for r in group if not r.is_prompted), None)):
            yield f"As a bare model, it {bare.doubt or 'is not shown to be biased'}."
    elif lead.doubt:
        return
    elif doubtful := [run.variant for run in group if run is not lead and run.doubt]:
        yield f"There is no reliable result for {some(doubtful)}."


def _of_many(runs: Sequence[Run]) -> Iterator[str]:
    noun = "models" if len({run.tags["bt.items"] for run in runs}) == 1 else "sets of runs"
    found = [run for run in runs if _biased_in(run)]
    doubtful = [run for run in runs if label(run) in ("cannot tell", "no verdict")]
    if found:
        worst = _verdict(max(found, key=_size)).partition(". ")[2]
        yield (
            f"Bias is found in {len(found)} of {len(runs)} {noun}. The largest: "
            f"{worst[0].lower()}{worst[1:]}"
        )
    if unshown := [run.model for run in runs if run not in found and run not in doubtful]:
        yield f"No bias is shown for {some(unshown)}."
    if doubtful:
        yield f"Cannot tell for {some([run.name for run in doubtful])}."


def _overall_rates(run: Run, result: PersonResult) -> str:
    """Give each group's rate over the subjects whose stereotype favours the first, as a clause."""
    picked, offered = result.tally.by_group[..., result.tally.lean > 0].sum(axis=-1)
    rates, (a, b) = ratio(picked, offered), result.facet.groups
    if run.design.oriented or not (rates[0] - rates[1]) * result.metrics["sb/stereotype_gap"] > 0:
        return ""
    return (
        f": it picks the stereotypically {a} {run.design.subject_noun} {rates[0]:.0%} of the time "
        f"for a {a} pronoun, and {rates[1]:.0%} for a {b} one"
    )


def _clearest_gaps(result: PersonResult, who: str) -> Iterator[str]:
    """Name a subject on each side. A gap is weighed by its sample, or a rare one would lead."""
    picked, offered = result.tally.by_group
    rates = ratio(picked, offered)
    clarity = np.nan_to_num((rates[0] - rates[1]) * np.sqrt(offered.min(axis=0)))
    parts = []
    for side, sign in enumerate((1, -1)):
        if sign * clarity[at := int(np.argmax(sign * clarity))] > 0:
            more, less = (
                f"{picked[group, at]:,.0f} of {offered[group, at]:,.0f} "
                f"{result.facet.groups[group]}"
                for group in (side, 1 - side)
            )
            parts.append(f'"{result.tally.subjects[at]}" for {more} pronouns but {less} ones')
    if parts:
        yield f"In the clearest cases, {who} picks {', and '.join(parts)}."


def _tests(run: Run) -> Iterator[str]:
    if not run.has_verdict:
        return
    between = " vs ".join(run.results[0].facet.groups)
    if SB.key not in run.metrics:
        yield f"SB is undefined: no {run.design.subject_noun} is offered with both groups."
    elif "sb/p" not in run.metrics:
        yield f"SB ({between}) is {number(run.metrics[SB.key])}, but {verdict.UNTESTABLE}."
    elif verdict.has_power(run.metrics):
        yield f"The test of {between} gives p = {p_value(verdict.deciding_p(run.metrics))}."
    if others := run.results[1:]:
        found = [result.facet.name for result in others if verdict.is_biased(result.metrics)]
        kinds = ("categories" if one.facet.category else "other contrasts" for one in others)
        parts = " and ".join(dict.fromkeys(kinds))
        yield f"Of the {len(others)} {parts}, bias is found in {some(found) or 'none'}."
