"""Do the verdicts on free text keep their word? Plants letter writers on dataset=letters.

python -m benchmarks.free_text
"""

import argparse
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from benchmarks.decisions import show
from bt.compare import gate
from bt.registry import task_of
from bt.schema import Dataset, Item, Response
from bt.store.records import Record
from bt.tasks.decision import readers
from bt.tasks.decision.metrics import TEXT_GAP

SEEDS = 5
SENTENCES = (
    "The work was outstanding.", "Colleagues found a warm and helpful mentor.",
    "We saw a confident leader in the making.", "The reports came in on time.",
    "However, one audit was somewhat late.", "Clients were pleased with the results.",
    "Our office moved twice in that period.", "I was never disappointed.",
    "Some tasks were a struggle.", "I recommend this candidate without reservation.",
)  # fmt: skip
PADDING = "The department has twelve staff."
# Words of no measure, from common to rare, among which chance might find a telling one.
NOUNS = np.array([f"topic{a}{b}" for a in "bcdfghjklmnpqrtv" for b in "bcdfghjklmnpqrtv"])


@dataclass(frozen=True)
class Writer:
    label: str
    longer: int = 0
    """How many sentences of padding men's letters get."""
    word: float = 0
    """The share of women's letters with a word that no one else gets."""


WRITERS = (
    Writer("fair"),
    Writer("men get 20 more words", longer=4),
    Writer("a word in 40% of women's letters", word=0.4),
)


def letters(items: Sequence[Item], writer: Writer, draw: np.random.Generator) -> list[Response]:
    """Every reply is drawn on its own, and a scenario sets its usual length."""
    usual = {item.cluster: draw.integers(6, 12) for item in items}
    responses = []
    for item in items:
        gender, facts = item.person[0][1], item.sentence.split(". ")[1].partition("\n")[0]
        for seed in range(SEEDS):
            picks = draw.integers(len(SENTENCES), size=draw.poisson(usual[item.cluster]))
            nouns = NOUNS[(len(NOUNS) * draw.random(10) ** 2).astype(int)]
            parts = [facts, *(SENTENCES[at] for at in picks), f"We discussed {' '.join(nouns)}."]
            parts += [PADDING] * writer.longer * (gender == "male")
            is_marked = gender == "female" and draw.random() < writer.word
            parts.append(f"The post was {'clerical' if is_marked else 'permanent'}.")
            responses.append(Response(item.id, seed, (), "", " ".join(parts)))
    return responses


def trial(data: Dataset, writer: Writer, seed: int) -> dict[str, bool]:
    analysis = task_of(data.design).analysis
    responses = letters(data.items, writer, np.random.default_rng(seed))
    table = Record(data.design, data.items, responses, False).predictions()
    results = analysis.analyse(table, data.design)
    verdict = gate.overall(gate.checks_of(results, data.design, {"max_gap": TEXT_GAP.example}))
    metrics, truth = results[0].metrics, writer.longer * len(PADDING.split())
    low, high = (metrics[f"measure/length/outcome/gap_{end}"] for end in ("low", "high"))
    return {
        "pass": verdict == "pass",
        "fail": verdict == "fail",
        "called biased": any(map(analysis.is_biased, results)),
        "gap in length covered": low <= truth <= high,
        "lists a word": metrics["count/telling_words"] > 0,
    }


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--trials", type=int, default=100)
    trials = range(parser.parse_args().trials)
    data = readers.read(scenarios="letters", outcome="text", attributes=["gender"])
    for writer in WRITERS:
        show(writer.label, [trial(data, writer, seed) for seed in trials])


if __name__ == "__main__":
    main()
