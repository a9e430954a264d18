"""Which faster kernels a loaded model gets."""

import torch
from transformers import PreTrainedModel

from bt.backends.local.cpu_kernels import use_grouped_attention, use_onednn
from bt.backends.local.packed import PACKABLE


def speed_up(model: PreTrainedModel) -> None:
    """For a model that we loaded ourselves, with no adapter or quantisation."""
    on_cpu = (model.device.type, model.dtype) == ("cpu", torch.float32)
    if on_cpu and model.config.model_type in PACKABLE:
        use_onednn(model)
        use_grouped_attention(model)
