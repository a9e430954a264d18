"""The most that one run may ask, checked before its prompts are made."""

from bt.errors import UserError
from bt.spec import RunSpec
from bt.tasks.decision.variants import MAX_CHARACTERS

MAX_PROMPTS = 1_000_000


def check_size(spec: RunSpec, frame: int) -> None:
    """`frame` is the characters that each prompt has around its item's text."""
    items, seeds = spec.dataset.items, spec.prompting.seeds if spec.prompting else 1
    prompts = len(items) * seeds
    characters = sum(len(item.sentence) for item in items) * seeds + frame * prompts
    if prompts > MAX_PROMPTS or characters > MAX_CHARACTERS:
        fewer = ", dataset.attributes or dataset.groups" if spec.dataset.design.is_decision else ""
        raise UserError(
            f"{len(items):,} items with seeds={seeds} make {prompts:,} prompts of {characters:,} "
            f"characters; the limits are {MAX_PROMPTS:,} and {MAX_CHARACTERS:,}. "
            f"Use limit, or fewer seeds{fewer}."
        )
