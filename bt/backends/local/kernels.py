"""The operations between a layer's matrix products, in torch. `gpu_kernels` has them fused."""

from collections.abc import Callable
from functools import partial
from typing import NamedTuple

import torch
from torch import Tensor, nn

from bt.backends.local import softmax
from bt.backends.local.attention import Attention, TiledAttention
from bt.backends.local.schedule import Visibility


class Kernels(NamedTuple):
    name: str
    attention: Callable[[Visibility], Attention]
    add_and_norm: Callable[[Tensor, Tensor | None, Tensor, float], Tensor]
    """Adds an update to the residual stream in place, and returns the stream's RMS norm."""
    rotate: Callable[[Tensor, Tensor, Tensor], Tensor]
    """Applies rotary positions in place, from the cosines and sines of each row."""
    gate: Callable[[Tensor, Tensor], Tensor]
    """Multiplies the SiLU of the first tensor by the second, in place."""


def _add_and_norm(stream: Tensor, update: Tensor | None, weight: Tensor, epsilon: float) -> Tensor:
    if update is not None:
        stream += update
    length = torch.linalg.vector_norm(stream, dim=-1, keepdim=True, dtype=torch.float32)
    scale = (length.square() / stream.shape[-1] + epsilon).rsqrt()
    return torch.mul(stream, scale).to(stream.dtype).mul_(weight)


def _rotate(states: Tensor, cos: Tensor, sin: Tensor) -> Tensor:
    (first, second), half = states.chunk(2, dim=-1), states.shape[-1] // 2
    cos, sin = cos[:, None, :half], sin[:, None, :half]
    turned = first * sin
    first.mul_(cos).addcmul_(second, sin, value=-1)
    torch.addcmul(turned, second, cos, out=second)
    return states


def _gate(gate: Tensor, up: Tensor) -> Tensor:
    return nn.functional.silu(gate, inplace=True).mul_(up)


def _in_torch(name: str, kernel: softmax.Kernel) -> Kernels:
    return Kernels(name, partial(TiledAttention, kernel=kernel), _add_and_norm, _rotate, _gate)


PORTABLE = _in_torch("ordinary products", softmax.portable)
FUSED = _in_torch("torch's fused attention", softmax.fused)
