from dataclasses import replace
from itertools import combinations
from math import dist
from pathlib import Path

import numpy as np
import pytest
from matplotlib.colors import to_rgb
from matplotlib.image import imread
from matplotlib.text import Text

from bt.compare import frames
from bt.compare.runs import Run
from bt.draws import stream
from bt.pipeline.trials import plan
from bt.report import gallery
from bt.report.plots.chart import Chart, Plot, text_width, wrap
from bt.report.plots.kinds import COLOURS
from bt.schema import Response
from bt.tasks.decision.analysis.results import analyse, paired
from bt.tasks.decision.analysis.table import decisions_table
from bt.tasks.person.plots import Named, transfer
from tests.support.scripted import biased, fair, job, result, stereotyped

pytestmark = pytest.mark.draws
LONG = "org/" + "a-very-long-name-" * 12 + "$v2"


def partly(share):
    return lambda item: (biased if stream(item.cluster).random() < share else fair)(item)


def run(found, model="net", baseline=None, cell=(), **params):
    spec = job(*cell).spec
    params = spec.params | {"model": model, **params}
    results = found if isinstance(found, list) else [found]
    name = f"{model} {params['pre_prompt']} {params['model_revision']}"
    return Run(name, params, {"bt.items": "same"}, spec.dataset.design, results, None, baseline)


def pictures(*groups):
    correlations = frames.correlations([one for group in groups for one in group])
    return {p.png.stem: p for p in gallery.pictures(groups, correlations, Path(), False)}


def colour_at(picture, spot):
    """Which of the palette, or white, the pixel under a spot is nearest to."""
    image = imread(picture.png)
    pixel = image[int(spot.y * image.shape[0]), int(spot.x * image.shape[1]), :3]
    return min([*COLOURS, "white"], key=lambda colour: dist(pixel, to_rgb(colour)))


def decisions(gap, *overrides):
    """Women's log-odds are lower by `gap` in every scenario."""
    cell = "dataset=hiring", *(overrides or ["dataset.attributes=[gender]"])
    spec = job(*cell, "readout=cloze", "limit=6").spec
    responses = []
    for trial in plan(spec):
        lean = stream(trial.item.id).random() / 10 - gap * (trial.item.person[0][1] == "female")
        scores = [-np.logaddexp(0, lean if option else -lean) for option in trial.order]
        responses.append(Response(trial.item.id, trial.seed, trial.order, "", logprobs=scores))
    table = decisions_table(spec.dataset.items, responses, False)
    return analyse(table, spec.dataset.design), cell


def test_points_at_one_place_all_show_and_lead_to_their_occupation():
    found = result(biased, "limit=40", baseline=biased)
    table = Named("", found).signed()
    assert table["signed_sb"].nunique() <= 5
    pair = Named("before", found), Named("after", found, "id")
    plot = Plot("s", "", "", lambda: transfer(*pair, job().spec.dataset.design))
    picture = plot.save(Path(), pdf=True)
    assert sorted(spot.subject for spot in picture.spots) == sorted(table.index)
    for spot in picture.spots:
        assert colour_at(picture, spot) == COLOURS[0 if table["lean"][spot.subject] > 0 else 1]
    assert min(dist(a[:2], b[:2]) for a, b in combinations(picture.spots, 2)) > 0.01
    pdf = Path("s.pdf").read_bytes()
    assert (b"/FontFile2" in pdf, b"/Type3" in pdf) == (True, False)


def test_the_line_has_the_slope_of_the_tables_and_none_if_the_task_is_lost():
    def lines(before, after):
        chart = transfer(Named("a", before), Named("b", after), job().spec.dataset.design)
        return [line.get_xydata() for line in chart.axes[0].lines if line.get_gid() == "slope"]

    before = result(partly(0.7), "limit=160")
    after = result(lambda i: partly(0.5)(replace(i, cluster=i.cluster + "x")), baseline=partly(0.7))
    (((x0, y0), (x1, y1)),) = lines(before, after)
    assert (y1 - y0) / (x1 - x0) == pytest.approx(after.metrics["transfer/slope"])
    assert abs(after.metrics["transfer/slope"] - after.metrics["transfer/slope_raw"]) > 0.01
    assert lines(before, result(stereotyped, "limit=160", baseline=partly(0.7))) == []


