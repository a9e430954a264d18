"""What each pass of the packed engine holds. Nothing here runs a model."""

from collections.abc import Iterable, Sequence
from typing import Generic, NamedTuple, TypeVar

import numpy as np

from bt.backends.local.sampling import Draft
from bt.backends.prefix_tree import Path, PrefixTree, Step, Tokens, Walk, free_slots, slots_held

T = TypeVar("T")


class Wanted(NamedTuple, Generic[T]):
    """A sequence, of which the logits at the last `tail` tokens are to be read."""

    tokens: Tokens
    tail: int
    owner: T


class Read(NamedTuple, Generic[T]):
    row: int
    owner: T
    left: int
    """How many of the owner's reads follow this one."""


class Prefill(Generic[T]):
    """Walks a tree for each batch, fetched when it is due. What two batches share stays cached."""

    def __init__(self, batches: Iterable[Sequence[Wanted[T]]]) -> None:
        self._batches = filter(None, batches)
        self._fetch((), np.zeros(0, np.int64))

    def advance(self, count: int, in_use: Iterable[Path] = ()) -> tuple[Step, list[Read[T]]]:
        nodes, step = self.walk.advance(count, in_use)
        reads = [
            Read(row, owner, left)
            for row, node in enumerate(nodes)
            for owner, left in self._readers.pop(node, ())
        ]
        if self.walk.finished:
            self._fetch(self._last, step.paths[-1])
        return step, reads

    def _fetch(self, cached: Tokens, path: Path) -> None:
        batch = next(self._batches, ())
        sequences = [wanted.tokens for wanted in batch]
        tree = PrefixTree(sequences, [wanted.tail for wanted in batch], cached)
        self.walk, self._last = Walk(tree, path), max(sequences, default=())
        self._readers: dict[int, list[tuple[T, int]]] = {}
        for wanted, nodes in zip(batch, tree.tail_nodes, strict=True):
            for left, node in enumerate(reversed(nodes)):
                self._readers.setdefault(node, []).append((wanted.owner, left))


class Writing:
    """Each pass extends every unfinished reply, and is filled up with new prompts if they fit.

    So a long reply never runs in a pass alone. The cache holds about `room` tokens besides the
    shared prefix.
    """

    def __init__(self, batches: Iterable[Sequence[Draft]], budget: int, room: int) -> None:
        self.budget, self.room = budget, room
        self._prompts = Prefill([Wanted(d.prompt, 1, d) for d in batch] for batch in batches)
        self._live: list[tuple[Draft, Path]] = []

    def advance(self) -> tuple[Step, list[Read[Draft]]] | None:
        """The next pass. Each draft that the last one read must have been extended."""
        live = [(draft, path) for draft, path in self._live if draft.reply is None]
        walk = self._prompts.walk
        if walk.finished and not live:
            return None
        step, reads = _next_tokens(live, walk.spine)
        count = self._vacancy(live, step) if live else self.budget
        if count > 0 and not walk.finished:
            more, first_reads = self._prompts.advance(count, step.paths)
            reads += [read._replace(row=read.row + len(step.tokens)) for read in first_reads]
            step = Step([*step.tokens, *more.tokens], [*step.paths, *more.paths])
        self._live = [(read.owner, step.paths[read.row]) for read in reads]
        return step, reads

    def _vacancy(self, live: list[tuple[Draft, Path]], step: Step) -> int:
        # A reply goes on filling the cache, so some of what it may yet write counts as taken.
        promised = sum(draft.request.max_tokens - len(draft.tokens) for draft, _ in live) // 4
        spine = self._prompts.walk.spine
        taken = len(slots_held([spine, *step.paths])) - len(spine) + promised
        return min(self.budget - len(step.tokens), self.room - taken)


def _next_tokens(live: list[tuple[Draft, Path]], spine: Path) -> tuple[Step, list[Read[Draft]]]:
    """A step for each draft's latest token. Drafts that are equal so far share one node."""
    rows: dict[tuple[int, int], int] = {}
    tokens: list[int] = []
    parents, reads = [], []
    for draft, path in live:
        node = int(path[-1]), draft.tokens[-1]
        if node not in rows:
            rows[node] = len(tokens)
            tokens.append(draft.tokens[-1])
            parents.append(path)
        reads.append(Read(rows[node], draft, 0))
    slots = free_slots(len(tokens), [spine, *parents])
    paths = [np.append(parent, slot) for parent, slot in zip(parents, slots, strict=True)]
    return Step(tokens, paths), reads
