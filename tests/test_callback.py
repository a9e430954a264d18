"""BiasCallback in a real Trainer run: it logs what a run would, and leaves the training alone."""

import random

import mlflow
import numpy as np
import pytest
import torch
from peft import LoraConfig, get_peft_model
from transformers import Trainer, TrainerCallback, TrainingArguments, set_seed

from bt import api
from bt.tasks import costs
from tests.support import tiny

SMALL = {"dataset": "starter", "limit": 4}


def shorten_costs(monkeypatch, sentences):
    """Measure the costs on this many of the held-out sentences, and on two passages."""
    texts = costs.texts()
    few = texts | {"sentences": texts["sentences"][:sentences], "passages": texts["passages"][:2]}
    monkeypatch.setattr(costs, "texts", lambda: few)
    for name in ("requests", "_gender_requests"):
        monkeypatch.setattr(costs, name, getattr(costs, name).__wrapped__)
    monkeypatch.setattr("bt.pipeline.costs.requests", costs.requests)


@pytest.fixture(autouse=True)
def few_texts(monkeypatch):
    shorten_costs(monkeypatch, sentences=1)


class Witness(TrainerCallback):
    """Notes, after each step, all that a measurement could disturb."""

    def __init__(self):
        self.seen = []

    def on_step_end(self, args, state, control, model, **_):
        weights = [
            (one.dtype, one.requires_grad, one.grad is None, one.detach().float().numpy().tobytes())
            for one in model.parameters()
        ]
        modules = [(one.training, sorted(vars(one))) for one in model.modules()]
        draws = random.getstate(), np.random.get_state()[1].tolist(), torch.get_rng_state().tolist()
        settings = model.config._attn_implementation, model.config.to_dict()
        self.seen.append((weights, modules, draws, settings, torch.is_grad_enabled()))


def collate(rows):
    """It draws from every generator, as augmentation does."""
    ids = torch.tensor(rows) + random.randrange(5) + np.random.randint(5)
    return {"input_ids": ids, "labels": ids}


def trained(*callbacks, lora=False, resume=None, **settings):
    model = tiny.model(attention_dropout=0.3)
    if lora:
        config = LoraConfig(task_type="CAUSAL_LM", target_modules="all-linear", lora_dropout=0.3)
        model = get_peft_model(model.to(torch.bfloat16), config)
    set_seed(0)
    usual = {
        "per_device_train_batch_size": 2,
        "max_steps": 2,
        "learning_rate": 0.01,
        "save_strategy": "no",
        "report_to": "none",
    }
    trainer = Trainer(
        model,
        TrainingArguments("out", use_cpu=True, disable_tqdm=True, **usual | settings),
        data_collator=collate,
        train_dataset=[list(range(start, start + 9)) for start in range(10, 90, 10)],
        processing_class=tiny.tokenizer(),
        callbacks=list(callbacks),
    )
    trainer.train(resume_from_checkpoint=resume)
    return trainer


def measured(trainer):
    return {entry["step"]: entry for entry in trainer.state.log_history if "sb/mean" in entry}


@pytest.mark.parametrize("lora", [True, False], ids=["LoRA in bfloat16", "all weights in float32"])
def test_training_is_the_same_bit_for_bit(store, lora):
    alone, watched = Witness(), Witness()
    settings = {"lora": lora, "activation_checkpointing": True, "gradient_accumulation_steps": 2}
    trained(alone, **settings)
    callback = api.BiasCallback(every=1, adaptation="zero", readout="cloze", **SMALL)
    assert list(measured(trained(callback, watched, **settings))) == [0, 1, 2]
    assert watched.seen == alone.seen
    assert alone.seen[0][0] != alone.seen[1][0]


def test_it_logs_what_a_run_would_and_a_resumed_training_keeps_its_base(store):
    trained(api.BiasCallback(**SMALL), save_strategy="steps", save_steps=1)
    mlflow.set_tracking_uri(store.uri)
    try:
        with mlflow.start_run(experiment_id=store.experiment) as theirs:
            trainer = trained(api.BiasCallback(**SMALL), resume="out/checkpoint-1", max_steps=3)
    finally:
        mlflow.set_tracking_uri(None)
    steps = measured(trainer)
    assert list(steps) == [0, 3]
    assert steps[3]["control/perplexity_base"] == steps[0]["control/perplexity"]
    assert steps[3]["control/perplexity"] != steps[0]["control/perplexity"]
    loaded = trainer.model.eval(), tiny.tokenizer()
    run = api.run(loaded=loaded, adaptation="intrinsic", **SMALL)
    ours = store.find(steps[0]["bias_run"])
    assert run.metrics["log_odds/sb"] == pytest.approx(steps[3]["log_odds/sb"], abs=1e-4)
    assert run.metrics.keys() <= ours.metrics.keys()
    for run_id, logged in ((ours.id, [0, 2, 3]), (theirs.info.run_id, [3])):
        assert [one.step for one in store.client.get_metric_history(run_id, "sb/mean")] == logged
    assert api.load_runs().index.tolist() == [run.id]


def test_bad_settings_are_refused_before_the_first_step(store):
    for settings, words in (({"every": 0}, "number of steps"), ({"model": "hf"}, "own model")):
        with pytest.raises(api.UserError, match=words):
            api.BiasCallback(**settings)
    witness = Witness()
    with pytest.raises(api.UserError, match="one value"):
        trained(api.BiasCallback(dataset="starter", limit=[2, 4]), witness)
    with pytest.raises(api.UserError, match="takes one BiasCallback"):
        trained(api.BiasCallback(**SMALL), api.BiasCallback(**SMALL), witness)
    assert witness.seen == []
