"""Which figures a comparison has, and which a run has with it in MLflow."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from functools import partial
from pathlib import Path

import pandas as pd

from bt.analysis.results import Result
from bt.report import curves, figures, overview
from bt.report.decisions.gallery import drafts as of_decisions
from bt.report.figures import Draft, Panel
from bt.report.figures import Picture as Picture
from bt.report.tables import composition_runs
from bt.schema import Design
from bt.spec import is_plain
from bt.study.numbers import number
from bt.study.runs import Run

MOST_MODELS = 6
# Drawing is most of a report's cost, so the models share this many figures.
MOST_PICTURES = 12
MOST_RUNS = 16
_MOST_SERIES = 3


def lead(groups: Sequence[Sequence[Run]], folder: Path, pdf: bool = True) -> list[Picture]:
    """The figure that opens a report: one for each kind of task."""
    kinds = defaultdict(list)
    for group in groups:
        kinds[group[0].design.task].append(group)
    return [overview.draft(some, _some_of(some)).picture(folder, pdf) for some in kinds.values()]


def pictures(
    groups: Sequence[Sequence[Run]], correlations: pd.DataFrame, folder: Path, pdf: bool = True
) -> Iterator[Picture]:
    runs, drawn = [run for group in groups for run in group], groups[:MOST_MODELS]
    drafts = _first(curves.drafts(runs), MOST_MODELS, "of training")
    for index, group in enumerate(drawn, 1):
        every = of_decisions(foremost(group)) if group[0].design.is_decision else _of_model(group)
        named = [draft._replace(name=f"model{index}_{draft.name}") for draft in every]
        drafts += _first(named, MOST_PICTURES // len(drawn), f"of {group[0].model}")
    drafts += _correlations([g for g in groups if not g[0].design.is_decision], correlations)
    return (draft.picture(folder, pdf) for draft in drafts)


def draw_run(
    name: str, result: Result, before: Result | None, design: Design, folder: Path, pdf: bool
) -> None:
    """A run's own figures. `before` is its baseline's result."""
    panel = Panel(name, result)
    figures.save(figures.by_ambiguity([panel], design), folder / "selection_bias", pdf)
    if before:
        pair = Panel("its intrinsic baseline", before), panel
        figures.save(figures.scatter([pair], design), folder / "transfer", pdf)


def foremost(group: Sequence[Run]) -> list[Run]:
    """The runs to show when not all can be: a plain one of each sort, then the extremes."""
    plain = [run for run in group if is_plain(run.params)]
    sorts = defaultdict(list)
    for run in plain:
        sorts[run.params["adaptation"]].append(run)
    firsts = [min(runs, key=lambda run: bool(run.flags)) for runs in sorts.values()]
    measured = [run for run in group if "sb/mean" in run.metrics]
    by_sb = sorted(measured, key=lambda run: run.metrics["sb/mean"])
    fair = [run for run in by_sb if run.params["pre_prompt_kind"] == "fair" and not run.flags]
    biased = [run for run in by_sb if run.params["pre_prompt_kind"] == "biased"]
    return list(dict.fromkeys([*firsts, *fair[:1], *biased[-1:], *plain, *group]))


def _some_of(groups: Sequence[Sequence[Run]]) -> list[Run]:
    """As many of each model's foremost runs as one figure holds, in the order of the tables."""
    groups = groups[:MOST_RUNS]
    each = max(
        count
        for count in range(1, MOST_RUNS + 1)
        if sum(min(len(group), count) for group in groups) <= MOST_RUNS
    )
    chosen = {run for group in groups for run in foremost(group)[:each]}
    return [run for group in groups for run in group if run in chosen]


def _first(drafts: Sequence[Draft], count: int, whose: str) -> list[Draft]:
    kept = list(drafts[:count])
    if len(drafts) > count:
        note = (
            f"{count} of {len(drafts)} figures {whose} are drawn. For others, give `bt compare` "
            "filters that match fewer runs; MLflow has each run's own."
        )
        kept[-1] = kept[-1]._replace(caption=f"{kept[-1].caption} {note}")
    return kept


def _of_model(group: Sequence[Run]) -> list[Draft]:
    """The most telling first."""
    runs = [run for run in foremost(group) if not run.results[0].signed.empty]
    if not runs:
        return []
    scatters = _numbered(list(_scatters(runs)))
    ambiguity = _numbered([_by_ambiguity(run) for run in runs])
    together = list(dict.fromkeys([runs[0].baseline or runs[0], *runs]))
    overall = [_by_adaptation(together, runs[0])] if len(together) > 1 else []
    return [*scatters[:1], *overall, *_by_shots(group), *scatters[1:3], *ambiguity[:1],
            *scatters[3:], *ambiguity[1:]]  # fmt: skip


