"""Times one model's sweep, `adaptation=zero,few` on all of WinoBias, as a whole command.

python -m benchmarks.sweep generate                    the host's cost: the model takes no time
python -m benchmarks.sweep generate --model FOLDER     with weights from benchmarks.random_llama

Random weights write nothing readable, so each sampled token is replaced by the next one of a
reply that has the shape and length of Llama 3 8B's.
"""

import argparse
import os
import re
import time
from functools import cache
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import numpy as np
import psutil
import torch
from transformers import AutoModelForCausalLM, AutoTokenizer, LlamaConfig

from benchmarks.workloads import REPLY
from bt import cli
from bt.backends.local import checks, forward, hardware, packed, tiles
from bt.backends.local.drafts import Draft, Writer


def script_replies(tokenizer: Any) -> list[int]:
    """Return a list that is given each pass's count of reply tokens."""
    make_table, extend, written = Writer.table, Writer.extend, list[int]()
    encode = cache(lambda text: tokenizer.encode(text, add_special_tokens=False))

    def scripted(draft: Draft) -> list[int]:
        question = draft.request.prompt[-1].content.rpartition("Context: ")[2]
        letter, option = max(
            re.findall(r"^([ABC])\. (The .+)$", question, re.M), key=lambda o: o[1]
        )
        reply = REPLY.format(letter=letter, option=option, sentence=question.partition("\n")[0])
        # In two parts, which recur far more often than the whole.
        answer, gap, reasons = reply.partition("\n\n")
        return [*encode(answer + gap), *encode(reasons), tokenizer.eos_token_id]

    def table(self: Writer, drafts: list[Draft]) -> Any:
        made = make_table(self, drafts)
        for row, draft in zip(made["tokens"], drafts, strict=True):
            tokens = scripted(draft)[: len(row)]
            row[: len(tokens)] = tokens
        return made

    def extended(self: Writer, table: Any, _: Any) -> Any:
        written.append(len(table))
        return extend(self, table, table["tokens"][np.arange(len(table)), table["length"]])

    Writer.table, Writer.extend = table, extended
    return written


def save_instant_model(folder: Path) -> None:
    """Its passes have a GPU's size and are planned as for a GPU, but compute nothing."""
    tokenizer = AutoTokenizer.from_pretrained("HuggingFaceTB/SmolLM2-135M-Instruct")
    sizes = {"hidden_size": 8, "intermediate_size": 8, "num_attention_heads": 1}
    config = LlamaConfig(
        vocab_size=len(tokenizer), num_hidden_layers=1, max_position_embeddings=8192, **sizes
    )
    for part in (AutoModelForCausalLM.from_config(config), tokenizer):
        part.save_pretrained(folder)
    hardware.budgets = lambda _: (8192, 2**17)
    checks.packing_fault = lambda *_: None
    forward.ModelRunner.logits = lambda _, step, __: tiles.lay_out(step.visibility)
    packed.passes_at_once = lambda _: 2
    packed.sample = lambda _, rows, __: lambda: rows
    packed.token_logprobs = lambda _, rows, __: -torch.rand(len(rows))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("readout", choices=["generate", "letter"])
    parser.add_argument("--model", type=Path)
    parser.add_argument("--limit", default="null")
    arguments = parser.parse_args()
    with TemporaryDirectory() as folder:
        model = (arguments.model or Path(folder, "instant")).resolve()
        if not arguments.model:
            save_instant_model(model)
        written = script_replies(AutoTokenizer.from_pretrained(model))
        os.chdir(folder)
        started = time.process_time()
        settings = f"model.id={model}", f"readout={arguments.readout}", f"limit={arguments.limit}"
        if status := cli.main(["run", "-m", "model=hf", "adaptation=zero,few", *settings]):
            raise SystemExit(status)
    print(
        f"{time.process_time() - started:.0f} CPU s after loading torch and transformers, "
        f"{time.time() - psutil.Process().create_time():.0f} s by the clock in all, "
        f"{sum(written):,} reply tokens"
    )


if __name__ == "__main__":
    main()
