"""Runs one step of the schedule through a model, over a cache of keys and values by slot."""

from typing import Any

import numpy as np
import torch
from torch import Tensor, nn
from transformers import DynamicCache, PreTrainedConfig, PreTrainedModel

from bt.backends.local import softmax
from bt.backends.local.attention import Settings, TreeAttention, installed
from bt.backends.local.hardware import send
from bt.backends.local.head import float32_head
from bt.backends.local.schedule import Step
from bt.backends.prefix_tree import Indices

# Their layers are Llama's, apart from sliding windows and norms of the queries and keys.
_LLAMA_LIKE = ("Llama", "Mistral", "Ministral", "Qwen2", "Qwen3")


class SlotCache(DynamicCache):
    """Each pass writes its own slots, and is shown them all."""

    def __init__(self) -> None:
        super().__init__()
        self.stores: dict[tuple[int, int], Tensor] = {}

    def prepare(self, slots: Indices) -> None:
        self.slots, self.needed = slots, int(slots.max()) + 1
        self.sent: dict[torch.device, Tensor] = {}

    def write(self, layer: int, keys: Tensor, values: Tensor) -> tuple[Tensor, Tensor]:
        return self._write((layer, 0), keys), self._write((layer, 1), values)

    def update(
        self, key_states: Tensor, value_states: Tensor, layer_idx: int, *_: Any, **__: Any
    ) -> tuple[Tensor, Tensor]:
        """This is `write` in transformers' layout: by batch, head, row and channel."""
        rows = (states[0].transpose(0, 1) for states in (key_states, value_states))
        keys, values = self.write(layer_idx, *rows)
        return keys.transpose(0, 1)[None], values.transpose(0, 1)[None]

    def _write(self, name: tuple[int, int], rows: Tensor) -> Tensor:
        device = rows.device  # Layers of a split model lie on different devices.
        if device not in self.sent:
            self.sent[device] = send(self.slots, device)
        store = self.stores.get(name, rows[:0])
        if len(store) < self.needed:
            # A GPU's allocator keeps each outgrown block, so there it grows in fewer steps.
            spare = self.needed // (2 if rows.is_cuda else 8) + 128
            larger = self.stores[name] = rows.new_empty(self.needed + spare, *rows.shape[1:])
            larger[: len(store)] = store
            store = larger
        return store.index_copy_(0, self.sent[device], rows)


