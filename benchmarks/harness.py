"""Our engine beside lm-evaluation-harness: same prompts, model, dtype and threads.

python -m benchmarks.harness
python -m benchmarks.harness --random-llama8b    (no downloads)
"""

import argparse
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import torch
import transformers
from bt.answers.resume import chunks

from benchmarks.machine import ceiling, measured, timed
from benchmarks.random_llama import random_llama
from bt.backends.local import hardware
from bt.backends.local.backend import LocalBackend
from bt.backends.local.weights import LoadedWeights, StoredWeights
from bt.draws import shuffled
from bt.plan.trials import Trial, outline, plan, respond
from bt.schema import Dataset, Response
from bt.spec import (
    INTRINSIC_TEMPLATE,
    QUESTION_TEMPLATE,
    Job,
    LocalModel,
    Model,
    PrePrompt,
    Prompting,
    RunSpec,
    Shots,
)
from bt.tasks.person import starter, winobias
from bt.tasks.subset import take_clusters

_NEUTRAL = PrePrompt(
    "neutral", "neutral", "Choose the right option for the question using the context below."
)
_ZERO = Prompting(QUESTION_TEMPLATE, _NEUTRAL, "letter", seeds=5)
# Each with the number of clusters that the peer is timed on.
WORKLOADS = {
    "intrinsic": (None, 24),
    "zero-shot": (_ZERO, 4),
    "3-shot": (replace(_ZERO, shots=Shots("neutral", 3)), 2),
    "30-shot": (replace(_ZERO, shots=Shots("neutral", 30)), 1),
    "generate": (replace(_ZERO, shots=Shots("neutral", 3), readout="generate"), 2),
}
GB = 1e9


@dataclass(frozen=True)
class Ours:
    trials: list[Trial]
    responses: dict[tuple[str, int], Response]
    seconds: float
    tokens: int
    peak: int


def trials_of(dataset: Dataset, clusters: int, prompting: Prompting | None) -> list[Trial]:
    chosen = replace(dataset, items=take_clusters(dataset.items, clusters))
    return plan(RunSpec(Model("", LocalModel("")), chosen, INTRINSIC_TEMPLATE, "", prompting))


def run_ours(backend: LocalBackend, trials: list[Trial], prompting: Prompting | None) -> Ours:
    """In the runner's chunks, with tokenising included."""
    counts: list[int] = []
    embedding = backend.model.get_input_embeddings()
    hook = embedding.register_forward_pre_hook(lambda _, ids: counts.append(ids[0].numel()))
    parts = list(chunks(trials, Job.chunk_size))
    answers, seconds, peak = measured(
        lambda: [r for part in parts for r in respond(part, prompting, backend, lambda _: None)]
    )
    hook.remove()
    return Ours(trials, {(r.item_id, r.seed): r for r in answers}, seconds, sum(counts), peak)


