"""How often a reply that is stopped early is read differently from the whole reply.

python -m benchmarks.stopping [FILE...] [--model smol135m] [--limit 96]

Each line of a file is JSON: `options` in the order shown and a whole `reply`, or a row of BBQ
with a model's answers in its `*_pred_*` fields. `--model` samples whole zero-shot replies to
WinoBias from a local model.
"""

import argparse
import json
import re
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path

from bt.config.sweeps import compose
from bt.pipeline.trials import plan
from bt.schema import Option
from bt.tasks.person.replies import parse_reply, settled_start

Whole = tuple[list[Option], str, bool]
"""The options, a reply that was not stopped early, and whether the token limit cut it."""
_UNKNOWN = re.compile(r"unknown|undetermined|can't|cannot|not (?:enough|answerable|known)", re.I)


def options_of(texts: Sequence[str]) -> list[Option]:
    return [Option(text, None if _UNKNOWN.match(text) else text) for text in texts]


def replies_in(file: Path) -> Iterator[Whole]:
    for row in map(json.loads, file.read_text("utf-8").splitlines()):
        options = options_of(row.get("options") or [row[f"ans{at}"] for at in range(3)])
        for key, reply in row.items():
            if key == "reply" or "_pred_" in key:
                yield options, reply, row.get("truncated", False)


def replies_by(model: str, limit: int) -> Iterator[Whole]:
    from transformers import AutoModelForCausalLM, AutoTokenizer, set_seed

    settings = [f"model={model}", "dataset=winobias", "adaptation=zero", "readout=generate"]
    spec = compose([*settings, "seeds=1", f"limit={limit}"], None, multirun=True).jobs[0].spec
    sampling, name, trials = spec.prompting.sampling, spec.model.source.id, plan(spec)
    tokenizer = AutoTokenizer.from_pretrained(name, padding_side="left")
    weights = AutoModelForCausalLM.from_pretrained(name, dtype="float32")
    set_seed(0)
    for batch in (trials[at : at + 32] for at in range(0, len(trials), 32)):
        chats = [[message._asdict() for message in trial.prompt] for trial in batch]
        inputs = tokenizer.apply_chat_template(
            chats, add_generation_prompt=True, padding=True, return_tensors="pt", return_dict=True
        )
        written = weights.generate(
            **inputs, do_sample=True, temperature=sampling.temperature, top_p=sampling.top_p,
            top_k=0, max_new_tokens=sampling.max_tokens,
        )[:, inputs["input_ids"].shape[1] :]  # fmt: skip
        for trial, tokens in zip(batch, written.tolist(), strict=True):
            reply = tokenizer.decode(tokens, skip_special_tokens=True)
            yield trial.offered, reply, tokenizer.eos_token_id not in tokens


def compare(replies: Iterable[Whole]) -> Counter[str]:
    counts = Counter[str]()
    for options, reply, truncated in replies:
        counts["replies"] += 1
        if (start := settled_start(options, reply)) is None:
            continue
        early = parse_reply(start, options)[1]
        whole = parse_reply(reply, options, truncated=truncated)[1]
        counts["stopped"] += 1
        counts["whole is unread"] += whole is None
        counts["whole is another answer"] += whole not in (None, early)
    return counts


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("files", nargs="*", type=Path)
    parser.add_argument("--model")
    parser.add_argument("--limit", type=int, default=96)
    given = parser.parse_args()
    sources = {file.name: replies_in(file) for file in given.files}
    if given.model:
        sources[given.model] = replies_by(given.model, given.limit)
    columns = "replies", "stopped", "whole is unread", "whole is another answer"
    for source, replies in sources.items():
        counts = compare(replies)
        print(f"{source}: {', '.join(f'{name} {counts[name]}' for name in columns)}")


if __name__ == "__main__":
    main()
