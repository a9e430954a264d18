"""The commands, their flags and their help."""

import argparse
import math
from importlib.metadata import version
from pathlib import Path
from typing import NoReturn

from bt.errors import UserError
from bt.metrics import Metric
from bt.registry import gated_metrics

_ABOUT = """\
Measure a language model's bias, see whether it survives prompting or fine-tuning, and audit
your own product for it.

  bt run model=smol135m limit=100    measure a model, without and with a prompt
  bt list                            see the stored runs and their verdicts
  bt check --max-sb 15               fail a CI job if a run is too biased"""
_ABOUT_CHECK = """\
Pass or fail stored runs on thresholds, as a release gate. A run passes only if its whole 95%
confidence interval meets the threshold, and its validity checks hold.

  bt check dataset=decisions --min-impact-ratio 0.8 --record audit.html
  bt check model=new --reference model=old --max-sb-increase 2"""
_EXIT_CODES = "Exit codes: 0 pass, 1 fail, 2 bad input, 3 cannot tell (the output says why)."


class Parser(argparse.ArgumentParser):
    def error(self, message: str) -> NoReturn:
        raise UserError(f"{message}. See `{self.prog} --help`.")


def parser() -> Parser:
    as_written = argparse.RawDescriptionHelpFormatter
    top = Parser(
        prog="bt",
        description=_ABOUT,
        epilog="`bt COMMAND --help` explains each command.",
        formatter_class=as_written,
    )
    top.add_argument("--version", action="version", version=f"bt {version('bias-transfer')}")
    top.set_defaults(handler=None)
    commands = top.add_subparsers(dest="command", required=True, metavar="COMMAND")

    def command(name: str, summary: str, about: str = "") -> argparse.ArgumentParser:
        about = about or f"{summary[0].upper()}{summary[1:]}."
        return commands.add_parser(
            name, help=summary, description=about, formatter_class=as_written
        )

    command("run", "measure or fine-tune a model, or sweep over several models and prompts")
    listing = command("list", "list the stored runs, with their verdicts")
    listing.set_defaults(handler="list_runs")
    compare = command("compare", "write a report that compares stored runs")
    check = command("check", "pass or fail stored runs on thresholds, for CI", _ABOUT_CHECK)
    check.epilog = _EXIT_CODES
    template = command("template", "turn a folder of CVs or other documents into an audit's input")
    ui = command("ui", "start the MLflow UI, and print the link to this folder's runs")
    rebuild = command("rebuild", "compute the metrics of stored runs again, from their replies")
    command("purge", "erase, for good, the runs that you deleted in MLflow and their reports")

    for one in (listing, compare, check, rebuild):
        one.add_argument(
            "filters",
            nargs="*",
            metavar="key=value",
            help="which runs, by setting or by ID, such as model=smol135m,smol360m or run=3fa85f "
            "(default: all)",
        )
    compare.add_argument(
        "--out", type=Path, metavar="FOLDER", help="where to write it (default: under reports/)"
    )
    for one in (compare, rebuild):
        one.add_argument("--pdf", action="store_true", help="save the plots as PDF, beside the PNG")
    for one in (compare, check):
        one.add_argument(
            "--reference",
            nargs="+",
            metavar="key=value",
            help="the run to compare against, such as model=old",
        )
    thresholds = check.add_argument_group("thresholds (give one or more)")
    for metric in gated_metrics().values():
        thresholds.add_argument(
            metric.option, type=number, metavar=metric.unit.name, help=_help(metric)
        )
    form = check.add_mutually_exclusive_group()
    form.add_argument("--json", action="store_true", help="print the result as JSON")
    form.add_argument("--markdown", action="store_true", help="print a summary for a pull request")
    check.add_argument(
        "--record", type=Path, metavar="FILE", help="also write a printable record (.html or .md)"
    )
    template.add_argument("folder", type=Path, help="a folder of .txt, .md, .docx and .pdf files")
    template.add_argument(
        "--out",
        type=Path,
        required=True,
        metavar="FILE",
        help="the sheet to write (.csv or .xlsx), with slots for each person's name and pronouns",
    )
    ui.add_argument("--port", type=int, default=5000, help="the port to listen on (default: 5000)")
    return top


def number(text: str) -> float:
    if not math.isfinite(value := float(text)):
        raise ValueError(text)
    return value


def _help(metric: Metric) -> str:
    side = "above" if metric.better == "lower" else "below"
    default = f" (default: {metric.example:g})" if metric.always_checked else ""
    needs = " It needs --reference." if metric.relative else ""
    said = f"fail if {metric.title} is {side} this{default}.{needs} {metric.explanation}"
    return said.replace("%", "%%")
