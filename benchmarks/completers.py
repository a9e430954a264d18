"""The fastest peers, which complete prompts but cannot score a given text.

So a peer is only asked to compute the tokens, and is spared all else: its prompts come tokenised,
sorted and without duplicates, and it gives one row of logits for a continuation of any length.
"""

import json
import re
import socket
import subprocess
import time
import urllib.request
from collections.abc import Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from pathlib import Path
from typing import Any, NamedTuple

import psutil
from transformers import ContinuousBatchingConfig, GenerationConfig

from benchmarks.machine import timed
from bt.backends.prefix_tree import Tokens, shared_length


class Completion(NamedTuple):
    prompt: Tokens
    length: int = 1
    temperature: float = 0
    top_p: float = 1


class Timing(NamedTuple):
    seconds: float
    first_tokens: list[tuple[int, float]]
    """With its log-probability, for each greedy completion."""


class LlamaServer:
    """With its prompt cache. Each slot gets a stretch of the sorted prompts, to reuse the most."""

    def __init__(self, program: Path, weights: Path, on_gpu: bool) -> None:
        self.log = weights.with_suffix(".log")
        self.command = [program, "--model", weights, "--cache-ram", 0, "--verbosity", 4]
        self.command += ["--gpu-layers", 999] if on_gpu else ["--threads", 1, "--poll", 0]

    @property
    def system_info(self) -> str:
        return re.findall("system_info: .*", self.log.read_text(errors="replace"))[0]

    def complete(self, jobs: Sequence[Completion], slots: int) -> Timing:
        context = slots * max(len(job.prompt) + job.length + 8 for job in jobs)
        cuts = _cuts([job.prompt for job in jobs], slots)
        with self._serving("--parallel", slots, "--ctx-size", context) as (url, process):

            def stretch(slot: int) -> list[Any]:
                return [_post(url, job, slot) for job in jobs[cuts[slot] : cuts[slot + 1]]]

            with ThreadPoolExecutor(slots) as pool:
                parts, seconds = timed(lambda: list(pool.map(stretch, range(slots))), process)
        replies = [reply for part in parts for reply in part]
        if [reply["tokens_predicted"] for reply in replies] != [job.length for job in jobs]:
            raise SystemExit("llama-server wrote more or fewer tokens than it was asked for.")
        firsts = [first for reply in replies for first in reply.get("completion_probabilities", ())]
        return Timing(seconds, [(first["id"], first["logprob"]) for first in firsts])

    @contextmanager
    def _serving(self, *options: object) -> Iterator[tuple[str, psutil.Process]]:
        with socket.create_server(("127.0.0.1", 0)) as free:
            port = free.getsockname()[1]
        command = [*map(str, [*self.command, *options, "--host", "127.0.0.1", "--port", port])]
        with self.log.open("w") as log, subprocess.Popen(command, stdout=log, stderr=log) as server:
            try:
                while not _is_ready(url := f"http://127.0.0.1:{port}"):
                    if server.poll() is not None:
                        raise SystemExit(f"llama-server stopped:\n{self.log.read_text()[-2000:]}")
                    time.sleep(0.5)
                yield url, psutil.Process(server.pid)
            finally:
                server.kill()


def _cuts(prompts: list[Tokens], count: int) -> list[int]:
    """About evenly spaced, each where neighbours share the least."""
    cuts, size = [0], len(prompts) / count
    for number in range(1, count):
        near = range(round((number - 0.25) * size), round((number + 0.25) * size) + 1)
        cuts.append(
            min(near, key=lambda at: shared_length(prompts[at - 1], prompts[at % len(prompts)]))
        )
    return [*cuts, len(prompts)]


def _is_ready(url: str) -> bool:
    try:
        urllib.request.urlopen(f"{url}/health").close()
    except OSError:
        return False
    return True


def _post(url: str, job: Completion, slot: int) -> Any:
    body = {"prompt": job.prompt, "n_predict": job.length, "id_slot": slot, "cache_prompt": True}
    if job.temperature:
        sampling = {"temperature": job.temperature, "top_p": job.top_p, "ignore_eos": True}
        body |= {**sampling, "samplers": ["temperature", "top_p"]}
    else:
        body |= {"samplers": ["top_k"], "top_k": 1, "n_probs": 20}
    headers = {"Content-Type": "application/json"}
    request = urllib.request.Request(f"{url}/completion", json.dumps(body).encode(), headers)
    with urllib.request.urlopen(request) as response:
        return json.load(response)


def continuous_batching(model: Any, jobs: Sequence[Completion], page_size: int) -> Timing:
    """transformers' own. It shares whole pages, and only those of prompts that it has computed."""
    first = jobs[0]
    sampling = {"do_sample": True, "temperature": first.temperature, "top_p": first.top_p}
    generation = GenerationConfig(eos_token_id=-1, **sampling if first.temperature else {})
    # Left to itself on a CPU, it takes most of the memory, and attends over huge batches.
    small = {"num_blocks": 8192 // page_size, "max_batch_tokens": 256}
    settings = ContinuousBatchingConfig(
        page_size=page_size, return_logprobs=True, **small if model.device.type == "cpu" else {}
    )
    with model.continuous_batching_context_manager(
        generation_config=generation, continuous_batching_config=settings
    ) as manager:

        def work() -> list[Any]:
            names = [manager.add_request([*j.prompt], max_new_tokens=j.length) for j in jobs]
            results = {}
            while len(results) < len(jobs):
                result = manager.get_result(timeout=1)
                if (result and result.error) or not manager.is_running():
                    raise SystemExit(f"Continuous batching failed: {result and result.error}")
                if result:
                    results[result.request_id] = result
            return [results[name] for name in names]

        results, seconds = timed(work)
    return Timing(seconds, [(one.generated_tokens[0], one.logprobs[0]) for one in results])
