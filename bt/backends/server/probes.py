"""The few requests that show, before a run, that a server will answer it truly."""

import math
from collections.abc import Sequence
from dataclasses import replace

from bt.backends.server.asking import Answered, Asker, by_first_token
from bt.backends.server.outages import OutageWatch
from bt.errors import UserError
from bt.schema import GenerateRequest, Message, Reply, Request, ScoreRequest

_TRIED_IF_REFUSED = 5


class Probes:
    def __init__(self, asker: Asker, watch: OutageWatch, url: str) -> None:
        self.asker, self.watch, self.url = asker, watch, url
        self._fitted: list[tuple[str, int, int]] = []
        """The route, characters and further tokens of each request that was found to fit."""
        self._steady: set[str] = set()

    def check(self, requests: Sequence[Request], spare: int) -> None:
        scorer = self.asker.scorer
        for request in requests:
            if _route(request) == "whole" and not scorer.is_offered:
                raise scorer.cannot_score(request.prompt)
        longest_first = sorted(requests, key=_characters, reverse=True)
        route, characters, further = _size(longest_first[0], spare)
        if any(route == r and characters <= c and further <= f for r, c, f in self._fitted):
            return
        spread = longest_first[:: math.ceil(len(requests) / _TRIED_IF_REFUSED)]
        for request in spread:
            answered = self.asker.ask(request)
            if not answered.is_withheld:
                break
        else:
            self.watch.check()
            return
        self._check_fits(request, answered, spare)
        if isinstance(request, ScoreRequest) and route not in self._steady:
            self._check_steady(request, answered, longest_first[-1])
            self._steady.add(route)
        self._fitted.append(_size(request, spare))

    def _check_fits(self, request: Request, answered: Answered, spare: int) -> None:
        """A server that cuts long prompts counts no more tokens when given more text."""
        if isinstance(request.prompt, str) or not (spare or answered.prompt_tokens):
            return
        turns = list(request.prompt)
        at = max(at for at, message in enumerate(turns) if message.role == "user")
        turns[at] = Message("user", turns[at].content + " and so on" * (3 + spare // 3))
        before = answered.prompt_tokens
        after = self.asker.ask(replace(request, prompt=tuple(turns))).prompt_tokens
        if before and after and after - before < 3 + spare // 2:
            raise self.asker.chat.cut()

    def _check_steady(self, request: ScoreRequest, first: Answered, other: Request) -> None:
        """Each of two prompts is scored after itself, and after the other."""
        other_first, other_again, again = map(self.asker.ask, (other, other, request))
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
        if self.asker.scorer.is_offered and not math.isnan(a + b):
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
