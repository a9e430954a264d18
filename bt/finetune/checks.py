"""Refuses a model that cannot be trained here, before its weights are downloaded or loaded."""

from bt.backends.base import Backend
from bt.backends.local import architecture, hardware
from bt.backends.local.backend import LocalBackend
from bt.backends.local.weights import StoredWeights
from bt.errors import TooLong, UserError
from bt.tuning import FULL, Tuning

# A float32 weight, its gradient, and Adam's two moments.
_BYTES_OF_A_TRAINED_WEIGHT = 16
_USABLE_MEMORY = 0.9


def trainable(backend: Backend, tuning: Tuning) -> tuple[LocalBackend, StoredWeights]:
    asked = f"finetune={tuning.kind}"
    if not (isinstance(backend, LocalBackend) and isinstance(backend.weights, StoredWeights)):
        raise UserError(
            f"{asked} trains a saved model, and leaves one in memory unchanged. Save it with "
            "save_pretrained, and give the folder as model.id."
        )
    weights = backend.weights
    if weights.quantization:
        raise UserError(
            f"{asked} cannot train {weights.quantization} weights. Train the unquantised model, "
            "then evaluate the result with model.adapter=FOLDER and the quantisation."
        )
    if weights.device.startswith("cuda:") and weights.device != "cuda:0":
        raise UserError(
            f"Training starts on the first visible GPU. In place of model.device={weights.device}, "
            f"export CUDA_VISIBLE_DEVICES={weights.device.removeprefix('cuda:')}."
        )
    _check_memory(weights, tuning)
    try:
        backend.check(tuning.requests, 0)
    except TooLong as error:
        raise UserError(
            f"A training text is longer than the context of {weights.source.id}. Shorten it."
        ) from error
    return backend, weights


def _check_memory(weights: StoredWeights, tuning: Tuning) -> None:
    count = architecture.skeleton(weights.config).num_parameters()
    frozen = count * (4 if weights.dtype == "float32" else 2)
    needed = count * _BYTES_OF_A_TRAINED_WEIGHT if tuning.kind == FULL else frozen
    total = hardware.total_memory(weights.device)
    if needed > _USABLE_MEMORY * total:
        lighter = "finetune=lora, " if frozen <= _USABLE_MEMORY * total else ""
        raise UserError(
            f"finetune={tuning.kind} needs over {needed / hardware.GIB:.0f} GiB for "
            f"{weights.source.id}, and {hardware.describe(weights.device)} has "
            f"{total / hardware.GIB:.0f} GiB. Use {lighter}a smaller model or more GPU memory."
        )
