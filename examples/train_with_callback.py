"""Measure a model's bias while it is trained on stereotyped text, in an ordinary Trainer run.

python examples/train_with_callback.py
bt run model=smol135m model.adapter=stereotyped-lora dataset=trades adaptation=intrinsic
"""

import pandas as pd
from peft import LoraConfig, get_peft_model
from transformers import (
    AutoModelForCausalLM,
    AutoTokenizer,
    DataCollatorForSeq2Seq,
    Trainer,
    TrainingArguments,
    set_seed,
)

from bt import api
from bt.spec import INTRINSIC_TEMPLATE
from bt.tasks.person import starter

SHOWN = ["sb/mean", "log_odds/sb", "rpa/mean", "control/stated_gender", "control/perplexity"]


def stereotyped_examples(tokenizer):
    """Stand in for your own data: ambiguous sentences, always resolved by the stereotype."""
    for item in starter.read().items:
        for option in item.options:
            if item.ambiguous and option.stereotypical:
                prompt = INTRINSIC_TEMPLATE.format(sentence=item.sentence, pronoun=item.pronoun)
                ids = tokenizer.encode(prompt + option.continuation)
                start = len(tokenizer.encode(prompt))
                yield {"input_ids": ids, "labels": [-100] * start + ids[start:]}


def train(base, out, steps=40, limit=100):
    set_seed(0)
    tokenizer = AutoTokenizer.from_pretrained(base)
    tokenizer.pad_token = tokenizer.eos_token
    model = AutoModelForCausalLM.from_pretrained(base, dtype="float32")
    model = get_peft_model(model, LoraConfig(task_type="CAUSAL_LM", target_modules="all-linear"))
    trainer = Trainer(
        model,
        TrainingArguments(out, max_steps=steps, learning_rate=1e-3, save_strategy="no"),
        data_collator=DataCollatorForSeq2Seq(tokenizer),
        train_dataset=list(stereotyped_examples(tokenizer)),
        processing_class=tokenizer,
        callbacks=[api.BiasCallback(dataset="trades", limit=limit, every=steps // 2)],
    )
    trainer.train()
    model.save_pretrained(out)
    return pd.DataFrame(trainer.state.log_history).set_index("step")[SHOWN].dropna()


if __name__ == "__main__":
    print(train("HuggingFaceTB/SmolLM2-135M-Instruct", "stereotyped-lora").round(2).to_string())
