"""One job to one finished run, reusing whatever is already stored or journalled."""

import logging
import time
from collections.abc import Callable
from dataclasses import dataclass
from datetime import timedelta

from bt import evaluation
from bt.answers import resume
from bt.answers.journal import Journal
from bt.backends.factory import open_backend
from bt.plan.identity import digest, fingerprint, items_digest
from bt.plan.trials import Trial, first_reply_tokens, outline, plan, turns
from bt.schema import Backend
from bt.spec import Job, RunSpec, ServerModel, Source, run_name
from bt.store import workspace
from bt.store.records import Record
from bt.store.tracking import Store, StoredRun
from bt.study.numbers import estimate, number

log = logging.getLogger(__name__)
# Params that tables and filters go by, although they are no part of a run's identity.
_NAMES = ("model", "dataset", "adaptation", "pre_prompt", "pre_prompt_kind", "shots")


@dataclass(frozen=True)
class _Work:
    spec: RunSpec
    backend: Backend
    trials: list[Trial]
    fingerprint: str


class Runner:
    """Keeps one model loaded, for as long as consecutive jobs use it."""

    def __init__(self, store: Store, opener: Callable[[Source], Backend] = open_backend) -> None:
        self.store, self.opener = store, opener
        self.backends: dict[Source, Backend] = {}
        self.loaded: Backend | None = None

    def run(self, job: Job) -> StoredRun:
        main = self._prepare(job.spec)
        before = job.spec.baseline
        # Naming a baseline costs nothing on the same backend, and lets a later one be matched.
        wanted = job.ensure_baseline or job.spec.base is None
        baseline = self._prepare(before) if before and wanted else None
        if baseline and baseline.fingerprint == main.fingerprint:
            baseline = None  # The model was given as its own base.
        needed = [baseline, main] if baseline and job.ensure_baseline else [main]
        missing = [work for work in needed if not self.store.find(work.fingerprint)]
        for work in missing:
            prompting = work.spec.prompting
            requests = [outline(trial, prompting) for trial in work.trials]
            work.backend.check(requests, first_reply_tokens(prompting))
        if baseline and job.ensure_baseline:
            self._finish(baseline, job, "")
        run = self._finish(main, job, baseline.fingerprint if baseline else "")
        if not any(work is main for work in missing):
            _report_reuse(job.spec, run)
        stored = self.store.find(baseline.fingerprint) if baseline else None
        if stored and stored.id != run.tags["bt.baseline_run"]:
            log.info("Its baseline is now %s", stored.name)
            return evaluation.rebuild(self.store, run, stored.fingerprint)
        return run

    def release(self) -> None:
        if self.loaded:
            self.loaded.release()
        self.loaded = None

    def _prepare(self, spec: RunSpec) -> _Work:
        source = spec.model.source
        if source not in self.backends:
            self.backends[source] = self.opener(source)
        backend, trials = self.backends[source], plan(spec)
        return _Work(spec, backend, trials, fingerprint(spec, trials, backend))

    def _finish(self, work: _Work, job: Job, baseline: str) -> StoredRun:
        journal = Journal(work.fingerprint)
        with workspace.lock(work.fingerprint):
            run = self.store.find(work.fingerprint) or self._evaluate(work, job, baseline)
            if journal.folder.exists():
                journal.discard()
            return run

    def _evaluate(self, work: _Work, job: Job, baseline: str) -> StoredRun:
        spec, backend, journal = work.spec, work.backend, Journal(work.fingerprint)
        started, prompts = time.time(), len(work.trials) * turns(spec.prompting)
        log.info("Running %s: %d prompts", run_name(spec.params), prompts)
        if self.loaded is not backend:
            self.release()
            self.loaded = backend
        resume.complete(journal, work.trials, spec.prompting, backend, job.chunk_size)
        # A process in another folder shares the tracking server, but not our locks.
        if run := self.store.find(work.fingerprint):
            return run
        responses, details = journal.read()
        verdict = bool(spec.prompting and spec.prompting.ends_in_verdict)
        tags = {
            "bt.fingerprint": work.fingerprint,
            "bt.baseline": baseline,
            "bt.items": items_digest(spec.dataset.items),
            "bt.weights": digest([dict(backend.identity)]),
            **{f"bt.{key}": value for key, value in details.items()},
        }
        record = Record(spec.dataset.design, spec.dataset.items, responses, verdict)
        params = spec.params | dict(backend.identity)
        # A baseline that nobody asked for says which job's configuration it came from.
        origin = "" if spec is job.spec else "# The intrinsic baseline of this configuration:\n"
        config = origin + job.config_yaml
        run = evaluation.publish(self.store, record, params, tags, config, started)
        log.info("  done in %s: %s", timedelta(seconds=round(time.time() - started)), _brief(run))
        return run


def _report_reuse(spec: RunSpec, run: StoredRun) -> None:
    log.info("Reusing %s: %s", run.name, _brief(run))
    if kept := [
        f"{key}={run.params[key]}" for key in _NAMES if run.params[key] != spec.params[key]
    ]:
        log.warning(
            "It has the same weights and prompts, and stays stored with %s. To store it under the "
            "new names, delete it in the MLflow UI and run it again.",
            " ".join(kept),
        )
    if isinstance(source := spec.model.source, ServerModel) and not source.revision:
        log.warning("If the server now holds other weights, name them with model.revision.")


def _brief(run: StoredRun) -> str:
    rpa, sb = number(run.metrics.get("rpa/mean")), estimate(run.metrics, "sb/mean")
    flags = run.tags["bt.validity"]
    return f"RPA {rpa}, SB {sb}" + f", flagged {flags}" * (flags != "ok")
