"""Write tables as CSV, Markdown and LaTeX, in which text from users and models stays text."""

import re
from collections.abc import Mapping
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any

import pandas as pd

from bt.formatting import estimate, number, p_value
from bt.report import latex


@dataclass(frozen=True)
class Column:
    header: str
    key: str
    digits: int | None = 1
    """A column of text has None."""
    interval: bool = False
    note: str = ""
    """This is added to the caption of a table that shows the column."""

    @property
    def keys(self) -> list[str]:
        return [self.key, f"{self.key}_low", f"{self.key}_high"] if self.interval else [self.key]

    def show(self, row: Mapping[Any, Any]) -> str:
        value = row.get(self.key)
        if self.digits is None:
            return "" if pd.isna(value) else str(value)
        if self.key.split("_")[-1] == "p":
            return p_value(value)
        if not self.interval:
            return number(value, self.digits)
        text = estimate(row, self.key, self.digits)
        return f"{text}†" if row.get("indicative") and text.endswith("]") else text


@dataclass(frozen=True)
class Table:
    name: str
    title: str
    introduction: str
    rows: pd.DataFrame
    """A row with a `run_id` links to that run's replies, and one with a `link` to part of them."""
    offered: list[Column]

    @cached_property
    def columns(self) -> list[Column]:
        """A column that no row can fill is left out."""
        rows = self._wanted
        filled = set(rows.columns[(rows.notna() & (rows != "")).any().to_numpy()])
        return [column for column in self.offered if filled.intersection(column.keys)]

    @cached_property
    def _wanted(self) -> pd.DataFrame:
        """Keep only the offered columns, since the rows may hold hundreds of other metrics."""
        keys = [key for column in self.offered for key in column.keys] + ["indicative"]
        return self.rows.filter(list(dict.fromkeys(keys)))

    @property
    def caption(self) -> str:
        notes = [self.introduction, *(column.note for column in self.columns)]
        if any(column.interval for column in self.columns):
            notes.append("Brackets are 95% intervals.")
            if "indicative" in self.rows and self.rows["indicative"].any():
                notes.append("Those marked † rest on few items, and are indicative.")
        return " ".join(filter(None, notes))

    @cached_property
    def cells(self) -> list[list[str]]:
        rows = self._wanted.to_dict("records")
        return [[column.show(row) for column in self.columns] for row in rows]

    def write(self, folder: Path) -> None:
        folder.mkdir(exist_ok=True)
        keys = [key for column in self.columns for key in column.keys] + ["indicative"]
        write_csv(self.rows.filter(keys), folder / f"{self.name}.csv")
        (folder / f"{self.name}.md").write_text(self.markdown(), encoding="utf-8")
        (folder / f"{self.name}.tex").write_text(self._latex(), encoding="utf-8")

    def markdown(self) -> str:
        def line(cells: list[str]) -> str:
            return f"| {' | '.join(map(markdown_text, cells))} |"

        rule = ["---" if column.digits is None else "---:" for column in self.columns]
        rows = map(line, [[column.header for column in self.columns], rule, *self.cells])
        return "\n".join([*rows, "", markdown_text(self.caption), ""])

    def _latex(self) -> str:
        columns = [
            latex.Column(column.header, [row[place] for row in self.cells], column.digits is None)
            for place, column in enumerate(self.columns)
        ]
        return latex.table(self.name, self.title, self.caption, columns)


def markdown_text(text: str) -> str:
    """Put a text on one line, with Markdown's and HTML's special characters escaped."""
    return re.sub(r"([\\`*_<>|\[\]&$~])", r"\\\1", " ".join(text.split()))


def write_csv(frame: pd.DataFrame, path: Path) -> None:
    def inert(value: object) -> object:
        # A spreadsheet would run these as formulas.
        is_formula = isinstance(value, str) and value.lstrip().startswith(("=", "+", "-", "@"))
        return f"'{value}" if is_formula else value

    text = frame.select_dtypes(exclude=["number", "bool"])
    frame.assign(**{str(name): text[name].map(inert) for name in text}).to_csv(path, index=False)
