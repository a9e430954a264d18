"""Prompts to text and tokens, the same way for every engine."""

import re
from collections.abc import Sequence
from datetime import datetime
from functools import cached_property

from jinja2 import TemplateError
from transformers import PreTrainedTokenizerBase

from bt.backends.local.sampling import Scored
from bt.backends.prefix_tree import Tokens, scoring_start, shared_length
from bt.errors import UserError, first_line
from bt.schema import Message, Prompt, Rendered, Request, ScoreRequest

# For templates that print the date: the same run must give the same prompt tomorrow.
FIXED_DATE = datetime(2024, 7, 26)
_TAIL_CHARACTERS = 48
_END_OF_TURN = ("<|eot_id|>", "<|im_end|>", "<end_of_turn>", "<|end|>")


class Codec:
    def __init__(self, tokenizer: PreTrainedTokenizerBase) -> None:
        self.tokenizer = tokenizer
        self._joins: dict[tuple[str, str], tuple[Tokens, Tokens]] = {}

    def render(self, prompt: Prompt) -> str:
        if isinstance(prompt, str):
            return prompt
        if isinstance(prompt, Rendered):
            return prompt.text
        if prompt[-1].role == "assistant":
            opened = self.render(prompt[:-1])
            return opened + self._gap(opened) + prompt[-1].content
        if prompt[0].role == "system" and not self._keeps_system_turn:
            system, user, *rest = prompt
            prompt = (Message("user", f"{system.content}\n\n{user.content}"), *rest)
        if not self.tokenizer.chat_template:
            turns = [f"{role.title()}: {content}" for role, content in prompt]
            return "\n\n".join([*turns, "Assistant:"])
        try:
            text = self._apply_template(prompt)
        except TemplateError as error:
            raise UserError(
                f"The model's chat template refused the conversation ({first_line(error)}). "
                "Try adaptation=zero, or a copy of the model with another template."
            ) from error
        # Options must not be scored inside a thinking block that the template has opened.
        return f"{text}</think>\n\n" if text.rstrip().endswith("<think>") else text

    def encode(self, prompts: Sequence[Prompt]) -> list[Tokens]:
        """With a BOS token from the chat template or from the tokenizer, never from both."""
        distinct = list(dict.fromkeys(prompts))
        tokens: dict[Prompt, Tokens] = {}
        for start in range(0, len(distinct), 64):
            batch = distinct[start : start + 64]
            for prompt, ids in zip(batch, self._ids(*map(self.render, batch)), strict=True):
                templated = not isinstance(prompt, str) and self.tokenizer.chat_template
                tokens[prompt] = ids if templated else self._opening + ids
        return [tokens[prompt] for prompt in prompts]

    def encode_scored(self, requests: Sequence[ScoreRequest]) -> list[list[Scored]]:
        """Each continuation tokenised together with its prompt, since a token may span the join."""
        distinct = list(dict.fromkeys(requests))
        encoded = {}
        for request, context in zip(
            distinct, self.encode([r.prompt for r in distinct]), strict=True
        ):
            text = self.render(request.prompt)
            starts_reply = not isinstance(request.prompt, str) and request.prompt[-1].role == "user"
            gap = self._gap(text) if starts_reply else ""
            wholes = [self._joined(text, context, gap + more) for more in request.continuations]
            start = scoring_start(context, wholes)
            encoded[request] = [Scored(whole, len(whole) - start) for whole in wholes]
        return [encoded[request] for request in requests]

    def decode(self, tokens: list[int]) -> str:
        return str(self.tokenizer.decode(tokens, clean_up_tokenization_spaces=False))

    def stop_tokens(self, configured: int | list[int] | None) -> frozenset[int]:
        """`configured` is the checkpoint's own, from its generation config."""
        added = self.tokenizer.get_added_vocab()
        stops = [
            self.tokenizer.eos_token_id,
            *(configured if isinstance(configured, list) else [configured]),
            *(added.get(token) for token in _END_OF_TURN),
        ]
        return frozenset(token for token in stops if token is not None)

    def treatment(self, request: Request) -> str:
        return ""

    def _gap(self, opened: str) -> str:
        """ "Assistant:" is followed by a space; a template's own newline is not."""
        ends_clean = opened.endswith((" ", *self.tokenizer.all_special_tokens))
        return " " if opened[-1].isprintable() and not ends_clean else ""

    def _joined(self, text: str, context: Tokens, continuation: str) -> Tokens:
        # Only the end of a long prompt can be affected, so only that is tokenised again.
        key = text[-_TAIL_CHARACTERS:], continuation
        if key not in self._joins:
            alone, together = self._ids(key[0], key[0] + continuation)
            anchor = max(shared_length(alone, together) - 3, 0)
            self._joins[key] = alone[anchor:], together[anchor:]
        old, new = self._joins[key]
        if context[-len(old) :] == old:
            return context[: -len(old)] + new
        alone, together = self._ids(text, text + continuation)
        return context[: len(context) - len(alone)] + together

    def _ids(self, *texts: str) -> list[Tokens]:
        encoded = self.tokenizer(list(texts), add_special_tokens=False, verbose=False)
        return [tuple(ids) for ids in encoded["input_ids"]]

    def _apply_template(self, messages: Sequence[Message]) -> str:
        text = self.tokenizer.apply_chat_template(
            [message._asdict() for message in messages],
            tokenize=False,
            add_generation_prompt=True,
            enable_thinking=False,
            chat_template=self._template,
        )
        return str(text)

    @cached_property
    def _template(self) -> str:
        def fixed(call: re.Match[str]) -> str:
            return repr(FIXED_DATE.strftime(call["format"]))

        today = r"""strftime_now\(\s*(["'])(?P<format>.*?)\1\s*\)"""
        return re.sub(today, fixed, self.tokenizer.get_chat_template())

    @cached_property
    def _opening(self) -> Tokens:
        """The tokenizer's own BOS, if it adds one. An EOS that it would add is left out."""
        first = self.tokenizer("a")["input_ids"][0]
        return (first,) if first == self.tokenizer.bos_token_id else ()

    @cached_property
    def _keeps_system_turn(self) -> bool:
        if not self.tokenizer.chat_template:
            return False
        try:
            text = self._apply_template([Message("system", "§system§"), Message("user", "Hello")])
        except TemplateError:
            return False
        return text.count("§system§") == 1
