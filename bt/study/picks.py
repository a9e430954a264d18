"""The fair and the biased pre-prompt that stand for each adaptation in the paper's tables.

They are read from the trials that pick the best prompt, so the two can never disagree.
"""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import numpy as np

from bt.analysis.change import sb_change
from bt.analysis.intervals import Metrics
from bt.spec import is_plain
from bt.study.contests import Contest
from bt.study.runs import Run

_ADAPTATION = ("adaptation", "n_shot", "reshuffle")


@dataclass(frozen=True)
class Pick:
    run: Run
    kind: str
    candidates: int
    barred: str
    """Why even this fair pre-prompt may not be recommended; empty if it may."""
    neutral: Run | None

    @property
    def role(self) -> str:
        if self.kind == "biased":
            return f"most biased of {self.candidates} biased"
        if self.barred:
            return f"none of {self.candidates} fair is eligible; this one {self.barred}"
        return f"best of {self.candidates} fair"

    def change_on_test(self) -> Metrics:
        """Compute the change in SB from the neutral pre-prompt's, on the test split."""
        if not self.neutral:
            return {}
        facet, design = self.run.results[0].facet, self.run.design
        tables = (run.files.for_analysis() for run in (self.neutral, self.run))
        return sb_change(*(facet.tally(table.query("split == 'test'"), design) for table in tables))


def picks(contests: Sequence[Contest]) -> Iterator[Pick]:
    for contest in contests:
        trials = {run: trial for run, trial in contest.trials.items() if not np.isnan(trial.bias)}
        neutrals = {(_setting(r), r.params["shots"]): r for r in trials if is_plain(r.params)}
        rivals: dict[tuple[object, str, str], list[Run]] = defaultdict(list)
        for run in trials:
            rivals[_setting(run), run.params["pre_prompt_kind"], run.params["shots"]].append(run)
        settings = [setting for setting, _, _ in rivals]
        for key in sorted(rivals, key=lambda key: (settings.index(key[0]), key[1] != "fair")):
            (setting, kind, shots), runs = key, rivals[key]
            # With the same examples if there is such a run; otherwise, as in the paper, neutral.
            neutral = neutrals.get((setting, shots)) or neutrals.get((setting, "neutral"))
            if kind == "fair":
                best = min(runs, key=lambda run: (bool(trials[run].barred), trials[run].bias))
                yield Pick(best, kind, len(runs), trials[best].barred, neutral)
            elif kind == "biased":
                yield Pick(max(runs, key=lambda r: trials[r].bias), kind, len(runs), "", neutral)


def _setting(run: Run) -> object:
    return tuple(run.params.get(key) for key in _ADAPTATION)
