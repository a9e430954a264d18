"""The prefix-tree engine: many prompts in one sequence, each shared token computed once."""

from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from typing import Any, NamedTuple, TypeVar

import numpy as np
import torch
from transformers import DynamicCache, PreTrainedConfig, PreTrainedModel

from bt.backends.local import softmax
from bt.backends.local.attention import TreeAttention
from bt.backends.local.families import PACKABLE as PACKABLE
from bt.backends.local.families import longest_packable as longest_packable
from bt.backends.local.hardware import send
from bt.backends.local.head import float32_head
from bt.backends.local.sampling import Draft, extend, in_order, token_logprobs
from bt.backends.local.schedule import Prefill, Read, Wanted, Writing
from bt.backends.prefix_tree import Path, Scored, Step, Tokens
from bt.schema import Tick

T = TypeVar("T")


class SlotCache(DynamicCache):
    """Keys and values by slot. Each pass writes its own slots and is shown the visible ones."""

    def __init__(self) -> None:
        super().__init__()
        self.stores: dict[tuple[int, int], torch.Tensor] = {}

    def prepare(self, slots: list[int], visible: Path) -> None:
        self.capacity = int(visible[-1]) + 1
        self.host_indices = np.array(slots), visible
        self.indices: dict[torch.device, list[torch.Tensor]] = {}

    def update(
        self,
        key_states: torch.Tensor,
        value_states: torch.Tensor,
        layer_idx: int,
        *_: Any,
        **__: Any,
    ) -> tuple[torch.Tensor, torch.Tensor]:
        keys = self._exchange((layer_idx, 0), key_states)
        return keys, self._exchange((layer_idx, 1), value_states)

    def _exchange(self, name: tuple[int, int], states: torch.Tensor) -> torch.Tensor:
        device = states.device  # Layers of a split model lie on different devices.
        if device not in self.indices:
            self.indices[device] = [send(index, device) for index in self.host_indices]
        slots, visible = self.indices[device]
        rows = states[0].transpose(0, 1)
        store = self.stores.get(name, rows[:0])
        if len(store) < self.capacity:
            more = rows.new_zeros(self.capacity * 9 // 8 + 128 - len(store), *rows.shape[1:])
            store = self.stores[name] = torch.cat([store, more])
        store.index_copy_(0, slots, rows)
        whole = len(visible) == self.capacity
        shown = store[: self.capacity] if whole else store.index_select(0, visible)
        return shown.transpose(0, 1)[None]


class _Pass(NamedTuple):
    inputs: Path
    """Tokens and their positions."""
    slots: list[int]
    attention: TreeAttention
    read: list[int]
    """The rows whose logits are needed."""
    places: list[int]
    """For each read, its place among those."""


class _Runner:
    """Runs passes over one cache. All work on the host comes first, and none waits on a GPU."""

    def __init__(self, model: PreTrainedModel, kernel: softmax.Kernel) -> None:
        self.model, self.kernel, self.cache, self.capacity = model, kernel, SlotCache(), 0
        self.configs = configs_of(model)
        self.window = getattr(model.config.get_text_config(), "sliding_window", None)
        self.is_split = len({weight.device for weight in model.parameters()}) > 1

    def prepare(self, step: Step, reads: Sequence[Read[Any]]) -> _Pass:
        places = {row: at for at, row in enumerate(dict.fromkeys(read.row for read in reads))}
        return _Pass(
            np.array([[step.tokens], [step.positions]]),
            step.slots,
            TreeAttention(step, self.window, self.kernel),
            list(places),
            [places[read.row] for read in reads],
        )

    def logits(self, work: _Pass) -> torch.Tensor:
        self.capacity = max(self.capacity, max(work.slots) + 1)
        self.cache.prepare(work.slots, np.arange(self.capacity))
        device = self.model.device
        tokens, positions = send(work.inputs, device)
        # On the host, an index suits whichever device the last layer lies on.
        read = send(np.array(work.read, np.int64), torch.device("cpu") if self.is_split else device)
        with work.attention.installed(self.configs), float32_head(self.model):
            output = self.model(
                input_ids=tokens,
                position_ids=positions,
                cache=self.cache,
                use_cache=True,
                logits_to_keep=read,
            )
        return output.logits[0]  # type: ignore[no-any-return]


def configs_of(model: PreTrainedModel) -> list[PreTrainedConfig]:
    held = (getattr(module, "config", None) for module in model.modules())
    return list({id(one): one for one in held if isinstance(one, PreTrainedConfig)}.values())


@torch.inference_mode()
def scores(
    model: PreTrainedModel,
    batches: Iterable[Sequence[tuple[T, Scored]]],
    budget: int,
    kernel: softmax.Kernel,
) -> Iterator[tuple[T, float]]:
    """Each sequence's name and score, as soon as it is known."""
    runner = _Runner(model, kernel)
    prefill = Prefill(
        [Wanted(s.tokens[:-1], s.length, (name, s.tokens[-s.length :])) for name, s in batch]
        for batch in batches
    )

    def plan() -> tuple[_Pass, list[Read[tuple[T, Tokens]]]] | None:
        if prefill.walk.finished:
            return None
        step, reads = prefill.advance(budget)
        return runner.prepare(step, reads), reads

    totals: dict[T, float] = defaultdict(float)
    planned = plan()
    while planned:
        work, reads = planned
        targets = [tail[-1 - left] for _, (_, tail), left in reads]
        values = token_logprobs(runner.logits(work), work.places, targets)
        planned = plan()  # While a GPU is still at work on this pass.
        for (_, (name, _), left), value in zip(reads, values.tolist(), strict=True):
            totals[name] += value
            if not left:
                yield name, totals.pop(name)


@torch.inference_mode()
def replies(
    model: PreTrainedModel,
    batches: Iterable[Sequence[Draft]],
    budget: int,
    room: int,
    kernel: softmax.Kernel,
) -> Iterator[Draft]:
    """Each draft, as soon as it has its reply."""
    runner, writing = _Runner(model, kernel), Writing(batches, budget, room)
    while planned := writing.advance():
        work, drafts = runner.prepare(*planned), [read.owner for read in planned[1]]
        extend(drafts, runner.logits(work), work.places)
        yield from (draft for draft in drafts if draft.reply)


def score(
    model: PreTrainedModel, sequences: Sequence[Scored], budget: int, tick: Tick
) -> list[float]:
    return in_order(scores(model, [list(enumerate(sequences))], budget, softmax.portable), tick)


def generate(
    model: PreTrainedModel, drafts: Sequence[Draft], budget: int, room: int, tick: Tick
) -> None:
    for _ in replies(model, [drafts], budget, room, softmax.portable):
        tick(1)
