"""Means, ratios and correlations that tolerate missing values, and the bootstrap's weights."""

from functools import lru_cache
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray
from scipy import special

Array = NDArray[Any]
DRAWS = 1000
HALVINGS = 20
# A variance no larger than this is that of a constant vector.
ROUNDING = 1e-12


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


class Moments(NamedTuple):
    xx: Array
    yy: Array
    xy: Array

    @property
    def rho(self) -> Array:
        """Give Pearson's correlation, which is NaN for a constant vector."""
        varies = (self.xx > ROUNDING) & (self.yy > ROUNDING)
        return np.where(varies, self.clipped_rho, np.nan)

    @property
    def clipped_rho(self) -> Array:
        """Give ρ, at its extreme where a variance less its noise is not positive."""
        spread = np.sqrt(np.maximum(self.xx, 0) * np.maximum(self.yy, 0))
        return np.clip(ratio(self.xy, spread), -1, 1)

    @property
    def slope(self) -> Array:
        return ratio(self.xy, np.where(self.xx > ROUNDING, self.xx, 0))

    def less(self, noise: "Moments", times: int) -> "Moments":
        return Moments(*(own - times * part for own, part in zip(self, noise, strict=True)))


def moments(x: Array, y: Array, strata: Array, weights: Array | float = 1.0) -> Moments:
    """Compute the moments of rows of subjects' values, about each stratum's own mean."""
    weights = np.where(np.isnan(x + y), 0.0, weights)
    members = strata[:, None] == np.unique(strata)

    def centred(values: Array) -> Array:
        values = np.nan_to_num(values)
        centres = np.nan_to_num(ratio((values * weights) @ members, weights @ members))
        return np.asarray(values - centres @ members.T)

    x, y = centred(x), centred(y)
    return Moments(mean(x * x, weights), mean(y * y, weights), mean(x * y, weights))


def pearson_rows(x: Array, y: Array, strata: Array) -> tuple[Array, Array]:
    """Give each row's ρ within strata and its two-sided p, or NaN where they are undefined."""
    present = ~np.isnan(x + y)
    means_taken = (present @ (strata[:, None] == np.unique(strata))).sum(axis=1)
    freedom = present.sum(axis=1) - means_taken - 1
    rho = np.where(freedom > 0, moments(x, y, strata).rho, np.nan)
    return rho, 2 * special.stdtr(freedom, -np.abs(rho) * np.sqrt(ratio(freedom, 1 - rho**2)))


def pearson(x: Array, y: Array, strata: Array) -> tuple[float, float]:
    (rho,), (p,) = pearson_rows(x, y, strata)
    return float(rho), float(p)
