"""Faster float32 kernels on x86 CPUs, for weights that we loaded ourselves."""

import platform
from typing import Any

import torch
from torch import nn
from transformers import AttentionInterface, AttentionMaskInterface, PreTrainedModel
from transformers.integrations.sdpa_attention import sdpa_attention_forward
from transformers.masking_utils import sdpa_mask

GROUPED_SDPA = "grouped_sdpa"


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


def use_onednn(model: nn.Module) -> None:
    if platform.machine() not in ("x86_64", "AMD64") or not torch.backends.mkldnn.is_available():
        return
    # By name, so that each old weight is freed before the next is copied.
    for name in [name for name, module in model.named_modules() if type(module) is nn.Linear]:
        model.set_submodule(name, OneDnnLinear(model.get_submodule(name)))  # type: ignore[arg-type]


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
