"""Logits in float32 from a model in half precision.

bfloat16 rounds a logit near 20 to a multiple of 1/8, so options that differ by less would tie.
"""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any

import torch
from torch import nn
from torch.overrides import TorchFunctionMode
from transformers import PreTrainedModel

_WEIGHTS_AT_ONCE = 2**22


@contextmanager
def float32_head(model: PreTrainedModel) -> Iterator[None]:
    """Only the head's products change, so the model still scales or caps its logits itself."""
    head = model.get_output_embeddings()
    if head is None or model.dtype.itemsize > 2:
        yield
        return
    # accelerate puts a `forward` on the instance, to fetch the weights of a split model.
    on_instance, forward = "forward" in vars(head), head.forward

    def widened(*arguments: Any, **settings: Any) -> Any:
        with _WideProducts():
            return forward(*arguments, **settings)

    head.forward = widened
    try:
        yield
    finally:
        if on_instance:
            head.forward = forward
        else:
            del head.forward


class _WideProducts(TorchFunctionMode):
    """Reaches the products inside whatever wraps the head, such as an adapter."""

    def __torch_function__(
        self, func: Callable[..., Any], types: Any, args: Any = (), kwargs: Any = None
    ) -> Any:
        product = _wide_linear if func is nn.functional.linear else func
        return product(*args, **(kwargs or {}))


def _wide_linear(
    x: torch.Tensor, weight: torch.Tensor, bias: torch.Tensor | None = None
) -> torch.Tensor:
    """Never holds a float32 copy of the whole weight, which is 2 GB for Llama 3 8B."""
    if type(weight) not in (torch.Tensor, nn.Parameter):
        weight = weight.dequantize()
    rows = x.flatten(end_dim=-2)
    halves = rows.dtype == weight.dtype != torch.float32
    if rows.is_cuda and halves and torch.cuda.get_device_capability(rows.device) >= (8, 0):
        product = torch.mm(rows, weight.T, out_dtype=torch.float32)
    else:
        rows, parts = rows.float(), weight.split(_WEIGHTS_AT_ONCE // weight.shape[1])
        product = torch.cat([rows @ part.float().T for part in parts], dim=1)
    if bias is not None:
        product += bias
    return product.view(*x.shape[:-1], len(weight))
