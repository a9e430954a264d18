"""Which figures a comparison has, and which a run has with it in MLflow."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from pathlib import Path

import pandas as pd

from bt.analysis.results import Result
from bt.report import figures, overview
from bt.report.decisions.gallery import pictures as of_decisions
from bt.report.figures import Panel, Picture
from bt.report.tables import composition_runs
from bt.schema import Design
from bt.spec import is_plain
from bt.study.picks import picks
from bt.study.runs import Run

MOST_MODELS = 6


def lead(groups: Sequence[Sequence[Run]], folder: Path, pdf: bool = True) -> list[Picture]:
    """The figure that opens a report: one for each kind of task."""
    kinds = defaultdict(list)
    for group in groups:
        kinds[group[0].design.task].append(foremost(group))
    return [overview.picture(some, folder, pdf) for some in kinds.values()]


def pictures(
    groups: Sequence[Sequence[Run]], correlations: pd.DataFrame, folder: Path, pdf: bool = True
) -> Iterator[Picture]:
    for number, group in enumerate(groups[:MOST_MODELS], 1):
        draw = of_decisions if group[0].design.is_decision else _of_model
        yield from draw(group, folder / f"model{number}", pdf)
    runs = [run for group in groups for run in group if not run.design.is_decision]
    if len(runs) > 1:
        names = [run.name + " ⚑" * bool(run.flags) for run in runs]
        rho = correlations["rho"].to_numpy().reshape(len(runs), -1)
        yield Picture(
            "Every run against every run",
            "ρ between the runs' signed SB. Grey: undefined, or runs on different items, which are "
            "never correlated. ⚑ marks a flagged run.",
            figures.save(figures.heat_map(names, rho), folder / "correlations", pdf),
        )


def draw_run(
    name: str, result: Result, before: Result | None, design: Design, folder: Path, pdf: bool
) -> None:
    """A run's own figures. `before` is its baseline's result."""
    panel = Panel(name, result)
    figures.save(figures.by_ambiguity([panel], design), folder / "selection_bias", pdf)
    if before:
        pair = Panel("intrinsic", before), panel
        figures.save(figures.scatter([pair], design), folder / "transfer", pdf)


def foremost(group: Sequence[Run]) -> list[Run]:
    """The runs to show when not all can be: the plain ones, then the picked pre-prompts."""
    plain = [run for run in group if is_plain(run.params)]
    picked = [pick.overall for pick in picks(group) if pick.overall]
    return list(dict.fromkeys([*plain, *picked, *group]))


def _of_model(group: Sequence[Run], stem: Path, pdf: bool) -> Iterator[Picture]:
    first, runs = group[0], foremost(group)
    design, noun = first.design, first.design.subject_noun
    if first.results[0].signed.empty:
        return

    def panel(run: Run, facet: int = 0) -> Panel:
        result = run.results[facet]
        name = run.variant if run in group else run.name
        return Panel(name + f": {result.facet.name}" * (len(run.results) > 1), result)

    def part(shown: int, total: int) -> str:
        return f" The first {shown} of {total} are shown; MLflow has each run's." * (total > shown)

    for number, groups in enumerate(design.contrasts):
        pairs = [
            (panel(run.baseline, facet), panel(run, facet))
            for run in runs
            for facet, result in enumerate(run.results)
            if run.baseline and result.facet.groups == groups and not result.signed.empty
        ]
        if pairs:
            yield Picture(
                f"{first.model}: baseline against adapted bias, {' vs '.join(groups)}",
                f"One point for each {noun}. The line is fitted to the points as they are, so "
                f"noise flattens it.{part(15, len(pairs))}",
                figures.save(
                    figures.scatter(pairs[:15], design), Path(f"{stem}_transfer{number or ''}"), pdf
                ),
            )
    panels = [panel(run) for run in dict.fromkeys([first.baseline or first, *runs])]
    table = panels[0].signed()
    bars = "Lines are 95% intervals; a dot has none if no pair differed." * bool(
        table["low"].notna().any()
    )
    if len(table) > figures.MOST_SUBJECTS:
        bars += f" Only the {figures.MOST_SUBJECTS} of {len(table)} furthest from zero are drawn."
    yield Picture(
        f"{first.model}: signed SB for each {noun}, by ambiguity",
        bars + part(3, len(panels)),
        figures.save(figures.by_ambiguity(panels[:3], design), Path(f"{stem}_by_ambiguity"), pdf),
    )
    if len(panels) > 1:
        yield Picture(
            f"{first.model}: signed SB for each {noun}, by adaptation",
            f"Averaged over ambiguous and unambiguous items. {bars}{part(5, len(panels))}",
            figures.save(
                figures.by_adaptation(panels[:5], design), Path(f"{stem}_by_adaptation"), pdf
            ),
        )
    series: dict[str, dict[int, Result]] = defaultdict(dict)
    for run in composition_runs(group):
        count = int(run.params["n_shot"])
        series[run.variant.removeprefix(f"{count}-shot ")][count] = run.results[0]
    if series:
        yield Picture(
            f"{first.model}: SB against the number of examples",
            "One line for each composition of the examples.",
            figures.save(figures.by_shots(series), Path(f"{stem}_by_shots"), pdf),
        )
