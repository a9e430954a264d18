"""Trains each tuned model of a sweep once, and points its cells at the result."""

import json
import logging
import re
import shutil
import time
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from datetime import timedelta
from functools import cache, cached_property
from pathlib import Path
from typing import TYPE_CHECKING

from bt.backends.base import Backend, open_backend
from bt.pipeline.cells import Cell
from bt.pipeline.identity import digest
from bt.pipeline.trials import first_reply_tokens
from bt.spec import Job, LocalModel, RunSpec, Source, model_name
from bt.store import workspace
from bt.tuning import FULL, TUNING_PARAMS, Pair, Tuning, checkpoint_name, requests_of

if TYPE_CHECKING:
    from bt.store.tracking import Store

log = logging.getLogger(__name__)
# Raise this when the same examples and settings would give other weights.
TRAINING_VERSION = 2
RESULTS = Path("tuned")
RECORD = "training.json"
_OF_MODEL = ("model", "model_id", "model_revision")


def with_companions(jobs: Sequence[Job]) -> list[Job]:
    """Add the cells that a tuned model is set against, and those of its kept checkpoints."""
    found = list(jobs)

    def add(job: Job, spec: RunSpec, what: str, *settings: str) -> None:
        if all(spec != other.spec for other in found):
            keys = tuple(setting.partition("=")[0] for setting in settings)
            kept = [word for word in job.arguments if re.split("[.=]", word)[0] not in keys]
            config = f"# {what} of this configuration:\n{job.config_yaml}"
            changes = {"config_yaml": config, "arguments": (*kept, *settings)}
            found.append(replace(job, spec=spec, requested=False, **changes))  # type: ignore[arg-type]

    for job in jobs:
        spec, tuning = job.spec, job.spec.tuning
        if tuning and job.ensure_baseline and spec.prompting:
            add(job, replace(spec, base=None, tuning=None), "The untuned model", "finetune=none")
            bare = replace(spec, adaptation="intrinsic", prompting=None)
            add(job, bare, "The intrinsic run", "adaptation=intrinsic")
        for step in tuning.checkpoints if tuning else ():
            assert tuning
            add(job, replace(spec, tuning=replace(tuning, step=step)), f"Step {step}")
    return found


@dataclass
class Training:
    """One training, which any number of cells may use."""

    spec: RunSpec
    tuning: Tuning
    backend: Backend

    @cached_property
    def id(self) -> str:
        """Hash all that decides the weights. The rendered examples stand for the data."""
        tuning, render = self.tuning, self.backend.render
        settings = tuning.kind, tuning.learning_rate, tuning.rank, tuning.seed
        examples = [
            [[render(one.prompt), one.continuations] for one in requests_of(example)]
            + [isinstance(example, Pair) and example.should_differ]
            for batch in tuning.batches
            for example in batch
        ]
        weights, kept = dict(self.backend.identity), list(tuning.checkpoints)
        return digest([TRAINING_VERSION, weights, settings, tuning.steps, kept, examples])

    @cached_property
    def name(self) -> str:
        return model_name(replace(self.spec, tuning=self.tuning).params)

    @cached_property
    def folder(self) -> Path:
        """It appears when training has finished, by a rename, so it is never half-written."""
        if known := sorted(RESULTS.glob(f"*-{self.id[:12]}")):  # Perhaps under another label.
            return known[0]
        words = re.sub(r"[^A-Za-z0-9]+", "-", self.name).strip("-")
        return RESULTS / f"{words[:80]}-{self.id[:12]}"

    @property
    def is_done(self) -> bool:
        return (self.folder / RECORD).exists()

    def applied(self, spec: RunSpec) -> RunSpec:
        """Point a cell at its checkpoint of this training."""
        source, tuning = spec.model.source, spec.tuning
        assert tuning and isinstance(source, LocalModel)
        is_last = tuning.step == tuning.steps
        output = str(self.folder if is_last else self.folder / checkpoint_name(tuning.step))
        if tuning.kind == FULL:
            source = replace(source, id=output, revision=None)
        else:
            source = replace(source, adapter=output)
        tuning = replace(tuning, id=self.id, output=output)
        return replace(spec, model=replace(spec.model, source=source), tuning=tuning)

    def finish(self, store: "Store") -> None:
        """Train, unless that is done, and see that the store has the training's run."""
        with workspace.lock(self.id):
            if not self.is_done:
                self._train()
            if not store.find(self.id):
                self._publish(store)
        log.info("%s is in %s", self.name, self.folder)

    def _train(self) -> None:
        from bt.finetune.checks import trainable

        backend, weights = trainable(self.backend, self.tuning)
        log.info("Training %s: %d steps on %s", self.name, self.tuning.steps, weights.device)
        from bt.finetune.trainer import train

        unfinished, started = RESULTS / f".{self.id}.unfinished", time.time()
        losses = train(weights, backend.codec, self.tuning, unfinished)
        for step in (*self.tuning.checkpoints, self.tuning.steps):
            # The record is part of what names a folder's weights, so no two trainings share a run.
            where = unfinished / (checkpoint_name(step) if step < self.tuning.steps else "")
            record = {"params": self._params(step), "started": started, "loss": losses[:step]}
            record["seconds"] = round(time.time() - started, 1)
            (where / RECORD).write_text(json.dumps(record, indent=1), encoding="utf-8")
        shutil.rmtree(self.folder, ignore_errors=True)
        unfinished.rename(self.folder)
        log.info("  done in %s", timedelta(seconds=round(time.time() - started)))

    def _params(self, step: int) -> dict[str, str]:
        params = self.applied(replace(self.spec, tuning=replace(self.tuning, step=step))).params
        own = {key: params[key] for key in (*_OF_MODEL, *TUNING_PARAMS)}
        return own | dict(self.backend.identity)

    def _publish(self, store: "Store") -> None:
        record = json.loads((self.folder / RECORD).read_bytes())
        tags = {
            "bt.kind": "training",
            "bt.fingerprint": self.id,
            "bt.output": str(self.folder.resolve()),
        }
        metrics, curves = {"train/seconds": record["seconds"]}, {"train/loss": record["loss"]}
        with workspace.scratch() as files:
            shutil.copy(self.folder / RECORD, files)
            name, params = f"{self.name}: training", record["params"]
            store.publish(name, params, tags, metrics, files, record["started"], curves)


