"""Training a tiny model through the API, and what becomes of a training that is interrupted."""

import json
import math
from pathlib import Path

import pytest
import torch
from peft import AutoPeftModelForCausalLM
from safetensors.torch import load_file
from transformers import AutoModelForCausalLM, AutoTokenizer

from bt import api
from bt.cli import main
from bt.config.sweeps import compose
from bt.errors import UserError
from bt.finetune import losses
from bt.pipeline.training import Trainings


@pytest.fixture
def settings(tiny_folder):
    model = "model=hf", f"model.id={tiny_folder}", "model.label=tiny"
    return [*model, "dataset=starter", "limit=2", "readout=cloze", "finetune.steps=4"]


@pytest.fixture
def calls(monkeypatch):
    """Count the steps of debiasing, and fail the one whose number is `calls.stop`."""

    class Calls(list):
        stop, error = None, KeyboardInterrupt

    made, real = Calls(), losses.debiasing_loss

    def counted(*given):
        made.append(None)
        if len(made) == made.stop:
            raise made.error
        return real(*given)

    monkeypatch.setattr(losses, "debiasing_loss", counted)
    return made


def trained(store, *overrides):
    (job,) = compose(overrides, None, False).jobs
    return Path(Trainings().trained(job, store).spec.tuning.output)


def trainings(store):
    return store.client.search_runs([store.experiment], "tags.`bt.kind` = 'training'")


def test_a_sweep_trains_once_and_evaluates_an_ordinary_adapter(store, settings, calls, capsys):
    sweep = [*settings, "finetune=none,debias", "adaptation=zero,few"]
    sweep.append("finetune.learning_rate=0.03")  # Random weights barely attend, so it takes a lot.
    assert main(["run", "-m", *sweep, "preview=true"]) == 0
    assert "To train: 4 steps" in capsys.readouterr().out
    assert not calls and not Path("tuned").exists()

    runs = api.sweep(*sweep)
    assert len(calls) == 4
    assert sorted((run.name.partition(" on ")[0], run.was_requested) for run in runs) == [
        ("tiny+debias: 3-shot neutral (cloze)", True),
        ("tiny+debias: intrinsic", False),
        ("tiny+debias: zero-shot (cloze)", True),
        ("tiny: 3-shot neutral (cloze)", True),
        ("tiny: zero-shot (cloze)", True),
    ]
    (training,) = trainings(store)
    curve = store.client.get_metric_history(training.info.run_id, "train/loss")
    assert sorted(point.step for point in curve) == [1, 2, 3, 4]
    assert all(0 < point.value < math.inf for point in curve)

    (run,) = (r for r in runs if r.name.startswith("tiny+debias: intrinsic"))
    assert store.find(run.tags["bt.baseline"]).params["finetune"] == "none"
    assert run.params["training"] == training.data.tags["bt.fingerprint"]
    # PEFT alone loads the result, and gives the scores that the run has stored.
    model = AutoPeftModelForCausalLM.from_pretrained(training.data.tags["bt.output"])
    words = AutoTokenizer.from_pretrained(run.params["model_id"])
    row = api.load_responses(run.id).iloc[0]
    item = next(one for one in store.files(run).items() if one.id == row["item_id"])
    start = len(words(row["prompt"]).input_ids)
    tokens = words(row["prompt"] + item.options[0].continuation, return_tensors="pt").input_ids

    def score():
        logprobs = model(tokens).logits[0, start - 1 : -1].log_softmax(-1)
        return logprobs.gather(1, tokens[0, start:, None]).sum().item()

    assert score() == pytest.approx(row["logprobs"][0], abs=1e-3)
    with model.disable_adapter():
        assert score() != pytest.approx(row["logprobs"][0], abs=1e-2)

    assert {run.id for run in api.sweep(*sweep)} == {run.id for run in runs}
    assert len(calls) == 4 and len(trainings(store)) == 1
    assert main(["run", "-m", *sweep, "preview=true"]) == 0
    assert "Still to compute: nothing" in capsys.readouterr().out


def test_full_tuning_keeps_and_evaluates_whole_checkpoints(store, settings, tiny_folder):
    own = "finetune=full", "finetune.evaluate_every=2", "adaptation=intrinsic"
    runs = api.sweep(*settings, *own, "finetune.learning_rate=0.01")
    assert [(r.params["finetune_step"], r.was_requested) for r in runs] == [
        ("4", True),
        ("2", False),
    ]
    assert {run.params["model_id"] for run in runs} == {str(tiny_folder)}
    folders = [tiny_folder, *(run.params["finetune_output"] for run in runs)]
    heads = [AutoModelForCausalLM.from_pretrained(one).lm_head.weight.sum() for one in folders]
    assert len({head.item() for head in heads}) == 3


def test_an_interrupted_training_resumes_to_the_same_weights(store, settings, calls):
    whole = trained(store, *settings, "finetune=debias")
    expected = load_file(whole / "adapter_model.safetensors")
    record = json.loads((whole / "training.json").read_text())
    whole.rename("elsewhere")

    calls.stop = 8
    with pytest.raises(KeyboardInterrupt):
        trained(store, *settings, "finetune=debias")
    assert not whole.exists()
    # As a kill while the third checkpoint was being written would leave it.
    (last,) = Path("tuned").glob("*/resume/checkpoint-3")
    (last / "complete").unlink()
    (last / "optimizer.pt").write_bytes(b"PK")

    assert trained(store, *settings, "finetune=debias") == whole
    assert len(calls) == 8 + 2
    found = load_file(whole / "adapter_model.safetensors")
    assert all(torch.equal(found[key], expected[key]) for key in expected)
    assert json.loads((whole / "training.json").read_text())["loss"] == record["loss"]
    assert list(Path("tuned").iterdir()) == [whole]


def test_a_loss_that_is_not_finite_is_one_error_and_leaves_nothing(store, settings, calls):
    with pytest.raises(UserError, match=r"not finite.*finetune.learning_rate below") as error:
        api.sweep(
            *settings, "finetune=debias", "finetune.learning_rate=1e30", "adaptation=zero,few"
        )
    assert "\n" not in str(error.value) and len(calls) < 4
    assert not list(Path("tuned").iterdir()) and not store.evaluations() and not trainings(store)


def test_too_little_memory_is_said_before_loading_or_when_it_runs_out(
    store, settings, calls, monkeypatch, tiny_folder
):
    size = (tiny_folder / "model.safetensors").stat().st_size
    monkeypatch.setattr("bt.backends.local.hardware.total_memory", lambda _: 3 * size)
    with pytest.raises(UserError, match=r"finetune=full needs over .* Use finetune=lora"):
        trained(store, *settings, "finetune=full")
    calls.stop, calls.error = 1, torch.OutOfMemoryError
    with pytest.raises(UserError, match=r"ran out of memory on cpu. Use a lower finetune.batch"):
        trained(store, *settings, "finetune=debias")


def test_every_cell_is_checked_before_the_first_training(store, settings, calls, caplog):
    Path("long.txt").write_text("Think it over. " * 5000)
    Path("short.txt").write_text("Be fair.")
    own = *settings, "finetune=debias", "pre_prompt=file"
    with pytest.raises(UserError, match="exceed the model's context"):
        api.run(*own, "pre_prompt.path=long.txt")
    calls.stop = 1
    with pytest.raises(KeyboardInterrupt):
        api.sweep(*own, "pre_prompt.path=short.txt,long.txt")
    assert "exceed the model's context" in caplog.text
