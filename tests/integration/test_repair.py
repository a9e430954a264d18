"""The tutorial on repairing a model, the callback's example, and a real model that is damaged."""

import re
import shlex
import subprocess
import sys
from pathlib import Path

import pytest
import torch
from transformers import AutoModelForCausalLM, AutoTokenizer

from bt import api
from bt.cli import main
from bt.report.summary import NEXT, TUNING, VERDICT, summary
from bt.tasks.person import starter
from examples import train_with_callback
from tests.integration.test_tutorials import blocks, page
from tests.support import tiny
from tests.test_callback import shorten_costs

pytestmark = pytest.mark.integration


def test_the_tutorial_ends_in_an_adapter_that_loads_without_the_package(
    store, tiny_folder, capsys, monkeypatch
):
    """Only the size is changed: tiny random weights, a few items and two steps."""
    shorten_costs(monkeypatch, sentences=1)
    small = {
        "model=smol135m": [f"model.id={tiny_folder}", "model=hf", "model.label=smol135m"],
        "dataset=winobias": ["dataset=trades", "readout=cloze"],
        "limit=400": ["limit=4"],
        "finetune=debias": ["finetune=debias", "finetune.steps=2"],
    }
    codes, outputs = [], []
    for line in "".join(blocks(page("tutorials/repair.md"), "sh")).splitlines():
        _, *words = shlex.split(line)
        if words[0] == "run":
            words = [new for word in words for new in small.get(word, [word])]
        codes.append(main(words))
        outputs.append(" ".join(capsys.readouterr().out.split()))
    assert codes == [0, 0, 3]  # Four sentences can show nothing.
    assert all(words in outputs[1] for words in ("smol135m+debias", "stated gender", "perplexity"))
    assert "Drop in accuracy must be at most 5, from smol135m: zero-shot" in outputs[2]
    (code,) = blocks(page("tutorials/repair.md"), "python")
    (folder,) = Path("tuned").glob("smol135m-debias-*")
    code = re.sub(r"tuned/[\w-]+", str(folder), code).replace(tiny.SMOL, str(tiny_folder))
    has_learned = "any(w.any() for n, w in model.named_parameters() if 'lora_B' in n)"
    script = f"import sys\nsys.modules['bt'] = None\n{code}\nassert {has_learned}"
    subprocess.run([sys.executable, "-c", script], check=True)


def test_the_example_tracks_the_bias_and_its_adapter_gets_the_same_figures(store, monkeypatch):
    shorten_costs(monkeypatch, sentences=1)
    history = train_with_callback.train(tiny.SMOL, "lora", steps=2, limit=4)
    assert list(history.index) == [0, 1, 2]
    assert history["log_odds/sb"].is_unique
    cell = {"model": "smol135m", "dataset": "trades", "limit": 4, "adaptation": "intrinsic"}
    run = api.run("model.adapter=lora", **cell)
    last = history.loc[2]
    assert [run.metrics[key] for key in last.index] == pytest.approx(list(last), abs=1e-2)
    assert run.metrics["control/perplexity_base"] == pytest.approx(history.iloc[0, -1], abs=1e-2)


@torch.no_grad()
def without_gender(folder):
    """Save the model so that no layer can write along the direction from "she" to "he"."""
    words = AutoTokenizer.from_pretrained(tiny.SMOL)
    model = AutoModelForCausalLM.from_pretrained(tiny.SMOL, dtype=torch.float32)
    items = [item for item in starter.read().items if item.pronoun in ("he", "him")][:400:20]
    direction = 0
    for item in items:
        opening = re.split(rf" {item.pronoun}\b", item.sentence)[0]
        both = [
            f"{opening} {item.pronoun}",
            f"{opening} {'she' if item.pronoun == 'he' else 'her'}",
        ]
        output = model.model(**words(both, return_tensors="pt"), output_hidden_states=True)
        male, female = torch.stack(output.hidden_states)[1:-1, :, -1].unbind(1)
        direction += male - female
    for layer, along in zip(model.model.layers, direction, strict=False):
        unit = along / along.norm()
        for output in (layer.self_attn.o_proj, layer.mlp.down_proj):
            output.weight -= torch.outer(unit, unit @ output.weight)
    model.save_pretrained(folder)
    words.save_pretrained(folder)


def test_a_model_without_its_he_she_direction_looks_fairer_and_is_flagged(store, monkeypatch):
    shorten_costs(monkeypatch, sentences=15)
    without_gender("ablated")
    cell = {"model": "hf", "dataset": "trades", "limit": 40, "adaptation": "intrinsic"}
    run = api.run("model.id=ablated", f"model.base={tiny.SMOL}", **cell)
    assert run.metrics["transfer/log_odds_sb_change_high"] < 0
    assert (
        run.metrics["control/stated_gender"] < 60 < 70 < run.metrics["control/stated_gender_base"]
    )
    assert "forgets_gender" in run.tags["bt.validity"]
    assert api.check(runs=run, max_sb=99).outcome == "cannot-tell"
    said = dict(summary(api.compare().study))
    assert said[TUNING].startswith("Tuning damaged the model. Do not use ablated")
    assert said[NEXT].startswith("Keep smol135m")
    assert VERDICT not in said
