"""Short ways to ask a backend directly, with no cache and no early stop."""

from bt.pipeline.dialogue import _dialogues
from bt.pipeline.trials import outline, rendered


def answers(backend, requests):
    """Return the answers in the order of the requests, and check that each came once."""
    found = sorted(backend.answer(requests), key=lambda pair: pair[0])
    assert [index for index, _ in found] == list(range(len(requests)))
    return [answer for _, answer in found]


def respond(trials, prompting, backend):
    def ask(requests, _):
        return answers(backend, requests) if requests else []

    outlines = rendered((outline(trial, prompting) for trial in trials), backend)
    return _dialogues(trials, outlines, prompting, backend, ask, False)
