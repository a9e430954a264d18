"""Token sequences as a prefix tree, in which each shared token is one node. No torch here."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

Tokens = tuple[int, ...]
Indices = NDArray[np.int64]
NODE = np.dtype([(name, np.int64) for name in ("token", "position", "first", "end")])
"""A token at a position, which the sequences numbered from `first` up to `end` have in common."""
Nodes = NDArray[np.void]
OPEN = 2**62
"""The `end` of a node that sequences still to come may share."""


class Scored(NamedTuple):
    """A token sequence whose last `length` tokens are to be scored."""

    tokens: Tokens
    length: int


def shared_length(a: Sequence[int], b: Sequence[int]) -> int:
    # Bisection compares whole slices in C, which matters for prefixes of thousands of tokens.
    low, high = 0, min(len(a), len(b))
    if a[:high] == b[:high]:
        return high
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
    """The nodes of sorted sequences, in depth-first order. They are numbered from `first`.

    What they share with the sequence before them, which is `cached`, gets no nodes.
    """

    def __init__(
        self, sequences: Sequence[Tokens], tails: Sequence[int], cached: Tokens = (), first: int = 0
    ) -> None:
        # A token whose logits are read must be computed again, since only its key was kept.
        unread = (len(sequence) - tail for sequence, tail in zip(sequences, tails, strict=True))
        previous = cached[: min(unread)]
        shared = list(map(shared_length, [previous, *sequences], sequences))
        counts = np.array(list(map(len, sequences))) - shared
        kept = len(previous)
        ends = np.full(kept + counts.sum(), OPEN)
        path, made = list(range(kept)), kept
        tokens: list[int] = []
        reads: list[int] = []
        for number, (sequence, fork, tail) in enumerate(zip(sequences, shared, tails, strict=True)):
            if fork < len(path) or fork < len(sequence):
                ends[path[fork:]] = first + number
                path[fork:] = range(made, made := made + len(sequence) - fork)
                tokens += sequence[fork:]
            reads += path[len(sequence) - tail :]

        self.nodes: Nodes = np.empty(len(tokens), NODE)
        self.nodes["token"], self.nodes["end"] = tokens, ends[kept:]
        self.nodes["first"] = np.repeat(first + np.arange(len(sequences)), counts)
        self.nodes["position"] = np.repeat(shared, counts) + counting(counts)
        self.cached_ends = np.r_[ends[:kept], np.full(len(cached) - kept, first)]
        """The `end` of each token of the cached sequence."""
        self.reads = np.array(reads, np.int64) - kept
        """The nodes of the last `tails[i]` tokens of each sequence in turn."""


def counting(counts: Indices) -> Indices:
    """Count from 0 up to each of `counts` in turn: [2, 3] gives [0, 1, 0, 1, 2]."""
    starts: Indices = np.repeat(counts.cumsum() - counts, counts)
    return np.arange(len(starts)) - starts
