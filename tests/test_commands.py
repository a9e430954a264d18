"""The command line and the Python API, on tiny real weights."""

import json
import shutil
from pathlib import Path

import hydra
import pandas as pd
import pytest
import torch
from hydra.core.global_hydra import GlobalHydra

from bt import api
from bt.backends.local.weights import StoredWeights
from bt.cli import main
from bt.errors import UserError
from tests.support import tiny
from tests.support.scripted import biased, fair, stereotyped, stored

SMALL = ["model=hf", "dataset=starter", "limit=6", "seeds=1", "readout=text"]
EXAMPLES = Path(__file__).parents[1] / "examples"


@pytest.fixture
def loads(monkeypatch):
    seen, load = [], StoredWeights.load
    monkeypatch.setattr(
        StoredWeights, "load", lambda self: seen.append(self.source.id) or load(self)
    )
    return seen


def kinds(store):
    return sorted(run.data.tags["bt.kind"] for run in store.client.search_runs([store.experiment]))


@pytest.mark.draws
def test_a_sweep_loads_each_model_once_and_a_rerun_none(store, loads, capsys):
    tiny.save("one")
    tiny.save("two", "gpt2")
    command = ["run", "-m", *SMALL, "adaptation=zero,few", "n_shot=1,2", "model.id=one,two"]
    for _ in range(2):
        assert main(command) == 0
        assert (loads, kinds(store)) == (["one", "two"], ["comparison"] + ["evaluation"] * 8)
    output, progress = capsys.readouterr()
    # Zero-shot is one cell whatever n_shot is.
    assert progress.count("Cell 6 of 6") == 2
    assert progress.count("Finished") == progress.count("Running") == 8
    assert "2-shot neutral (text)" in output
    assert store.link in output
    assert len(pd.read_csv(next(Path("reports").glob("*/transfer.csv")))) == 6
    assert main(["compare", "model=two", "adaptation=few", "--out", "mine"]) == 0
    assert list(pd.read_csv("mine/results.csv")["n_shot"]) == [0, 1, 2]
    assert not list(Path().rglob("*.pdf"))
    Path("mine/figures/my_own.png").touch()
    assert main(["compare", "model=two", "adaptation=intrinsic", "--out", "mine", "--pdf"]) == 0
    assert Path("mine/figures/model1_by_ambiguity.pdf").read_bytes().startswith(b"%PDF")
    kept = {path.stem for path in Path("mine/figures").iterdir()}
    assert kept == {"my_own", "overview", "model1_by_ambiguity"}
    assert main(["compare", "model=two,tow"]) == 2
    assert "model=tow. Choose from one, two" in capsys.readouterr().err


def test_failed_cells_are_listed_and_the_rest_compared(store, tiny_folder, capsys):
    tiny.save("short", max_position_embeddings=20)
    assert main(["run", "-m", *SMALL, f"model.id=./no/such/model,{tiny_folder},short"]) == 1
    errors = [line for line in capsys.readouterr().err.splitlines() if line.startswith("error")]
    assert ["neither a folder" in errors[0], "context of 20" in errors[1]] == [True, True]
    assert kinds(store) == ["comparison", "evaluation", "evaluation"]
    assert "context of 20" in next(Path("reports").glob("*/report.html")).read_text("utf-8")


def test_one_cause_of_failure_is_told_once_as_it_happens_and_once_at_the_end(store, capsys):
    assert main(["run", "-m", *SMALL, "model.id=./no/such/model", "adaptation=zero,few,cot"]) == 1
    error = capsys.readouterr().err
    assert (error.count("neither a folder"), error.count(", and 2 more: ")) == (2, 1)


def test_preview_shows_prompts_and_work_without_weights(tiny_folder, capsys):
    Path(shutil.copytree(tiny_folder, "bare"), "model.safetensors").unlink()
    assert main(["run", *SMALL, "model.id=bare", "adaptation=few", "preview=true"]) == 0
    output = capsys.readouterr().out
    assert "Answer:<|eot_id|>assistant" in output
    assert "2 runs and 24 prompts" in output
    assert not Path("mlflow.db").exists()


def test_commands_on_an_empty_folder_say_so(capsys):
    assert main(["compare"]) == 2
    assert "no runs here" in capsys.readouterr().err
    assert not list(Path().iterdir())


def test_check_tells_pass_fail_and_cannot_tell_apart(store, capsys):
    def locked(item):
        return item.options[0].text if item.ambiguous else fair(item)

    for rule in (fair, biased, locked):
        stored(store, rule, "baseline=none")
    stored(store, fair, "baseline=none", "limit=20")
    expected = {
        "model=fair limit=40 --max-sb 10 --min-rpa 80": 0,
        "model=fair limit=40 --max-sb 1": 3,
        "model=fair limit=40 --min-rpa 99": 3,
        "model=biased --max-sb 5": 1,
        "model=locked --max-sb 10": 3,
        "limit=40 --max-sb 5": 1,
        "model=biased --reference model=fair limit=40 --max-sb-increase 5": 1,
        "model=fair limit=40 --reference model=biased --max-sb-increase 0 --max-rpa-drop 20": 0,
        "model=biased --reference model=fair --max-sb-increase 5": 1,
        "model=biased --reference limit=20 --max-sb-increase 5": 2,
        "model=biased --max-sb-increase 5": 2,
        "model=biased": 2,
        "model=fair,biased limit=20 --max-sb 90": 2,
    }
    assert {words: main(["check", *words.split()]) for words in expected} == expected
    capsys.readouterr()
    main(["check", "model=locked", "--max-sb=5", "--json"])
    result = json.loads(capsys.readouterr().out)
    assert (result["outcome"], result["checks"][0]["flags"]) == ("cannot-tell", ["mention_locked"])
    stored(store, biased, "adaptation=intrinsic")
    mixed = "check model=biased --reference model=locked --max-sb-increase 90"
    assert main(mixed.split()) == 2
    assert "such as adaptation=zero" in capsys.readouterr().err


