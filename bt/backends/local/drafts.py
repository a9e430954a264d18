"""Replies that are being written, as one table, so that a pass costs little Python for each."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from functools import cache

import numpy as np
from numpy.typing import NDArray

from bt.backends.prefix_tree import Indices, Tokens
from bt.draws import stream
from bt.schema import GenerateRequest, Reply


@dataclass(eq=False)
class Draft:
    """One request's reply. Its `tokens` and `reply` are set when it is finished."""

    prompt: Tokens
    request: GenerateRequest
    tokens: list[int] = field(default_factory=list)
    reply: Reply | None = None


class Writer:
    """Makes and extends tables of drafts, each row of which holds up to `longest` tokens."""

    def __init__(
        self, decode: Callable[[list[list[int]]], list[str]], stops: frozenset[int], longest: int
    ) -> None:
        self.decode, self.stops, self.longest = decode, sorted(stops), longest
        self._ends_line = cache(lambda token: "\n" in decode([[token]])[0])
        self._row = np.dtype(
            [
                ("draft", object), ("temperature", np.float32), ("top_p", np.float32),
                ("settles", bool), ("most", np.int64), ("length", np.int64),
                ("draws", np.float32, (longest,)), ("tokens", np.int32, (longest,)),
            ]
        )  # fmt: skip

    def table(self, drafts: Sequence[Draft]) -> NDArray[np.void]:
        """A draft's random draws come from its own key, whatever it is batched with."""
        table = np.zeros(len(drafts), self._row)
        requests = [draft.request for draft in drafts]
        table["draft"] = drafts
        table["temperature"] = [request.temperature for request in requests]
        table["top_p"] = [request.top_p for request in requests]
        table["settles"] = [request.is_settled is not None for request in requests]
        table["most"] = [request.max_tokens for request in requests]
        for draws, request in zip(table["draws"], requests, strict=True):
            draws[:] = np.fromiter(iter(stream(request.draw_key).random, -1), float, self.longest)
        return table

    def extend(self, table: NDArray[np.void], tokens: Indices) -> NDArray[np.bool_]:
        """Add a token to each draft, and return which of them now have their reply."""
        stopped = np.isin(tokens, self.stops)
        table["tokens"][np.arange(len(table)), table["length"]] = tokens
        table["length"] += ~stopped
        full = table["length"] >= table["most"]
        distinct = np.unique(tokens[table["settles"]]).tolist()
        may_settle = table["settles"] & np.isin(tokens, [*filter(self._ends_line, distinct)])

        finished, due = stopped | full, np.flatnonzero(stopped | full | may_settle)
        lengths = table["length"][due]
        rows = table["tokens"][due, : lengths.max(initial=0)].tolist()
        written = [row[:length] for row, length in zip(rows, lengths.tolist(), strict=True)]
        texts = self.decode(written) if written else []
        for at, draft, own, text in zip(due, table["draft"][due], written, texts, strict=True):
            is_whole = stopped[at] or (may_settle[at] and draft.request.is_settled(text))
            if is_whole or full[at]:
                draft.tokens, draft.reply = own, Reply(text, truncated=not is_whole)
                finished[at] = True
        return finished


def next_draws(table: NDArray[np.void]) -> NDArray[np.float32]:
    """Return the settings with which `sampling.sample` draws each draft's next token."""
    draws = table["draws"][np.arange(len(table)), table["length"]]
    return np.stack([table["temperature"], table["top_p"], draws], axis=1)
