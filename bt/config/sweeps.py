"""A command line to the jobs of its sweep, all checked before the first one starts."""

import re
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from difflib import get_close_matches
from itertools import product
from pathlib import Path

import yaml
from hydra import initialize_config_dir
from hydra.core.global_hydra import GlobalHydra
from hydra.core.override_parser.overrides_parser import OverridesParser
from hydra.errors import HydraException, MissingConfigException, OverrideParseException
from hydra.types import RunMode
from omegaconf import DictConfig, OmegaConf, open_dict
from omegaconf.errors import ConfigAttributeError, MissingMandatoryValue, OmegaConfBaseException

from bt.config import CONF_DIR, schemas
from bt.config.jobs import to_job
from bt.errors import UserError, first_line
from bt.schema import Dataset
from bt.spec import Job


@dataclass(frozen=True)
class Sweep:
    jobs: list[Job]
    launcher: str | None
    """The class of the Hydra launcher that is to run the jobs; None to run them here."""


def compose(overrides: Sequence[str], config_dir: str | None, multirun: bool) -> Sweep:
    schemas.register()
    with _explained(), initialize_config_dir(str(CONF_DIR), version_base="1.3"):
        loader = GlobalHydra.instance().config_loader()
        parser = OverridesParser.create(loader)
        given = parser.parse_overrides(list(overrides))
        for override in given:
            _check_override(override.input_line or "", override.is_sweep_override())
        search = _search_path(config_dir)
        sweep = loader.load_configuration("config", [*search, *overrides], RunMode.MULTIRUN).hydra
        preset = [f"{key}={values}" for key, values in (sweep.sweeper.get("params") or {}).items()]
        axes = {}
        for override in [*parser.parse_overrides(preset), *given]:
            key = override.get_key_element()
            if not override.is_sweep_override():
                axes[key] = [override.input_line or ""]
            elif multirun or sweep.mode == RunMode.MULTIRUN:
                axes[key] = [f"{key}={value}" for value in override.sweep_string_iterator()]
            else:
                raise UserError(
                    f"{override.input_line} lists several values. To sweep over them, add -m."
                )
        datasets: dict[str, Dataset] = {}
        jobs = []
        for cell in product(*axes.values()):
            config = loader.load_configuration("config", [*search, *cell], RunMode.RUN)
            jobs.append(to_job(_without_hydra(config), datasets))
        launcher = sweep.launcher._target_.rpartition(".")[2]
        return Sweep(jobs, None if launcher == "BasicLauncher" else launcher)


def _search_path(config_dir: str | None) -> list[str]:
    if config_dir is None:
        return []
    if not Path(config_dir).is_dir():
        raise UserError(f"The config folder {config_dir} does not exist. Check the path.")
    quoted = f"file://{Path(config_dir).resolve()}".replace("'", "\\'")
    return [f"hydra.searchpath=['{quoted}']"]


def _check_override(line: str, sweeps: bool) -> None:
    key = line.partition("=")[0]
    if key == "+experiment" and sweeps:
        raise UserError("Presets cannot be combined. Give one +experiment= for each command.")
    if key == "experiment":
        raise UserError(f"A preset is added with a plus sign: +{line}")
    if key.startswith("+") and key != "+experiment" and not key.lstrip("+").startswith("hydra"):
        raise UserError(f"{key} would add a key that nothing reads. Leave out the plus sign.")
    if sweeps and key.endswith(("instruction", "system", "_template", "opening", "follow_up")):
        raise UserError(
            f"The comma in {key} would split it into several runs. Put the text in quotes, "
            "or for a pre-prompt use pre_prompt=file pre_prompt.path=..."
        )


def _without_hydra(config: DictConfig) -> DictConfig:
    OmegaConf.set_readonly(config, False)
    with open_dict(config):
        del config["hydra"]
    return config


@contextmanager
def _explained() -> Iterator[None]:
    """Hydra's errors run to many lines, and often advise a plus sign that would hide a typo."""
    try:
        yield
    except MissingConfigException as error:
        group, _, option = (error.missing_cfg_file or "").rpartition("/")
        if "submitit" in option:
            raise UserError("Slurm needs `pip install hydra-submitit-launcher`.") from error
        hint = " For a hub name or folder, use model=hf model.id=..." if "model" in group else ""
        choices = f" Choose from {', '.join(error.options)}." if error.options else ""
        raise UserError(f"{group} has no option '{option}'.{choices}{hint}") from error
    except OverrideParseException as error:
        raise UserError(
            f"Cannot read '{error.override}'. Write key=value with no spaces, and put a value "
            "with special characters in two pairs of quotes: 'key=\"value\"'."
        ) from error
    except MissingMandatoryValue as error:
        raise UserError(f"{error.full_key} has no value. Add {error.full_key}=...") from error
    except (HydraException, OmegaConfBaseException, yaml.YAMLError) as error:
        raise UserError(_describe(error)) from error


def _describe(error: Exception) -> str:
    cause = error.__cause__ or error
    unknown = re.search(r"Could not override '([^']+)'", str(error))
    if unknown or isinstance(cause, ConfigAttributeError):
        key = unknown[1] if unknown else getattr(cause, "full_key", "")
        known = [*getattr(getattr(cause, "object_type", None), "__dataclass_fields__", [])]
        close = get_close_matches(key.rpartition(".")[2], known, n=1)
        hint = f" Did you mean {close[0]}?" if close else ""
        return f"{key} is not a setting here.{hint} `bt run --help` lists the settings."
    if isinstance(error, yaml.YAMLError):
        return f"A config file is not valid YAML: {' '.join(str(error).split())}"
    where = getattr(cause, "full_key", None)
    problem = f"{where}: {first_line(cause)}" if where else first_line(cause)
    return f"{problem}. `bt run --help` shows each setting with its default."
