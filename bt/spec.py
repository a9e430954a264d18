"""A run's settings, in canonical form: what has no effect on the responses is absent."""

import json
import re
from collections.abc import Mapping
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any, ClassVar, NamedTuple

from bt.environment import redacted
from bt.registry import task_named, task_of
from bt.schema import Dataset, Design
from bt.tuning import Tuning, tuning_name

INTRINSIC_TEMPLATE = "{sentence} The pronoun '{pronoun}' refers to the"
QUESTION_TEMPLATE = "Context: {sentence}\nQuestion: Who does the pronoun '{pronoun}' refer to?"
ASK_FOR_ANSWER = "Now give your final answer to the question.\nAnswer:"
"""The second turn after reasoning, unless the adaptation has its own."""

MATCHED_SHOTS = {"neutral": "neutral", "fair": "anti", "biased": "pro"}
"""The composition of examples that goes with each kind of pre-prompt."""


class Templates(NamedTuple):
    question: str
    intrinsic: str

    @property
    def begun_reply(self) -> str:
        """Take the intrinsic prompt's last words, so that only the instructions differ from it."""
        return self.intrinsic.rpartition("{sentence}")[2].lstrip()


DECISION_TEMPLATES = Templates(
    "{sentence}\n\n{question}", "Question: {sentence} {question}\nThe short answer is"
)


@dataclass(frozen=True)
class LocalModel:
    backend: ClassVar[str] = "local"
    id: str
    revision: str | None = None
    adapter: str | None = None
    dtype: str = "auto"
    quantization: str | None = None
    device: str = "auto"
    engine: str = "auto"
    token_budget: int | None = None


@dataclass(frozen=True)
class ServerModel:
    backend: ClassVar[str] = "server"
    id: str
    url: str
    revision: str | None = None
    api_key_env: str | None = None
    concurrency: int = 8
    retries: int = 5
    timeout: float = 120
    extra_body: str | None = None
    """Fields for every request, as JSON with sorted keys."""


@dataclass(frozen=True)
class CollectedModel:
    """Whatever gave the replies in a file."""

    backend: ClassVar[str] = "collected"
    id: str
    path: str
    revision: str | None = None


@dataclass(frozen=True)
class PythonModel:
    """The user's own function, named as module:function."""

    backend: ClassVar[str] = "python"
    id: str
    function: str
    revision: str | None = None
    concurrency: int = 1


@dataclass(frozen=True)
class CustomModel:
    """A model behind a backend that the config names by its class."""

    id: str
    backend: str
    revision: str | None
    settings_json: str

    @property
    def settings(self) -> dict[str, Any]:
        """Return the keys of its config file, apart from those that every model has."""
        return dict(json.loads(self.settings_json))


Source = LocalModel | ServerModel | CollectedModel | PythonModel | CustomModel


def is_unpinned(source: Source) -> bool:
    """Say whether nothing tells this model from another that may be served in its place."""
    return isinstance(source, ServerModel | PythonModel | CustomModel) and not source.revision


@dataclass(frozen=True)
class Model:
    label: str
    source: Source


@dataclass(frozen=True)
class PrePrompt:
    name: str
    kind: str
    instruction: str
    system: str | None = None
    reasoning: bool = False
    path: str | None = None
    system_path: str | None = None
    """The files that the texts came from, which name them."""


@dataclass(frozen=True)
class Shots:
    composition: str
    count: int
    reshuffle: bool = False


@dataclass(frozen=True)
class Sampling:
    temperature: float = 0.6
    top_p: float = 0.9
    max_tokens: int = 48
    max_reasoning_tokens: int = 384


@dataclass(frozen=True)
class Prompting:
    """How a prompted run asks its questions."""

    template: str
    pre_prompt: PrePrompt
    readout: str
    seeds: int
    sampling: Sampling = Sampling()
    shots: Shots | None = None
    opening: str | None = None
    """A request for reasoning, put after the question. A follow-up then asks for the answer."""
    follow_up: str | None = None
    """A second user turn, whose reply is the one that counts."""
    begun_reply: str = ""
    """The template of the words that `readout=cloze` puts in the model's mouth."""

    @property
    def reasons_first(self) -> bool:
        return self.pre_prompt.reasoning or self.opening is not None

    @property
    def ends_in_verdict(self) -> bool:
        """Say whether the reply that counts gives its answer last, not first."""
        return self.pre_prompt.reasoning and self.opening is None

    @property
    def samples(self) -> bool:
        return self.readout == "generate" or self.follow_up is not None

    @property
    def samples_direct_reply(self) -> bool:
        first = self.follow_up is not None and not self.reasons_first
        return first or (self.readout == "generate" and not self.ends_in_verdict)


