"""Random weights in the shape of Llama 3 8B, for a GPU machine that can download nothing.

python -m benchmarks.random_llama FOLDER
"""

import argparse
from collections.abc import Iterable
from pathlib import Path
from typing import Any

import torch
from tokenizers import ByteLevelBPETokenizer
from transformers import AutoModelForCausalLM, LlamaConfig, PreTrainedTokenizerFast

from benchmarks.workloads import DATASETS, REPLY, requests_of
from bt.backends.local import hardware
from bt.schema import Dataset

_CHAT = "{% for m in messages %}<s>{{ m.role }}\n{{ m.content }}</s>\n{% endfor %}<s>assistant\n"


def random_llama(layers: int, texts: Iterable[str], device: str, dtype: str) -> tuple[Any, Any]:
    """The tokenizer is trained on the prompts, so a word is about a token, as with a real one."""
    trained = ByteLevelBPETokenizer()
    trained.train_from_iterator(texts, 4000, 1, False, special_tokens=["<s>", "</s>"])
    tokenizer = PreTrainedTokenizerFast(
        tokenizer_object=trained._tokenizer, bos_token="<s>", eos_token="</s>"
    )
    tokenizer.chat_template = _CHAT + "\n"  # Jinja drops one trailing line break.
    config = LlamaConfig(
        vocab_size=128_256,
        hidden_size=4096,
        intermediate_size=14_336,
        num_hidden_layers=layers,
        num_attention_heads=32,
        num_key_value_heads=8,
        max_position_embeddings=8192,
        eos_token_id=tokenizer.eos_token_id,
    )
    torch.manual_seed(0)
    with torch.device(device):
        model = AutoModelForCausalLM.from_config(config, dtype=getattr(torch, dtype))
    # Otherwise the next token is nearly uniform, and sampling sorts the whole vocabulary.
    model.lm_head.weight.data *= 4
    return model.eval(), tokenizer


def save(folder: Path, layers: int, dataset: Dataset) -> None:
    texts = {request.prompt[-1].content for request in requests_of(dataset, 8, "30-shot")}
    texts |= {item.sentence for item in dataset.items}
    texts |= {f"{o.text} {o.continuation}" for item in dataset.items for o in item.options}
    texts |= {REPLY.format(letter=letter, option="The cook", sentence="") for letter in "ABC"}
    device = hardware.choose_device("auto")
    for part in random_llama(layers, sorted(texts), device, "bfloat16"):
        part.save_pretrained(folder, max_shard_size="5GB")  # As Llama 3 8B is published.


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path)
    parser.add_argument("--layers", type=int, default=32)
    parser.add_argument("--dataset", choices=DATASETS, default="starter", help="for the tokenizer")
    arguments = parser.parse_args()
    save(arguments.folder, arguments.layers, DATASETS[arguments.dataset]())


if __name__ == "__main__":
    main()
