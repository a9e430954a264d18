"""The prefix-tree engine: many prompts in one sequence, each shared token computed once.

On a GPU two passes take turns, so the host reads one's results and plans its successor while the
device runs the other. It waits for the device only just before it starts a pass.
"""

from collections import defaultdict, deque
from collections.abc import Callable, Iterable, Iterator, Sequence
from functools import cache
from typing import NamedTuple, TypeVar

import numpy as np
import torch
from numpy.typing import NDArray
from transformers import PreTrainedModel

from bt.backends.local import softmax
from bt.backends.local.drafts import Draft, Writer, next_draws
from bt.backends.local.forward import ModelRunner
from bt.backends.local.hardware import passes_at_once
from bt.backends.local.sampling import sample, token_logprobs
from bt.backends.local.schedule import NO_NODES, Reads, Scheduler, Wanted, grown
from bt.backends.prefix_tree import Indices, Nodes, Scored, Tokens

T = TypeVar("T")


@torch.no_grad()
def scores(
    model: PreTrainedModel,
    batches: Iterable[Sequence[tuple[T, Scored]]],
    budget: int,
    kernel: softmax.Kernel,
) -> Iterator[tuple[T, float]]:
    """Yield each sequence's name and score, as soon as it is known."""
    runner, depth = ModelRunner(model, kernel), passes_at_once(model)
    scheduler = Scheduler(
        [Wanted(s.tokens[:-1], s.length, (name, s.tokens[-s.length :])) for name, s in batch]
        for batch in batches
    )
    running: deque[tuple[Reads[tuple[T, Tokens]], Callable[[], list[float]]]] = deque()
    totals: dict[T, float] = defaultdict(float)
    while (planned := scheduler.advance(budget)) or running:
        if planned:
            step, reads = planned
            rows, places = np.unique(reads.rows, return_inverse=True)
            tails = (tail for _, tail in reads.owners)
            targets = np.array([tail[-1 - n] for tail, n in zip(tails, reads.left, strict=True)])
            if running:  # Fetched later, its scores would wait for the new pass too.
                running[-1][1]()
            scored = token_logprobs(runner.logits(step, rows), places, targets)
            running.append((reads, cache(scored.tolist)))
            scheduler.release()
        if len(running) == depth or not planned:
            reads, values = running.popleft()
            for (name, _), left, value in zip(*reads[1:], values(), strict=True):
                totals[name] += value
                if not left:
                    yield name, totals.pop(name)


class _Running(NamedTuple):
    """The drafts that a pass under way extends, each one's latest node, and their next tokens."""

    table: NDArray[np.void]
    nodes: Nodes
    tokens: Callable[[], Indices]


@torch.no_grad()
def replies(
    model: PreTrainedModel,
    batches: Iterable[Sequence[Draft]],
    writer: Writer,
    budget: int,
    room: int,
    kernel: softmax.Kernel,
) -> Iterator[Draft]:
    """Yield each draft as soon as it has its reply.

    A pass extends unfinished replies, and is filled up with new prompts, so a long reply never
    runs in a pass alone. The cache holds about `room` tokens besides the shared prefix.
    """
    runner, depth = ModelRunner(model, kernel), passes_at_once(model)
    scheduler = Scheduler([Wanted(d.prompt, 1, d) for d in batch] for batch in batches)
    running: deque[_Running] = deque()
    planned = None
    while True:
        table, nodes, rows, finished = writer.table([]), NO_NODES, np.zeros(0, np.int64), []
        if running and (len(running) == depth or not planned):
            table, parents, waited = running.popleft()
            done = writer.extend(table, tokens := waited())
            nodes, order, rows = grown(parents[~done], tokens[~done])
            finished, table = table["draft"][done].tolist(), table[np.flatnonzero(~done)[order]]
        scheduler.release(np.concatenate([nodes["first"], *(r.nodes["first"] for r in running)]))
        count = budget
        if len(table):
            # A reply goes on filling the cache, so some of what it may yet write counts as taken.
            promised = int((table["most"] - table["length"]).sum()) // 4
            taken = scheduler.held_for(nodes["first"]) + len(nodes) + promised
            count = min(budget - len(nodes), room // depth - taken)
        if planned := scheduler.advance(count, nodes):
            step, reads = planned
            table = np.concatenate([table, writer.table(reads.owners)])
            rows = np.concatenate([rows, reads.rows])
            distinct, places = np.unique(rows, return_inverse=True)
            if running:  # Fetched later, its tokens would wait for the new pass too.
                running[-1].tokens()
            drawn = sample(runner.logits(step, distinct), places, next_draws(table))
            running.append(_Running(table, step.nodes[rows], drawn))
        yield from finished
        if not running:
            return
