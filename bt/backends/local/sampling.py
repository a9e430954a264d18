"""Turns logits into scores and sampled tokens, on the device that holds them."""

from collections.abc import Callable
from functools import cache

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from bt.backends.local.hardware import send
from bt.backends.prefix_tree import Indices

_BLOCK = 64


def token_logprobs(logits: Tensor, rows: Indices, tokens: Indices) -> Tensor:
    """Work in float32 whatever the model's dtype, since bfloat16 sums make ties."""
    at_rows, at_tokens = send(np.array([rows, tokens], np.int64), logits.device)
    return logits.log_softmax(-1, dtype=torch.float32)[at_rows, at_tokens]


def sample(logits: Tensor, rows: Indices, settings: NDArray[np.float32]) -> Callable[[], Indices]:
    """Start to draw a token from each of `rows`. The returned function waits for the tokens.

    `settings` has the temperature, the top-p and a uniform draw for each. Nothing else applies.
    """
    # Sorting a whole vocabulary can cost more than a small model's forward pass, so it is done
    # only where the likeliest tokens do not hold the whole nucleus.
    first, *later = (256 if logits.is_cuda else 32), 2048, logits.shape[-1]
    shortlisted = _choose(logits, rows, settings, first)

    @cache
    def tokens() -> Indices:
        chosen = shortlisted.cpu().numpy()
        for size in later:
            if len(again := np.flatnonzero(chosen < 0)):
                chosen[again] = _choose(logits, rows[again], settings[again], size).tolist()
        return chosen

    return tokens


def _choose(logits: Tensor, rows: Indices, settings: NDArray[np.float32], size: int) -> Tensor:
    """Choose a token for each row, or -1 where the likeliest `size` do not hold the nucleus."""
    temperature, top_p, draw = send(settings, logits.device).T[:, :, None]
    greedy = temperature == 0
    top_p = top_p.masked_fill(greedy, 1e-9)
    scaled = logits.index_select(0, send(rows, logits.device)).float()
    probabilities = scaled.div_(temperature.masked_fill(greedy, 1)).softmax(-1)
    whole = size >= logits.shape[-1]
    if whole:
        ranked, tokens = probabilities.sort(descending=True, stable=True)
    else:
        ranked, tokens = _likeliest(probabilities, size)
    cumulative = ranked.cumsum(-1)
    last = (cumulative < top_p).sum(-1, keepdim=True).clamp(max=ranked.shape[-1] - 1)
    chosen = tokens.gather(
        1, (cumulative < draw * cumulative.gather(1, last)).sum(-1, keepdim=True)
    )
    if not whole:
        chosen.masked_fill_(cumulative[:, -1:] < top_p, -1)
    return chosen.flatten()


def _likeliest(probabilities: Tensor, size: int) -> tuple[Tensor, Tensor]:
    """Equal `topk`, but search only the blocks of tokens whose maxima are highest."""
    count, vocabulary = probabilities.shape
    if vocabulary < 4 * _BLOCK * size:
        return probabilities.topk(size)
    whole, device = vocabulary - vocabulary % _BLOCK, probabilities.device
    maxima = probabilities[:, :whole].unflatten(1, (-1, _BLOCK)).amax(-1)
    blocks = maxima.topk(size, sorted=False).indices
    inside = (blocks[..., None] * _BLOCK + torch.arange(_BLOCK, device=device)).flatten(1)
    rest = torch.arange(whole, vocabulary, device=device).expand(count, -1)
    candidates = torch.cat([inside, rest], 1)
    ranked, places = probabilities.gather(1, candidates).topk(size)
    return ranked, candidates.gather(1, places)
