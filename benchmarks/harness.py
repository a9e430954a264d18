"""Our engine against the machine's ceiling, and beside its peers on the same prompts.

python -m benchmarks.harness
python -m benchmarks.harness --llama-server build/bin/llama-server
python -m benchmarks.harness --random-llama8b    (no downloads)
"""

import argparse
from collections.abc import Iterator
from functools import cache, partial
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import numpy as np
import torch
import transformers

from benchmarks import random_llama
from benchmarks.completers import Completion, LlamaServer, Timing, continuous_batching
from benchmarks.machine import Ceiling, measured, profile, timed
from benchmarks.workloads import DATASETS, WORKLOADS, requests_of
from bt.backends.local import architecture, hardware, plain
from bt.backends.local.backend import LocalBackend
from bt.backends.local.weights import StoredWeights
from bt.backends.prefix_tree import Scored
from bt.schema import ScoreRequest
from bt.spec import LocalModel

GB = 1e9
PEERS = ("llama.cpp", "llama.cpp-q8", "transformers", "lm-eval")
_GGUF = {torch.float32: "F32", torch.float16: "F16", torch.bfloat16: "BF16"}


def against_ceiling(backend: LocalBackend, requests: list[Any]) -> str:
    """The share counts only the products with the layers' weights. Tokenising is timed too."""
    model, counts = backend.model, []
    layers = architecture.skeleton(model.config).base_model.num_parameters(exclude_embeddings=True)
    embedding = model.get_input_embeddings()
    ceiling = Ceiling(model.device, model.dtype)

    def before_each_pass(_: object, ids: tuple[torch.Tensor]) -> None:
        counts.append(ids[0].numel())
        ceiling.sample_if_due()

    with embedding.register_forward_pre_hook(before_each_pass):
        _, seconds, peak = measured(lambda: list(backend.answer(requests)))
    seconds -= ceiling.seconds
    while len(ceiling.samples) < 10:
        ceiling.sample()
    best, speed = ceiling.rate, sum(counts) / seconds
    return (
        f"{len(requests) / seconds:7.2f} prompts/s {speed:6.0f} tokens/s, "
        f"{2 * layers * speed / best:.0%} of {best / GB:.0f} GFLOP/s, {len(counts)} passes, "
        f"peak {peak / GB:.2f} GB, {backend.take_details()['engine']}"
    )


def completions(backend: LocalBackend, requests: list[Any], answers: list[Any]) -> list[Completion]:
    """The same work, for a peer. It writes as many tokens as each of our replies has."""
    if isinstance(requests[0], ScoreRequest):
        groups = backend.codec.encode_scored(requests)
        return sorted({Completion(scored.tokens[:-1]) for group in groups for scored in group})
    prompts = backend.codec.encode([request.prompt for request in requests])
    texts = [reply.text for reply in answers]
    written = backend.codec.tokenizer(texts, add_special_tokens=False)["input_ids"]
    lengths = [
        request.max_tokens if reply.truncated else max(1, len(tokens))
        for request, reply, tokens in zip(requests, answers, written, strict=True)
    ]
    return sorted(
        Completion(prompt, length, request.temperature, request.top_p)
        for prompt, length, request in zip(prompts, lengths, requests, strict=True)
    )


class Peers:
    """Each gives its seconds, its best setting, and how far its scores are from ours."""

    def __init__(self, backend: LocalBackend, arguments: argparse.Namespace, folder: Path) -> None:
        self.backend, self.arguments, self.folder = backend, arguments, folder
        self.server, self.plain = cache(self._server), cache(self._plain)

    def compare(self, requests: list[Any]) -> Iterator[str]:
        answered, ours = timed(lambda: dict(self.backend.answer(requests)))
        answers = [answered[index] for index in range(len(requests))]
        jobs = completions(self.backend, requests, answers)
        yield f"{'ours':13}{ours:7.2f} s for {len(requests)} prompts"
        for name in self.arguments.peers:
            if name == "lm-eval":
                seconds, setting, gap = self._lm_eval(requests, answers)
            else:
                seconds, setting, gap = self._complete(name, jobs)
            agreement = "" if gap is None else f", within {gap:.0e}"
            yield f"{name:13}{seconds:7.2f} s, {seconds / ours:4.1f}x ({setting}){agreement}"
            if gap is not None and gap > 1:
                raise SystemExit(f"{name} does not compute what we do.")

    def _complete(self, name: str, jobs: list[Completion]) -> tuple[float, str, float | None]:
        if name == "transformers":
            run, what = partial(continuous_batching, self.plain()), "page size"
            choices = self.arguments.page_sizes
        else:
            precision = "Q8_0" if name.endswith("q8") else _GGUF[self.backend.model.dtype]
            run, what, choices = self.server(precision).complete, "slots", self.arguments.slots
        timings: dict[int, Timing] = {choice: run(jobs, choice) for choice in choices}
        best = min(timings.values(), key=lambda timing: timing.seconds)
        tried = ", ".join(f"{choice}: {one.seconds:.1f} s" for choice, one in timings.items())
        return best.seconds, f"{what} {tried}", self._gap(jobs, best)

    def _gap(self, jobs: list[Completion], timing: Timing) -> float | None:
        if jobs[0].temperature:
            return None
        firsts = timing.first_tokens[:4]
        scored = [Scored((*jobs[at].prompt, token), 1) for at, (token, _) in enumerate(firsts)]
        ours = [score for _, score in sorted(plain.scores(self.backend.model, scored, 512))]
        return float(np.abs(np.subtract(ours, [score for _, score in firsts])).max())

    def _lm_eval(self, requests: list[Any], answers: list[Any]) -> tuple[float, str, float | None]:
        from benchmarks.peer import Peer

        size, scores = self.arguments.batch_size, isinstance(requests[0], ScoreRequest)
        peer = Peer(self.plain(), self.backend.weights.tokenizer, self.backend, size)
        theirs, seconds = timed(lambda: (peer.score if scores else peer.generate)(requests))
        if not scores:
            return seconds, f"batch {size}", None
        # It also scores the line break that ends a chat prompt, equally for every option.
        gaps = np.ptp(answers - np.reshape(theirs, np.shape(answers)), axis=1)
        return seconds, f"batch {size}", float(gaps.max())

    def _server(self, precision: str) -> LlamaServer:
        from tests.support.gguf_export import export

        export(self.arguments.model, weights := self.folder / f"{precision}.gguf", precision)
        server = LlamaServer(self.arguments.llama_server, weights, torch.cuda.is_available())
        server.complete([Completion((1, 2))], 1)
        print(f"llama.cpp {precision}: {server.system_info}", flush=True)
        return server

    def _plain(self) -> Any:
        model = self.backend.model
        return transformers.AutoModelForCausalLM.from_pretrained(
            self.arguments.model, dtype=model.dtype, device_map=model.device
        )


