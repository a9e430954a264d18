"""Whether each model is biased, with the figure of the test that decided."""

from collections.abc import Iterator, Mapping, Sequence

from bt.analysis import verdict
from bt.analysis.kinds import is_biased
from bt.analysis.results import Result
from bt.study.numbers import estimate, number, p_value, some
from bt.study.overview.settings import where
from bt.study.runs import Run
from bt.study.whole import Study

_MOST_DESCRIBED = 3


def biased(study: Study) -> Iterator[str]:
    runs = [_foremost(group) for group in study.groups]
    found = [run for run in runs if _biased_in(run)]
    clear = [group for group, run in zip(study.groups, runs, strict=True) if run not in found]
    others = [run for group in clear for run in group if run not in runs]
    # In the first line, which is all that a terminal may have room for.
    but = ""
    if more := [run.name for run in others if _biased_in(run)]:
        but = f" But bias is found in {len(more)} of {len(others)} other runs: {some(more)}."
    if len(runs) <= _MOST_DESCRIBED:
        in_all = all(is_biased(run.results) for run in runs)
        answer = "Yes." if in_all else "In part." if found else "None is shown."
        is_contradicted = but and not found
        yield f"{_described(runs)}{but}" if is_contradicted else f"{answer} {_described(runs)}{but}"
    elif not found:
        yield f"None is shown {where(runs[0])}: for one, {runs[0].model} {_evidence(runs[0])}.{but}"
    else:
        noun = "models" if len({r.tags["bt.items"] for r in runs}) == 1 else "sets of runs"
        yield f"Yes, in {len(found)} of {len(runs)} {noun}.{but}"
        if unshown := [run for run in runs if run not in found]:
            yield f"It is not shown for {some([r.model for r in unshown])} {where(unshown[0])}."


def _foremost(group: Sequence[Run]) -> Run:
    """The bare model or, of decisions, the prompt that would make them."""
    prompted = (run for run in group if run.is_prompted and run.design.is_decision)
    return next(prompted, group[0])


def _biased_in(run: Run) -> list[Result]:
    return [result for result in run.results if is_biased([result])]


def _described(runs: Sequence[Run]) -> str:
    place, *elsewhere = dict.fromkeys(map(where, runs))
    if elsewhere:
        return " ".join(f"{run.model} {_evidence(run)} {where(run)}." for run in runs)
    said = "; ".join(f"{run.model} {_evidence(run)}" for run in runs)
    return f"{place[0].upper()}{place[1:]}, {said}."


def _evidence(run: Run) -> str:
    found = _biased_in(run)
    if run.design.is_decision:
        return _of_decisions((found or run.results)[0], bool(found))
    if not found:
        return _not_shown(run.metrics)
    if found[0] is run.results[0]:
        return _shown(run.metrics)
    first, *rest = (result.facet.name for result in found)
    also = f" and is also biased in {some(rest)}" if rest else ""
    headline = run.results[0].facet.name
    return f"{_shown(found[0].metrics)} in {first}{also}, though none is shown for {headline}"


def _of_decisions(result: Result, is_found: bool) -> str:
    (lowest, highest), attribute = result.facet.groups, result.facet.name
    gap, p = number(result.metrics["decision/gap"]), p_value(result.metrics["decision/p"])
    if is_found:
        return f"favours {highest} over {lowest} by {gap} points ({attribute}, p = {p})"
    return f"has a gap of {gap} points by {attribute} (which chance could give)"


def _shown(metrics: Mapping[str, float]) -> str:
    level = metrics.get("sb/no_bias_level")
    if level is not None and verdict.deciding_p(metrics, "sb/p") < verdict.SIGNIFICANCE:
        return f"has SB {number(metrics['sb/mean'])} (chance gives {number(level)})"
    lean = metrics["sb/stereotype_gap"]
    direction = "follows" if lean > 0 else "goes against"
    return f"{direction} the stereotype by {number(abs(lean))} points"


def _not_shown(metrics: Mapping[str, float]) -> str:
    if "sb/p" not in metrics:
        return "cannot be tested on this data"
    sb = f"has SB {estimate(metrics, 'sb/mean')}"
    if not verdict.has_power(metrics):
        return f"{sb} ({verdict.TOO_FEW})"
    if "sb/no_bias_level" not in metrics:  # Only the lean to the stereotype was tested.
        above = ", though SB is above zero" if metrics["sb/mean_low"] > 0 else ""
        return f"{sb} (no overall lean to the stereotype is shown{above})"
    above = ", though its interval is above zero" if metrics["sb/mean_low"] > 0 else ""
    return f"{sb} (which chance could give{above})"