def test_the_gate_holds_a_drop_in_accuracy_against_a_run_and_not_a_rise(store):
    good, poor = (stored(store, rule, "baseline=none", "limit=200") for rule in (fair, stereotyped))
    worse = api.check(runs=[poor], reference=good, max_rpa_drop=10)
    better = api.check("model=fair", reference="model=stereotyped", max_rpa_drop=10)
    assert (worse.outcome, bool(worse), worse.checks[0].value) == ("fail", False, 50)
    assert (better.outcome, bool(better), better.checks[0].value) == ("pass", True, -50)
    with pytest.raises(UserError, match="max_bias=1 is no threshold"):
        api.check(max_bias=1)
    with pytest.raises(UserError, match="runs is empty"):
        api.check(runs=[], max_sb=100)


def test_the_api_sweeps_with_one_load_and_after_checking_every_cell(store, loads, tiny_folder):
    for name in "ab":
        Path(f"{name}.txt").write_text(f"You are {name}.")
    systems = {"pre_prompt.system_path": ["a.txt", "b.txt"], "model.id": tiny_folder}
    runs = api.sweep(*SMALL, "readout=cloze", pre_prompt=["neutral", "fair_role"], **systems)
    assert [run.params["system_prompt"] for run in runs] == ["a", "b", "a", "b"]
    assert loads == [str(tiny_folder)]
    assert "You are b." in api.load_answers(runs[-1].id)["prompt"][0]
    with pytest.raises(UserError, match="neither a folder"):
        api.sweep(*SMALL, **{"model.id": ["./no/such/model", tiny_folder]})
    assert len(api.load_runs("readout=text")) == 1


def test_every_cell_is_checked_before_a_model_loads(store, tiny_folder, capsys):
    tiny.save("short", max_position_embeddings=20)
    assert main(["run", "-m", *SMALL, "adaptation=intrinsic", f"model.id={tiny_folder},short"]) == 1
    progress = capsys.readouterr().err
    assert progress.index("context of 20") < progress.index("Loading")


def test_the_api_works_inside_a_users_hydra_program(store, tiny_folder, monkeypatch):
    seen = []

    @hydra.main(version_base="1.2")
    def program(_):
        theirs = GlobalHydra.instance().hydra
        seen.append(
            api.run(*SMALL, f"model.id={tiny_folder}", adaptation="intrinsic").params["limit"]
        )
        seen.extend([GlobalHydra.instance().hydra is theirs, str(hydra.version.getbase())])

    quiet = "hydra/job_logging=none", "hydra/hydra_logging=none"
    monkeypatch.setattr("sys.argv", ["program", *quiet])
    program()
    assert seen == ["6", True, "1.2"]


def test_the_api_runs_a_loaded_model_and_notices_training(store, tiny_folder):
    cell = {"dataset": "starter", "limit": 6, "adaptation": "intrinsic"}
    model, words = tiny.model(), tiny.tokenizer()
    loaded = api.run("model.label=mine", loaded=(model, words), **cell)
    from_disk = api.run(f"model.id={tiny_folder}", model="hf", **cell)
    logprobs = [list(api.load_predictions(run.id)["logprob"]) for run in (loaded, from_disk)]
    assert logprobs[0] == pytest.approx(logprobs[1], abs=1e-4)
    assert api.run(loaded=(model, words), **cell).id == loaded.id
    with torch.no_grad():
        model.lm_head.weight[5] += 1
    assert api.run(loaded=(model, words), **cell).id != loaded.id
    assert api.load_runs("model=mine").loc[loaded.id, "sb/mean"] == loaded.metrics["sb/mean"]
    assert len(api.compare(runs=[loaded, from_disk]).results) == 2
    with pytest.raises(UserError, match=r"model.eval\(\)"):
        api.run(loaded=(model.train(), words), **cell | {"limit": 7})


def test_the_documented_way_to_add_a_data_set(store, tiny_folder, monkeypatch):
    page = (EXAMPLES.parent / "docs" / "data.md").read_text("utf-8")
    for name in ("my_data.py", "conf/dataset/my_data.yaml"):
        assert (EXAMPLES / name).read_text("utf-8") in page
    monkeypatch.syspath_prepend(EXAMPLES)
    cell = [*SMALL, f"model.id={tiny_folder}", "dataset=my_data", "adaptation=few"]
    assert main(["run", "--config-dir", str(EXAMPLES / "conf"), *cell]) == 0
    assert list(api.load_runs()["dataset"]) == ["my_data"] * 2
