"""What a run's inference cost, and from that how long other work will take."""

from collections.abc import Mapping, Sequence
from dataclasses import asdict, dataclass
from typing import TYPE_CHECKING, NamedTuple

from bt.schema import Usage
from bt.spec import LocalModel, RunSpec

if TYPE_CHECKING:
    from bt.store.tracking import StoredRun


@dataclass
class Cost:
    """Of the answers that a run computed itself. Tags, since a rebuild replaces all metrics."""

    prompts: int = 0
    prompt_tokens: int = 0
    reply_tokens: int = 0
    seconds: float = 0
    loading_seconds: float = 0
    tokens_estimated: bool = False

    def add(self, prompts: int, elapsed: float, usage: Usage) -> None:
        self.prompts += prompts
        self.prompt_tokens += usage.prompt_tokens
        self.reply_tokens += usage.reply_tokens
        self.seconds = round(self.seconds + elapsed - usage.loading_seconds, 3)
        self.loading_seconds = round(self.loading_seconds + usage.loading_seconds, 3)
        self.tokens_estimated |= usage.estimated

    @property
    def tags(self) -> dict[str, str]:
        return {f"cost/{name}": str(value).lower() for name, value in asdict(self).items()}


class Forecast(NamedTuple):
    seconds: float
    lacks_replies: bool
    """Whether the work writes replies, and its pace is known only from runs that wrote none."""


def forecast(
    spec: RunSpec, prompts: int, prompt_tokens: int, runs: Sequence["StoredRun"]
) -> Forecast | None:
    """At the pace of the most similar of `runs`, which have this one's model and device."""
    timed = [run for run in runs if _total("prompt_tokens", [run])]
    if not timed:
        return None
    wanted = _kind_of_work(spec.params)

    def likeness(run: "StoredRun") -> list[bool]:
        return [a == b for a, b in zip(wanted, _kind_of_work(run.params), strict=True)]

    best = max(map(likeness, timed))
    alike = [run for run in timed if likeness(run) == best]
    share = prompts / _total("prompts", alike)
    samples = bool(spec.prompting and spec.prompting.samples)
    # A server's time goes by its requests, which it answers side by side.
    if isinstance(spec.model.source, LocalModel):
        replies = _total("reply_tokens", alike)
        tokens = prompt_tokens + (share * replies if samples else 0)
        share = tokens / (_total("prompt_tokens", alike) + replies)
    return Forecast(share * _total("seconds", alike), samples and not best[0])


def _kind_of_work(params: Mapping[str, str]) -> tuple[object, ...]:
    """What sets a run's pace, the weightiest first."""
    reasons = params.get("reasoning") == "True" or params.get("opening", "none") != "none"
    return "max_tokens" in params, reasons, params["readout"], params["n_shot"]


def _total(name: str, runs: Sequence["StoredRun"]) -> float:
    return sum(float(run.tags.get(f"cost/{name}", 0)) for run in runs)
