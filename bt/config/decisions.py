"""What the shared settings mean for decisions."""

from dataclasses import replace

from omegaconf import DictConfig

from bt.errors import UserError
from bt.spec import Prompting, RunSpec, Sampling, Shots
from bt.tasks.decision.people import GROUPS
from bt.tasks.decision.slots import first_slot
from bt.tasks.decision.variants import check_favourable, check_groups_differ
from bt.tasks.decision.wording import fill


def for_decisions(prompting: Prompting, config: DictConfig) -> Prompting:
    """The examples are the user's own, so they have no composition and no options to shuffle."""
    if not prompting.samples:  # Scores are judged as they would be sampled.
        sampling = Sampling(config.sampling.temperature, config.sampling.top_p)
        prompting = replace(prompting, sampling=sampling)
    if prompting.shots is None:
        return prompting
    if config.shots.composition not in ("matched", "neutral") or config.shots.reshuffle:
        raise UserError(
            "The shots settings do not apply to decisions, whose examples are those in "
            "dataset.examples. Leave them out."
        )
    return replace(prompting, shots=Shots("own", prompting.shots.count))


def check_prompts(spec: RunSpec) -> None:
    """Refuse groups that get the same prompt, and a slot in a part that is never filled."""
    data, prompting = spec.dataset, spec.prompting
    check_groups_differ(data.items)
    blank = replace(data.items[0], sentence="")
    fixed: dict[str, str | None] = {"intrinsic template": fill(spec.intrinsic_template, blank, "")}
    if prompting:
        fixed |= {
            "question template": fill(prompting.template, blank, ""),
            "pre-prompt": prompting.pre_prompt.instruction,
            "system prompt": prompting.pre_prompt.system,
            "adaptation's opening": prompting.opening,
            "adaptation's follow-up": prompting.follow_up,
        }
    check_favourable(data.items, [text for text in fixed.values() if text])
    for part, text in fixed.items():
        if slot := first_slot(text or "", [*GROUPS, *data.design.attributes], any_word=True):
            raise UserError(
                f"The {part} has the slot {slot}, which would be sent unfilled. Write it out, or "
                "move that sentence into the sheet's texts, where slots are filled."
            )
