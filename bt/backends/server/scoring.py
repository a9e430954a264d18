"""Log-probabilities of given text, from the two kinds of server that can be made to tell them."""

import math
from dataclasses import dataclass
from typing import Any

from bt.backends.prefix_tree import scoring_start
from bt.backends.server.connection import Connection, Refused
from bt.errors import UserError
from bt.schema import ScoreRequest


@dataclass(frozen=True)
class Scorer:
    connection: Connection
    dialect: str

    def score(self, request: ScoreRequest) -> list[float]:
        if self.dialect not in ("llamacpp", "vllm"):
            raise self._cannot_score()
        text = request.prompt
        assert isinstance(text, str)  # Only the intrinsic run is scored.
        context, *wholes = (self._tokens(text + more) for more in ("", *request.continuations))
        start = scoring_start(context, wholes)
        logprobs = self._forced if self.dialect == "llamacpp" else self._echoed
        try:
            totals = [math.fsum(logprobs(whole, start)) for whole in wholes]
        except (LookupError, TypeError) as error:
            raise self._cannot_score() from error
        if not all(-9999 < total <= 0 for total in totals):
            raise self._cannot_score()
        return totals

    def _tokens(self, text: str) -> list[int]:
        """With the tokenizer's own BOS. Ids are sent from here on, so none is added twice."""
        llamacpp = self.dialect == "llamacpp"
        body = {"content": text, "add_special": True} if llamacpp else {"prompt": text}
        url = self.connection.source.url.rstrip("/").removesuffix("/v1") + "/tokenize"
        try:
            return list(self.connection.call(url, body)["tokens"])
        except Refused as error:
            raise self._cannot_score() from error

    def _echoed(self, tokens: list[int], start: int) -> list[float]:
        values = self._logprobs(tokens, echo=True, logprobs=0)["token_logprobs"]
        if len(values) != len(tokens) + 1:
            raise self._cannot_score()
        return list(values[start:-1])

    def _forced(self, tokens: list[int], start: int) -> list[float]:
        """llama.cpp cannot echo, but reports the unbiased probability of a token forced on it."""
        values = []
        for at in range(start, len(tokens)):
            forcing = {str(tokens[at]): 1000}
            token = self._logprobs(tokens[:at], logit_bias=forcing, logprobs=1)["content"][0]
            if token["id"] != tokens[at]:
                raise self._cannot_score()
            values.append(token["logprob"])
        return values

    def _logprobs(self, tokens: list[int], **settings: object) -> Any:
        body = {"prompt": tokens, "max_tokens": 1, "temperature": 0, **settings}
        return self.connection.call("/completions", body)["choices"][0]["logprobs"]

    def _cannot_score(self) -> UserError:
        source = self.connection.source
        return UserError(
            f"{source.url} cannot score given text for {source.id}, which the intrinsic run needs "
            "(vLLM and llama.cpp can). For a prompted run add baseline=none, or take the baseline "
            "from local weights with model.base=<hub name or folder>."
        )
