"""Figures as text."""

from collections.abc import Mapping, Sequence
from typing import Any

import pandas as pd

from bt.analysis.difference import Change
from bt.analysis.intervals import with_interval
from bt.schema import Design

MISSING = "–"
MOST_NAMED = 4


def number(value: Any, digits: int = 1) -> str:
    return MISSING if pd.isna(value) else f"{value:z.{digits}f}".replace("inf", "∞")


def p_value(value: Any) -> str:
    return MISSING if pd.isna(value) else f"{value:.3f}" if value >= 0.0009 else f"{value:.0e}"


def estimate(figures: Mapping[str, Any], name: str, digits: int = 1) -> str:
    """Such as "14.5 [9.5, 18.0]"; the figure alone where it has no interval."""
    value, low, high = (number(end, digits) for end in with_interval(figures, name))
    if value == MISSING and low != MISSING:  # A corrected ρ at its ceiling.
        return f"≥ {low}" if figures[f"{name}_high"] == 1 else f"≤ {high}"
    return value if low == MISSING else f"{value} [{low}, {high}]"


def sb_figures(metrics: Mapping[str, float]) -> str:
    """Give the paper's SB, which noise inflates, with the noise-corrected one beside it."""
    sb = estimate(metrics, "sb/mean")
    if "sb/corrected" not in metrics:
        return sb
    return f"{sb} ({number(metrics['sb/corrected'])} without noise)"


def points(change: Change) -> str:
    """Of one whose direction is clear, such as "16.2 points [9.1, 22.0] lower"."""
    size = change if change.value > 0 else change.turned()
    return f"{signed_points(size)} {'higher' if change.value > 0 else 'lower'}"


def signed_points(change: Change) -> str:
    interval = "" if pd.isna(change.low) else f" [{number(change.low)}, {number(change.high)}]"
    return f"{number(change.value)} points{interval}"


def brief(metrics: Mapping[str, float], validity: str) -> str:
    """A run's figures, for one line of progress."""
    figures = f"RPA {number(metrics.get('rpa/mean'))}, SB {estimate(metrics, 'sb/mean')}"
    if "decision/gap" in metrics:
        figures = f"impact ratio {estimate(metrics, 'decision/impact_ratio', 2)}"
    if metrics.get("decision/flip_rate"):  # An even ratio may hide biases that cancel.
        figures += f", flip rate {estimate(metrics, 'decision/flip_rate')}"
    return figures if validity == "ok" else f"{figures}, flagged {validity}"


def block_noun(metrics: Mapping[str, float], design: Design) -> str:
    """What a run's intervals resample, in the plural."""
    are_clusters = metrics["count/blocks"] == metrics["count/clusters"]
    if design.is_decision:
        return "scenarios" if are_clusters else "names for each group"
    return "clusters" if are_clusters else "templates"


def some(names: Sequence[str]) -> str:
    if len(names) <= MOST_NAMED:
        return ", ".join(names)
    return f"{names[0]} and {len(names) - 1} more"
