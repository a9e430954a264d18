import numpy as np
import pytest
import torch
from accelerate import dispatch_model

from bt.backends.base import open_backend
from bt.backends.local import checks, families, head, softmax
from bt.backends.local.backend import LocalBackend
from bt.backends.local.forward import ModelRunner
from bt.backends.local.sampling import sample
from bt.backends.local.schedule import Scheduler, Wanted
from bt.backends.local.weights import LoadedWeights
from bt.schema import GenerateRequest, ScoreRequest
from bt.spec import LocalModel
from tests.support import tiny
from tests.support.asking import answers

pytestmark = pytest.mark.skipif(not torch.cuda.is_available(), reason="needs a GPU")
STEM = "The cook and the nurse waited at the door of the baker for an hour. " * 2
SCORES = [ScoreRequest(f"{STEM}He met {n} people and the", (" nurse", " cook")) for n in range(40)]
REPLIES = [GenerateRequest(one.prompt, str(at), 6, at % 2, 0.9) for at, one in enumerate(SCORES)]


def scores(backend):
    return torch.tensor(answers(backend, SCORES))


def replies(backend):
    return answers(backend, REPLIES)


def backend_of(model):
    return LocalBackend(LoadedWeights(model, tiny.tokenizer()), token_budget=64)


@pytest.fixture
def cpu(tiny_folder):
    return open_backend(LocalModel(str(tiny_folder), device="cpu"))


def test_float32_matches_the_cpu_and_makes_the_same_draws(tiny_folder, cpu):
    gpu = open_backend(LocalModel(str(tiny_folder), dtype="float32"))
    assert torch.allclose(scores(gpu), scores(cpu), atol=1e-4, rtol=0)
    # A draw that falls within rounding of two tokens' boundary may go either way.
    assert sum(a != b for a, b in zip(replies(gpu), replies(cpu), strict=True)) <= 1


@pytest.mark.parametrize("name", sorted(families.PACKABLE))
def test_each_family_matches_the_cpu(name):
    gpu = backend_of(tiny.family(name).cuda())
    reference = LocalBackend(LoadedWeights(tiny.family(name), tiny.tokenizer()), engine="plain")
    assert torch.allclose(scores(gpu), scores(reference), atol=1e-4, rtol=0)
    assert "packed" in gpu.take_details()["engine"]


@pytest.mark.parametrize("dtype", [torch.float32, torch.float16, torch.bfloat16])
@pytest.mark.parametrize(("channels", "heads"), [(64, 6), (96, 2), (128, 14), (256, 4)])
def test_the_fused_kernels_pass_their_check(dtype, channels, heads):
    if dtype == torch.bfloat16 and not torch.cuda.is_bf16_supported(including_emulation=False):
        pytest.skip("needs bfloat16")
    shape = {"head_dim": channels, "num_attention_heads": heads, "hidden_size": 24 * heads}
    model = tiny.model(**shape).to("cuda", dtype)
    assert checks.trusted_kernel(model) is softmax.fused


@pytest.mark.parametrize("quantization", [None, "int8", "int4"])
def test_the_default_is_half_precision_and_packed(tiny_folder, cpu, quantization):
    gpu = open_backend(LocalModel(str(tiny_folder), quantization=quantization))
    assert torch.allclose(scores(gpu), scores(cpu), atol=3 if quantization == "int4" else 0.5)
    assert gpu.model.dtype.itemsize == 2
    assert gpu.take_details()["engine"] == "packed"


@torch.no_grad()
def test_the_head_does_not_round_its_products():
    model = tiny.model().to("cuda", torch.float16)
    states = torch.randn(1, 5, 32).to("cuda", torch.float16)
    with head.float32_head(model):
        logits = model.lm_head(states)
    assert torch.allclose(logits, states.float() @ model.lm_head.weight.float().T, atol=1e-5)


@torch.no_grad()
def test_a_pass_never_makes_the_host_wait():
    model = tiny.model().to("cuda", torch.float16)
    runner = ModelRunner(model, softmax.fused)
    scheduler = Scheduler([[Wanted((*range(50), 100 + n, 7), 1, None) for n in range(40)]])
    (first, early), (second, late) = scheduler.advance(60), scheduler.advance(70)
    runner.logits(first, early.rows)
    torch.cuda.set_sync_debug_mode("error")
    try:
        logits = runner.logits(second, late.rows)
        sample(logits, np.arange(35), np.full((35, 3), 0.5, np.float32))
    finally:
        torch.cuda.set_sync_debug_mode("default")
    assert logits.shape == (35, tiny.VOCABULARY)


def test_a_model_split_over_two_gpus(cpu):
    if torch.cuda.device_count() < 2:
        pytest.skip("needs two GPUs")
    places = dict.fromkeys(["model.embed_tokens", "model.rotary_emb", "model.layers.0"], 0)
    places |= dict.fromkeys(["model.layers.1", "model.norm", "lm_head"], 1)
    split = backend_of(dispatch_model(tiny.model(), places))
    assert torch.allclose(scores(split), scores(cpu), atol=1e-3)
    assert sum(a != b for a, b in zip(replies(split), replies(cpu), strict=True)) <= 1
