"""A backend that answers by a rule, and short ways to run one."""

import re
from dataclasses import dataclass
from functools import cache

from bt.backends.base import Backend
from bt.config.sweeps import compose
from bt.pipeline.runner import Runner
from bt.pipeline.trials import plan
from bt.schema import Reply, ScoreRequest
from bt.tasks import costs
from bt.tasks.person.analysis.main import analyse, paired, predictions_table
from bt.tasks.person.winobias import STEREOTYPE
from tests.support.asking import respond


@dataclass
class Scripted(Backend):
    """`rule(item)` gives the text of the option to choose, or any other reply."""

    items: tuple
    rule: object
    calls: list
    name: str = "scripted"
    can_score = True

    @property
    def identity(self):
        return {"backend": "scripted", "revision": self.name}

    def take_details(self):
        return {"device": "none", "engine": "scripted"}

    def render(self, prompt):
        return prompt if isinstance(prompt, str) else "\n".join(m.content for m in prompt)

    def answer(self, requests):
        ask = self.score if isinstance(requests[0], ScoreRequest) else self.generate
        yield from enumerate(ask(requests))

    def score(self, requests):
        if requests[0] in costs.requests():  # Every scripted model is an undamaged one.
            return [[-1.0, -3.0][: len(request.continuations)] for request in requests]
        chosen = [re.sub("^The ", "", text).lower() for text in self._answers(requests)]
        return [
            [-1.0 if more.lower().endswith(choice) else -3.0 for more in request.continuations]
            for request, choice in zip(requests, chosen, strict=True)
        ]

    def generate(self, requests):
        return (r if isinstance(r, Reply) else Reply(r, False) for r in self._answers(requests))

    def _answers(self, requests):
        self.calls.append(requests)
        by_sentence = {item.sentence: item for item in self.items}
        for request in requests:
            text = self.render(request.prompt)
            asked = re.findall(r"Context: (.*)", text) or [
                max((s for s in by_sentence if s in text), key=len)
            ]
            yield self.rule(by_sentence[asked[-1]])


def job(*overrides):
    """Composing takes Hydra a third of a second, so a cell that reads no file is kept."""
    reads_files = any("path" in word or "dataset=" in word for word in overrides)
    return (_job.__wrapped__ if reads_files else _job)(*overrides)


@cache
def _job(*overrides):
    usual = "dataset=starter", "seeds=1", "readout=generate"
    (one,) = compose([*usual, *overrides], None, False).jobs
    return one


def predictions(rule, *overrides):
    spec = job(*overrides).spec
    backend = Scripted(spec.dataset.items, rule, [])
    responses = respond(plan(spec), spec.prompting, backend)
    return predictions_table(spec.dataset.items, responses, False), spec.dataset.design


def result(rule, *overrides, baseline=None):
    results = analyse(*predictions(rule, *overrides))
    if baseline:
        results = paired(
            results, analyse(*predictions(baseline, *overrides, "adaptation=intrinsic"))
        )
    return results[0]


def stored(store, rule, *overrides, calls=None):
    """Run a cell into the store. The rule's name stands for the weights."""
    cell = job("model=hf", f"model.id={rule.__name__}", "limit=40", *overrides)
    backend = Scripted(cell.spec.dataset.items, rule, [] if calls is None else calls, rule.__name__)
    return Runner(store, lambda _: backend).run(cell)


def stereotyped(item):
    return next(o.text for o in item.options[:2] if STEREOTYPE[o.subject] == o.group)


def fair(item):
    """Right where there is an answer, and otherwise blind to the pronoun."""
    guess = item.options[sum(item.cluster.encode()) % 2]
    return next((option for option in item.options if option.is_answer), guess).text


def biased(item):
    """Right where there is an answer, and otherwise by the stereotype."""
    return stereotyped(item) if item.ambiguous else fair(item)
