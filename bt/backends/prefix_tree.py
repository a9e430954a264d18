"""Bookkeeping for computing each shared token once. No torch here.

Sorted token sequences are laid out as a tree in depth-first order. Each computed token's keys and
values sit in a slot of the cache, and its *path* lists the slots of its ancestors and itself: all
that it may attend to. A slot is free again once no path in use holds it.
"""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from itertools import pairwise
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

Tokens = tuple[int, ...]
Path = NDArray[np.int64]


class Scored(NamedTuple):
    """A token sequence whose last `length` tokens are to be scored."""

    tokens: Tokens
    length: int


def shared_length(a: Sequence[int], b: Sequence[int]) -> int:
    # Bisection compares whole slices in C, which matters for prefixes of thousands of tokens.
    low, high = 0, min(len(a), len(b))
    while low < high:
        middle = (low + high + 1) // 2
        low, high = (middle, high) if a[low:middle] == b[low:middle] else (low, middle - 1)
    return low


def scoring_start(context: Sequence[int], wholes: Iterable[Sequence[int]]) -> int:
    """All options are scored from one point, and for at least one token."""
    return min(min(shared_length(context, whole), len(whole) - 1) for whole in wholes)


@dataclass
class TokenCount:
    """The tokens that an engine computes for the batches that it is given."""

    total: int = 0
    last: Tokens = ()

    def add(self, sequences: Iterable[Tokens], shares_prefixes: bool) -> None:
        ordered = sorted(sequences)
        self.total += sum(map(len, ordered))
        if shares_prefixes and ordered:
            self.total -= sum(map(shared_length, [self.last, *ordered], ordered))
            self.last = ordered[-1]


class PrefixTree:
    """Nodes in depth-first order: a node's parent is the latest one that is a level higher.

    What the first sequence shares with one that is `cached` already gets no nodes.
    """

    def __init__(
        self, sequences: Sequence[Tokens], tails: Sequence[int], cached: Tokens = ()
    ) -> None:
        self.tokens: list[int] = []
        self.depths: list[int] = []
        self.tail_nodes: list[list[int]] = [[] for _ in sequences]
        """For each sequence, the nodes of its last `tails[i]` tokens."""
        # A token that is to be read must be computed again, since only its key was kept.
        unread = (len(sequence) - tail for sequence, tail in zip(sequences, tails, strict=True))
        previous = cached[: min(unread, default=0)]
        nodes = [-1] * len(previous)
        for index in sorted(range(len(sequences)), key=sequences.__getitem__):
            sequence = sequences[index]
            shared = shared_length(previous, sequence)
            nodes[shared:] = range(len(self.tokens), len(self.tokens) + len(sequence) - shared)
            self.tokens += sequence[shared:]
            self.depths += range(shared, len(sequence))
            self.tail_nodes[index] = nodes[len(sequence) - tails[index] :]
            previous = sequence


@dataclass(frozen=True)
class Step:
    """One forward pass: new tokens, each with its path."""

    tokens: Sequence[int]
    paths: Sequence[Path]

    @property
    def positions(self) -> list[int]:
        return [len(path) - 1 for path in self.paths]

    @property
    def slots(self) -> list[int]:
        return [int(path[-1]) for path in self.paths]

    def visibility(self) -> tuple[Path, NDArray[np.bool_]]:
        """The slots to show to this pass, and for each token which of those it attends to."""
        sees = np.zeros((len(self.paths), max(int(path.max()) for path in self.paths) + 1), bool)
        for row, path in zip(sees, self.paths, strict=True):
            row[path] = True
        visible = np.flatnonzero(sees.any(axis=0))
        # Masking a few idle slots costs less than copying all the others out of the cache.
        if len(visible) > 0.9 * sees.shape[1]:
            return np.arange(sees.shape[1]), sees
        return visible, sees.take(visible, axis=1)


def slots_held(paths: Iterable[Path]) -> Path:
    return np.flatnonzero(np.bincount(np.concatenate([np.zeros(0, np.int64), *paths])))


def free_slots(count: int, in_use: Iterable[Path]) -> Path:
    held = slots_held(in_use)
    return np.setdiff1d(np.arange(count + len(held)), held, assume_unique=True)[:count]


class Walk:
    """Hands out a tree's nodes in order, a step at a time."""

    def __init__(self, tree: PrefixTree, cached: Path | None = None) -> None:
        """`cached` is the path of the sequence that the tree was told is cached."""
        self.tree = tree
        self.next_node = 0
        self.spine = np.zeros(0, np.int64)
        """The path of the next node's parent, which must stay in the cache."""
        if cached is not None and tree.depths:
            self.spine = cached[: tree.depths[0]]

    @property
    def finished(self) -> bool:
        return self.next_node == len(self.tree.tokens)

    def advance(self, count: int, in_use: Iterable[Path] = ()) -> tuple[range, Step]:
        nodes = range(self.next_node, min(self.next_node + count, len(self.tree.tokens)))
        slots = free_slots(len(nodes), [self.spine, *in_use])
        depths = self.tree.depths[nodes.start : nodes.stop]
        forks = [at for at in range(len(nodes)) if not at or depths[at] != depths[at - 1] + 1]
        path = self.spine
        paths: list[Path] = []
        # Between two forks, the tokens' paths are views of one array.
        for start, stop in pairwise([*forks, len(nodes)]):
            path = np.concatenate([path[: depths[start]], slots[start:stop]])
            paths += [path[: depth + 1] for depth in depths[start:stop]]
        self.next_node = nodes.stop
        self.spine = path[: 0 if self.finished else self.tree.depths[nodes.stop]]
        return nodes, Step(self.tree.tokens[nodes.start : nodes.stop], paths)
