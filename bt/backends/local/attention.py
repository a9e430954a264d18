"""Attention over a prefix tree in torch, and putting it in the place of a model's own."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from contextvars import ContextVar
from functools import partial
from typing import Any, NamedTuple

import torch
from torch import Tensor, nn
from transformers import AttentionInterface, AttentionMaskInterface, PreTrainedConfig

from bt.backends.local import softmax
from bt.backends.local.hardware import send
from bt.backends.local.schedule import Visibility
from bt.backends.local.tiles import lay_out


class Settings(NamedTuple):
    """How one layer attends."""

    scale: float
    window: int | None = None
    softcap: float | None = None
    sinks: Tensor | None = None


_NAME = "prefix_tree"
_current: ContextVar["TreeAttention"] = ContextVar(_NAME)
_Sent = tuple[list[tuple[int, int, Tensor]], list[tuple[Tensor, Tensor]]]


class TreeAttention:
    """Attends for one pass. Queries are by row, head and channel; keys and values are by slot."""

    def __init__(self, visibility: Visibility, kernel: softmax.Kernel) -> None:
        self.visibility, self.kernel = visibility, kernel
        self._longest = int(visibility.row_positions.max()) + 1
        self._sent: dict[object, _Sent] = {}

    def __call__(self, query: Tensor, keys: Tensor, values: Tensor, settings: Settings) -> Tensor:
        (count, heads, channels), shared = query.shape, keys.shape[1]
        (scale, window, softcap, sinks), group = settings, heads // shared
        spans, batches = self._on_device(window, query, group)
        kernel = partial(softmax.portable, softcap=softcap) if softcap else self.kernel

        def shown(store: Tensor, slots: Tensor) -> Tensor:
            chosen = store.index_select(0, slots.flatten())
            return chosen.view(*slots.shape, shared, -1).transpose(1, 2)

        # Heads that share their keys become rows of one head, so that no key is copied for each.
        sizes = [len(bias) * bias.shape[2] for _, bias in batches]
        rows = query.new_empty(shared, sum(sizes) // group, group, channels)
        rows[:, :count] = query.unflatten(1, (shared, group)).transpose(0, 1)
        rows[:, count:] = 0
        rows = rows.flatten(1, 2)

        outputs, totals = [], []
        for part, (slots, bias) in zip(rows.split(sizes, 1), batches, strict=True):
            tiled = part.unflatten(1, (len(slots), -1)).transpose(0, 1)
            output, total = kernel(tiled, shown(keys, slots), shown(values, slots), bias, scale)
            outputs.append(output.transpose(1, 2).flatten(0, 1))
            totals.append(total.transpose(1, 2).flatten(0, 1))
        # In float32, since a share near 1 would lose the other part in half precision.
        output, total = _joined(outputs).float(), _joined(totals)[..., None]
        for start, stop, slots in spans:
            some = slice(start * group, stop * group)
            far, far_total = kernel(
                rows[None, :, some], shown(keys, slots), shown(values, slots), None, scale
            )
            far, far_total = far[0].transpose(0, 1), far_total[0].T[..., None]
            output[some].lerp_(far.float(), (far_total - total[some]).sigmoid())
            total[some] = total[some].logaddexp(far_total)
        output = output.unflatten(0, (-1, group))[:count].transpose(1, 2)
        if sinks is not None:
            # A sink is a key with no value, which only takes its share of the weight.
            total = total.unflatten(0, (-1, group))[:count].transpose(1, 2)
            output = output * (total - sinks.view(shared, group, 1)).sigmoid()
        return torch.reshape(output.to(query.dtype), (count, heads, channels))

    def _on_device(self, window: int | None, query: Tensor, group: int) -> _Sent:
        window, device = window if window and window < self._longest else None, query.device
        key = window, device, query.dtype, group
        if key not in self._sent:
            layout, batches = lay_out(self.visibility, window), []
            for slots, sees in layout.batches:
                bias = softmax.hiding(send(sees, device), query.dtype)
                bias = bias[:, :, None].expand(-1, -1, group, -1).flatten(1, 2)
                batches.append((send(slots, device), bias[:, None]))
            spans = [
                (start, stop, send(slots[None], device)) for start, stop, slots in layout.spans
            ]
            self._sent[key] = spans, batches
        return self._sent[key]


@contextmanager
def installed(attention: TreeAttention, configs: Sequence[PreTrainedConfig]) -> Iterator[None]:
    """Make the modules that have these configs use `attention`."""
    before, token = [config._attn_implementation for config in configs], _current.set(attention)
    try:
        for config in configs:
            config._attn_implementation_internal = _NAME
        yield
    finally:
        _current.reset(token)
        for config, name in zip(configs, before, strict=True):
            config._attn_implementation_internal = name


def _joined(parts: list[Tensor]) -> Tensor:
    return parts[0] if len(parts) == 1 else torch.cat(parts)


def _window(*, local_size: int | None = None, **_: Any) -> int | None:
    """Stand in for the mask, so that the model itself says which of its layers slide."""
    return local_size


def _attend(
    module: nn.Module,
    query: Tensor,
    key: Tensor,
    value: Tensor,
    attention_mask: int | None,
    scaling: float | None = None,
    softcap: float | None = None,
    s_aux: Tensor | None = None,
    **_: Any,
) -> tuple[Tensor, None]:
    query, key, value = (states[0].transpose(0, 1) for states in (query, key, value))
    settings = Settings(scaling or query.shape[-1] ** -0.5, attention_mask, softcap, s_aux)
    return _current.get()(query, key, value, settings)[None], None


AttentionInterface.register(_NAME, _attend)
AttentionMaskInterface.register(_NAME, _window)
