"""A command line to the jobs of its sweep, all checked before the first one starts."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from itertools import product
from pathlib import Path

from hydra import version
from hydra._internal.config_loader_impl import ConfigLoaderImpl
from hydra._internal.utils import create_config_search_path
from hydra.core.config_search_path import SearchPathQuery
from hydra.core.override_parser.overrides_parser import OverridesParser
from hydra.core.override_parser.types import Override
from hydra.errors import OverrideParseException
from hydra.types import RunMode
from omegaconf import DictConfig, OmegaConf, open_dict

from bt.config import CONF_DIR, schemas
from bt.config.composer import Composer
from bt.config.idle import warn_of_idle_settings
from bt.config.jobs import to_job
from bt.config.mistakes import check_override, explained
from bt.config.scalars import check_config_files
from bt.errors import UserError
from bt.schema import Dataset
from bt.spec import Job

_MAY_HOLD_KEYS = {
    "model.url": """'model.url="https://host/v1?api-version=1"'""",
    "model.extra_body": """'model.extra_body={field: "its text"}'""",
}


@dataclass(frozen=True)
class Sweep:
    jobs: list[Job]
    launcher: str | None
    """The class of the Hydra launcher that is to run the jobs; None to run them here."""


def compose(overrides: Sequence[str], config_dir: str | None, multirun: bool) -> Sweep:
    schemas.register()
    with explained(), _loader(config_dir) as loader:
        parser = OverridesParser.create(loader)
        given = _parsed(parser, overrides)
        for override in given:
            check_override(override.input_line or "", override.is_sweep_override())
        check_config_files(config_dir, overrides)
        whole = loader.load_configuration("config", list(overrides), RunMode.MULTIRUN)
        sweep = whole.hydra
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
        is_one_cell = not preset and not any(one.is_sweep_override() for one in given)
        if is_one_cell:
            configs = [_without_hydra(whole)]
        else:
            composer = Composer(loader, overrides)
            configs = [composer.cell(cell) for cell in product(*axes.values())]
        jobs = [to_job(config, datasets) for config in configs]
        _check_bases(jobs)
        warn_of_idle_settings(overrides, jobs)
        launcher = sweep.launcher._target_.rpartition(".")[2]
        return Sweep(jobs, None if launcher == "BasicLauncher" else launcher)


def _parsed(parser: OverridesParser, overrides: Sequence[str]) -> list[Override]:
    """The usual advice on quoting repeats the value, which for these settings may hold a key."""
    try:
        return parser.parse_overrides(list(overrides))
    except OverrideParseException as error:
        key = error.override.partition("=")[0]
        if example := _MAY_HOLD_KEYS.get(key.lstrip("+")):
            raise UserError(
                f"The value of {key} has special characters. Quote it like this: {example}"
            ) from None
        raise


def _check_bases(jobs: Sequence[Job]) -> None:
    bases = {(job.spec.model.source, job.spec.base) for job in jobs}
    if len(bases) > len(dict(bases)):
        raise UserError(
            "A run has one baseline, so model.base cannot be swept. Run the other models with "
            "adaptation=intrinsic: `bt compare` correlates every run with every run."
        )


@contextmanager
def _loader(config_dir: str | None) -> Iterator[ConfigLoaderImpl]:
    """Our own, beside Hydra's global one: the caller may be inside its own `@hydra.main`."""
    search_path = create_config_search_path(str(CONF_DIR))
    if config_dir is not None:
        if not Path(config_dir).is_dir():
            raise UserError(f"The config folder {config_dir} does not exist. Check the path.")
        own = f"file://{Path(config_dir).resolve()}"
        search_path.prepend("command-line", own, SearchPathQuery(provider="schema"))
    base = version.VersionBase.instance()
    callers = base.version_base
    version.setbase("1.3")
    try:
        yield ConfigLoaderImpl(search_path)
    finally:
        base.version_base = callers


def _without_hydra(config: DictConfig) -> DictConfig:
    OmegaConf.set_readonly(config, False)
    with open_dict(config):
        del config["hydra"]
    return config