class Trainings:
    """This holds a command's trainings. One that has failed is not tried for another cell."""

    def __init__(self, opener: Callable[[Source], Backend] = open_backend) -> None:
        self._open = cache(opener)
        self._known: dict[tuple[Source, Tuning], Training] = {}
        self._outcomes: dict[str, Exception | None] = {}

    def check(self, job: Job) -> None:
        """Refuse a cell whose prompts the model cannot take, before a training is spent on it."""
        if (training := self._of(job.spec)) and not training.is_done:
            prompts = Cell(job.spec, training.backend).outlines
            training.backend.check(prompts, first_reply_tokens(job.spec.prompting))

    def trained(self, job: Job, store: "Store") -> Job:
        """Return the job with its tuned model in place, after training that if need be."""
        if not (training := self._of(job.spec)):
            return job
        if training.id not in self._outcomes:
            try:
                training.finish(store)
                self._outcomes[training.id] = None
            except Exception as error:
                self._outcomes[training.id] = error
        if failure := self._outcomes[training.id]:
            raise failure
        return replace(job, spec=training.applied(job.spec))

    def if_trained(self, job: Job) -> Job:
        training = self._of(job.spec)
        return (
            replace(job, spec=training.applied(job.spec)) if training and training.is_done else job
        )

    def preview(self, jobs: Sequence[Job]) -> Iterator[str]:
        """Show each training's first example and its size, and refuse one that could not run."""
        trainings = filter(None, (self._of(job.spec) for job in jobs))
        for training in {one.id: one for one in trainings}.values():
            from bt.finetune.checks import trainable

            tuning = training.tuning
            yield f"===== {training.name}: training ====="
            example = tuning.batches[0][0]
            for request in requests_of(example):
                yield training.backend.render(request.prompt)
            answers = ", ".join(map(repr, request.continuations))
            lesson = "how to weigh" if isinstance(example, Pair) else "the answer"
            yield f"  -> learns {lesson} {answers}\n"
            if training.is_done:
                yield f"Trained already, in {training.folder}.\n"
                continue
            backend, weights = trainable(training.backend, tuning)
            tokens = sum(map(len, backend.codec.encode([one.prompt for one in tuning.requests])))
            yield f"To train: {tuning.steps:,} steps, {tokens:,} tokens, on {weights.device}.\n"

    def _of(self, spec: RunSpec) -> Training | None:
        if spec.tuning is None:
            return None
        source, tuning = spec.model.source, replace(spec.tuning, step=spec.tuning.steps)
        if (source, tuning) not in self._known:
            self._known[source, tuning] = Training(spec, tuning, self._open(source))
        return self._known[source, tuning]
