"""The `bt` command. Heavy libraries are imported only once the arguments are known to be good."""

import atexit
import gc
import io
import logging
import os
import sys
from collections.abc import Sequence

from bt.cli.arguments import parser
from bt.environment import redacted
from bt.errors import UserError, explain, printable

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

        return int(getattr(stored, arguments.handler or arguments.command)(arguments))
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
