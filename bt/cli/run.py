"""`bt run`: check the whole sweep, run its cells, and compare those that finished."""

import os
import sys
from collections.abc import Sequence

from bt.cli.arguments import Parser
from bt.config import sweeps
from bt.config.sweeps import hydra_main
from bt.environment import redacted
from bt.errors import UserError, printable
from bt.pipeline import export, unfinished

_HYDRA_ONLY = {"-h", "--help", "--hydra-help", "-c", "--cfg", "-i", "--info", "--version"}


def run(argv: Sequence[str]) -> int:
    if any(len(word) > 2 and "--resolve".startswith(word) for word in argv):
        raise UserError("--resolve would print values from the environment. Leave it out.")
    if _HYDRA_ONLY.intersection(word.partition("=")[0] for word in argv):
        hydra_main(argv, lambda _: None)
        return 0
    parser = Parser(prog="bt run", add_help=False)
    parser.add_argument("overrides", nargs="*")
    parser.add_argument("-m", "--multirun", action="store_true")
    parser.add_argument("-cd", "--config-dir")
    arguments, unknown = parser.parse_known_intermixed_args(argv)
    if unknown:
        raise UserError(
            f"{unknown[0].partition('=')[0]} is not a flag of `bt run`. Settings have no dashes: "
            "write key=value, such as model=smol135m. `bt run --help` lists them."
        )
    with unfinished.marking_if_rejected(argv):
        sweep = sweeps.compose(arguments.overrides, arguments.config_dir, arguments.multirun)
    if any(job.export for job in sweep.jobs):
        print(*(printable(redacted(line)) for line in export.export(sweep.jobs)), sep="\n")
        return 0
    if any(job.preview for job in sweep.jobs):
        from bt.pipeline.preview import History, preview

        print(*map(printable, preview(sweep.jobs, History(sweep.jobs))), sep="\n")
        return 0
    export.warn_of_unknown_ids(sweep.jobs)
    has_server = os.getenv("MLFLOW_TRACKING_URI", "").startswith("http")
    if sweep.launcher == "SlurmLauncher" and not has_server:
        raise UserError(
            "Slurm jobs need an MLflow server, since SQLite is unsafe on a shared disk. "
            "Start `mlflow server` and export its address as MLFLOW_TRACKING_URI."
        )
    unfinished.remember(argv, sweep.jobs)
    return _execute(sweep, arguments.overrides, arguments.config_dir)


def _execute(sweep: sweeps.Sweep, overrides: Sequence[str], config_dir: str | None) -> int:
    from bt.cli.launcher import launch
    from bt.cli.stored import show
    from bt.pipeline.command import begin
    from bt.pipeline.comparison import compare
    from bt.pipeline.sweep import causes, run_here
    from bt.store.tracking import Store

    store = Store()
    command = begin(sweep.jobs, store)
    if sweep.launcher:
        outcomes = launch(sweep, overrides, config_dir, command)
    else:
        outcomes = run_here(sweep.jobs, store, command)
    # The report is stored, and a user's traceback below the first line may hold a key or a CV.
    failed = (f"{o.cell}: {o.error.splitlines()[0]}" for o in outcomes if o.error)
    failures = list(dict.fromkeys(failed))
    try:
        finished = [store.find(outcome.fingerprint) for outcome in outcomes if outcome.fingerprint]
        if any(finished):
            comparison = compare(store, list(filter(None, finished)), failures)
            if not failures:  # Before printing, which a pipe to `head` would cut short.
                command.finish()
            show(comparison, store)
    finally:
        for cause in causes(outcomes):
            print(f"error: {printable(cause)}", file=sys.stderr)
    return 1 if failures else 0
