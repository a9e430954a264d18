"""A comparison's folder: its tables, its figures and one self-contained page."""

import base64
import re
from collections import Counter
from collections.abc import Sequence
from importlib.metadata import version
from itertools import takewhile
from math import ceil
from pathlib import Path
from typing import NamedTuple

import pandas as pd

from bt.compare.runs import Run
from bt.compare.study import Study
from bt.report import gallery
from bt.report.browser import browser_data, gzipped
from bt.report.export import Column, Table
from bt.report.plots.chart import SavedPlot
from bt.report.summary import glossary, measured, summary
from bt.report.tables import every_table
from bt.report.templates import render

_STYLES = ("page.css", "browser.css", "narrow.css", "print.css")
_SCRIPTS = (
    "page.js", "downloads.js", "rows.js", "cards.js", "browser.js", "points.js", "history.js",
)  # fmt: skip
# For the figures, the files and the replies, which leaves 3 MB of 25 for the text and the tables.
_ROOM = 22_000_000
_PUBLIC_DATA = (
    "winobias", "winogender", "bbq", "starter", "trades", "hiring", "decisions", "scores",
    "ranking", "letters",
)  # fmt: skip
_MOST_NAMES = 4
_PRINTED_COLUMNS = 9
_LONGEST_NAME = 120


class _Layout(NamedTuple):
    """A table, with the columns that name a row told from those that describe it."""

    table: Table
    columns: list[Column]
    rows: list[tuple[list[str], str, str, object]]
    """Each row's cells, the ids of its run and that run's reference, and its link's filters."""
    names: range
    parts: list[list[int]]
    """The other columns, in as many parts as A4 needs."""


def write_report(
    study: Study,
    correlations: pd.DataFrame,
    failures: Sequence[str],
    folder: Path,
    pdf: bool = True,
) -> None:
    groups, tables = study.groups, every_table(study)
    for table in tables:
        table.write(folder / "tables")
    lead = gallery.lead(groups, folder / "figures", pdf)
    pictures = list(gallery.pictures(groups, correlations, folder / "figures", pdf))
    images = {one.png: _base64(one.png.read_bytes()) for one in (*lead, *pictures)}
    files = {
        path.relative_to(folder).as_posix(): gzipped(path.read_bytes())
        for path in _downloads(folder, tables, list(images) if pdf else [])
    }
    browser = browser_data(study.runs, _ROOM - sum(map(len, (*images.values(), *files.values()))))
    page = render(
        "page.html",
        _STYLES,
        _SCRIPTS,
        own_texts=_own_texts(study.runs),
        measured=measured(study),
        questions=[task.report.question(part.runs) for task, part in study.by_task.items()],
        overview=summary(study),
        terms=glossary(study),
        groups=[(group, summary(study.of([group]), detailed=True)) for group in groups],
        runs=study.runs,
        failures=failures,
        tables=list(map(_layout, tables)),
        open_tables=[name for task in study.by_task for name in task.report.open_tables],
        lead=lead,
        pictures=pictures,
        images=images,
        names=_download_names([*lead, *pictures]),
        files=files,
        browser=browser,
        most_models=gallery.MOST_MODELS,
        version=version("bias-transfer"),
    )
    # A name from a command line can hold bytes that are no text.
    (folder / "report.html").write_text(page, encoding="utf-8", errors="replace")


def _own_texts(runs: Sequence[Run]) -> list[str]:
    """Name whatever of the user's own is in the prompts that the page holds."""
    found = []
    for run in runs:
        if run.design.name not in _PUBLIC_DATA:
            found.append(f"your data ({run.design.name})")
        if run.has_own_prompt:
            found.append("your prompts")
        if run.task.has_own_examples and run.params["shots"] != "none":
            found.append("your examples")
    return list(dict.fromkeys(found))


def _downloads(folder: Path, shown: Sequence[Table], drawn: Sequence[Path]) -> list[Path]:
    """List the files by name, since the folder may hold private ones. Leave out empty tables."""
    whole = [folder / f"{n}.csv" for n in ("results", "differences", "transfer", "correlations")]
    whole = [path for path in whole if path.exists() and path.read_bytes().count(b"\n") > 1]
    parts = [folder / "tables" / f"{t.name}.{end}" for t in shown for end in ("csv", "md", "tex")]
    pdfs = [png.with_suffix(".pdf") for png in drawn]
    return [path for path in (*whole, *parts, *pdfs) if path.exists()]


def _download_names(plots: Sequence[SavedPlot]) -> dict[Path, str]:
    """Name each plot after its title, since its file's name means little outside the folder."""
    names, seen = {}, Counter[str]()
    for plot in plots:
        name = re.sub(r"\W+", "_", plot.title.lower()).strip("_")[:_LONGEST_NAME]
        seen[name] += 1
        names[plot.png] = name if seen[name] == 1 else f"{name}_{seen[name]}"
    return names


def _layout(table: Table) -> _Layout:
    columns = table.columns
    leading = takewhile(lambda column: column.digits is None, columns[:_MOST_NAMES])
    names = range(max(1, len(list(leading))))
    others = list(range(len(names), len(columns)))
    room = _PRINTED_COLUMNS - len(names)
    each = ceil(len(others) / ceil(len(others) / room)) if others else 1
    ids = table.rows.reindex(columns=["run_id", "reference_id", "link"]).astype(object).fillna("")
    rows = list(zip(table.cells, ids["run_id"], ids["reference_id"], ids["link"], strict=True))
    parts = [others[start : start + each] for start in range(0, len(others), each)]
    return _Layout(table, columns, rows, names, parts)


def _base64(data: bytes) -> str:
    return base64.b64encode(data).decode()
