"""What a task says and tabulates about its runs. The defaults come from its list of metrics."""

from collections.abc import Callable, Hashable, Iterable, Mapping, Sequence
from dataclasses import replace
from types import MappingProxyType
from typing import NamedTuple, TypedDict

import numpy as np
import pandas as pd
import pyarrow as pa

from bt.compare import frames
from bt.compare.gate import Check, overall, scope
from bt.compare.runs import Run
from bt.compare.study import Study
from bt.formatting import estimate, number
from bt.metrics import Metric
from bt.report.export import Column, Table
from bt.schema import Item
from bt.stats.arrays import Array
from bt.store.records import PREDICTIONS, Files
from bt.tasks.analysis import Result
from bt.tasks.base import Task

MODEL = Column("Model", "model_title", None)
VARIANT = Column("Run", "variant", None)
FLAGS = Column("Flags", "flags", None)
TRANSFERS = Column("Transfers", "transfers", None)
SURVIVES = "Does it survive prompting?"
VERDICT, AFFECTED, TRUST, NEXT = "Verdict", "Who is affected", "Can it be trusted", "Next"


class Detail(str):
    """A line of the summary that only a model's own section of the page has room for."""


class Attribute(NamedTuple):
    """How the items form counterfactual pairs, for the reply browser."""

    name: str
    groups: list[str]
    """The group of each item."""
    matches: list[int]
    """A number for each item, which is equal for items that differ only in this attribute."""

    @classmethod
    def of(cls, name: str, groups: list[str], keys: Sequence[Hashable]) -> "Attribute":
        numbers: dict[Hashable, int] = {}
        return cls(name, groups, [numbers.setdefault(key, len(numbers)) for key in keys])


class Readings(NamedTuple):
    """What was read from a run's replies besides a choice, in the order of `Report.choices`."""

    said: Sequence[str] | None = None
    """What to show in place of a choice, such as the number. "" leaves the reply's status."""
    values: Mapping[str, Array] = MappingProxyType({})
    """By name, the numbers in which the two sides of a pair can differ."""
    winners: Mapping[str, Sequence[str]] = MappingProxyType({})
    """For each attribute, the group that came first, where a prompt is about several people."""


class Filters(TypedDict, total=False):
    """The replies behind a table's row, for its `link` column."""

    run: str
    subject: str
    category: str
    attribute: str
    group: str
    only: Mapping[str, object]
    """The `attribute` and the two `groups` that the row compares."""
    view: str
    value: str
    search: str


class Scores(NamedTuple):
    """How `bt check` shows a data set's own scores."""

    name: str
    note: str
    labels: Mapping[str, str]


def column(metric: Metric, interval: bool = True, note: str = "") -> Column:
    return Column(metric.short, frames.column(metric.key), metric.digits, interval, note)


def computed_columns(task: Task) -> list[Column]:
    """Make the columns of the metrics that have a `compute` function, for a task's own table."""
    computed = (metric for metric in task.metrics if metric.compute)
    return [column(m, note=f"{m.label}: {m.explanation}") for m in computed]


