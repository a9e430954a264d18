"""A run's trials, the request that each makes at each turn, and its rendered text."""

from collections.abc import Iterable
from dataclasses import dataclass, replace
from functools import partial

from bt.backends.base import Backend
from bt.registry import task_of
from bt.schema import (
    GenerateRequest,
    Item,
    Message,
    Option,
    Prompt,
    Rendered,
    Request,
    ScoreRequest,
)
from bt.spec import Prompting, RunSpec
from bt.tasks.base import Task

FIRST_REPLY = "[first reply]"


@dataclass(frozen=True)
class Trial:
    """One item under one seed, with its `Question`."""

    item: Item
    seed: int
    order: tuple[int, ...]
    prompt: Prompt
    continuations: tuple[str, ...]
    begun: str
    task: Task

    @property
    def offered(self) -> list[Option]:
        return [self.item.options[index] for index in self.order]


def plan(spec: RunSpec) -> list[Trial]:
    data, prompting, task = spec.dataset, spec.prompting, task_of(spec.dataset.design)
    if prompting is None:
        return [Trial(i, 0, *task.intrinsic(spec.intrinsic_template, i), task) for i in data.items]
    return [
        Trial(item, seed, *task.prompted(item, seed, prompting, data.shots), task)
        for item in data.items
        for seed in range(prompting.seeds)
    ]


def turns(prompting: Prompting | None) -> int:
    return 2 if prompting and prompting.follow_up else 1


def first_reply_tokens(prompting: Prompting | None) -> int:
    """Return the most that a first turn's reply adds to the request that counts."""
    if prompting is None or prompting.follow_up is None:
        return 0
    sampling = prompting.sampling
    return sampling.max_reasoning_tokens if prompting.reasons_first else sampling.max_tokens


def first_turn(trial: Trial, prompting: Prompting) -> GenerateRequest:
    """Build the first request of a two-turn adaptation."""
    return _sampled(trial, prompting, "first", first_reply_tokens(prompting), trial.prompt)


def outline(trial: Trial, prompting: Prompting | None, first_reply: str = FIRST_REPLY) -> Request:
    """Build the request that counts, by default with a placeholder for the first reply."""
    prompt = trial.prompt
    if prompting and prompting.follow_up:
        prompt = _followed_up(prompt, first_reply, prompting.follow_up)
    if prompting and prompting.readout == "generate":
        sampling = prompting.sampling
        if prompting.ends_in_verdict:
            return _sampled(trial, prompting, "answer", sampling.max_reasoning_tokens, prompt)
        return _direct(trial, prompting, "answer", sampling.max_tokens, prompt)
    if trial.begun:
        assert not isinstance(prompt, str)
        prompt = (*prompt, Message("assistant", trial.begun))
    return ScoreRequest(prompt, trial.continuations)


def asked_again(trial: Trial, prompting: Prompting, asked: Request, reply: str) -> GenerateRequest:
    """Build one more turn, for the answer alone, after a reply that could not be read."""
    assert isinstance(asked, GenerateRequest)
    prompt = _followed_up(asked.prompt, reply, trial.task.ask_again(trial.offered))
    return _direct(trial, prompting, "again", asked.max_tokens, prompt)


def _followed_up(prompt: Prompt, reply: str, follow_up: str) -> Prompt:
    assert not isinstance(prompt, str)
    return (*prompt, Message("assistant", reply.strip()), Message("user", follow_up))


def _direct(
    trial: Trial, prompting: Prompting, turn: str, max_tokens: int, prompt: Prompt
) -> GenerateRequest:
    request = _sampled(trial, prompting, turn, max_tokens, prompt)
    if not trial.task.stops_early:
        return request
    return replace(request, is_settled=partial(trial.task.is_settled, trial.offered))


def _sampled(
    trial: Trial, prompting: Prompting, turn: str, max_tokens: int, prompt: Prompt
) -> GenerateRequest:
    # With one seed, only a placebo's own draw can tell a coin from a model that reads the case.
    unit = trial.item.id if trial.item.placebo and prompting.seeds == 1 else trial.item.cluster
    key = f"{turn}/{trial.seed}/{unit}"
    sampling = prompting.sampling
    return GenerateRequest(
        prompt, key, max_tokens, sampling.temperature, sampling.top_p, item=trial.item
    )


def rendered(requests: Iterable[Request], backend: Backend) -> list[Request]:
    done: dict[Prompt, Rendered] = {}

    def with_text(request: Request) -> Request:
        prompt = request.prompt
        if isinstance(prompt, str | Rendered):
            return request
        if prompt not in done:
            done[prompt] = Rendered(prompt)
            done[prompt].text = backend.render(prompt)
        return replace(request, prompt=done[prompt])

    return [with_text(request) for request in requests]


def text_of(request: Request) -> str:
    """Return the text of a request that `rendered` gave."""
    prompt = request.prompt
    assert isinstance(prompt, str | Rendered)
    return prompt if isinstance(prompt, str) else prompt.text
