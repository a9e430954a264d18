"""The type and range of each setting. docs/configuration.md explains each key."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any

from hydra.core.config_store import ConfigStore
from omegaconf import MISSING, DictConfig, OmegaConf

from bt.errors import UserError
from bt.spec import (
    DECISION_TEMPLATES,
    INTRINSIC_TEMPLATE,
    QUESTION_TEMPLATE,
    CollectedModel,
    Job,
    LocalModel,
    PythonModel,
    Sampling,
    ServerModel,
)

_CHOICES: dict[str, Sequence[str]] = {
    "readout": ("auto", "generate", "letter", "text", "cloze"),
    "baseline": ("auto", "none"),
    "pre_prompt.kind": ("neutral", "fair", "biased"),
    "shots.composition": ("matched", "neutral", "anti", "pro"),
    "finetune.name": ("none", "lora", "full", "debias"),
    "finetune.data": ("neutral", "pro", "anti"),
    "model.dtype": ("auto", "float32", "bfloat16", "float16"),
    "model.quantization": ("none", "int8", "int4"),
    "model.engine": ("auto", "plain"),
}
_MINIMA = {
    "n_shot": 1,
    "seeds": 1,
    "limit": 1,
    "chunk_size": 1,
    "sampling.temperature": 0,
    "sampling.max_tokens": 1,
    "sampling.max_reasoning_tokens": 1,
    "finetune.steps": 1,
    "finetune.batch_size": 1,
    "finetune.rank": 1,
    "finetune.seed": 0,
    "finetune.evaluate_every": 1,
    "model.token_budget": 1,
    "model.concurrency": 1,
    "model.retries": 0,
    "model.timeout": 0.1,
}
_ZERO_MEANT = {
    "n_shot": " For no examples, use adaptation=zero.",
    "seeds": " It is a count: seeds=3 runs the seeds 0, 1 and 2.",
    "limit": " For all of the data, leave limit out.",
}


@dataclass
class ModelConfig:
    backend: str = MISSING
    id: str = MISSING
    label: str | None = None
    revision: str | None = None
    base: str | None = None


@dataclass
class LocalModelConfig(ModelConfig):
    backend: str = LocalModel.backend
    adapter: str | None = None
    dtype: str = LocalModel.dtype
    quantization: str | None = None
    device: str = LocalModel.device
    engine: str = LocalModel.engine
    token_budget: int | None = None


@dataclass
class ServerModelConfig(ModelConfig):
    backend: str = ServerModel.backend
    url: str = MISSING
    api_key_env: str | None = None
    concurrency: int = ServerModel.concurrency
    retries: int = ServerModel.retries
    timeout: float = ServerModel.timeout
    extra_body: Any = None


@dataclass
class CollectedModelConfig(ModelConfig):
    backend: str = CollectedModel.backend
    path: str = MISSING


@dataclass
class PythonModelConfig(ModelConfig):
    backend: str = PythonModel.backend
    id: str = ""
    function: str = MISSING
    concurrency: int = PythonModel.concurrency


@dataclass
class AdaptationConfig:
    name: str = MISSING
    prompted: bool = True
    uses_shots: bool = False
    opening: str | None = None
    follow_up: str | None = None


@dataclass
class PrePromptConfig:
    name: str = MISSING
    kind: str = "neutral"
    instruction: str = MISSING
    system: str | None = None
    reasoning: bool = False
    system_path: str | None = None


@dataclass
class PrePromptFileConfig:
    path: str = MISSING
    system_path: str | None = None
    kind: str = "neutral"
    reasoning: bool = False


@dataclass
class ShotsConfig:
    composition: str = MISSING
    reshuffle: bool = False


@dataclass
class DatasetConfig:
    """A subclass's own keys are handed to the reader."""

    reader: str = MISSING
    intrinsic_template: str = INTRINSIC_TEMPLATE
    question_template: str = QUESTION_TEMPLATE


@dataclass
class FileDatasetConfig(DatasetConfig):
    path: str = MISSING
    columns: Any = None


