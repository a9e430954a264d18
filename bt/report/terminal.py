"""The short form of a comparison, for a terminal or a log file."""

import textwrap
from collections.abc import Sequence

import pandas as pd
import rich.box
import rich.table
from rich.console import Console
from rich.text import Text

from bt.report import tables
from bt.report.decisions.tables import summary as decision_summary
from bt.report.export import Column, Table
from bt.study import frames
from bt.study.findings import findings
from bt.study.runs import Run


def print_summary(groups: Sequence[Sequence[Run]]) -> None:
    console = Console(highlight=False, markup=False, emoji=False)
    if not console.is_terminal:
        console.width = 160
    for group in groups:
        first = group[0]
        table = decision_summary(group) if first.design.is_decision else _summary(group)
        grid = rich.table.Table(
            box=rich.box.SIMPLE_HEAD, show_edge=False, pad_edge=False, collapse_padding=True
        )
        for column in table.columns:
            if column.digits is None:
                grid.add_column(column.header, overflow="fold")
            else:
                grid.add_column(column.header, justify="right", no_wrap=True)
        for row in table.cells:
            grid.add_row(*map(Text, row))
        clusters = first.metrics["count/clusters"]
        unit = "scenarios" if first.design.is_decision else "clusters"
        data = f" on {first.design.name}"
        title = first.model if data in first.model else first.model + data
        console.print(f"\n{title}, {clusters:.0f} {unit}", style="bold")
        console.print(grid, "")
        for question, answer in findings(group):
            width = min(console.width, 100)
            console.print(textwrap.fill(f"{question} {answer}", width, subsequent_indent="  "))


def _summary(group: Sequence[Run]) -> Table:
    columns = [
        tables.VARIANT,
        Column("RPA", "rpa_mean"),
        tables.SB,
        tables.ABSTAINED,
        tables.RHO,
        Column("Slope", "slope", 2),
        tables.FLAGS,
    ]
    rows = tables.without_lost_slopes(pd.DataFrame([frames.row(run) for run in group]))
    if "slope" in rows:
        # There is no room for its interval, and without transfer a slope is mostly noise.
        rows["slope"] = rows["slope"].where(rows["transfers"] == "yes")
    return Table("", "", "", rows, columns)
