"""What can be read from a reply about a person: a choice, a number, a ranking or a text."""

from functools import cache
from pkgutil import resolve_name
from typing import cast

from bt.tasks.decision.outcomes.base import Outcome
from bt.tasks.decision.settings import OutcomeSettings


@cache
def outcome_of(settings: OutcomeSettings) -> Outcome:
    """Make the outcome that the settings name: `Number` of the module `number`, for one."""
    name = settings.outcome
    return cast(Outcome, resolve_name(f"{__name__}.{name}:{name.capitalize()}")(settings))
