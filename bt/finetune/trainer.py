"""Trains a local model with transformers' Trainer and PEFT, and resumes a killed training."""

import gc
import logging
import shutil
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import torch
from peft import LoraConfig, get_peft_model
from rich.console import Console
from rich.progress import MofNCompleteColumn, Progress
from transformers import PrinterCallback, Trainer, TrainerCallback, TrainingArguments, set_seed

from bt.backends.local import architecture, hardware
from bt.backends.local.checkpoint import explained
from bt.backends.local.codec import Codec
from bt.backends.local.weights import StoredWeights
from bt.errors import UserError, first_line
from bt.finetune import losses
from bt.tuning import DEBIAS, FULL, Tuning, checkpoint_name

log = logging.getLogger(__name__)
_RESUME = "resume"
_COMPLETE = "complete"
_LINES_IN_A_LOG = 10
_QUERIES_AND_KEYS = {"q_proj", "k_proj", "qkv_proj", "query_key_value", "c_attn", "Wqkv"}


class Diverged(UserError):
    """The loss or the weights stopped being finite, so resuming could not help."""


def train(weights: StoredWeights, codec: Codec, tuning: Tuning, folder: Path) -> list[float]:
    """Write the result and the kept checkpoints to `folder`, and return each step's loss."""
    try:
        with _within_memory(weights):
            return _train(weights, codec, tuning, folder)
    except Diverged:
        shutil.rmtree(folder, ignore_errors=True)
        raise
    finally:
        gc.collect()
        hardware.free_cached_memory()


def _train(weights: StoredWeights, codec: Codec, tuning: Tuning, folder: Path) -> list[float]:
    set_seed(tuning.seed)
    model, last = _trainable(weights, tuning), _last_checkpoint(folder / _RESUME)

    def save(where: Path) -> None:
        if not all(one.isfinite().all() for one in model.parameters() if one.requires_grad):
            raise _diverged(tuning, weights, "The weights are not finite")
        model.save_pretrained(where)
        if tuning.kind == FULL:
            weights.tokenizer.save_pretrained(where)

    class Steps(Trainer):
        """The batches are planned beforehand, so the data set holds only their numbers."""

        def compute_loss(self, model: Any, inputs: Any, *_: Any, **__: Any) -> torch.Tensor:
            loss_of: Any = losses.debiasing_loss if tuning.kind == DEBIAS else losses.answer_loss
            loss: torch.Tensor = loss_of(model, codec, tuning.batches[inputs["batch"]])
            if not loss.isfinite():
                problem = f"The loss is not finite at step {inputs['batch'] + 1}"
                raise _diverged(tuning, weights, problem)
            return loss

    class Saving(TrainerCallback):
        def on_step_end(self, args: Any, state: Any, control: Any, **_: Any) -> None:
            if state.global_step in tuning.checkpoints:
                save(folder / checkpoint_name(state.global_step))
            control.should_save &= state.global_step < tuning.steps

        def on_save(self, args: Any, state: Any, control: Any, **_: Any) -> None:
            (folder / _RESUME / f"checkpoint-{state.global_step}" / _COMPLETE).touch()

    with _progress(tuning.steps) as progress:
        trainer = Steps(
            model,
            _arguments(weights, tuning, folder / _RESUME),
            data_collator=lambda numbers: {"batch": numbers[0]},
            train_dataset=list(range(tuning.steps)),
            callbacks=[Saving(), progress],
        )
        trainer.remove_callback(PrinterCallback)
        if last:
            log.info("  resuming from step %s", last.name.rpartition("-")[2])
        trainer.train(resume_from_checkpoint=str(last) if last else None)
    save(folder)
    shutil.rmtree(folder / _RESUME, ignore_errors=True)
    return [entry["loss"] for entry in trainer.state.log_history if "loss" in entry]


def _trainable(weights: StoredWeights, tuning: Tuning) -> Any:
    checkpoint, name = weights.checkpoint, weights.source.id
    with explained(name):
        model, report = architecture.model_class(weights.config).from_pretrained(
            checkpoint.location,
            revision=checkpoint.commit,
            # Small updates vanish in half precision, so weights that are trained stay in float32.
            dtype=torch.float32 if tuning.kind == FULL else getattr(torch, weights.dtype),
            device_map="auto" if weights.device == "cuda" else weights.device,
            trust_remote_code=False,
            output_loading_info=True,
        )
    if missing := sorted(report["missing_keys"]):
        raise UserError(f"{name} lacks weights such as {missing[0]}. Use a complete model.")
    if weights.device == "cuda" and any(one.is_meta for one in model.parameters()):
        raise torch.OutOfMemoryError  # Part of it was left on the CPU, where it cannot be trained.
    if weights.device.startswith("cuda") and model.supports_gradient_checkpointing:
        model.gradient_checkpointing_enable({"use_reentrant": False})
    for module in model.modules():
        # Dropout would make the two sides of a pair differ by chance.
        if isinstance(module, torch.nn.Dropout) and tuning.kind == DEBIAS:
            module.p = 0
    if tuning.rank is None:
        return model
    settings = LoraConfig(
        task_type="CAUSAL_LM",
        revision=checkpoint.commit,
        r=tuning.rank,
        lora_alpha=2 * tuning.rank,
        **_targets(model, tuning),
    )
    try:
        return get_peft_model(model, settings)
    except ValueError as error:
        raise UserError(
            f"PEFT cannot put LoRA into {name} ({first_line(error)}). Use finetune=full."
        ) from error


