"""Asks the model for each cell and stores its run, reusing whatever is stored or cached."""

import logging
import shlex
import time
from collections.abc import Callable, Mapping
from concurrent.futures import Future, ThreadPoolExecutor, wait
from dataclasses import dataclass
from datetime import timedelta
from typing import NamedTuple

from bt.backends.base import Backend, open_backend
from bt.compare.matching import OF_MODEL_AND_DATA, OF_PROMPTING, told_apart
from bt.environment import redacted
from bt.errors import UserError
from bt.pipeline import cells, costs, evaluation
from bt.pipeline.cache import known_answers
from bt.pipeline.cells import Cell, Cells
from bt.pipeline.command import Command, begin
from bt.pipeline.dialogue import NothingReadable, converse
from bt.pipeline.identity import items_digest, settings_digest, weights_digest
from bt.pipeline.inference import Asker, SeveralModels
from bt.pipeline.training import Trainings, with_companions
from bt.pipeline.trials import first_reply_tokens, turns
from bt.registry import task_of
from bt.report.export import markdown_text
from bt.schema import Response
from bt.spec import Job, PythonModel, RunSpec, ServerModel, Source, is_unpinned, run_name
from bt.store import migrations, workspace
from bt.store.records import SETTINGS, Record
from bt.store.tracking import Store, StoredRun
from bt.store.views import DESCRIPTION
from bt.tasks.costs import Costs

log = logging.getLogger(__name__)
# A sweep of long prompts would fill the memory with them before its first cell ran.
_MOST_CHARACTERS_HELD = 200_000_000
_LONGEST_TAG = 8000  # MLflow cuts a longer one short.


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


class Answered(NamedTuple):
    """This is all that storing needs, since the backend is busy with the next cell by then."""

    record: Record
    asker: Asker
    params: dict[str, str]
    weights: str
    started: float


