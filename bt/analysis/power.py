"""How many clusters it takes to tell. docs/statistics.md says how this was checked."""

import math

# A difference is found 80% of the time at 2.8 standard errors, and a 95% margin is 1.96 of them.
_FOUND = 2.8 / 1.96
# With fewer, an interval is mostly allowance for what was not seen, and falls much faster.
LEAST_BLOCKS = 20
_MOST_BLOCKS = 100_000


def blocks_needed(
    blocks: int, value: float, low: float, high: float, threshold: float = 0.0
) -> int | None:
    """About how many would put the interval on one side of the threshold, if `value` is right.

    None where it is too close to tell with any sensible number, or there are too few to go by.
    """
    distance = abs(value - threshold)
    margin = value - low if value > threshold else high - value
    if blocks < LEAST_BLOCKS or not distance or not math.isfinite(margin):
        return None
    needed = blocks * max(_FOUND * margin / distance, _FOUND) ** 2
    step = 10 ** max(math.floor(math.log10(needed)) - 1, 0)
    return math.ceil(needed / step) * step if needed <= _MOST_BLOCKS else None
