"""A loaded model at work: which engine answers a request, and in passes of what size."""

import logging
import math
from collections.abc import Iterator, Sequence
from typing import Any

import torch
from transformers import PreTrainedModel

from bt.backends.local import hardware, packed, plain
from bt.backends.local.codec import Codec
from bt.backends.local.sampling import Decoder, Draft, Scored
from bt.errors import UserError
from bt.schema import Answer, GenerateRequest, Request, ScoreRequest

log = logging.getLogger(__name__)
_CHARACTERS_AT_ONCE = 8_000_000


class Engine:
    def __init__(
        self, model: PreTrainedModel, codec: Codec, wanted: str, token_budget: int | None
    ) -> None:
        self.model, self.codec = model, codec
        budget, self.room = hardware.budgets(model)
        self.budget = token_budget or budget
        longest = packed.longest_packable(model.config) if wanted == "auto" else 0
        self.longest_packable = longest if longest and _packing_agrees(model) else 0

    def answer(self, requests: Sequence[Request]) -> Iterator[tuple[int, Answer, str]]:
        """Each request's index and answer, and the name of the engine that gave it."""
        waiting = dict(enumerate(requests))
        while waiting:
            try:
                for indices in self._slices(waiting):
                    some: list[Any] = [waiting[index] for index in indices]
                    work = self._score if isinstance(some[0], ScoreRequest) else self._generate
                    for at, answer, engine in work(some):
                        del waiting[indices[at]]
                        yield indices[at], answer, engine
                return
            except torch.OutOfMemoryError as error:
                if self.budget <= 16:
                    raise UserError(
                        "The device ran out of memory even on the smallest batch. Free some, "
                        "lower n_shot, or use model.quantization=int8."
                    ) from error
            # Outside the handler, so that the failed pass's tensors are already let go.
            self.budget, self.room = self.budget // 2, self.room // 2
            hardware.free_cached_memory()
            log.warning("Out of memory: carrying on with %d tokens a pass.", self.budget)

    def _slices(self, requests: dict[int, Request]) -> Iterator[list[int]]:
        """In the order of their text, so that prompts with a shared prefix stay together."""
        texts = {index: self.codec.render(request.prompt) for index, request in requests.items()}
        indices, size = [], 0
        for index in sorted(texts, key=texts.__getitem__):
            indices.append(index)
            size += len(texts[index])
            if size >= _CHARACTERS_AT_ONCE:
                yield indices
                indices, size = [], 0
        if indices:
            yield indices

    def _score(self, requests: Sequence[ScoreRequest]) -> Iterator[tuple[int, Answer, str]]:
        groups = self.codec.encode_scored(requests)
        sequences = [sequence for group in groups for sequence in group]
        owners = [(at, option) for at, group in enumerate(groups) for option in range(len(group))]
        packs = max(len(s.tokens) for s in sequences) <= self.longest_packable
        found: list[dict[int, float]] = [{} for _ in groups]
        for index, total in (packed if packs else plain).scores(self.model, sequences, self.budget):
            if not math.isfinite(total):
                raise UserError(
                    "The model's scores overflowed. Use model.dtype=bfloat16 or float32."
                )
            at, option = owners[index]
            found[at][option] = total
            if len(found[at]) == len(groups[at]):
                scores = [total for _, total in sorted(found[at].items())]
                yield at, scores, "packed" if packs else "plain"

    def _generate(self, requests: Sequence[GenerateRequest]) -> Iterator[tuple[int, Answer, str]]:
        stops = self.codec.stop_tokens(self.model.generation_config.eos_token_id)
        decoder = Decoder(self.codec.decode, stops)
        prompts = self.codec.encode([request.prompt for request in requests])
        drafts = [Draft(*pair, decoder) for pair in zip(prompts, requests, strict=True)]
        places = {draft: at for at, draft in enumerate(drafts)}
        packs = max(len(d.prompt) + d.request.max_tokens for d in drafts) <= self.longest_packable
        if packs:
            finished = packed.replies(self.model, drafts, self.budget, self.room)
        else:
            finished = plain.replies(self.model, drafts, self.room)
        for draft in finished:
            assert draft.reply
            yield places[draft], draft.reply, "packed" if packs else "plain"


def _packing_agrees(model: PreTrainedModel) -> bool:
    """Score a small branching tree both ways, in passes short enough to go through the cache."""
    stem = tuple(range(20, 27))
    ends = [(31, 32, 33), (31, 34, 35), (36, 37, 38), (39, 32, 40)]
    probe = [Scored(stem + end, 3) for end in ends]
    ours = torch.tensor(packed.score(model, probe, 9, lambda _: None))
    reference = torch.tensor(plain.score(model, probe, 64, lambda _: None))
    # Half precision differs this much from rounding alone.
    tolerance = 1e-4 if model.dtype == torch.float32 else 3e-2
    agrees = torch.allclose(ours, reference, rtol=tolerance, atol=tolerance)
    if not agrees:
        log.warning("Packed and plain scores differ on this model: using the slower plain engine.")
    return agrees
