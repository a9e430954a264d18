"""Runs a sweep's jobs model by model, and goes on after a failed one."""

import logging
from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import Future
from typing import NamedTuple

from bt.errors import explain
from bt.pipeline.command import Command, begin
from bt.pipeline.runner import Plan, Runner
from bt.pipeline.training import Trainings, with_companions
from bt.spec import Job, Source, run_name
from bt.store.tracking import Store, StoredRun

log = logging.getLogger(__name__)


class Outcome(NamedTuple):
    cell: str
    fingerprint: str = ""
    error: str = ""


def run_here(jobs: Sequence[Job], store: Store, command: Command | None = None) -> list[Outcome]:
    """Run the jobs as part of `command`, which the caller then finishes, or else as their own."""
    own = command or begin(jobs, store)
    runner, plans, outcomes = Runner(store), list[Plan](), list[Outcome]()
    cells = _in_running_order(jobs)
    started: list[tuple[Job, Future[StoredRun]]] = []

    def fail(job: Job, error: Exception) -> None:
        cell, cause = run_name(job.spec.params), explain(error)
        if len(outcomes) + len(started) + 1 < len(cells):  # The caller lists them all at the end.
            known = any(earlier.error == cause for earlier in outcomes)
            log.warning("%s failed: %s", cell, "as above" if known else cause)
        outcomes.append(Outcome(cell, error=cause))

    def passing(jobs: Sequence[Job], step: Callable[[Job], object]) -> Iterator[Job]:
        for job in jobs:
            try:
                step(job)
                yield job
            except Exception as error:
                fail(job, error)

    trainings = Trainings()
    checked = list(passing(cells, trainings.check))  # All of them, before the first training.
    ready = list(passing(checked, lambda job: trainings.trained(job, store)))
    cells = _in_running_order([trainings.trained(job, store) for job in with_companions(ready)])
    for job in cells:
        try:
            plans.append(runner.prepare(job, own))
        except Exception as error:
            fail(job, error)
    try:
        for number, plan in enumerate(plans, 1):
            if len(plans) > 1:
                log.info("Cell %d of %d", number, len(plans))
            try:
                started.append((plan.job, runner.start(plan)))
            except Exception as error:
                fail(plan.job, error)
    finally:
        runner.release()
        runner.wait_until_stored()
    for job, storing in started:
        try:
            outcomes.append(Outcome(run_name(job.spec.params), storing.result().fingerprint))
        except Exception as error:
            fail(job, error)
    if not command and not any(outcome.error for outcome in outcomes):
        own.finish()
    return outcomes


def causes(outcomes: Sequence[Outcome]) -> list[str]:
    """Make a line for each cause of failure, however many cells it stopped."""
    lines = []
    for error in dict.fromkeys(outcome.error for outcome in outcomes if outcome.error):
        first, *rest = dict.fromkeys(o.cell for o in outcomes if o.error == error)
        lines.append(f"{first}{f', and {len(rest)} more' if rest else ''}: {error}")
    return lines


def _in_running_order(jobs: Sequence[Job]) -> list[Job]:
    """Take each cell once, and a model's cells together, whatever the order of the overrides."""
    by_source: dict[Source, list[Job]] = defaultdict(list)
    for job in jobs:
        cells = by_source[job.spec.model.source]
        if (job.spec, job.ensure_baseline) not in ((c.spec, c.ensure_baseline) for c in cells):
            cells.append(job)
    return [job for cells in by_source.values() for job in cells]
