"""Running a sweep's cells, here or through a Hydra launcher. A failure costs only its own cell."""

import json
import logging
from collections import defaultdict
from collections.abc import Callable, Sequence
from pathlib import Path
from tempfile import mkdtemp
from typing import NamedTuple

from hydra.core.hydra_config import HydraConfig
from omegaconf import DictConfig

from bt.cli import set_up_output
from bt.config.jobs import to_job
from bt.config.launch import hydra_main
from bt.config.sweeps import Sweep
from bt.errors import explain, first_line
from bt.runner import Runner
from bt.spec import Job, Source, run_name
from bt.store import workspace
from bt.store.tracking import Store

log = logging.getLogger(__name__)


class Outcome(NamedTuple):
    cell: str
    fingerprint: str = ""
    error: str = ""


def run_here(jobs: Sequence[Job], store: Store) -> list[Outcome]:
    runner, outcomes = Runner(store), list[Outcome]()
    cells = _in_running_order(jobs)
    for number, job in enumerate(cells, 1):
        if len(cells) > 1:
            log.info("Cell %d of %d", number, len(cells))
        outcome = _attempt(job, lambda: runner)
        if outcome.error and number < len(cells):
            known = any(earlier.error == outcome.error for earlier in outcomes)
            log.warning("%s failed: %s", outcome.cell, "as above" if known else outcome.error)
        outcomes.append(outcome)
    runner.release()
    return outcomes


def launch(sweep: Sweep, overrides: Sequence[str], config_dir: str | None) -> list[Outcome]:
    """Hydra returns nothing from its jobs, so each leaves its outcome in a shared folder."""
    (workspace.ROOT / "sweeps").mkdir(parents=True, exist_ok=True)
    folder = Path(mkdtemp(dir=workspace.ROOT / "sweeps")).resolve()
    log.info("Launching %d jobs; their logs are under %s", len(sweep.jobs), folder)
    own = ["--config-dir", str(Path(config_dir).resolve())] if config_dir else []
    argv = ["--multirun", *own, *overrides, f"hydra.sweep.dir='{folder}'"]
    cause = "it left no result"
    try:
        hydra_main(argv, lambda config: _launched(config, folder))
    except Exception as error:
        cause = first_line(error)
        _wait_for_the_rest(folder, sweep.launcher)
    outcomes = [Outcome(*json.loads(path.read_bytes())) for path in sorted(folder.glob("*.json"))]
    lost = [run_name(job.spec.params) for job in sweep.jobs]
    for outcome in outcomes:
        lost.remove(outcome.cell)
    remedy = f"The job did not finish ({cause}). See the logs under {folder}, and run it again."
    return outcomes + [Outcome(cell, error=remedy) for cell in lost]


def causes(outcomes: Sequence[Outcome]) -> list[str]:
    """A line for each cause of failure, however many cells it stopped."""
    lines = []
    for error in dict.fromkeys(outcome.error for outcome in outcomes if outcome.error):
        first, *rest = dict.fromkeys(o.cell for o in outcomes if o.error == error)
        lines.append(f"{first}{f', and {len(rest)} more' if rest else ''}: {error}")
    return lines


def _in_running_order(jobs: Sequence[Job]) -> list[Job]:
    """Each once, and a model's cells together, in whatever order the overrides were given."""
    by_source: dict[Source, list[Job]] = defaultdict(list)
    for job in jobs:
        cells = by_source[job.spec.model.source]
        if (job.spec, job.ensure_baseline) not in ((c.spec, c.ensure_baseline) for c in cells):
            cells.append(job)
    return [job for cells in by_source.values() for job in cells]


def _launched(config: DictConfig, folder: Path) -> None:
    set_up_output()
    outcome = _attempt(to_job(config), lambda: Runner(Store()))
    partial = folder / f"{HydraConfig.get().job.num}.partial"
    partial.write_text(json.dumps(outcome), encoding="utf-8")
    partial.replace(partial.with_suffix(".json"))


def _wait_for_the_rest(folder: Path, launcher: str | None) -> None:
    """submitit gives up at the first job that Slurm kills, while the others still run."""
    if launcher == "SlurmLauncher":
        from submitit import SlurmJob

        for path in folder.glob(".submitit/*/*_submitted.pkl"):
            SlurmJob(path.parent.parent / "%j", path.parent.name).wait()


def _attempt(job: Job, runner: Callable[[], Runner]) -> Outcome:
    cell = run_name(job.spec.params)
    try:
        return Outcome(cell, runner().run(job).fingerprint)
    except Exception as error:
        return Outcome(cell, error=explain(error))
