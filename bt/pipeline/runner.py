"""Runs a sweep's jobs, model by model, reusing whatever is already stored or cached."""

import logging
import time
from collections import defaultdict
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from datetime import timedelta
from typing import NamedTuple

from bt.backends.base import Backend, open_backend
from bt.compare.matching import OF_MODEL_AND_DATA, OF_PROMPTING, told_apart
from bt.errors import UserError, explain
from bt.pipeline import cells, evaluation
from bt.pipeline.cache import known_answers
from bt.pipeline.cells import Cell, Cells
from bt.pipeline.command import Command, begin
from bt.pipeline.dialogue import NothingReadable, converse
from bt.pipeline.identity import items_digest, settings_digest, weights_digest
from bt.pipeline.inference import Asker, SeveralModels
from bt.pipeline.trials import first_reply_tokens, turns
from bt.schema import Response
from bt.spec import Job, RunSpec, ServerModel, Source, is_unpinned, run_name
from bt.store import migrations, workspace
from bt.store.records import SETTINGS, Record
from bt.store.tracking import Store, StoredRun

log = logging.getLogger(__name__)
# A sweep of long prompts would fill the memory with them before its first cell ran.
_MOST_CHARACTERS_HELD = 200_000_000


@dataclass(frozen=True)
class Plan:
    job: Job
    command: Command
    main: Cell
    baseline: Cell | None

    @property
    def needed(self) -> list[Cell]:
        return (
            [self.baseline, self.main]
            if self.baseline and self.job.ensure_baseline
            else [self.main]
        )


class Runner:
    """Keeps one model loaded, for as long as consecutive jobs use it."""

    def __init__(self, store: Store, opener: Callable[[Source], Backend] = open_backend) -> None:
        self.store, self.opener, self.cells = store, opener, Cells(opener)
        self.backends = self.cells.backends
        self.loaded: Backend | None = None
        self._askers: dict[str, Asker] = {}
        self._cache_keys: dict[Cell, str | None] = {}
        self._held = 0

    def run(self, job: Job) -> StoredRun:
        """Run one job as a command of its own."""
        command = begin([job], self.store)
        run = self.finish(self.prepare(job, command))
        command.finish()
        return run

    def prepare(self, job: Job, command: Command) -> Plan:
        """Identify the job's runs, and check the requests still to be made. Loads no weights."""
        main, before = self._cell(job.spec), job.spec.baseline
        # Naming a baseline costs nothing on the same backend, and lets a later one be matched.
        wanted = job.ensure_baseline or job.spec.base is None
        baseline = self._cell(before) if before and wanted else None
        if baseline and baseline.fingerprint == main.fingerprint:
            baseline = None  # The model was given as its own base.
        plan = Plan(job, command, main, baseline)
        for cell in plan.needed:
            if cell.fingerprint in self._askers:
                continue
            stored = self.store.find(command.fingerprint(cell, self.store.find))
            if not stored:
                self._asker(cell, plan)
                self._held += cell.characters
            if stored or self._held > _MOST_CHARACTERS_HELD:
                cell.shed()
        return plan

    def finish(self, plan: Plan) -> StoredRun:
        job, baseline = plan.job, ""
        if plan.baseline:
            baseline = plan.command.fingerprint(plan.baseline, self.store.find)
            if job.ensure_baseline:
                self._finish(plan.baseline, plan, "")
        run, is_new = self._finish(plan.main, plan, baseline)
        run = evaluation.refreshed(
            self.store, run, job.spec, self.store.find(baseline) if baseline else None
        )
        if not is_new:
            evaluation.announce(job.spec, run)
        return run

    def release(self) -> None:
        if self.loaded:
            self.loaded.release()
        self.loaded = None

    def _cell(self, spec: RunSpec) -> Cell:
        cell = self.cells.of(spec)
        if cell not in self._cache_keys:
            key = self._cache_keys[cell] = cells.key_of(cell)
            if key and (known := cells.recall(key)):
                cell.fingerprint = known
        return cell

    def _asker(self, cell: Cell, plan: Plan) -> Asker:
        """Make the cell's asker, once its open requests are known to be fit for its backend."""
        if cell.fingerprint not in self._askers:
            cache = plan.command.cache(cell)
            known = known_answers(cell, cache, self.store, self._same_weights(cell))
            clusters = len({item.cluster for item in cell.spec.dataset.items})
            chunk = plan.job.chunk_size * len(cell.trials) // clusters
            asker = Asker(cell.backend, cell.keys_of, cache, known, chunk)
            if unanswered := asker.unanswered(cell.outlines):
                cell.backend.check(unanswered, first_reply_tokens(cell.spec.prompting))
            self._askers[cell.fingerprint] = asker
        return self._askers[cell.fingerprint]

    def _same_weights(self, cell: Cell) -> list[StoredRun]:
        weights = weights_digest(cell.backend)
        return [run for run in self.store.evaluations() if run.tags["bt.weights"] == weights]

    def _finish(self, cell: Cell, plan: Plan, baseline: str) -> tuple[StoredRun, bool]:
        try:
            with workspace.lock(cell.fingerprint):
                fingerprint = plan.command.fingerprint(cell, self.store.find)
                found = self.store.find(fingerprint)
                run = found or self._evaluate(cell, plan, fingerprint, baseline)
                run = self.store.tag(run, _asked_for(cell, plan.job, run.was_requested))
                migrations.discard_journal(cell.fingerprint)
                if key := self._cache_keys[cell]:
                    cells.remember(key, cell.fingerprint)
                return run, found is None
        finally:
            self._askers.pop(cell.fingerprint, None)
            cell.shed()

    def _evaluate(self, cell: Cell, plan: Plan, fingerprint: str, baseline: str) -> StoredRun:
        spec, job, backend, asker = cell.spec, plan.job, cell.backend, self._asker(cell, plan)
        params, started = spec.params | dict(backend.identity), time.time()
        log.info(
            "Running %s: %d prompts", run_name(params), len(cell.trials) * turns(spec.prompting)
        )
        if self.loaded is not backend:
            self.release()
            self.loaded = backend
        responses = self._responses(cell, plan.command, asker)
        # A process in another folder shares the tracking server, but not our locks.
        if run := self.store.find(fingerprint):
            asker.cache.note_run(self.store.name, fingerprint, asker.used)
            return run
        params |= _settings_dropped(asker.details)
        tags = {
            "bt.fingerprint": fingerprint,
            "bt.content": cell.fingerprint,
            "bt.command": plan.command.id,
            **_asked_for(cell, job, False),
            "bt.baseline": baseline,
            "bt.items": items_digest(spec.dataset.items),
            "bt.weights": weights_digest(backend),
            "bt.computed": str(asker.cost.prompts),
            **asker.cost.tags,
            **{f"bt.{key}": value for key, value in asker.details.items()},
        }
        verdict = bool(spec.prompting and spec.prompting.ends_in_verdict)
        record = Record(spec.dataset.design, spec.dataset.items, responses, verdict, spec.judged_at)
        # A baseline that nobody asked for says which job's configuration it came from.
        origin = "" if spec == job.spec else "# The intrinsic baseline of this configuration:\n"
        config, name = origin + job.config_yaml, self._name(params)
        run = evaluation.publish(self.store, record, params, tags, config, started, name)
        asker.cache.note_run(self.store.name, fingerprint, asker.used)
        elapsed = timedelta(seconds=round(time.time() - started))
        log.info("  done in %s: %s", elapsed, evaluation.brief(spec, run))
        return run

    def _responses(self, cell: Cell, command: Command, asker: Asker) -> list[Response]:
        spec, source = cell.spec, cell.spec.model.source
        is_served = isinstance(source, ServerModel)
        if is_unpinned(source):  # The cells of one command are compared as one model's.
            others = [r for r in self._same_weights(cell) if r.tags.get("bt.command") == command.id]
            asker.answered_by = "+".join(run.tags.get("bt.answered_by", "") for run in others)
        try:
            return converse(
                cell.trials, cell.outlines, spec.prompting, cell.backend, asker.ask, is_served
            )
        except SeveralModels:
            if is_unpinned(source):  # Resuming could only mix them again.
                command.finish()
            raise
        except NothingReadable:
            if is_served:  # The remedy may be on the server's side, so it has to be asked again.
                asker.cache.forget(asker.computed)
            raise

    def _name(self, params: dict[str, str]) -> str:
        name = run_name(params)
        rivals = [run.params for run in self.store.evaluations() if run_name(run.params) == name]
        return told_apart(name, params, rivals, OF_MODEL_AND_DATA + OF_PROMPTING)


