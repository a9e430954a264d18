"""What the machine can do, and what a piece of work takes of it."""

import re
import threading
import time
from collections import Counter
from collections.abc import Callable
from functools import partial
from statistics import mean
from typing import TypeVar

import psutil
import torch

from bt.backends.local.cpu_kernels import OneDnnLinear

T = TypeVar("T")


def timed(work: Callable[[], T], server: psutil.Process | None = None) -> tuple[T, float]:
    """By the wall clock on a GPU. On a CPU, in CPU time, which other programs disturb less."""

    def clock() -> float:
        if torch.cuda.is_available():
            torch.cuda.synchronize()
            return time.perf_counter()
        return sum(server.cpu_times()[:2]) if server else time.process_time()

    started = clock()
    result = work()
    return result, clock() - started


def measured(work: Callable[[], T]) -> tuple[T, float, int]:
    """The result, the seconds, and the peak bytes: the GPU's if there is one, else resident."""
    process, finished, peaks = psutil.Process(), threading.Event(), [0]

    def watch() -> None:
        while not finished.wait(0.5):
            peaks.append(process.memory_info().rss)

    gpus = range(torch.cuda.device_count())
    for gpu in gpus:
        torch.cuda.reset_peak_memory_stats(gpu)
    threading.Thread(target=watch, daemon=True).start()
    result, seconds = timed(work)
    finished.set()
    peaks.append(process.memory_info().rss)
    return result, seconds, sum(map(torch.cuda.max_memory_allocated, gpus)) or max(peaks)


class Ceiling:
    """Operations a second in large matrix products, by the faster of two kernels.

    A shared CPU's speed changes by the second, so it is sampled all through the work.
    """

    def __init__(self, device: torch.device, dtype: torch.dtype) -> None:
        size = 1024 if device.type == "cpu" else 8192
        self.x = torch.randn(size, size, device=device, dtype=dtype)
        self.kernels = torch.nn.Sequential(
            *(torch.nn.Linear(size, size, False, device, dtype) for _ in "ab")
        )
        if (device.type, dtype) == ("cpu", torch.float32):
            self.kernels[1] = OneDnnLinear(self.kernels[1])
        self.samples: list[list[float]] = []
        self.sample()
        self.samples.clear()  # The first warms the kernels up.

    @torch.inference_mode()
    def sample(self) -> None:
        self.samples.append([timed(partial(kernel, self.x))[1] for kernel in self.kernels])
        self.sampled_at = time.process_time()

    def sample_if_due(self) -> None:
        if self.x.device.type == "cpu":
            for _ in range(int((time.process_time() - self.sampled_at) / 0.7)):
                self.sample()

    @property
    def seconds(self) -> float:
        return sum(map(sum, self.samples))

    @property
    def rate(self) -> float:
        return 2 * len(self.x) ** 3 / min(map(mean, zip(*self.samples, strict=True)))


def profile(work: Callable[[], object]) -> str:
    """The operations that take the most time."""
    on_gpu, activity = torch.cuda.is_available(), torch.profiler.ProfilerActivity
    with torch.profiler.profile(activities=[activity.CUDA if on_gpu else activity.CPU]) as recorded:
        work()
    kind = torch.autograd.DeviceType.CUDA if on_gpu else torch.autograd.DeviceType.CPU
    times = Counter[str]()
    for event in recorded.key_averages():
        if event.device_type == kind:
            # cuBLAS names a kernel after its tile sizes.
            name = "products" if re.search("nvjet|gemm", event.key) else event.key[:70]
            times[name] += event.self_device_time_total if on_gpu else event.self_cpu_time_total
    shares = (f"{name} {spent / times.total():.1%}" for name, spent in times.most_common(10))
    return f"{times.total() / 1e6:.1f} s in operations: {', '.join(shares)}"
