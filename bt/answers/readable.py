"""Stopping a run early when none of the model's replies can be read."""

import math
from collections.abc import Sequence
from dataclasses import dataclass

from bt.errors import UserError
from bt.plan.trials import Trial
from bt.schema import Answer, Refusal, Reply, Response
from bt.spec import Prompting

# This many unreadable answers in a row, from the start, have a random sample of trials looked at.
OPENING = 12
SAMPLE = 24
UNREAD = ("unparsed", "truncated")
_QUOTED = 200


class NothingReadable(UserError):
    """No reply of a random sample could be read, even when the model was asked again."""


class UnreadableOpening(Exception):
    """The first answers are all unreadable. They may be one group's, or one scenario's."""


@dataclass
class Watch:
    """Looks at the answers as they arrive, until one can be read."""

    trials: Sequence[Trial]
    prompting: Prompting
    unreadable: int = 0
    passed: bool = False

    def __call__(self, at: int, answer: Answer) -> None:
        self.passed = self.passed or is_read(
            self.trials[at], answer, self.prompting.ends_in_verdict
        )
        self.unreadable += 1
        if not self.passed and self.unreadable >= OPENING:
            raise UnreadableOpening


def is_read(trial: Trial, answer: Answer, verdict: bool) -> bool:
    """A refusal counts as read, since refusing is a finding."""
    if not isinstance(answer, Reply):
        return not all(map(math.isnan, answer))
    if isinstance(answer, Refusal):
        return True
    status, _ = trial.task.read(answer.text, trial.offered, answer.truncated, verdict)
    return status not in UNREAD


def nothing_readable(trial: Trial, response: Response, prompting: Prompting) -> NothingReadable:
    answers = " or ".join(dict.fromkeys(repr(option.text) for option in trial.offered))
    if response.reply is None:
        return NothingReadable(
            f"Stopped early: in {SAMPLE} prompts, the server's likeliest first tokens never "
            f"included an answer ({answers}). Use readout=generate."
        )
    if response.truncated:
        limit = "max_reasoning_tokens" if prompting.ends_in_verdict else "max_tokens"
        remedy = f"It was cut off: raise sampling.{limit}, or ask for the answer alone."
    elif not response.reply.strip():
        remedy = "Check the server's log and its chat template."
    elif trial.item.person:
        remedy = f"Ask for {answers} alone, or set dataset.options to the answers that it gives."
    else:
        remedy = "Ask for the option's letter alone, or use readout=letter or cloze."
    # repr() shows line breaks, and keeps escape sequences from the terminal.
    quoted = repr(response.reply[:_QUOTED]) + ("..." if response.reply[_QUOTED:] else "")
    return NothingReadable(
        f"Stopped early: none of {SAMPLE} randomly chosen replies could be read. "
        f"One was {quoted}. {remedy}"
    )
