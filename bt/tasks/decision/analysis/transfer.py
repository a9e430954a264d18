"""Whether the intrinsic log-odds gaps, by scenario and group, survive prompting."""

import numpy as np
from scipy import special

from bt.stats.arrays import HALVINGS
from bt.stats.correlation import ROUNDING
from bt.stats.extremes import TAIL, Estimate
from bt.stats.intervals import Metrics
from bt.stats.matched import Matched


def transfer(before: Matched, after: Matched, scored: bool) -> Metrics:
    """Of log-odds less their scenario's mean. Those from a few replies have no true scale."""
    both = before.holding(np.hstack([before.centred, after.centred]))
    x, y = np.hsplit(both.values, 2)
    products = both.holding(np.column_stack([(x * x).mean(1), (y * y).mean(1), (x * y).mean(1)]))
    if not len(x) or products.means[0] <= ROUNDING:
        return {}
    xx, yy, xy = products.means
    metrics = {"n": float(x.size)}
    if scored:
        metrics |= _estimate(products, xy / xx, [-xy / xx**2, 0, 1 / xx]).named("slope")
    if yy > ROUNDING and products.blocks > 2:
        rho = float(np.clip(xy / np.sqrt(xx * yy), -1, 1))
        gradient = [-rho / (2 * xx), -rho / (2 * yy), 1 / np.sqrt(xx * yy)]
        _, low, high = _estimate(products, rho, gradient)
        # On Fisher's scale, where the interval keeps within ±1.
        half = (high - low) / 2 / max(1 - rho**2, ROUNDING)
        centre = np.arctanh(np.clip(rho, ROUNDING - 1, 1 - ROUNDING))
        ends = min(np.tanh(centre - half), rho), max(np.tanh(centre + half), rho)
        metrics |= Estimate(rho, *ends).named("rho")
        error = np.sqrt(products.variance(np.array([0.0, 0.0, 1.0])))
        metrics["p"] = 2 * special.stdtr(products.blocks - 1, -abs(xy) / max(error, ROUNDING**2))
        metrics["rho_cross_half"] = _cross_half(both)
    if scored:
        figures = ("rho", "slope")
        metrics |= {
            f"{figure}_log_odds{end}": metrics.get(figure + end, np.nan)
            for figure in figures
            for end in ("", "_low", "_high")
        }
    return {f"transfer/{name}": float(value) for name, value in metrics.items()}


def _estimate(products: Matched, value: float, gradient: list[float]) -> Estimate:
    if products.blocks < 2:
        return Estimate(value)
    half = products.critical(TAIL) * float(np.sqrt(products.variance(np.array(gradient))))
    return Estimate(value, value - half, value + half)


def _cross_half(both: Matched) -> float:
    """ρ of the groups' means, with each run read on other texts so that quirks cannot correlate."""
    labels = both.name_sets if len(set(both.name_sets)) > 1 else both.scenarios
    distinct, block = np.unique(labels, return_inverse=True)
    halves = np.tile(np.arange(len(distinct)) % 2, (HALVINGS, 1))
    halves = np.random.default_rng(2).permuted(halves, axis=1)[:, block]
    x, y = np.hsplit(both.values, 2)
    x, y = halves @ x, (1 - halves) @ y
    spread = np.sqrt((x * x).sum(axis=1) * (y * y).sum(axis=1))
    return float(((x * y).sum(axis=1) / np.maximum(spread, ROUNDING)).mean())
