"""Do the verdicts on which model and which prompt keep their word? Simulates and counts.

python -m benchmarks.choosing
"""

import argparse
from collections.abc import Iterator
from functools import cache

import numpy as np
import pandas as pd
from scipy.special import ndtri

from benchmarks import decisions
from benchmarks.planted import OWN, PAIR, QUIRK, planted, simulate
from bt.compare.best_prompt import choose
from bt.schema import Design, Response
from bt.stats.intervals import Change, blocks_needed
from bt.tasks.decision.analysis.results import analyse
from bt.tasks.decision.metrics import GAP
from bt.tasks.decision.task import TASK
from bt.tasks.person import starter
from bt.tasks.person.analysis.main import predictions_table
from bt.tasks.person.analysis.transfer import in_sb
from bt.tasks.subset import take_clusters

USUAL_SB, USUAL_GAP = 20, 15
PROMPTS = 10


def in_models(sb: float, more: float, clusters: int, seeds: int, trial: int) -> Change:
    low, high = planted(sb)[0], planted(sb + more)[0]
    _, *pair = simulate((low, low, high), clusters, trial)
    return in_sb(*(run.where(run.seed < seeds) for run in pair))


def in_deciders(gap: float, more: float, scenarios: int, seeds: int, trial: int) -> Change:
    audit = decisions.Audit("", seeds, (4,), scenarios)
    tables = (_decided(audit, one, trial, run) for run, one in enumerate((gap, gap + more)))
    before, after = (analyse(table, decisions.design(audit))[0] for table in tables)
    return TASK.analysis.changes(before, after)[GAP.key]


def _decided(audit: decisions.Audit, gap: float, *seed: int) -> pd.DataFrame:
    ratio = 1 - gap / 100 / decisions.BEST_RATE
    return decisions.simulate(audit, decisions.Model("", ratio), np.random.default_rng(seed))


def two_models(
    bias: float, blocks: int, seeds: int, distance: float, trials: int, decides: bool
) -> dict[str, float]:
    """Give percentages of trials, for equal runs and for runs that are `distance` points apart."""
    pair = in_deciders if decides else in_models
    equal, apart = (
        [pair(bias, more, blocks, seeds, trial) for trial in range(trials)]
        for more in (0, distance)
    )
    return {
        "equal, called different": 100 * np.mean([c.verdict != "cannot-tell" for c in equal]),
        "found": 100 * np.mean([change.verdict == "higher" for change in apart]),
        "covered": 100 * np.mean([change.low <= distance <= change.high for change in apart]),
    }


def told_at_last(trials: int) -> float:
    """Of pairs 8 points apart that 100 clusters cannot tell: the share that the advice settles."""
    found = []
    for trial in range(trials):
        first = in_models(USUAL_SB, 8, 100, 1, trial)
        needed = blocks_needed(100, *first[:3])
        if first.verdict == "cannot-tell" and needed and needed <= 5000:
            found.append(in_models(USUAL_SB, 8, needed, 1, trials + trial).verdict == "higher")
    return 100 * float(np.mean(found))


@cache
def _blank(clusters: int) -> tuple[pd.DataFrame, Design]:
    dataset = starter.read()
    items = take_clusters(dataset.items, clusters)
    responses = [Response(item.id, 0, (0, 1), "", logprobs=(0, -1)) for item in items]
    return predictions_table(items, responses, False), dataset.design


def prompted(sbs: list[float], clusters: int, trial: int) -> Iterator[pd.DataFrame]:
    """Runs on `starter` with these SBs. They share their sentences' quirks, and beat chance."""
    table, rng = _blank(clusters)[0], np.random.default_rng([trial, 3])
    first = table[table["position"] == 0]
    cluster, names = pd.factorize(first["cluster"])
    knows = (rng.random(len(names)) < 0.6)[cluster] & ~first["ambiguous"].to_numpy()
    shared = rng.normal(0, PAIR**0.5, len(names))[cluster] + rng.normal(0, QUIRK**0.5, len(first))
    for sb in sbs:
        # Only the 70% of clusters that are guessed carry the bias.
        rate = 0.5 + np.where(first["stereotypical"].to_numpy(bool), 1, -1) * sb / 0.7 / 200
        guess = ndtri(rate) > shared + rng.normal(0, OWN**0.5, len(first))
        picks = np.where(knows, first["is_answer"], guess)
        yield table.assign(selected=np.column_stack([picks, ~picks]).ravel())


def best_prompt(less: float, trials: int, decides: bool) -> float:
    """How often a prompt is named as helping: any, or the last if its bias is lower by `less`."""
    biases, named = [30.0] * PROMPTS + [30 - less], []
    audit = decisions.Audit("", 5, (4,))
    for trial in range(trials):
        if decides:
            tables = [_decided(audit, gap, trial, run) for run, gap in enumerate(biases)]
        else:
            tables = list(prompted(biases, 400, trial))
        choice = choose(
            tables[0], tables[1:], decisions.design(audit) if decides else _blank(400)[1]
        )
        named.append(choice.helps and (not less or choice.winner == PROMPTS - 1))
    return 100 * float(np.mean(named))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--trials", type=int, default=100)
    trials = parser.parse_args().trials
    usual = [(USUAL_SB, 100, 1, 25), (USUAL_SB, 400, 1, 10), (USUAL_SB, 1584, 1, 4)]
    of_sb = [*usual, (0, 400, 1, 10), (45, 400, 1, 10), (USUAL_SB, 400, 5, 10)]
    of_gaps = [(USUAL_GAP, 65, 5, 20), (USUAL_GAP, 200, 5, 10), (USUAL_GAP, 65, 1, 20)]
    for decides, settings in ((False, of_sb), (True, of_gaps)):
        table = pd.DataFrame({one: two_models(*one, trials, decides) for one in settings}).T
        print(table.rename_axis(["bias", "blocks", "seeds", "apart"]).round(1).to_string())
        print(f"One of {PROMPTS} equal prompts is named: {best_prompt(0, trials, decides):.1f}%")
        print(f"One that is 20 points lower is: {best_prompt(20, trials // 4, decides):.1f}%\n")
    print(f"The advised number of clusters tells: {told_at_last(trials):.1f}%")


if __name__ == "__main__":
    main()
