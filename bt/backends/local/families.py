"""The architectures for which packing is right."""

from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from transformers import PreTrainedConfig

# Attention is the only way that tokens meet in these, and position comes from position ids alone.
PACKABLE = frozenset(
    {
        *("llama", "smollm3", "granite", "granitemoe", "glm4", "stablelm", "starcoder2"),
        *("mistral", "ministral", "ministral3", "mixtral"),
        *("qwen2", "qwen3", "qwen2_moe", "qwen3_moe"),
        *("gemma", "gemma2", "gemma3_text"),
        *("phi", "phi3"),
        *("olmo", "olmo2", "olmo3", "olmoe"),
        *("cohere", "cohere2"),
        *("gpt2", "gpt_neox", "gpt_oss", "falcon"),
    }
)
# Given only text, these hand it straight to their language model.
_WRAPPERS = frozenset({"gemma3", "mistral3"})


def longest_packable(config: "PreTrainedConfig") -> float:
    """The longest sequence for which packing is known to be right; 0 if it never is."""
    text = config.get_text_config()
    known = text.model_type in PACKABLE and config.model_type in _WRAPPERS | {text.model_type}
    if not known or getattr(text, "alibi", False):
        return 0
    rotary = getattr(text, "rope_parameters", None) or {}
    longest = float("inf")
    # Past these lengths, every position is rescaled by the longest sequence in the pass.
    for kind in [rotary, *(part for part in rotary.values() if isinstance(part, dict))]:
        if kind.get("rope_type") == "longrope":
            longest = min(longest, kind["original_max_position_embeddings"])
        elif kind.get("rope_type") == "dynamic":
            longest = min(longest, text.max_position_embeddings - 1)
    return longest
