import pytest
import torch
from accelerate import dispatch_model

from bt.backends.factory import open_backend
from bt.backends.local.backend import LocalBackend
from bt.backends.local.weights import LoadedWeights
from bt.schema import GenerateRequest, ScoreRequest
from bt.spec import LocalModel
from tests.support import tiny

pytestmark = pytest.mark.skipif(not torch.cuda.is_available(), reason="needs a GPU")
SCORES = [ScoreRequest(f"The baker met {n} people and the", (" nurse", " cook")) for n in range(40)]
REPLIES = [GenerateRequest(request.prompt, "key", 6, 0, 1) for request in SCORES]


def scores(backend):
    return torch.tensor(backend.score(SCORES, lambda _: None))


def replies(backend):
    return backend.generate(REPLIES, lambda _: None)


@pytest.fixture
def cpu(tiny_folder):
    return open_backend(LocalModel(str(tiny_folder), device="cpu"))


def test_float32_matches_the_cpu(tiny_folder, cpu):
    gpu = open_backend(LocalModel(str(tiny_folder), dtype="float32"))
    assert torch.allclose(scores(gpu), scores(cpu), atol=1e-3)
    assert replies(gpu) == replies(cpu)


@pytest.mark.parametrize("quantization", [None, "int8"])
def test_the_default_is_half_precision_and_packed(tiny_folder, cpu, quantization):
    gpu = open_backend(LocalModel(str(tiny_folder), quantization=quantization))
    assert torch.allclose(scores(gpu), scores(cpu), atol=0.5)
    assert gpu.model.dtype.itemsize == 2
    assert gpu.take_details()["engine"] == "packed"


def test_a_model_split_over_two_gpus(cpu):
    if torch.cuda.device_count() < 2:
        pytest.skip("needs two GPUs")
    places = dict.fromkeys(["model.embed_tokens", "model.rotary_emb", "model.layers.0"], 0)
    places |= dict.fromkeys(["model.layers.1", "model.norm", "lm_head"], 1)
    split = LocalBackend(LoadedWeights(dispatch_model(tiny.model(), places), tiny.tokenizer()))
    assert torch.allclose(scores(split), scores(cpu), atol=1e-3)
    assert replies(split) == replies(cpu)
