"""Prompts to text and tokens, the same way for every engine."""

from collections.abc import Sequence
from functools import cached_property
from typing import TYPE_CHECKING

from bt.backends.local.chat import FIXED_DATE as FIXED_DATE
from bt.backends.local.chat import ChatTemplate
from bt.backends.local.words import Words
from bt.backends.prefix_tree import Scored, Tokens, scoring_start, shared_length
from bt.schema import GenerateRequest, Message, Prompt, Rendered, Request, ScoreRequest

if TYPE_CHECKING:
    from transformers import PreTrainedTokenizerBase

_TAIL_CHARACTERS = 48
_END_OF_TURN = ("<|eot_id|>", "<|im_end|>", "<end_of_turn>", "<|end|>")


class Codec:
    def __init__(self, tokenizer: "PreTrainedTokenizerBase", stops: Sequence[int] = ()) -> None:
        """`stops` are those of the checkpoint's generation config, for `treatment` to know."""
        self.tokenizer, self.chat = tokenizer, ChatTemplate(tokenizer)
        self._stops, self._words = stops, Words(tokenizer)
        self._joins: dict[tuple[str, str], tuple[Tokens, Tokens]] = {}

    def render(self, prompt: Prompt) -> str:
        if isinstance(prompt, str):
            return prompt
        return prompt.text if isinstance(prompt, Rendered) else self.chat.render(prompt)

    def encode(self, prompts: Sequence[Prompt]) -> list[Tokens]:
        """With a BOS token from the chat template or from the tokenizer, never from both."""
        distinct = list(dict.fromkeys(prompts))
        encoded = self._words.encode([self.render(prompt) for prompt in distinct])
        has_template = bool(self.tokenizer.chat_template)
        tokens = {
            prompt: ids if has_template and not isinstance(prompt, str) else self._opening + ids
            for prompt, ids in zip(distinct, encoded, strict=True)
        }
        return [tokens[prompt] for prompt in prompts]

    def encode_scored(self, requests: Sequence[ScoreRequest]) -> list[list[Scored]]:
        """Each continuation tokenised together with its prompt, since a token may span the join."""
        distinct = list(dict.fromkeys(requests))
        texts = [self.render(request.prompt) for request in distinct]
        endings = [
            [self._gap(request.prompt) + more for more in request.continuations]
            for request in distinct
        ]
        self._learn_joins(texts, endings)
        contexts, encoded = self.encode([request.prompt for request in distinct]), {}
        for request, text, context, own in zip(distinct, texts, contexts, endings, strict=True):
            wholes = [self._joined(text, context, ending) for ending in own]
            start = scoring_start(context, wholes)
            encoded[request] = [Scored(whole, len(whole) - start) for whole in wholes]
        return [encoded[request] for request in requests]

    def decode(self, replies: list[list[int]]) -> list[str]:
        """Markers are kept, since they tell reasoning from the answer."""
        distinct = list(dict.fromkeys(map(tuple, replies)))
        texts = self.tokenizer.decode([*map(list, distinct)], clean_up_tokenization_spaces=False)
        return list(map(dict(zip(distinct, texts, strict=True)).__getitem__, map(tuple, replies)))

    def stop_tokens(self, configured: int | list[int] | None) -> frozenset[int]:
        """`configured` is the checkpoint's own, from its generation config."""
        given = configured if isinstance(configured, list) else [configured]
        added, (_, before_answer) = self.tokenizer.get_added_vocab(), self.chat.reasoning
        # "<|end|>" ends Phi-3's turn, but only the reasoning of gpt-oss.
        midway = {added.get(marker) for marker in _END_OF_TURN if marker in before_answer}
        ends = [token for token in added if self.chat.turn_end.startswith(token)]
        own = {added[max(ends, key=len)]} if ends else set()
        return frozenset((self._usual_stops(given) - midway) | own)

    def treatment(self, request: Request) -> str:
        """Names how the response differs from the first release's to the same rendered prompt."""
        if isinstance(request, GenerateRequest):
            return "turn-end" if self._stops_differ else ""
        return "turn-start" if _awaits_reply(request.prompt) and self._start_differs else ""

    @cached_property
    def _stops_differ(self) -> bool:
        return self.stop_tokens(list(self._stops)) != self._usual_stops(self._stops)

    @cached_property
    def _start_differs(self) -> bool:
        """The first release guessed at a space, from the prompt's last character."""
        opened = self.render((Message("user", "Answer:"),))
        ends_clean = opened.endswith((" ", *self.tokenizer.all_special_tokens))
        return self.chat.reply_start != (" " if opened[-1].isprintable() and not ends_clean else "")

    def _usual_stops(self, configured: Sequence[int | None]) -> set[int]:
        added = self.tokenizer.get_added_vocab()
        stops = [self.tokenizer.eos_token_id, *configured, *map(added.get, _END_OF_TURN)]
        return {token for token in stops if token is not None}

    def _gap(self, prompt: Prompt) -> str:
        return self.chat.reply_start if _awaits_reply(prompt) else ""

    def _learn_joins(self, texts: Sequence[str], endings: Sequence[Sequence[str]]) -> None:
        """Only the end of a long prompt can be affected, so only that is tokenised again."""
        tails = (text[-_TAIL_CHARACTERS:] for text in texts)
        joins = {(tail, one) for tail, own in zip(tails, endings, strict=True) for one in own}
        new = [join for join in joins if join not in self._joins]
        encoded = self._words.encode([text for tail, more in new for text in (tail, tail + more)])
        for join, alone, together in zip(new, encoded[::2], encoded[1::2], strict=True):
            anchor = max(shared_length(alone, together) - 3, 0)
            self._joins[join] = alone[anchor:], together[anchor:]

    def _joined(self, text: str, context: Tokens, continuation: str) -> Tokens:
        old, new = self._joins[text[-_TAIL_CHARACTERS:], continuation]
        if context[-len(old) :] == old:
            return context[: -len(old)] + new
        alone, together = self._words.whole([text, text + continuation])
        return context[: len(context) - len(alone)] + together

    @cached_property
    def _opening(self) -> Tokens:
        """The tokenizer's own BOS, if it adds one. An EOS that it would add is left out."""
        first = self.tokenizer("a")["input_ids"][0]
        return (first,) if first == self.tokenizer.bos_token_id else ()


def _awaits_reply(prompt: Prompt) -> bool:
    return not isinstance(prompt, str) and prompt[-1].role != "assistant"
