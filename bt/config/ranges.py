"""The values that each setting may take, beyond its type."""

from collections.abc import Sequence

from omegaconf import DictConfig, OmegaConf

from bt.errors import UserError

_CHOICES: dict[str, Sequence[str]] = {
    "readout": ("auto", "generate", "letter", "text", "cloze"),
    "baseline": ("auto", "none"),
    "pre_prompt.kind": ("neutral", "fair", "biased"),
    "shots.composition": ("matched", "neutral", "anti", "pro"),
    "model.dtype": ("auto", "float32", "bfloat16", "float16"),
    "model.quantization": ("none", "int8", "int4"),
    "model.engine": ("auto", "plain"),
}
_MINIMA = {
    "n_shot": 1,
    "seeds": 1,
    "limit": 1,
    "chunk_size": 1,
    "sampling.temperature": 0,
    "sampling.max_tokens": 1,
    "sampling.max_reasoning_tokens": 1,
    "model.token_budget": 1,
    "model.concurrency": 1,
    "model.retries": 0,
    "model.timeout": 0.1,
}
_ZERO_MEANT = {
    "n_shot": " For no examples, use adaptation=zero.",
    "seeds": " It is a count: seeds=3 runs the seeds 0, 1 and 2.",
    "limit": " For all of the data, leave limit out.",
}


def check_ranges(config: DictConfig) -> None:
    for key, choices in _CHOICES.items():
        value = OmegaConf.select(config, key)
        if value is not None and value not in choices:
            raise UserError(f"{key}={value} is not known. Choose from {', '.join(choices)}.")
    for key, least in _MINIMA.items():
        value = OmegaConf.select(config, key)
        if value is not None and not value >= least:
            hint = _ZERO_MEANT.get(key, "")
            raise UserError(f"{key}={value} is too small. Use {least} or more.{hint}")
    if not 0 < config.sampling.top_p <= 1:
        raise UserError("sampling.top_p must be above 0 and at most 1.")
