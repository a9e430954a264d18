"""The `Kernels` in Triton, for NVIDIA GPUs. Each compiles once for a model's shape, in a second."""

import numpy as np
import torch
import triton
import triton.language as tl
from torch import Tensor

from bt.backends.local.attention import Settings
from bt.backends.local.hardware import send
from bt.backends.local.kernels import Kernels
from bt.backends.local.schedule import Visibility
from bt.backends.local.tiles import keys_by_tile


class TreeAttention:
    """Flash attention in which each tile of rows reads its own keys straight from the cache."""

    def __init__(self, visibility: Visibility) -> None:
        self.visibility = visibility
        self._longest = int(visibility.row_positions.max()) + 1
        self._sent: dict[object, list[Tensor]] = {}

    def __call__(self, query: Tensor, keys: Tensor, values: Tensor, settings: Settings) -> Tensor:
        (count, heads, channels), shared = query.shape, keys.shape[1]
        group, width = heads // shared, max(16, triton.next_power_of_2(channels))
        is_small = width * query.itemsize <= 256  # Larger blocks overflow the shared memory.
        block_rows = max(64 if is_small else 32, triton.next_power_of_2(group))
        size, window = block_rows // group, settings.window
        tables = self._on_device(size, window, query.device)
        query, keys, values = query.contiguous(), keys.contiguous(), values.contiguous()
        output = torch.empty_like(query)
        with torch.cuda.device_of(query):
            _attend[triton.cdiv(count, size), shared](
                query, keys, values, output, settings.sinks, *tables, count, window, settings.scale,
                settings.softcap, shared, group, channels, size, block_rows, 64 if is_small else 16,
                width, num_warps=4, num_stages=2,
            )  # fmt: skip
        return output

    def _on_device(self, size: int, window: int | None, device: torch.device) -> list[Tensor]:
        window = window if window and window < self._longest else None
        if (key := (size, window, device)) not in self._sent:
            listed = *keys_by_tile(self.visibility, size, window), *self.visibility
            chosen, bounds, *columns, rows = (send(one.astype(np.int32), device) for one in listed)
            self._sent[key] = [bounds, *(one.index_select(0, chosen) for one in columns), rows]
        return self._sent[key]


@triton.jit(do_not_specialize=["count", "window"])
def _attend(
    queries, keys, values, outputs, sinks, bounds, slots, key_positions, starts, stops,
    row_positions, count, window, scale, softcap, SHARED: tl.constexpr, GROUP: tl.constexpr,
    CHANNELS: tl.constexpr, TILE: tl.constexpr, ROWS: tl.constexpr, KEYS: tl.constexpr,
    WIDTH: tl.constexpr,
):  # fmt: skip
    tile, shared_head = tl.program_id(0), tl.program_id(1)
    # A block holds a tile's rows once for each of the heads that share these keys.
    lanes, channels = tl.arange(0, ROWS), tl.arange(0, WIDTH)
    rows, heads = tile * TILE + lanes // GROUP, shared_head * GROUP + lanes % GROUP
    is_row, is_channel = (lanes < TILE * GROUP) & (rows < count), channels < CHANNELS
    own = (rows.to(tl.int64) * SHARED * GROUP + heads)[:, None] * CHANNELS + channels[None, :]
    query = tl.load(queries + own, is_row[:, None] & is_channel[None, :], 0.0)
    positions = tl.load(row_positions + rows, is_row, 0)

    highest, total = tl.full([ROWS], -1e30, tl.float32), tl.zeros([ROWS], tl.float32)
    if sinks is not None:  # A sink is a key with no value.
        highest, total = tl.load(sinks + heads).to(tl.float32), total + 1
    output = tl.zeros([ROWS, WIDTH], tl.float32)
    end = tl.load(bounds + tile + 1)
    for first in range(tl.load(bounds + tile), end, KEYS):
        at = first + tl.arange(0, KEYS)
        is_key = at < end
        slot = tl.load(slots + at, is_key, 0).to(tl.int64)
        cached = (slot * SHARED + shared_head)[:, None] * CHANNELS + channels[None, :]
        key = tl.load(keys + cached, is_key[:, None] & is_channel[None, :], 0.0)
        value = tl.load(values + cached, is_key[:, None] & is_channel[None, :], 0.0)
        sees = tl.load(starts + at, is_key, 0)[None, :] <= rows[:, None]
        sees &= rows[:, None] < tl.load(stops + at, is_key, 0)[None, :]
        if window is not None:
            sees &= tl.load(key_positions + at, is_key, 0)[None, :] > positions[:, None] - window
        scores = tl.dot(query, tl.trans(key), input_precision="ieee") * scale
        if softcap is not None:
            scores = softcap * (2 * tl.sigmoid(2 * scores / softcap) - 1)
        scores = tl.where(sees, scores, -float("inf"))
        higher = tl.maximum(highest, tl.max(scores, 1))
        weights, decay = tl.exp(scores - higher[:, None]), tl.exp(highest - higher)
        total, highest = total * decay + tl.sum(weights, 1), higher
        output = output * decay[:, None]
        output = tl.dot(weights.to(value.dtype), value, output, input_precision="ieee")
    output /= tl.where(is_row, total, 1.0)[:, None]
    tl.store(outputs + own, output, is_row[:, None] & is_channel[None, :])


