"""What is tried on each model at start-up, before any fast path is trusted."""

import logging
from collections.abc import Iterator
from contextlib import contextmanager
from importlib.util import find_spec
from typing import Any

import torch
from transformers import PreTrainedModel

from bt.backends.local import hardware, packed, plain
from bt.backends.local.attention import Settings
from bt.backends.local.forward import configs_of
from bt.backends.local.kernels import FUSED, PORTABLE, Kernels
from bt.backends.local.schedule import Scheduler, Wanted
from bt.backends.prefix_tree import Scored
from bt.errors import first_line

log = logging.getLogger(__name__)
_STEM = tuple(range(20, 36))
_ENDS = [(41, 42, 43), (41, 44, 45), (46, 47, 48), (49, 42, 50)]
_WINDOW = 12


def trusted_kernels(model: PreTrainedModel) -> Kernels:
    """Choose the fastest kernels that are right on each device that the model lies on."""
    devices = {weight.device for weight in model.parameters() if not weight.is_meta}
    types = {device.type for device in devices}
    candidates = [FUSED] if types <= {"cpu", "cuda"} else []
    if types == {"cuda"} and find_spec("triton"):
        from bt.backends.local.gpu_kernels import TRITON

        candidates.insert(0, TRITON)
    for kernels in candidates:
        try:
            for device in devices:
                compare_kernels(kernels, model, device)
            return kernels
        except Exception as error:  # Whatever a compiler or a driver may raise.
            log.warning(
                "The kernels of %s failed their check (%s), so slower ones are used.",
                kernels.name,
                first_line(error),
            )
    return PORTABLE


def packing_fault(model: PreTrainedModel, kernels: Kernels) -> str | None:
    """Score a small branching tree both ways, through the cache and past any sliding window."""
    probe = [Scored(_STEM + end, 3) for end in _ENDS]
    with _short_windows(model):
        reference = dict(plain.scores(model, probe, 128))
        try:
            ours = dict(packed.scores(model, [list(enumerate(probe))], len(_STEM) - 1, kernels))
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
def compare_kernels(kernels: Kernels, model: PreTrainedModel, device: torch.device) -> None:
    """Raise unless they agree with ordinary operations, in the shapes that this model has."""
    config, channels = model.config.get_text_config(), hardware.head_size(model)
    heads = config.num_attention_heads
    shared, draws = getattr(config, "num_key_value_heads", None) or heads, torch.Generator()

    def random(*shape: int) -> torch.Tensor:
        return torch.randn(shape, generator=draws).to(device, model.dtype)

    scheduler = Scheduler([[Wanted((0,) * 80 + (n,) * 9, 1, None) for n in range(5)]])
    *_, (step, _) = filter(None, map(scheduler.advance, (80, 45)))

    def results(own: Kernels) -> list[torch.Tensor]:
        draws.manual_seed(0)
        query, (keys, values) = random(45, heads, channels), random(2, 125, shared, channels)
        stream, update = random(2, 45, config.hidden_size)
        return [
            own.attention(step.visibility)(query, keys, values, Settings(channels**-0.5)),
            own.add_and_norm(stream, update, random(config.hidden_size).tanh(), 1e-5),
            own.rotate(query, *random(2, 45, channels).tanh()),
            own.gate(stream, update),
        ]

    tolerance = 1e-4 if model.dtype == torch.float32 else 3e-2
    torch.testing.assert_close(results(kernels), results(PORTABLE), rtol=tolerance, atol=tolerance)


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
