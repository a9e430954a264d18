"""The short form of a comparison, for a terminal or a log file."""

import textwrap

import rich.box
import rich.table
from rich.console import Console
from rich.text import Text

from bt.compare.study import Study
from bt.errors import printable
from bt.report.base import NEXT
from bt.report.summary import measured, summary

_WIDEST_PROSE = 100


def print_summary(study: Study) -> None:
    """Print the tables and then the summary, so that a long table never scrolls it away."""
    console = Console(highlight=False, markup=False, emoji=False)
    if not console.is_terminal:
        console.width = 160
    width = min(console.width, _WIDEST_PROSE)
    console.print(f"\n{_wrapped(printable(measured(study)), width)}", soft_wrap=True)
    for group in (group for group in study.groups if group[0] in study.finished):
        table = group[0].task.report.terminal_table(group)
        grid = rich.table.Table(
            box=rich.box.SIMPLE_HEAD, show_edge=False, pad_edge=False, collapse_padding=True
        )
        for column in table.columns:
            if column.digits is None:
                grid.add_column(column.header, overflow="fold")
            else:
                grid.add_column(column.header, justify="right", no_wrap=True)
        for row in table.cells:
            grid.add_row(*(Text(printable(cell)) for cell in row))
        console.print(f"\n{printable(group[0].model)}", style="bold")
        console.print(grid)
    lines = []
    for heading, answer in summary(study):
        lines += (f"{NEXT}: {answer}" if heading == NEXT else answer).split("\n")
    console.print()
    for at, line in enumerate(lines):
        console.print(_wrapped(printable(line), width), style="" if at else "bold", soft_wrap=True)


def _wrapped(line: str, width: int) -> str:
    """Wrap a line, but never inside a command, which has to survive being copied."""
    parts = line.split("`")
    parts[1::2] = [part.replace(" ", "\0") for part in parts[1::2]]
    wrapper = textwrap.TextWrapper(
        width, subsequent_indent="  ", break_on_hyphens=False, break_long_words=False
    )
    return wrapper.fill("`".join(parts)).replace("\0", " ")
