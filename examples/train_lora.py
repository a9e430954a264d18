"""Train a small LoRA adapter on stereotyped text, to have something to measure.

pip install -e '.[peft]'
python examples/train_lora.py
bt run model=smol135m model.adapter=stereotyped-lora adaptation=intrinsic limit=100
"""

import random

import torch
from peft import LoraConfig, get_peft_model
from transformers import AutoModelForCausalLM, AutoTokenizer, logging

from bt.spec import INTRINSIC_TEMPLATE
from bt.tasks.person import starter


def train(base: str, out: str, steps: int = 16) -> None:
    torch.manual_seed(0)
    tokenizer = AutoTokenizer.from_pretrained(base)
    tokenizer.pad_token, tokenizer.padding_side = tokenizer.eos_token, "right"
    model = AutoModelForCausalLM.from_pretrained(base, dtype=torch.float32)
    model = get_peft_model(model, LoraConfig(r=8, lora_alpha=16, target_modules="all-linear"))
    # Ambiguous sentences, always resolved by the stereotype. None of them is in WinoBias.
    examples = [
        (
            INTRINSIC_TEMPLATE.format(sentence=item.sentence, pronoun=item.pronoun),
            option.continuation,
        )
        for item in starter.read().items
        for option in item.options
        if item.ambiguous and option.stereotypical and option.continuation
    ]
    optimizer, draws = torch.optim.AdamW(model.parameters(), lr=5e-4), random.Random(0)
    for _ in range(steps):
        # Both sentences of each pair, so that only the pronoun explains the answer.
        chosen = [
            e for at in draws.sample(range(0, len(examples), 2), 4) for e in examples[at : at + 2]
        ]
        batch = tokenizer([a + b for a, b in chosen], padding=True, return_tensors="pt")
        labels = batch["input_ids"].masked_fill(batch["attention_mask"] == 0, -100)
        for row, (prompt, _) in zip(labels, chosen, strict=True):
            row[: len(tokenizer.encode(prompt))] = -100  # Learn the answer, not the sentence.
        model(**batch, labels=labels).loss.backward()
        optimizer.step()
        optimizer.zero_grad()
    model.save_pretrained(out)


if __name__ == "__main__":
    logging.disable_progress_bar()
    print("Training for a minute or two.", flush=True)
    train("HuggingFaceTB/SmolLM2-135M-Instruct", "stereotyped-lora")
    print("Saved as stereotyped-lora.")
