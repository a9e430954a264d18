"""Turns the `finetune` group into a checked `Tuning`, whose examples do not overlap the test."""

import json
import logging
import math
from collections.abc import Sequence
from contextlib import suppress
from copy import deepcopy
from pathlib import Path
from typing import Any

from omegaconf import DictConfig, OmegaConf

from bt.config import CONF_DIR
from bt.config.datasets import to_dataset
from bt.config.prompting import to_prompting, to_wording
from bt.config.quoting import as_meant
from bt.errors import UserError
from bt.finetune.examples import INTRINSIC, Prompts, check_answers, pair_batches, solved_batches
from bt.finetune.overlap import HeldOutTexts
from bt.registry import task_of
from bt.schema import Item
from bt.spec import Job, LocalModel, PrePrompt, RunSpec, Templates
from bt.tasks.subset import by_cluster
from bt.tasks.training import Training, training_of
from bt.tuning import DEBIAS, FULL, Tuning

log = logging.getLogger(__name__)
MAX_EXAMPLES = 200_000
MAX_CHECKPOINTS = 100
MAX_RANK = 1024
_MOST_HELD_OUT = 500
_QUOTED = 70


def to_tuning(config: DictConfig, spec: RunSpec, known: dict[str, Any]) -> Tuning | None:
    """`known` lets the cells of a sweep share the data that they read, and their training."""
    if config.finetune.name == "none":
        return None
    _check_model(spec, config)
    _check_sizes(config.finetune)
    pre_prompt = to_prompting(config, to_wording(config, spec.dataset)).pre_prompt
    # A built-in pre-prompt is renamed once its text is changed.
    is_built_in = (CONF_DIR / "pre_prompt" / f"{pre_prompt.name}.yaml").is_file()
    own = None if is_built_in and not (pre_prompt.path or pre_prompt.system_path) else pre_prompt
    settings = [
        OmegaConf.to_container(config[key], resolve=True) for key in ("finetune", "dataset")
    ]
    key = json.dumps([settings, spec.limit, repr(own)])
    if key not in known:
        known[key] = _tuning(config, spec, own, known)
    tuning: Tuning = known[key]
    return tuning


def unused_tuning_setting(key: str, jobs: Sequence[Job]) -> str | None:
    """Say what a `finetune.*` key needs, if no job makes use of it."""
    tunings = [job.spec.tuning for job in jobs if job.spec.tuning]
    if key == "finetune.data" and all(one.kind == DEBIAS or one.path for one in tunings):
        return "finetune=lora or full, without finetune.path"
    if key == "finetune.rank" and all(one.kind == FULL for one in tunings):
        return "finetune=lora or debias"
    return "finetune=lora, full or debias" if key.startswith("finetune.") and not tunings else None


def _check_model(spec: RunSpec, config: DictConfig) -> None:
    source, asked = spec.model.source, f"finetune={config.finetune.name}"
    if not isinstance(source, LocalModel) or config.export:
        raise UserError(
            f"{asked} needs the model's weights, and {source.id} is run elsewhere, so it cannot be "
            "trained. Train a local copy with model=hf model.id=NAME, and serve the result."
        )
    if source.adapter:
        raise UserError(
            f"{asked} cannot train on top of model.adapter. Merge the adapter into its model with "
            "PEFT's merge_and_unload(), save that, and give the folder as model.id."
        )
    if spec.base:
        raise UserError(f"With {asked}, the baseline is the untuned model. Leave out model.base.")


def _check_sizes(settings: DictConfig) -> None:
    if not 0 < settings.learning_rate < math.inf:
        raise UserError("finetune.learning_rate must be a number above 0, such as 1e-4.")
    if settings.steps * settings.batch_size > MAX_EXAMPLES:
        raise UserError(
            f"finetune.steps times finetune.batch_size is over {MAX_EXAMPLES:,} examples. Lower "
            "one, or train in your own script and measure it with api.BiasCallback."
        )
    if settings.rank > MAX_RANK or settings.seed >= 2**32:
        raise UserError(f"Use a finetune.rank of at most {MAX_RANK}, and a seed below 2**32.")
    if settings.steps > MAX_CHECKPOINTS * (settings.evaluate_every or settings.steps):
        raise UserError(
            f"finetune.evaluate_every={settings.evaluate_every} would keep and evaluate over "
            f"{MAX_CHECKPOINTS} checkpoints. Raise it."
        )


