"""The transformers backend: loads weights at first use, and picks the engine for each call."""

import gc
import logging
from collections.abc import Callable, Sequence
from itertools import islice
from typing import TypeVar

import torch
from transformers import PreTrainedModel

from bt.backends.local import hardware, packed, plain
from bt.backends.local.codec import Codec
from bt.backends.local.sampling import Decoder, Draft, Scored
from bt.backends.local.weights import LoadedWeights, StoredWeights
from bt.errors import TooLong, UserError
from bt.schema import GenerateRequest, Prompt, Reply, Request, ScoreRequest, Tick

log = logging.getLogger(__name__)
T = TypeVar("T")


class LocalBackend:
    def __init__(
        self,
        weights: StoredWeights | LoadedWeights,
        engine: str = "auto",
        token_budget: int | None = None,
    ) -> None:
        self.weights, self.engine, self.token_budget = weights, engine, token_budget
        self.codec = Codec(weights.tokenizer)
        self._model: PreTrainedModel | None = None
        self._engines_used: set[str] = set()

    @property
    def identity(self) -> dict[str, str]:
        return {"backend": "transformers", **self.weights.identity}

    def take_details(self) -> dict[str, str]:
        engines, self._engines_used = self._engines_used, set()
        device = hardware.describe(self.weights.device)
        return {"device": device, "engine": "+".join(sorted(engines))}

    def render(self, prompt: Prompt) -> str:
        return self.codec.render(prompt)

    def treatment(self, request: Request) -> str:
        return self.codec.treatment(request)

    def check(self, requests: Sequence[ScoreRequest | GenerateRequest], spare: int) -> None:
        self.weights.check()
        config = self.weights.config.get_text_config()
        context = getattr(config, "max_position_embeddings", getattr(config, "max_seq_len", None))
        if context is None:
            return
        for start in range(0, len(requests), 512):
            # A token is at least a byte, so most prompts need not be tokenised to pass.
            doubtful = [
                (request.prompt, more)
                for request in requests[start : start + 512]
                if (more := spare + self._answer_tokens(request))
                + len(self.render(request.prompt).encode())
                >= context
            ]
            prompts = self.codec.encode([prompt for prompt, _ in doubtful])
            for tokens, (_, more) in zip(prompts, doubtful, strict=True):
                if len(tokens) + more > context:
                    raise TooLong(
                        f"A prompt of {len(tokens)} tokens and up to {more} for its reply exceed "
                        f"the model's context of {context}. Lower n_shot or the sampling.max_* "
                        "limits, or shorten the pre-prompt or the sentences."
                    )

    def score(self, requests: Sequence[ScoreRequest], tick: Tick) -> list[list[float]]:
        groups = self.codec.encode_scored(requests)
        sequences = [sequence for group in groups for sequence in group]
        engine = packed if self._packs(max(len(s.tokens) for s in sequences)) else plain
        share = len(requests) / len(sequences)
        scores = self._fitting_memory(
            lambda count: engine.score(self.model, sequences, self._budget, count),
            lambda done: tick(done * share),
        )
        if not torch.tensor(scores).isfinite().all():
            raise UserError("The model's scores overflowed. Use model.dtype=bfloat16 or float32.")
        flat = iter(scores)
        return [list(islice(flat, len(group))) for group in groups]

    def generate(self, requests: Sequence[GenerateRequest], tick: Tick) -> list[Reply]:
        pairs = list(zip(self.codec.encode([r.prompt for r in requests]), requests, strict=True))
        packs = self._packs(max(len(prompt) + request.max_tokens for prompt, request in pairs))
        stops = self.codec.stop_tokens(self.model.generation_config.eos_token_id)
        decoder = Decoder(self.codec.decode, stops)

        def attempt(count: Tick) -> list[Reply]:
            drafts = [Draft(prompt, request, decoder) for prompt, request in pairs]
            if packs:
                packed.generate(self.model, drafts, self._budget, self._room, count)
            else:
                plain.generate(self.model, drafts, self._room, count)
            return [draft.reply for draft in drafts if draft.reply]

        return self._fitting_memory(attempt, tick)

    def release(self) -> None:
        self._model = None
        gc.collect()
        hardware.free_cached_memory()

    @property
    def model(self) -> PreTrainedModel:
        if self._model is None:
            model = self.weights.load()
            budget, self._room = hardware.budgets(model)
            self._budget = self.token_budget or budget
            longest = packed.longest_packable(model.config) if self.engine == "auto" else 0
            self._longest_packable = longest if longest and _packing_agrees(model) else 0
            self._model = model
        return self._model

    def _packs(self, longest: int) -> bool:
        packs = self.model is not None and longest <= self._longest_packable
        self._engines_used.add("packed" if packs else "plain")
        return packs

    def _fitting_memory(self, work: Callable[[Tick], T], tick: Tick) -> T:
        done = 0.0

        def count(more: float) -> None:
            nonlocal done
            done += more
            tick(more)

        while True:
            try:
                with torch.inference_mode():
                    return work(count)
            except torch.OutOfMemoryError as error:
                if self._budget <= 16:
                    raise UserError(
                        "The device ran out of memory even on the smallest batch. Free some, "
                        "lower n_shot, or use model.quantization=int8."
                    ) from error
            # Outside the handler, so that the failed pass's tensors are already let go.
            count(-done)
            self._budget, self._room = self._budget // 2, self._room // 2
            hardware.free_cached_memory()
            log.warning("Out of memory: carrying on with %d tokens a pass.", self._budget)

    def _answer_tokens(self, request: ScoreRequest | GenerateRequest) -> int:
        if isinstance(request, GenerateRequest):
            return request.max_tokens
        return max(len(more.encode()) for more in request.continuations)


@torch.inference_mode()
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
