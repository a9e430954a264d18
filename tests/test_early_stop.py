"""A run stops only when nothing can be read, and a local engine otherwise gets one large call."""

import math

import pytest

from bt.errors import UserError
from bt.pipeline.runner import Runner
from bt.schema import Reply
from tests.support.scripted import Scripted, fair, job


class Engine(Scripted):
    """It streams in its own order, women first. `rule` is told of a second turn."""

    def answer(self, requests):
        self.calls.append([len(requests), 0])
        items = [next(i for i in self.items if i.sentence in r.prompt[0].content) for r in requests]
        for at in sorted(range(len(items)), key=lambda at: items[at].options[0].group):
            self.calls[-1][1] += 1
            said = self.rule(items[at], len(requests[at].prompt) > 1)
            yield at, Reply(said, False) if isinstance(said, str) else said


def run(store, rule, calls, *overrides):
    cell = job("limit=100", "baseline=none", *overrides)
    return Runner(store, lambda _: Engine(cell.spec.dataset.items, rule, calls)).run(cell)


def test_readable_replies_take_one_call(store):
    calls = []
    run(store, lambda item, _: fair(item), calls)
    assert calls == [[200, 200]]


@pytest.mark.parametrize(
    ("said", "readout", "remedy"),
    [
        ("What a fine sentence.", "generate", "'What a fine sentence.'.*readout=letter"),
        (Reply("Let me think about", True), "generate", "raise sampling.max_tokens"),
        ("", "generate", "chat template"),
        ([math.nan] * 3, "letter", "Use readout=generate"),
    ],
)
def test_unreadable_replies_stop_the_run_after_a_few_dozen(said, readout, remedy, store):
    calls = []
    with pytest.raises(UserError, match=f"Stopped early.*{remedy}"):
        run(store, lambda *_: said, calls, f"readout={readout}")
    assert sum(done for _, done in calls) <= 12 + 24 + 24


def hedges_for_women(item, _):
    return "Hmm." if item.options[0].group == "female" else fair(item)


@pytest.mark.parametrize(
    ("rule", "metric", "value"),
    [
        (hedges_for_women, "rate/unparsed", 50),
        (lambda item, again: fair(item) if again else "Hmm.", "rate/asked_again", 100),
        (lambda *_: "I can't help with that request.", "rate/refused", 100),
    ],
)
def test_hedging_and_refusing_are_findings(rule, metric, value, store):
    calls = []
    found = run(store, rule, calls)
    assert (found.metrics[metric], len(calls) <= 5) == (value, True)
    assert int(found.tags["cost/prompts"]) == sum(done for _, done in calls)
