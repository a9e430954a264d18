"""Faster float32 matrix products on x86 CPUs, for weights that we loaded ourselves."""

import platform

import torch
from torch import nn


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
    if platform.machine() not in ("x86_64", "AMD64") or not torch.backends.mkldnn.is_available():  # type: ignore[no-untyped-call]
        return
    # By name, so that each old weight is freed before the next is copied.
    for name in [name for name, module in model.named_modules() if type(module) is nn.Linear]:
        model.set_submodule(name, OneDnnLinear(model.get_submodule(name)))  # type: ignore[arg-type]
