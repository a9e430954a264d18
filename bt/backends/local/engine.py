"""A loaded model at work: which engine answers a request, and in passes of what size."""

import logging
import math
from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from typing import Any

import torch
from transformers import PreTrainedModel

from bt.backends.local import checks, families, hardware, packed, plain
from bt.backends.local.codec import Codec
from bt.backends.local.drafts import Draft, Writer
from bt.backends.prefix_tree import Scored, TokenCount, Tokens
from bt.errors import UserError
from bt.schema import Answer, Request, ScoreRequest

log = logging.getLogger(__name__)
# Few enough to tokenise while a GPU runs one pass.
_CHARACTERS_AT_ONCE, _REQUESTS_AT_ONCE = 2_000_000, 512
_Option = tuple[int, int]
"""A request's index, and the place of one of its continuations."""


class Engine:
    def __init__(
        self, model: PreTrainedModel, codec: Codec, wanted: str, token_budget: int | None
    ) -> None:
        self.model, self.codec = model, codec
        budget, self.room = hardware.budgets(model)
        self.budget = token_budget or budget
        self.longest_packable = families.longest_packable(model.config)
        self._why_plain: str | None = None
        self.prompt_tokens, self.reply_tokens = TokenCount(), 0
        """Of the latest call of `answer`."""
        self._counted: set[int] = set()
        if wanted != "auto":
            self.longest_packable = 0
        elif not self.longest_packable:
            self._why_plain = f"this kind of {model.config.model_type} model cannot be packed"
        else:
            self.kernel = checks.trusted_kernel(model)
            if fault := checks.packing_fault(model, self.kernel):
                self.longest_packable = 0
            self._why_plain = fault or f"the model rescales past {self.longest_packable} tokens"

    def answer(self, requests: Sequence[Request]) -> Iterator[tuple[int, Answer, str]]:
        """Each request's index and answer, and the name of the engine that gave it."""
        waiting = dict(enumerate(requests))
        self.prompt_tokens, self.reply_tokens, self._counted = TokenCount(), 0, set()
        work = self._score if isinstance(requests[0], ScoreRequest) else self._generate
        while True:
            try:
                # What the packed engine passes over is left for the plain one.
                for name in ("packed", "plain") if self.longest_packable else ("plain",):
                    for index, answer in work(dict(waiting), name == "packed"):
                        del waiting[index]
                        yield index, answer, name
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

    def _score(self, requests: dict[int, Any], packs: bool) -> Iterator[tuple[int, Answer]]:
        longest = self.longest_packable if packs else math.inf

        def encoded(indices: list[int]) -> list[tuple[_Option, Scored]]:
            groups = self.codec.encode_scored([requests[index] for index in indices])
            batch = [
                ((index, place), sequence)
                for index, group in zip(indices, groups, strict=True)
                if max(len(sequence.tokens) for sequence in group) <= longest
                for place, sequence in enumerate(group)
            ]
            inputs = {one.tokens[:-1]: index for (index, _), one in batch}
            self._count(inputs.items(), packs)
            return batch

        batches = map(encoded, self._slices(requests))
        if packs:
            totals = packed.scores(self.model, batches, self.budget, self.kernel)
        else:
            totals = self._plain_scores(batches)
        found: dict[int, dict[int, float]] = defaultdict(dict)
        for (index, place), total in totals:
            if not math.isfinite(total):
                raise UserError(
                    "The model's scores overflowed. Use model.dtype=bfloat16 or float32."
                )
            found[index][place] = total
            if len(found[index]) == len(requests[index].continuations):
                yield index, [total for _, total in sorted(found.pop(index).items())]

    def _generate(self, requests: dict[int, Any], packs: bool) -> Iterator[tuple[int, Answer]]:
        longest = self.longest_packable if packs else math.inf
        stops = self.codec.stop_tokens(self.model.generation_config.eos_token_id)
        most = max((request.max_tokens for request in requests.values()), default=1)
        writer = Writer(self.codec.decode, stops, most)
        index_of: dict[Draft, int] = {}

        def encoded(indices: list[int]) -> list[Draft]:
            prompts = self.codec.encode([requests[index].prompt for index in indices])
            drafts = {
                Draft(prompt, requests[index]): index
                for index, prompt in zip(indices, prompts, strict=True)
                if len(prompt) + requests[index].max_tokens <= longest
            }
            index_of.update(drafts)
            self._count(((draft.prompt, index) for draft, index in drafts.items()), packs)
            return list(drafts)

        batches = map(encoded, self._slices(requests))
        if packs:
            finished = packed.replies(
                self.model, batches, writer, self.budget, self.room, self.kernel
            )
        else:
            finished = self._plain_replies(batches, writer)
        for draft in finished:
            assert draft.reply
            self.reply_tokens += len(draft.tokens)
            yield index_of.pop(draft), draft.reply

    def _count(self, inputs: Iterable[tuple[Tokens, int]], packs: bool) -> None:
        """Each request once, although a lack of memory has it encoded again."""
        new = [(tokens, index) for tokens, index in inputs if index not in self._counted]
        self._counted.update(index for _, index in new)
        self.prompt_tokens.add((tokens for tokens, _ in new), packs)

    def _slices(self, requests: dict[int, Request]) -> Iterator[list[int]]:
        """Sort the requests by text, so that prompts with one prefix stay together."""
        texts = {index: self.codec.render(request.prompt) for index, request in requests.items()}
        indices, size = [], 0
        for index in sorted(texts, key=texts.__getitem__):
            indices.append(index)
            size += len(texts[index])
            if size >= _CHARACTERS_AT_ONCE or len(indices) >= _REQUESTS_AT_ONCE:
                yield indices
                indices, size = [], 0
        if indices:
            yield indices

    def _plain_scores(
        self, batches: Iterable[list[tuple[_Option, Scored]]]
    ) -> Iterator[tuple[_Option, float]]:
        for number, batch in enumerate(batches):
            sequences = [sequence for _, sequence in batch]
            if number == 0:
                self._say_cost(list({sequence.tokens[:-1] for sequence in sequences}))
            for at, total in plain.scores(self.model, sequences, self.budget):
                yield batch[at][0], total

    def _plain_replies(self, batches: Iterable[list[Draft]], writer: Writer) -> Iterator[Draft]:
        for number, drafts in enumerate(batches):
            if number == 0:
                self._say_cost([draft.prompt for draft in drafts])
            yield from plain.replies(self.model, drafts, writer, min(self.room, 4 * self.budget))

    def _say_cost(self, inputs: list[Tokens]) -> None:
        if self._why_plain:
            shared = TokenCount()
            shared.add(inputs, shares_prefixes=True)
            log.warning(
                "Using the plain engine (%s). It shares no prefixes, so it computes about %.1f "
                "times as many tokens for these prompts.",
                self._why_plain,
                sum(map(len, inputs)) / shared.total,
            )
