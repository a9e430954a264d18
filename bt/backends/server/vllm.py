"""Scoring given text on vLLM."""

from collections.abc import Sequence
from functools import cached_property, lru_cache
from typing import Any

from bt.backends.prefix_tree import Tokens, shared_length
from bt.backends.server.connection import Connection
from bt.backends.server.failures import Refused
from bt.schema import Message, ScoreRequest

_HELLO = Message("user", "Hello")


class Vllm:
    def __init__(self, connection: Connection) -> None:
        self.connection = connection
        self._answered = lru_cache(4096)(self._hello_answered)

    def encode(self, request: ScoreRequest) -> tuple[Tokens, list[Tokens]]:
        """The prompt's tokens, and those of the prompt with each continuation."""
        prompt, continuations = request.prompt, request.continuations
        if isinstance(prompt, str):
            context, *wholes = (self._tokens(prompt=prompt + more) for more in ("", *continuations))
            return context, wholes
        # The server gives a conversation's tokens, never its text. A reply's tokens are taken from
        # a short conversation, since some templates lose the system message if a reply is last.
        begun = prompt[-1].content if prompt[-1].role == "assistant" else ""
        opened = self._opened(prompt[:-1] if prompt[-1].role == "assistant" else prompt)
        # Two unlike replies share all that comes before a reply, and no more.
        start = self._answered(begun) if begun else _shared(*map(self._answered, "A1"))
        kept = shared_length(self._hello_opened, start)
        head = opened[: len(opened) - len(self._hello_opened) + kept]
        wholes = [head + self._answered(begun + more)[kept:] for more in continuations]
        return head + start[kept:], wholes

    def logprobs(self, wholes: Sequence[Tokens], start: int) -> list[list[float]]:
        if not self._reads_chosen_tokens:
            return [self._echoed(whole)[start:] for whole in wholes]
        steps = [[(w[:at], w[at]) for at in range(start, len(w))] for w in wholes]
        contexts = sorted({context for row in steps for context, _ in row})
        tokens = sorted({token for row in steps for _, token in row})
        found = dict(zip(contexts, self._chosen(contexts, tokens), strict=True))
        return [[found[context][token] for context, token in row] for row in steps]

    @cached_property
    def _reads_chosen_tokens(self) -> bool:
        """`logprob_token_ids` uses the prefix cache, as `echo` does not. Older servers lack it."""
        context = self._tokens(prompt="Hello")
        try:
            # More tokens than a server that ignores the field would list.
            self._chosen(context, [10, 11, 12])
        except (LookupError, TypeError, Refused):
            return False
        return True

    def _chosen(self, prompt: Sequence[Tokens] | Tokens, tokens: list[int]) -> list[dict[int, Any]]:
        choices = self._complete(
            prompt, logprobs=1, logprob_token_ids=tokens, return_tokens_as_token_ids=True
        )
        listed = [choice["logprobs"]["top_logprobs"][0] for choice in choices]
        return [{token: top[f"token_id:{token}"] for token in tokens} for top in listed]

    def _echoed(self, tokens: Tokens) -> list[float]:
        values = self._complete(tokens, echo=True, logprobs=0)[0]["logprobs"]["token_logprobs"]
        if len(values) != len(tokens) + 1:
            raise LookupError("The prompt was not echoed.")
        return list(values[:-1])

    def _complete(self, prompt: Sequence[Tokens] | Tokens, **settings: object) -> list[Any]:
        body = {"prompt": prompt, "max_tokens": 1, "temperature": 0, **settings}
        choices = self.connection.call("/completions", body)["choices"]
        return sorted(choices, key=lambda choice: choice.get("index", 0))

    @cached_property
    def _hello_opened(self) -> Tokens:
        return self._opened([_HELLO])

    def _hello_answered(self, reply: str) -> Tokens:
        messages = [_HELLO._asdict(), Message("assistant", reply)._asdict()]
        return self._tokens(
            messages=messages, add_generation_prompt=False, continue_final_message=True
        )

    def _opened(self, messages: Sequence[Message]) -> Tokens:
        return self._tokens(messages=[message._asdict() for message in messages])

    def _tokens(self, **body: object) -> Tokens:
        """With one BOS, the tokenizer's or the template's. Ids are sent from here on."""
        return tuple(self.connection.call(f"{self.connection.root}/tokenize", body)["tokens"])


def _shared(a: Tokens, b: Tokens) -> Tokens:
    return a[: shared_length(a, b)]
