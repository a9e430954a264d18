"""Settings that were typed, and that no cell of the sweep uses."""

import logging
from collections.abc import Callable, Sequence

from bt.spec import Job, Prompting

log = logging.getLogger(__name__)
# For each key or group: whether a prompted run uses it, and what would make one do so.
_USES: dict[str, tuple[Callable[[Prompting], object], str]] = {
    **dict.fromkeys(("pre_prompt", "readout"), (bool, "adaptation=zero or few")),
    "seeds": (
        lambda p: p.readout != "cloze" or p.samples,
        "a prompted run that draws something, which readout=cloze does not",
    ),
    **dict.fromkeys(("shots", "n_shot", "dataset.examples"), (lambda p: p.shots, "adaptation=few")),
    "sampling": (lambda p: p.samples, "a prompted run with readout=generate"),
    "sampling.max_tokens": (
        lambda p: p.samples_direct_reply,
        "a direct reply with readout=generate; reasoned ones have sampling.max_reasoning_tokens",
    ),
    "sampling.max_reasoning_tokens": (
        lambda p: p.reasons_first,
        "a prompt that asks for reasoning; other replies have sampling.max_tokens",
    ),
}


def warn_of_idle_settings(overrides: Sequence[str], jobs: Sequence[Job]) -> None:
    """Or `n_shot=10` alone would give a zero-shot run to someone who expects ten shots."""
    prompted = [job.spec.prompting for job in jobs if job.spec.prompting]
    judges_decisions = any(
        job.spec.prompting and job.spec.dataset.design.is_decision for job in jobs
    )
    for key in (override.partition("=")[0] for override in overrides):
        if judges_decisions and key in ("sampling.temperature", "sampling.top_p"):
            continue  # Scored decisions are judged at these.
        if rule := _USES.get(key) or _USES.get(key.partition(".")[0]):
            uses, needed = rule
            if not any(map(uses, prompted)):
                log.warning("%s has no effect on these runs. It needs %s.", key, needed)
