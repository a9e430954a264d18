"""The transformers backend. A run that is stored already needs no weights, nor the engine."""

import gc
import logging
import time
from collections.abc import Sequence
from functools import cached_property
from importlib.metadata import version
from typing import TYPE_CHECKING, Self

from bt.backends.base import Answers, Backend, Usage
from bt.backends.local import families, hardware
from bt.backends.local.codec import Codec
from bt.backends.local.weights import LoadedWeights, StoredWeights
from bt.backends.prefix_tree import TokenCount
from bt.errors import TooLong
from bt.schema import GenerateRequest, Prompt, Request, ScoreRequest
from bt.spec import LocalModel

if TYPE_CHECKING:
    from transformers import PreTrainedModel

    from bt.backends.local.engine import Engine

log = logging.getLogger(__name__)
_REASONING_TOKENS = 256
_COUNTED_AT_ONCE = 2048


class LocalBackend(Backend):
    can_score = True

    def __init__(
        self,
        weights: StoredWeights | LoadedWeights,
        engine: str = "auto",
        token_budget: int | None = None,
    ) -> None:
        self.weights, self.engine, self.token_budget = weights, engine, token_budget
        self.codec = Codec(weights.tokenizer, weights.stop_tokens)
        self._loaded: Engine | None = None
        self._engines_used: set[str] = set()
        self._usage = Usage()

    @classmethod
    def open(cls, source: LocalModel) -> Self:
        return cls(StoredWeights(source), source.engine, source.token_budget)

    @property
    def identity(self) -> dict[str, str]:
        identity = {"backend": "transformers", **self.weights.identity}
        # The first release rounded the logits too, so its half-precision responses differ.
        halved = identity["dtype"] in ("bfloat16", "float16")
        return identity | {"head": "float32"} if halved else identity

    @cached_property
    def rendering(self) -> str:
        words = self.weights.tokenizer
        markers = words.special_tokens_map, sorted(words.get_added_vocab().items())
        libraries = version("transformers"), version("jinja2")
        return repr((words.chat_template, markers, self.weights.stop_tokens, libraries))

    @property
    def chat_format(self) -> str:
        return repr((self.weights.tokenizer.chat_template, self.weights.tokenizer.eos_token))

    def take_details(self) -> dict[str, str]:
        engines, self._engines_used = self._engines_used, set()
        device = hardware.describe(self.weights.device)
        return {"device": device, "engine": "+".join(sorted(engines)), **self.weights.details}

    def take_usage(self) -> Usage:
        usage, self._usage = self._usage, Usage()
        return usage

    def prompt_tokens(self, requests: Sequence[Request]) -> int:
        packs = self.engine == "auto" and bool(families.longest_packable(self.weights.config))
        count, ordered = TokenCount(), sorted(requests, key=lambda one: self.render(one.prompt))
        for start in range(0, len(ordered), _COUNTED_AT_ONCE):
            some = ordered[start : start + _COUNTED_AT_ONCE]
            if scored := [request for request in some if isinstance(request, ScoreRequest)]:
                groups = self.codec.encode_scored(scored)
                count.add({one.tokens[:-1] for group in groups for one in group}, packs)
            else:
                count.add(self.codec.encode([request.prompt for request in some]), packs)
        return count.total

    def render(self, prompt: Prompt) -> str:
        return self.codec.render(prompt)

    def treatment(self, request: Request) -> str:
        return self.codec.treatment(request)

    def check(self, requests: Sequence[Request], spare: int) -> None:
        self.weights.check()
        if self.codec.chat.channels and any(
            isinstance(request, GenerateRequest) and request.max_tokens < _REASONING_TOKENS
            for request in requests
        ):
            log.warning(
                "This model reasons before every reply, so its answers would be cut off. "
                "Set sampling.max_tokens=1024."
            )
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

    def answer(self, requests: Sequence[Request]) -> Answers:
        if not requests:
            return
        started = time.monotonic()
        engine, before = self._engine(), self._usage
        loading = time.monotonic() - started
        try:
            for index, answer, name in engine.answer(requests):
                self._engines_used.add(name)
                yield index, answer
        finally:  # The caller may stop early.
            self._usage = Usage(
                before.prompt_tokens + engine.prompt_tokens.total,
                before.reply_tokens + engine.reply_tokens,
                before.loading_seconds + loading,
            )

    def release(self) -> None:
        if self._loaded is not None:
            self._loaded = None
            gc.collect()
            hardware.free_cached_memory()

    @property
    def model(self) -> "PreTrainedModel":
        return self._engine().model

    def _engine(self) -> "Engine":
        from bt.backends.local.engine import Engine

        if self._loaded is None:
            self._loaded = Engine(self.weights.load(), self.codec, self.engine, self.token_budget)
        return self._loaded

    def _answer_tokens(self, request: Request) -> int:
        if isinstance(request, GenerateRequest):
            return request.max_tokens
        return max(len(more.encode()) for more in request.continuations)
