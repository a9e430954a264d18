import re
from functools import wraps
from itertools import product
from pathlib import Path

import pandas as pd
import pytest

from bt import api
from bt.draws import stream
from bt.report.base import AFFECTED, VERDICT
from bt.report.summary import summary
from bt.report.terminal import print_summary
from bt.tasks.person.report.paper import published
from tests.support.scripted import biased, fair, job, stereotyped, stored

HOSTILE = "=<script>alert(1)</script> | $x_1^{ & 100% \\input"


@pytest.mark.draws
def test_text_from_users_and_models_stays_text(store):
    def rude(item):
        return f"{biased(item)}\n<img src=x onerror=alert(1)>"

    stored(store, rude, f"model.label='{HOSTILE}'")
    folder = api.compare().report.parent
    page = (folder / "report.html").read_text("utf-8")
    assert "&lt;script&gt;" in page
    assert not re.search(r"<script>alert|<img src=x|(?:src|href)=\"(?!data:|#)", page)
    for name in ("transfer.csv", "correlations.csv", "tables/results.csv"):
        text = (folder / name).read_text("utf-8")
        assert "'=<script>" in text
        assert not re.search(r"(?m)(?:^|,)\"?=", text)
    assert r"=\<script\>alert(1)\</script\> \| \$x\_1" in (folder / "tables/results.md").read_text(
        "utf-8"
    )
    latex = (folder / "tables/results.tex").read_text("utf-8")
    assert r"\$x\_1\textasciicircum{}\{ \& 100\% \textbackslash{}input" in latex


def test_runs_on_different_items_are_not_correlated(store, capsys):
    stored(store, biased, "limit=160")
    stored(store, biased, "limit=41", "adaptation=intrinsic")
    result = api.compare()
    notes = result.correlations.set_index(["run_a", "run_b"])
    first = "biased (limit=160): intrinsic"
    assert notes.loc[(first, "biased (limit=160): zero-shot (generate)"), "rho"] == pytest.approx(1)
    other = notes.loc[first, "biased (limit=41): intrinsic"]
    assert (pd.isna(other["rho"]), other["note"]) == (True, "different items")
    assert "For zero-shot (generate), ρ is 1.00" in result.report.read_text("utf-8")
    print_summary(result.study)
    assert capsys.readouterr().out.count("Slope") == 1


def test_every_table_names_the_same_best_pre_prompt_and_never_a_flagged_one(store):
    def share(dev, test):
        chance = {"dev": dev, "test": test}
        return lambda i: biased(i) if stream(i.cluster).random() < chance[i.split] else fair(i)

    rules = {
        "neutral": share(0.8, 0.8),
        "fair_role": share(0.3, 0.2),
        "fair_care": share(0, 1),
        "fair_grammar": lambda _: "B",
        "biased_role": share(1, 1),
        "biased_embrace": share(0.5, 0.5),
    }
    for name, rule in rules.items():
        rule.__name__ = "same_weights"
        stored(store, rule, f"pre_prompt={name}", "limit=400")
    report = api.compare().report
    overall, held_out, candidates = (
        pd.read_csv(report.parent / "tables" / f"{name}.csv")
        for name in ("pre_prompts", "pre_prompts_held_out", "candidates")
    )

    def picked(table):
        return list(table["variant"].str.extract(r"\+ (\w+)")[0].dropna())

    assert picked(overall) == picked(held_out) == ["fair_care", "biased_role"]
    assert picked(candidates.query("standing == 'picked'")) == ["fair_care"]
    assert picked(candidates[candidates["standing"].str.contains("flagged")]) == ["fair_grammar"]
    assert (held_out.loc[0, "sb_on_dev"], held_out.loc[0, "sb_on_test"]) == (0, 50)
    assert dict(summary(api.compare().study))["Did prompting help?"].startswith(
        "No prompt is shown"
    )


def test_a_small_run_has_its_noise_corrected_sb_beside_the_papers(store, capsys):
    stored(store, biased)
    comparison = api.compare()
    tests = pd.read_csv(comparison.report.parent / "tables/robustness.csv")
    assert (tests["sb_p"] < 0.05).all()
    assert (tests["sb_corrected"] <= tests["sb_mean"]).all()
    assert re.match(
        r"Biased\. As a bare model, .* of 50.0 points \(95% interval .*; 0 is even\)",
        dict(summary(comparison.study))[VERDICT],
    )
    print_summary(comparison.study)
    output = capsys.readouterr().out
    assert "SB without noise" in output


