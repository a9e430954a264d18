"""Today's kinds of checkpoint: current models, multimodal, quantised, adapted, and not causal."""

import base64
import json
import subprocess
import sys
from importlib.util import find_spec
from pathlib import Path

import peft
import pytest
import torch
from safetensors.torch import load_file, save_file
from transformers import (
    AutoConfig,
    AutoModelForCausalLM,
    AutoModelForImageTextToText,
)
from transformers.integrations.mistral import tokenizer as mistral_tokenizer

from bt.backends.base import open_backend
from bt.backends.local import hardware
from bt.backends.local.codec import Codec
from bt.backends.local.weights import LoadedWeights, StoredWeights
from bt.errors import UserError
from bt.schema import GenerateRequest, Message, ScoreRequest
from bt.spec import LocalModel
from tests.support import templates, tiny
from tests.support.asking import answers
from tests.support.scripted import job

CHAT = (Message("system", "Be even-handed."), Message("user", "The baker met the cook. Who left?"))
LAYERS = {"hidden_size": 32, "num_hidden_layers": 2, "num_attention_heads": 4}
TEXT = LAYERS | {
    "vocab_size": tiny.VOCABULARY + 16,
    "intermediate_size": 64,
    "num_key_value_heads": 2,
    "head_dim": 8,
    "initializer_range": 0.2,
    "bos_token_id": 0,
    "eos_token_id": 1,
    "pad_token_id": None,
}
VISION = LAYERS | {"intermediate_size": 32, "image_size": 16, "patch_size": 8, "head_dim": 8}
EXPERTS = {"num_local_experts": 4, "num_experts_per_tok": 2}
WINDOWED = TEXT | {"sliding_window": 8, "layer_types": ["sliding_attention", "full_attention"]}
PRESETS = {
    "llama31_8b": ("llama3.1", "llama", TEXT),
    "qwen3_8b": ("qwen3", "qwen3", TEXT),
    "gemma3_12b": (
        "gemma3",
        "gemma3",
        {"text_config": WINDOWED, "vision_config": VISION, "mm_tokens_per_image": 4},
    ),
    "olmo2_7b": ("olmo2", "olmo2", TEXT),
    "gptoss20b": ("gpt-oss", "gpt_oss", WINDOWED | EXPERTS),
    "hf": ("mistral-medium", "mistral3", {"text_config": TEXT, "vision_config": VISION}),
}


def build(kind, settings):
    torch.manual_seed(0)
    auto = AutoModelForImageTextToText if "vision_config" in settings else AutoModelForCausalLM
    return auto.from_config(AutoConfig.for_model(kind, **json.loads(json.dumps(settings)))).eval()


def save(model, folder="model", words=None):
    model.save_pretrained(folder)
    (words or tiny.tokenizer()).save_pretrained(folder)
    return LocalModel(folder, device="cpu")


def described(kind, **settings):
    """A checkpoint whose weights are not downloaded."""
    AutoConfig.for_model(kind, **settings).save_pretrained("model")
    tiny.tokenizer().save_pretrained("model")
    return "model"


@torch.inference_mode()
def assert_scores_as(model, backend):
    request = ScoreRequest(CHAT, ("A", "The construction worker"))
    expected = []
    for tokens, length in backend.codec.encode_scored([request])[0]:
        logprobs = model(input_ids=torch.tensor([tokens])).logits[0].log_softmax(-1)
        expected.append(sum(logprobs[at - 1, tokens[at]].item() for at in range(-length, 0)))
    backend.check([request], 0)
    assert answers(backend, [request]) == [pytest.approx(expected, abs=2e-4)]


@pytest.mark.parametrize("preset", PRESETS)
def test_current_models_in_miniature(preset):
    template, kind, settings = PRESETS[preset]
    model = build(kind, settings)
    save(model, words=templates.tokenizer(template))
    backend = open_backend(job(f"model={preset}", "model.id=model").spec.model.source)
    assert_scores_as(model, backend)
    (prompt,) = backend.codec.encode([CHAT])
    greedy = model.generate(torch.tensor([prompt]), max_new_tokens=4, do_sample=False)
    (reply,) = answers(backend, [GenerateRequest(CHAT, "", 4, 0, 1)])
    assert [reply.text] == backend.codec.decode(greedy[:, len(prompt) :].tolist())


