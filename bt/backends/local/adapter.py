"""A PEFT adapter: its own tokenizer, and putting it into its model's layers."""

import logging
from collections.abc import Mapping
from pathlib import Path
from typing import TYPE_CHECKING, Any

import torch
from transformers import PreTrainedConfig, PreTrainedTokenizerBase

from bt.backends.local.checkpoint import explained, locate
from bt.errors import UserError, first_line

if TYPE_CHECKING:
    from transformers import PreTrainedModel

log = logging.getLogger(__name__)


class Adapter:
    def __init__(self, name: str, config: PreTrainedConfig, base: PreTrainedTokenizerBase) -> None:
        """`config` and `base` are those of the model under it."""
        self.name, self.checkpoint = name, locate(name, marker="adapter_config.json")
        self._settings = self.checkpoint.settings("adapter_config.json")
        _refuse_outside_layers(self._settings)
        self._base, self.tokenizer = base, base
        if any(map(self.checkpoint.file, ["tokenizer.json", "tokenizer.model", "vocab.json"])):
            with explained(name):
                self.tokenizer = self.checkpoint.tokenizer(config=config)
            self.tokenizer.chat_template = self.tokenizer.chat_template or base.chat_template
        elif template := self.checkpoint.file("chat_template.jinja"):
            self.tokenizer.chat_template = template.read_text("utf-8")

    @property
    def changes_tokens(self) -> bool:
        """Most adapters carry a mere copy of their model's tokenizer."""
        own, base = (
            (words.get_vocab(), words.eos_token_id, words("A nurse's 12 é.\n")["input_ids"])
            for words in (self.tokenizer, self._base)
        )
        return own != base

    def apply(self, model: "PreTrainedModel", model_id: str) -> "PreTrainedModel":
        from peft import PeftModel

        where = self.checkpoint.location
        options: Any = {"revision": self.checkpoint.commit, "strict_adapter_check": "ignore"}
        try:
            self._fit_vocabulary(model)
            adapted = PeftModel.from_pretrained(model, where, **options)
            # Only this call reports what was left over. PEFT's own strict check would also
            # refuse the spare copies of the embeddings that PEFT itself saves.
            report = adapted.load_adapter(where, adapted.active_adapter, **options)
        except (OSError, RuntimeError, ValueError) as error:
            raise self._misfit(model_id, first_line(error)) from error
        if unused := report.missing_keys + [k for k in report.unexpected_keys if "lora_" in k]:
            raise self._misfit(model_id, f"only one of them has {unused[0]}")
        trained_on = self._settings.get("base_model_name_or_path")
        if trained_on and Path(trained_on).name != Path(model_id).name:
            log.warning("The adapter was trained on %s, not on %s.", trained_on, model_id)
        return without_wrapper(adapted)

    def _misfit(self, model_id: str, detail: str) -> UserError:
        return UserError(
            f"The adapter {self.name} does not fit {model_id} ({detail}). "
            "Choose the model that it was trained on."
        )

    def _fit_vocabulary(self, model: "PreTrainedModel") -> None:
        """Resize the embeddings as training did, but only if the adapter fills every row."""
        from peft import load_peft_weights

        saved = load_peft_weights(self.checkpoint.location, "cpu", revision=self.checkpoint.commit)
        table: Any = model.get_input_embeddings()
        rows, own_rows = _saved_rows(saved, model, table), len(table.weight)
        if rows is None or rows != _saved_rows(saved, model, model.get_output_embeddings()):
            rows = own_rows
        if rows > own_rows and self.tokenizer is self._base:
            raise UserError(
                f"The adapter {self.name} has {rows} tokens, and its model {own_rows}. Save the "
                "tokenizer that it was trained with in its folder."
            )
        if rows != own_rows:
            model.resize_token_embeddings(rows, mean_resizing=False)
        vocabulary = self.tokenizer.get_vocab()
        added = vocabulary.keys() - self._base.get_vocab().keys()
        if lost := sorted(t for t in added - {self.tokenizer.pad_token} if vocabulary[t] >= rows):
            raise UserError(
                f"The adapter {self.name} adds tokens such as {lost[0]}, but not their embeddings. "
                "Save it again with save_embedding_layers=True."
            )


def without_wrapper(model: Any) -> "PreTrainedModel":
    """LoRA and its kin live inside the layers, so PEFT's wrapper is not needed to run them."""
    from transformers import PreTrainedModel

    for config in getattr(model, "peft_config", {}).values():
        _refuse_outside_layers(vars(config))
    return model if isinstance(model, PreTrainedModel) else model.get_base_model()


def _refuse_outside_layers(settings: Mapping[str, Any]) -> None:
    """These act only through PEFT's wrapper: the model's layers would run as if unadapted."""
    if "num_virtual_tokens" in settings:
        kind = "Prompt-tuning"
    elif settings.get("alora_invocation_tokens") or settings.get("invocation_string"):
        kind = "Activated LoRA (aLoRA)"
    elif settings.get("peft_type") in ("XLORA", "POLY"):
        kind = "Routed (X-LoRA, Poly)"
    else:
        return
    raise UserError(
        f"{kind} adapters are not supported. Use one like LoRA or IA3, or serve this one and use "
        "model=server."
    )


def _saved_rows(
    saved: Mapping[str, torch.Tensor], model: torch.nn.Module, layer: torch.nn.Module
) -> int | None:
    name = next(name for name, module in model.named_modules() if module is layer).split(".")[-1]
    endings = (f".{name}.weight", f".{name}.base_layer.weight")
    return next((len(weight) for key, weight in saved.items() if key.endswith(endings)), None)
