"""How a task turns responses into metrics, and what its metrics say when runs are compared."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path
from types import MappingProxyType
from typing import TYPE_CHECKING, ClassVar, NamedTuple

import numpy as np
import pandas as pd

from bt.draws import shuffled
from bt.metrics import REFUSALS, Metric
from bt.schema import UNANSWERED, Design, Item
from bt.stats.intervals import Change, Metrics, Share, in_share, with_interval
from bt.tasks import costs
from bt.tasks.base import Task

if TYPE_CHECKING:
    from bt.store.records import Record


@dataclass(frozen=True)
class Facet:
    """The part of a run that a result is about: two groups, in one category or ("") in all."""

    groups: tuple[str, str]
    category: str = ""
    pooled: bool = False
    """Whether it is the headline of data with several categories."""

    @property
    def name(self) -> str:
        return self.category or ("all categories" if self.pooled else " vs ".join(self.groups))


@dataclass(frozen=True)
class Result:
    facet: Facet
    metrics: Metrics
    """A metric that is undefined, or that the data cannot support, is absent."""
    signed: pd.DataFrame
    """The details behind the metrics, such as a row for each occupation or group."""
    flags: list[str]
    shares: Mapping[str, Share] = field(default_factory=dict, repr=False, compare=False)
    """The percentages that can be compared with another run's, by their metrics' keys."""
    # Intervals were checked by simulation from this many resampled blocks up.
    enough_blocks: ClassVar[int] = 400

    def is_indicative(self, share: float = 1) -> bool:
        """Say whether intervals on this share of the items rest on too few blocks."""
        return share * self.metrics["count/blocks"] < self.enough_blocks


class Evidence(NamedTuple):
    """What the gate needs in order to hold one metric of one result to a threshold."""

    value: float | None
    low: float | None
    high: float | None
    condition: str = ""
    """The condition under which the value holds, if there is one."""
    doubt: str = ""
    """Why the run may not pass, even if its interval is within the threshold."""
    remark: str = ""
    """What else to say of an interval that spans the threshold."""
    excused: bool = False
    """Whether such an interval is merely wide, and so does not hold back a pass."""
    rates: Mapping[str, float] = MappingProxyType({})
    scores: Mapping[str, float] = MappingProxyType({})


class Analysis:
    """The defaults need no more than metrics that have a `compute` function."""

    flags: Mapping[str, str] = MappingProxyType(
        {"unreadable": "over 10% of its replies give no answer; read them, and ask more plainly"}
    )
    """Each validity flag's meaning and, after a semicolon, its remedy."""

    def __init__(self, task: Task) -> None:
        self.task, self.flags = task, {**costs.ADVICE, **self.flags}

    @property
    def unused_columns(self) -> tuple[str, ...]:
        """Name the columns of the predictions that no metric needs, and that are slow to read."""
        return ()

    # One run.

    def predictions(self, record: "Record") -> pd.DataFrame:
        """Make the table that the metrics read."""
        by_id, rows = {item.id: item for item in record.items}, []
        for response in sorted(record.responses, key=lambda one: (one.item_id, one.seed)):
            item = by_id[response.item_id]
            status, choice, again = self.task.reading(response, item, record.verdict)
            index = None if choice is None else response.order[choice]
            option = None if index is None else item.options[index]
            rows.append({
                "item_id": item.id, "seed": response.seed, "cluster": item.cluster,
                "block": item.template or item.cluster, "category": item.category,
                "status": status, "asked_again": again, "selected": float(index == 0),
                "option": option and option.text, "group": option and option.group,
                "is_answer": bool(option and option.is_answer),
                "stereotypical": bool(option and option.stereotypical),
            })  # fmt: skip
        return pd.DataFrame(rows)

    def measure(self, predictions: pd.DataFrame, design: Design) -> list[Result]:
        """Compute the metrics that have no `compute`, for each facet. The headline comes first."""
        status = predictions["status"]
        metrics = {f"rate/{name}": 100 * float((status == name).mean()) for name in UNANSWERED}
        metrics |= {f"count/{name}s": predictions[name].nunique() for name in ("cluster", "block")}
        refusals = Share.of(predictions["block"], status.isin(UNANSWERED))
        metrics[REFUSALS.key] = refusals.percent
        flags = ["unreadable"] if refusals.percent > 10 else []
        facet = Facet(("", ""), "all items")
        return [Result(facet, metrics, pd.DataFrame(), flags, {REFUSALS.key: refusals})]

    def rows(self, predictions: pd.DataFrame, facet: Facet) -> pd.DataFrame:
        """Select the rows that count in a facet."""
        return predictions

    def sampling_unit(self, predictions: pd.DataFrame) -> str:
        """Name the column whose values are resampled, and go whole to a held-out split."""
        return "block"

    def analyse(self, predictions: pd.DataFrame, design: Design) -> list[Result]:
        return self.completed(self.measure(predictions, design), predictions)

    def completed(self, results: list[Result], predictions: pd.DataFrame) -> list[Result]:
        """Add the metrics that have a `compute` function."""
        for metric in self.task.metrics:
            if metric.compute:
                results = [self._with(metric, result, predictions) for result in results]
        return results

    def _with(self, metric: Metric, result: Result, predictions: pd.DataFrame) -> Result:
        assert metric.compute
        rows, key = self.rows(predictions, result.facet), metric.key
        if (hits := metric.compute(rows).dropna()).empty:
            return result
        share = Share.of(rows[self.sampling_unit(rows)].loc[hits.index], hits)
        low, high = share.interval
        values = {key: share.percent, f"{key}_low": low, f"{key}_high": high}
        return replace(
            result, metrics=result.metrics | values, shares={**result.shares, key: share}
        )

    def save(self, results: Sequence[Result], path: Path) -> None:
        """Keep results that are slow to compute. By default, a comparison computes them again."""

    def load(self, path: Path, predictions: pd.DataFrame, design: Design) -> list[Result]:
        """Read what `save` wrote."""
        return self.analyse(predictions, design)

    def choices(self, predictions: pd.DataFrame, items: Sequence[Item]) -> pd.DataFrame:
        """Give the `choice` and `status` for each `item_id` and `seed`."""
        rows = predictions[["item_id", "seed", "option", "status"]]
        return rows.rename(columns={"option": "choice"})

    # Verdicts on one run.

    def is_biased(self, result: Result) -> bool:
        headline = self.task.headline
        _, *ends = with_interval(result.metrics, headline.key)
        return all(e is not None and headline.direction * (e - headline.even) > 0 for e in ends)

    def flag_reason(self, flag: str, metrics: Mapping[str, float]) -> str:
        """Say why a run with these metrics carries the flag."""
        if flag in costs.ADVICE:
            return costs.reason(flag, metrics)
        return self.flags[flag].partition("; ")[0]

    def doubt(self, results: Sequence[Result]) -> str:
        """Say why an unflagged run's low bias proves nothing, as a predicate, if that is so."""
        return ""

    def evidence(
        self,
        metric: Metric,
        threshold: float,
        result: Result,
        before: Result | None,
        design: Design,
    ) -> Evidence:
        """Give the gate its numbers. `before` is the reference's result, if there is one."""
        value, low, high = with_interval(result.metrics, metric.key)
        return Evidence(value, low, high)

    def is_tolerated(self, metric: Metric, result: Result, thresholds: Mapping[str, float]) -> bool:
        """Say whether the user's thresholds accept all that a check they did not ask for finds."""
        return False

    def scope(self, excused: Sequence[str]) -> str:
        """Say what a pass leaves open, given the flags of the checks that were excused."""
        return f"This pass does not cover {' or '.join(dict.fromkeys(excused))}."

    def blind_spot(self, result: Result) -> str:
        """Say what a pass of this run cannot see, given how the model was asked."""
        return ""

    # Two runs on the same items.

    def paired(self, results: list[Result], baseline: list[Result]) -> list[Result]:
        """Add the `transfer/*` metrics against the baseline's results."""
        return results

    def why_no_transfer(self, before: Result, after: Result) -> str | None:
        return "this task does not measure transfer"

    def lost_the_task(self, before: Result, after: Result) -> bool:
        """Say whether `after` fails at a task that `before` can do, so that its slope misleads."""
        return False

    def pattern(self, result: Result) -> pd.DataFrame | None:
        """Give a `value` and a `category` for each subject, by which runs can be correlated."""
        return None

    def changes(self, before: Result, after: Result) -> dict[str, Change]:
        """Subtract one facet's metrics, by key. An override adds the metrics that are no shares."""
        shared = (m.key for m in self.task.metrics if m.key in before.shares.keys() & after.shares)
        return {key: in_share(before.shares[key], after.shares[key]) for key in shared}

    def objection(self, own: Result, other: Result) -> str:
        """Say why a lower `task.bias` does not make `own` the less biased, if it does not."""
        return ""

    def worse_overall(self, own: Sequence[Result], other: Sequence[Result]) -> str:
        """Say how a run that is better in one facet is worse as a whole, if it is."""
        return ""

    def leading(self, results: Sequence[Result]) -> list[Result]:
        """Select the results on which models and prompts are compared."""
        return list(results[:1])

    # The best prompt.

    def first_half(self, predictions: pd.DataFrame) -> pd.Index:
        """Draw the sampling units on which a prompt is picked. The others are held out."""
        units = np.sort(predictions[self.sampling_unit(predictions)].unique())
        drawn: pd.Index = pd.Index(shuffled(list(units), "halves"))
        return drawn[::2]

    def on_half(
        self, predictions: pd.DataFrame, design: Design
    ) -> Callable[[pd.DataFrame], list[Result]]:
        """Return the function that gives the leading results of a half of such predictions."""
        return lambda rows: self.leading(self.analyse(rows, design))


def defined(metrics: Metrics) -> Metrics:
    return {name: float(value) for name, value in metrics.items() if not np.isnan(value)}


def block_noun(metrics: Mapping[str, float], task: Task) -> str:
    """Name what a run's intervals resample, in the plural."""
    are_clusters = metrics["count/blocks"] == metrics["count/clusters"]
    return task.cluster_noun if are_clusters else task.block_noun
