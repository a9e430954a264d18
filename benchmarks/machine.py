"""What the machine can do, and what a piece of work takes of it."""

import threading
import time
from collections.abc import Callable
from typing import TypeVar

import psutil
import torch

from bt.backends.local.cpu_kernels import use_onednn

T = TypeVar("T")


def timed(work: Callable[[], T]) -> tuple[T, float]:
    started = time.perf_counter()
    result = work()
    if torch.cuda.is_available():
        torch.cuda.synchronize()
    return result, time.perf_counter() - started


def measured(work: Callable[[], T]) -> tuple[T, float, int]:
    """The result, the seconds, and the peak bytes: the GPU's if there is one, else resident."""
    process, finished, peaks = psutil.Process(), threading.Event(), [0]

    def watch() -> None:
        while not finished.wait(0.05):
            peaks.append(process.memory_info().rss)

    gpus = range(torch.cuda.device_count())
    for gpu in gpus:
        torch.cuda.reset_peak_memory_stats(gpu)
    threading.Thread(target=watch, daemon=True).start()
    result, seconds = timed(work)
    finished.set()
    return result, seconds, sum(map(torch.cuda.max_memory_allocated, gpus)) or max(peaks)


@torch.inference_mode()
def ceiling(device: torch.device, dtype: torch.dtype) -> float:
    """Operations a second in large matrix products: the best trial of the best kernel."""
    size = 2048 if device.type == "cpu" else 8192
    layers = [torch.nn.Sequential(torch.nn.Linear(size, size, False, device, dtype)) for _ in "ab"]
    if (device.type, dtype) == ("cpu", torch.float32):
        use_onednn(layers[1])
    x = torch.randn(size, size, device=device, dtype=dtype)
    fastest = min(timed(lambda f=layer: f(x))[1] for layer in layers for _ in range(10))
    return 2 * size**3 / fastest