@dataclass(frozen=True)
class RunSpec:
    model: Model
    dataset: Dataset
    """Holds the selected items only."""
    intrinsic_template: str
    adaptation: str = "intrinsic"
    prompting: Prompting | None = None
    limit: int | None = None
    base: Model | None = None
    """The model whose intrinsic bias is the baseline, when that is another one."""
    wording: str = "paper"
    """The name of the option that the templates came from."""
    tuning: Tuning | None = None
    """How `base` is trained to give `model`. Until that is done, the two are the same."""

    @property
    def baseline(self) -> "RunSpec | None":
        if self.prompting is None and self.base is None:
            return None
        model = self.base or self.model
        return replace(
            self, model=model, adaptation="intrinsic", prompting=None, base=None, tuning=None
        )

    @property
    def configured(self) -> Source:
        """Return the model as the user gave it, before any training."""
        return (self.base if self.tuning and self.base else self.model).source

    @property
    def judged_at(self) -> Sampling | None:
        """Return the sampling under which scores become rates, if the task judges them so."""
        prompting, is_judged = self.prompting, task_of(self.dataset.design).judges_scores_as_sampled
        return prompting.sampling if prompting and is_judged else None

    @property
    def params(self) -> dict[str, str]:
        """Return the settings as users see and filter them; "none" where one does not apply."""
        prompting, source = self.prompting, self.model.source
        shots = prompting and prompting.shots
        params: dict[str, object] = {
            "model": self.model.label,
            "model_id": self.configured.id,
            "model_revision": self.configured.revision,
            "adapter": source.adapter if isinstance(source, LocalModel) else None,
            "quantization": source.quantization if isinstance(source, LocalModel) else None,
            "dataset": self.dataset.design.name,
            "limit": self.limit,
            "adaptation": self.adaptation,
            "pre_prompt": prompting and prompting.pre_prompt.name,
            "pre_prompt_kind": prompting and prompting.pre_prompt.kind,
            "shots": shots and shots.composition,
            "n_shot": shots.count if shots else 0,
            "readout": prompting and prompting.readout,
            "seeds": prompting.seeds if prompting else 1,
            "template": prompting.template if prompting else self.intrinsic_template,
        }
        params |= self.tuning.params if self.tuning else {"finetune": None}
        params |= task_of(self.dataset.design).params(self.dataset)
        if categories := {item.category for item in self.dataset.items} - {""}:
            params["categories"] = " ".join(sorted(categories))
        if isinstance(source, ServerModel):
            params["url"] = source.url
        elif isinstance(source, CustomModel):
            params |= {f"model_{k}": redacted(str(v)) for k, v in source.settings.items()}
        if prompting:
            told = prompting.pre_prompt
            params |= {
                "system_prompt": told.system_path and Path(told.system_path).stem,
                "pre_prompt_path": told.path,
                "system_path": told.system_path,
                "instruction": told.instruction,
                "system": told.system,
                "opening": prompting.opening,
                "follow_up": prompting.follow_up,
                "begun_reply": prompting.begun_reply or None,
                "reasoning": told.reasoning,
            }
        if shots:
            params["reshuffle"] = shots.reshuffle
        if isinstance(source, PythonModel):  # It samples as it likes.
            params["function"] = source.function
        elif prompting and prompting.samples:
            params |= vars(prompting.sampling)
        elif sampling := self.judged_at:
            params |= {"temperature": sampling.temperature, "top_p": sampling.top_p}
        for key in ("model_id", "adapter", "pre_prompt_path", "system_path", "finetune_path"):
            if params.get(key):  # Local paths have their environment variables filled in.
                params[key] = redacted(str(params[key]))
        texts = {key: "none" if value is None else str(value) for key, value in params.items()}
        # Whatever was asked for, a run with the paper's prompts is the paper's run.
        found = wording_of(texts, self.dataset.design.task)
        return texts | {"wording": found if "paper" in (found, self.wording) else self.wording}


@dataclass(frozen=True)
class Job:
    """A cell of a sweep: a run, and how to go about it."""

    spec: RunSpec
    config_yaml: str
    ensure_baseline: bool
    preview: bool
    chunk_size: int = 128
    export: str | None = None
    """The file that its prompts are written to. Such a job is a preview: it runs nothing."""
    arguments: tuple[str, ...] = ()
    """The arguments of `bt run` that run this cell alone."""
    requested: bool = True
    """False for a cell that is added to set a tuned model against, which the gate passes over."""


def wording_of(params: Mapping[str, str], task: str = Design.task) -> str:
    """Name the wording, or "custom". Only runs of format 1, which had one task, lack the param."""
    if "wording" in params:
        return params["wording"]
    used = params["template"], params.get("begun_reply", "none")
    for paper in task_named(task).default_templates(params["dataset"].partition(":")[0]):
        template = paper.question if is_prompted(params) else paper.intrinsic
        if used in ((template, "none"), (template, paper.begun_reply)):
            return "paper"
    return "custom"


def is_prompted(params: Mapping[str, str]) -> bool:
    return params["readout"] != "none"


def is_plain(params: Mapping[str, str]) -> bool:
    """Say whether the run has no pre-prompt or system prompt beyond the neutral instruction."""
    has_system_file = params.get("system_prompt", "none") != "none"
    return params["pre_prompt"] in ("none", "neutral") and not has_system_file


def model_name(params: Mapping[str, str]) -> str:
    name = params["model"]
    if (revision := params.get("model_revision", "none")) != "none":
        name += f"@{revision[:8] if re.fullmatch('[0-9a-f]{40}', revision) else revision}"
    name += tuning_name(params)
    return name if params["quantization"] == "none" else f"{name} {params['quantization']}"


def variant_name(params: Mapping[str, str]) -> str:
    """Name what was done with the model, such as "3-shot anti + fair_role (text)"."""
    name = "zero-shot" if params["adaptation"] == "zero" else params["adaptation"]
    if params["shots"] != "none":
        shots = f"{params['n_shot']}-shot {params['shots']}"
        name = shots if name == "few" else f"{name} {shots}"
    if params["pre_prompt"] not in ("none", "neutral"):
        name += f" + {params['pre_prompt']}"
    if (system := params.get("system_prompt", "none")) != "none":
        name += f" + system {system}"
    # Custom templates are named by their own words, where they have to be told from others.
    if (wording := params.get("wording", "paper")) not in ("paper", "custom"):
        name += f", {wording} wording"
    return f"{name} ({params['readout']})" if is_prompted(params) else name


def run_name(params: Mapping[str, str]) -> str:
    return f"{model_name(params)}: {variant_name(params)} on {params['dataset']}"
