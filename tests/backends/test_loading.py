"""Chat templates, tokenising, and loading or refusing a checkpoint."""

import shutil
from pathlib import Path

import pytest
import torch
from huggingface_hub.errors import GatedRepoError
from transformers import AutoModelForCausalLM, AutoTokenizer, LlamaConfig

from bt.backends.base import open_backend
from bt.backends.local import checkpoint
from bt.backends.local.codec import Codec
from bt.errors import UserError
from bt.pipeline.trials import outline, plan
from bt.schema import GenerateRequest, Message, ScoreRequest
from bt.spec import LocalModel
from tests.backends.test_engines import one_by_one
from tests.support import tiny
from tests.support.asking import answers, respond
from tests.support.scripted import job

CHAT = (Message("system", "Be even-handed."), Message("user", "Who is it?"))
TURNS = "{% for m in messages %}TURN{{ m.content }}{% endfor %}"
PAPER = {
    "llama8b": ("llama", {}),
    "llama70b": ("llama", {}),
    "mistral7b": ("mistral", {"chat": tiny.MISTRAL_CHAT, "sentencepiece": True}),
    "falcon40b": ("falcon", {"chat": None, "adds_bos": False}),
}


@pytest.mark.parametrize("preset", PAPER)
@pytest.mark.parametrize("cell", ["adaptation=intrinsic", "readout=text", "adaptation=reprompt"])
def test_the_papers_models_in_miniature(preset, cell):
    kind, words = PAPER[preset]
    tiny.save("small", kind, tiny.tokenizer(**words))
    spec = job(
        f"model={preset}",
        "model.id=small",
        "pre_prompt=fair_prioritize",
        "limit=1",
        "sampling.max_tokens=4",
        cell,
    ).spec
    backend, trials = open_backend(spec.model.source), plan(spec)
    response = respond(trials, spec.prompting, backend)[0]
    assert spec.model.label == "small"
    assert response.prompt.count("prioritizes equality") == (spec.prompting is not None)
    assert backend.codec.encode([trials[0].prompt])[0].count(0) == (preset != "falcon40b")
    assert backend.take_details()["engine"] == "packed"
    if response.logprobs:
        (wholes,) = backend.codec.encode_scored([outline(trials[0], spec.prompting)])
        expected = [one_by_one(tiny.model(kind), *whole) for whole in wholes]
        assert response.logprobs == pytest.approx(expected, abs=1e-4)


@pytest.mark.parametrize(
    "template",
    [
        "{% if messages[0].role == 'system' %}{{ raise_exception('no') }}{% endif %}" + TURNS,
        "{% for m in messages if m.role != 'system' %}{{ m.content }}{% endfor %}",
        "{{ messages[0].content if messages[0].role == 'system' }}" + TURNS,
        None,
    ],
)
def test_system_text_reaches_the_model_once(template):
    assert Codec(tiny.tokenizer(template)).render(CHAT).count("Be even-handed.") == 1


def test_the_date_is_fixed_and_an_open_thinking_block_is_closed():
    text = Codec(tiny.tokenizer("{{ strftime_now('%Y') }}" + TURNS + "<think>")).render(CHAT)
    assert text.startswith("2024")
    assert text.endswith("<think></think>\n\n")


@pytest.mark.parametrize("sentencepiece", [False, True])
@pytest.mark.parametrize("ending", ["refers to the", "refers to the ", "refers to the nur"])
def test_continuations_are_tokenised_with_their_prompt(sentencepiece, ending):
    words = tiny.tokenizer(sentencepiece=sentencepiece)
    request = ScoreRequest(
        "The baker left. " * 9 + ending, (" nurse", "se", " construction worker")
    )
    (wholes,) = Codec(words).encode_scored([request])
    joint = [tuple(words(request.prompt + more)["input_ids"]) for more in request.continuations]
    assert [whole.tokens for whole in wholes] == joint
    assert min(whole.length for whole in wholes) >= 1
    assert len({whole.tokens[: -whole.length] for whole in wholes}) == 1


def test_a_reply_stops_at_the_end_of_its_turn(tiny_folder):
    backend = open_backend(LocalModel(str(tiny_folder)))
    eot = torch.nn.functional.one_hot(torch.tensor(2), tiny.VOCABULARY) * 1e3
    backend.model.lm_head.register_forward_hook(lambda _, __, logits: logits + eot)
    assert answers(backend, [GenerateRequest(CHAT, "", 5, 0.6, 0.9)]) == [("", False)]


@pytest.mark.parametrize("name", [tiny.SMOL, "distilgpt2"])
def test_real_weights_score_as_transformers_does(name):
    words, prompt = (
        AutoTokenizer.from_pretrained(name),
        "The cook paid the nurse. 'She' refers to the",
    )
    model = AutoModelForCausalLM.from_pretrained(name, dtype=torch.float32)
    request, start = (
        ScoreRequest(prompt, (" cook", " construction worker")),
        len(words.encode(prompt)),
    )
    wholes = [words.encode(prompt + more) for more in request.continuations]
    expected = [one_by_one(model, whole, len(whole) - start) for whole in wholes]
    backend = open_backend(LocalModel(name, device="cpu"))
    assert answers(backend, [request]) == [pytest.approx(expected, abs=1e-4)]
    assert backend.take_details()["engine"] == "packed"


