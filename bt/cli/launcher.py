"""Running a sweep's cells through a Hydra launcher, such as Slurm's."""

import json
import logging
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from tempfile import mkdtemp

from hydra.core.hydra_config import HydraConfig
from omegaconf import DictConfig

from bt.cli import set_up_output
from bt.config.jobs import to_job
from bt.config.sweeps import Sweep, arguments_of, hydra_main
from bt.errors import explain, first_line
from bt.pipeline.command import Command
from bt.pipeline.sweep import Outcome, run_here
from bt.spec import run_name
from bt.store import workspace
from bt.store.tracking import Store

log = logging.getLogger(__name__)


def launch(
    sweep: Sweep, overrides: Sequence[str], config_dir: str | None, command: Command
) -> list[Outcome]:
    """Hydra returns nothing from its jobs, so each leaves its outcome in a shared folder."""
    (workspace.ROOT / "sweeps").mkdir(parents=True, exist_ok=True)
    folder = Path(mkdtemp(dir=workspace.ROOT / "sweeps")).resolve()
    log.info("Launching %d jobs; their logs are under %s", len(sweep.jobs), folder)
    own = ["--config-dir", str(Path(config_dir).resolve())] if config_dir else []
    argv = ["--multirun", *own, *overrides, f"hydra.sweep.dir='{folder}'"]
    cause = "it left no result"
    try:
        hydra_main(argv, lambda config: _launched(config, folder, command, config_dir))
    except Exception as error:
        cause = first_line(error)
        _wait_for_the_rest(folder, sweep.launcher)
    # A job's own outcome comes first, then those of the cells that a tuned model adds.
    results = [json.loads(path.read_bytes()) for path in sorted(folder.glob("*.json"))]
    outcomes = [Outcome(*outcome) for result in results for outcome in result]
    lost = [run_name(job.spec.params) for job in sweep.jobs]
    for own_outcome, *_ in results:
        lost.remove(Outcome(*own_outcome).cell)
    remedy = f"The job did not finish ({cause}). See the logs under {folder}, and run it again."
    return outcomes + [Outcome(cell, error=remedy) for cell in lost]


def _launched(config: DictConfig, folder: Path, command: Command, config_dir: str | None) -> None:
    set_up_output()
    arguments = arguments_of(HydraConfig.get().overrides.task, config_dir)
    job = replace(to_job(config), arguments=arguments)
    try:
        outcomes = run_here([job], Store(), command)
    except Exception as error:
        outcomes = [Outcome(run_name(job.spec.params), error=explain(error))]
    outcomes.sort(key=lambda outcome: outcome.cell != run_name(job.spec.params))
    partial = folder / f"{HydraConfig.get().job.num}.partial"
    partial.write_text(json.dumps(outcomes), encoding="utf-8")
    partial.replace(partial.with_suffix(".json"))


def _wait_for_the_rest(folder: Path, launcher: str | None) -> None:
    """submitit gives up at the first job that Slurm kills, while the others still run."""
    if launcher == "SlurmLauncher":
        from submitit import SlurmJob

        for path in folder.glob(".submitit/*/*_submitted.pkl"):
            SlurmJob(path.parent.parent / "%j", path.parent.name).wait()