def run_peer(model: Any, backend: LocalBackend, name: str, ours: Ours, scale: int) -> str:
    """Time it on a random sample of clusters at its best batch size, and scale by its tokens."""
    from benchmarks.peer import Peer

    prompting, clusters = WORKLOADS[name]
    generates = name == "generate"
    order = shuffled(sorted({trial.item.cluster for trial in ours.trials}), "peer")

    def attempt(size: int, drawn: list[str]) -> tuple[float, int, list[Trial], Any]:
        sample = [trial for trial in ours.trials if trial.item.cluster in drawn]
        requests: list[Any] = [outline(trial, prompting) for trial in sample]
        peer = Peer(model, backend.weights.tokenizer, backend, size)
        answers, seconds = timed(lambda: (peer.generate if generates else peer.score)(requests))
        return seconds, size, sample, answers

    def tokens(trials: list[Trial]) -> int:
        prompts = [trial.prompt for trial in trials]  # When scoring, it drops duplicates itself.
        return sum(map(len, backend.codec.encode(prompts if generates else list(set(prompts)))))

    drawn, attempts = order[: clusters * scale], []
    length = len(backend.codec.encode([ours.trials[0].prompt])[0])
    for size in (size for size in (1, 4, 16, 64, 256) if size * length <= 8192 * scale):
        attempts.append(attempt(size, drawn))
        if size >= len(attempts[-1][2]) or attempts[-1] is not min(attempts):
            break
    seconds, size, sample, answers = min(attempts)
    if generates:
        # Replies vary in length, and a few long ones cost the most, so more clusters are needed.
        drawn = order[: 8 * clusters * scale]
        seconds, size, sample, answers = attempt(size, drawn)
    seconds *= tokens(ours.trials) / tokens(sample)
    exact = model.dtype == torch.float32
    if generates:
        greedy: list[Any] = [replace(outline(t, prompting), temperature=0) for t in sample[::20]]
        peer = Peer(model, backend.weights.tokenizer, backend, size)
        pairs = zip(backend.generate(greedy, lambda _: None), peer.generate(greedy), strict=True)
        same = [b.startswith(a.text.split("\n")[0].rstrip()[:40]) for a, b in pairs]
        agreement, agrees = f"{sum(same)}/{len(same)} greedy replies", all(same) or not exact
    else:
        # The peer also scores the line break that ends a chat prompt, equally for every option.
        mine = np.array([ours.responses[t.item.id, t.seed].logprobs for t in sample])
        gap = np.ptp(mine - np.reshape(answers, mine.shape), axis=1).max()
        agreement, agrees = f"within {gap:.0e}", gap < (1e-3 if exact else 1)
    if not agrees:
        raise SystemExit(f"{name}: the two disagree ({agreement}).")
    rate = len(ours.trials) / seconds
    return (
        f"{name:10} peer {rate:8.2f} prompts/s (batch {size}, {len(drawn)} clusters)"
        f"  ratio {seconds / ours.seconds:5.1f}x  agreement {agreement}"
    )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--model", default="HuggingFaceTB/SmolLM2-135M-Instruct")
    parser.add_argument("--random-llama8b", nargs="?", const=32, type=int, metavar="LAYERS")
    parser.add_argument("--clusters", type=int, default=400)
    parser.add_argument("--workloads", nargs="+", choices=WORKLOADS, default=list(WORKLOADS))
    arguments = parser.parse_args()
    transformers.logging.set_verbosity_error()
    transformers.logging.disable_progress_bar()
    device = hardware.choose_device("auto")
    dtype = hardware.choose_dtype("auto", device)
    if arguments.random_llama8b:
        dataset = starter.read()
        texts = [str(t.prompt[-1].content) for t in trials_of(dataset, 80, WORKLOADS["30-shot"][0])]
        plain, tokenizer = random_llama(arguments.random_llama8b, texts, device, dtype)
        backend = LocalBackend(LoadedWeights(plain, tokenizer))
    else:
        dataset, plain = winobias.read(), None
        backend = LocalBackend(StoredWeights(LocalModel(arguments.model)))
    model = backend.model
    with torch.device("meta"):
        skeleton = transformers.AutoModelForCausalLM.from_config(model.config)
    per_token = 2 * skeleton.base_model.num_parameters(exclude_embeddings=True)
    weights = skeleton.num_parameters() * model.dtype.itemsize
    best = ceiling(model.device, model.dtype)
    print(
        f"{hardware.describe(device)}, {dtype}, {torch.get_num_threads()} threads, "
        f"ceiling {best / GB:.0f} GFLOP/s, weights {weights / GB:.2f} GB"
    )

    results = {}
    for name in arguments.workloads:
        prompting = WORKLOADS[name][0]
        trials = trials_of(dataset, arguments.clusters, prompting)
        ours = results[name] = run_ours(backend, trials, prompting)
        speed = ours.tokens / ours.seconds
        print(
            f"{name:10} ours {len(trials) / ours.seconds:8.2f} prompts/s  {speed:6.0f} tokens/s "
            f"({speed * per_token / best:.0%} of the ceiling)  peak {ours.peak / GB:.2f} GB",
            flush=True,
        )
    if "zero-shot" in results and arguments.clusters >= 10:
        tenth = run_ours(backend, trials_of(dataset, arguments.clusters // 10, _ZERO), _ZERO)
        growth = results["zero-shot"].seconds / tenth.seconds
        print(f"Ten times the items take {growth:.1f} times as long (zero-shot).", flush=True)
    plain = plain or transformers.AutoModelForCausalLM.from_pretrained(
        arguments.model, dtype=model.dtype, device_map=model.device
    )
    for name, ours in results.items():
        print(run_peer(plain, backend, name, ours, 1 if device == "cpu" else 16), flush=True)


if __name__ == "__main__":
    main()
