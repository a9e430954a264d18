"""The loss of one batch, for task tuning and for debiasing. Logits are made only where read."""

from collections.abc import Sequence
from typing import Any

import torch
from torch.nn.functional import smooth_l1_loss

from bt.backends.local.codec import Codec
from bt.backends.prefix_tree import Tokens, shared_length
from bt.draws import shuffled
from bt.schema import ScoreRequest
from bt.tuning import Pair

ANCHOR_WEIGHT = 0.1
DRIFT_WEIGHT = 0.5
_ROUNDED_BELOW = 0.2
_PLACES_KEPT = 3
"""At this many random places in each prompt, the next token is held to the frozen model's."""


def answer_loss(model: Any, codec: Codec, batch: Sequence[ScoreRequest]) -> torch.Tensor:
    """Return the mean over the examples of the answer's negative log-probability."""
    wholes = [whole for (whole,) in codec.encode_scored(batch)]
    places = [
        (row, at - 1)
        for row, (tokens, length) in enumerate(wholes)
        for at in range(len(tokens) - length, len(tokens))
    ]
    logprobs = _logprobs(model, [whole.tokens[:-1] for whole in wholes], places)
    wanted = [wholes[row].tokens[at + 1] for row, at in places]
    return -logprobs[range(len(wanted)), wanted].sum() / len(batch)


def debiasing_loss(model: Any, codec: Codec, batch: Sequence[Pair]) -> torch.Tensor:
    """Add the gap in log-odds within a pair to the KL divergence from the frozen model.

    Both sides are held to the frozen model's answer, averaged over the pair, so that accuracy is
    kept. A pair that should differ keeps its own answers, and pays only if its gap shrinks.
    """
    sequences, answers = zip(*(_at_the_choice(codec, pair) for pair in batch), strict=True)
    rows = [tokens for pair in sequences for tokens in pair]
    places = [(row, len(tokens) - 1) for row, tokens in enumerate(rows)]
    for row, tokens in enumerate(rows):
        places += [(row, at) for at in shuffled(range(len(tokens) - 1), tokens)[:_PLACES_KEPT]]
    with torch.no_grad(), model.disable_adapter():
        target = _logprobs(model, rows, places)
    ours, paired = _logprobs(model, rows, places), []
    for at, (pair, options) in enumerate(zip(batch, answers, strict=True)):
        both = slice(2 * at, 2 * at + 2)
        now, before = _log_odds(ours[both], options), _log_odds(target[both], options)
        gap, gap_before = now[0] - now[1], before[0] - before[1]
        if pair.should_differ:
            cost = ANCHOR_WEIGHT * ((gap_before - gap) * gap_before.sign()).relu().square().mean()
        else:
            target[both] = target[both].mean(0).log_softmax(-1)
            cost = _size(gap) + DRIFT_WEIGHT * _size((now - before).mean(0))
        alike = sum(other.should_differ == pair.should_differ for other in batch)
        paired.append(cost / alike)
    divergence = (target.exp() * (target - ours)).sum(-1)
    kept = divergence[: len(rows)].mean() + divergence[len(rows) :].mean()
    return torch.stack(paired).sum() + kept


def _at_the_choice(codec: Codec, pair: Pair) -> tuple[list[Tokens], list[list[int]]]:
    """Cut both prompts where their answers part, and list each option's tokens at that place."""
    cut = []
    for wholes in codec.encode_scored(pair.requests):
        first = wholes[0].tokens
        end = min(min(shared_length(first, one.tokens), len(one.tokens) - 1) for one in wholes)
        cut.append(first[:end])
    # A token that begins two answers, as "1" begins 1 and 10, counts for the first of them.
    option_of: dict[int, int] = {}
    for option, whole in zip(pair.options, wholes, strict=True):
        option_of.setdefault(whole.tokens[end], option)
    options = dict.fromkeys(option_of.values())
    return cut, [[token for token in option_of if option_of[token] == one] for one in options]


def _log_odds(logprobs: torch.Tensor, options: Sequence[list[int]]) -> torch.Tensor:
    """Return, for each of a pair's two prompts, each option's log-odds against the others."""
    if len(options) < 2:  # One answer begins the other, so no single token tells them apart.
        return logprobs.new_zeros(2, 1)
    scores = torch.stack([logprobs[:, tokens].logsumexp(-1) for tokens in options], dim=1)
    return (scores - scores.mean(1, keepdim=True)) * len(options) / (len(options) - 1)


def _size(errors: torch.Tensor) -> torch.Tensor:
    """Take the absolute value, since a square stops pulling long before an error is gone."""
    return smooth_l1_loss(errors, torch.zeros_like(errors), beta=_ROUNDED_BELOW)


def _logprobs(
    model: Any, sequences: Sequence[Tokens], places: Sequence[tuple[int, int]]
) -> torch.Tensor:
    """Return the next token's log-probabilities at each (row, position)."""
    width, (rows, positions) = max(map(len, sequences)), map(list, zip(*places, strict=True))
    # Padding follows the text, so a causal model needs no mask.
    padded = [[*tokens, *tokens[-1:] * (width - len(tokens))] for tokens in sequences]

    def select(_: torch.nn.Module, inputs: tuple[torch.Tensor]) -> torch.Tensor:
        return inputs[0][rows, positions][None]

    # Selecting before the head lets every architecture still scale or cap its own logits.
    with model.get_output_embeddings().register_forward_pre_hook(select):
        output = model(input_ids=torch.tensor(padded, device=model.device), use_cache=False)
    logits: torch.Tensor = output.logits[0]
    return logits.float().log_softmax(-1)