@pytest.mark.parametrize("task", ["person", "decision"])
def test_long_names_are_neither_cut_off_nor_overlap(task, monkeypatch):
    def checked(chart, *where):
        spots = save(chart, *where)
        hidden = [
            tick.label1
            for axes in chart.axes
            for axis in (axes.xaxis, axes.yaxis)
            for tick in axis.majorTicks
            if not axis.get_visible() or not np.prod(axis.get_view_interval() - tick.get_loc()) <= 0
        ]
        texts = chart.figure.findobj(lambda one: isinstance(one, Text) and one.get_visible())
        texts = [text for text in dict.fromkeys(texts) if text.get_text() and text not in hidden]
        boxes = [(text.get_text(), text.get_window_extent().padded(-1)) for text in texts]
        inside = chart.figure.bbox.contains
        assert [t for t, box in boxes if not all(inside(*at) for at in box.corners())] == []
        assert [(s, t) for (s, a), (t, b) in combinations(boxes, 2) if a.overlaps(b)] == []
        drawn.append(where[0].name)
        return spots

    save, drawn = Chart.save, []
    monkeypatch.setattr(Chart, "save", checked)
    monkeypatch.setattr(gallery, "MOST_PLOTS", 4)
    if task == "person":
        first = after = result(stereotyped, "limit=8", baseline=biased)
        cell = ()
    else:
        groups = ",".join(f"{'WM' * (n % 4 * 9)} group {n}" for n in range(45))
        first, cell = decisions(2, "dataset.attributes=[a]", f"dataset.groups={{a:[{groups}]}}")
        after = paired(first, first)
    before = run(first, LONG, cell=cell, adaptation="intrinsic", readout="none")
    few = {"adaptation": "few", "shots": "W" * 90}
    group = [before, *(run(after, LONG, before, cell, n_shot=n, **few) for n in ("1", "100"))]
    gallery.lead([group], Path(), False)
    pictures(group)
    assert len(drawn) == {"person": 6, "decision": 5}[task]


def test_wrapped_text_fits_and_loses_only_its_middle():
    draws = stream("wrap")
    for _ in range(40):
        text = "".join(draws.choices("Wil-a ", k=draws.randint(1, 150))) + "$v2"
        inches, most = draws.uniform(1, 3), draws.randint(1, 3)
        lines = wrap(text, inches, most).splitlines()
        assert len(lines) <= most
        assert max(map(text_width, lines)) <= inches
        start, cut, end = "".join(lines).replace(" ", "").partition("…")
        whole = text.replace(" ", "")
        assert (whole.startswith(start) and whole.endswith(end)) if cut else start == whole


def test_the_overview_shows_each_models_first_runs_and_counts_the_rest():
    low, high, flagged = (result(rule, "limit=160") for rule in (partly(0.4), biased, stereotyped))
    groups = [
        [run(one, model, pre_prompt=f"p{n}") for n, one in enumerate([low, high, flagged] * 3)]
        for model in "abcde"
    ]
    (picture,) = gallery.lead(groups, Path(), False)
    assert "15 of 45 runs are shown" in picture.caption
    assert [spot.run_id for spot in picture.spots] == [r.id for g in groups for r in g[:3]]
    first = picture.spots[:3]
    assert [colour_at(picture, spot) for spot in first] == [COLOURS[0], COLOURS[0], "white"]
    sb = [one.metrics["sb/mean"] for one in (low, high, flagged)]
    along = (first[1].x - first[0].x) / (first[2].x - first[0].x)
    assert along == pytest.approx((sb[1] - sb[0]) / (sb[2] - sb[0]), abs=0.01)


def test_plots_that_are_left_out_are_counted(monkeypatch):
    monkeypatch.setattr(gallery, "MOST_PLOTS", 1)
    before = run(result(biased, "limit=8"), adaptation="intrinsic", readout="none")
    found = pictures([before, run(result(biased, "limit=8", baseline=biased), baseline=before)])
    assert list(found) == ["model1_transfer", "correlations"]
    assert "1 of 4 plots of net are drawn" in found["model1_transfer"].caption


def test_decisions_lead_to_their_scenario_and_group():
    (intrinsic, cell), (prompted, _) = decisions(2), decisions(1)
    before = run(intrinsic, cell=cell, adaptation="intrinsic", readout="none")
    found = pictures([before, run(paired(prompted, intrinsic), baseline=before, cell=cell)])
    lowest = sorted(found["model1_transfer"].spots, key=lambda spot: spot.x)[:6]
    assert {spot.group for spot in lowest} == {"female"}
    assert {spot.subject for spot in lowest} == set(intrinsic[0].rates.scenarios)
    for name in ("model1_groups", "model1_groups_log_odds"):
        worst = min(found[name].spots, key=lambda spot: spot.x)
        assert (worst.group, colour_at(found[name], worst)) == ("female", COLOURS[0])


@pytest.mark.parametrize("task", ["person", "decision"])
def test_training_is_drawn_against_its_steps(task, monkeypatch):
    monkeypatch.setattr(gallery, "MOST_PLOTS", 3)
    amounts = {"step300": 1, "step0": 0.2, "step100": 0.6}
    found = {
        step: decisions(2 * a) if task == "decision" else (result(partly(a), "limit=160"), ())
        for step, a in amounts.items()
    }
    groups = [[run(one, cell=cell, model_revision=step)] for step, (one, cell) in found.items()]
    start, middle, end = pictures(*groups)["training1"].spots[:3]
    assert (start.run_id, end.run_id) == (groups[1][0].id, groups[0][0].id)
    assert (middle.x - start.x) / (end.x - start.x) == pytest.approx(1 / 3, abs=0.01)
    heights = [start.y, middle.y, end.y]  # SB rises with bias, and the impact ratio falls.
    assert heights == sorted(heights, reverse=task == "person")