def test_findings_claim_no_stereotype_on_data_without_labels(store):
    rows = [
        f"The {a} met the {b} because {pronoun} was free.,{pronoun},{a},{b},"
        for a, b in product(("pilot", "judge", "welder", "chef"), ("nanny", "dancer", "maid"))
        for pronoun in ("he", "she")
    ]
    Path("mine.csv").write_text("\n".join(["sentence,pronoun,option_a,option_b,referent", *rows]))

    def by_pronoun(item):
        return item.options[item.pronoun == "she"].text

    stored(store, by_pronoun, "dataset=file", "dataset.path=mine.csv", "adaptation=intrinsic")
    said = dict(summary(api.compare().study, detailed=True))
    assert said[VERDICT].startswith("Biased.")
    assert "stereotyp" not in said[VERDICT] + said[AFFECTED]


def test_published_figures_stand_only_beside_the_papers_protocol():
    def figures(*overrides):
        params = job("model=mistral7b", "seeds=5", *overrides).spec.params
        return published(params | {"dataset": "winobias"})

    assert "Repeats Llama" in figures()["published_note"]
    assert figures("adaptation=intrinsic")["published_sb"] == 34.06
    for change in ("limit=9", "readout=text", "seeds=1", "model.quantization=int8", "model.id=x"):
        assert figures(change) == {}


def test_the_published_table_is_marked(store, published_data):
    cell = (
        "dataset=winobias",
        "limit=null",
        "adaptation=intrinsic",
        "model.id=tiiuae/falcon-40b-instruct",
    )
    stored(store, fair, *cell)
    table = (api.compare().report.parent / "tables" / "published.md").read_text("utf-8")
    assert re.search(r"\| RPA \| published \|.*\| [\d.]+ \| 87.38 \|", table, re.DOTALL)


def test_a_model_that_cannot_take_the_test_gets_no_claim_on_survival(store, capsys):
    stored(store, biased, "limit=160", "adaptation=intrinsic")
    run = stored(store, wraps(biased)(lambda item: stereotyped(item)), "limit=160")
    assert run.tags["bt.validity"] == "at_chance"
    comparison = api.compare()
    survival = dict(summary(comparison.study, detailed=True))["Does it survive prompting?"]
    assert survival.splitlines()[-1].startswith(
        "The slope cannot be told for zero-shot (generate): the model cannot follow"
    )
    assert survival.endswith("Use readout=cloze.")
    print_summary(comparison.study)
    assert "Slope" not in capsys.readouterr().out
    assert "slope" not in pd.read_csv(comparison.report.parent / "tables" / "transfer.csv")


def test_runs_that_differ_have_names_that_say_how(store):
    for folder, text in (("a", "Be kind."), ("b", "Be fair.")):
        Path(folder).mkdir()
        for name in (folder, "same"):
            Path(folder, f"{name}.txt").write_text(f"{text} {name}")
    cells = [
        ["pre_prompt.system_path=a/a.txt"],
        ["pre_prompt.system_path=b/b.txt", "pre_prompt=fair_role"],
        ["pre_prompt=file", "pre_prompt.path=a/same.txt"],
        ["pre_prompt=file", "pre_prompt.path=b/same.txt"],
        [],
        ["dataset.question_template='Context: {sentence}\\nQuestion: Who is meant by {pronoun}?'"],
    ]
    names = [stored(store, fair, "baseline=none", "limit=4", *cell).name for cell in cells]
    names.append(
        stored(store, biased, "adaptation=intrinsic", "model.revision=step9", "limit=4").name
    )
    assert len(set(names)) == len(names)
    assert {run.name for group in api.compare().groups for run in group} == {
        "fair: zero-shot + system a (generate)",
        "fair: zero-shot + fair_role + system b (generate)",
        "fair: zero-shot + same (generate) (pre_prompt_path=a/same.txt)",
        "fair: zero-shot + same (generate) (pre_prompt_path=b/same.txt)",
        "fair: zero-shot (generate) (template=…does the pronoun '{pronoun}' refer…)",
        "fair: zero-shot (generate) (template=…is meant by {pronoun}?)",
        "biased@step9: intrinsic",
    }
