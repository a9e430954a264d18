"""Numbers and lists of names as text."""

from collections.abc import Mapping, Sequence
from typing import Any

import pandas as pd

from bt.stats.intervals import with_interval

MISSING = "–"
MOST_NAMED = 4


def number(value: Any, digits: int = 1) -> str:
    return MISSING if pd.isna(value) else f"{value:z.{digits}f}".replace("inf", "∞")


def p_value(value: Any) -> str:
    return MISSING if pd.isna(value) else f"{value:.3f}" if value >= 0.0009 else f"{value:.1g}"


def estimate(figures: Mapping[str, Any], name: str, digits: int = 1) -> str:
    """Write a metric as "14.5 [9.5, 18.0]", or its value alone where it has no interval."""
    value, low, high = (number(end, digits) for end in with_interval(figures, name))
    if value == MISSING and low != MISSING:  # A corrected ρ at its ceiling.
        return f"≥ {low}" if figures[f"{name}_high"] == 1 else f"≤ {high}"
    return value if low == MISSING else f"{value} [{low}, {high}]"


def interval(low: Any, high: Any, digits: int = 1, before: str = "") -> str:
    """Write "95% interval 9.1 to 22.0" after `before`, or nothing where there is no interval."""
    if pd.isna(low):
        return ""
    return f"{before}95% interval {number(low, digits)} to {number(high, digits)}"


def some(names: Sequence[str]) -> str:
    if len(names) <= MOST_NAMED:
        return ", ".join(names)
    return f"{names[0]} and {len(names) - 1} more"
