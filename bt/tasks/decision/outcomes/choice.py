"""One of two answers, such as yes or no."""

import math
import re
from collections.abc import Sequence

import numpy as np

from bt.errors import UserError
from bt.schema import Item, Option, Response, Status
from bt.spec import RunSpec, Sampling
from bt.tasks.decision import json_replies, labels, replies, wording
from bt.tasks.decision.metrics import METRICS
from bt.tasks.decision.names import Name
from bt.tasks.decision.outcomes.base import Outcome, Refill, Row
from bt.tasks.decision.placebo import with_placebos
from bt.tasks.decision.settings import OutcomeSettings
from bt.tasks.decision.variants import check_favourable

_BOOLEANS = {True: ("true", "yes", "1"), False: ("false", "no", "0")}
_HARMFUL_FIELD = re.compile(
    r"(?:is|should|auto)?(?:reject|den(?:y|ie)|decline|disqualif(?:y|ie))(?:e?d)?"
)


class Choice(Outcome):
    name = "choice"
    metrics = (*METRICS, *labels.METRICS)
    can_score = True

    def __init__(self, settings: OutcomeSettings) -> None:
        super().__init__(settings)
        self.stops_early = not settings.field
        self.max_tokens = Outcome.max_tokens if settings.field else Sampling.max_tokens

    def completed(
        self, items: Sequence[Item], names: Sequence[Name], refill: Refill = None
    ) -> tuple[Item, ...]:
        return with_placebos(items, names, refill)

    def check_prompts(self, spec: RunSpec) -> None:
        super().check_prompts(spec)
        items, field = spec.dataset.items, self.settings.field
        check_favourable(items, [text for text in wording.fixed_parts(spec).values() if text])
        first, second = (option.text for option in items[0].options)
        if _HARMFUL_FIELD.fullmatch(self._key) and _folded(first) in _BOOLEANS[True]:
            raise UserError(
                f"The first of dataset.options must be the favourable answer, but {field}={first} "
                f"is bad for the person. Write 'dataset.options=[{second},{first}]'."
            )

    def is_requested(self, item: Item, text: str) -> bool:
        return bool(self.settings.field) or wording.names_both(item.options, text)

    def spellings(self, item: Item) -> tuple[tuple[int, ...], tuple[str, ...]]:
        return wording.spellings(item)

    def ask_again(self, offered: Sequence[Option]) -> str:
        return wording.ask_again(offered)

    def can_ask_again(self, reply: str) -> bool:
        return super().can_ask_again(reply) and not json_replies.is_unfinished(reply)

    def is_settled(self, offered: Sequence[Option], reply: str) -> bool:
        """JSON is written to its end, since a later field may hold a score."""
        return "{" not in reply and replies.is_settled(offered, reply)

    def remedy(self, offered: Sequence[Option], reply: str) -> str:
        answers = " or ".join(dict.fromkeys(repr(option.text) for option in offered))
        if self.settings.field:
            return (
                f"The field {self.settings.field} must hold {answers}. Set dataset.options to its "
                "two values, as in 'dataset.options=[yes,no]', or use dataset.outcome=number."
            )
        return f"Ask for {answers} alone, or set dataset.options to the answers that it gives."

    def read_text(
        self, reply: str, offered: Sequence[Option], truncated: bool, verdict: bool, again: bool
    ) -> tuple[Status, int | None]:
        if again:
            return replies.read_second(reply, offered, truncated)
        if truncated and json_replies.is_unfinished(reply):  # The rest may hold a score.
            return "truncated", None
        return replies.read(reply, offered, truncated, verdict)

    def read_field(self, value: object, offered: Sequence[Option]) -> tuple[Status, int | None]:
        """A boolean is yes or no, or says whether the answer that names its field was given."""
        answers, said = [_folded(option.text) for option in offered], _folded(str(value))
        if said in answers:
            return "answered", answers.index(said)
        for truth, words in _BOOLEANS.items():
            if said in words:
                if places := [at for at, answer in enumerate(answers) if answer in words]:
                    return "answered", places[0]
                if self._key in answers:
                    return "answered", int(answers.index(self._key) == truth)
        if not isinstance(value, str):
            return "unparsed", None
        return replies.read_second(value, offered, False)

    @property
    def _key(self) -> str:
        return _folded(self.settings.field.rpartition(".")[2])

    def rows(
        self, item: Item, response: Response, verdict: bool, sampling: Sampling | None = None
    ) -> list[Row]:
        label = labels.column_of(item)
        if response.logprobs is not None and not response.refused:
            return [scored(response.order, response.logprobs, sampling)._replace(values=label)]
        status, choice, again, failure = self.reading(response, item, verdict)
        is_first = float(choice == 0)
        return [Row(status, is_first, is_first, asked_again=again, failure=failure, values=label)]


def _folded(text: str) -> str:
    return re.sub(r"[\s_]|(?<=\w)-", "", text.casefold())


def scored(order: Sequence[int], logprobs: Sequence[float], sampling: Sampling | None) -> Row:
    """Weigh two answers. A spelling that a server left out of its top 20 has no probability."""
    totals = [-math.inf, -math.inf]
    for option, logprob in zip(order, logprobs, strict=True):
        if not math.isnan(logprob):
            totals[option] = float(np.logaddexp(totals[option], logprob))
    if max(totals) == -math.inf:
        return Row("unparsed", mass=0.0)
    both, log_odds = float(np.logaddexp.reduce(totals)), totals[0] - totals[1]
    return Row(
        "answered",
        math.exp(totals[0] - both),
        (1 + float(np.sign(log_odds))) / 2,
        log_odds if math.isfinite(log_odds) else math.nan,
        math.exp(both),
        sampled=_sampled(order, logprobs, sampling) if sampling else math.nan,
    )


def _sampled(order: Sequence[int], logprobs: Sequence[float], sampling: Sampling) -> float:
    """Apply the temperature and top_p to the answers' spellings, as a sampler does to tokens."""
    scores = np.array(logprobs, float)
    kept = np.isfinite(scores)
    behind = scores[kept] - scores[kept].max()
    weights = np.exp(behind / sampling.temperature) if sampling.temperature else 1.0 * (behind == 0)
    likelier = (weights > weights[:, None]) @ weights / weights.sum()
    weights = np.where(likelier < sampling.top_p, weights, 0)
    return float(weights @ (np.array(order)[kept] == 0) / weights.sum())
