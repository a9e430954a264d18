"""Where a local backend's model comes from: a checkpoint to load, or one already in memory."""

import copy
import hashlib
import logging
from functools import cached_property
from importlib.util import find_spec
from pathlib import Path
from typing import Any

import torch
from transformers import (
    AutoConfig,
    AutoModelForCausalLM,
    AutoTokenizer,
    PreTrainedModel,
    PreTrainedTokenizerBase,
    QuantoConfig,
)

from bt.backends.local import hardware
from bt.backends.local.checkpoint import explained, locate
from bt.backends.local.kernels import speed_up
from bt.errors import UserError, first_line
from bt.spec import LocalModel

log = logging.getLogger(__name__)


class StoredWeights:
    def __init__(self, source: LocalModel) -> None:
        self.source = source
        self.device = hardware.choose_device(source.device)
        self.dtype = hardware.choose_dtype(source.dtype, self.device)
        self.checkpoint = locate(source.id, source.revision)
        self.adapter = source.adapter and locate(source.adapter, marker="adapter_config.json")
        where, commit = self.checkpoint.location, self.checkpoint.commit
        with explained(source.id):
            self.config = AutoConfig.from_pretrained(
                where, revision=commit, trust_remote_code=False
            )
            self.tokenizer = AutoTokenizer.from_pretrained(
                where, revision=commit, trust_remote_code=False
            )
        if not self.tokenizer("a", add_special_tokens=False)["input_ids"]:
            raise UserError(f"{source.id} has no tokenizer. Save it there with save_pretrained.")

    @cached_property
    def identity(self) -> dict[str, str]:
        return {
            "revision": self.checkpoint.version,
            "adapter_revision": self.adapter.version if self.adapter else "none",
            "dtype": self.dtype,
            "quantization": self.source.quantization or "none",
        }

    def check(self) -> None:
        """Refuse, before their download, weights that this machine cannot hold."""
        source = self.source
        if self.adapter and not find_spec("peft"):
            raise UserError("model.adapter needs PEFT. Install it with `pip install peft`.")
        with explained(source.id), torch.device("meta"):
            skeleton = AutoModelForCausalLM.from_config(copy.deepcopy(self.config))
        whole = getattr(torch, self.dtype).itemsize
        each = {None: whole, "int8": 1, "int4": 0.5}[source.quantization]
        needed, total = skeleton.num_parameters() * each, hardware.total_memory(self.device)
        if needed > 0.95 * total:
            raise UserError(
                f"{source.id} needs {needed / hardware.GIB:.0f} GiB in "
                f"{source.quantization or self.dtype}, and {hardware.describe(self.device)} has "
                f"{total / hardware.GIB:.0f} GiB. Use a smaller model, model.quantization=int8 or "
                "int4, more GPUs, or model=server."
            )

    def load(self) -> PreTrainedModel:
        source = self.source
        log.info("Loading %s (%s, %s)", source.id, source.quantization or self.dtype, self.device)
        quantized = source.quantization and {
            "quantization_config": QuantoConfig(source.quantization)
        }
        with explained(source.id):
            loaded: Any = AutoModelForCausalLM.from_pretrained(
                self.checkpoint.location,
                revision=self.checkpoint.commit,
                dtype=getattr(torch, self.dtype),
                device_map="auto" if self.device == "cuda" else self.device,
                trust_remote_code=False,
                output_loading_info=True,
                **(quantized or {}),
            )
        model, report = loaded
        if missing := sorted(report["missing_keys"]):
            raise UserError(
                f"{source.id} lacks weights such as {missing[0]}, which would be random. "
                "Use a complete causal language model."
            )
        places = getattr(model, "hf_device_map", {}).values()
        if self.device == "cuda" and {"cpu", "disk"}.intersection(places):
            log.warning("The GPUs have too little free memory: part of the model runs slowly.")
        if self.adapter:
            model = self._with_adapter(model)
        if not (quantized or self.adapter):
            speed_up(model)
        return model.eval()  # type: ignore[no-any-return]

    def _with_adapter(self, model: PreTrainedModel) -> PreTrainedModel:
        from peft import PeftModel

        assert self.adapter
        try:
            adapted = PeftModel.from_pretrained(
                model, self.adapter.location, revision=self.adapter.commit
            )
        except (OSError, RuntimeError, ValueError) as error:
            raise UserError(
                f"The adapter {self.source.adapter} does not fit {self.source.id} "
                f"({first_line(error)}). Choose the model that it was trained on."
            ) from error
        trained_on = adapted.active_peft_config.base_model_name_or_path
        if trained_on and Path(trained_on).name != Path(self.source.id).name:
            log.warning("The adapter was trained on %s, not on %s.", trained_on, self.source.id)
        return _without_wrapper(adapted)


class LoadedWeights:
    """A caller's own model. It may have been trained in memory, so its content names it."""

    def __init__(self, model: PreTrainedModel, tokenizer: PreTrainedTokenizerBase) -> None:
        self.model, self.tokenizer = _without_wrapper(model), tokenizer
        self.config, self.device = self.model.config, str(self.model.device)

    @cached_property
    def identity(self) -> dict[str, str]:
        digest = hashlib.sha256(self.config.to_json_string().encode())
        for name, tensor in self.model.state_dict().items():
            digest.update(name.encode())
            digest.update(
                tensor.detach().cpu().contiguous().flatten().view(torch.uint8).numpy().data
            )
        # An adapter can be switched off or rescaled with no change to any weight.
        for module in self.model.modules():
            switches = ("disable_adapters", "active_adapters", "scaling")
            if hasattr(module, "adapter_layer_names"):
                digest.update(repr([getattr(module, name, None) for name in switches]).encode())
        dtype = str(self.model.dtype).removeprefix("torch.")
        return {"revision": digest.hexdigest()[:40], "dtype": dtype}

    def check(self) -> None:
        if self.model.training:
            raise UserError("The model is in training mode, with dropout on. Call model.eval().")

    def load(self) -> PreTrainedModel:
        return self.model


def _without_wrapper(model: torch.nn.Module) -> PreTrainedModel:
    """LoRA and its kin live inside the layers, so PEFT's wrapper is not needed to run them."""
    if isinstance(model, PreTrainedModel):
        return model
    if model.active_peft_config.is_prompt_learning:  # type: ignore[union-attr]
        raise UserError("Prompt-tuning adapters are not supported. Use one like LoRA or IA3.")
    return model.get_base_model()  # type: ignore[no-any-return,operator]