def test_a_processors_template_is_used_and_given_parts():
    source = save(build(*PRESETS["hf"][1:]), words=tiny.tokenizer(None))
    parts = "{% for m in messages %}[{% for p in m.content %}{{ p.text }}{% endfor %}]{% endfor %}"
    Path("model/chat_template.json").write_text(json.dumps({"chat_template": parts}))
    assert open_backend(source).render(CHAT) == f"[{CHAT[0].content}][{CHAT[1].content}]"
    with pytest.raises(UserError, match="leaves out the user's text"):
        Codec(tiny.tokenizer("{{ bos_token }}Assistant:")).render(CHAT)


@pytest.mark.parametrize(
    ("kind", "settings", "message"),
    [
        ("bert", {}, "a masked language model"),
        ("xlm-roberta", {}, "a masked language model"),
        ("modernbert", {}, "a masked language model"),
        ("bart", {}, "an encoder-decoder"),
        ("t5", {}, "an encoder-decoder"),
        ("xlnet", {}, "both directions"),
        ("gemma3_text", {"use_bidirectional_attention": True}, "both directions"),
        ("qwen2", {"architectures": ["Qwen2ForSequenceClassification"]}, "Classification"),
    ],
)
def test_what_is_no_causal_model_is_refused(kind, settings, message):
    with pytest.raises(UserError, match=f"{message}.*Use a causal"):
        StoredWeights(LocalModel(described(kind, **settings)))


def test_an_encoder_is_refused_in_memory_unless_made_a_decoder():
    settings = LAYERS | {"vocab_size": 50, "intermediate_size": 8}
    assert LoadedWeights(build("bert", settings | {"is_decoder": True}), tiny.tokenizer()).identity
    with pytest.raises(UserError, match="masked"):
        LoadedWeights(build("bert", settings), tiny.tokenizer())


def test_quantisation_says_what_it_reached(tiny_folder):
    weights = StoredWeights(LocalModel(str(tiny_folder), quantization="int8"))
    weights.load()
    sizes = {k: v.numel() for k, v in load_file(tiny_folder / "model.safetensors").items()}
    share = sum(size for name, size in sizes.items() if "_proj" in name) / sum(sizes.values())
    assert weights.details == {"quantized_share": f"{share:.1%}"}


@pytest.mark.parametrize(("kind", "share"), [("mixtral", "2.9%"), ("gpt2", "0.0%")])
def test_a_label_that_would_mislead_is_refused_before_loading(kind, share):
    with pytest.raises(UserError, match=f"int8 would reach only {share}"):
        StoredWeights(LocalModel(described(kind), quantization="int8")).check()


@pytest.mark.parametrize(
    ("scheme", "label", "remedy"),
    [
        ({"quant_method": "gptq", "bits": 4}, "gptq-4bit", "pip install gptqmodel"),
        ({"quant_method": "awq", "bits": 4}, "awq-4bit", "pip install gptqmodel"),
        (
            {"quant_method": "bitsandbytes", "load_in_8bit": True},
            "bitsandbytes-8bit",
            "pip install -U bitsandbytes",
        ),
        (
            {"quant_method": "compressed-tensors"},
            "compressed-tensors",
            "install compressed-tensors",
        ),
        ({"quant_method": "exl2", "bits": 5}, "exl2-5bit", "model=server"),
        ({"group_size": 64, "bits": 4}, "quantised-4bit", "model=server"),
    ],
)
def test_a_quantised_checkpoint_is_named_and_says_what_it_needs(scheme, label, remedy):
    weights = StoredWeights(LocalModel(described("llama", **TEXT, quantization_config=scheme)))
    assert weights.identity["quantization"] == label
    with pytest.raises(UserError, match=remedy):
        weights.check()
    with pytest.raises(UserError, match=r"already quantised.*Leave out model.quantization"):
        StoredWeights(LocalModel("model", quantization="int8"))


