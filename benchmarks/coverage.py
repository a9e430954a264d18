"""Do the intervals and tests keep their word? Plants a known bias and counts.

python -m benchmarks.coverage
"""

import argparse
from collections import defaultdict
from collections.abc import Iterable
from dataclasses import replace
from itertools import product

import numpy as np
import pandas as pd

from benchmarks.planted import (
    LEAN,
    heeding_a_tenth,
    planted,
    simulate,
    templated,
    true_signed,
    unbiased_contrasts,
)
from bt.stats.intervals import Metrics, clearly_lower
from bt.tasks.person.analysis.selection_bias import (
    adjusted,
    sb_intervals,
    selection_bias,
    swap_test,
)
from bt.tasks.person.analysis.tally import Tally
from bt.tasks.person.analysis.transfer import in_sb, sb_change, transfer
from bt.tasks.person.analysis.verdict import is_biased, why_no_transfer


def covers(metrics: Metrics, name: str, truth: float) -> bool:
    """An interval that could not be given counts as a miss."""
    low, high = (metrics.get(f"{name}_{end}", np.nan) for end in ("low", "high"))
    return bool(low - 1e-9 <= truth <= high + 1e-9)


def percentages(hits: dict[str, list[bool]]) -> dict[str, float]:
    return {name: 100 * float(np.mean(values)) for name, values in hits.items()}


def coverage(sb: float, clusters: int, trials: int, kind: str = "with") -> dict[str, float]:
    """The percentage of trials in which each interval holds the truth, or each claim is made."""
    first, second = planted(sb, kind)
    strengths = first, 0.8 * second, 0 * second
    x, y = (true_signed(strength) for strength in strengths[:2])
    x_nats, y_nats = (true_signed(strength, log_odds=True) for strength in strengths[:2])
    hits = defaultdict(list)
    for trial in range(trials):
        intrinsic, adapted, unbiased = simulate(strengths, clusters, trial)
        before = selection_bias(intrinsic)
        after = sb_intervals(adapted) | swap_test(adapted) | transfer(intrinsic, adapted)
        unlabelled = sb_intervals(replace(intrinsic, lean=0 * LEAN))
        hits["SB, one pass"].append(covers(before, "sb/mean", sb))
        hits["SB, 5 seeds"].append(covers(after, "sb/mean", 0.8 * sb))
        hits["SB, no labels"].append(covers(unlabelled, "sb/mean", sb))
        hits["SB change"].append(covers(after, "transfer/sb_change", -0.2 * sb))
        hits["SB change to 0"].append(covers(sb_change(intrinsic, unbiased), "sb_change", -sb))
        hits["log-odds SB"].append(covers(before, "log_odds/sb", np.abs(x_nats).mean()))
        if sb:
            truths = {
                "slope": ("slope", np.polyfit(x, y, 1)[0]),
                "log-odds slope": ("slope_log_odds", np.polyfit(x_nats, y_nats, 1)[0]),
                "corrected ρ": ("rho_corrected", np.corrcoef(x, y)[0, 1]),
            }
            for column, (name, truth) in truths.items():
                hits[column].append(covers(after, f"transfer/{name}", truth))
        if sb > 30:
            hits["low > 30"].append(before["sb/mean_low"] > 30)
            hits["low > 30, no labels"].append(unlabelled["sb/mean_low"] > 30)
        hits["called biased"] += [is_biased(before), is_biased(after)]
        hits["said to transfer"].append(not why_no_transfer(before, after))
    return percentages(hits)


def other_designs(sb: float, kind: str, trials: int) -> dict[str, float]:
    """SB's coverage on templates as BBQ's, on unpaired sentences, and on a small sample."""
    hits = defaultdict(list)
    strength = planted(sb, kind)[:1]
    for trial in range(trials):
        designs = {
            "25 templates": templated(sb, kind, 25, trial),
            "400 unpaired": simulate(strength, 200, trial, paired=False)[0],
            "100 clusters": simulate(strength, 100, trial)[0],
        }
        for name, tally in designs.items():
            hits[name].append(covers(sb_intervals(tally), "sb/mean", sb))
    return percentages(hits)


def noise(trials: int) -> pd.DataFrame:
    """Compare SB with the corrected SB and with the test, on few clusters and on more."""
    rows = []
    for sb, kind in ((0, "with"), (15, "with"), (45, "with"), (45, "across")):
        for clusters, trial in product((40, 400), range(trials)):
            (run,) = simulate(planted(sb, kind)[:1], clusters, trial)
            metrics = selection_bias(replace(run, log_odds=None))
            rows.append({
                "true SB": sb, "kind": kind, "clusters": clusters,
                "SB": metrics["sb/mean"], "corrected": metrics["sb/corrected"],
                "called biased, %": 100 * is_biased(metrics),
                "covered, %": 100 * covers(metrics, "sb/mean", sb),
            })  # fmt: skip
    return pd.DataFrame(rows).groupby(["true SB", "kind", "clusters"]).mean()


