"""Which faster kernels a loaded model gets."""

import torch
from transformers import PreTrainedModel

from bt.backends.local.cpu_kernels import use_grouped_attention, use_onednn, work_in_place
from bt.backends.local.families import longest_packable


def speed_up(model: PreTrainedModel) -> None:
    """For a model that we loaded ourselves, with no adapter or quantisation."""
    on_cpu = (model.device.type, model.dtype) == ("cpu", torch.float32)
    if on_cpu and longest_packable(model.config):
        use_onednn(model)
        work_in_place(model)
        # Models with capped scores or with sinks run eagerly, and must go on doing so.
        if model.config._attn_implementation == "sdpa":
            use_grouped_attention(model)
