"""One run less another on the same clusters: in bias, in accuracy and in refusals."""

from collections.abc import Sequence
from typing import Literal, NamedTuple

import numpy as np

from bt.analysis.change import change_p, sb_change
from bt.analysis.decisions import extremes
from bt.analysis.decisions.results import DecisionResult
from bt.analysis.intervals import chance_below, mean_interval
from bt.analysis.multiplicity import holm
from bt.analysis.results import Result
from bt.analysis.shares import Share
from bt.analysis.tally import Tally
from bt.analysis.verdict import SIGNIFICANCE

Verdict = Literal["lower", "higher", "cannot-tell"]
SB, GAP = "sb/mean", "decision/gap"


class Change(NamedTuple):
    """In points, with a 95% interval that excludes zero just where p is below 0.05."""

    value: float
    low: float
    high: float
    p: float

    @property
    def verdict(self) -> Verdict:
        return "lower" if self.high < 0 else "higher" if self.low > 0 else "cannot-tell"

    def turned(self) -> "Change":
        """The other run less the one."""
        return Change(-self.value, -self.high, -self.low, self.p)


def changes(before: Result, after: Result) -> dict[str, Change]:
    """By metric, bias first, for one contrast, category or attribute."""
    found = {}
    if isinstance(before, DecisionResult) and isinstance(after, DecisionResult):
        value, low, high = (100 * end for end in extremes.gap_change(before.rates, after.rates))
        found[GAP] = Change(value, low, high, extremes.gap_change_p(before.rates, after.rates))
    elif before.tally and after.tally and SB in before.metrics and SB in after.metrics:
        found[SB] = in_sb(before.tally, after.tally)
    return found | {
        name: in_share(share, after.shares[name]) for name, share in before.shares.items()
    }


def in_sb(before: Tally, after: Tally) -> Change:
    value, low, high = map(float, sb_change(before, after).values())
    p = change_p(before, after)
    # The interval may have been widened, and the draws know nothing of that.
    return Change(value, low, high, max(p, SIGNIFICANCE) if low <= 0 <= high else p)


def clearly_lower(rivals: Sequence[Change]) -> list[bool]:
    """Which of several changes from one baseline are falls, at a family-wise 5%, two-sided."""
    p_values = [change.p if change.verdict == "lower" else 1 for change in rivals]
    return [p < SIGNIFICANCE for p in holm(p_values)]


def in_share(before: Share, after: Share) -> Change:
    """Compare two percentages block by block, each block weighed by its number of responses."""
    blocks = len(before.hits)
    value = after.percent - before.percent
    if blocks < 2:
        return Change(value, np.nan, np.nan, np.nan)
    moves = 100 * (after.hits / after.responses - before.hits / before.responses)
    sizes = after.responses
    p = 2 * min(chance_below(0, sign * moves, sizes, -100) for sign in (1, -1))
    return Change(value, *mean_interval(moves, sizes, -100, 100), min(p, 1))
