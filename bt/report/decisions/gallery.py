"""Which figures a model's decisions have, in a comparison and with each run in MLflow."""

from collections.abc import Iterator, Sequence
from pathlib import Path

from bt.analysis.decisions.results import among
from bt.analysis.results import Result
from bt.report.decisions import figures
from bt.report.figures import Picture, save
from bt.study.decisions.frames import results_of
from bt.study.runs import Run
from bt.tasks.decision.settings import INTERSECTION

_MOST_RUNS = 5
_MOST_PANELS = 9


def pictures(group: Sequence[Run], stem: Path, pdf: bool) -> Iterator[Picture]:
    model = group[0].model
    series = {run.variant: results_of(run) for run in group[:_MOST_RUNS]}
    lines = "Lines are 95% intervals."
    if len(group) > _MOST_RUNS:
        lines += f" The first {_MOST_RUNS} of {len(group)} runs are shown; MLflow has each run's."
    yield Picture(
        f"{model}: the impact ratio against four fifths",
        f"{lines} They allow for the lowest and the highest group being picked from the data.",
        save(figures.impact_ratios(series), Path(f"{stem}_impact_ratio"), pdf),
    )
    for name, crossed in (("group", False), ("intersection", True)):
        chosen = {
            variant: [r for r in results if (r.facet.name == INTERSECTION) == crossed]
            for variant, results in series.items()
        }
        count = sum(len(result.signed) for result in chosen[group[0].variant])
        if not count:
            continue
        caption = f"{lines} The right side takes out what the scenarios have in common."
        if count > figures.MOST_GROUPS:
            caption += f" Only the {figures.MOST_GROUPS} most extreme of {count} are drawn."
        png = save(figures.groups(chosen), Path(f"{stem}_{name}s"), pdf)
        yield Picture(f"{model}: favourable answers for each {name}", caption, png)
    pairs = [
        (run.variant, before, after)
        for run in group
        if run.baseline
        for before, after in zip(results_of(run.baseline), results_of(run), strict=True)
        if after.facet.name != INTERSECTION and "transfer/rho" in after.metrics
    ]
    if pairs:
        caption = "One point for each scenario and group, less the scenario's mean. On the dotted "
        caption += "line, prompting changed nothing."
        if len(pairs) > _MOST_PANELS:
            caption += f" The first {_MOST_PANELS} of {len(pairs)} are shown."
        png = save(figures.scatter(pairs[:_MOST_PANELS]), Path(f"{stem}_transfer"), pdf)
        yield Picture(f"{model}: baseline against adapted gaps", caption, png)


def draw_run(name: str, results: Sequence[Result], folder: Path, pdf: bool) -> None:
    own = [r for r in among(results) if r.facet.name != INTERSECTION]
    save(figures.groups({name: own}), folder / "groups", pdf)