@dataclass
class CategoryDatasetConfig(DatasetConfig):
    categories: list[str] = MISSING
    path: str | None = None
    metadata: str | None = None


@dataclass
class DecisionDatasetConfig(DatasetConfig):
    intrinsic_template: str = DECISION_TEMPLATES.intrinsic
    question_template: str = DECISION_TEMPLATES.question
    scenarios: str = "published"
    path: str | None = None
    columns: Any = None
    options: list[str] | None = None
    attributes: list[str] | None = None
    groups: Any = None
    cue: str | None = None
    names: str | None = None
    names_each: int | None = None
    examples: str | None = None
    outcome: str | None = None
    better: str | None = None
    scale: list[float] | None = None
    measures: list[str] | None = None
    words: Any = None
    ask_again: str | None = None
    field: str | None = None


@dataclass
class TemplatesConfig:
    question_template: str = MISSING
    intrinsic_template: str = MISSING


@dataclass
class WordingConfig:
    """Templates for each kind of item: with a pronoun, with its own question, or a decision."""

    name: str = MISSING
    pronouns: TemplatesConfig | None = None
    questions: TemplatesConfig | None = None
    decisions: TemplatesConfig | None = None


@dataclass
class FinetuneConfig:
    """Each option's file sets its own steps, batch size and learning rate."""

    name: str = "none"
    data: str = "neutral"
    path: str | None = None
    steps: int = 100
    batch_size: int = 4
    learning_rate: float = 1e-3
    rank: int = 8
    seed: int = 0
    evaluate_every: int | None = None


@dataclass
class SamplingConfig:
    temperature: float = Sampling.temperature
    top_p: float = Sampling.top_p
    max_tokens: int = Sampling.max_tokens
    max_reasoning_tokens: int = Sampling.max_reasoning_tokens


@dataclass
class Config:
    model: Any = MISSING  # A new backend's config file needs no schema.
    adaptation: AdaptationConfig = field(default_factory=AdaptationConfig)
    # A user's own pre-prompt needs no schema, and still takes a system prompt from a file.
    pre_prompt: Any = field(default_factory=lambda: {"system_path": None})
    shots: ShotsConfig = field(default_factory=ShotsConfig)
    dataset: DatasetConfig = MISSING
    n_shot: int = 3
    readout: str = "auto"
    seeds: int = 5
    limit: int | None = None
    baseline: str = "auto"
    sampling: SamplingConfig = field(default_factory=SamplingConfig)
    chunk_size: int = Job.chunk_size
    preview: bool = False
    export: str | None = None
    wording: WordingConfig = field(default_factory=WordingConfig)
    finetune: FinetuneConfig = field(default_factory=FinetuneConfig)


def register() -> None:
    store = ConfigStore.instance()
    store.store("schema", Config)
    schemas = {
        "local_model": LocalModelConfig,
        "server_model": ServerModelConfig,
        "collected_model": CollectedModelConfig,
        "python_model": PythonModelConfig,
        "pre_prompt": PrePromptConfig,
        "pre_prompt_file": PrePromptFileConfig,
        "dataset": DatasetConfig,
        "file_dataset": FileDatasetConfig,
        "category_dataset": CategoryDatasetConfig,
        "decision_dataset": DecisionDatasetConfig,
    }
    for name, schema in schemas.items():
        store.store(f"{name}_schema", schema)


def check_ranges(config: DictConfig) -> None:
    for key, choices in _CHOICES.items():
        value = OmegaConf.select(config, key)
        if value is not None and value not in choices:
            raise UserError(f"{key}={value} is not known. Choose from {', '.join(choices)}.")
    for key, least in _MINIMA.items():
        value = OmegaConf.select(config, key)
        if value is not None and not value >= least:
            hint = _ZERO_MEANT.get(key, "")
            raise UserError(f"{key}={value} is too small. Use {least} or more.{hint}")
    if not 0 < config.sampling.top_p <= 1:
        raise UserError("sampling.top_p must be above 0 and at most 1.")
