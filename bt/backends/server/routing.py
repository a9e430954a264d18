"""Answers one request by the best route that a server offers."""

import logging
import math
from functools import cache
from typing import NamedTuple

from bt.backends.server import scoring
from bt.backends.server.chat import (
    Chat,
    Details,
    first_tokens,
    prompt_tokens,
    reasons_first,
    sampling_fields,
)
from bt.backends.server.connection import Connection
from bt.backends.server.failures import ContentFiltered, Rejected, quoted
from bt.schema import Answer, GenerateRequest, Refusal, Reply, Request, ScoreRequest

log = logging.getLogger(__name__)
# Servers apply filters of their own unless told otherwise; hosted APIs refuse these fields.
_FILTERS_OFF: dict[str, dict[str, object]] = {
    "llamacpp": {"top_k": 0, "min_p": 0, "repeat_penalty": 1, "samplers": ["temperature", "top_p"]},
    "vllm": {
        "top_k": -1,
        "min_p": 0,
        "repetition_penalty": 1,
        "presence_penalty": 0,
        "frequency_penalty": 0,
    },
}
# vLLM and llama.cpp give log-probabilities from before sampling. Others may give them from after
# it, and some refuse a low limit. The words after the first token show what it meant.
_RAW = {"max_tokens": 3, "temperature": 0}
_UNSCALED = {"max_tokens": 16, "temperature": 1, "top_p": 1}


class Answered(NamedTuple):
    answer: Answer
    details: Details = frozenset()
    prompt_tokens: int = 0
    """This is 0 when the server does not say."""
    has_no_tokens: bool = False

    @property
    def is_withheld(self) -> bool:
        """Say whether it is a refusal or empty, as all answers are in a block or an outage."""
        if not isinstance(self.answer, Reply):
            return self.has_no_tokens
        is_empty = not (self.answer.text.strip() or self.answer.truncated)
        return is_empty or isinstance(self.answer, Refusal)


def by_first_token(request: Request) -> bool:
    """Say whether each continuation is one word at a reply's start, and so may be one token."""
    return (
        isinstance(request, ScoreRequest)
        and not isinstance(request.prompt, str)
        and request.prompt[-1].role == "user"
        and all(len(more.split()) == 1 for more in request.continuations)
    )


class Router:
    def __init__(self, connection: Connection, dialect: str) -> None:
        self.chat, self.scorer = Chat(connection), scoring.Scorer(connection, dialect)
        self._url, self._dialect = connection.source.url, dialect
        self._completes_scores = self.scorer.is_offered
        self._warn_once = cache(log.warning)
        self.last_answered: Request | None = None

    def ask(self, request: Request) -> Answered:
        try:
            if isinstance(request, GenerateRequest):
                answered = self._generate(request)
            elif by_first_token(request):
                answered = self._first_token(request)
            else:
                answered = self._whole(request)
        except ContentFiltered as error:
            answered = Answered(Refusal(quoted(error.said), False))
        if not answered.is_withheld:
            self.last_answered = request
        return answered

    def _generate(self, request: GenerateRequest) -> Answered:
        assert not isinstance(request.prompt, str)
        settings = {**sampling_fields(request), **_FILTERS_OFF.get(self._dialect, {})}
        reply, completion, details = self.chat.send(request.prompt, settings)
        if reply.truncated and not reply.text.strip():
            self._warn_once(
                f"{self._url} used all {request.max_tokens} tokens before it began a reply, as "
                "reasoning models do, and such replies count as truncated. Raise "
                "sampling.max_tokens and sampling.max_reasoning_tokens to some thousands, or "
                "switch reasoning off with model.extra_body."
            )
        return Answered(reply, details, prompt_tokens(completion))

    def _whole(self, request: ScoreRequest) -> Answered:
        return Answered(self.scorer.score(request), frozenset([("scored_by", "given tokens")]))

    def _first_token(self, request: ScoreRequest) -> Answered:
        """Use the top tokens, or score the given text where they leave doubt and the server can."""
        try:
            listed, text = self._listed(request)
        except scoring.CannotScore:
            if not self._completes_scores:
                raise
            return self._whole(request)
        if isinstance(listed.answer, Reply):
            return listed
        # Scoring the given text would count the article as an answer again.
        if scores := scoring.without_article(listed.answer, request.continuations, text):
            return listed._replace(answer=scores)
        # With most of the probability elsewhere, the template may have opened a thinking block.
        if sum(map(math.exp, listed.answer)) > 0.5:
            return listed
        if self._completes_scores:
            try:
                return self._whole(request)
            except (scoring.CannotScore, Rejected):
                self._completes_scores = False
        return listed

    def _listed(self, request: ScoreRequest) -> tuple[Answered, str]:
        """Return the scores from the list of likeliest first tokens, and the reply's start."""
        assert not isinstance(request.prompt, str)
        settings = _RAW if self.scorer.is_offered else _UNSCALED
        try:
            reply, completion, details = self.chat.send(
                request.prompt, {**settings, "logprobs": True, "top_logprobs": 20}
            )
        except Rejected as error:
            if "logprobs" not in error.said.lower():
                raise
            raise self._unlisted(
                f"refuses to give log-probabilities ({quoted(error.said)})"
            ) from None
        if isinstance(reply, Refusal):
            return Answered(reply, details), ""
        top = first_tokens(completion)
        if reply == ("", False) and not top:
            unscored = [math.nan] * len(request.continuations)
            return Answered(unscored, details, has_no_tokens=True), ""
        if reasons_first(completion) or (reply == ("", True) and not top):
            raise self._unlisted(
                "reasons before it answers, so its first token is no answer",
                ", or switch reasoning off with model.extra_body",
            )
        if top is None or any(value > 1e-3 for value in top.values()):
            raise self._unlisted("gives no log-probabilities")
        if word := scoring.split_answer(top, request.continuations):
            raise self._unlisted(
                f"writes '{word}' as several tokens, and scores only the first",
                ", or answers that are one token each, such as yes and no",
            )
        scores = scoring.answer_scores(top, request.continuations)
        details |= {("scored_by", "top_logprobs")}
        return Answered(scores, details, prompt_tokens(completion)), reply.text

    def _unlisted(self, problem: str, other_remedy: str = "") -> scoring.CannotScore:
        return scoring.CannotScore(f"{self._url} {problem}. Use readout=generate{other_remedy}.")
