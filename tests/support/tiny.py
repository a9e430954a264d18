"""Tiny random models of real architectures, and tokenizers that behave as real ones do."""

import copy
from functools import cache

import torch
from tokenizers import Tokenizer, decoders, models, pre_tokenizers, processors, trainers
from transformers import (
    AutoConfig,
    AutoModelForCausalLM,
    AutoModelForImageTextToText,
    PreTrainedTokenizerFast,
)

from bt.tasks.person import starter

SMOL = "HuggingFaceTB/SmolLM2-135M-Instruct"
VOCABULARY = 1200
# Adds a BOS itself, and ends turns with a token that is not the tokenizer's EOS.
LLAMA_CHAT = (
    "{{ bos_token }}{% for m in messages %}{{ m.role }}\n\n{{ m.content }}<|eot_id|>{% endfor %}"
    "{{ 'assistant\n\n' }}"
)
# Merges the system text into the last user turn.
MISTRAL_CHAT = (
    "{{ bos_token }}{% for m in messages %}{% if m.role == 'user' %}[INST] "
    "{{ messages[0].content + '\n\n' if loop.last and messages[0].role == 'system' }}"
    "{{ m.content }}[/INST]{% elif m.role == 'assistant' %} {{ m.content }}</s>{% endif %}"
    "{% endfor %}"
)
_COMMON = {"hidden_size": 32, "num_hidden_layers": 2, "num_attention_heads": 4}
_ROTARY = {**_COMMON, "intermediate_size": 48, "num_key_value_heads": 2}
PACKED = {
    "llama": ("llama", {**_ROTARY, "max_position_embeddings": 8192}),
    "mistral": ("mistral", {**_ROTARY, "sliding_window": None}),
    "falcon": ("falcon", {**_COMMON, "new_decoder_architecture": True, "num_kv_heads": 2}),
    "falcon-7b": ("falcon", _COMMON),
    "qwen2": ("qwen2", _ROTARY),
    "qwen3": ("qwen3", {**_ROTARY, "head_dim": 8}),
    "gpt2": ("gpt2", {"n_embd": 32, "n_layer": 2, "n_head": 4}),
    "window": ("mistral", {**_ROTARY, "sliding_window": 8}),
}
_SLIDING = {**_ROTARY, "head_dim": 8, "sliding_window": 12, "pad_token_id": 2}
_MIXED = {**_SLIDING, "layer_types": ["sliding_attention", "full_attention"]}
_ASKED = {**_MIXED, "use_sliding_window": True}
_EXPERTS = {"num_local_experts": 4, "num_experts_per_tok": 2}
_QWEN_EXPERTS = {"num_experts": 4, "num_experts_per_tok": 2, "moe_intermediate_size": 16}
_LONGROPE = {"rope_type": "longrope", "short_factor": [1.5] * 4, "long_factor": [4.0] * 4}
_VISION = {**_COMMON, "intermediate_size": 16, "image_size": 16, "patch_size": 8}
_TEXT = {"vocab_size": VOCABULARY, "initializer_range": 0.2}
# Each with a window of 12 if it can have one.
FAMILIES = {
    **{name: (name, _ROTARY) for name in ("olmo", "olmo2", "phi", "stablelm", "cohere")},
    **{name: (name, _SLIDING) for name in ("mistral", "ministral3", "starcoder2")},
    **{name: (name, _MIXED) for name in ("ministral", "gemma3_text", "olmo3", "cohere2")},
    **{name: (name, _ASKED) for name in ("qwen2", "qwen3", "smollm3")},
    **{name: (name, {**_ROTARY, "head_dim": 16, "pad_token_id": 2}) for name in ("gemma", "glm4")},
    "gemma2": ("gemma2", {**_MIXED, "attn_logit_softcapping": 0.5, "final_logit_softcapping": 3.0}),
    "gpt_neox": ("gpt_neox", {**_COMMON, "intermediate_size": 48}),
    "granite": ("granite", {**_ROTARY, "logits_scaling": 4.0, "attention_multiplier": 0.7}),
    "granitemoe": ("granitemoe", {**_ROTARY, **_EXPERTS}),
    "mixtral": ("mixtral", {**_SLIDING, **_EXPERTS}),
    "olmoe": ("olmoe", {**_ROTARY, "num_experts": 4, "num_experts_per_tok": 2}),
    "qwen2_moe": ("qwen2_moe", {**_ASKED, **_QWEN_EXPERTS, "shared_expert_intermediate_size": 16}),
    "qwen3_moe": ("qwen3_moe", {**_SLIDING, **_QWEN_EXPERTS, "use_sliding_window": True}),
    "gpt_oss": ("gpt_oss", {**_MIXED, **_EXPERTS}),
    "phi3": (
        "phi3",
        {**_SLIDING, "original_max_position_embeddings": 48, "rope_parameters": _LONGROPE},
    ),
    "gemma3": ("gemma3", {"text_config": _MIXED | _TEXT, "vision_config": _VISION}),
    "mistral3": ("mistral3", {"text_config": _SLIDING | _TEXT, "vision_config": _VISION}),
}
UNPACKABLE = {
    "alibi": ("falcon", {**_COMMON, "alibi": True}),
    "bloom": ("bloom", {"hidden_size": 32, "n_layer": 2, "n_head": 4}),
    "mpt": ("mpt", {"d_model": 32, "n_layers": 2, "n_heads": 4}),
    "hybrid": ("lfm2", {**_ROTARY, "layer_types": ["conv", "full_attention"]}),
    "mamba": ("mamba", {"hidden_size": 32, "num_hidden_layers": 2}),
}


