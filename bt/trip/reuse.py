"""A stored run that a job asks for: bringing it up to date, and saying what the user gets."""

import logging
from dataclasses import replace

from bt.spec import RunSpec
from bt.store.tracking import Store, StoredRun
from bt.study.numbers import brief
from bt.trip import evaluation

log = logging.getLogger(__name__)
# Params that tables and filters go by, although they are no part of a run's identity.
_NAMES = (
    "model", "dataset", "adaptation", "pre_prompt", "pre_prompt_kind", "shots", "system_prompt",
    "wording",
)  # fmt: skip


def refreshed(store: Store, run: StoredRun, spec: RunSpec, baseline: StoredRun | None) -> StoredRun:
    """With today's analysis, the data set's present design, and a pairing with `baseline`."""
    if any(_has_other_design(store, one, spec) for one in filter(None, (baseline, run))):
        # A design belongs to its items, and runs with different ones could not be compared.
        on_the_items = [
            o for o in store.evaluations() if o.tags["bt.items"] == run.tags["bt.items"]
        ]
        # This run last, so that the next command takes up whatever an interruption leaves.
        for other in sorted(on_the_items, key=lambda other: other.id == run.id):
            if _has_other_design(store, other, spec):
                log.warning("The data set's design has changed: analysing %s again.", other.name)
                design = replace(spec.dataset.design, name=store.files(other).design().name)
                evaluation.rebuild(store, other, design=design)
        run = store.find(run.fingerprint) or run
    elif baseline:
        evaluation.current(store, baseline)
    run = evaluation.current(store, run)
    return _paired(store, run, baseline) if baseline else run


def announce(spec: RunSpec, run: StoredRun) -> None:
    log.info("Reusing %s: %s", run.name, brief(run.metrics, run.tags["bt.validity"]))
    wanted = spec.params
    if kept := [
        f"{key}={run.params[key]}"
        for key in _NAMES
        if key in run.params and run.params[key] != wanted.get(key)
    ]:
        log.warning(
            "It has the same weights and prompts, and stays stored with %s. To store it under the "
            "new names, delete it in the MLflow UI and run it again.",
            " ".join(kept),
        )


def _has_other_design(store: Store, run: StoredRun, spec: RunSpec) -> bool:
    stored = store.files(run).design()
    return replace(spec.dataset.design, name=stored.name, credit=stored.credit) != stored


def _paired(store: Store, run: StoredRun, baseline: StoredRun) -> StoredRun:
    """A run takes its `transfer/*` from its first baseline. Later ones are only noted."""
    if not run.tags["bt.baseline_run"] and run.baselines[:1] in ([], [baseline.fingerprint]):
        log.info("Its baseline is now %s", baseline.name)
        return evaluation.rebuild(store, run, baseline.fingerprint)
    if baseline.fingerprint != run.baselines[0]:
        log.warning(
            "The transfer/* metrics of %s stay those against its first baseline. The comparison "
            "has the pair with %s.",
            run.name,
            baseline.name,
        )
    if baseline.fingerprint == run.tags["bt.baseline"]:
        return run
    every = " ".join(dict.fromkeys([*run.baselines, baseline.fingerprint]))
    return store.tag(run, {"bt.baseline": baseline.fingerprint, "bt.baselines": every})
