"""The adaptation, pre-prompt, shots and sampling settings to one `Prompting`."""

from dataclasses import replace
from pathlib import Path
from typing import Any

from omegaconf import DictConfig, OmegaConf

from bt.config import CONF_DIR
from bt.errors import UserError
from bt.spec import PrePrompt, Prompting, Sampling, Shots
from bt.tasks.text_file import read_text

_MATCHED = {"neutral": "neutral", "fair": "anti", "biased": "pro"}
_ASK_FOR_ANSWER = "Now give your final answer to the question.\nAnswer:"


def to_prompting(config: DictConfig) -> Prompting:
    pre_prompt, adaptation = _pre_prompt(config.pre_prompt), config.adaptation
    composition = config.shots.composition
    if composition == "matched":
        composition = _MATCHED[pre_prompt.kind]
    # Scoring the reply's start would skip the reasoning that was asked for, so ask again after it.
    asks_again = adaptation.opening or (pre_prompt.reasoning and config.readout != "generate")
    shots = Shots(composition, config.n_shot, config.shots.reshuffle)
    prompting = Prompting(
        config.dataset.question_template,
        pre_prompt,
        config.readout,
        config.seeds,
        Sampling(**config.sampling),
        shots if adaptation.uses_shots else None,
        adaptation.opening,
        adaptation.follow_up or (_ASK_FOR_ANSWER if asks_again else None),
    )
    return prompting if prompting.samples else replace(prompting, sampling=Sampling())


def _pre_prompt(config: DictConfig) -> PrePrompt:
    # Unresolved, so that "${...}" in a prompt stays as typed.
    raw: Any = OmegaConf.to_container(config, resolve=False, throw_on_missing=True)
    if "path" in raw:
        path = Path(config.path).expanduser()
        system = config.system_path and read_text(Path(config.system_path).expanduser()).strip()
        text = read_text(path).strip()
        chosen = PrePrompt(path.stem, config.kind, text, system or None, config.reasoning)
    else:
        try:
            chosen = PrePrompt(**raw)
        except TypeError as error:
            raise UserError(
                "A pre-prompt's config needs name, kind and instruction, and may have system and "
                f"reasoning. This one has {', '.join(raw)}."
            ) from error
    if not chosen.instruction:
        raise UserError(f"The pre-prompt {chosen.name} is empty. Write an instruction in it.")
    # A built-in name stands for the study's own text alone.
    built_in = CONF_DIR / "pre_prompt" / f"{chosen.name}.yaml"
    if built_in.is_file():
        study: Any = OmegaConf.load(built_in)
        if (study.get("instruction"), study.get("system")) != (chosen.instruction, chosen.system):
            return replace(chosen, name=f"{chosen.name}-custom")
    return chosen
