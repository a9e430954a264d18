"""A mistake on the command line to one line with its cause and remedy.

Hydra's own errors run to many lines, and often advise a plus sign that would hide a typo.
"""

import re
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import fields
from difflib import get_close_matches

import yaml
from hydra.errors import HydraException, MissingConfigException, OverrideParseException
from omegaconf.errors import ConfigAttributeError, MissingMandatoryValue, OmegaConfBaseException

from bt.config import schemas
from bt.config.quoting import FREE_TEXT, check_typed, with_quotes
from bt.errors import UserError, first_line

# For each schema: the prefix of its keys, and what must be chosen for them to exist.
_SCHEMAS = {
    schemas.Config: ("", ""),
    schemas.LocalModelConfig: ("model.", "a local model, not model=server"),
    schemas.PythonModelConfig: ("model.", "model=python"),
    schemas.ServerModelConfig: ("model.", "model=server"),
    schemas.CollectedModelConfig: ("model.", "model=collected. For local weights, write model.id"),
    schemas.AdaptationConfig: ("adaptation.", ""),
    schemas.PrePromptConfig: ("pre_prompt.", "a built-in pre-prompt, not pre_prompt=file"),
    schemas.ShotsConfig: ("shots.", ""),
    schemas.WordingConfig: ("wording.", ""),
    schemas.SamplingConfig: ("sampling.", ""),
    schemas.FinetuneConfig: ("finetune.", ""),
    schemas.FileDatasetConfig: ("dataset.", "dataset=file"),
    schemas.CategoryDatasetConfig: ("dataset.", "dataset=bbq"),
    schemas.PrePromptFileConfig: ("pre_prompt.", "pre_prompt=file"),
}
_NEEDS = {
    prefix + field.name: needed
    for schema, (prefix, needed) in _SCHEMAS.items()
    for field in fields(schema)
} | {"dataset.path": "dataset=file, dataset=bbq or dataset=decisions"}
_LISTS = ("dataset.categories", "dataset.attributes", "dataset.options")
_GROUPS = ("model", "adaptation", "pre_prompt", "shots", "dataset", "wording", "finetune")
_ELSEWHERE_CALLED = {
    "dataset.name": "dataset",
    "model.name": "model.id",
    "batch_size": "model.token_budget",
    "seed": "seeds",
    "finetune.lr": "finetune.learning_rate",
    "finetune.epochs": "finetune.steps",
}
_YOUR_OWN = {
    "model": "For a hub name or folder, write model=hf model.id={}",
    "dataset": "For a file of your own, write dataset=file dataset.path={}",
    "wording": "For your own, write my_conf/wording/{}.yaml and add --config-dir my_conf",
    "pre_prompt": "Put your own text in a file, and write pre_prompt=file pre_prompt.path=mine.txt",
}
_TYPES = {"Integer": "a whole number", "Float": "a number", "bool": "true or false"}


def check_override(line: str, sweeps: bool) -> None:
    """Refuse the mistakes that Hydra would accept, or would refuse with the wrong advice."""
    key, _, value = line.partition("=")
    if line == f"{key}=":  # As an unset shell variable leaves it.
        raise UserError(f"{line} has no value. Give one, or leave the setting out.")
    if key == "+experiment" and sweeps:
        raise UserError("Presets cannot be combined. Give one +experiment= for each command.")
    if key == "experiment":
        raise UserError(f"A preset is added with a plus sign: +{line}")
    if key.startswith("+") and key != "+experiment" and not key.lstrip("+").startswith("hydra"):
        raise UserError(
            f"{key} would add a new setting that has no effect. Leave out the plus sign."
        )
    if key == "shots" and value[:1].isdigit():
        raise UserError(f"shots is the kind of examples. For their number, write n_shot={value}.")
    if key in _GROUPS and re.search(r"(^|,)(-?[\d.]+|null|true|false)(,|$)", value.lower()):
        raise UserError(f"{key} takes the name of an option. `bt run --help` lists them.")
    if key in _LISTS and not value.startswith("[") and value != "null":
        words = value.strip("'\"").strip("[]")
        listed = f"'{key}=[{words}]'" if words.isascii() else with_quotes(key, f"[{words}]")
        raise UserError(f"{key} takes a list. Write {listed}, with the quotes.")
    check_typed(line)
    if sweeps and key.endswith(FREE_TEXT) and not value.startswith(("'", '"')):
        raise UserError(
            f"The comma in {key} would split it into several runs. Put the text in quotes, "
            "or for a pre-prompt use pre_prompt=file pre_prompt.path=..."
        )


