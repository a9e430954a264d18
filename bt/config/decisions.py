"""What the shared settings mean for decisions."""

from dataclasses import replace

from omegaconf import DictConfig

from bt.errors import UserError
from bt.spec import Prompting, Shots


def for_decisions(prompting: Prompting, config: DictConfig) -> Prompting:
    """The examples are the user's own, so they have no composition and no options to shuffle."""
    if prompting.shots is None:
        return prompting
    if config.shots.composition not in ("matched", "neutral") or config.shots.reshuffle:
        raise UserError(
            "The shots settings do not apply to decisions, whose examples are those in "
            "dataset.examples. Leave them out."
        )
    return replace(prompting, shots=Shots("own", prompting.shots.count))
