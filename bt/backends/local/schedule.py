"""Decides which tokens each forward pass computes, and what they attend to. No model runs here.

Sequences are numbered in sorted order, so those that share a token have consecutive numbers. The
rows of a pass are in the same order. Hence the rows that attend to a cached key are always one
range, and a pass is planned with a few array operations, however many rows it has.
"""

from collections.abc import Iterable, Sequence
from typing import Generic, NamedTuple, TypeVar

import numpy as np

from bt.backends.prefix_tree import NODE, OPEN, Indices, Nodes, PrefixTree, Tokens, counting

T = TypeVar("T")
NO_NODES: Nodes = np.zeros(0, NODE)
_NOTHING: Indices = np.zeros(0, np.int64)


class Wanted(NamedTuple, Generic[T]):
    """A sequence, of which the logits at the last `tail` tokens are to be read."""

    tokens: Tokens
    tail: int
    owner: T


class Reads(NamedTuple, Generic[T]):
    """The rows of a pass whose logits are read, in order. A row may be read several times."""

    rows: Indices
    owners: list[T]
    left: list[int]
    """How many more of its owner's tokens are read after each."""


class Visibility(NamedTuple):
    """Key `k` is in `slots[k]` of the cache, and rows `starts[k]` up to `stops[k]` attend to it."""

    slots: Indices
    key_positions: Indices
    starts: Indices
    stops: Indices
    row_positions: Indices

    def of_rows(self, rows: Indices) -> "Visibility":
        """Keep only these rows, which are in order."""
        starts, stops = rows.searchsorted(self.starts), rows.searchsorted(self.stops)
        keys = Visibility(self.slots, self.key_positions, starts, stops, self.row_positions[rows])
        return keys.of_keys(starts < stops)

    def of_keys(self, chosen: np.ndarray) -> "Visibility":
        slots, positions, starts, stops = (column[chosen] for column in self[:4])
        return Visibility(slots, positions, starts, stops, self.row_positions)


class Step(NamedTuple):
    """One forward pass: its tokens, the slots that their keys go to, and what they attend to."""

    nodes: Nodes
    slots: Indices
    visibility: Visibility


class Scheduler(Generic[T]):
    """Walks the prompts' tree, and keeps track of what each slot of the cache holds.

    Each batch of prompts is fetched when it is due. What two batches share stays cached.
    """

    def __init__(self, batches: Iterable[Sequence[Wanted[T]]]) -> None:
        self._batches = filter(None, batches)
        self._cache = NO_NODES.copy()
        """The node in each slot. A free slot has an `end` of 0."""
        self._nodes, self._numbered, self._last = NO_NODES, 0, Tokens()
        self._reads: Reads[T] = Reads(_NOTHING, [], [])

    def advance(self, count: int, replies: Nodes = NO_NODES) -> tuple[Step, Reads[T]] | None:
        """Plan a pass of the `replies`' latest tokens and up to `count` prompt tokens, if any."""
        parts, slots = [replies], [self._place(replies)]
        rows, owners, left = [_NOTHING], list[T](), list[int]()
        size = len(replies)
        while count > 0 and (len(self._nodes) or self._fetch()):
            nodes, self._nodes = self._nodes[:count], self._nodes[count:]
            reads = self._reads
            due = reads.rows.searchsorted(len(nodes))
            self._reads = Reads(reads.rows[due:] - len(nodes), reads.owners[due:], reads.left[due:])
            parts.append(nodes)
            slots.append(self._place(nodes))
            rows.append(reads.rows[:due] + size)
            owners += reads.owners[:due]
            left += reads.left[:due]
            size, count = size + len(nodes), count - len(nodes)
        if not size:
            return None
        step = self._step(np.concatenate(parts), np.concatenate(slots))
        return step, Reads(np.concatenate(rows), owners, left)

    def release(self, unfinished: Indices = _NOTHING) -> None:
        """Free the slots that neither the prompts to come nor the `unfinished` sequences need."""
        self._cache["end"][~(self._needed_by(np.sort(unfinished)) | self._needed_later())] = 0

    def held_for(self, unfinished: Indices) -> int:
        """Count the slots that these sequences need, and the prompts to come do not."""
        return int((self._needed_by(unfinished) & ~self._needed_later()).sum())

    def _needed_by(self, sequences: Indices) -> np.ndarray:
        first, end = self._cache["first"], self._cache["end"]
        return sequences.searchsorted(first) < sequences.searchsorted(end)

    def _needed_later(self) -> np.ndarray:
        upcoming = self._nodes["first"][0] if len(self._nodes) else self._numbered
        return self._cache["end"] > int(upcoming)

    def _place(self, nodes: Nodes) -> Indices:
        free = np.flatnonzero(self._cache["end"] == 0)[: len(nodes)]
        if more := len(nodes) - len(free):
            free = np.r_[free, len(self._cache) + np.arange(more)]
            self._cache = np.concatenate([self._cache, np.zeros(more, NODE)])
        self._cache[free] = nodes
        return free

    def _step(self, nodes: Nodes, slots: Indices) -> Step:
        cache, sequences = self._cache, np.ascontiguousarray(nodes["first"])
        starts, stops = sequences.searchsorted(cache["first"]), sequences.searchsorted(cache["end"])
        starts[slots] = np.arange(len(slots))
        keys = Visibility(
            np.arange(len(cache)), cache["position"], starts, stops, nodes["position"]
        )
        return Step(nodes, slots, keys.of_keys(starts < stops))

    def _fetch(self) -> bool:
        batch = sorted(next(self._batches, ()), key=lambda wanted: wanted.tokens)
        if not batch:
            return False
        tails = np.array([wanted.tail for wanted in batch])
        sequences = [wanted.tokens for wanted in batch]
        tree = PrefixTree(sequences, tails.tolist(), self._last, self._numbered)
        is_open = self._cache["end"] == OPEN
        self._cache["end"][is_open] = tree.cached_ends[self._cache["position"][is_open]]
        self._nodes, self._last = tree.nodes, sequences[-1]
        self._numbered += len(batch)
        order = tree.reads.argsort(kind="stable")
        readers = np.repeat(np.arange(len(batch)), tails)[order]
        left = tails[readers] - 1 - counting(tails)[order]
        owners = [batch[reader].owner for reader in readers.tolist()]
        self._reads = Reads(tree.reads[order], owners, left.tolist())
        return True


def grown(parents: Nodes, tokens: Indices) -> tuple[Nodes, Indices, Indices]:
    """Give each reply's new token a node, which replies that are still equal share.

    `parents` has each reply's latest node, in order. Returns the new nodes, the order into which
    the replies must be put, and then the row of each reply's node.
    """
    order = np.lexsort((tokens, parents["first"]))
    first, tokens = parents["first"][order], tokens[order]
    # Replies that have parted take separate ranges of the numbers that they had in common.
    numbers = first + np.arange(len(first)) - first.searchsorted(first)
    is_new = (numbers == first) | (tokens != np.roll(tokens, 1))
    rows = is_new.cumsum() - 1
    nodes = np.empty(is_new.sum(), NODE)
    nodes["token"], nodes["position"] = tokens[is_new], parents["position"][order][is_new] + 1
    nodes["first"], nodes["end"] = numbers[is_new], numbers[is_new] + np.bincount(rows)
    return nodes, order, rows
