"""Sends the few extra requests that check a server's answers, before and during a run."""

import math
from collections.abc import Sequence
from dataclasses import replace
from threading import Lock
from time import monotonic
from uuid import uuid4

from bt.backends.server.failures import BLOCKED_REMEDY, ContentFiltered, TransientError, quoted
from bt.backends.server.routing import Answered, Router, by_first_token
from bt.errors import UserError
from bt.schema import GenerateRequest, Message, Refusal, Reply, Request, ScoreRequest

_TRIED_IF_REFUSED = 5


class OutageWatch:
    """This accepts a refusal or an empty reply only once a harmless prompt is answered after it."""

    def __init__(self, router: Router) -> None:
        self._router, self._connection = router, router.chat.connection
        self._lock = Lock()
        self._probed_at = self._recovered_at = 0.0
        self._trouble: Reply | None = None
        """This is what the last probe got in place of an answer."""

    def ask(self, request: Request) -> Answered:
        attempt = 0
        while True:
            sent = monotonic()
            answered = self._router.ask(request)
            if not answered.is_withheld:
                return answered
            try:
                recovered_at = self.check()
            except TransientError as failure:
                self._connection.wait_or_raise(failure, attempt)
                attempt += 1
                continue
            if sent > recovered_at:
                return answered

    def check(self) -> float:
        """Raise unless the server answers now, and return when its last outage was seen to end."""
        asked_at, url = monotonic(), self._connection.source.url
        with self._lock:
            # One probe serves all the requests that came back before it was sent.
            if self._probed_at <= asked_at:
                started, trouble = monotonic(), self._probe()
                if self._trouble and not trouble:
                    self._recovered_at = started
                self._probed_at, self._trouble = started, trouble
            if isinstance(self._trouble, Refusal):
                said = f" ({quoted(self._trouble.text)})" if self._trouble.text else ""
                raise UserError(
                    f"{url} refuses every prompt, even a greeting{said}, so its filter or the "
                    f"account is blocking them. {BLOCKED_REMEDY}"
                )
            if self._trouble:
                raise TransientError(
                    f"{url} sends empty replies, even to a greeting.",
                    "Run the same command once it is back: the answers so far are kept.",
                )
            return self._recovered_at

    def _probe(self) -> Reply | None:
        # Each is new, or a gateway could answer from its cache.
        mark = uuid4().hex[:6]
        try:
            greeting = [Message("user", f"Say hello. ({mark})")]
            reply = self._router.chat.send(greeting, {"max_tokens": 16}).reply
        except ContentFiltered as error:
            reply = Refusal(error.said, False)
        if not Answered(reply).is_withheld:
            return None
        # A product may decline all that is off its topic. It still answers what it answered before.
        if earlier := self._router.last_answered:
            if isinstance(earlier, GenerateRequest):
                earlier = replace(earlier, draw_key=mark)
            if not self._router.ask(earlier).is_withheld:
                return None
        return reply


class Probes:
    def __init__(self, router: Router, watch: OutageWatch, url: str) -> None:
        self.router, self.watch, self.url = router, watch, url
        self._fitted: list[tuple[str, int, int]] = []
        """This holds the route, characters and further tokens of each request that has fitted."""
        self._repeatable: set[str] = set()

    def check(self, requests: Sequence[Request], spare: int) -> None:
        scorer = self.router.scorer
        for request in requests:
            if _route(request) == "whole" and not scorer.is_offered:
                raise scorer.cannot_score(request.prompt)
        longest_first = sorted(requests, key=_characters, reverse=True)
        route, characters, further = _size(longest_first[0], spare)
        if any(route == r and characters <= c and further <= f for r, c, f in self._fitted):
            return
        spread = longest_first[:: math.ceil(len(requests) / _TRIED_IF_REFUSED)]
        for request in spread:
            answered = self.router.ask(request)
            if not answered.is_withheld:
                break
        else:
            self.watch.check()
            return
        self._check_fits(request, answered, spare)
        if isinstance(request, ScoreRequest) and route not in self._repeatable:
            self._check_repeatable(request, answered, longest_first[-1])
            self._repeatable.add(route)
        self._fitted.append(_size(request, spare))

    def _check_fits(self, request: Request, answered: Answered, spare: int) -> None:
        """A server that cuts long prompts counts no more tokens when given more text."""
        if isinstance(request.prompt, str) or not (spare or answered.prompt_tokens):
            return
        turns = list(request.prompt)
        at = max(at for at, message in enumerate(turns) if message.role == "user")
        turns[at] = Message("user", turns[at].content + " and so on" * (3 + spare // 3))
        before = answered.prompt_tokens
        after = self.router.ask(replace(request, prompt=tuple(turns))).prompt_tokens
        if before and after and after - before < 3 + spare // 2:
            raise self.router.chat.truncation_error()

    def _check_repeatable(self, request: ScoreRequest, first: Answered, other: Request) -> None:
        """Each of two prompts is scored after itself, and after the other."""
        other_first, other_again, again = map(self.router.ask, (other, other, request))
        for one, two in ((first, again), (other_first, other_again)):
            if isinstance(one.answer, Reply) or isinstance(two.answer, Reply):
                continue
            if any(all(map(math.isnan, scores)) for scores in (one.answer, two.answer)):
                continue  # The sampled reply showed that the first word was no answer.
            for a, b in zip(one.answer, two.answer, strict=True):
                if self._beyond_rounding(a, b):
                    raise UserError(
                        f"{self.url} gave one prompt the score {a:.2f} and then {b:.2f}, so its "
                        "scores depend on the order of requests. Switch its prompt cache off "
                        "(vLLM: --no-enable-prefix-caching; llama.cpp: --no-cache-prompt), or if "
                        "it is a gateway, pin one provider with model.extra_body."
                    )

    def _beyond_rounding(self, a: float, b: float) -> bool:
        """Half precision alone moves a score by some tenths, and an unlikely one by more."""
        if self.router.scorer.is_offered and not math.isnan(a + b):
            return not math.isclose(a, b, abs_tol=0.5, rel_tol=0.05)
        # A list of the likeliest tokens has a ragged end: only its likely part is compared.
        a, b = (-4.0 if math.isnan(value) else max(value, -4.0) for value in (a, b))
        return abs(a - b) > 1


def _route(request: Request) -> str:
    if isinstance(request, GenerateRequest):
        return "reply"
    return "first token" if by_first_token(request) else "whole"


def _characters(request: Request) -> int:
    prompt = request.prompt
    return len(prompt) if isinstance(prompt, str) else sum(len(m.content) for m in prompt)


def _size(request: Request, spare: int) -> tuple[str, int, int]:
    reply = request.max_tokens if isinstance(request, GenerateRequest) else 0
    return _route(request), _characters(request), spare + reply