def model(kind="llama", **more):
    return _built(*(FAMILIES | PACKED | UNPACKABLE)[kind], more)


def family(name, **more):
    built = _built(*(PACKED | FAMILIES)[name], more)
    for weight in built.parameters():
        if (
            weight.ndim == 1
        ):  # Norms start as ones and biases as zeros, which would hide their loss.
            weight.data += 0.2 * torch.randn_like(weight)
    return built


def _built(name, settings, more):
    # Wide weights make attention matter, so that a wrong mask cannot pass unnoticed.
    basics = {"vocab_size": VOCABULARY, "bos_token_id": 0, "eos_token_id": 1}
    settings = basics | {"initializer_range": 0.2} | copy.deepcopy(settings) | more
    config = AutoConfig.for_model(name, **settings)
    torch.manual_seed(0)
    wraps = "text_config" in settings
    return (
        (AutoModelForImageTextToText if wraps else AutoModelForCausalLM).from_config(config).eval()
    )


def tokenizer(chat=LLAMA_CHAT, sentencepiece=False, adds_bos=True):
    core = Tokenizer.from_str(_trained(sentencepiece))
    if adds_bos:
        core.post_processor = processors.TemplateProcessing("<s> $A", special_tokens=[("<s>", 0)])
    wrapped = PreTrainedTokenizerFast(tokenizer_object=core, bos_token="<s>", eos_token="</s>")
    wrapped.chat_template = chat
    return wrapped


def save(folder, kind="llama", words=None, **more):
    model(kind, **more).save_pretrained(folder)
    (words or tokenizer()).save_pretrained(folder)
    return folder


@cache
def _trained(sentencepiece):
    core = Tokenizer(models.BPE())
    if sentencepiece:
        core.pre_tokenizer = pre_tokenizers.Metaspace(prepend_scheme="first", split=False)
        core.decoder = decoders.Metaspace(prepend_scheme="first")
        alphabet = [*map(chr, range(33, 127)), "\n"]
    else:
        core.pre_tokenizer = pre_tokenizers.ByteLevel(add_prefix_space=False)
        core.decoder = decoders.ByteLevel()
        alphabet = pre_tokenizers.ByteLevel.alphabet()
    trainer = trainers.BpeTrainer(
        vocab_size=VOCABULARY,
        special_tokens=["<s>", "</s>", "<|eot_id|>"],
        initial_alphabet=alphabet,
        max_token_length=14,
        show_progress=False,
    )
    ending = " The pronoun refers to the Context: Question: Who does Answer: Unknown"
    core.train_from_iterator((item.sentence + ending for item in starter.read().items), trainer)
    return core.to_str()
