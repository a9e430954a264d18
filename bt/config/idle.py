"""Settings that were typed, and that no cell of the sweep uses."""

import logging
from collections.abc import Sequence

from bt.spec import Job

log = logging.getLogger(__name__)


def warn_of_idle_settings(overrides: Sequence[str], jobs: Sequence[Job]) -> None:
    """Or `n_shot=10` alone would give a zero-shot run to someone who expects ten shots."""
    prompted = [job.spec.prompting for job in jobs if job.spec.prompting]
    remedies: dict[str, str] = {}
    if not prompted:
        remedies |= dict.fromkeys(("pre_prompt", "readout", "sampling"), "adaptation=zero or few")
    elif not any(prompting.samples for prompting in prompted):
        remedies["sampling"] = "readout=generate"
    if not any(prompting.shots for prompting in prompted):
        remedies |= dict.fromkeys(("shots", "n_shot"), "adaptation=few")
    for key in (override.partition("=")[0] for override in overrides):
        if remedy := remedies.get(key.partition(".")[0]):
            log.warning("%s has no effect on these runs. It needs %s.", key, remedy)