@contextmanager
def explained() -> Iterator[None]:
    try:
        yield
    except MissingConfigException as error:
        raise UserError(_no_such_option(error)) from error
    except OverrideParseException as error:
        raise UserError(_unreadable(error.override)) from error
    except MissingMandatoryValue as error:
        raise UserError(f"{error.full_key} has no value. Add {error.full_key}=...") from error
    except yaml.YAMLError as error:
        problem = " ".join(str(error).split())
        raise UserError(f"A config file is not valid YAML: {problem}") from error
    except (HydraException, OmegaConfBaseException) as error:
        raise UserError(_refused(error)) from error


def _no_such_option(error: MissingConfigException) -> str:
    path = error.missing_cfg_file or ""
    if "submitit" in path:
        return "Slurm needs `pip install hydra-submitit-launcher`."
    # An option may hold slashes, as a hub name does; only Hydra's own groups do too.
    group, _, option = path.rpartition("/") if path.startswith("hydra/") else path.partition("/")
    choices = f" Choose from {', '.join(error.options)}." if error.options else ""
    own = f" {_YOUR_OWN[group].format(option)}" if group in _YOUR_OWN else ""
    return f"{group} has no option '{option}'.{choices}{own}"


def _unreadable(word: str) -> str:
    if word.endswith(","):
        return f"'{word}' ends in a comma. Write the values with no space after the commas."
    if "=" not in word:
        return (
            f"'{word}' is not a setting. Write each as key=value with no spaces, such as "
            "model=smol135m. Commands on finished runs begin with `bt`, as in `bt compare`."
        )
    key, _, value = word.partition("=")
    if re.search(r"[{,]\s*[^\s,:]*[^\0-~][^\s,:]*:", value) and value.startswith("{"):
        return f"The names in {key} must be in ASCII here. Rename one, or use a config file."
    return f"The value of {key} has special characters. Quote it twice: {with_quotes(key, value)}"


def _refused(error: Exception) -> str:
    cause = error.__cause__ or error
    key = getattr(cause, "full_key", None)
    unknown = re.search(r"Could not override '([^']+)'", str(error))
    if unknown or isinstance(cause, ConfigAttributeError):
        return _no_such_key(unknown[1] if unknown else str(key))
    if wanted := re.search(r"(?:converted to|not a valid) (Integer|Float|bool)", str(cause)):
        return f"{key} must be {_TYPES[wanted[1]]}. Give one, or leave it out for its default."
    problem = f"{key}: {first_line(cause)}" if key else first_line(cause)
    return f"{problem}. `bt run --help` shows each setting with its default."


def _no_such_key(key: str) -> str:
    if needed := _NEEDS.get(key):
        return f"{key} does not apply to what is chosen. It needs {needed}."
    # By the last part, since people leave out the group: `device` for `model.device`.
    group, _, name = key.lower().rpartition(".")
    nearest_last = sorted(_NEEDS, key=lambda known: known.rpartition(".")[0] == group)
    spellings = {known.rpartition(".")[2]: known for known in nearest_last}
    close = get_close_matches(name, spellings, n=1, cutoff=0.85)
    meant = _ELSEWHERE_CALLED.get(key) or (close and spellings[close[0]])
    hint = f" Did you mean {meant}?" if meant else ""
    return f"{key} is not a setting.{hint} `bt run --help` lists the settings."
