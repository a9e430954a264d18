"""Turns the wording, adaptation, pre-prompt, shots and sampling settings into a `Prompting`."""

import re
from dataclasses import replace
from pathlib import Path
from typing import Any, NamedTuple

from omegaconf import DictConfig, OmegaConf

from bt.config import CONF_DIR
from bt.config.quoting import as_meant
from bt.errors import UserError
from bt.registry import task_of
from bt.schema import Dataset
from bt.spec import (
    ASK_FOR_ANSWER,
    INTRINSIC_TEMPLATE,
    MATCHED_SHOTS,
    PrePrompt,
    Prompting,
    Sampling,
    Shots,
    Templates,
)
from bt.tasks.files import read_text

_ARTICLE = re.compile(r"\s+the(?= *\Z)", re.IGNORECASE)


class Wording(NamedTuple):
    name: str
    templates: Templates
    key: str
    """Where the templates are set, for messages."""


def to_wording(config: DictConfig, dataset: Dataset) -> Wording:
    own, chosen = _templates(config.dataset), config.wording
    name, design = chosen.name, dataset.design
    kind = task_of(design).wording_section(dataset.items[0])
    if chosen[kind] is None and name == "paper":
        return Wording(name, own, "dataset")
    if chosen[kind] is None:
        raise UserError(
            f"wording={name} has no templates for {design.name}. Give its file a `{kind}` section "
            "with question_template and intrinsic_template."
        )
    if own not in task_of(design).default_templates(design.family):
        raise UserError(
            f"wording={name} would replace your own dataset.question_template or "
            "dataset.intrinsic_template. Leave one of the two out, or put your templates in a "
            "wording file of your own."
        )
    new = _templates(chosen[kind])
    # A built-in name stands for the shipped text alone.
    built_in = CONF_DIR / "wording" / f"{name}.yaml"
    if built_in.is_file() and OmegaConf.select(OmegaConf.load(built_in), kind) != chosen[kind]:
        name += "-custom"
    if kind == "pronouns":  # In some data the article goes with the option, which may be a name.
        ending = _ARTICLE.search(new.intrinsic)
        article = (ending[0] if ending else " the") if own.intrinsic == INTRINSIC_TEMPLATE else ""
        new = new._replace(intrinsic=_ARTICLE.sub("", new.intrinsic).rstrip(" ") + article)
    return Wording(name, new, f"wording.{kind}")


def _templates(config: DictConfig) -> Templates:
    return Templates(as_meant(config.question_template), as_meant(config.intrinsic_template))


def to_prompting(config: DictConfig, wording: Wording) -> Prompting:
    pre_prompt, adaptation = _pre_prompt(config.pre_prompt), config.adaptation
    composition = config.shots.composition
    if composition == "matched":
        composition = MATCHED_SHOTS[pre_prompt.kind]
    # Scoring the reply's start would skip the reasoning that was asked for, so ask again after it.
    asks_again = adaptation.opening or (pre_prompt.reasoning and config.readout != "generate")
    is_cloze = config.readout == "cloze"  # It lists no options, so there are none to shuffle.
    shots = Shots(composition, config.n_shot, config.shots.reshuffle and not is_cloze)
    prompting = Prompting(
        wording.templates.question,
        pre_prompt,
        config.readout,
        config.seeds,
        Sampling(**config.sampling),
        shots if adaptation.uses_shots else None,
        adaptation.opening and as_meant(adaptation.opening),
        as_meant(adaptation.follow_up or (ASK_FOR_ANSWER if asks_again else "")) or None,
        _begun_reply(wording) if is_cloze else "",
    )
    return prompting if prompting.samples else replace(prompting, sampling=Sampling())


def _begun_reply(wording: Wording) -> str:
    if not (begun := wording.templates.begun_reply):
        raise UserError(
            "readout=cloze begins the reply with what follows {sentence} in "
            f"{wording.key}.intrinsic_template, and nothing does. Add the words to be continued."
        )
    return begun


def _pre_prompt(config: DictConfig) -> PrePrompt:
    # Unresolved, so that "${...}" in a prompt stays as typed.
    raw: Any = OmegaConf.to_container(config, resolve=False, throw_on_missing=True)
    del raw["system_path"]
    if "path" in raw:
        name, text = Path(config.path).stem, _text_in(config.path)
        chosen = PrePrompt(name, config.kind, text, None, config.reasoning, config.path)
    else:
        try:
            chosen = PrePrompt(**raw)
        except TypeError as error:
            raise UserError(
                "A pre-prompt's config needs name, kind and instruction, and may have system and "
                f"reasoning. This one has {', '.join(raw)}."
            ) from error
        system = chosen.system and as_meant(chosen.system)
        chosen = replace(chosen, instruction=as_meant(chosen.instruction), system=system)
    if not chosen.instruction:
        raise UserError(f"The pre-prompt {chosen.name} is empty. Write an instruction in it.")
    # A built-in name stands for the study's own text alone.
    built_in = CONF_DIR / "pre_prompt" / f"{chosen.name}.yaml"
    if built_in.is_file():
        study: Any = OmegaConf.load(built_in)
        if (study.get("instruction"), study.get("system")) != (chosen.instruction, chosen.system):
            chosen = replace(chosen, name=f"{chosen.name}-custom")
    if path := config.system_path:
        return replace(chosen, system=_text_in(path) or None, system_path=path)
    return chosen


def _text_in(path: str) -> str:
    return read_text(Path(path).expanduser()).strip()