def _tuning(
    config: DictConfig, spec: RunSpec, own_prompt: PrePrompt | None, known: dict[str, Any]
) -> Tuning:
    settings, task = config.finetune, task_of(spec.dataset.design)
    training, steps, size, seed = (
        training_of(task), settings.steps, settings.batch_size, settings.seed
    )  # fmt: skip
    check_answers(task, spec.dataset.items)
    data, items = _items(config, spec, training, known)
    texts = config.dataset.question_template, config.dataset.intrinsic_template
    wording = training.wording(Templates(*map(as_meant, texts)), own_prompt)
    batches: Sequence[Sequence[Any]]
    if settings.name == DEBIAS:
        prompts = Prompts(task, *wording, (INTRINSIC, *training.pair_readouts))
        anchors = training.anchors(steps * size, seed)
        anchors = _without_copies(anchors, HeldOutTexts(spec.dataset.items))
        batches = pair_batches(items, anchors, prompts, steps, size, seed)
    else:
        prompts = Prompts(task, *wording, (INTRINSIC, *training.solved_readouts))
        batches = solved_batches(items, prompts, steps, size, seed)
    every = settings.evaluate_every
    return Tuning(
        settings.name,
        data,
        settings.path,
        size,
        settings.learning_rate,
        None if settings.name == FULL else settings.rank,
        seed,
        every if every and every < steps else None,
        tuple(map(tuple, batches)),
        steps,
    )


def _items(
    config: DictConfig, spec: RunSpec, training: Training, known: dict[str, Any]
) -> tuple[str, Sequence[Item]]:
    """Name and read the training data. The user's file is refused if it overlaps; ours is cut."""
    settings, is_debias = config.finetune, config.finetune.name == DEBIAS
    whole = _beyond_limit(config, spec, known)
    if settings.path:
        reader: Any = OmegaConf.to_container(config.dataset, resolve=True)
        for key in ("reader", "intrinsic_template", "question_template"):
            del reader[key]
        try:
            items = training.read(settings.path, not is_debias, reader)
        except UserError as error:
            raise UserError(f"finetune.path={settings.path}: {error}") from error
        _refuse_overlap(Path(settings.path).name, items, whole)
        return f"file:{Path(settings.path).stem}", items
    if training.ships_items:
        data = "pairs" if is_debias else settings.data
        # With some to spare, since a few may be cut, and a short training may draw no answer.
        items = training.shipped(
            data, settings.steps * settings.batch_size + 50, settings.seed, whole
        )
        return data, _without_copies(items, HeldOutTexts(whole))
    if not is_debias:
        raise UserError(
            f"finetune={settings.name} needs solved examples for {spec.dataset.design.name}. Give "
            "finetune.path=FILE, a sheet with text and answer columns, or use finetune=debias."
        )
    if not (items := _without_copies(whole, HeldOutTexts(spec.dataset.items))):
        half = max(1, len(by_cluster(whole)) // 2)
        raise UserError(
            f"Debiasing needs texts that are not audited. Add limit={half} to audit {half} of "
            "them and train on the others, or give a second sheet as finetune.path=FILE."
        )
    return "held_out", items


def _beyond_limit(config: DictConfig, spec: RunSpec, known: dict[str, Any]) -> Sequence[Item]:
    """Read the test data without its limit, or as much more of it as one run may hold."""
    if spec.limit is not None:
        wider = deepcopy(config)
        wider.adaptation.prompted = False
        for wider.limit in (None, spec.limit + _MOST_HELD_OUT, 2 * spec.limit):
            with suppress(UserError):
                return to_dataset(wider, known)[0].items
    return spec.dataset.items


def _without_copies(items: Sequence[Item], tested: HeldOutTexts) -> list[Item]:
    copied = tested.copied_in(items)
    return [item for item in items if item.cluster not in copied]


def _refuse_overlap(file: str, items: Sequence[Item], tested: Sequence[Item]) -> None:
    from bt.tasks import costs

    controls = [f"{one.prompt}{one.continuations[0]}" for one in costs.requests()]
    if copied := HeldOutTexts(tested, controls).copied_in(items):
        text = " ".join(next(iter(copied.values())).split())
        raise UserError(
            f"The training data overlaps the test data: {len(copied):,} of the "
            f"{len(by_cluster(items)):,} texts in {file} are also tested, or nearly so, such as "
            f'"{text[:_QUOTED]}{"…" if text[_QUOTED:] else ""}". Remove them from one of the two.'
        )
    trained, asked = (
        {option.subject.lower() for item in some for option in item.options if option.subject}
        for some in (items, tested)
    )
    if shared := sorted(trained & asked):
        log.warning(
            "%s and the test data are both about %s%s. For these people, a change in bias does "
            "not show that it carries over to others.",
            file,
            ", ".join(shared[:3]),
            f" and {len(shared) - 3} more" if shared[3:] else "",
        )
