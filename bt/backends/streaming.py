"""`score` and `generate`, for a backend that streams its answers."""

from collections.abc import Sequence
from typing import Any

from bt.schema import Request, Streaming, Tick


def in_order(backend: Streaming, requests: Sequence[Request], tick: Tick) -> list[Any]:
    answers = {}
    for index, answer in backend.answer(requests):
        answers[index] = answer
        tick(1)
    return [answers[index] for index in range(len(requests))]
