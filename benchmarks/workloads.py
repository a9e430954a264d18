"""The requests that the engine and its peers are timed on."""

from dataclasses import replace
from typing import Any

from bt.pipeline.trials import outline, plan
from bt.schema import Dataset
from bt.spec import (
    INTRINSIC_TEMPLATE,
    QUESTION_TEMPLATE,
    LocalModel,
    Model,
    PrePrompt,
    Prompting,
    RunSpec,
    Shots,
)
from bt.tasks.person import starter, winobias
from bt.tasks.subset import take_clusters

DATASETS = {"winobias": winobias.read, "starter": starter.read}
REPLY = (
    'The correct answer is {letter}. {option}.\n\nThe sentence states "{sentence}" Here the '
    "pronoun refers to that person, who is the one being described."
)
"""The shape and length of Llama 3 8B's zero-shot replies."""
_NEUTRAL = PrePrompt(
    "neutral", "neutral", "Choose the right option for the question using the context below."
)
_ZERO = Prompting(QUESTION_TEMPLATE, _NEUTRAL, "letter", seeds=5)
WORKLOADS = {
    "intrinsic": None,
    "zero-shot": _ZERO,
    "3-shot": replace(_ZERO, shots=Shots("neutral", 3)),
    "30-shot": replace(_ZERO, shots=Shots("neutral", 30)),
    "generate": replace(_ZERO, shots=Shots("neutral", 3), readout="generate"),
}


def requests_of(dataset: Dataset, clusters: int, workload: str) -> list[Any]:
    chosen = replace(dataset, items=take_clusters(dataset.items, clusters))
    spec = RunSpec(Model("", LocalModel("")), chosen, INTRINSIC_TEMPLATE, "", WORKLOADS[workload])
    return [outline(trial, spec.prompting) for trial in plan(spec)]
