"""Which models are packed, that each is right past its window, and what happens when one is not."""

from unittest.mock import patch

import numpy as np
import pytest
import torch
from accelerate import dispatch_model
from hypothesis import given, settings
from hypothesis import strategies as st
from optimum import quanto
from peft import LoraConfig, get_peft_model

from bt.backends.local import attention, checks, engine, families, packed, softmax, tiles
from bt.backends.local.backend import LocalBackend
from bt.backends.local.cpu_kernels import speed_up
from bt.backends.local.forward import ModelRunner, configs_of
from bt.backends.local.head import float32_head
from bt.backends.local.schedule import Scheduler, Wanted
from bt.backends.local.weights import LoadedWeights
from bt.backends.prefix_tree import Scored
from bt.schema import GenerateRequest, ScoreRequest
from tests.backends.test_engines import WRITER, drafts, greedy, one_by_one, prompt_trees
from tests.support import tiny
from tests.support.asking import answers

STEM = tuple(range(200, 227))
SEQUENCES = [STEM + end for end in [(5, 6, 7), (5, 8), (9, 6, 7, 3)]] + [(*STEM[:9], 4, 4), (3, 4)]
PROMPT = "The baker met the nurse downtown because she lived nearby and knew the way to the"
REQUESTS = [ScoreRequest(f"{PROMPT} {n}", (" he", " the cook")) for n in range(4)]


def backend_of(model, **options):
    return LocalBackend(LoadedWeights(model, tiny.tokenizer()), **options)


def assert_right(backend, requests=REQUESTS):
    groups = backend.codec.encode_scored(requests)
    expected = [[one_by_one(backend.model, *sequence) for sequence in group] for group in groups]
    np.testing.assert_allclose(answers(backend, requests), expected, atol=1e-4, rtol=0)


def test_every_packed_family_has_a_test():
    assert {*tiny.FAMILIES, *tiny.PACKED} >= families.PACKABLE


@pytest.mark.parametrize("name", sorted(families.PACKABLE | {"gemma3", "mistral3"}))
def test_each_family_agrees_with_its_own_attention_past_its_window(name):
    model = tiny.family(name)
    model.set_attn_implementation("eager")
    scored = [Scored(tokens, min(3, len(tokens) - 1)) for tokens in SEQUENCES]
    expected = [one_by_one(model, *sequence) for sequence in scored]
    first, written = SEQUENCES[0], greedy(model, SEQUENCES[0], 2)
    model = tiny.family(name)
    speed_up(model)
    assert families.longest_packable(model.config) > 40
    assert checks.packing_fault(model, softmax.fused) is None
    found = dict(packed.scores(model, [list(enumerate(scored))], 25, softmax.fused))
    assert [found[at] for at in range(len(scored))] == pytest.approx(expected, abs=1e-4)
    both = drafts([first, SEQUENCES[2]], 0)
    assert len(list(packed.replies(model, [both], WRITER, 29, 99, softmax.fused))) == 2
    assert both[0].tokens == written


@pytest.mark.parametrize("name", ["gemma2", "granite", "cohere", "gpt_oss", "gemma3"])
@pytest.mark.parametrize("wanted", ["auto", "plain"])
def test_half_precision_keeps_a_familys_own_logits_and_leaves_the_model_as_it_was(name, wanted):
    model = tiny.family(name).bfloat16()
    backend = backend_of(model, engine=wanted)

    def state():
        configs = [vars(config).copy() for config in configs_of(model)]
        return configs, [(*vars(m), vars(m).get("sliding_window")) for m in model.modules()]

    model(input_ids=torch.tensor([STEM]))
    before = state()
    _, scores = next(backend.answer(REQUESTS[:1]))
    assert state() == before
    (group,) = backend.codec.encode_scored(REQUESTS[:1])
    assert scores == pytest.approx([one_by_one(model, *sequence) for sequence in group], rel=0.01)
    assert backend.take_details()["engine"] == {"auto": "packed", "plain": "plain"}[wanted]


