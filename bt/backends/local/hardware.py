"""Choosing a device and a dtype, and sizing the work to the memory that is free."""

from typing import TYPE_CHECKING, Any

import psutil
import torch

from bt.errors import UserError

if TYPE_CHECKING:
    from transformers import PreTrainedModel

GIB = 2**30
_CORE_OPERATIONS = 200 * 10**9
"""What one CPU core does in a few seconds."""


def choose_device(wanted: str) -> str:
    """A torch device name. Plain "cuda" stands for all visible GPUs."""
    gpus = torch.cuda.device_count()
    available = [
        *(["cuda", *(f"cuda:{index}" for index in range(gpus))] if gpus else []),
        *(["mps"] if torch.backends.mps.is_available() else []),
        "cpu",
    ]
    if wanted != "auto" and wanted not in available:
        raise UserError(
            f"model.device={wanted} is not available here. Use auto, {', '.join(available)}."
        )
    return available[0] if wanted == "auto" else wanted


def choose_dtype(wanted: str, device: str) -> str:
    """float32 off CUDA: most CPUs emulate bfloat16, several times slower."""
    if wanted != "auto":
        return wanted
    if not device.startswith("cuda"):
        return "float32"
    return "bfloat16" if has_bfloat16(device) else "float16"


def has_bfloat16(device: str) -> bool:
    return device.startswith("cuda") and torch.cuda.is_bf16_supported(including_emulation=False)


def total_memory(device: str) -> int:
    if device == "cuda":
        return sum(total_memory(f"cuda:{index}") for index in range(torch.cuda.device_count()))
    if device.startswith("cuda"):
        return int(torch.cuda.get_device_properties(device).total_memory)
    return int(psutil.virtual_memory().total)


def describe(device: str) -> str:
    if device == "cuda":
        return f"{torch.cuda.device_count()} x {torch.cuda.get_device_name()}"
    return torch.cuda.get_device_name(device) if device.startswith("cuda") else device


def head_size(model: "PreTrainedModel") -> int:
    config = model.config.get_text_config()
    heads = getattr(config, "num_attention_heads", 1)
    return int(getattr(config, "head_dim", None) or config.hidden_size // heads)


def cached_token_bytes(model: "PreTrainedModel") -> int:
    config = model.config.get_text_config()
    heads = getattr(config, "num_key_value_heads", None) or getattr(
        config, "num_attention_heads", 1
    )
    return int(2 * config.num_hidden_layers * heads * head_size(model) * model.dtype.itemsize)


def budgets(model: "PreTrainedModel") -> tuple[int, int]:
    """Tokens for each forward pass, and tokens that unfinished replies may hold in the cache."""
    config, cache_bytes = model.config.get_text_config(), cached_token_bytes(model)
    gpus = {p.device for p in model.parameters() if p.device.type == "cuda"}
    if not gpus:
        # A kill loses the pass under way, so it should take a few seconds. A layer holds about
        # 12 width² weights, and products with under 64 rows wait on memory.
        operations = 24 * config.num_hidden_layers * config.hidden_size**2
        budget = max(64, min(512, _CORE_OPERATIONS * torch.get_num_threads() // operations))
        return budget, max(768, min(4096, GIB // 2 // cache_bytes))
    free = min(torch.cuda.mem_get_info(gpu)[0] for gpu in gpus)
    working_bytes = 12 * config.vocab_size + 64 * config.hidden_size
    budget = max(64, min(8192, free // 4 // working_bytes))
    return budget, max(2 * budget, min(2**18, free // 3 // cache_bytes))


def send(array: Any, device: torch.device) -> torch.Tensor:
    """A copy from ordinary memory would wait for all the work that is queued on a GPU."""
    tensor = torch.as_tensor(array)
    if device.type == "cuda":
        return tensor.contiguous().pin_memory().to(device, non_blocking=True)
    return tensor.to(device)


def passes_at_once(model: "PreTrainedModel") -> int:
    """A GPU works while the host does, so the host prepares one pass while it runs another."""
    return 2 if model.device.type == "cuda" else 1


def free_cached_memory() -> None:
    if torch.cuda.is_available():
        torch.cuda.empty_cache()
    elif torch.backends.mps.is_available():
        torch.mps.empty_cache()
