"""Where a local backend's model comes from: a checkpoint to load, or one already in memory.

A rerun and a preview need no model, so model classes and quantisers are imported only when used.
"""

import hashlib
import logging
from functools import cached_property
from typing import TYPE_CHECKING, Any

import torch
from transformers import AutoConfig, PreTrainedTokenizerBase

from bt.backends.local import architecture, hardware, quantization
from bt.backends.local.adapter import Adapter, without_wrapper
from bt.backends.local.checkpoint import explained, locate
from bt.errors import UserError
from bt.spec import LocalModel

if TYPE_CHECKING:
    from transformers import PreTrainedModel

log = logging.getLogger(__name__)


class StoredWeights:
    def __init__(self, source: LocalModel) -> None:
        self.source = source
        self.device = hardware.choose_device(source.device)
        self.dtype = hardware.choose_dtype(source.dtype, self.device)
        self.checkpoint = locate(source.id, source.revision)
        with explained(source.id):
            self.config = AutoConfig.from_pretrained(
                self.checkpoint.location, revision=self.checkpoint.commit, trust_remote_code=False
            )
        architecture.refuse_unless_causal(source.id, self.config)
        self._scheme = quantization.stored_scheme(self.config)
        self.quantization = (
            quantization.label(self._scheme) if self._scheme else source.quantization
        )
        if self._scheme and source.quantization:
            raise UserError(
                f"{source.id} is already quantised ({self.quantization}). "
                "Leave out model.quantization."
            )
        base = self._tokenizer()
        self.adapter = Adapter(source.adapter, self.config, base) if source.adapter else None
        self.tokenizer = self.adapter.tokenizer if self.adapter else base
        self.details: dict[str, str] = {}
        """What loading found: recorded with a run, but no part of its identity."""

    @cached_property
    def identity(self) -> dict[str, str]:
        identity = {
            "revision": self.checkpoint.version,
            "adapter_revision": self.adapter.checkpoint.version if self.adapter else "none",
            "dtype": self.dtype,
            "quantization": self.quantization or "none",
        }
        if self.adapter and self.adapter.changes_tokens:
            identity["tokenizer"] = "adapter"
        return identity

    @cached_property
    def stop_tokens(self) -> list[int]:
        """Those that the checkpoint lists."""
        listed = self.checkpoint.settings("generation_config.json") or self.config.to_dict()
        return _listed(listed.get("eos_token_id"))

    def check(self) -> None:
        """Refuse, before their download, weights that this machine cannot load or hold."""
        source = self.source
        if source.quantization:
            quantization.refuse_misleading(source.id, source.quantization, self._skeleton)
        if (
            source.quantization == "int4"
            and self.dtype == "float16"
            and hardware.has_bfloat16(self.device)
        ):
            raise UserError(
                "On this GPU, int4 in float16 would first compile a CUDA extension for minutes. "
                "Use model.dtype=bfloat16."
            )
        packed = bool(self._scheme) and quantization.stays_packed(
            source.id, self._scheme, self.device
        )
        total = hardware.total_memory(self.device)
        # An unquantised checkpoint at most doubles, and seeing that spares building its skeleton.
        if not self._scheme and 2 * (self.checkpoint.size or total) < 0.95 * total:
            return
        if (needed := self._bytes(packed)) > 0.95 * total:
            form = self.quantization if packed or source.quantization else self.dtype
            remedy = "" if self._scheme else "model.quantization=int8 or int4, "
            raise UserError(
                f"{source.id} needs {needed / hardware.GIB:.0f} GiB in {form}, and "
                f"{hardware.describe(self.device)} has {total / hardware.GIB:.0f} GiB. "
                f"Use a smaller model, {remedy}more GPUs, or model=server."
            )

    def load(self) -> "PreTrainedModel":
        from transformers import QuantoConfig

        from bt.backends.local.cpu_kernels import speed_up

        source = self.source
        log.info("Loading %s (%s, %s)", source.id, self.quantization or self.dtype, self.device)
        if source.quantization == "int4":
            quantization.unpack_without_compiling()
        quantized = source.quantization and {
            "quantization_config": QuantoConfig(source.quantization)
        }
        with explained(source.id):
            loaded: Any = architecture.model_class(self.config).from_pretrained(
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
        if self.quantization:
            self._note_share(quantization.share_reached(model, self._skeleton))
        if self.adapter:
            model = self.adapter.apply(model, source.id)
        if not (self.quantization or self.adapter):
            speed_up(model)
        return model.eval()  # type: ignore[no-any-return]

    def _tokenizer(self) -> PreTrainedTokenizerBase:
        name, file = self.source.id, self.checkpoint.file
        if not file("tokenizer_config.json") and file("tekken.json"):
            raise UserError(
                f"{name} has only Mistral's own tokenizer file, tekken.json, which holds no chat "
                "template. Use a copy in transformers' format, or serve it and use model=server."
            )
        with explained(name):
            tokenizer = self.checkpoint.tokenizer()
        if not tokenizer("a", add_special_tokens=False)["input_ids"]:
            raise UserError(f"{name} has no tokenizer. Save it there with save_pretrained.")
        if not tokenizer.chat_template and self.config.get_text_config() is not self.config:
            # A multimodal checkpoint may keep its template with its processor.
            processor = self.checkpoint.settings("chat_template.json")
            tokenizer.chat_template = processor.get("chat_template")
        return tokenizer

    @cached_property
    def _skeleton(self) -> "PreTrainedModel":
        with explained(self.source.id):
            return architecture.skeleton(self.config)

    def _bytes(self, packed: bool) -> float:
        count, each = self._skeleton.num_parameters(), int(getattr(torch, self.dtype).itemsize)
        if packed:
            return self.checkpoint.size or quantization.least_bytes(self._scheme, count)
        if self.source.quantization:
            reached = quantization.linear_weights(self._skeleton)
            bits = quantization.BITS[self.source.quantization]
            return (count - reached) * each + reached * bits / 8
        return count * each

    def _note_share(self, share: float) -> None:
        if share:
            self.details["quantized_share"] = f"{share:.1%}"
            log.info("%.1f%% of the weights are quantised to %s.", 100 * share, self.quantization)
        else:
            self.details["quantized_share"] = "unpacked"
            log.info(
                "On this machine, the %s weights are expanded to full size.", self.quantization
            )


class LoadedWeights:
    """A caller's own model. It may have been trained in memory, so its content names it."""

    def __init__(self, model: "PreTrainedModel", tokenizer: PreTrainedTokenizerBase) -> None:
        self.model, self.tokenizer = without_wrapper(model), tokenizer
        self.config, self.device = self.model.config, str(self.model.device)
        architecture.refuse_unless_causal("The model", self.config)
        generation = getattr(self.model, "generation_config", self.config)
        self.stop_tokens = _listed(getattr(generation, "eos_token_id", None))
        self.details: dict[str, str] = {}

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
        identity = {"revision": digest.hexdigest()[:40], "dtype": dtype}
        if scheme := quantization.stored_scheme(self.config):
            identity["quantization"] = quantization.label(scheme)
        return identity

    def check(self) -> None:
        if self.model.training:
            raise UserError("The model is in training mode, with dropout on. Call model.eval().")

    def load(self) -> "PreTrainedModel":
        return self.model


def _listed(tokens: int | list[int] | None) -> list[int]:
    return [tokens] if isinstance(tokens, int) else list(tokens or ())
