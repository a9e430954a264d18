"""Faster float32 kernels on x86 CPUs, for weights that we loaded ourselves."""

import ctypes
import platform
from typing import Any

import torch
from torch import nn
from transformers import AttentionInterface, AttentionMaskInterface, PreTrainedModel
from transformers.integrations.sdpa_attention import sdpa_attention_forward
from transformers.masking_utils import sdpa_mask

GROUPED_SDPA = "grouped_sdpa"
# Their norms and feed-forward blocks are Llama's under another name.
_LLAMA_LIKE = ("Llama", "Mistral", "Ministral", "Qwen2", "Qwen3", "SmolLM3", "Granite")


class OneDnnLinear(nn.Module):
    """A linear layer whose weight is laid out for oneDNN once, not again in every product."""

    def __init__(self, linear: nn.Linear) -> None:
        super().__init__()
        self.packed = torch.ops.mkldnn._reorder_linear_weight(linear.weight.detach(), 256)
        self.bias = linear.bias

    def forward(self, x: torch.Tensor) -> torch.Tensor:
        if x.numel() == 0:
            return x.new_empty(*x.shape[:-1], self.packed.shape[0])
        product = torch.ops.mkldnn._linear_pointwise
        return product(x, self.packed, self.bias, "none", [], "")  # type: ignore[no-any-return]


class _GatedBlock(nn.Module):
    def __init__(self, block: Any) -> None:
        super().__init__()
        self.gate, self.up, self.down = block.gate_proj, block.up_proj, block.down_proj

    def forward(self, x: torch.Tensor) -> Any:
        return self.down(nn.functional.silu(self.gate(x), inplace=True).mul_(self.up(x)))


class _RmsNorm(nn.Module):
    def __init__(self, norm: Any) -> None:
        super().__init__()
        self.weight, self.epsilon = norm.weight, norm.variance_epsilon

    def forward(self, x: torch.Tensor) -> Any:
        mean_square = torch.linalg.vector_norm(x, dim=-1, keepdim=True).square() / x.shape[-1]
        return (x * (mean_square + self.epsilon).rsqrt()).mul_(self.weight)


def work_in_place(model: PreTrainedModel) -> None:
    """Each intermediate tensor that is not made is one sweep less through memory."""
    uses_silu = getattr(model.config.get_text_config(), "hidden_act", None) == "silu"
    for name, module in list(model.named_modules()):
        kind = type(module).__name__
        if kind.removesuffix("RMSNorm") in _LLAMA_LIKE:
            model.set_submodule(name, _RmsNorm(module))
        elif kind.removesuffix("MLP") in _LLAMA_LIKE and uses_silu:
            model.set_submodule(name, _GatedBlock(module))


def use_onednn(model: nn.Module) -> None:
    if platform.machine() not in ("x86_64", "AMD64") or not torch.backends.mkldnn.is_available():
        return
    # By name, so that each old weight is freed before the next is copied.
    for name in [name for name, module in model.named_modules() if type(module) is nn.Linear]:
        model.set_submodule(name, OneDnnLinear(model.get_submodule(name)))  # type: ignore[arg-type]
    if platform.libc_ver()[0] == "glibc":
        # It would keep the old weights' memory for the threads that loaded them.
        ctypes.CDLL(None).malloc_trim(0)


def use_grouped_attention(model: PreTrainedModel) -> None:
    """Under a mask, transformers copies shared keys for every head, which only CUDA needs."""
    AttentionInterface.register(GROUPED_SDPA, _grouped_attention)
    AttentionMaskInterface.register(GROUPED_SDPA, sdpa_mask)
    model.set_attn_implementation(GROUPED_SDPA)


def _grouped_attention(
    module: nn.Module,
    query: torch.Tensor,
    key: torch.Tensor,
    value: torch.Tensor,
    attention_mask: torch.Tensor | None,
    **settings: Any,
) -> tuple[torch.Tensor, None]:
    if attention_mask is None:
        return sdpa_attention_forward(module, query, key, value, None, **settings)
    output = nn.functional.scaled_dot_product_attention(
        query, key, value, attention_mask, scale=settings.get("scaling"), enable_gqa=True
    )
    return output.transpose(1, 2).contiguous(), None
