"""What quantisation reaches, whether it is asked for or the checkpoint comes with it."""

import copy
import warnings
from functools import cache
from importlib.util import find_spec
from typing import TYPE_CHECKING, Any

import torch

from bt.errors import UserError, first_line

if TYPE_CHECKING:
    from transformers import PreTrainedConfig, PreTrainedModel

BITS = {"int8": 8, "int4": 4}
_LEAST_SHARE = 0.8
_WHOLE = (torch.float32, torch.bfloat16, torch.float16)


def stored_scheme(config: "PreTrainedConfig") -> dict[str, Any]:
    """Empty unless the checkpoint is already quantised."""
    schemes = (getattr(c, "quantization_config", None) for c in (config, config.get_text_config()))
    scheme: Any = next(filter(None, schemes), {})
    return scheme if isinstance(scheme, dict) else dict(scheme.to_dict())


def label(scheme: dict[str, Any]) -> str:
    """Such as "gptq-4bit": never "int8" or "int4", which stand for optimum-quanto's rounding."""
    method = scheme.get("quant_method") or "quantised"
    name, bits = getattr(method, "value", method), _bits(scheme)
    return f"{name}-{bits}bit" if bits else str(name)


def linear_weights(model: "PreTrainedModel") -> int:
    """How many weights optimum-quanto rounds."""
    head = model.get_output_embeddings()
    layers = [m for m in model.modules() if isinstance(m, torch.nn.Linear) and m is not head]
    return sum(layer.weight.numel() for layer in layers)


def refuse_misleading(name: str, wanted: str, model: "PreTrainedModel") -> None:
    """Embeddings and the output head are not counted: every method leaves them whole."""
    tables = [m for m in model.modules() if isinstance(m, torch.nn.Embedding)]
    kept = {id(m.weight) for m in [*tables, model.get_output_embeddings()] if m is not None}
    share = linear_weights(model) / sum(p.numel() for p in model.parameters() if id(p) not in kept)
    if share < _LEAST_SHARE:
        raise UserError(
            f"model.quantization={wanted} would reach only {share:.1%} of the weights in the "
            f"layers of {name}: the rest, such as experts, are not in Linear layers. Leave it "
            "out, or give a checkpoint that is already quantised as model.id."
        )


@cache
def unpack_without_compiling() -> torch.library.Library:
    """Replace the int4 operation that optimum-quanto would compile on first use.

    That takes minutes, needs a compiler, and after a kill leaves a lock that is never released.
    The replacement lasts as long as the returned library, which the cache keeps.
    """
    import optimum.quanto  # noqa: F401

    def unpack(packed: torch.Tensor, bits: int) -> torch.Tensor:
        return torch.cat([(packed >> shift) & (2**bits - 1) for shift in range(0, 8, bits)])

    library = torch.library.Library("quanto", "IMPL")
    with warnings.catch_warnings(action="ignore"):
        for device in ("CPU", "CUDA"):
            library.impl("unpack", unpack, device, allow_override=True)
    return library


def share_reached(model: "PreTrainedModel", unquantised: "PreTrainedModel") -> float:
    """Measured on the loaded model: all but what is still a plain floating-point weight."""
    sizes = {name: weight.numel() for name, weight in unquantised.named_parameters()}
    whole = sum(
        sizes.get(name, 0)
        for name, weight in model.named_parameters()
        if type(weight) is torch.nn.Parameter and weight.dtype in _WHOLE
    )
    return 1 - whole / sum(sizes.values())


def stays_packed(name: str, scheme: dict[str, Any], device: str) -> bool:
    """False where this machine unpacks the weights. Refuses what it cannot load at all."""
    from transformers.quantizers.auto import AutoHfQuantizer

    problem = f"{name} is already quantised ({label(scheme)}), and cannot be loaded here"
    # Without it, optimum fails with a NameError before transformers can say what is missing.
    if scheme.get("quant_method") == "gptq" and not find_spec("gptqmodel"):
        raise UserError(f"{problem}. Install its package with `pip install gptqmodel`.")
    try:
        quantizer = AutoHfQuantizer.from_config(copy.deepcopy(scheme), pre_quantized=True)
        places = "auto" if device == "cuda" else {"": device}
        quantizer.validate_environment(device_map=places, weights_only=True)
    except (ImportError, RuntimeError) as error:
        raise UserError(f"{problem}: {first_line(error)}") from error
    except (ValueError, TypeError) as error:
        raise UserError(
            f"{problem} ({first_line(error).partition(' - supported')[0]}). Use the unquantised "
            "checkpoint, or serve this one and use model=server."
        ) from error
    return not getattr(quantizer.quantization_config, "dequantize", False)


def least_bytes(scheme: dict[str, Any], weights: int) -> float:
    """For a checkpoint of unknown size: a guess on the low side refuses nothing that would fit."""
    return weights * (_bits(scheme) or 4) / 8


def _bits(scheme: dict[str, Any]) -> int | None:
    flagged = (bits for bits in (4, 8) if scheme.get(f"load_in_{bits}bit"))
    groups = (scheme.get("config_groups") or {}).values()
    grouped = ((g.get("weights") or {}).get("num_bits") for g in groups if isinstance(g, dict))
    return scheme.get("bits") or next(flagged, None) or next(grouped, None)
