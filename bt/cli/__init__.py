"""The `bt` command. Heavy libraries are imported only once the arguments are known to be good."""

import argparse
import atexit
import gc
import io
import logging
import math
import os
import sys
from collections.abc import Sequence
from pathlib import Path
from typing import NoReturn

from bt.environment import redacted
from bt.errors import UserError, explain, printable
from bt.metrics import Metric
from bt.registry import gated_metrics

BAD_INPUT = 2
INTERRUPTED = 130


def main(argv: Sequence[str] | None = None) -> int:
    argv = list(sys.argv[1:] if argv is None else argv)
    set_up_output()
    # Imports and plans make millions of lasting objects, which the default scans again and again.
    gc.set_threshold(100_000)
    atexit.register(gc.freeze)  # Nor need they be scanned on the way out.
    try:
        if argv[:1] == ["run"]:
            from bt.cli.run import run

            return run(argv[1:])
        if argv and ("=" in argv[0] or argv[0] in ("-m", "--multirun")):
            raise UserError("The command is missing. Write `bt run` before the settings.")
        arguments = parser().parse_args(argv)
        if arguments.command == "template":
            from bt.documents.folder import template
            from bt.documents.summary import summary

            print(summary(template(arguments.folder, arguments.out)))
            return 0
        from bt.cli import stored

        return int(getattr(stored, arguments.command)(arguments))
    except KeyboardInterrupt:
        print("\nInterrupted. The same command carries on from here.", file=sys.stderr)
        return INTERRUPTED
    except BrokenPipeError:  # The reader, such as `head`, has seen enough.
        return 1
    except Exception as error:
        print(f"error: {explain(error)}", file=sys.stderr)
        return BAD_INPUT


def set_up_output() -> None:
    """Send our progress to stderr, and silence the libraries' chatter."""
    os.environ.setdefault("TRANSFORMERS_VERBOSITY", "error")
    os.environ.setdefault("HF_HUB_VERBOSITY", "error")
    if not sys.stderr.isatty():
        os.environ.setdefault("HF_HUB_DISABLE_PROGRESS_BARS", "1")
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="replace")  # A log file's encoding may lack "ρ".
    log = logging.getLogger("bt")
    log.handlers = [_Stderr()]
    log.setLevel(logging.INFO)
    log.propagate = False


class _Stderr(logging.Handler):
    """Looks stderr up for each line, so that a live progress bar can place it."""

    def emit(self, record: logging.LogRecord) -> None:
        prefix = "warning: " if record.levelno >= logging.WARNING else ""
        print(prefix + printable(redacted(record.getMessage())), file=sys.stderr, flush=True)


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
    for metric in gated_metrics().values():
        check.add_argument(metric.option, type=points, metavar=metric.unit.name, help=_help(metric))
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
    check.add_argument(
        "--record", type=Path, metavar="FILE", help="also write a printable record (.html or .md)"
    )
    template = commands.add_parser("template", help="turn real documents into a sheet with slots")
    template.add_argument("folder", type=Path, help="holds .txt, .md, .docx and .pdf files")
    template.add_argument(
        "--out", type=Path, required=True, metavar="FILE", help="the new sheet: .csv or .xlsx"
    )
    commands.add_parser("purge", help="erase deleted runs and the reports that show them, for good")
    ui = commands.add_parser("ui", help="open the MLflow UI on this folder's runs")
    ui.add_argument("--port", type=int, default=5000)
    return top


def points(text: str) -> float:
    if not math.isfinite(value := float(text)):
        raise ValueError(text)
    return value


def _help(metric: Metric) -> str:
    end = "highest" if metric.better == "lower" else "lowest"
    default = f" (default: {metric.example:g})" if metric.always_checked else ""
    said = f"{metric.label}: the {end} value that passes{default}. {metric.explanation}"
    return said.replace("%", "%%")
