"""Faster float32 kernels on x86 CPUs, for weights that we loaded ourselves."""

import ctypes
import platform
from typing import Any

import torch
from torch import nn
from transformers import AttentionInterface, AttentionMaskInterface, PreTrainedModel
from transformers.integrations.sdpa_attention import sdpa_attention_forward
from transformers.masking_utils import sdpa_mask

from bt.backends.local.families import longest_packable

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


def speed_up(model: PreTrainedModel) -> None:
    """This changes the model, so it is for one that we loaded, with no adapter or quantisation."""
    on_cpu = (model.device.type, model.dtype) == ("cpu", torch.float32)
    if on_cpu and longest_packable(model.config):
        use_onednn(model)
        # Models with capped scores or with sinks run eagerly, and must go on doing so.
        if model.config._attn_implementation == "sdpa":
            use_grouped_attention(model)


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
