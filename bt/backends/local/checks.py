"""Checks each model at start-up, before any fast path is trusted."""

import logging
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import torch
from transformers import PreTrainedModel

from bt.backends.local import hardware, packed, plain, softmax
from bt.backends.local.forward import configs_of
from bt.backends.prefix_tree import Scored
from bt.errors import first_line

log = logging.getLogger(__name__)
_STEM = tuple(range(20, 36))
_ENDS = [(41, 42, 43), (41, 44, 45), (46, 47, 48), (49, 42, 50)]
_WINDOW = 12


def trusted_kernel(model: PreTrainedModel) -> softmax.Kernel:
    """Choose the fused kernel if it is right on each device that the model lies on."""
    devices = {weight.device for weight in model.parameters() if not weight.is_meta}
    if any(device.type not in ("cpu", "cuda") for device in devices):
        return softmax.portable
    try:
        for device in devices:
            _compare_kernels(device, model.dtype, hardware.head_size(model))
    except (RuntimeError, AssertionError, TypeError) as error:
        log.warning(
            "The fast attention kernel failed its self-test (%s). A slower one is used.",
            first_line(error),
        )
        return softmax.portable
    return softmax.fused


def packing_fault(model: PreTrainedModel, kernel: softmax.Kernel) -> str | None:
    """Score a small branching tree both ways, through the cache and past any sliding window."""
    probe = [Scored(_STEM + end, 3) for end in _ENDS]
    with _short_windows(model):
        reference = dict(plain.scores(model, probe, 128))
        try:
            ours = dict(packed.scores(model, [list(enumerate(probe))], len(_STEM) - 1, kernel))
        except torch.OutOfMemoryError:
            raise
        except Exception as error:  # Whatever a changed or wrapped model may raise.
            return f"packing failed on this model: {first_line(error)}"
    # Half precision differs this much from rounding alone.
    tolerance = 1e-4 if model.dtype == torch.float32 else 3e-2
    if all(abs(ours[at] - score) <= tolerance * (1 - score) for at, score in reference.items()):
        return None
    return "packed and plain scores differ on this model"


@torch.no_grad()
def _compare_kernels(device: torch.device, dtype: torch.dtype, channels: int) -> None:
    draws = torch.Generator().manual_seed(0)
    states = torch.randn(3, 2, 48, 2, channels, generator=draws).to(device, dtype)
    query, key, value = states.transpose(2, 3)
    sees = torch.rand(2, 1, 40, 48, generator=draws) < 0.5
    tolerance = 1e-4 if dtype == torch.float32 else 3e-2
    for bias in (None, softmax.hiding(sees.to(device), dtype)):
        inputs = query[:, :, :40], key, value, bias, channels**-0.5
        torch.testing.assert_close(
            softmax.fused(*inputs), softmax.portable(*inputs), rtol=tolerance, atol=tolerance
        )


@contextmanager
def _short_windows(model: PreTrainedModel) -> Iterator[None]:
    """A real window is thousands of tokens long, which would take minutes to get past on a CPU."""
    holders: list[Any] = [*configs_of(model), *model.modules()]
    windows = [(one, size) for one in holders if (size := vars(one).get("sliding_window"))]
    try:
        for holder, size in windows:
            holder.sliding_window = min(size, _WINDOW)
        yield
    finally:
        for holder, size in windows:
            holder.sliding_window = size
