"""Prompts as a backend's model sees them, rendered once and carried along from there."""

from collections.abc import Iterable
from dataclasses import replace

from bt.schema import Backend, Prompt, Rendered, Request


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
    """Of one that `rendered` gave."""
    prompt = request.prompt
    assert isinstance(prompt, str | Rendered)
    return prompt if isinstance(prompt, str) else prompt.text
