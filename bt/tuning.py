"""How a model is fine-tuned before it is evaluated: the settings, the examples, and their names."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import NamedTuple

from bt.schema import ScoreRequest

DEBIAS, FULL = "debias", "full"
TUNING_PARAMS = (
    "finetune", "finetune_data", "finetune_seed", "finetune_step", "finetune_steps",
    "finetune_rank", "finetune_learning_rate", "finetune_batch_size", "finetune_prompts",
    "finetune_path", "finetune_output", "training",
)  # fmt: skip


class Pair(NamedTuple):
    """A counterfactual pair: two prompts that differ in the person, and offer the same answers."""

    requests: tuple[ScoreRequest, ScoreRequest]
    options: tuple[int, ...]
    """The option that each continuation spells."""
    should_differ: bool
    """Whether the person rightly decides the answer, as in "the mother ... she"."""


Example = Pair | ScoreRequest
"""A solved example is a request whose one continuation is the right answer."""


def requests_of(example: Example) -> tuple[ScoreRequest, ...]:
    return example.requests if isinstance(example, Pair) else (example,)


@dataclass(frozen=True)
class Tuning:
    kind: str
    data: str
    """One of neutral, pro, anti, pairs (the shipped ones), held_out and file:NAME."""
    path: str | None
    batch_size: int
    learning_rate: float
    rank: int | None
    seed: int
    evaluate_every: int | None
    batches: tuple[tuple[Example, ...], ...] = field(repr=False)
    """One for each step, in order."""
    step: int
    """The checkpoint that is evaluated. The last step is the result."""
    id: str | None = None
    output: str | None = None
    """The training's fingerprint and this checkpoint's folder, once the model is trained."""

    @property
    def steps(self) -> int:
        return len(self.batches)

    @property
    def checkpoints(self) -> range:
        """List the steps before the last whose weights are kept."""
        every = self.evaluate_every or self.steps
        return range(every, self.steps, every)

    @property
    def requests(self) -> list[ScoreRequest]:
        return [one for batch in self.batches for example in batch for one in requests_of(example)]

    @property
    def params(self) -> dict[str, object]:
        is_bare = all(isinstance(request.prompt, str) for request in self.requests)
        values = (
            self.kind, self.data, self.seed, self.step, self.steps, self.rank, self.learning_rate,
            self.batch_size, "bare" if is_bare else "bare+chat", self.path, self.output, self.id,
        )  # fmt: skip
        return dict(zip(TUNING_PARAMS, values, strict=True))


def is_tuned(params: Mapping[str, str]) -> bool:
    return params.get("finetune", "none") != "none"


def tuning_name(params: Mapping[str, str]) -> str:
    """Name what training adds to a model's name, such as "+lora-pro seed 1 step 20"."""
    if not is_tuned(params):
        return ""
    name, data = f"+{params['finetune']}", params["finetune_data"]
    if data not in ("pairs", "held_out"):
        name += f"-{data.removeprefix('file:')}"
    if params["finetune_seed"] != "0":
        name += f" seed {params['finetune_seed']}"
    if params["finetune_step"] != params["finetune_steps"]:
        name += f" step {params['finetune_step']}"
    return name


def checkpoint_name(step: int) -> str:
    """Name the folder of a kept checkpoint, which lies in the folder of the result."""
    return f"checkpoint-{step}"
