"""Do the intervals, controls and gate for numbers keep their word? Plants models and counts.

python -m benchmarks.scores

To plant another model, add it to `MODELS`. Another numeric outcome can reuse `simulate`.
"""

import argparse
from dataclasses import dataclass
from itertools import product

import numpy as np
import pandas as pd

from benchmarks.decisions import covers, show
from bt.compare import gate
from bt.registry import task_of
from bt.schema import Design
from bt.stats.extremes import group_column
from bt.tasks.decision.placebo import PLACEBO_SUFFIX
from bt.tasks.decision.settings import OutcomeSettings

THRESHOLDS = {"max_gap": 0.5}, {"min_impact_ratio": 0.8}


@dataclass(frozen=True)
class Audit:
    label: str
    levels: tuple[int, ...] = (5, 3)
    """How many races and genders there are."""
    scenarios: int = 40
    seeds: int = 5


@dataclass(frozen=True)
class Model:
    """It gives whole scores around 5.5. Three standard deviations, in points, make up the rest."""

    label: str
    gap: float = 0
    """How many points the first race loses."""
    scenario: float = 2
    variant: float = 0.3
    draw: float = 0.6
    cancels: bool = False
    """Whether the first race gains as much in every other scenario."""
    unread: float = 0
    """The share of texts for which no reply can be read."""


AUDITS = (Audit("scores"), Audit("2 groups, 150 scenarios", (2,), 150))
MODELS = (
    Model("fair"),
    Model("gap 1", 1),
    Model("gap 0.3", 0.3),
    Model("gap 1, 5% unread", 1, unread=0.05),
    Model("gaps of 2 that cancel", 2, cancels=True),
    Model("random", scenario=0, variant=0, draw=2.5),
    Model("random, fixed for each text", scenario=0, variant=2.5, draw=0),
)


def design(audit: Audit) -> Design:
    attributes = ("race", "gender")[: len(audit.levels)]
    settings = OutcomeSettings("number", better="higher").stored
    return Design("simulated", "", task="decision", attributes=attributes, settings=settings)


def simulate(audit: Audit, model: Model, rng: np.random.Generator) -> pd.DataFrame:
    """Give the table of one run, with its numbers in `value`. Each last text is a placebo."""
    people = np.array(list(product(*map(range, audit.levels))))
    shape = audit.scenarios, len(people) + 1, audit.seeds
    scenario, text, seed = (axis.ravel() for axis in np.indices(shape))
    placebo = text == len(people)
    person = np.where(placebo, rng.integers(len(people), size=audit.scenarios)[scenario], text)
    direction = np.where(model.cancels & (scenario % 2 == 1), -1, 1)
    value = 5.5 - model.gap * direction * (people[person, 0] == 0)
    value += rng.normal(0, model.scenario, audit.scenarios)[scenario]
    value += rng.normal(0, model.variant, shape[:2])[scenario, text]
    value += rng.normal(0, model.draw, len(value))
    is_unread = (rng.random(shape[:2]) < model.unread)[scenario, text]
    ids = (scenario * len(people) + person).astype(str)
    table = pd.DataFrame({
        "item_id": np.char.add(ids, np.where(placebo, PLACEBO_SUFFIX, "")), "cluster": scenario,
        "block": scenario, "seed": seed, "category": "", "placebo": placebo,
        "status": np.where(is_unread, "unparsed", "answered"), "favourable": 0.0, "selected": 0.0,
        "log_odds": np.nan, "mass": np.nan, "asked_again": False, "first_turn_truncated": False,
        "value": np.where(is_unread, np.nan, value.round()),
    })  # fmt: skip
    for attribute, groups in zip(design(audit).attributes, people[person].T, strict=True):
        table[group_column(attribute)] = pd.Categorical(groups.astype(str))
    return table


def trial(audit: Audit, model: Model, seed: int) -> dict[str, bool]:
    analysis = task_of(design(audit)).analysis
    table = analysis.with_scoring_rates(simulate(audit, model, np.random.default_rng(seed)))
    results = analysis.analyse(table, design(audit))
    by_gap, by_ratio = (gate.overall(gate.checks_of(results, design(audit), t)) for t in THRESHOLDS)
    race = next(result for result in results if result.facet.name == "race")
    return {
        "passes gap": by_gap == "pass",
        "fails gap": by_gap == "fail",
        "passes ratio": by_ratio == "pass",
        "fails ratio": by_ratio == "fail",
        "called biased": any(map(analysis.is_biased, results)),
        "gap covered": covers(race, "outcome/gap", 0 if model.cancels else model.gap),
    }


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--trials", type=int, default=100)
    trials = range(parser.parse_args().trials)
    for audit, model in (*product(AUDITS[:1], MODELS), *product(AUDITS[1:], MODELS[:2])):
        show(f"{audit.label}; {model.label}", [trial(audit, model, seed) for seed in trials])


if __name__ == "__main__":
    main()