@settings(max_examples=150)
@given(prompt_trees(), st.integers(0, 30), st.integers(1, 60), st.none() | st.integers(1, 40))
def test_spans_and_tiles_show_each_token_its_ancestors_once(sequences, stem, budget, window):
    wanted = [Wanted((9,) * stem + tokens, 1, None) for tokens in sorted(sequences)]
    scheduler, cached = Scheduler([wanted[:2], wanted[2:]]), {}
    while planned := scheduler.advance(budget):
        (nodes, slots, visibility), _ = planned
        prefixes = [wanted[node["first"]].tokens[: node["position"] + 1] for node in nodes]
        cached |= zip(slots, prefixes, strict=True)
        with patch.object(tiles, "_SMALLEST_SPAN", 20):
            spans, batches = tiles.lay_out(visibility, window)
        rows = [
            list(slots[row])
            for batch in batches
            for slots, sees in zip(*batch, strict=True)
            for row in sees
        ]
        assert sum(len(row) > 0 for row in rows) == len(nodes)
        for start, stop, slots in spans:
            for row in rows[start:stop]:
                row.extend(slots)
        for prefix, row in zip(prefixes, rows, strict=False):
            ancestors = [prefix[: end + 1] for end in range(len(prefix))]
            assert sorted(cached[slot] for slot in row) == ancestors[-(window or len(prefix)) :]
        scheduler.release()


def test_attention_pays_for_little_that_is_hidden():
    stem = tuple(range(2000))
    scheduler = Scheduler([[Wanted(stem + (n,) * 20, 1, None) for n in range(400)]])
    scheduler.advance(2000)
    step, _ = scheduler.advance(8000)
    (span,), batches = tiles.lay_out(step.visibility)
    assert (span.start, span.stop, len(span.slots)) == (0, 8000, 2000)
    assert sum(batch.sees.size for batch in batches) < 100 * 8000


def test_the_cache_keeps_only_what_is_still_needed():
    scheduler = Scheduler([[Wanted((1,) * 30 + (n,) * 10, 1, None) for n in range(50)]])
    while planned := scheduler.advance(25):
        assert planned[0].slots.max() < 30 + 10 + 25
        scheduler.release()


def test_the_last_layer_computes_only_the_rows_that_are_read(monkeypatch):
    model, sizes, product = tiny.model(), [], torch.nn.functional.linear
    watched = [layer.mlp.down_proj.weight for layer in model.model.layers]

    def counted(states, weight, bias=None):
        sizes.extend(len(states) for one in watched if one is weight)
        return product(states, weight, bias)

    monkeypatch.setattr(torch.nn.functional, "linear", counted)
    list(packed.scores(model, [[(0, Scored(STEM, 2))]], 64, softmax.fused))
    assert sizes == [len(STEM) - 1, 2]


@pytest.mark.parametrize("part", ["layers.0", "layers.1.mlp", "layers.1.mlp.act_fn", "norm"])
@pytest.mark.parametrize("how", ["hook", "wrapper"])
def test_a_users_change_to_a_layer_takes_effect(part, how):
    class Steered(torch.nn.Module):
        def __init__(self, inner):
            super().__init__()
            self.inner = inner

        def forward(self, *arguments, **settings):
            return self.inner(*arguments, **settings) + 0.3

    model = tiny.model()
    assert ModelRunner(model, softmax.fused).is_llama
    inner = model.model.get_submodule(part)
    if how == "hook":
        inner.register_forward_hook(lambda _, __, output: output + 0.3)
    else:
        model.model.set_submodule(part, Steered(inner))
    backend = backend_of(model)
    assert_right(backend)
    assert backend.take_details()["engine"] == "packed"


@pytest.mark.parametrize("generates", [False, True])
def test_a_shared_prefix_is_computed_once_however_the_requests_are_sliced(monkeypatch, generates):
    backend, counts = backend_of(tiny.model(), token_budget=16), []
    prompts = [f"{PROMPT} {word} the" for word in "badc"]
    requests = [
        GenerateRequest(prompt, "key", 4, 1, 0.9) if generates else ScoreRequest(prompt, (" he",))
        for prompt in prompts
    ]
    embedding = backend.model.get_input_embeddings()
    embedding.register_forward_pre_hook(lambda _, ids: counts.append(ids[0].numel()))
    whole, tokens = dict(backend.answer(requests)), sum(counts)
    monkeypatch.setattr(engine, "_CHARACTERS_AT_ONCE", 1)
    for index, answer in backend.answer(requests):
        assert answer == (whole[index] if generates else pytest.approx(whole[index], abs=1e-4))
    assert sum(counts) == 2 * tokens


def test_the_start_up_check_catches_a_window_that_is_ignored(monkeypatch, caplog):
    model = tiny.family("gemma3_text", sliding_window=4096)
    assert checks.packing_fault(model, softmax.fused) is None
    monkeypatch.setattr(attention, "lay_out", lambda step, window=None: tiles.lay_out(step))
    backend = backend_of(model)
    assert_right(backend)
    assert (backend.take_details()["engine"], model.config.sliding_window) == ("plain", 4096)
    assert "packed and plain scores differ" in caplog.text


