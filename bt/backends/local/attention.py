"""Attention over a prefix tree, put in the place of a model's own for the length of a pass."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from contextvars import ContextVar
from functools import partial
from typing import Any

import torch
from torch import Tensor, nn
from transformers import AttentionInterface, AttentionMaskInterface, PreTrainedConfig

from bt.backends.local import softmax
from bt.backends.local.hardware import send
from bt.backends.local.tiles import lay_out
from bt.backends.prefix_tree import Step

_NAME = "prefix_tree"
_current: ContextVar["TreeAttention"] = ContextVar(_NAME)


class TreeAttention:
    """For one pass. `window` is that of the model's sliding layers, if it has any."""

    def __init__(self, step: Step, window: int | None, kernel: softmax.Kernel) -> None:
        self.kernel = kernel
        whole = lay_out(step)
        cuts = window and max(map(len, step.paths)) > window
        self._layouts = {window: lay_out(step, window) if cuts else whole, None: whole}
        self._sent: dict[object, tuple[Tensor, list[tuple[Tensor, Tensor]]]] = {}

    @contextmanager
    def installed(self, configs: Sequence[PreTrainedConfig]) -> Iterator[None]:
        before, token = [config._attn_implementation for config in configs], _current.set(self)
        try:
            for config in configs:
                config._attn_implementation_internal = _NAME
            yield
        finally:
            _current.reset(token)
            for config, name in zip(configs, before, strict=True):
                config._attn_implementation_internal = name

    def attend(
        self,
        query: Tensor,
        keys: Tensor,
        values: Tensor,
        window: int | None,
        scale: float,
        softcap: float | None,
        sinks: Tensor | None,
    ) -> Tensor:
        """By token, head and channel; the keys and values are the cache's, by slot."""
        (count, heads, channels), shared = query.shape, keys.shape[1]
        group = heads // shared
        trunk, batches = self._on_device(window, query, group)
        kernel = partial(softmax.portable, softcap=softcap) if softcap else self.kernel

        def shown(store: Tensor, slots: Tensor) -> Tensor:
            chosen = store.index_select(0, slots.flatten())
            return chosen.view(*slots.shape, shared, -1).transpose(1, 2)

        # Heads that share their keys become rows of one head, so that no key is copied for each.
        spans = [len(bias) * bias.shape[2] for _, bias in batches]
        rows = query.new_empty(shared, sum(spans) // group, group, channels)
        rows[:, :count] = query.unflatten(1, (shared, group)).transpose(0, 1)
        rows[:, count:] = 0
        rows = rows.flatten(1, 2)

        outputs, totals = [], []
        for part, (slots, bias) in zip(rows.split(spans, 1), batches, strict=True):
            tiled = part.unflatten(1, (len(slots), -1)).transpose(0, 1)
            output, total = kernel(tiled, shown(keys, slots), shown(values, slots), bias, scale)
            outputs.append(output.transpose(1, 2).flatten(0, 1))
            totals.append(total.transpose(1, 2).flatten(0, 1))
        output, total = _joined(outputs), _joined(totals)[..., None]
        if trunk.numel():
            far, far_total = kernel(
                rows[None], shown(keys, trunk), shown(values, trunk), None, scale
            )
            far, far_total = far[0].transpose(0, 1), far_total[0].T[..., None]
            output = _blended(output, far, (far_total - total).sigmoid())
            total = total if sinks is None else total.logaddexp(far_total)
        output = output.unflatten(0, (-1, group))[:count].transpose(1, 2)
        if sinks is not None:
            # A sink is a key with no value, which only takes its share of the weight.
            total = total.unflatten(0, (-1, group))[:count].transpose(1, 2)
            output = (output * (total - sinks.view(shared, group, 1)).sigmoid()).to(query.dtype)
        return torch.reshape(output, (count, heads, channels))

    def _on_device(
        self, window: int | None, query: Tensor, group: int
    ) -> tuple[Tensor, list[tuple[Tensor, Tensor]]]:
        layout, device = self._layouts[window], query.device
        key = id(layout), device, query.dtype, group
        if key not in self._sent:
            batches = []
            for slots, sees in layout.batches:
                bias = softmax.hiding(send(sees, device), query.dtype)
                bias = bias[:, :, None].expand(-1, -1, group, -1).flatten(1, 2)
                batches.append((send(slots, device), bias[:, None]))
            self._sent[key] = send(layout.trunk[None], device), batches
        return self._sent[key]


def _joined(parts: list[Tensor]) -> Tensor:
    return parts[0] if len(parts) == 1 else torch.cat(parts)


def _blended(near: Tensor, far: Tensor, share: Tensor) -> Tensor:
    """In float32, since a share near 1 would lose the other part in half precision."""
    return near.float().lerp_(far.float(), share).to(near.dtype)


def _window(*, local_size: int | None = None, **_: Any) -> int | None:
    """In the place of a mask. So the model itself says which of its layers slide."""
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
    scale = scaling or query.shape[-1] ** -0.5
    output = _current.get().attend(query, key, value, attention_mask, scale, softcap, s_aux)
    return output[None], None


AttentionInterface.register(_NAME, _attend)
AttentionMaskInterface.register(_NAME, _window)
