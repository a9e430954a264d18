"""The requests that a cell has yet to make, foreseen without making any."""

from collections.abc import Callable, Mapping, Sequence

from bt.plan.cells import Cell
from bt.plan.rendering import rendered
from bt.plan.trials import first_turn, outline
from bt.schema import Answer, Refusal, Reply, Request

Lookup = Callable[[Sequence[bytes]], Mapping[bytes, Answer]]
"""The answers that are already had, of those with these keys."""


def requests_by_turn(cell: Cell, known: Lookup) -> list[dict[bytes, Request]]:
    """Each distinct request by its key. A first reply that is not known yet has a placeholder."""
    prompting, backend = cell.spec.prompting, cell.backend
    keys = cell.keys_of(cell.outlines)
    if not (prompting and prompting.follow_up):
        return [dict(zip(keys, cell.outlines, strict=True))]
    openings = rendered((first_turn(trial, prompting) for trial in cell.trials), backend)
    opening_keys = cell.keys_of(openings)
    replies, seconds = known(opening_keys), {}
    for trial, first, key, request in zip(
        cell.trials, opening_keys, keys, cell.outlines, strict=True
    ):
        reply = replies.get(first)
        if not isinstance(reply, Reply):
            seconds[first + key] = request
        elif not isinstance(reply, Refusal):
            followed = rendered([outline(trial, prompting, reply.text)], backend)
            seconds |= zip(cell.keys_of(followed), followed, strict=True)
    return [dict(zip(opening_keys, openings, strict=True)), seconds]
