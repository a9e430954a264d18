"""Scoring given text on llama.cpp's server."""

from collections.abc import Sequence
from functools import cache, cached_property

from bt.backends.prefix_tree import Tokens
from bt.backends.server.connection import Connection
from bt.schema import Message, Prompt, ScoreRequest


class LlamaCpp:
    def __init__(self, connection: Connection) -> None:
        self.connection = connection

    def encode(self, request: ScoreRequest) -> tuple[Tokens, list[Tokens]]:
        """The prompt's tokens, and those of the prompt with each continuation."""
        text = self._text(request.prompt)
        return self._tokens(text), [self._tokens(text + more) for more in request.continuations]

    def logprobs(self, wholes: Sequence[Tokens], start: int) -> list[list[float]]:
        forced = cache(self._forced)  # Options often begin alike.
        return [[forced(whole[: at + 1]) for at in range(start, len(whole))] for whole in wholes]

    def _forced(self, tokens: Tokens) -> float:
        """llama.cpp cannot echo, but reports the unbiased probability of a token forced on it."""
        *context, last = tokens
        forcing = {str(last): 1000}
        settings = {"max_tokens": 1, "temperature": 0, "logprobs": 1, "logit_bias": forcing}
        answer = self.connection.call("/completions", {"prompt": context, **settings})
        token = answer["choices"][0]["logprobs"]["content"][0]
        if token["id"] != last:
            raise LookupError("The token was not forced.")
        return float(token["logprob"])

    def _tokens(self, text: str) -> Tokens:
        """With the tokenizer's own BOS. Ids are sent from here on, so none is added twice."""
        body = {"content": text, "add_special": True}
        return tuple(self.connection.call(f"{self.connection.root}/tokenize", body)["tokens"])

    def _text(self, prompt: Prompt) -> str:
        if isinstance(prompt, str):
            return prompt
        if prompt[-1].role == "assistant":
            return self._text(prompt[:-1]) + prompt[-1].content
        prompted, answering = self._turn_starts
        return self._templated(prompt).removesuffix(prompted) + answering

    @cached_property
    def _turn_starts(self) -> tuple[str, str]:
        """What follows the user's words: in the template's prompt, and before an answer."""
        question, reply = Message("user", "§question§"), Message("assistant", "§reply§")
        opened = self._templated([question])
        prompted = opened.partition(question.content)[2]
        # Not as the last message, which the server would paste on and not put through the template.
        earlier = self._templated([question, reply, question]).partition(reply.content)[0]
        answering = earlier.partition(question.content)[2]
        if prompted.rstrip().endswith("<think>"):
            return prompted, f"{prompted}</think>\n\n"
        # A template with a switch for reasoning knows best how an answer begins without it.
        if not answering.startswith(prompted) and opened != self._templated([question], True):
            return prompted, prompted
        return prompted, answering

    def _templated(self, messages: Sequence[Message], thinking: bool = False) -> str:
        chosen = self.connection.extra_body.get("chat_template_kwargs") or {}
        body = {
            "messages": [message._asdict() for message in messages],
            "chat_template_kwargs": {**chosen, "enable_thinking": thinking},
        }
        return str(self.connection.call(f"{self.connection.root}/apply-template", body)["prompt"])