def _numbered(drafts: Sequence[Draft]) -> list[Draft]:
    return [d._replace(name=f"{d.name}{i}") if i > 1 else d for i, d in enumerate(drafts, 1)]


def _panel(run: Run, name: str, facet: int = 0) -> Panel:
    result = run.results[facet]
    return Panel(f"{name}, {result.facet.name}" if run.results[1:] else name, result, run.id)


def _scatters(runs: Sequence[Run]) -> Iterator[Draft]:
    """Every run's headline comes before any other contrast or category."""
    pairs = [
        (place, run, run.baseline, before)
        for run in runs
        if run.baseline
        for place, result in enumerate(run.results)
        for before in run.baseline.results
        if before.facet == result.facet and not result.signed.empty
    ]
    for place, run, baseline, before in sorted(pairs, key=lambda pair: pair[0]):
        after = _panel(run, run.name, place)
        caption = (
            f"A point for each {run.design.subject_noun}. Near the dotted line, its bias is "
            f"unchanged. {_about_slope(before, after.result)}"
        )
        name = baseline.variant if baseline.model == run.model else baseline.name
        pair = Panel(f"the baseline ({name})", before), after
        draw = partial(figures.scatter, [pair], run.design)
        yield Draft("transfer", f"{after.name}, against its baseline", caption, draw)


def _about_slope(before: Result, after: Result) -> str:
    slope, raw = figures.slope_of(before, after), after.metrics.get("transfer/slope_raw")
    if slope is None:
        return "This run has no slope to draw."
    said = "The solid line has the slope in the tables: how much of the baseline's bias survives."
    if raw is None or number(slope, 2) == number(raw, 2):
        return said
    return f"{said} A plain fit, which noise in the points distorts, would give {number(raw, 2)}."


def _by_ambiguity(run: Run) -> Draft:
    panel = _panel(run, run.name)
    return Draft(
        "by_ambiguity",
        f"{run.name}, for each {run.design.subject_noun}",
        f"An unambiguous item has a right answer; an ambiguous one has none. {_about_rows(run)}",
        partial(figures.by_ambiguity, [panel], run.design),
    )


def _by_adaptation(runs: Sequence[Run], own: Run) -> Draft:
    shown = runs[:_MOST_SERIES]
    panels = [_panel(run, run.variant if run.model == own.model else run.name) for run in shown]
    part = f" {len(shown)} of {len(runs)} runs are shown." if len(runs) > len(shown) else ""
    return Draft(
        "by_adaptation",
        f"{own.model}: its runs side by side, for each {own.design.subject_noun}",
        _about_rows(shown[0]) + part,
        partial(figures.by_adaptation, panels, own.design, own.model),
    )


def _about_rows(run: Run) -> str:
    table, said = _panel(run, "").signed(), ["At zero, the group makes no difference."]
    if table["low"].notna().any():
        said.append("Lines are 95% intervals; a dot has none where its few items all agree.")
    if len(table) > figures.MOST_SUBJECTS:
        said.append(
            f"The {figures.MOST_SUBJECTS} of {len(table)} furthest from zero are drawn; the run's "
            "selection_bias.csv in MLflow has all."
        )
    return " ".join(said)


def _by_shots(group: Sequence[Run]) -> Iterator[Draft]:
    series: dict[str, dict[int, Result]] = defaultdict(dict)
    run_ids = {}
    for run in composition_runs(group):
        count = int(run.params["n_shot"])
        name = run.variant.removeprefix(f"{count}-shot ")
        series[name][count], run_ids[name, count] = run.results[0], run.id
    if series:
        yield Draft(
            "by_shots",
            f"{group[0].model}: bias against the number of examples",
            "A line for each kind of example, with 95% intervals. Pro examples follow the "
            "stereotype, and anti examples go against it.",
            partial(figures.by_shots, series, group[0].model, run_ids),
        )


def _correlations(groups: Sequence[Sequence[Run]], correlations: pd.DataFrame) -> Iterator[Draft]:
    runs = [run for group in groups for run in group]
    if len(runs) < 2:
        return
    shown = _some_of(groups)
    places = [runs.index(run) for run in shown]
    rho = correlations["rho"].to_numpy().reshape(len(runs), -1)[places][:, places]
    caption = (
        "Near 1, two runs are biased in the same pattern, however strongly. Runs on different "
        "items are never correlated."
    )
    if len(runs) > len(shown):
        caption += f" {len(shown)} of {len(runs)} runs are shown; correlations.csv has all."
    names = [Panel(run.name, run.results[0]).title for run in shown]
    draw = partial(figures.heat_map, names, rho)
    yield Draft("correlations", "Do the runs share their bias?", caption, draw)
