"""Which of transformers' classes runs a checkpoint, and refusing what is no causal model."""

import copy
import re
from typing import TYPE_CHECKING, Any

import torch
from transformers import AutoModelForCausalLM, AutoModelForImageTextToText, PreTrainedConfig
from transformers.models.auto import modeling_auto

from bt.errors import UserError

if TYPE_CHECKING:
    from transformers import PreTrainedModel

_OTHER_HEAD = re.compile("For(MaskedLM|SequenceClassification|TokenClassification|QuestionAns)")


def refuse_unless_causal(name: str, config: PreTrainedConfig) -> None:
    """transformers loads many of these as causal models, and their scores would look plausible."""
    if kind := _other_kind(config):
        raise UserError(
            f"{name} is {kind}, so it gives no probability to a text's next word. "
            "Use a causal language model, such as model=smol360m."
        )


def model_class(config: PreTrainedConfig) -> Any:
    """A multimodal model with no text-only class is loaded whole, and given only text."""
    kind = config.model_type
    if kind in modeling_auto.MODEL_FOR_CAUSAL_LM_MAPPING_NAMES:
        return AutoModelForCausalLM
    sees = kind in modeling_auto.MODEL_FOR_IMAGE_TEXT_TO_TEXT_MAPPING_NAMES
    return AutoModelForImageTextToText if sees else AutoModelForCausalLM


def skeleton(config: PreTrainedConfig) -> "PreTrainedModel":
    """The model's shapes, with no memory behind them."""
    with torch.device("meta"):
        model: PreTrainedModel = model_class(config).from_config(copy.deepcopy(config))
    return model


def _other_kind(config: PreTrainedConfig) -> str | None:
    if config.is_encoder_decoder:
        return "an encoder-decoder model"
    text = config.get_text_config()
    can_be_masked = config.model_type in modeling_auto.MODEL_FOR_MASKED_LM_MAPPING_NAMES
    if can_be_masked and not (getattr(text, "is_decoder", False) or getattr(text, "causal", False)):
        return "a masked language model"
    if (
        getattr(text, "use_bidirectional_attention", None) in (True, "all")
        or getattr(text, "is_causal", None) is False
        or getattr(text, "attn_type", None) == "bi"
    ):
        return "a model that reads in both directions"
    return next((f"a {n}" for n in config.architectures or () if _OTHER_HEAD.search(n)), None)
