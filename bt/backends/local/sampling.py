"""What both engines share: their inputs, and turning logits into scores and replies."""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass

import torch

from bt.backends.prefix_tree import Scored as Scored
from bt.backends.prefix_tree import Tokens
from bt.draws import stream
from bt.schema import GenerateRequest, Reply, Tick

_SHORTLIST = 64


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


def extend(drafts: Sequence[Draft], logits: torch.Tensor) -> None:
    """Add a token to each draft from its row of logits: temperature and top-p, nothing else."""
    settings = [(d.request.temperature, d.request.top_p, d.draws.random()) for d in drafts]
    temperature, top_p, draw = torch.tensor(settings, device=logits.device).T[:, :, None]
    greedy = temperature == 0
    top_p = top_p.masked_fill(greedy, 1e-9)
    probabilities = (logits.float() / temperature.masked_fill(greedy, 1)).softmax(-1)
    # Sorting a whole vocabulary can cost more than a small model's forward pass.
    ranked, tokens = probabilities.topk(min(_SHORTLIST, logits.shape[-1]))
    chosen = tokens.gather(1, _nucleus_choice(ranked, top_p, draw))
    wide = (ranked.sum(-1, keepdim=True) < top_p).flatten().nonzero().flatten()
    if len(wide):
        ranked, tokens = probabilities[wide].sort(descending=True, stable=True)
        chosen[wide] = tokens.gather(1, _nucleus_choice(ranked, top_p[wide], draw[wide]))
    for draft, token in zip(drafts, chosen.flatten().tolist(), strict=True):
        draft.add(token)


def _nucleus_choice(ranked: torch.Tensor, top_p: torch.Tensor, draw: torch.Tensor) -> torch.Tensor:
    cumulative = ranked.cumsum(-1)
    last = (cumulative < top_p).sum(-1, keepdim=True).clamp(max=ranked.shape[-1] - 1)
    return (cumulative < draw * cumulative.gather(1, last)).sum(-1, keepdim=True)


def token_logprobs(logits: torch.Tensor, rows: list[int], tokens: list[int]) -> torch.Tensor:
    """In float32 whatever the model's dtype, since bfloat16 sums make ties."""
    return logits.log_softmax(-1, dtype=torch.float32)[rows, tokens]


def in_order(scores: Iterable[tuple[int, float]], tick: Tick) -> list[float]:
    found = {}
    for index, score in scores:
        found[index] = score
        tick(1)
    return [found[index] for index in range(len(found))]
