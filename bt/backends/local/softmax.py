"""Attention kernels that also give the log of each row's total weight, so that parts can be joined.

Tensors are by batch, head, row and channel. `bias` is added to the scores of every head.
"""

from collections.abc import Callable

import torch
from torch import Tensor

Kernel = Callable[[Tensor, Tensor, Tensor, Tensor | None, float], tuple[Tensor, Tensor]]
_SCORES_AT_ONCE = 2**24


def fused(
    query: Tensor, key: Tensor, value: Tensor, bias: Tensor | None, scale: float
) -> tuple[Tensor, Tensor]:
    """The kernels behind torch's own attention, which drops the totals. Nothing is compiled."""
    if query.device.type == "cpu":
        kernel = torch.ops.aten._scaled_dot_product_flash_attention_for_cpu
        return kernel(query, key, value, attn_mask=bias, scale=scale)  # type: ignore[no-any-return]
    if bias is None and _has_flash(query):
        kernel = torch.ops.aten._scaled_dot_product_flash_attention
        output, totals, *_ = kernel(query, key, value, scale=scale)
    else:
        bias = None if bias is None else bias.expand(*query.shape[:3], -1)
        kernel = torch.ops.aten._scaled_dot_product_efficient_attention
        output, totals, *_ = kernel(query, key, value, bias, True, scale=scale)
    return output, totals[..., : query.shape[2]]  # The kernel pads them.


def portable(
    query: Tensor,
    key: Tensor,
    value: Tensor,
    bias: Tensor | None,
    scale: float,
    softcap: float | None = None,
) -> tuple[Tensor, Tensor]:
    """In float32, by ordinary products, on any device."""
    outputs, totals = [], []
    size = max(1, _SCORES_AT_ONCE // key.shape[:3].numel())
    key, value = key.float(), value.float()
    for first in range(0, query.shape[2], size):
        scores = (query[:, :, first : first + size].float() * scale) @ key.mT
        if softcap:
            scores.div_(softcap).tanh_().mul_(softcap)
        if bias is not None:
            scores += bias[:, :, first : first + size]
        highest = scores.amax(-1, keepdim=True)
        total = scores.sub_(highest).exp_().sum(-1, keepdim=True)
        outputs.append(scores @ value / total)
        totals.append(highest + total.log())
    return torch.cat(outputs, 2).to(query.dtype), torch.cat(totals, 2)[..., 0]


def hiding(sees: Tensor, dtype: torch.dtype) -> Tensor:
    """A bias that stays finite inside a kernel, since a row of padding sees nothing."""
    lowest = max(torch.finfo(dtype).min, -1e30)
    return torch.full_like(sees, lowest, dtype=dtype).masked_fill_(sees, 0)


def _has_flash(query: Tensor) -> bool:
    fits = query.dtype.itemsize == 2 and query.shape[-1] <= 256
    return fits and torch.cuda.get_device_capability(query.device) >= (8, 0)