def _asked_for(cell: Cell, job: Job, requested_before: bool) -> dict[str, str]:
    """Return the tags by which the gate knows the runs that the user currently stands by."""
    return {
        SETTINGS + settings_digest(cell.spec, job.config_yaml): f"{time.time():.3f}",
        "bt.requested": str(requested_before or cell.spec == job.spec).lower(),
    }


def _settings_dropped(details: Mapping[str, str]) -> dict[str, str]:
    """Return the params that a server refused, and that therefore do not describe the run."""
    dropped = set(details.get("dropped", "").split("+")) - {""}
    sent = {one.partition("=")[0] for one in details.get("sent", "").split("+")}
    if mixed := sorted(sent & dropped):
        raise UserError(
            f"The server now refuses {' and '.join(mixed)}, which earlier answers were asked with. "
            "Name its new state with model.revision, and run it again."
        )
    return dict.fromkeys(dropped & {"temperature", "top_p"}, "server's default")


class Outcome(NamedTuple):
    cell: str
    fingerprint: str = ""
    error: str = ""


def run_here(jobs: Sequence[Job], store: Store, command: Command | None = None) -> list[Outcome]:
    """Run the jobs as part of `command`, which the caller then finishes, or else as their own."""
    own = command or begin(jobs, store)
    runner, plans, outcomes = Runner(store), list[Plan](), list[Outcome]()
    cells = _in_running_order(jobs)

    def fail(job: Job, error: Exception) -> None:
        cell, cause = run_name(job.spec.params), explain(error)
        if len(outcomes) + 1 < len(cells):  # The caller lists them all at the end.
            known = any(earlier.error == cause for earlier in outcomes)
            log.warning("%s failed: %s", cell, "as above" if known else cause)
        outcomes.append(Outcome(cell, error=cause))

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
                run = runner.finish(plan)
                outcomes.append(Outcome(run_name(plan.job.spec.params), run.fingerprint))
            except Exception as error:
                fail(plan.job, error)
    finally:
        runner.release()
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