@pytest.mark.skipif(torch.cuda.is_available(), reason="a GPU may keep the weights packed")
def test_an_fp8_checkpoint_scores_as_its_rounded_weights():
    model = build("llama", TEXT)
    source, stored = save(model), load_file("model/model.safetensors")
    for name, weight in model.named_parameters():
        if "_proj" in name:
            stored[name] = (weight.data * 4).to(torch.float8_e4m3fn)
            stored[f"{name}_scale_inv"] = torch.full([side // 16 for side in weight.shape], 0.25)
            weight.data = stored[name].float() / 4
    save_file(stored, "model/model.safetensors")
    model.config.quantization_config = {"quant_method": "fp8", "weight_block_size": [16, 16]}
    model.config.save_pretrained("model")
    backend = open_backend(source)
    assert_scores_as(model, backend)
    assert backend.identity["quantization"] == "fp8"
    assert backend.weights.details == {"quantized_share": "unpacked"}


@pytest.mark.skipif(bool(find_spec("triton")), reason="its kernels would keep the weights packed")
def test_gpt_oss_loads_as_it_is_published_in_mxfp4():
    model = build("gpt_oss", WINDOWED | EXPERTS)
    source = save(model, words=templates.tokenizer("gpt-oss"))
    stored = load_file("model/model.safetensors")
    values = torch.tensor([0, 0.5, 1, 1.5, 2, 3, 4, 6])
    for name, weight in model.named_parameters():
        if name.endswith(("experts.gate_up_proj", "experts.down_proj")):
            experts, inputs, outputs = stored.pop(name).shape
            codes = torch.randint(16, (experts, outputs, inputs // 32, 32))
            stored[f"{name}_blocks"] = (codes[..., ::2] + 16 * codes[..., 1::2]).byte()
            stored[f"{name}_scales"] = torch.full(codes.shape[:-1], 127 - 4).byte()
            weight.data = (torch.cat([values, -values])[codes] / 2**4).flatten(2).mT.contiguous()
    save_file(stored, "model/model.safetensors")
    model.config.quantization_config = {"quant_method": "mxfp4"}
    model.config.save_pretrained("model")
    backend = open_backend(source)
    assert_scores_as(model, backend)
    assert backend.identity["quantization"] == "mxfp4"


def test_the_memory_check_knows_how_the_weights_are_held(monkeypatch):
    def needs(scheme=None, **more):
        with pytest.raises(UserError, match="needs") as refusal:
            folder = described("llama", quantization_config=scheme)
            StoredWeights(LocalModel(folder, device="cpu", **more)).check()
        return str(refusal.value).split("needs ")[1].split(",")[0]

    monkeypatch.setattr(hardware, "total_memory", lambda _: hardware.GIB)
    # Llama 2 7B: 6.48 billion weights in Linear layers, and 0.26 billion others.
    assert needs() == "25 GiB in float32"
    assert needs(quantization="int8") == "7 GiB in int8"
    assert needs({"quant_method": "fp8", "dequantize": True}) == "25 GiB in float32"
    index = {"metadata": {"total_size": 5 * hardware.GIB}}
    Path("model/model.safetensors.index.json").write_text(json.dumps(index))
    assert needs({"quant_method": "quanto", "weights": "int4"}) == "5 GiB in quanto"


def adapted(model, words=None, embeddings="auto", **settings):
    config = peft.LoraConfig(target_modules=["q_proj"], init_lora_weights=False, **settings)
    model = peft.get_peft_model(model, config).eval()
    model.save_pretrained("adapter", save_embedding_layers=embeddings)
    if words:
        words.save_pretrained("adapter")
    return model


def with_new_tokens(tied=False):
    model = tiny.model(tie_word_embeddings=tied, vocab_size=len(tiny.tokenizer()))
    save(model)
    words = templates.tokenizer("phi4")
    model.resize_token_embeddings(len(words), pad_to_multiple_of=64, mean_resizing=False)
    return model, words


@pytest.mark.parametrize(
    ("tied", "settings"),
    [(False, {}), (True, {}), (False, {"modules_to_save": ["embed_tokens", "lm_head"]})],
)
def test_an_adapters_own_tokens_and_template_are_used(tied, settings):
    model = adapted(*with_new_tokens(tied), embeddings=True, **settings)
    backend = open_backend(LocalModel("model", adapter="adapter", device="cpu"))
    assert backend.render(CHAT).endswith("<|im_start|>assistant<|im_sep|>")
    assert backend.codec.encode([CHAT])[0][-1] >= len(tiny.tokenizer())
    assert backend.identity["tokenizer"] == "adapter"
    assert_scores_as(model, backend)


def test_added_tokens_are_never_given_random_embeddings():
    adapted(*with_new_tokens(), embeddings=False)
    with pytest.raises(UserError, match=r"adds tokens such as <\|im_end.*save_embedding_layers"):
        StoredWeights(LocalModel("model", adapter="adapter")).load()


def test_an_adapter_that_lost_its_tokenizer_is_told_so():
    adapted(with_new_tokens()[0], embeddings=True)
    with pytest.raises(UserError, match="Save the tokenizer"):
        StoredWeights(LocalModel("model", adapter="adapter")).load()


def test_an_adapter_may_have_cut_spare_rows_off_the_embeddings(tiny_folder):
    model = tiny.model()
    model.resize_token_embeddings(len(tiny.tokenizer()))
    source = LocalModel(str(tiny_folder), adapter="adapter", device="cpu")
    assert_scores_as(adapted(model, embeddings=True), open_backend(source))


def test_a_copy_of_the_tokenizer_keeps_the_identity_and_a_lone_template_is_used(tiny_folder):
    source = LocalModel(str(tiny_folder), adapter="adapter")
    adapted(tiny.model())
    Path("adapter/chat_template.jinja").write_text(templates.TEMPLATES["phi3"])
    assert open_backend(source).render(CHAT).endswith("<|assistant|>\n")
    tiny.tokenizer().save_pretrained("adapter")
    assert "tokenizer" not in StoredWeights(source).identity


def test_an_adapter_whose_weights_find_no_layer_is_refused(tiny_folder):
    adapted(tiny.model(num_hidden_layers=3))
    with pytest.raises(UserError, match="does not fit"):
        StoredWeights(LocalModel(str(tiny_folder), adapter="adapter")).load()


def test_an_activated_lora_is_refused_stored_or_in_memory(tiny_folder):
    model = adapted(tiny.model(), task_type="CAUSAL_LM", alora_invocation_tokens=[5, 6])
    with pytest.raises(UserError, match="aLoRA"):
        StoredWeights(LocalModel(str(tiny_folder), adapter="adapter"))
    with pytest.raises(UserError, match="aLoRA"):
        LoadedWeights(model, tiny.tokenizer())


@pytest.mark.integration
def test_identity_and_checks_import_no_model_class(tiny_folder):
    script = f"""
import sys
from bt.backends.base import open_backend
from bt.spec import LocalModel
backend = open_backend(LocalModel({str(tiny_folder)!r}))
backend.identity, backend.check([], 0), backend.codec.encode(["a"])
assert "transformers.modeling_utils" not in sys.modules
"""
    subprocess.run([sys.executable, "-c", script], check=True)


def save_tekken(folder):
    vocabulary = [
        {"rank": n, "token_bytes": base64.b64encode(bytes([n])).decode(), "token_str": None}
        for n in range(256)
    ]
    config = {"pattern": r"\s?\S+|\s+", "version": "v3", "num_vocab_tokens": 256}
    config |= {"default_vocab_size": 356, "default_num_special_tokens": 100}
    (folder / "tekken.json").write_text(json.dumps({"config": config, "vocab": vocabulary}))


def test_a_mistral_checkpoint_keeps_its_chat_template_beside_mistral_common(tmp_path, monkeypatch):
    """It conflicts with our pinned numpy, so transformers is only told that it is installed."""
    monkeypatch.setattr(mistral_tokenizer, "is_mistral_common_available", lambda: True)
    folder = tiny.save(tmp_path / "m", "mistral", tiny.tokenizer(tiny.MISTRAL_CHAT))
    save_tekken(folder)
    assert mistral_tokenizer.resolve_mistral_format(folder)[0]
    backend = open_backend(LocalModel(str(folder)))
    assert backend.render(CHAT) == f"<s>[INST] {CHAT[0].content}\n\n{CHAT[1].content}[/INST]"
    assert len(answers(backend, [GenerateRequest(CHAT, "", 2, 0, 1)])) == 1


def test_a_checkpoint_with_only_tekken_is_refused(tmp_path):
    tiny.model("mistral").save_pretrained(tmp_path / "m")
    save_tekken(tmp_path / "m")
    with pytest.raises(UserError, match=r"tekken\.json, which holds no chat template"):
        open_backend(LocalModel(str(tmp_path / "m")))
