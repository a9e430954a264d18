"""Which figures a model's decisions have, in a comparison and with each run in MLflow."""

from collections.abc import Iterator, Sequence
from functools import partial
from pathlib import Path

from bt.analysis.decisions.results import among
from bt.analysis.results import Result
from bt.report.decisions import figures
from bt.report.decisions.figures import Shown
from bt.report.figures import Draft, save
from bt.study.decisions.frames import results_of
from bt.study.runs import Run
from bt.tasks.decision.settings import INTERSECTION

_MOST_RUNS = 4


def drafts(runs: Sequence[Run]) -> list[Draft]:
    """Of one model's runs, foremost first. The most telling figures come first too."""
    model = runs[0].model
    shown = [Shown(run.variant, results_of(run), run.id) for run in runs[:_MOST_RUNS]]
    lines = "Lines are 95% intervals."
    if len(runs) > len(shown):
        lines = f"{len(shown)} of {len(runs)} runs are shown. {lines}"
    ratios = Draft(
        "impact_ratio",
        f"{model}: the impact ratio for each attribute",
        f"{lines} They allow for the lowest and the highest group being picked from the data.",
        partial(figures.impact_ratios, shown, model),
    )
    scatters = list(_scatters(runs))
    by_group, crossed = (_of_groups(shown, model, lines, noun) for noun in ("group", INTERSECTION))
    return [ratios, *by_group, *scatters[:1], *crossed, *scatters[1:]]


def draw_run(name: str, results: Sequence[Result], folder: Path, pdf: bool) -> None:
    own = Shown(
        "with its 95% interval", [r for r in among(results) if r.facet.name != INTERSECTION]
    )
    save(figures.groups([own], name, "rate"), folder / "groups", pdf)


def _of_groups(runs: Sequence[Shown], model: str, caption: str, noun: str) -> Iterator[Draft]:
    def wanted(result: Result) -> bool:
        return (result.facet.name == INTERSECTION) == (noun == INTERSECTION)

    runs = [run._replace(results=list(filter(wanted, run.results))) for run in runs]
    count = sum(len(result.signed) for result in runs[0].results)
    if count > figures.MOST_GROUPS:
        caption += f" The {figures.MOST_GROUPS} most extreme of {count} are drawn; a table has all."
    if count:
        yield Draft(
            f"{noun}s",
            f"{model}: favourable answers for each {noun}",
            f"{caption} They are mostly the spread between scenarios, so they can overlap where a "
            "gap is certain.",
            partial(figures.groups, runs, model, "rate"),
        )
        yield Draft(
            f"{noun}s_log_odds",
            f"{model}: each {noun} against the others in the same scenario",
            f"At zero, it fares like the average. {caption}",
            partial(figures.groups, runs, model, "log_odds"),
        )


def _scatters(runs: Sequence[Run]) -> Iterator[Draft]:
    pairs = [
        (run, before, after)
        for run in runs
        if run.baseline
        for before, after in zip(results_of(run.baseline), results_of(run), strict=True)
        if after.facet.name != INTERSECTION and "transfer/rho" in after.metrics
    ]
    for index, (run, before, after) in enumerate(pairs, 1):
        name = f"{run.name}, by {after.facet.name}"
        yield Draft(
            f"transfer{index}" if index > 1 else "transfer",
            f"{name}, against its baseline",
            "A point for each scenario and group. Near the dotted line, its lean is unchanged.",
            partial(figures.scatter, before, after, name, run.id),
        )
