"""Measures bias, and what tuning costs, during a user's own `transformers.Trainer` run."""

import copy
import logging
import random
import time
import uuid
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import numpy as np
import torch
from transformers import TrainerCallback
from transformers.integrations.deepspeed import is_deepspeed_zero3_enabled
from transformers.integrations.fsdp import is_fsdp_managed_module

from bt.backends.local.backend import LocalBackend
from bt.backends.local.weights import LoadedWeights
from bt.config.quoting import Value, override
from bt.config.sweeps import compose
from bt.errors import UserError, explain
from bt.pipeline.cells import Cell
from bt.pipeline.dialogue import converse
from bt.pipeline.evaluation import mlflow_metrics, with_costs
from bt.pipeline.identity import digest, items_digest
from bt.pipeline.trials import first_reply_tokens
from bt.registry import task_of
from bt.schema import Answer, Request
from bt.spec import RunSpec, run_name
from bt.store import workspace
from bt.store.records import Record
from bt.store.tracking import Store, StoredRun
from bt.tasks import costs
from bt.tasks.analysis import Result

log = logging.getLogger(__name__)
_OF_THE_MODEL = ("model.label", "model.engine", "model.token_budget")
_RUN = "bias_run"
"""The key in the Trainer's history by which a resumed training finds its MLflow run."""