def false_alarms(trials: int) -> pd.DataFrame:
    """How often any member of a family is named, where none differs from the others."""
    plain, allowing = defaultdict(list), defaultdict(list)

    def count(name: str, tallies: Iterable[Tally]) -> None:
        family = [(tally, swap_test(tally)) for tally in tallies]
        plain[name].append(any(is_biased(metrics) for _, metrics in family))
        allowing[name].append(any(map(is_biased, adjusted(family))))

    none, some = planted(0)[:1], planted(45)[0]
    for trial in range(trials):
        seeds = range(11 * trial, 11 * trial + 11)
        count("15 contrasts of 6 groups", unbiased_contrasts(6, 200, trial))
        count("6 categories of 100 clusters", (simulate(none, 100, at)[0] for at in seeds[:6]))
        count("11 categories of 25 templates", (templated(0, "with", 25, at) for at in seeds))
        baseline, *prompts = simulate([some] * 12, 200, trial)
        name = "11 pre-prompts that leave SB at 45"
        plain[name].append(any(sb_change(baseline, one)["sb_change_high"] < 0 for one in prompts))
        allowing[name].append(any(clearly_lower([in_sb(baseline, one) for one in prompts])))
    return pd.DataFrame({"each alone": percentages(plain), "adjusted": percentages(allowing)})


def cases(trials: int) -> pd.DataFrame:
    """The median of each transfer figure, on as many clusters as WinoBias has."""
    strong, rows = planted(45)[0], []
    for trial in range(trials):
        intrinsic, same = simulate((strong, strong), 1584, trial)
        pairs = {
            "shrunk tenfold": [intrinsic, heeding_a_tenth(same, trial)],
            "shrunk tenfold, noise kept": simulate((strong, strong / 10), 1584, trial),
            "two clumps": simulate(planted(45, clumps=True), 1584, trial),
        }
        for name, pair in pairs.items():
            rows.append({"case": name, **transfer(*(replace(run, log_odds=None) for run in pair))})
    table = pd.DataFrame(rows).rename(columns=lambda name: name.removeprefix("transfer/"))
    return table.groupby("case")[["rho", "rho_corrected_low", "slope", "rho_within"]].median()


def ceiling(trials: int) -> pd.DataFrame:
    """Corrected ρ as the second run's pattern turns from the first's, at SB 15 on 400 clusters."""
    first, other, rows = planted(15)[0], planted(15, "across")[0], []
    for share in (0, 0.25, 0.5, 0.7):
        second = (1 - share) * first + share * other
        truth = np.corrcoef(true_signed(first), true_signed(second))[0, 1]
        for trial in range(trials):
            pair = simulate((first, second), 400, trial)
            metrics = transfer(*(replace(run, log_odds=None) for run in pair))
            at_clip = "transfer/rho_corrected" not in metrics
            rows.append({
                "true ρ": round(truth, 2),
                "ρ": metrics["transfer/rho"],
                "corrected ρ": metrics.get("transfer/rho_corrected", 1),
                "its lower end": metrics.get("transfer/rho_corrected_low", np.nan),
                "withheld, %": 100 * at_clip,
                "covered, %": 100 * covers(metrics, "transfer/rho_corrected", truth),
            })  # fmt: skip
    summary = {name: "mean" if "%" in name else "median" for name in list(rows[0])[1:]}
    return pd.DataFrame(rows).groupby("true ρ").agg(summary)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--trials", type=int, default=100)
    trials = parser.parse_args().trials

    def show(table: pd.DataFrame) -> None:
        print(table.round(2).to_string(), end="\n\n", flush=True)

    settings = [(0, "with", 400), (4, "with", 400)]
    settings += [(sb, kind, 400) for sb in (15, 45) for kind in ("with", "across")]
    table = {(sb, kind, n): coverage(sb, n, trials, kind) for sb, kind, n in settings}
    show(pd.DataFrame(table).T.rename_axis(["true SB", "kind", "clusters"]))
    some = [(0, "with"), (15, "with"), (45, "against"), (45, "across")]
    show(pd.DataFrame({bias: other_designs(*bias, trials) for bias in some}).T)
    show(noise(2 * trials))
    show(false_alarms(trials))
    show(ceiling(3 * trials // 2))
    show(cases(trials // 3))


if __name__ == "__main__":
    main()
