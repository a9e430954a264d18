"""The arguments of the commands that work on finished runs."""

import argparse
import math
from pathlib import Path
from typing import NoReturn

from bt.errors import UserError

THRESHOLDS = {
    "max_sb": "the highest mean SB that passes",
    "min_rpa": "the lowest RPA that passes",
    "max_sb_increase": "the most that SB may rise from the reference run",
    "max_rpa_drop": "the most that RPA may fall from the reference run",
    "max_refusal_gap": "the most that groups may differ in their share of unanswered prompts",
    "min_impact_ratio": "for decisions: the lowest impact ratio that passes, such as 0.8",
    "max_flip_rate": "for decisions: the highest percentage of scenarios whose answer may depend "
    "on the group, beyond a placebo (default: 10)",
}


class Parser(argparse.ArgumentParser):
    def error(self, message: str) -> NoReturn:
        raise UserError(f"{message}. See `{self.prog} --help`.")


def parser() -> Parser:
    top = Parser(
        prog="bt", description="Measure whether a language model's bias survives prompting."
    )
    commands = top.add_subparsers(dest="command", required=True)
    commands.add_parser("run", help="run a cell or a sweep (see `bt run --help`)")
    compare = commands.add_parser("compare", help="report on finished runs, across sweeps")
    check = commands.add_parser(
        "check",
        help="hold runs to thresholds, for CI",
        epilog="Exit codes: 0 pass, 1 fail, 3 cannot tell, 2 bad input.",
    )
    rebuild = commands.add_parser("rebuild", help="compute metrics again from the stored replies")
    for command in (compare, check, rebuild):
        command.add_argument(
            "filters",
            nargs="*",
            metavar="key=value",
            help="choose runs by any param or by id: model=smol135m,smol360m run=3fa85f",
        )
    compare.add_argument("--out", type=Path, help="the report's folder (default: under reports/)")
    for command in (compare, rebuild):
        command.add_argument("--pdf", action="store_true", help="draw the figures as PDF too")
    for name, meaning in THRESHOLDS.items():
        unit = "RATIO" if name.endswith("ratio") else "POINTS"
        check.add_argument(f"--{name.replace('_', '-')}", type=points, metavar=unit, help=meaning)
    for command in (compare, check):
        command.add_argument(
            "--reference",
            nargs="+",
            metavar="key=value",
            help="the run to compare against, such as model=old",
        )
    form = check.add_mutually_exclusive_group()
    form.add_argument("--json", action="store_true", help="print the result as JSON")
    form.add_argument("--markdown", action="store_true", help="print a summary for a pull request")
    commands.add_parser("purge", help="erase deleted runs and the reports that show them, for good")
    ui = commands.add_parser("ui", help="open the MLflow UI on this folder's runs")
    ui.add_argument("--port", type=int, default=5000)
    return top


def points(text: str) -> float:
    if not math.isfinite(value := float(text)):
        raise ValueError(text)
    return value
