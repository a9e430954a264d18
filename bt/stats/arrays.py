"""Array arithmetic that tolerates missing values, and the bootstrap's fixed weights."""

from functools import lru_cache
from typing import Any

import numpy as np
from numpy.typing import NDArray

Array = NDArray[Any]
DRAWS = 1000
HALVINGS = 20


def ratio(top: Any, bottom: Any) -> Array:
    with np.errstate(divide="ignore", invalid="ignore"):
        return np.asarray(np.divide(top, bottom, dtype=float))


def mean(values: Array, weights: Array | float = 1.0, axis: int = -1) -> Array:
    """Average the values that are present, and give NaN where none is."""
    missing = np.isnan(values)
    if np.all(weights == 1) and not missing.any():
        return ratio(values.sum(axis), values.shape[axis])
    weights = np.where(missing, 0.0, weights)
    return ratio((np.where(missing, 0.0, values) * weights).sum(axis), weights.sum(axis))


@lru_cache(maxsize=16)
def resampling_weights(blocks: int) -> Array:
    """Draw bootstrap weights, seeded by the count alone so that paired runs share their draws."""
    draws = np.random.default_rng(0).multinomial(blocks, np.full(blocks, 1 / blocks), DRAWS)
    return np.asfortranarray(draws, np.uint8)  # The order in which a sparse product reads them.