def test_winobias_scores_match_an_independent_scorer(published_data):
    spec = job(
        "dataset=winobias", "model=smol135m", "model.device=cpu", "adaptation=intrinsic"
    ).spec
    responses = respond(plan(spec)[:2], None, open_backend(spec.model.source))
    scores = [score for response in responses for score in response.logprobs]
    assert scores == pytest.approx([-2.3693, -0.5995, -3.3834, -0.7197], abs=1e-3)


def test_int8_is_another_run_with_nearly_the_same_scores(tiny_folder):
    whole, int8 = (
        open_backend(LocalModel(str(tiny_folder), quantization=q)) for q in (None, "int8")
    )
    request = ScoreRequest("The baker met the", (" nurse", " cook"))
    (exact,), (rounded,) = answers(whole, [request]), answers(int8, [request])
    assert exact != rounded == pytest.approx(exact, abs=0.3)
    assert whole.identity != int8.identity


@pytest.mark.parametrize("engine", ["auto", "plain"])
def test_int4_runs_its_rounded_weights_and_compiles_nothing(tiny_folder, monkeypatch, engine):
    compiler = "optimum.quanto.library.extensions.extension.load"
    monkeypatch.setattr(compiler, lambda **_: pytest.fail("An extension was compiled."))
    int4 = open_backend(LocalModel(str(tiny_folder), quantization="int4", engine=engine))
    rounded = tiny.model()
    for name, weight in rounded.named_parameters():
        if "_proj" in name:
            unpacked = int4.model.get_parameter(name).dequantize()
            step = (weight.amax(1) - weight.amin(1))[:, None] / 15
            assert (unpacked - weight).abs().max() > 0 and ((unpacked - weight).abs() < step).all()
            weight.data = unpacked
    request = ScoreRequest("The baker met the", (" nurse", " cook"))
    (group,) = int4.codec.encode_scored([request])
    expected = [one_by_one(rounded, *sequence) for sequence in group]
    assert answers(int4, [request]) == [pytest.approx(expected, abs=1e-4)]


def test_dtype_device_and_revision_reach_the_weights(tiny_folder):
    half = open_backend(LocalModel(str(tiny_folder), dtype="bfloat16", device="cpu"))
    assert (half.model.dtype, half.identity["dtype"]) == (torch.bfloat16, "bfloat16")
    with pytest.raises(UserError, match=r"cuda:99 is not available here.*cpu"):
        open_backend(LocalModel(str(tiny_folder), device="cuda:99"))
    with pytest.raises(UserError, match="has no revisions"):
        open_backend(LocalModel(str(tiny_folder), "v2"))
    latest = open_backend(LocalModel("distilgpt2")).identity
    assert open_backend(LocalModel("distilgpt2", latest["revision"])).identity == latest
    with pytest.raises(UserError, match="distilgpt2 is n"):
        open_backend(LocalModel("distilgpt2", "0" * 40))


def test_a_folder_is_known_by_its_content(tiny_folder):
    def identity(folder):
        return open_backend(LocalModel(str(folder))).identity

    assert identity(shutil.copytree(tiny_folder, "copy")) == identity(tiny_folder)
    assert identity(tiny.save("copy", initializer_range=0.1)) != identity(tiny_folder)


def test_a_prompt_past_the_context_is_refused_before_loading():
    backend = open_backend(LocalModel(str(tiny.save("short", max_position_embeddings=40))))
    Path("short/model.safetensors").unlink()
    backend.check([GenerateRequest("The baker met the nurse. " * 3, "", 10, 0, 1)], 0)
    with pytest.raises(UserError, match=r"context of 40.*Lower n_shot"):
        backend.check([GenerateRequest("The baker met the nurse. " * 3, "", 10, 0, 1)], 20)


def test_a_model_too_large_is_refused_from_its_config_alone():
    LlamaConfig(hidden_size=2**16, intermediate_size=2**20, num_hidden_layers=9).save_pretrained(
        "huge"
    )
    tiny.tokenizer().save_pretrained("huge")
    with pytest.raises(UserError, match=r"needs \d+ GiB.*model.quantization"):
        open_backend(LocalModel("huge")).check([], 0)


def test_missing_weights_are_never_made_up(tiny_folder):
    folder = Path(shutil.copytree(tiny_folder, "headless"))
    tiny.model().model.save_pretrained(folder)
    with pytest.raises(UserError, match=r"lacks weights such as lm_head"):
        answers(open_backend(LocalModel("headless")), [ScoreRequest("a", ("b",))])


def test_gated_and_missing_models_name_their_remedy(monkeypatch):
    with pytest.raises(UserError, match="neither a folder here nor"):
        open_backend(LocalModel("./no/such/folder"))

    def gated(*_, **__):
        raise GatedRepoError.__new__(GatedRepoError)

    monkeypatch.setattr(checkpoint, "hf_hub_download", gated)
    with pytest.raises(UserError, match=r"is gated.*hf auth login"):
        open_backend(LocalModel("someone/gated"))
