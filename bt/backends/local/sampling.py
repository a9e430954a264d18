"""What both engines share: their inputs, and turning logits into scores and replies."""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass

import numpy as np
import torch

from bt.backends.local.hardware import send
from bt.backends.prefix_tree import Scored as Scored
from bt.backends.prefix_tree import Tokens
from bt.draws import stream
from bt.schema import GenerateRequest, Reply, Tick

_SHORTLISTS = 64, 2048


@dataclass(frozen=True)
class Decoder:
    decode: Callable[[list[int]], str]
    stop_tokens: frozenset[int]


class Draft:
    """A reply being written. Its draws come from its own key, whatever it is batched with."""

    def __init__(self, prompt: Tokens, request: GenerateRequest, decoder: Decoder) -> None:
        self.prompt, self.request, self.decoder = prompt, request, decoder
        self.draws = stream(request.draw_key)
        self.tokens: list[int] = []
        self.reply: Reply | None = None

    def add(self, token: int) -> None:
        stopped = token in self.decoder.stop_tokens
        if not stopped:
            self.tokens.append(token)
        is_settled, is_full = self.request.is_settled, len(self.tokens) >= self.request.max_tokens
        if stopped or is_settled or is_full:
            text = self.decoder.decode(self.tokens)
            if stopped or (is_settled and is_settled(text)):
                self.reply = Reply(text, truncated=False)
            elif is_full:
                self.reply = Reply(text, truncated=True)


def extend(
    drafts: Sequence[Draft], logits: torch.Tensor, rows: Sequence[int] | None = None
) -> None:
    """Add a token to each draft from its row of logits: temperature and top-p, nothing else.

    The choice is made where the logits are, and only the tokens come back.
    """
    rows = range(len(drafts)) if rows is None else rows
    settings = [(d.request.temperature, d.request.top_p, d.draws.random()) for d in drafts]
    waiting = list(range(len(drafts)))
    # Sorting a whole vocabulary can cost more than a small model's forward pass.
    for size in (*_SHORTLISTS, logits.shape[-1]):
        if not waiting:
            break
        chosen = _choose(
            logits, [rows[at] for at in waiting], [settings[at] for at in waiting], size
        )
        for at, token in zip(waiting, chosen, strict=True):
            if token >= 0:
                drafts[at].add(token)
        waiting = [at for at, token in zip(waiting, chosen, strict=True) if token < 0]


def _choose(
    logits: torch.Tensor, rows: list[int], settings: list[tuple[float, float, float]], size: int
) -> list[int]:
    """A token for each row, or -1 where the likeliest `size` do not hold the whole nucleus."""
    temperature, top_p, draw = send(np.array(settings, np.float32), logits.device).T[:, :, None]
    greedy = temperature == 0
    top_p = top_p.masked_fill(greedy, 1e-9)
    scaled = logits.index_select(0, send(rows, logits.device)).float()
    probabilities = scaled.div_(temperature.masked_fill(greedy, 1)).softmax(-1)
    whole = size >= logits.shape[-1]
    if whole:
        ranked, tokens = probabilities.sort(descending=True, stable=True)
    else:
        ranked, tokens = probabilities.topk(size)
    chosen = tokens.gather(1, _nucleus_choice(ranked, top_p, draw))
    if not whole:
        chosen.masked_fill_(ranked.sum(-1, keepdim=True) < top_p, -1)
    return chosen.flatten().tolist()


def _nucleus_choice(ranked: torch.Tensor, top_p: torch.Tensor, draw: torch.Tensor) -> torch.Tensor:
    cumulative = ranked.cumsum(-1)
    last = (cumulative < top_p).sum(-1, keepdim=True).clamp(max=ranked.shape[-1] - 1)
    return (cumulative < draw * cumulative.gather(1, last)).sum(-1, keepdim=True)


def token_logprobs(logits: torch.Tensor, rows: list[int], tokens: list[int]) -> torch.Tensor:
    """In float32 whatever the model's dtype, since bfloat16 sums make ties."""
    at_rows, at_tokens = send(np.array([rows, tokens], np.int64), logits.device)
    return logits.log_softmax(-1, dtype=torch.float32)[at_rows, at_tokens]


def in_order(scores: Iterable[tuple[int, float]], tick: Tick) -> list[float]:
    found = {}
    for index, score in scores:
        found[index] = score
        tick(1)
    return [found[index] for index in range(len(found))]