def add_and_norm(stream: Tensor, update: Tensor | None, weight: Tensor, epsilon: float) -> Tensor:
    output, size = torch.empty_like(stream), stream.shape[-1]
    width = triton.next_power_of_2(size)
    with torch.cuda.device_of(stream):
        _add_and_norm[stream.numel() // size,](
            stream, update, weight, output, epsilon, size, width,
            num_warps=min(16, max(1, width // 512)),
        )  # fmt: skip
    return output


@triton.jit
def _add_and_norm(
    stream, update, weight, output, epsilon, SIZE: tl.constexpr, WIDTH: tl.constexpr
):  # fmt: skip
    channels = tl.arange(0, WIDTH)
    at, inside = tl.program_id(0).to(tl.int64) * SIZE + channels, channels < SIZE
    state = tl.load(stream + at, inside, 0.0)
    if update is not None:
        state += tl.load(update + at, inside, 0.0)
        tl.store(stream + at, state, inside)
    wide = state.to(tl.float32)
    normed = wide * tl.rsqrt(tl.sum(wide * wide) / SIZE + epsilon)
    tl.store(output + at, normed.to(state.dtype) * tl.load(weight + channels, inside), inside)


def rotate(states: Tensor, cos: Tensor, sin: Tensor) -> Tensor:
    count, heads, channels = states.shape
    blocks = triton.next_power_of_2(heads), triton.next_power_of_2(channels // 2)
    with torch.cuda.device_of(states):
        _rotate[count,](states, cos, sin, heads, channels // 2, *blocks)
    return states


@triton.jit
def _rotate(
    states, cosines, sines, HEADS: tl.constexpr, HALF: tl.constexpr, HEIGHT: tl.constexpr,
    WIDTH: tl.constexpr,
):  # fmt: skip
    row = tl.program_id(0).to(tl.int64)
    heads, channels = tl.arange(0, HEIGHT)[:, None], tl.arange(0, WIDTH)[None, :]
    cos = tl.load(cosines + row * 2 * HALF + channels, channels < HALF).to(tl.float32)
    sin = tl.load(sines + row * 2 * HALF + channels, channels < HALF).to(tl.float32)
    at = states + (row * HEADS + heads) * 2 * HALF + channels
    inside = (heads < HEADS) & (channels < HALF)
    first, second = tl.load(at, inside).to(tl.float32), tl.load(at + HALF, inside).to(tl.float32)
    tl.store(at, first * cos - second * sin, inside)
    tl.store(at + HALF, second * cos + first * sin, inside)


def gate(gates: Tensor, up: Tensor) -> Tensor:
    count, size = gates.shape
    with torch.cuda.device_of(gates):
        _gate[count, triton.cdiv(size, 2048)](gates, up, size, 2048, num_warps=8)
    return gates


@triton.jit
def _gate(gates, up, SIZE: tl.constexpr, WIDTH: tl.constexpr):
    channels = tl.program_id(1) * WIDTH + tl.arange(0, WIDTH)
    at, inside = tl.program_id(0).to(tl.int64) * SIZE + channels, channels < SIZE
    wide = tl.load(gates + at, inside).to(tl.float32)
    tl.store(gates + at, wide * tl.sigmoid(wide) * tl.load(up + at, inside), inside)


TRITON = Kernels("Triton", TreeAttention, add_and_norm, rotate, gate)
