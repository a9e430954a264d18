"""Trials to responses, turn by turn."""

import logging
from bisect import bisect_left
from collections.abc import Callable, Sequence
from dataclasses import replace

from bt.answers.asking import answers_from
from bt.errors import TooLong
from bt.plan.rendering import rendered, text_of
from bt.plan.trials import Trial, asked_again, first_turn, outline
from bt.schema import Answer, Backend, Refusal, Reply, Request, Response, Tick
from bt.spec import Prompting

log = logging.getLogger(__name__)
Ask = Callable[[Sequence[Request]], list[Answer]]


def converse(
    trials: Sequence[Trial],
    outlines: Sequence[Request],
    prompting: Prompting | None,
    backend: Backend,
    ask: Ask,
) -> list[Response]:
    """`outlines` are the trials' own, rendered."""
    requests, first = list(outlines), dict[int, Reply]()
    if prompting and prompting.follow_up:
        openings = rendered((first_turn(trial, prompting) for trial in trials), backend)
        first = dict(enumerate(_replies(ask(openings))))
        followed = (outline(trials[at], prompting, reply.text) for at, reply in first.items())
        requests = rendered(followed, backend)
    # A prompt that a server has declined is not put again.
    answers: dict[int, Answer] = {at: r for at, r in first.items() if isinstance(r, Refusal)}
    open_ = [at for at in range(len(trials)) if at not in answers]
    answers |= zip(open_, ask([requests[at] for at in open_]), strict=True)
    responses = [
        _response(trial, requests[at], answers[at], at in first and first[at].truncated)
        for at, trial in enumerate(trials)
    ]
    if prompting and prompting.readout == "generate":
        again = {
            at: asked_again(trials[at], prompting, requests[at], response.reply or "")
            for at, response in enumerate(responses)
            if _is_unreadable(trials[at], response, prompting)
        }
        fitting = _fitting(
            dict(zip(again, rendered(again.values(), backend), strict=True)), backend
        )
        if fitting:
            log.info("  asking again after %d replies that could not be read", len(fitting))
        for at, second in zip(fitting, _replies(ask(list(fitting.values()))), strict=True):
            text = "" if isinstance(second, Refusal) else second.text
            responses[at] = replace(
                responses[at], second_reply=text, second_truncated=second.truncated
            )
    return responses


def respond(
    trials: Sequence[Trial], prompting: Prompting | None, backend: Backend, tick: Tick
) -> list[Response]:
    """Straight from the backend, with no cache."""

    def ask(requests: Sequence[Request]) -> list[Answer]:
        answers = dict(answers_from(backend, requests, len(requests), tick)) if requests else {}
        return [answers[at] for at in range(len(requests))]

    outlines = rendered((outline(trial, prompting) for trial in trials), backend)
    return converse(trials, outlines, prompting, backend, ask)


def _response(trial: Trial, request: Request, answer: Answer, first_cut: bool) -> Response:
    asked = Response(
        trial.item.id, trial.seed, trial.order, text_of(request), first_turn_truncated=first_cut
    )
    if not isinstance(answer, Reply):
        return replace(asked, logprobs=answer)
    refused = isinstance(answer, Refusal)
    return replace(asked, reply=answer.text, truncated=answer.truncated, refused=refused)


def _is_unreadable(trial: Trial, response: Response, prompting: Prompting) -> bool:
    """An empty reply gives a second turn nothing to go on, and a refusal is a result."""
    if response.refused or not (reply := response.reply) or not reply.strip():
        return False
    status, _ = trial.task.read(reply, trial.offered, response.truncated, prompting.ends_in_verdict)
    return status in ("unparsed", "truncated")


def _fitting(requests: dict[int, Request], backend: Backend) -> dict[int, Request]:
    """Those that the backend has room for, found by halving since a check may cost a request."""
    by_length = sorted(requests, key=lambda at: len(text_of(requests[at])))
    causes = []

    def overflows(count: int) -> bool:
        try:
            backend.check([requests[at] for at in by_length[:count]], 0)
        except TooLong as error:
            causes.append(error)
            return True
        return False

    if not requests or not overflows(len(requests)):
        return requests
    count = bisect_left(range(1, len(requests)), True, key=overflows)
    left = len(requests) - count
    log.warning("%d unreadable replies cannot be asked about again. %s", left, causes[0])
    return {at: requests[at] for at in by_length[:count]}


def _replies(answers: Sequence[Answer]) -> list[Reply]:
    replies = [answer for answer in answers if isinstance(answer, Reply)]
    assert len(replies) == len(answers)
    return replies
