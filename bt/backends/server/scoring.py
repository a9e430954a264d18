"""Log-probabilities of given text, from the two kinds of server that can be made to tell them."""

import math
from dataclasses import dataclass
from functools import cached_property

from bt.backends.prefix_tree import scoring_start
from bt.backends.server.connection import Connection
from bt.backends.server.failures import Filtered, Refused
from bt.backends.server.llamacpp import LlamaCpp
from bt.backends.server.vllm import Vllm
from bt.errors import UserError
from bt.schema import Prompt, ScoreRequest

_ENGINES: dict[str, type[LlamaCpp | Vllm]] = {"llamacpp": LlamaCpp, "vllm": Vllm}


class CannotScore(UserError):
    """The server has no way to give the scores that a request needs."""


@dataclass(frozen=True)
class Scorer:
    connection: Connection
    dialect: str

    @property
    def is_offered(self) -> bool:
        return self.dialect in _ENGINES

    def score(self, request: ScoreRequest) -> list[float]:
        if not self.is_offered:
            raise self.cannot_score(request.prompt)
        try:
            context, wholes = self._engine.encode(request)
            rows = self._engine.logprobs(wholes, scoring_start(context, wholes))
            totals = [math.fsum(row) for row in rows]
        except Refused as error:
            if isinstance(error, Filtered) or error.status not in (403, 404, 405, 501):
                raise
            raise self.cannot_score(request.prompt) from error
        except (LookupError, TypeError) as error:
            raise self.cannot_score(request.prompt) from error
        if not all(-9999 < total <= 0 for total in totals):
            raise self.cannot_score(request.prompt)
        return totals

    def cannot_score(self, prompt: Prompt) -> CannotScore:
        source = self.connection.source
        problem = f"{source.url} cannot score given text for {source.id}"
        if isinstance(prompt, str):
            return CannotScore(
                f"{problem}, which the intrinsic run needs (vLLM and llama.cpp can). For a "
                "prompted run add baseline=none, or take the baseline from local weights with "
                "model.base=<hub name or folder>."
            )
        return CannotScore(
            f"{problem}, which this readout needs (vLLM and llama.cpp can). "
            "Use readout=generate, or readout=letter where each answer is one token."
        )

    @cached_property
    def _engine(self) -> LlamaCpp | Vllm:
        return _ENGINES[self.dialect](self.connection)