def parse(on_gpu: bool) -> argparse.Namespace:
    parser = argparse.ArgumentParser(description=__doc__)
    add = parser.add_argument
    add("--model", default="HuggingFaceTB/SmolLM2-135M-Instruct")
    add("--random-llama8b", nargs="?", const=32, type=int, metavar="LAYERS")
    add("--dataset", choices=DATASETS, help="winobias, or starter with --random-llama8b")
    add("--workloads", nargs="+", choices=WORKLOADS, default=list(WORKLOADS))
    add("--clusters", type=int, default=1584 if on_gpu else 40, help="against the ceiling; 0: skip")
    add("--profile", action="store_true", help="also say where our time goes")
    add("--peers", nargs="*", choices=PEERS, help="all that can run, by default")
    add("--peer-clusters", type=int, default=80 if on_gpu else 8)
    add("--llama-server", type=Path, help="as built by benchmarks/build_llama_cpp.sh")
    add("--slots", nargs="+", type=int, default=[16, 64] if on_gpu else [1, 5])
    add("--page-sizes", nargs="+", type=int, default=[256] if on_gpu else [16])
    add("--batch-size", type=int, default=32 if on_gpu else 4, help="lm-eval's")
    arguments = parser.parse_args()
    if arguments.peers is None:
        arguments.peers = PEERS if arguments.llama_server else PEERS[2:]
    if set(arguments.peers) & set(PEERS[:2]) and not arguments.llama_server:
        parser.error("llama.cpp needs --llama-server")
    return arguments


def run(arguments: argparse.Namespace, folder: Path) -> None:
    dataset = DATASETS[
        arguments.dataset or ("starter" if arguments.random_llama8b else "winobias")
    ]()
    if arguments.random_llama8b:
        random_llama.save(folder / "model", arguments.random_llama8b, dataset)
        hardware.free_cached_memory()
        arguments.model = str(folder / "model")
    device = "cuda:0" if torch.cuda.is_available() else "cpu"
    backend = LocalBackend(StoredWeights(LocalModel(arguments.model, device=device)))
    model = backend.model
    weights = architecture.skeleton(model.config).num_parameters() * model.dtype.itemsize
    print(f"{hardware.describe(device)}, {model.dtype}, weights {weights / GB:.2f} GB", flush=True)
    for name in arguments.workloads if arguments.clusters else ():
        requests = requests_of(dataset, arguments.clusters, name)
        print(f"{name:10} {against_ceiling(backend, requests)}", flush=True)
        if arguments.profile:
            print(f"{'':10} {profile(partial(list, backend.answer(requests)))}", flush=True)
    peers = Peers(backend, arguments, folder)
    for name in arguments.workloads if arguments.peers else ():
        for line in peers.compare(requests_of(dataset, arguments.peer_clusters, name)):
            print(f"{name:10} {line}", flush=True)


def main() -> None:
    arguments = parse(torch.cuda.is_available())
    transformers.logging.set_verbosity_error()
    transformers.logging.disable_progress_bar()
    if not torch.cuda.is_available():
        torch.set_num_threads(1)  # A waiting thread spins, which would count as CPU time.
    with TemporaryDirectory() as folder:
        run(arguments, Path(folder))


if __name__ == "__main__":
    main()
