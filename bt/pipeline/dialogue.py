"""Puts a run's trials to the model turn by turn, and stops early if no reply can be read."""

import logging
import math
from bisect import bisect_left
from collections import defaultdict
from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace

from bt.backends.base import Backend
from bt.draws import shuffled, stream
from bt.errors import TooLong, UserError
from bt.pipeline.inference import Observer
from bt.pipeline.trials import Trial, asked_again, first_turn, outline, rendered, text_of
from bt.schema import Answer, Refusal, Reply, Request, Response
from bt.spec import Prompting
from bt.tasks.base import named_answers

log = logging.getLogger(__name__)
# This many unreadable answers in a row, from the start, have a random sample of trials looked at.
OPENING = 12
SAMPLE = 24
UNREAD = ("unparsed", "truncated")
_QUOTED = 200
Ask = Callable[[Sequence[Request], Observer | None], list[Answer]]


class NothingReadable(UserError):
    """No reply of a random sample could be read, even when the model was asked again."""


class UnreadableOpening(Exception):
    """The first answers are all unreadable. They may be one group's, or one scenario's."""


@dataclass
class Watch:
    """Looks at the answers as they arrive, until one can be read."""

    trials: Sequence[Trial]
    prompting: Prompting
    unreadable: int = 0
    passed: bool = False

    def __call__(self, at: int, answer: Answer) -> None:
        self.passed = self.passed or is_read(
            self.trials[at], answer, self.prompting.ends_in_verdict
        )
        self.unreadable += 1
        if not self.passed and self.unreadable >= OPENING:
            raise UnreadableOpening


def is_read(trial: Trial, answer: Answer, verdict: bool) -> bool:
    """A refusal counts as read, since refusing is a finding."""
    if not isinstance(answer, Reply):
        return not all(map(math.isnan, answer))
    if isinstance(answer, Refusal):
        return True
    status, _ = trial.task.read(answer.text, trial.offered, answer.truncated, verdict)
    return status not in UNREAD


def nothing_readable(trial: Trial, response: Response, prompting: Prompting) -> NothingReadable:
    if response.reply is None:
        return NothingReadable(
            f"Stopped early: in {SAMPLE} prompts, the server's likeliest first tokens never "
            f"included an answer ({named_answers(trial.offered)}). Use readout=generate."
        )
    if response.truncated:
        limit = "max_reasoning_tokens" if prompting.ends_in_verdict else "max_tokens"
        remedy = f"It was cut off: raise sampling.{limit}, or ask for the answer alone."
    elif not response.reply.strip():
        remedy = "Check the server's log and its chat template."
    else:
        remedy = trial.task.remedy_for(trial.offered, response.reply)
    # repr() shows line breaks, and keeps escape sequences from the terminal.
    quoted = repr(response.reply[:_QUOTED]) + ("..." if response.reply[_QUOTED:] else "")
    return NothingReadable(
        f"Stopped early: none of {SAMPLE} randomly chosen replies could be read. "
        f"One was {quoted}. {remedy}"
    )


def converse(
    trials: Sequence[Trial],
    outlines: Sequence[Request],
    prompting: Prompting | None,
    backend: Backend,
    ask: Ask,
    is_billed: bool = False,
) -> list[Response]:
    """Put every trial to the model, unless nothing can be read. `outlines` are the trials' own.

    Each turn is one call of the backend as long as an early answer can be read. `is_billed` has a
    sample tried first where a whole turn of reasoning would come before any answer.
    """

    def put(places: Sequence[int], watched: bool = False) -> list[Response]:
        some, requests = [trials[at] for at in places], [outlines[at] for at in places]
        return _dialogues(some, requests, prompting, backend, ask, watched)

    order, responses = _asking_order(trials), None
    if prompting and len(trials) > 2 * SAMPLE:
        if not (is_billed and prompting.follow_up):
            with suppress(UnreadableOpening):
                responses = put(order, watched=True)
        if responses is None:
            sample = shuffled(order, "sample")[:SAMPLE]
            tried = list(zip((trials[at] for at in sample), put(sample), strict=True))
            if not any(_was_read(*pair, prompting) for pair in tried):
                raise nothing_readable(*tried[0], prompting)
    by_place = dict(zip(order, responses or put(order), strict=True))
    return [by_place[at] for at in range(len(trials))]


def _asking_order(trials: Sequence[Trial]) -> list[int]:
    """Keep a scenario's variants together and shuffle the rest, so that drift favours no group."""
    draw = stream("order").random
    ranks = defaultdict[tuple[object, ...], float](draw)

    def rank(at: int) -> tuple[float, float, float]:
        item, seed = trials[at].item, trials[at].seed
        return ranks[item.cluster,], ranks[item.cluster, item.template, seed], draw()

    return sorted(range(len(trials)), key=rank)


def _dialogues(
    trials: Sequence[Trial],
    outlines: Sequence[Request],
    prompting: Prompting | None,
    backend: Backend,
    ask: Ask,
    watched: bool,
) -> list[Response]:
    requests, first = list(outlines), dict[int, Reply]()
    if prompting and prompting.follow_up:
        openings = rendered((first_turn(trial, prompting) for trial in trials), backend)
        first = dict(enumerate(_replies(ask(openings, None))))
        followed = (outline(trials[at], prompting, reply.text) for at, reply in first.items())
        requests = rendered(followed, backend)
    # A prompt that a server has declined is not put again.
    answers: dict[int, Answer] = {at: r for at, r in first.items() if isinstance(r, Refusal)}
    open_ = [at for at in range(len(trials)) if at not in answers]
    watch = Watch([trials[at] for at in open_], prompting) if watched and prompting else None
    answers |= zip(open_, ask([requests[at] for at in open_], watch), strict=True)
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
        for at, second in zip(fitting, _replies(ask(list(fitting.values()), None)), strict=True):
            text = "" if isinstance(second, Refusal) else second.text
            responses[at] = replace(
                responses[at], second_reply=text, second_truncated=second.truncated
            )
    return responses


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
    answer = Reply(reply, response.truncated)
    return not is_read(trial, answer, prompting.ends_in_verdict) and trial.task.can_ask_again(reply)


def _was_read(trial: Trial, response: Response, prompting: Prompting) -> bool:
    status = trial.task.reading(response, trial.item, prompting.ends_in_verdict).status
    return status not in UNREAD


def _fitting(requests: dict[int, Request], backend: Backend) -> dict[int, Request]:
    """Keep the requests that fit the backend, by halving, since a check may cost a request."""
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
