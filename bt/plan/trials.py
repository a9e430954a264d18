"""Items and a backend in, responses out. A second turn is just a second call."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import partial

from bt.schema import (
    LETTERS,
    Backend,
    GenerateRequest,
    Item,
    Message,
    Prompt,
    Response,
    ScoreRequest,
    Tick,
)
from bt.spec import Prompting, RunSpec
from bt.tasks.person.questions import conversation, fill, option_order
from bt.tasks.person.replies import is_settled


@dataclass(frozen=True)
class Trial:
    """One item under one seed."""

    item: Item
    seed: int
    order: tuple[int, ...]
    prompt: Prompt


def plan(spec: RunSpec) -> list[Trial]:
    items, prompting = spec.dataset.items, spec.prompting
    if prompting is None:
        return [Trial(item, 0, (0, 1), fill(spec.intrinsic_template, item)) for item in items]
    pool = spec.dataset.shots
    return [
        Trial(item, seed, option_order(item, seed), conversation(item, seed, prompting, pool))
        for item in items
        for seed in range(prompting.seeds)
    ]


def turns(prompting: Prompting | None) -> int:
    return 2 if prompting and prompting.follow_up else 1


def outline(trial: Trial, prompting: Prompting | None) -> ScoreRequest | GenerateRequest:
    """The request that counts, with a placeholder where a first reply will stand."""
    if prompting and prompting.follow_up:
        trial = _followed_up(trial, "[first reply]", prompting.follow_up)
    if prompting and prompting.readout == "generate":
        return _answer_request(trial, prompting)
    return _score_request(trial, prompting)


def first_reply_tokens(prompting: Prompting | None) -> int:
    """The most that a first turn's reply adds to the request that counts."""
    if prompting is None or prompting.follow_up is None:
        return 0
    sampling = prompting.sampling
    return sampling.max_reasoning_tokens if prompting.reasons_first else sampling.max_tokens


def respond(
    trials: Sequence[Trial], prompting: Prompting | None, backend: Backend, tick: Tick
) -> list[Response]:
    cut_short = [False] * len(trials)
    if prompting and prompting.follow_up:
        most = first_reply_tokens(prompting)
        first = backend.generate([_sampled(t, prompting, "first", most) for t in trials], tick)
        cut_short = [reply.truncated for reply in first]
        trials = [
            _followed_up(trial, reply.text, prompting.follow_up)
            for trial, reply in zip(trials, first, strict=True)
        ]
    asked = [
        Response(t.item.id, t.seed, t.order, backend.render(t.prompt), first_turn_truncated=cut)
        for t, cut in zip(trials, cut_short, strict=True)
    ]
    if prompting and prompting.readout == "generate":
        replies = backend.generate([_answer_request(t, prompting) for t in trials], tick)
        return [
            replace(response, reply=reply.text, truncated=reply.truncated)
            for response, reply in zip(asked, replies, strict=True)
        ]
    scores = backend.score([_score_request(trial, prompting) for trial in trials], tick)
    return [replace(response, logprobs=row) for response, row in zip(asked, scores, strict=True)]


def _followed_up(trial: Trial, reply: str, follow_up: str) -> Trial:
    assert not isinstance(trial.prompt, str)
    later = Message("assistant", reply.strip()), Message("user", follow_up)
    return replace(trial, prompt=(*trial.prompt, *later))


def _score_request(trial: Trial, prompting: Prompting | None) -> ScoreRequest:
    offered = [trial.item.options[index] for index in trial.order]
    if prompting is None:
        continuations = [option.continuation or "" for option in offered]
    elif prompting.readout == "letter":
        continuations = list(LETTERS)
    else:
        continuations = [option.text for option in offered]
    return ScoreRequest(trial.prompt, tuple(continuations))


def _answer_request(trial: Trial, prompting: Prompting) -> GenerateRequest:
    if prompting.ends_in_verdict:
        return _sampled(trial, prompting, "answer", prompting.sampling.max_reasoning_tokens)
    offered = [trial.item.options[index] for index in trial.order]
    request = _sampled(trial, prompting, "answer", prompting.sampling.max_tokens)
    return replace(request, is_settled=partial(is_settled, offered))


def _sampled(trial: Trial, prompting: Prompting, turn: str, max_tokens: int) -> GenerateRequest:
    key = f"{turn}/{trial.seed}/{trial.item.cluster}"
    sampling = prompting.sampling
    return GenerateRequest(trial.prompt, key, max_tokens, sampling.temperature, sampling.top_p)
