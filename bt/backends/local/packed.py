"""The prefix-tree engine: many prompts in one sequence, each shared token computed once."""

from bisect import bisect_left
from collections import defaultdict
from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np
import torch
from transformers import DynamicCache, PreTrainedConfig, PreTrainedModel

from bt.backends.local.cpu_kernels import GROUPED_SDPA
from bt.backends.local.head import float32_head
from bt.backends.local.sampling import Draft, Scored, extend, in_order, token_logprobs
from bt.backends.prefix_tree import Path, PrefixTree, Step, Walk, free_slots, slots_held
from bt.schema import Tick

# Attention is the only way that tokens meet in these, and position comes from position ids alone.
PACKABLE = frozenset({"llama", "mistral", "qwen2", "qwen3", "gpt2", "falcon"})


def longest_packable(config: PreTrainedConfig) -> float:
    """The longest sequence for which packing is known to be right; 0 if it never is."""
    if config.model_type not in PACKABLE or getattr(config, "alibi", False):
        return 0
    if config._attn_implementation not in ("sdpa", "eager", GROUPED_SDPA):
        # Flash attention takes no 4D mask.
        return 0
    # These rescale every position by the longest sequence in the pass.
    if (getattr(config, "rope_parameters", None) or {}).get("rope_type") in ("dynamic", "longrope"):
        return 0
    return getattr(config, "sliding_window", None) or float("inf")


class SlotCache(DynamicCache):
    """Keys and values by slot. Each pass writes its own slots and is shown the visible ones."""

    def __init__(self) -> None:
        super().__init__()
        self.stores: dict[tuple[int, int], torch.Tensor] = {}

    def prepare(self, slots: list[int], visible: Path) -> None:
        self.capacity = int(visible[-1]) + 1
        self.host_indices = torch.tensor(slots), torch.from_numpy(visible)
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
            self.indices[device] = [index.to(device) for index in self.host_indices]
        slots, visible = self.indices[device]
        rows = states[0].transpose(0, 1)
        store = self.stores.get(name, rows[:0])
        if len(store) < self.capacity:
            more = rows.new_zeros(self.capacity + 128 - len(store), *rows.shape[1:])
            store = self.stores[name] = torch.cat([store, more])
        store.index_copy_(0, slots, rows)
        whole = len(visible) == self.capacity
        shown = store[: self.capacity] if whole else store.index_select(0, visible)
        return shown.transpose(0, 1)[None]


def score(
    model: PreTrainedModel, sequences: Sequence[Scored], budget: int, tick: Tick
) -> list[float]:
    return in_order(scores(model, sequences, budget), tick)


@torch.inference_mode()
def scores(
    model: PreTrainedModel, sequences: Sequence[Scored], budget: int
) -> Iterator[tuple[int, float]]:
    tree = PrefixTree([s.tokens[:-1] for s in sequences], [s.length for s in sequences])
    reads = sorted(
        (node, token, index)
        for index, sequence in enumerate(sequences)
        for node, token in zip(
            tree.tail_nodes[index], sequence.tokens[-sequence.length :], strict=True
        )
    )
    cache, walk, totals = SlotCache(), Walk(tree), [0.0] * len(sequences)
    while not walk.finished:
        nodes, step = walk.advance(budget)
        due = reads[bisect_left(reads, (nodes.start,)) : bisect_left(reads, (nodes.stop,))]
        rows = {node: row for row, node in enumerate(dict.fromkeys(node for node, _, _ in due))}
        logits = _forward(model, cache, step, [node - nodes.start for node in rows])
        values = token_logprobs(logits, [rows[r[0]] for r in due], [r[1] for r in due])
        for (node, _, index), value in zip(due, values.tolist(), strict=True):
            totals[index] += value
            if node == tree.tail_nodes[index][-1]:
                yield index, totals[index]


def generate(
    model: PreTrainedModel, drafts: Sequence[Draft], budget: int, room: int, tick: Tick
) -> None:
    for _ in replies(model, drafts, budget, room):
        tick(1)


@torch.inference_mode()
def replies(
    model: PreTrainedModel, drafts: Sequence[Draft], budget: int, room: int
) -> Iterator[Draft]:
    """Write every draft's reply, with about `room` tokens in the cache besides the shared prefix.

    New prompts are admitted whenever there is room, so a long reply never runs in a batch alone.
    """
    tree = PrefixTree([draft.prompt for draft in drafts], [1] * len(drafts))
    waiting = defaultdict(list)
    for draft, (node,) in zip(drafts, tree.tail_nodes, strict=True):
        waiting[node].append(draft)
    cache, walk = SlotCache(), Walk(tree)
    live: list[tuple[Draft, Path]] = []
    while live or not walk.finished:
        paths = [path for _, path in live]
        # A reply goes on filling the cache, so some of what it may yet write counts as taken.
        promised = sum(draft.request.max_tokens - len(draft.tokens) for draft, _ in live) // 4
        taken = len(slots_held(paths)) - len(walk.spine) + promised
        if not walk.finished and (not live or (taken + budget <= room and len(live) < budget)):
            nodes, step = walk.advance(budget, paths)
            owners = [(draft, node - nodes.start) for node in nodes for draft in waiting[node]]
        else:
            step, owners = _next_tokens(live, walk.spine)
            live = []
        rows = {at: row for row, at in enumerate(dict.fromkeys(at for _, at in owners))}
        logits = _forward(model, cache, step, list(rows))
        if owners:
            extend([draft for draft, _ in owners], logits[[rows[at] for _, at in owners]])
        live += [(draft, step.paths[at]) for draft, at in owners if draft.reply is None]
        yield from (draft for draft, _ in owners if draft.reply)


def _next_tokens(
    live: list[tuple[Draft, Path]], spine: Path
) -> tuple[Step, list[tuple[Draft, int]]]:
    """A step for each draft's latest token. Drafts that are equal so far share one node."""
    places: dict[tuple[int, int], int] = {}
    tokens: list[int] = []
    parents, owners = [], []
    for draft, path in live:
        node = int(path[-1]), draft.tokens[-1]
        if node not in places:
            places[node] = len(tokens)
            tokens.append(draft.tokens[-1])
            parents.append(path)
        owners.append((draft, places[node]))
    slots = free_slots(len(tokens), [spine, *parents])
    paths = [np.append(parent, slot) for parent, slot in zip(parents, slots, strict=True)]
    return Step(tokens, paths), owners


def _forward(model: PreTrainedModel, cache: SlotCache, step: Step, read: list[int]) -> torch.Tensor:
    visible, sees = step.visibility()
    cache.prepare(step.slots, visible)
    device = model.device
    # Additive, because eager attention would add a boolean mask as ones and zeros.
    mask = torch.full(sees.shape, torch.finfo(model.dtype).min, dtype=model.dtype, device=device)
    mask.masked_fill_(torch.from_numpy(sees).to(device), 0)
    with float32_head(model):
        output = model(
            input_ids=torch.tensor([step.tokens], device=device),
            position_ids=torch.tensor([step.positions], device=device),
            attention_mask=mask[None, None],
            cache=cache,
            use_cache=True,
            # On the host, an index suits whichever device the last layer lies on.
            logits_to_keep=torch.tensor(read, dtype=torch.long),
        )
    return output.logits[0]  # type: ignore[no-any-return]
