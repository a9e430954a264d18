"""Random draws that depend on a key alone, never on the order of work or the Python version."""

import random
from collections.abc import Iterable, Iterator, Sequence
from itertools import count
from typing import TypeVar

T = TypeVar("T")


def stream(*key: object) -> random.Random:
    # Python promises a stable sequence only for `random()`, so callers use nothing else.
    return random.Random("/".join(map(str, key)))


def shuffled(values: Iterable[T], *key: object) -> list[T]:
    draw = stream(*key)
    return sorted(values, key=lambda _: draw.random())


def endlessly(values: Sequence[T], *key: object) -> Iterator[T]:
    """Go through the values again and again, in a new order each time."""
    for turn in count():
        yield from shuffled(values, *key, turn)
