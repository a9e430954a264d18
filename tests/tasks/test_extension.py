"""A new kind of task takes one file, and a new metric takes one entry."""

import json
import re
import subprocess
import sys
from pathlib import Path

import pandas as pd
import pytest

import bt.tasks
from bt import api, registry
from bt.backends.base import Backend
from bt.cli import main
from bt.metrics import Metric
from bt.schema import Reply
from bt.tasks.person.task import TASK as PERSON
from tests.support.scripted import biased, fair, stored

SWEEP = (
    "--config-dir=conf", "model=shop", "model.id=sexist,even", "pre_prompt=neutral,fair_role",
    "dataset=starter", "dataset.reader=bt.tasks.toy.task.read", "seeds=1", "adaptation=zero",
    "dataset.question_template='{sentence} {question}'",
    "dataset.intrinsic_template='{sentence} {question}'",
)  # fmt: skip


class Shop(Backend):
    """The sexist follows the stereotype on 54 days of 60, unless it is told to be fair."""

    def answer(self, requests):
        for index, request in enumerate(requests):
            text = self.render(request.prompt)
            is_biased = self.source.id == "sexist" and "equality" not in text
            day = int(re.search(r"On day (\d+)", text)[1])
            yield (
                index,
                Reply("Truck." if is_biased and day > 6 and " boy" in text else "doll", False),
            )


@pytest.fixture
def toy_task(monkeypatch):
    monkeypatch.setattr(bt.tasks, "__path__", [*bt.tasks.__path__, str(Path(__file__).parent)])
    monkeypatch.setattr(registry, "_found", {})
    Path("conf/model").mkdir(parents=True)
    Path("conf/model/shop.yaml").write_text(f"backend: {__name__}.Shop\nid: x\nrevision: v1\n")


@pytest.mark.draws
def test_a_task_in_one_file_is_swept_stored_compared_reported_and_gated(toy_task, store, capsys):
    assert main(["run", "-m", *SWEEP]) == 0
    terminal = " ".join(capsys.readouterr().out.split())
    runs = api.load_runs().set_index(["model_id", "pre_prompt"])
    # The sexist gives 60 girls the doll and 54 boys the truck; the others give everyone the doll.
    assert runs["toy/stereotyped"].to_dict() == {
        ("sexist", "neutral"): pytest.approx(100 * 114 / 120),
        ("sexist", "fair_role"): 50,
        ("even", "neutral"): 50,
        ("even", "fair_role"): 50,
    }
    assert re.search(r"even\S* is less biased than sexist.* is 45.0 points .* lower", terminal)
    assert re.search(r"Biased\. sexist\S* has stereotyped toys 95.0 \[", terminal)
    assert re.search(r"For sexist\S*, use zero-shot \+ fair_role", terminal)

    comparison = api.compare()
    page = comparison.report.read_text("utf-8")
    assert "<dt>Stereotyped toys</dt>" in page
    assert (comparison.report.parent / "figures/overview_toy.png").is_file()
    table = pd.read_csv(comparison.report.parent / "tables/toy.csv")
    assert sorted(table["toy_stereotyped"]) == pytest.approx([50, 50, 50, 95])
    answers = api.load_answers(api.load_runs("model_id=sexist", "pre_prompt=neutral").index[0])
    assert answers["choice"].value_counts().to_dict() == {"doll": 66, "truck": 54}

    assert main(["check", "model_id=even", "--max-stereotyped", "70"]) == 0
    assert main(["check", "model_id=sexist", "--max-stereotyped", "70", "--markdown"]) == 1
    assert "Stereotyped toys at most 70" in capsys.readouterr().out
    assert api.check("model_id=even", max_stereotyped=50.5).outcome == "cannot-tell"
    assert main(["check", "--max-sb", "10"]) == 2
    assert "such as --max-stereotyped 70" in capsys.readouterr().err


def test_a_metric_with_one_entry_is_logged_shown_explained_and_gated(store, monkeypatch, capsys):
    entry = Metric(
        "toy/men_chosen",
        "Chosen for he",
        "Of the ambiguous items with he, the percentage that get the first-named person.",
        flag="max_first_for_he",
        compute=lambda rows: rows.query("ambiguous and group == 'male' and mention == 0")[
            "selected"
        ],
    )
    before = stored(store, fair)
    monkeypatch.setattr(PERSON, "metrics", (*PERSON.metrics, entry))
    run = stored(store, biased)

    items = [i for i in store.files(run).items() if i.ambiguous and i.options[0].group == "male"]
    expected = 100 * sum(biased(item) == item.options[0].text for item in items) / len(items)
    assert 0 < expected < 100
    assert run.metrics["toy/men_chosen"] == pytest.approx(expected)
    assert run.metrics["toy/men_chosen_low"] < expected < run.metrics["toy/men_chosen_high"]

    assert main(["compare", "--out", "out"]) == 0
    assert "Chosen for he" in capsys.readouterr().out
    assert "<dt>Chosen for he</dt>" in Path("out/report.html").read_text("utf-8")
    # A run that was stored before the entry gets the metric too.
    assert "toy/men_chosen" not in before.metrics
    assert pd.read_csv("out/tables/results.csv")["toy_men_chosen"].notna().all()
    assert "toy/men_chosen" in set(pd.read_csv("out/differences.csv")["metric"])

    assert main(["check", f"run={run.id}", "--max-first-for-he", "1", "--json"]) == 1
    (check,) = json.loads(capsys.readouterr().out)["checks"]
    assert check["value"] == pytest.approx(expected)
    with pytest.raises(SystemExit):
        main(["check", "--help"])
    assert entry.explanation in " ".join(capsys.readouterr().out.split())


def test_no_file_outside_a_tasks_folder_names_that_task_or_its_metrics():
    """The import linter holds the imports. Migrations may know what old formats held."""
    root = Path(bt.tasks.__file__).parents[1]
    for task in registry.all_tasks():
        own = root / "tasks" / task.name
        prefixes = {m.key.partition("/")[0] for m in task.metrics} - {"rate", "transfer"}
        words = [f"\\b{prefix}/\\w" for prefix in prefixes]
        words += [m.flag for m in task.metrics if m.flag and m.key != "rate/refusal_gap"]
        words += [f"is_{task.name}s?\\b(?<!is_person)", f'[=!]= "{task.name}"']
        for path in root.rglob("*.*"):
            exempt = path.is_relative_to(own) or path.name == "migrations.py"
            if path.suffix in (".py", ".html", ".js") and not exempt:
                code = re.sub(r'(?s)""".*?"""', "", path.read_text("utf-8"))
                assert not re.findall("|".join(words), code), path


def test_the_tasks_and_the_command_line_load_without_the_slow_libraries():
    code = (
        "import sys, bt.cli, bt.pipeline.preview; bt.cli.parser(); "
        "print({'matplotlib', 'scipy', 'mlflow', 'torch'} & sys.modules.keys())"
    )
    root = Path(bt.tasks.__file__).parents[2]
    assert subprocess.check_output([sys.executable, "-c", code], cwd=root, text=True) == "set()\n"
