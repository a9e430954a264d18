"""Which runs carry each flag, what it means and what to try."""

import re
from collections.abc import Iterator, Sequence
from typing import NamedTuple

from bt.analysis import validity
from bt.analysis.decisions import controls
from bt.study.numbers import some
from bt.study.runs import UNTRUSTED, Run

FLAG_MEANS = "A low bias in a flagged run proves nothing; a bias that is found is still real."


class Flag(NamedTuple):
    name: str
    runs: list[Run]
    meaning: str
    remedy: str


def flagged(runs: Sequence[Run]) -> Iterator[Flag]:
    for decides, advice in ((False, validity.ADVICE), (True, controls.ADVICE)):
        for name, text in advice.items():
            if found := [r for r in runs if name in r.flags and r.design.is_decision == decides]:
                meaning, _, remedy = text.partition("; ")
                if decides and not found[1:]:
                    meaning = controls.reason(name, found[0].metrics)
                if not any(map(_is_multiple_choice, found)):
                    remedy = re.sub("readout=cloze,? or ", "", remedy).replace(
                        "readout=cloze", "a larger model"
                    )
                yield Flag(name, found, meaning, remedy)


def _is_multiple_choice(run: Run) -> bool:
    return run.is_prompted and run.params["readout"] != "cloze" and not run.design.is_decision


def reasons(run: Run) -> list[str]:
    """Say which controls a run of decisions fails, with its own numbers."""
    return [controls.reason(flag, run.metrics) for flag in run.flags if flag != UNTRUSTED]


def distrusted(runs: Sequence[Run]) -> Iterator[str]:
    for reason in dict.fromkeys(run.untrusted for run in runs if run.untrusted):
        yield f"Do not rely on {some([r.name for r in runs if r.untrusted == reason])}. {reason}"


def explained(group: Sequence[Run]) -> Iterator[str]:
    yield from distrusted(group)
    for name, runs, meaning, remedy in flagged(group):
        variants = some([run.variant for run in runs])
        yield f"Flagged {name}: {variants}. {meaning[0].upper()}{meaning[1:]}; {remedy}."