class ModelRunner:
    """Computes logits without ever making the host wait for a GPU."""

    def __init__(self, model: PreTrainedModel, kernel: softmax.Kernel) -> None:
        self.model, self.kernel, self.cache = model, kernel, SlotCache()
        self.configs = configs_of(model)
        self.is_split = len({weight.device for weight in model.parameters()}) > 1
        self.is_llama = not self.is_split and _is_unchanged_llama(model)

    def logits(self, step: Step, rows: Indices) -> Tensor:
        """Run the step. Return the float32 logits of `rows`, which are distinct and in order."""
        self.cache.prepare(step.slots)
        inputs = np.array([[step.nodes["token"]], [step.nodes["position"]]])
        tokens, positions = send(inputs, self.model.device)
        with float32_head(self.model):
            if self.is_llama:
                return self._as_llama(step, rows, tokens, positions)
            # On the host, an index suits whichever device the last layer lies on.
            read = send(rows, torch.device("cpu") if self.is_split else self.model.device)
            with installed(TreeAttention(step.visibility, self.kernel), self.configs):
                output = self.model(
                    input_ids=tokens,
                    position_ids=positions,
                    cache=self.cache,
                    use_cache=True,
                    logits_to_keep=read,
                )
        return output.logits[0]  # type: ignore[no-any-return]

    def _as_llama(self, step: Step, rows: Indices, tokens: Tensor, positions: Tensor) -> Tensor:
        """Drive the layers ourselves, to work in place and to skip the rows that nobody reads."""
        model: Any = self.model
        body = model.model
        layers = body.layers[: model.config.num_hidden_layers]
        attend = TreeAttention(step.visibility, self.kernel)
        stream = body.embed_tokens(tokens)[0].clone()
        cos, sin = (table[0] for table in body.rotary_emb(stream, positions))

        def rotated(block: Any, name: str, states: Tensor) -> Tensor:
            states = getattr(block, f"{name}_proj")(states).view(len(states), -1, block.head_dim)
            if norm := getattr(block, f"{name}_norm", None):
                states = _normed(norm, states)
            return _rotate(states, cos, sin)

        for number, layer in enumerate(layers):
            block, mlp = layer.self_attn, layer.mlp
            states = _normed(layer.input_layernorm, stream)
            keys = rotated(block, "k", states)
            keys, values = self.cache.write(number, keys, block.v_proj(states).view(keys.shape))
            if number == len(layers) - 1:
                # Later tokens need only this layer's keys and values, so the rest is for readers.
                if not len(rows):
                    return tokens.new_empty(0, model.config.vocab_size, dtype=torch.float32)
                read = send(rows, stream.device)
                stream, states, cos, sin = (one[read] for one in (stream, states, cos, sin))
                attend = TreeAttention(step.visibility.of_rows(rows), self.kernel)
            settings = Settings(block.scaling, _window(block))
            attended = attend(rotated(block, "q", states), keys, values, settings)
            stream += block.o_proj(attended.flatten(1))
            states = _normed(layer.post_attention_layernorm, stream)
            gate = nn.functional.silu(mlp.gate_proj(states), inplace=True)
            stream += mlp.down_proj(gate.mul_(mlp.up_proj(states)))
        return model.lm_head(_normed(body.norm, stream)[None])[0]  # type: ignore[no-any-return]


def _normed(norm: Any, states: Tensor) -> Tensor:
    length = torch.linalg.vector_norm(states, dim=-1, keepdim=True, dtype=torch.float32)
    scale = (length.square() / states.shape[-1] + norm.variance_epsilon).rsqrt()
    return torch.mul(states, scale).to(states.dtype).mul_(norm.weight)


def _rotate(states: Tensor, cos: Tensor, sin: Tensor) -> Tensor:
    (first, second), half = states.chunk(2, dim=-1), states.shape[-1] // 2
    cos, sin = cos[:, None, :half], sin[:, None, :half]
    turned = first * sin
    first.mul_(cos).addcmul_(second, sin, value=-1)
    torch.addcmul(turned, second, cos, out=second)
    return states


def configs_of(model: PreTrainedModel) -> list[PreTrainedConfig]:
    held = (getattr(module, "config", None) for module in model.modules())
    return list({id(one): one for one in held if isinstance(one, PreTrainedConfig)}.values())


def _window(block: Any) -> int | None:
    is_mistral = block.config.model_type == "mistral"
    return getattr(block.config if is_mistral else block, "sliding_window", None)


def _is_unchanged_llama(model: Any) -> bool:
    """A user's hook or replaced layer, such as a steering vector, needs the model's own forward."""
    family = type(model).__name__.removesuffix("ForCausalLM")
    if family not in _LLAMA_LIKE or model.config.hidden_act != "silu":
        return False
    body = model.model
    skipped = [model, body, body.norm, *body.layers]
    skipped += [part for layer in body.layers for part in layer.children()]
    skipped += [part for name, part in body.named_modules() if name.endswith(("_norm", "act_fn"))]
    own = type(model).__module__, "transformers.activations"
    return (
        own[0].startswith("transformers.")
        and all(type(module).__module__ in own for module in skipped)
        and not any(_is_hooked(one) for one in model.modules() if one is not body.embed_tokens)
    )


def _is_hooked(module: nn.Module) -> bool:
    return bool(module._forward_hooks or module._forward_pre_hooks or "forward" in vars(module))