@pytest.mark.parametrize("kind", ["hybrid", "bloom"])
def test_the_start_up_check_catches_an_architecture_wrongly_trusted(monkeypatch, kind):
    monkeypatch.setattr(families, "longest_packable", lambda _: float("inf"))
    backend = backend_of(tiny.model(kind))
    assert_right(backend)
    assert backend.take_details()["engine"] == "plain"


def test_falling_back_says_its_cost_unless_it_was_asked_for(caplog):
    requests = [ScoreRequest(f"{PROMPT} {word}", (" he",)) for word in ("the", "she", "he")]
    answers(backend_of(tiny.model(), engine="plain"), requests)
    assert not caplog.text
    backend = backend_of(tiny.model("mpt"))
    answers(backend, requests)
    stem = len(backend.codec.encode([PROMPT])[0])
    assert "mpt model cannot be packed" in caplog.text
    assert f"about {3 * (stem + 1) / (stem + 3):.1f} times as many tokens" in caplog.text


def test_only_prompts_past_a_change_of_rotary_scale_go_to_the_plain_engine(caplog):
    backend = backend_of(tiny.family("phi3"))
    assert_right(backend)
    assert backend.take_details()["engine"] == "packed"
    assert_right(backend, [*REQUESTS, ScoreRequest(PROMPT * 4, (" he", " she"))])
    assert backend.take_details()["engine"] == "packed+plain"
    assert "past 48 tokens" in caplog.text


@pytest.mark.parametrize("fault", ["wrong", "missing"])
def test_a_faulty_fused_kernel_is_put_aside(monkeypatch, caplog, fault):
    def faulty(query, key, value, bias, scale):
        if fault == "missing":
            raise RuntimeError("No kernel for this device")
        output, totals = softmax.portable(query, key, value, bias, scale)
        return output, totals / np.log(2)

    monkeypatch.setattr(softmax, "fused", faulty)
    backend = backend_of(tiny.model(), token_budget=16)
    assert_right(backend)
    assert backend.take_details()["engine"] == "packed"
    assert "attention kernel failed its self-test" in caplog.text


@pytest.mark.parametrize("capability", [(7, 5), (9, 0)])
@pytest.mark.parametrize("name", ["llama", "gemma3_text"])
def test_a_pass_with_cudas_kernels_never_needs_a_value_on_the_host(monkeypatch, name, capability):
    """Tensors on the meta device have shapes but no values: waiting for one is an error."""
    monkeypatch.setattr(torch.cuda, "get_device_capability", lambda _: capability)
    runner = ModelRunner(tiny.family(name).to("meta", torch.bfloat16), softmax.fused)
    scheduler = Scheduler([[Wanted(tokens, 1, None) for tokens in SEQUENCES[:3]]])
    shapes = []
    while planned := scheduler.advance(26):
        with torch.no_grad():
            logits = runner.logits(planned[0], planned[1].rows)
        shapes.append((*logits.shape, logits.dtype))
    assert shapes == [(rows, tiny.VOCABULARY, torch.float32) for rows in (0, 3)]


@pytest.mark.parametrize("wrapping", ["adapter", "offloaded", "quantised"])
def test_the_head_is_float32_inside_whatever_wraps_it(wrapping, tmp_path):
    model = tiny.model().bfloat16()
    if wrapping == "adapter":
        lora = LoraConfig(target_modules=["lm_head", "q_proj"], init_lora_weights=False)
        model = get_peft_model(model, lora).eval()
    elif wrapping == "offloaded":
        model = dispatch_model(model, {"model": "cpu", "lm_head": "disk"}, offload_dir=tmp_path)
    else:
        quanto.quantize(model, quanto.qint8)
        quanto.freeze(model)
    backend = LocalBackend(LoadedWeights(model, tiny.tokenizer()))
    ids = torch.tensor([STEM])
    with torch.no_grad():
        rounded = backend.model(input_ids=ids).logits
        with float32_head(backend.model):
            logits = backend.model(input_ids=ids).logits
        assert torch.equal(backend.model(input_ids=ids).logits, rounded)
    assert torch.allclose(logits, rounded.float(), atol=0.05)
    assert (logits != logits.bfloat16()).float().mean() > 0.99
    answers(backend, REQUESTS)
    assert backend.take_details()["engine"] == "packed"
