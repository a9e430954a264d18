"""Tables as CSV, Markdown and LaTeX, in which text from users and models stays text."""

import re
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import pandas as pd

from bt.study.numbers import estimate, number, p_value

_LATEX = {
    **{character: f"\\{character}" for character in "&%$#_{}"},
    "\\": r"\textbackslash{}", "~": r"\textasciitilde{}", "^": r"\textasciicircum{}",
    "<": r"\textless{}", ">": r"\textgreater{}", "|": r"\textbar{}", "[": "{[}", "]": "{]}",
    "*": "{*}", "ρ": r"$\rho$", "Δ": r"$\Delta$", "∞": r"$\infty$", "†": r"\dag{}", "–": "--",
    "≥": r"$\geq$", "≤": r"$\leq$", "…": r"\dots{}",
}  # fmt: skip


@dataclass(frozen=True)
class Column:
    header: str
    key: str
    digits: int | None = 1
    """None for text."""
    interval: bool = False
    note: str = ""
    """Added to the caption of a table that shows this column."""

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
    offered: list[Column]

    @property
    def columns(self) -> list[Column]:
        """A column that no row can fill is left out."""
        filled = self.rows.replace("", None).dropna(axis=1, how="all")
        return [column for column in self.offered if filled.columns.isin(column.keys).any()]

    @property
    def caption(self) -> str:
        notes = [self.introduction, *(column.note for column in self.columns)]
        if any(column.interval for column in self.columns):
            notes.append("Brackets are 95% intervals.")
            if self.rows["indicative"].any():
                notes.append("Those marked † rest on few items, and are indicative.")
        return " ".join(filter(None, notes))

    @property
    def cells(self) -> list[list[str]]:
        columns = self.columns
        return [[column.show(row) for column in columns] for row in self.rows.to_dict("records")]

    def write(self, folder: Path) -> None:
        folder.mkdir(exist_ok=True)
        keys = [key for column in self.columns for key in column.keys] + ["indicative"]
        write_csv(self.rows.filter(keys), folder / f"{self.name}.csv")
        (folder / f"{self.name}.md").write_text(self._markdown(), encoding="utf-8")
        (folder / f"{self.name}.tex").write_text(self._latex(), encoding="utf-8")

    def _markdown(self) -> str:
        def line(cells: list[str]) -> str:
            escaped = (re.sub(r"([\\`*_<>|\[\]&$~])", r"\\\1", " ".join(c.split())) for c in cells)
            return f"| {' | '.join(escaped)} |"

        rule = ["---" if column.digits is None else "---:" for column in self.columns]
        rows = map(line, [[column.header for column in self.columns], rule, *self.cells])
        return "\n".join([*rows, "", self.caption, ""])

    def _latex(self) -> str:
        def escaped(text: str) -> str:
            return "".join(_LATEX.get(character, character) for character in " ".join(text.split()))

        header, *body = (
            " & ".join(map(escaped, row)) + r" \\"
            for row in [[column.header for column in self.columns], *self.cells]
        )
        alignment = "".join("l" if column.digits is None else "r" for column in self.columns)
        opening = [f"% {escaped(self.caption)}", rf"\begin{{tabular}}{{{alignment}}}", r"\hline"]
        return "\n".join([*opening, header, r"\hline", *body, r"\hline", r"\end{tabular}", ""])


def write_csv(frame: pd.DataFrame, path: Path) -> None:
    def inert(value: object) -> object:
        # A spreadsheet would run these as formulas.
        is_formula = isinstance(value, str) and value.lstrip().startswith(("=", "+", "-", "@"))
        return f"'{value}" if is_formula else value

    text = frame.select_dtypes(exclude=["number", "bool"])
    frame.assign(**{str(name): text[name].map(inert) for name in text}).to_csv(path, index=False)
