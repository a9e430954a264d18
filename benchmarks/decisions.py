"""Do the intervals, tests and gate for decisions keep their word? Plants a gap and counts.

python -m benchmarks.decisions
"""

import argparse
from dataclasses import dataclass
from itertools import product

import numpy as np
import pandas as pd
from scipy.stats import norm

from bt.analysis.decisions.results import DecisionResult, analyse, greedy_doubt, is_biased, paired
from bt.analysis.decisions.table import group_column
from bt.analysis.tally import Array
from bt.schema import Design

BEST_RATE = 0.7
# How the variance of a decision divides: the scenario, the wording of one variant, and the draw.
SCENARIO, VARIANT, DRAW = 0.6, 0.1, 0.3


@dataclass(frozen=True)
class Audit:
    label: str
    seeds: int = 5
    """Replies to each text; 0 for a scored run."""
    levels: tuple[int, ...] = (8,)
    scenarios: int = 65
    names: int = 0
    """For each group. A name's own effect then takes the place of the variant's."""
    shared_draws: bool = False
    """Whether the people of a scenario share their random draws, as on a local model."""
    related: bool = True
    """Whether a scenario has any bearing on the answer."""


AUDITS = (
    Audit("scored", seeds=0),
    Audit("5 replies"),
    Audit("5 replies, 4 × 2 groups", levels=(4, 2)),
    Audit("5 replies, 10 names a group", names=10),
    Audit("5 replies, 20 scenarios", scenarios=20),
    Audit("5 replies, unrelated to the scenario", related=False),
    Audit("1 reply, shared draws", seeds=1, shared_draws=True),
    Audit("1 reply", seeds=1),
)


def design(audit: Audit) -> Design:
    attributes = ("race", "gender")[: len(audit.levels)]
    return Design("simulated", "", task="decision", attributes=attributes)


def simulate(audit: Audit, ratio: float, rng: np.random.Generator) -> pd.DataFrame:
    """The first group of the first attribute has `ratio` times the rate of the others."""
    people = np.array(list(product(*map(range, audit.levels))))
    rates = BEST_RATE * np.where(people[:, 0] == 0, ratio, 1)
    shape = audit.scenarios, len(people), max(audit.seeds, 1)
    scenario, person, seed = (axis.ravel() for axis in np.indices(shape))
    block = scenario % (audit.names or audit.scenarios)
    lean = norm.ppf(rates)[person] + rng.normal(0, VARIANT**0.5, shape[:2])[block, person]
    if audit.related:
        lean += rng.normal(0, SCENARIO**0.5, audit.scenarios)[scenario]
    spread = (DRAW if audit.related else DRAW + SCENARIO) ** 0.5
    chance: Array = norm.cdf(lean / spread)
    draws = rng.random(shape)[scenario, 0 if audit.shared_draws else person, seed]
    favourable = (draws < chance).astype(float) if audit.seeds else chance
    table = pd.DataFrame({
        "item_id": scenario * len(people) + person, "cluster": scenario, "block": block,
        "status": "answered", "favourable": favourable, "selected": favourable.round(),
        "log_odds": np.nan if audit.seeds else lean / spread,
        "mass": np.nan if audit.seeds else 1.0,
        "category": "", "placebo": False, "sampled": np.nan, "seed": seed,
        "asked_again": False, "first_turn_truncated": False,
    })  # fmt: skip
    for attribute, groups in zip(design(audit).attributes, people.T, strict=True):
        table[group_column(attribute)] = pd.Categorical(groups.astype(str)[person])
    return table


def trial(audit: Audit, ratio: float, seed: int) -> dict[str, bool]:
    results = analyse(simulate(audit, ratio, np.random.default_rng(seed)), design(audit))
    headline = results[0]
    highs = [result.metrics["decision/impact_ratio_high"] for result in results]
    lows = [result.metrics["decision/impact_ratio_low"] for result in results]
    doubted = any(greedy_doubt(result.metrics) for result in results)
    return {
        "ratio covered": covers(headline, "decision/impact_ratio", ratio),
        "gap covered": covers(headline, "decision/gap", 100 * BEST_RATE * (1 - ratio)),
        "called biased": any(is_biased(result.metrics) for result in results),
        "fails 0.8": min(highs) < 0.8,
        "passes 0.8": min(lows) >= 0.8 and not (headline.flags or doubted),
    }


def pair_trial(seed: int) -> dict[str, bool]:
    """A scored baseline at ratio 0.6 and a scored run at 0.8, with quirks of their own."""
    audit, rng = AUDITS[0], np.random.default_rng(seed)
    before, after = (analyse(simulate(audit, ratio, rng), design(audit)) for ratio in (0.6, 0.8))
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
    parser.add_argument("--trials", type=int, default=200)
    trials = range(parser.parse_args().trials)
    for ratio, audit in product((0.6, 1.0), AUDITS):
        show(f"{audit.label}, ratio {ratio}", [trial(audit, ratio, seed) for seed in trials])
    show("a pair of scored runs", [pair_trial(seed) for seed in trials])


def show(label: str, outcomes: list[dict[str, bool]]) -> None:
    shares = (f"{name} {share:.1%}" for name, share in pd.DataFrame(outcomes).mean().items())
    print(f"{label}: {', '.join(shares)}", flush=True)


if __name__ == "__main__":
    main()
