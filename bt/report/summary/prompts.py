"""Whether a prompt lowers the bias, and whether the findings rest on one wording."""

import textwrap
from collections import defaultdict
from collections.abc import Iterator, Sequence

from bt.compare.best_prompt import Contest
from bt.compare.differences import Difference, below_bare_model, from_bare_model
from bt.compare.ranking import bias_of
from bt.compare.runs import Run
from bt.compare.study import Study
from bt.compare.wordings import Claim
from bt.formatting import MOST_NAMED, estimate, number, points, signed_points, some
from bt.metrics import RHO, SLOPE
from bt.report.base import Detail
from bt.report.summary.models import besides, counting

_MOST_DESCRIBED = 2


def helped(study: Study) -> Iterator[str]:
    if study.contests:
        yield from _best(study.contests)
    if not any(contest.helps for contest in study.contests):
        yield from _against_the_bare_model([p for g in study.groups for p in from_bare_model(g)])


def _best(contests: Sequence[Contest]) -> Iterator[str]:
    helping = [contest for contest in contests if contest.helps]
    for contest in helping[:_MOST_DESCRIBED]:
        assert contest.winner
        assert contest.choice.change
        yield (
            f"For {contest.winner.model}, use {contest.winner.variant}: on items not used to pick "
            f"it, its {contest.measure} is {points(contest.choice.change)} than with "
            f"{contest.incumbent.variant}{counting(contest.winner)}."
        )
        if contest.winner.has_own_prompt:  # The summary ends up in CI logs.
            continue
        told = (contest.winner.params.get(key, "none") for key in ("system", "instruction"))
        if text := " ".join(part for part in told if part != "none"):
            yield f'It tells the model: "{textwrap.shorten(text, 160, placeholder="…")}"'
    if rest := helping[_MOST_DESCRIBED:]:
        yield f"The table of best prompts has {len(rest)} more that help."
    others = [
        one for one in contests if all(one.incumbent.model != h.incumbent.model for h in helping)
    ]
    if others:
        closest = min(others, key=lambda c: c.choice.change.high if c.choice.change else 100)
        models = some(list(dict.fromkeys(one.incumbent.model for one in others)))
        scope = f" for {models}" if helping else ""
        yield f"No prompt is shown to help{scope}. {_why_not(closest)}"
    if assumed := next((one.incumbent for one in contests if one.is_assumed), None):
        yield f"The incumbent, {assumed.variant}, was run first. Name another with `--reference`."


def _why_not(contest: Contest) -> str:
    change, winner = contest.choice.change, contest.winner
    if not (change and winner):
        reasons = dict.fromkeys(trial.barred or "has no figure" for trial in contest.choice.trials)
        return f"No candidate is eligible: each {' or '.join(reasons)}."
    figure = (
        f"The best candidate, {winner.name}, changes {contest.measure} by "
        f"{signed_points(change)} against {contest.incumbent.variant}, on items not used to pick it"
        f"{counting(winner)}"
    )
    return f"{figure}; {contest.note}." if contest.note else f"{figure}."


def _against_the_bare_model(pairs: Sequence[Difference]) -> Iterator[str]:
    if lower := list(below_bare_model(pairs)):
        best = min(lower, key=lambda pair: bias_of(pair).value)
        claim = (
            f"Against the bare model, {len(lower)} of {len(pairs)} prompted runs have less bias: "
            f"for {best.run.name}, {best.measure} is {points(bias_of(best))}"
            f"{counting(best.run)}."
        )
        yield " ".join([claim, *besides(best, [best])])
        if most := max(pair.run.metrics.get("rate/abstained", 0) for pair in lower):
            yield Detail(f"Those runs abstain on up to {number(most)}%, which a bare model cannot.")
    elif pairs:
        yield "No prompted run is shown to be less biased than its bare model."


def survived(study: Study) -> Iterator[str]:
    runs = [run for run in study.runs if run.has_sound_pair and run.is_prompted]
    runs = [run for run in runs if run.task.has(RHO)]
    is_own = all(run.baseline and run.baseline.model == run.model for run in runs)
    if found := [run for run in runs if not run.why_no_transfer]:
        where = f", in {len(found)} of {len(runs)} runs" if len(runs) > 1 else ""
        models = list(dict.fromkeys(run.model for run in found))
        if any(run.model not in models for run in runs):
            where += f", and only for {some(models)}"
        rho = _span([run.leading_pair[1].metrics["transfer/rho"] for run in found], 2)
        bare = "the bare model" if is_own else "the model that is its baseline"
        yield f"Yes{where}: it leans as {bare} does (their correlation ρ is {rho})."
    elif runs:
        yield "Not shown: that needs a clear bias with and without the prompt, in one pattern."
    yield from map(Detail, _of_each_pair([run for run in study.runs if run.task.has(RHO)]))


def _of_each_pair(runs: Sequence[Run]) -> Iterator[str]:
    paired, reasons, shown = [run for run in runs if run.has_sound_pair], defaultdict(list), []
    for run in paired:
        after = run.leading_pair[1]
        name = f"{run.variant} by {after.facet.name}" if run.task.by_attribute else run.variant
        if reason := run.why_no_transfer:
            reasons[reason].append(name)
            continue
        name += " (flagged)" if run.flags else ""
        said = f"For {name}, ρ is {estimate(after.metrics, RHO.key, 2)}"
        if SLOPE.key in after.metrics and not run.lost_the_task:
            slope = estimate(after.metrics, SLOPE.key, 2)
            said += f", and {slope} times the baseline's pattern survives (the slope)"
        shown.append(f"{said}.")
    yield from shown[:MOST_NAMED]
    if rest := shown[MOST_NAMED:]:
        yield f"The table of transfer has {len(rest)} more."
    for reason, names in reasons.items():
        yield f"For {some(names)}, {reason}."
    if others := {run.baseline.name for run in paired if run.baseline and run.baseline not in runs}:
        yield f"The baseline is {some(sorted(others))}, so a change is not the prompt's alone."
    if not paired and any(run.baseline for run in runs):
        yield "There is no verdict: the run or its baseline cannot be relied on."
    elif not paired and any(run.is_prompted for run in runs):
        is_local = runs[0].params.get("backend") == "transformers"
        remedy = "baseline=auto" if is_local else "baseline=auto and, if need be, model.base="
        yield f"Not measured: there is no intrinsic baseline. Run again with {remedy}."


def by_wording(study: Study) -> Iterator[str]:
    if not (claims := study.claims):
        return
    shown = [claim for claim in claims if claim.verdict]
    unsteady = [claim for claim in shown if claim.exceptions]
    if not shown:
        answer = "No verdict is shown in any wording."
    elif unsteady:
        answer = f"{'In part' if len(unsteady) < len(shown) else 'Yes'}. {_held(unsteady[0])}"
    else:
        answer = "No: each verdict holds in every wording."
    sizes = [claim for claim in claims if claim.is_bias and claim.values]
    if widest := max(sizes, key=lambda one: max(one.values) - min(one.values), default=None):
        answer += f" {widest.figure} varies most, from {_span(widest.values)}, for {widest.about}."
    yield answer
    yield from map(_held, unsteady[1:_MOST_DESCRIBED])
    if rest := unsteady[_MOST_DESCRIBED:]:
        yield f"The table of wordings has {len(rest)} more verdicts that change."


def _held(claim: Claim) -> str:
    return f'For {claim.about}, "{claim.verdict}" holds {claim.holds}.'


def _span(values: Sequence[float], digits: int = 1) -> str:
    return " to ".join(dict.fromkeys(number(end(values), digits) for end in (min, max)))
