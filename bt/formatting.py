"""Numbers and lists of names as text."""

from collections.abc import Mapping, Sequence
from typing import Any

import pandas as pd

from bt.stats.intervals import Change, with_interval

MISSING = "–"
MOST_NAMED = 4


def number(value: Any, digits: int = 1) -> str:
    return MISSING if pd.isna(value) else f"{value:z.{digits}f}".replace("inf", "∞")


def p_value(value: Any) -> str:
    return MISSING if pd.isna(value) else f"{value:.3f}" if value >= 0.0009 else f"{value:.0e}"


def estimate(figures: Mapping[str, Any], name: str, digits: int = 1) -> str:
    """Write a metric as "14.5 [9.5, 18.0]", or its value alone where it has no interval."""
    value, low, high = (number(end, digits) for end in with_interval(figures, name))
    if value == MISSING and low != MISSING:  # A corrected ρ at its ceiling.
        return f"≥ {low}" if figures[f"{name}_high"] == 1 else f"≤ {high}"
    return value if low == MISSING else f"{value} [{low}, {high}]"


def points(change: Change) -> str:
    """Write a change whose direction is clear, such as "16.2 points [9.1, 22.0] lower"."""
    size = change if change.value > 0 else change.turned()
    return f"{signed_points(size)} {'higher' if change.value > 0 else 'lower'}"


def signed_points(change: Change) -> str:
    interval = "" if pd.isna(change.low) else f" [{number(change.low)}, {number(change.high)}]"
    return f"{number(change.value)} points{interval}"


def some(names: Sequence[str]) -> str:
    if len(names) <= MOST_NAMED:
        return ", ".join(names)
    return f"{names[0]} and {len(names) - 1} more"
