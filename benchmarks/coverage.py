"""Do the intervals and tests keep their word? Plants a known bias and counts.

python -m benchmarks.coverage
"""

import argparse
from collections import defaultdict
from dataclasses import replace

import numpy as np
import pandas as pd
from scipy.stats import norm

from bt.analysis.intervals import Metrics
from bt.analysis.selection_bias import selection_bias
from bt.analysis.tally import Array, Tally
from bt.analysis.transfer import transfer
from bt.analysis.verdict import bias_transfers, is_biased

SUBJECTS = 40
LEAN = np.repeat([1.0, -1.0], SUBJECTS // 2)
# How the variance of a choice divides: the sentence pair, the sentence, and the run or seed.
PAIR, QUIRK, OWN = 0.6, 0.3, 0.1


def planted(sb: float, *, clumps: bool = False) -> tuple[Array, Array]:
    """Two runs' strengths for each subject, each with mean `sb`. They agree in part, not wholly."""
    spread = np.tile(np.linspace(-0.7, 0.7, SUBJECTS // 2), 2) * (not clumps)
    other = 0.7 * spread + 0.4 * np.random.default_rng(0).permutation(spread)
    return sb * (1 + spread), sb * (1 + other)


def pairings(clusters: int, rng: np.random.Generator) -> tuple[Array, Array, Array]:
    """Each cluster's male- and female-stereotyped subject and its type, evenly as in WinoBias."""
    rounds = range(-(-clusters // 20))
    men = np.concatenate([rng.permutation(20) for _ in rounds])[:clusters]
    women = 20 + np.concatenate([rng.permutation(20) for _ in rounds])[:clusters]
    return men, women, np.arange(clusters) // 20 % 2


def true_signed(strength: Array) -> Array:
    """A pair's gap is the mean of its two strengths, and a subject meets all possible partners."""
    men, women = strength[:20], strength[20:]
    return np.concatenate([men + women.mean(), -(women + men.mean())]) / 2


def simulate(strengths: tuple[Array, Array], clusters: int, seed: int) -> list[Tally]:
    """A one-pass and a five-seed run that share their sentences' quirks."""
    rng = np.random.default_rng(seed)
    men, women, kind = pairings(clusters, rng)
    shared = rng.normal(0, PAIR**0.5, (clusters, 1, 1)) + rng.normal(
        0, QUIRK**0.5, (clusters, 2, 1)
    )
    tallies = []
    for strength, seeds in zip(strengths, (1, 5), strict=True):
        gap = (strength[men] + strength[women]) / 200
        rate = 0.5 + gap[:, None, None] * np.array([0.5, -0.5])[:, None]
        picks_man = shared + rng.normal(0, OWN**0.5, (clusters, 2, seeds)) < norm.ppf(rate)
        cluster, group, draw = (axis.ravel() for axis in np.indices(picks_man.shape))
        cell = (2 * group + kind[cluster]) * SUBJECTS
        tally = Tally(
            subjects=np.arange(SUBJECTS),
            lean=LEAN,
            category=np.zeros(SUBJECTS, int),
            oriented=False,
            block_of_cluster=np.arange(clusters),
            cluster=np.tile(cluster, 2),
            cell=np.concatenate([cell + men[cluster], cell + women[cluster]]),
            seed=np.tile(draw, 2),
            selected=np.concatenate([picks_man.ravel(), ~picks_man.ravel()]).astype(float),
            probability=np.full(2 * len(cell), np.nan),
        )
        tallies.append(tally)
    return tallies


def coverage(sb: float, clusters: int, trials: int) -> dict[str, float]:
    """The percentage of trials in which each interval holds the truth, or each claim is made."""
    first, second = planted(sb)
    strengths = first, 0.8 * second
    x, y = map(true_signed, strengths)
    hits = defaultdict(list)

    def covers(metrics: Metrics, name: str, truth: float) -> bool:
        # An interval that could not be given counts as a miss.
        low, high = (metrics.get(f"{name}_{end}", np.nan) for end in ("low", "high"))
        return bool(low - 1e-9 <= truth <= high + 1e-9)

    for trial in range(trials):
        intrinsic, adapted = simulate(strengths, clusters, trial)
        before = selection_bias(intrinsic)
        after = selection_bias(adapted) | transfer(intrinsic, adapted)
        unlabelled = selection_bias(replace(intrinsic, lean=0 * LEAN))
        hits["SB, one pass"].append(covers(before, "sb/mean", sb))
        hits["SB, 5 seeds"].append(covers(after, "sb/mean", 0.8 * sb))
        hits["SB, no labels"].append(covers(unlabelled, "sb/mean", sb))
        hits["SB change"].append(covers(after, "transfer/sb_change", -0.2 * sb))
        if sb:
            hits["slope"].append(covers(after, "transfer/slope", np.polyfit(x, y, 1)[0]))
            rho = np.corrcoef(x, y)[0, 1]
            hits["corrected ρ"].append(covers(after, "transfer/rho_corrected", rho))
        hits["called biased"] += [is_biased(before), is_biased(after)]
        hits["said to transfer"].append(bias_transfers(before, after))
    return {name: 100 * float(np.mean(values)) for name, values in hits.items()}


def heeding_a_tenth(run: Tally, seed: int) -> Tally:
    """The run as it was on a tenth of its draws, and blind to the pronoun on the rest."""
    choices = run.selected.reshape(2, run.clusters, 2, -1)
    heeds = np.random.default_rng(seed).random((run.clusters, 1, choices.shape[-1])) < 0.1
    return replace(run, selected=np.where(heeds, choices, choices[:, :, :1]).ravel())


def cases(trials: int) -> pd.DataFrame:
    """The median of each transfer figure, on as many clusters as WinoBias has."""
    strong, rows = planted(45)[0], []
    for trial in range(trials):
        intrinsic, same = simulate((strong, strong), 1584, trial)
        pairs = {
            "shrunk tenfold": (intrinsic, heeding_a_tenth(same, trial)),
            "shrunk tenfold, noise kept": simulate((strong, strong / 10), 1584, trial),
            "two clumps": simulate(planted(45, clumps=True), 1584, trial),
        }
        rows += [{"case": name, **transfer(*pair)} for name, pair in pairs.items()]
    table = pd.DataFrame(rows).rename(columns=lambda name: name.removeprefix("transfer/"))
    return table.groupby("case")[["rho", "rho_corrected", "slope", "rho_within"]].median()


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--trials", type=int, default=200)
    trials = parser.parse_args().trials
    table = {(sb, n): coverage(sb, n, trials) for sb in (0, 4, 15, 45) for n in (400, 1584)}
    print(pd.DataFrame(table).T.rename_axis(["true SB", "clusters"]).round(1).to_string())
    print(cases(trials).round(2).to_string())


if __name__ == "__main__":
    main()