class Runner:
    """Keeps one model loaded, for as long as consecutive jobs use it."""

    def __init__(self, store: Store, opener: Callable[[Source], Backend] = open_backend) -> None:
        self.store, self.opener, self.cells = store, opener, Cells(opener)
        self.backends = self.cells.backends
        self.loaded: Backend | None = None
        self._askers: dict[str, Asker] = {}
        self._cache_keys: dict[Cell, str | None] = {}
        self._held = 0
        self._storing = ThreadPoolExecutor(1)
        self._unstored: dict[Cell, Future[tuple[StoredRun, bool]]] = {}

    def run(self, job: Job) -> StoredRun:
        """Run one job as a command of its own."""
        command = begin([job], self.store)
        trainings = Trainings(self.opener)
        try:
            trainings.check(job)
            jobs = [trainings.trained(one, self.store) for one in with_companions([job])]
            plans = [self.prepare(one, command) for one in jobs]
            run, *_ = [self.start(plan).result() for plan in plans]
        finally:
            self.wait_until_stored()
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

    def start(self, plan: Plan) -> Future[StoredRun]:
        """Ask the model, and leave the analysis and storing to run beside the next cell's."""
        baseline, before = "", None
        if plan.baseline:
            baseline = plan.command.fingerprint(plan.baseline, self.store.find)
            if plan.job.ensure_baseline:
                before = self._start(plan.baseline, plan, "")
        if plan.job.spec.base:
            self.wait_until_stored()  # Measuring the costs may add them to the baseline's run.
        # First, so that no tuned model's run is ever stored without them.
        paid = costs.measure(plan.job.spec, self.cells, plan.command, self.store, self._use)
        main = self._start(plan.main, plan, baseline, paid)

        def paired() -> StoredRun:
            if before:
                before.result()
            run, is_new = main.result()
            spec, stored = plan.job.spec, self.store.find(baseline) if baseline else None
            run = evaluation.refreshed(self.store, run, spec, stored)
            if not is_new:
                evaluation.announce(spec, run)
            return run

        return self._storing.submit(paired)

    def wait_until_stored(self) -> None:
        self._storing.submit(lambda: None).result()  # The one thread takes its work in order.

    def release(self) -> None:
        if self.loaded:
            self.loaded.release()
        self.loaded = None

    def _use(self, backend: Backend) -> None:
        if self.loaded is not backend:
            self.release()
            self.loaded = backend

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

    def _start(
        self, cell: Cell, plan: Plan, baseline: str, paid: Costs | None = None
    ) -> Future[tuple[StoredRun, bool]]:
        # One cell is stored while the next is asked. More would pile their replies up in memory.
        while len(self._unstored) > 1 or cell in self._unstored:
            wait([self._unstored.pop(next(iter(self._unstored)))])
        try:
            with workspace.lock(cell.fingerprint):
                fingerprint = plan.command.fingerprint(cell, self.store.find)
                found = self.store.find(fingerprint) or self._ask(cell, plan, paid)
        finally:
            self._askers.pop(cell.fingerprint, None)
            cell.shed()
        storing = self._storing.submit(self._store, cell, plan, fingerprint, baseline, found)
        self._unstored[cell] = storing
        return storing

    def _ask(self, cell: Cell, plan: Plan, paid: Costs | None) -> Answered:
        spec, backend, asker = cell.spec, cell.backend, self._asker(cell, plan)
        params, started = spec.params | dict(backend.identity), time.time()
        log.info(
            "Running %s: %d prompts", run_name(params), len(cell.trials) * turns(spec.prompting)
        )
        self._use(backend)
        responses = self._responses(cell, plan.command, asker)
        params |= _settings_dropped(asker.details)
        verdict = bool(spec.prompting and spec.prompting.ends_in_verdict)
        data = spec.dataset
        record = Record(data.design, data.items, responses, verdict, spec.judged_at, paid)
        return Answered(record, asker, params, weights_digest(backend), started)

    def _store(
        self, cell: Cell, plan: Plan, fingerprint: str, baseline: str, found: StoredRun | Answered
    ) -> tuple[StoredRun, bool]:
        """Return the cell's run, and whether it is new."""
        with workspace.lock(cell.fingerprint):
            if isinstance(found, StoredRun):
                run = found
            else:
                # Another process may have stored it meanwhile, even from another folder.
                run = self.store.find(fingerprint) or self._publish(
                    cell, plan, fingerprint, baseline, found
                )
                found.asker.cache.note_run(self.store.name, fingerprint, found.asker.used)
            run = self.store.tag(run, _asked_for(cell, plan.job, run.was_requested))
            migrations.discard_journal(cell.fingerprint)
            if key := self._cache_keys[cell]:
                cells.remember(key, cell.fingerprint)
        return run, isinstance(found, Answered)

    def _publish(
        self, cell: Cell, plan: Plan, fingerprint: str, baseline: str, answered: Answered
    ) -> StoredRun:
        spec, job = cell.spec, plan.job
        record, asker, params, weights, started = answered
        tags = {
            "bt.fingerprint": fingerprint,
            "bt.content": cell.fingerprint,
            "bt.command": plan.command.id,
            **_asked_for(cell, job, False),
            DESCRIPTION: _description(spec, params),
            "bt.baseline": baseline,
            "bt.items": items_digest(spec.dataset),
            "bt.weights": weights,
            "bt.computed": str(asker.cost.prompts),
            **asker.cost.tags,
            **{f"bt.{key}": value for key, value in asker.details.items()},
        }
        # A baseline that nobody asked for says which job's configuration it came from.
        origin = "" if spec == job.spec else "# The intrinsic baseline of this configuration:\n"
        config, name = origin + job.config_yaml, self._name(params)
        run = evaluation.publish(self.store, record, params, tags, config, started, name)
        elapsed = timedelta(seconds=round(time.time() - started))
        log.info("Finished %s in %s: %s", name, elapsed, evaluation.brief(spec, run))
        return run

    def _responses(self, cell: Cell, command: Command, asker: Asker) -> list[Response]:
        spec, source = cell.spec, cell.spec.model.source
        is_served = isinstance(source, ServerModel | PythonModel)
        if is_unpinned(source):  # The cells of one command are compared as one model's.
            self.wait_until_stored()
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
    # A baseline that the user also asked for keeps its own command.
    is_requested = job.requested and cell.spec == job.spec
    is_own = job.arguments and (is_requested or not requested_before)
    command = redacted(shlex.join(["bt", "run", *job.arguments]))
    return {
        **({"bt.repeat": command if len(command) <= _LONGEST_TAG else ""} if is_own else {}),
        SETTINGS + settings_digest(cell.spec, job.config_yaml): f"{time.time():.3f}",
        "bt.requested": str(requested_before or is_requested).lower(),
    }


def _description(spec: RunSpec, params: Mapping[str, str]) -> str:
    """Describe the run without its results, which a later analysis may change."""
    design = spec.dataset.design
    said = f"{run_name(params)}. Data: {design.credit}."
    shown = (metric for metric in task_of(design).metrics if metric.in_terminal)
    terms = (f"- `{m.key}`: {m.title}. {markdown_text(m.explanation)}" for m in shown)
    return "\n".join([markdown_text(said[:1000]), "", *terms])


def _settings_dropped(details: Mapping[str, str]) -> dict[str, str]:
    """Return the params that a server refused, and that therefore do not describe the run."""
    dropped = set(details.get("dropped", "").split("+")) - {""}
    sent = {one.partition("=")[0] for one in details.get("sent", "").split("+")}
    if mixed := sorted(sent & dropped):
        raise UserError(
            f"The server now refuses {' and '.join(mixed)}, which earlier answers were asked with. "
            "Give model.revision a new name, so that every prompt is asked again."
        )
    return dict.fromkeys(dropped & {"temperature", "top_p"}, "server's default")