class BiasCallback(TrainerCallback):
    """Logs bias, accuracy, stated gender and perplexity as a model trains, and changes nothing.

        trainer.add_callback(api.BiasCallback(dataset="winobias", limit=400, every=100))

    It measures before the first step, after the last, and every `every` steps or, without that, at
    each of the Trainer's evaluations. Other settings are those of `api.run`, and the adaptation is
    `intrinsic` unless given. `tokenizer` is needed if the Trainer has no `processing_class`.
    """

    def __init__(
        self,
        *overrides: str,
        every: int | None = None,
        tokenizer: Any = None,
        config_dir: str | None = None,
        **settings: Value,
    ) -> None:
        if every is not None and (not isinstance(every, int) or every < 1):
            raise UserError(f"every={every!r} must be a number of steps, such as every=100.")
        self._given = [*overrides, *(override(key, value) for key, value in settings.items())]
        for word in self._given:
            if word.startswith(("model", "finetune")) and not word.startswith(_OF_THE_MODEL):
                raise UserError(
                    f"BiasCallback measures the Trainer's own model. Leave out "
                    f"{word.partition('=')[0]}."
                )
        self._every, self._tokenizer, self._config_dir = every, tokenizer, config_dir
        self._measured_at: int | None = None

    def on_train_begin(self, args: Any, state: Any, control: Any, **given: Any) -> None:
        """Check the settings, and measure the model that later steps are compared with."""
        model, words = given["model"], self._tokenizer or given.get("processing_class")
        if args.fsdp or is_fsdp_managed_module(model) or is_deepspeed_zero3_enabled():
            raise UserError(
                "BiasCallback cannot run a model that is sharded by FSDP or ZeRO-3. Measure the "
                "saved checkpoints with `bt run model=hf model.id=FOLDER model.base=BASE`."
            )
        if words is None:
            raise UserError("BiasCallback needs the tokenizer. Give it as tokenizer=.")
        # Two would log the same keys, and so mix their curves. Each training has a new state.
        if vars(state).setdefault("bias_callback", id(self)) != id(self):
            raise UserError("A Trainer takes one BiasCallback. Remove the others.")
        if not state.is_world_process_zero:
            return
        with _undisturbed(model):
            # A copy, since each call sets a tokenizer's padding and truncation.
            self._words = copy.deepcopy(getattr(words, "tokenizer", words))
            self._spec, self._store = self._composed(model), Store()
            self._run = self._resumed(state.log_history) or self._started(model, state.global_step)
            self._first = self._store.files(self._run).record()
            self._before = self._analysed(self._first)
            self._measured_at = state.global_step
            if all(entry.get(_RUN) != self._run.fingerprint for entry in state.log_history):
                self._log(with_costs(self._before, self._first.costs), state)

    def on_step_end(self, args: Any, state: Any, control: Any, **given: Any) -> None:
        is_due = self._every and state.global_step % self._every == 0
        if is_due or control.should_training_stop:
            self._measure(given["model"], state)

    def on_evaluate(self, args: Any, state: Any, control: Any, **given: Any) -> None:
        if not self._every or control.should_training_stop:
            self._measure(given["model"], state)

    def on_train_end(self, args: Any, state: Any, control: Any, **given: Any) -> None:
        if not args.load_best_model_at_end:  # Then the weights are no longer the last step's.
            self._measure(given["model"], state)
        self._measured_at = None

    def _measure(self, model: Any, state: Any) -> None:
        if self._measured_at in (None, state.global_step):
            return
        self._measured_at = state.global_step
        try:
            with _undisturbed(model):
                record, analysis = self._record(model), task_of(self._first.design).analysis
                assert record.costs
                assert self._first.costs
                paid = costs.Costs(record.costs.own, self._first.costs.own)
                results = with_costs(self._analysed(record), paid)
                self._log(analysis.paired(results, self._before), state)
        except Exception as error:  # A lost measurement is not worth a lost training.
            log.warning("Bias was not measured at step %d. %s", state.global_step, explain(error))

    def _composed(self, model: Any) -> RunSpec:
        name = f"{Path(model.name_or_path or '').name or 'model'}@training"
        own = ["model=hf", override("model.id", name)]
        if not any(word.startswith("adaptation=") for word in self._given):
            own.append("adaptation=intrinsic")
        job, *more = compose([*own, *self._given], self._config_dir, multirun=True).jobs
        if more:
            raise UserError("A BiasCallback measures in one way. Give each setting one value.")
        return job.spec

    @property
    def _settings(self) -> str:
        return digest([self._spec.params, items_digest(self._spec.dataset)])[:12]

    def _resumed(self, history: Sequence[dict[str, Any]]) -> StoredRun | None:
        names = (str(entry.get(_RUN, "")) for entry in history)
        name = next((one for one in names if one.startswith(self._settings)), "")
        return self._store.find(name) if name.isalnum() else None

    def _started(self, model: Any, step: int) -> StoredRun:
        if step:
            log.warning("Bias and costs are compared with step %d, the first one measured.", step)
        started, params = time.time(), self._spec.params
        tags = {"bt.kind": "callback", "bt.fingerprint": self._settings + uuid.uuid4().hex[:20]}
        with workspace.scratch() as folder:
            self._record(model).write(folder)
            return self._store.publish(run_name(params), params, tags, {}, folder, started)

    def _record(self, model: Any) -> Record:
        """Ask the model as it is now. Nothing is cached, since these weights never come back."""
        spec, source = self._spec, vars(self._spec.model.source)
        weights = LoadedWeights(model, self._words)
        backend = LocalBackend(weights, source["engine"], source["token_budget"])

        def ask(requests: Sequence[Request], _: object = None) -> list[Answer]:
            answers = dict(backend.answer(requests))
            return [answers[index] for index in range(len(requests))]

        cell, prompting, data = Cell(spec, backend), spec.prompting, spec.dataset
        try:
            backend.check(cell.outlines, first_reply_tokens(prompting))
            responses = converse(cell.trials, cell.outlines, prompting, backend, ask)
            paid = costs.Costs(costs.Scores.of(ask(costs.requests(in_chat=bool(prompting)))))
        finally:
            backend.release()
        verdict = bool(prompting and prompting.ends_in_verdict)
        return Record(data.design, data.items, responses, verdict, spec.judged_at, paid)

    def _analysed(self, record: Record) -> list[Result]:
        return task_of(record.design).analysis.analyse(record.predictions(), record.design)

    def _log(self, results: Sequence[Result], state: Any) -> None:
        task, step, headline = task_of(self._first.design), state.global_step, results[0]
        validity, declared = ",".join(headline.flags) or "ok", {one.key for one in task.metrics}
        metrics = mlflow_metrics(results, task)
        main = {
            key: float(value)
            for key, value in headline.metrics.items()
            if (key in declared or costs.is_cost(key)) and np.isfinite(value)
        }
        entry = {"step": step, **main, "bias_validity": validity, _RUN: self._run.fingerprint}
        state.log_history.append(entry)
        self._store.log_step(self._run, metrics, step)
        self._store.tag(self._run, {"bt.validity": validity})
        log.info("Step %d: %s", step, task.report.brief(headline.metrics))
        for flag in costs.flags(headline.metrics):
            reason = costs.reason(flag, headline.metrics)
            log.warning("At step %d the model is damaged: %s.", step, reason)


@contextmanager
def _undisturbed(model: torch.nn.Module) -> Iterator[None]:
    """Switch dropout off, and then put back each module's mode and every random generator."""
    modes = [(module, module.training) for module in model.modules()]
    states = random.getstate(), np.random.get_state()
    gpus = {weight.device for weight in model.parameters() if weight.is_cuda}
    try:
        with torch.random.fork_rng(gpus, device_type="cuda"), torch.no_grad():
            model.eval()
            yield
    finally:
        for module, training in modes:
            module.training = training
        random.setstate(states[0])
        np.random.set_state(states[1])
