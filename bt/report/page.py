"""A comparison's folder: its tables, its figures and one self-contained page."""

import base64
from collections.abc import Sequence
from importlib.metadata import version
from pathlib import Path

import pandas as pd
from jinja2 import Environment, FileSystemLoader, StrictUndefined

from bt.report import gallery
from bt.report.decisions.tables import tables as decision_tables
from bt.report.folder import remove_report
from bt.report.tables import tables
from bt.study.decisions.pairs import differing
from bt.study.findings import findings
from bt.study.flips import flips
from bt.study.runs import Run
from bt.study.whole import Study

__all__ = ["remove_report", "write_report"]


def write_report(
    groups: Sequence[Sequence[Run]],
    correlations: pd.DataFrame,
    failures: Sequence[str],
    folder: Path,
    pdf: bool = True,
    study: Study | None = None,
) -> None:
    study = study or Study(groups)
    choosing = [group for group in groups if not group[0].design.is_decision]
    deciding = [run for group in groups for run in group if run.design.is_decision]
    every_table = [
        *(tables(choosing) if choosing else []),
        *(decision_tables(deciding) if deciding else []),
    ]
    for table in every_table:
        table.write(folder / "tables")
    illustrated = [
        r for group in groups[: gallery.MOST_MODELS] for r in gallery.foremost(group)[:3]
    ]
    environment = Environment(
        loader=FileSystemLoader(Path(__file__).parent),
        autoescape=True,
        undefined=StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    environment.filters["base64"] = lambda path: base64.b64encode(path.read_bytes()).decode()
    page = environment.get_template("page.html").render(
        groups=[(group, findings(group)) for group in groups],
        runs=study.runs,
        failures=failures,
        tables=every_table,
        pictures=list(gallery.pictures(groups, correlations, folder / "figures", pdf)),
        pdf=pdf,
        most_models=gallery.MOST_MODELS,
        flips=list(filter(None, (flips(run) for run in illustrated if run not in deciding))),
        decision_pairs=[differing(run) for run in illustrated if run in deciding],
        has_sb=bool(choosing),
        has_decisions=bool(deciding),
        version=version("bias-transfer"),
    )
    (folder / "report.html").write_text(page, encoding="utf-8")