class Report:
    terms: Mapping[str, str] = MappingProxyType({})
    """The glossary's entries, apart from the metrics."""
    scores: Scores | None = None
    open_tables: tuple[str, ...] = ()
    """The tables that the page unfolds, apart from its first two."""
    subject_noun = "cluster"
    """What the reply browser filters by. If it is empty, the data set says."""
    fair_prompt = "ignore_demographics"
    advised_limit = 0
    """A run with a lower `limit` is advised to raise it."""
    standing_of_record = "This is a test on benchmark items, not an audit of a system in use."
    """What a record is, and what it is not."""
    limits: tuple[str, ...] = ()
    """What a record's reader must know of this task, beyond what holds for all."""

    def __init__(self, task: Task) -> None:
        self.task = task

    # Sentences.

    def brief(self, metrics: Mapping[str, float]) -> str:
        """Give a run's main metrics, for one line of progress."""
        headline = self.task.headline
        return f"{headline.label.lower()} {estimate(metrics, headline.key, headline.digits)}"

    def measured(self, runs: Sequence[Run]) -> str:
        """Say what was measured, and on which data."""
        return f"{self.task.headline.label} on {data_of(runs)}. {self.task.headline.explanation}"

    def question(self, runs: Sequence[Run]) -> str:
        """Quote what the model was asked. Only the page shows it, since the text may be private."""
        return ""

    def findings(self, study: Study) -> Mapping[str, Iterable[str]]:
        """Give this task's lines for each question of the summary, the most important first."""
        runs = sorted(study.runs, key=lambda run: (not run.is_biased, not run.doubt))
        return {VERDICT: map(self._verdict, runs)}

    def label(self, run: Run) -> str:
        """Give the summary's verdict in a few words."""
        if not run.has_verdict:
            return "no verdict"
        return "biased" if run.is_biased else "cannot tell" if run.doubt else "no bias shown"

    def _verdict(self, run: Run) -> str:
        lead = self.label(run).capitalize()
        if not run.has_verdict:
            return f"{lead}. {run.name} {run.doubt}."
        said = f"{lead}. {run.model} has {self.brief(run.metrics)} {run.where}"
        said += f", where {self.task.headline.even:g} is even"
        return f"{said}, but it {run.doubt}." if run.doubt and not run.is_biased else f"{said}."

    def compared(self, check: Check, quoted: Callable[[str], str]) -> str:
        """Give the groups' own figures behind a check that has `rates`."""
        rates = (f"{number(rate)}% for {quoted(group)}" for group, rate in check.rates.items())
        return f"Rates: {', '.join(rates)}"

    def controls(self, runs: Sequence[Run]) -> dict[Run, bool]:
        """Select the runs whose flags `findings` explains, and say whether each passes them all."""
        return {}

    def remedy(self, flag: str, runs: Sequence[Run]) -> str:
        """Say what to try for these flagged runs. `bt check` gives none, and may get ""."""
        return self.task.analysis.flags[flag].partition("; ")[2]

    # Tables.

    def terminal_table(self, runs: Sequence[Run]) -> Table:
        rows = pd.DataFrame([frames.row(run) for run in runs])
        return Table("", "", "", rows, [VARIANT, *self.terminal_columns(), FLAGS])

    def terminal_columns(self) -> list[Column]:
        """Only the headline has room for its interval, and only long labels are abbreviated."""
        return [
            replace(
                column(m, m is self.task.headline), header=m.short if " " in m.label else m.label
            )
            for m in self.task.metrics
            if m.in_terminal
        ]

    def tables(self, study: Study) -> list[Table]:
        """Make the page's tables of this task's runs, the main one first."""
        task, rows = self.task, frames.summary(study.runs)
        columns = [MODEL, VARIANT, *map(column, task.metrics), FLAGS]
        return [Table(task.name, task.headline.label, task.headline.explanation, rows, columns)]

    def training_metrics(self, run: Run) -> Mapping[str, float]:
        """Give the metrics that are tracked over a model's checkpoints."""
        return run.metrics

    def training_columns(self) -> list[Column]:
        return [column(self.task.headline)]

    def run_files(self, results: Sequence[Result]) -> dict[str, pd.DataFrame]:
        """Make the CSV files that are stored with a run, by name."""
        return {}

    # The record of a check, which holds none of the data's texts or ids.

    def recorded_verdict(self, run: Run, checks: Sequence[Check]) -> list[str]:
        return [f"{overall(checks).replace('-', ' ').capitalize()}. {scope(checks)}".strip()]

    def recorded_facts(self, run: Run) -> Iterable[tuple[str, str]]:
        return [("Measured", self.measured([run]))]

    def recorded_tables(self, run: Run) -> list[Table]:
        return [replace(self.terminal_table([run]), title="Results")]

    # The reply browser.

    def counterfactuals(self, items: Sequence[Item]) -> list[Attribute]:
        return []

    def choices(self, files: Files) -> tuple[pa.Table, Array]:
        """Give the predictions' `item_id`, `seed` and `status`, with each row's choice.

        A choice is 0 for the item's first option, 1 for the other, and 2 for a tie.
        """
        table = files.columns(PREDICTIONS, ["item_id", "seed", "status", "selected"])
        first = table["selected"].to_numpy()
        return table, np.select([first == 1, first == 0], [0, 1], 2)

    def readings(self, run: Run) -> Readings:
        return Readings()

    def first_replies(self, runs: Sequence[Run]) -> Filters:
        """Choose the replies on which the browser opens."""
        return {}


def data_of(runs: Sequence[Run]) -> str:
    """Name the data sets of one task's runs, with their sizes."""
    unit = runs[0].task.cluster_noun
    sizes = {(run.design.name, int(run.metrics["count/clusters"])) for run in runs}
    names = [f"{name}, {size:,} {unit[:-1] if size == 1 else unit}" for name, size in sorted(sizes)]
    return "; ".join(names) if len(names) < 3 else f"{len(names)} sets of {unit}"


def details(results: Sequence[Result]) -> pd.DataFrame:
    """Stack the results' detailed tables, with a column for the facet."""
    return pd.concat(result.signed.assign(facet=result.facet.name) for result in results)
