"""The reference engine: ordinary batches, right for every causal architecture."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np
import torch
from transformers import GenerationConfig, LogitsProcessor, LogitsProcessorList, PreTrainedModel

from bt.backends.local.drafts import Draft, Writer, next_draws
from bt.backends.local.head import float32_head
from bt.backends.local.sampling import sample, token_logprobs
from bt.backends.prefix_tree import Scored, Tokens


@torch.no_grad()
def scores(
    model: PreTrainedModel, sequences: Sequence[Scored], budget: int
) -> Iterator[tuple[int, float]]:
    # Options of one token share their input, and so one row.
    readers = defaultdict(list)
    for index, sequence in enumerate(sequences):
        readers[sequence.tokens[:-1]].append(index)
    inputs = list(readers)
    for batch in _batches(inputs, budget):
        rows = [inputs[at] for at in batch]
        keep = max(sequences[index].length for row in rows for index in readers[row])
        ids = torch.tensor(rows, device=model.device)
        with float32_head(model):
            logits = model(input_ids=ids, use_cache=False, logits_to_keep=keep).logits
        order, totals = [], []
        for row, row_logits in zip(rows, logits, strict=True):
            for index in readers[row]:
                tokens, length = sequences[index]
                tail = np.array(tokens[-length:])
                values = token_logprobs(row_logits[-length:], np.arange(length), tail)
                order.append(index)
                totals.append(values.sum())
        yield from zip(order, torch.stack(totals).tolist(), strict=True)


def replies(
    model: PreTrainedModel, drafts: Sequence[Draft], writer: Writer, budget: int
) -> Iterator[Draft]:
    for batch in _batches([draft.prompt for draft in drafts], budget):
        together = [drafts[at] for at in batch]
        _write(model, together, writer)
        yield from together


@torch.no_grad()
def _write(model: PreTrainedModel, drafts: list[Draft], writer: Writer) -> None:
    sampler = _Sampler(drafts, writer)
    ids = torch.tensor([draft.prompt for draft in drafts], device=model.device)
    # transformers drives the loop, since it knows each architecture's cache. The checkpoint's own
    # penalties and filters would be applied before our sampler, so they are put aside.
    inherited, model.generation_config = model.generation_config, GenerationConfig()
    try:
        with float32_head(model):
            model.generate(  # type: ignore[operator]
                input_ids=ids,
                attention_mask=torch.ones_like(ids),
                max_new_tokens=max(draft.request.max_tokens for draft in drafts),
                do_sample=False,
                eos_token_id=sampler.end,
                pad_token_id=sampler.end,
                logits_processor=LogitsProcessorList([sampler]),
            )
    finally:
        model.generation_config = inherited


class _Sampler(LogitsProcessor):
    """Draws each token as the packed engine does, and leaves greedy search no other choice."""

    def __init__(self, drafts: list[Draft], writer: Writer) -> None:
        self.writer, self.end, self.count = writer, writer.stops[0], len(drafts)
        self.table, self.rows = writer.table(drafts), np.arange(len(drafts))

    def __call__(self, input_ids: torch.Tensor, scores: torch.Tensor) -> Any:
        tokens = np.full(self.count, self.end)
        if len(self.rows):
            drawn = sample(scores, self.rows, next_draws(self.table))()
            going = ~self.writer.extend(self.table, drawn)
            self.table, self.rows = self.table[going], self.rows[going]
            tokens[self.rows] = drawn[going]
        forced = torch.full_like(scores, -torch.inf)
        forced[range(self.count), tokens.tolist()] = 0
        return forced


def _batches(inputs: Sequence[Tokens], budget: int) -> Iterator[list[int]]:
    """Batches of equal length: with no padding, no architecture can get the padding wrong."""
    by_length = defaultdict(list)
    for index, tokens in enumerate(inputs):
        by_length[len(tokens)].append(index)
    for length, indices in sorted(by_length.items(), reverse=True):
        size = max(1, budget // length)
        for start in range(0, len(indices), size):
            yield indices[start : start + size]
