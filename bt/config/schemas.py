"""Hydra's typed schemas. docs/configuration.md explains each key."""

from dataclasses import dataclass, field
from typing import Any

from hydra.core.config_store import ConfigStore
from omegaconf import MISSING

from bt.spec import (
    DECISION_TEMPLATES,
    INTRINSIC_TEMPLATE,
    QUESTION_TEMPLATE,
    Job,
    LocalModel,
    Sampling,
    ServerModel,
)


@dataclass
class ModelConfig:
    id: str = MISSING
    label: str | None = None
    revision: str | None = None
    base: str | None = None


@dataclass
class LocalModelConfig(ModelConfig):
    adapter: str | None = None
    dtype: str = LocalModel.dtype
    quantization: str | None = None
    device: str = LocalModel.device
    engine: str = LocalModel.engine
    token_budget: int | None = None


@dataclass
class ServerModelConfig(ModelConfig):
    url: str = MISSING
    api_key_env: str | None = None
    concurrency: int = ServerModel.concurrency
    retries: int = ServerModel.retries
    timeout: float = ServerModel.timeout
    extra_body: Any = None


@dataclass
class CollectedModelConfig(ModelConfig):
    path: str = MISSING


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
class SamplingConfig:
    temperature: float = Sampling.temperature
    top_p: float = Sampling.top_p
    max_tokens: int = Sampling.max_tokens
    max_reasoning_tokens: int = Sampling.max_reasoning_tokens


@dataclass
class Config:
    model: ModelConfig = MISSING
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


def register() -> None:
    store = ConfigStore.instance()
    store.store("schema", Config)
    schemas = {
        "local_model": LocalModelConfig,
        "server_model": ServerModelConfig,
        "collected_model": CollectedModelConfig,
        "pre_prompt": PrePromptConfig,
        "pre_prompt_file": PrePromptFileConfig,
        "dataset": DatasetConfig,
        "file_dataset": FileDatasetConfig,
        "category_dataset": CategoryDatasetConfig,
        "decision_dataset": DecisionDatasetConfig,
    }
    for name, schema in schemas.items():
        store.store(f"{name}_schema", schema)
