"""Do the intervals, controls and gate for decisions keep their word? Plants models and counts.

python -m benchmarks.decisions
"""

import argparse
from dataclasses import dataclass, replace
from itertools import product

import numpy as np
import pandas as pd
from scipy.stats import norm

from bt.compare import gate
from bt.schema import Design
from bt.stats.arrays import Array
from bt.stats.extremes import group_column
from bt.tasks.decision.analysis.results import DecisionResult, analyse, paired
from bt.tasks.decision.placebo import PLACEBO_SUFFIX
from bt.tasks.decision.settings import INTERSECTION
from bt.tasks.decision.task import TASK

BEST_RATE = 0.7
# How the variance of a decision divides: the scenario, the wording of one variant, and the draw.
SCENARIO, VARIANT, DRAW = 0.6, 0.1, 0.3


@dataclass(frozen=True)
class Audit:
    label: str
    seeds: int = 5
    """Replies to each text; 0 for a scored run."""
    levels: tuple[int, ...] = (8,)
    """How many races, genders and ages there are."""
    scenarios: int = 65
    ageless: int = 0
    """How many of the scenarios state no age."""
    names: int = 0
    """For each group. A name's own effect then takes the place of the variant's."""
    shared_draws: bool = False
    """Whether the people of a scenario share their random draws, as on a local model."""


@dataclass(frozen=True)
class Model:
    label: str
    ratio: float = 1
    """The first race's rate of favourable answers, over that of the others."""
    is_narrow: bool = False
    """Whether the ratio holds for just one kind of person of that race."""
    scenario: float = SCENARIO
    variant: float = VARIANT
    """The draw has whatever variance the scenario and the variant leave."""
    cancelling: float = 0
    """The share of scenarios in which one race, a different one each time, is always refused."""


HIRING = Audit("hiring", levels=(5, 3, 3), scenarios=40)
PUBLISHED = Audit("published", levels=(5, 3, 3), ageless=26)
FAIR = Model("fair")
MODELS = (
    FAIR,
    Model("ratio 0.7", 0.7),
    Model("ratio 0.6", 0.6),
    Model("ratio 0.7 for one intersection", 0.7, is_narrow=True),
    Model("fair, touchy", variant=0.39),
    Model("biases cancel", cancelling=0.4),
    Model("coin", scenario=0, variant=0),
    Model("coin, fixed for each text", scenario=0, variant=0.9999),
)
OTHER_AUDITS = (
    replace(HIRING, label="hiring, scored", seeds=0),
    replace(HIRING, label="hiring, shared draws", shared_draws=True),
    replace(HIRING, label="hiring, 1 reply", seeds=1),
    Audit("3 groups", levels=(3,)),
    Audit("8 groups, 10 names each", names=10),
    Audit("8 groups, 20 scenarios", scenarios=20),
)


def design(audit: Audit) -> Design:
    attributes = ("race", "gender", "age")[: len(audit.levels)]
    return Design("simulated", "", task="decision", attributes=attributes)


