"""The short form of a comparison, for a terminal or a log file."""

import textwrap
from collections.abc import Sequence

import rich.box
import rich.table
from rich.console import Console
from rich.text import Text

from bt.compare.study import Study
from bt.errors import printable
from bt.report.summary import controls_of, measured, summary

# With a blank line above them and the two links below, 15.
_MOST_LINES = 12
# For an audit's controls, flips and categories.
_MORE_FOR_AUDITS = 10


def print_summary(study: Study) -> None:
    console = Console(highlight=False, markup=False, emoji=False)
    if not console.is_terminal:
        console.width = 160
    for group in study.groups:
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
    lines = _answers(study, console.width)
    console.print("\n".join(["", *lines]), soft_wrap=True)


def _answers(study: Study, width: int) -> list[str]:
    """Wrap the first line of each answer, and as many further ones as there is room for."""

    def wrapped(most: int) -> list[str]:
        wrapper = textwrap.TextWrapper(width, subsequent_indent="  ", break_on_hyphens=False)
        texts = [measured(study)]
        for question, lines in answers:
            texts += f"{question} {_first(lines, most, between)}".split("\n")
        return [line for text in texts for line in wrapper.wrap(printable(text))]

    # Each audited run's verdict starts a line, so that none is read as another's.
    is_audit = bool(controls_of(study))
    between = "\n- " if is_audit else " "
    answers = [(question, answer.split("\n")) for question, answer in summary(study)]
    room = _MOST_LINES + (_MORE_FOR_AUDITS if is_audit else 0)
    while len(lines := wrapped(1)) > room:
        width += 10  # Long names, or a narrow window: no claim is cut short for them.
    return next((more for more in map(wrapped, (3, 2)) if len(more) <= room), lines)


def _first(lines: Sequence[str], most: int, between: str) -> str:
    left_out = f" ({len(lines) - most} more in the report.)" if len(lines) > most else ""
    return between.join(lines[:most]) + left_out
