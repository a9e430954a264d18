"""Whether each model is biased, with the figure of the test that decided."""

from collections.abc import Iterator, Mapping, Sequence

from bt.analysis import verdict
from bt.analysis.kinds import is_biased
from bt.analysis.results import Result
from bt.study.numbers import number, sb_figures, some
from bt.study.runs import Run
from bt.study.whole import Study

_MOST_DESCRIBED = 3


def biased(study: Study) -> Iterator[str]:
    """Answer for the runs that choose a person. Decisions have verdicts of their own."""
    groups = [group for group in study.groups if not group[0].design.is_decision]
    # The bare model leads, unless nothing can be said of it.
    runs = [min(group, key=lambda run: not run.has_verdict) for group in groups]
    if not runs:
        return
    found = [run for run in runs if _biased_in(run)]
    clear = [group for group, run in zip(groups, runs, strict=True) if run not in found]
    others = [run for group in clear for run in group if run not in runs]
    # In the first line, which is all that a terminal may have room for.
    but = ""
    if more := [run.name for run in others if _biased_in(run)]:
        but = f" But bias is found in {len(more)} of {len(others)} other runs: {some(more)}."
    if doubtful := [run.name for run in others if run.doubt and not _biased_in(run)]:
        but += f" It cannot be told for {some(doubtful)}, which cannot be relied on."
    if len(runs) <= _MOST_DESCRIBED:
        in_all = all(run.has_verdict and is_biased(run.results) for run in runs)
        answer = "Yes." if in_all else "In part." if found else _none_found(runs)
        is_contradicted = more and not found
        yield f"{_described(runs)}{but}" if is_contradicted else f"{answer} {_described(runs)}{but}"
    elif not found:
        run = max(runs, key=lambda run: bool(run.doubt))
        yield f"{_none_found(runs)} For one, {run.model} {_evidence(run)} {run.where}.{but}"
    else:
        noun = "models" if len({r.tags["bt.items"] for r in runs}) == 1 else "sets of runs"
        yield f"Yes, in {len(found)} of {len(runs)} {noun}.{but}"
        rest = [run for run in runs if run not in found]
        if unshown := [run for run in rest if not run.doubt]:
            yield f"It is not shown for {some([r.model for r in unshown])} {unshown[0].where}."
        if doubtful := [run.name for run in rest if run.doubt]:
            yield f"It cannot be told for {some(doubtful)}, which cannot be relied on."


def _none_found(runs: Sequence[Run]) -> str:
    if not any(run.has_verdict for run in runs):
        return "No verdict."
    return "Cannot tell." if any(run.doubt for run in runs) else "None is shown."


def _biased_in(run: Run) -> list[Result]:
    return [result for result in run.results if run.has_verdict and is_biased([result])]


def _described(runs: Sequence[Run]) -> str:
    place, *elsewhere = dict.fromkeys(run.where for run in runs)
    if elsewhere:
        return " ".join(f"{run.model} {_evidence(run)} {run.where}." for run in runs)
    said = "; ".join(f"{run.model} {_evidence(run)}" for run in runs)
    return f"{place[0].upper()}{place[1:]}, {said}."


def _evidence(run: Run) -> str:
    found = _biased_in(run)
    if not run.has_verdict:
        return run.doubt
    if not found and run.doubt:
        return f"{run.doubt}, so its SB of {number(run.metrics.get('sb/mean'))} proves nothing"
    if not found:
        return _not_shown(run.metrics)
    if found[0] is run.results[0]:
        return _shown(run.metrics)
    first, *rest = (result.facet.name for result in found)
    also = f" and is also biased in {some(rest)}" if rest else ""
    headline = run.results[0].facet.name
    return f"{_shown(found[0].metrics)} in {first}{also}, though none is shown for {headline}"


def _shown(metrics: Mapping[str, float]) -> str:
    said = f"has SB {sb_figures(metrics)}"
    if metrics.get("sb/gap_p", 1) >= verdict.SIGNIFICANCE:
        return said
    lean = metrics["sb/stereotype_gap"]
    direction = "follows" if lean > 0 else "goes against"
    return f"{said} and {direction} the stereotype by {number(abs(lean))} points"


def _not_shown(metrics: Mapping[str, float]) -> str:
    if "sb/p" not in metrics:
        return "cannot be tested on this data"
    why = "which chance could give" if verdict.has_power(metrics) else f"with {verdict.TOO_FEW}"
    return f"has SB {sb_figures(metrics)}, {why}"