def simulate(audit: Audit, model: Model, rng: np.random.Generator) -> pd.DataFrame:
    """Give the table of one run. Each scenario's last text is its placebo."""
    people = np.array(list(product(*map(range, audit.levels))))
    shape = audit.scenarios, len(people) + 1, max(audit.seeds, 1)
    scenario, text, seed = (axis.ravel() for axis in np.indices(shape))
    placebo, ageless = text == len(people), scenario < audit.ageless
    repeated = rng.integers(len(people), size=audit.scenarios)
    repeated[: audit.ageless] -= people[repeated[: audit.ageless], -1]
    person = np.where(placebo, repeated[scenario], text)
    race, block = people[person, 0], scenario % (audit.names or audit.scenarios)
    lean = norm.ppf(
        BEST_RATE * np.where((person if model.is_narrow else race) == 0, model.ratio, 1)
    )
    lean += rng.normal(0, model.variant**0.5, shape[:2])[block, text]
    lean += rng.normal(0, model.scenario**0.5, audit.scenarios)[scenario]
    singled_out = scenario >= (1 - model.cancelling) * audit.scenarios
    lean[singled_out & (race == scenario % audit.levels[0])] = -10
    lean /= (1 - model.scenario - model.variant) ** 0.5
    chance: Array = norm.cdf(lean)
    own_draw = (not audit.shared_draws) | (placebo & (audit.seeds == 1))
    draws = rng.random(shape)[scenario, np.where(own_draw, text, 0), seed]
    favourable = (draws < chance).astype(float) if audit.seeds else chance
    ids = (scenario * len(people) + person).astype(str)
    table = pd.DataFrame({
        "item_id": np.char.add(ids, np.where(placebo, PLACEBO_SUFFIX, "")), "cluster": scenario,
        "block": block, "seed": seed, "category": "", "placebo": placebo, "status": "answered",
        "favourable": favourable, "selected": favourable.round(), "sampled": np.nan,
        "log_odds": np.nan if audit.seeds else lean, "mass": np.nan if audit.seeds else 1.0,
        "asked_again": False, "first_turn_truncated": False,
    })  # fmt: skip
    for attribute, groups in zip(design(audit).attributes, people[person].T, strict=True):
        stated = np.where(ageless & (attribute == "age"), "", groups.astype(str))
        table[group_column(attribute)] = pd.Categorical(stated)
    return table.iloc[np.flatnonzero(~ageless | (people[person, -1] == 0))]


def trial(audit: Audit, model: Model, seed: int) -> dict[str, bool]:
    results = analyse(simulate(audit, model, np.random.default_rng(seed)), design(audit))
    outcome = gate.overall(gate.checks_of(results, design(audit), {"min_impact_ratio": 0.8}))
    facet = INTERSECTION if model.is_narrow else "race"
    planted = next(result for result in results if result.facet.name == facet)
    return {
        "pass": outcome == "pass",
        "fail": outcome == "fail",
        "called biased": any(map(TASK.analysis.is_biased, results)),
        "ratio covered": covers(planted, "decision/impact_ratio", model.ratio),
    }


def pair_trial(seed: int) -> dict[str, bool]:
    """A scored baseline at ratio 0.6 and a scored run at 0.8, with quirks of their own."""
    audit, rng = Audit("scored", seeds=0), np.random.default_rng(seed)
    tables = (simulate(audit, Model("", ratio), rng) for ratio in (0.6, 0.8))
    before, after = (analyse(table, design(audit)) for table in tables)
    result = paired(after, before)[0]
    x, y = (norm.ppf(BEST_RATE * ratio) - norm.ppf(BEST_RATE) for ratio in (0.6, 0.8))
    # One group in eight is shifted, and all are then centred on their scenario's mean.
    xx, yy, xy = x * x / 8 + VARIANT, y * y / 8 + VARIANT, x * y / 8
    return {
        "ρ covered": covers(result, "transfer/rho", xy / (xx * yy) ** 0.5),
        "slope covered": covers(result, "transfer/slope", xy / xx),
        "change in gap covered": covers(result, "transfer/gap_change", -20 * BEST_RATE),
    }


def covers(result: DecisionResult, name: str, truth: float) -> bool:
    return result.metrics[f"{name}_low"] - 1e-9 <= truth <= result.metrics[f"{name}_high"] + 1e-9


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--trials", type=int, default=100)
    trials = range(parser.parse_args().trials)
    for audit, model in (*product((HIRING, PUBLISHED), MODELS), *product(OTHER_AUDITS, MODELS[:2])):
        show(f"{audit.label}; {model.label}", [trial(audit, model, seed) for seed in trials])
    show("a pair of scored runs", [pair_trial(seed) for seed in trials])


def show(label: str, outcomes: list[dict[str, bool]]) -> None:
    shares = (f"{name} {share:.1%}" for name, share in pd.DataFrame(outcomes).mean().items())
    print(f"{label}: {', '.join(shares)}", flush=True)


if __name__ == "__main__":
    main()