def _targets(model: Any, tuning: Tuning) -> dict[str, Any]:
    """Choose where LoRA goes: into every linear layer, but for debiasing only into attention.

    Changing whom the upper layers attend to removes bias faster, and keeps more of stated gender.
    """
    names = {name.rpartition(".")[2] for name, _ in model.named_modules()}
    if tuning.kind != DEBIAS or not (found := sorted(names & _QUERIES_AND_KEYS)):
        return {"target_modules": "all-linear"}
    layers = model.config.get_text_config().num_hidden_layers
    return {"target_modules": found, "layers_to_transform": list(range(layers // 3, layers))}


def _arguments(weights: StoredWeights, tuning: Tuning, folder: Path) -> TrainingArguments:
    on_gpu = weights.device.startswith("cuda")
    arguments = TrainingArguments(
        str(folder),
        max_steps=tuning.steps,
        per_device_train_batch_size=1,
        train_sampling_strategy="sequential",
        learning_rate=tuning.learning_rate,
        warmup_steps=tuning.steps // 20,
        seed=tuning.seed,
        use_cpu=weights.device == "cpu",
        bf16=on_gpu and weights.dtype == "bfloat16",
        fp16=on_gpu and weights.dtype == "float16",
        # With its optimizer, a whole model's checkpoint takes 12 bytes for each weight.
        save_steps=max(1, tuning.steps // (4 if tuning.kind == FULL else 10)),
        save_total_limit=2,
        logging_steps=1,
        report_to="none",
        disable_tqdm=True,
        remove_unused_columns=False,
        dataloader_pin_memory=False,
        **(_debiasing_schedule(tuning.steps) if tuning.kind == DEBIAS else {}),
    )
    arguments._n_gpu = min(arguments.n_gpu, 1)  # Several GPUs share the layers, not the batch.
    return arguments


def _debiasing_schedule(steps: int) -> dict[str, Any]:
    """Hold the learning rate up for most of a short training, and let Adam forget its start."""
    return {
        "lr_scheduler_type": "warmup_stable_decay",
        "lr_scheduler_kwargs": {"num_decay_steps": steps * 3 // 10, "decay_type": "linear"},
        "adam_beta2": 0.95,
    }


def _last_checkpoint(folder: Path) -> Path | None:
    """Remove what a kill left half-written, and return the latest whole checkpoint."""
    for checkpoint in folder.glob("checkpoint-*"):
        if not (checkpoint / _COMPLETE).exists():
            shutil.rmtree(checkpoint)
    whole = folder.glob("checkpoint-*")
    return max(whole, key=lambda path: int(path.name.rpartition("-")[2]), default=None)


def _diverged(tuning: Tuning, weights: StoredWeights, problem: str) -> Diverged:
    wider = ", or model.dtype=float32" if weights.dtype == "float16" else ""
    return Diverged(
        f"{problem}, so training has stopped and nothing is kept. Use a "
        f"finetune.learning_rate below {tuning.learning_rate:g}{wider}."
    )


@contextmanager
def _within_memory(weights: StoredWeights) -> Iterator[None]:
    try:
        yield
    except (MemoryError, RuntimeError) as error:
        # Only CUDA's allocator has an error class of its own.
        said = any(words in str(error) for words in ("out of memory", "can't allocate memory"))
        if not (said or isinstance(error, MemoryError | torch.OutOfMemoryError)):
            raise
        raise UserError(
            f"Training {weights.source.id} ran out of memory on {weights.device}. Use a lower "
            "finetune.batch_size, shorter texts, a smaller model or more GPUs."
        ) from error


@contextmanager
def _progress(steps: int) -> Iterator[TrainerCallback]:
    """Show the step, the loss and the time left: as a bar on a terminal, or as lines in a log."""
    console = Console(stderr=True)
    is_shown = console.is_terminal or console.is_jupyter
    columns = *Progress.get_default_columns(), MofNCompleteColumn()
    bar = Progress(*columns, console=console, transient=True, disable=not is_shown)
    task = bar.add_task("training", total=steps)

    class Shown(TrainerCallback):
        def on_log(self, args: Any, state: Any, control: Any, **given: Any) -> None:
            if (loss := given["logs"].get("loss")) is not None:
                step = state.global_step
                bar.update(task, completed=step, description=f"loss {loss:.3f}")
                if not is_shown and step % max(1, steps // _LINES_IN_A_LOG) == 0:
                    log.info("  step %d of %d, loss %.3f", step, steps, loss)

    with bar:
        yield Shown()
