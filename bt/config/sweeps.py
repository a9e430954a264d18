"""Composes a command line into the jobs of its sweep, all checked before the first one starts."""

import os
import pickle
import sys
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, replace
from functools import cache
from itertools import product
from pathlib import Path

import hydra
from hydra import version
from hydra._internal.config_loader_impl import ConfigLoaderImpl
from hydra._internal.config_repository import CachingConfigRepository, IConfigRepository
from hydra._internal.defaults_list import create_defaults_list
from hydra._internal.utils import create_config_search_path
from hydra.core.config_search_path import SearchPathQuery
from hydra.core.default_element import GroupDefault, InputDefault
from hydra.core.override_parser.overrides_parser import OverridesParser
from hydra.core.override_parser.types import Override
from hydra.errors import OverrideParseException
from hydra.plugins.config_source import ConfigResult
from hydra.types import RunMode
from omegaconf import DictConfig, OmegaConf, open_dict

from bt.config import CONF_DIR, schemas
from bt.config.jobs import to_job, warn_of_unused_settings
from bt.config.mistakes import check_override, explained
from bt.config.quoting import check_config_files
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
    """This names the Hydra launcher's class, and is None if the jobs run in this process."""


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
            cells, configs = [tuple(overrides)], [_without_hydra(whole)]
        else:
            cells = list(product(*axes.values()))
            configs = list(map(Composer(loader, overrides).cell, cells))
        jobs = [
            replace(to_job(config, datasets), arguments=arguments_of(cell, config_dir))
            for cell, config in zip(cells, configs, strict=True)
        ]
        _check_bases(jobs)
        warn_of_unused_settings(overrides, jobs)
        launcher = sweep.launcher._target_.rpartition(".")[2]
        return Sweep(jobs, None if launcher == "BasicLauncher" else launcher)


def arguments_of(cell: Sequence[str], config_dir: str | None) -> tuple[str, ...]:
    """List the arguments of `bt run` that repeat one cell, without its launcher."""
    folder = ("--config-dir", str(config_dir)) if config_dir else ()
    return (*folder, *(word for word in cell if not word.lstrip("+~").startswith("hydra")))


def _parsed(parser: OverridesParser, overrides: Sequence[str]) -> list[Override]:
    """Parse the overrides, and never repeat in an error a value that may hold a key."""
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
    bases = {(job.spec.model.source, job.spec.base) for job in jobs if not job.spec.tuning}
    if len(bases) > len(dict(bases)):
        raise UserError(
            "A run has one baseline, so model.base cannot be swept. Run the other models with "
            "adaptation=intrinsic: `bt compare` correlates every run with every run."
        )


@contextmanager
def _loader(config_dir: str | None) -> Iterator[ConfigLoaderImpl]:
    """Make a loader of our own. Hydra's public `compose` fails in a caller's `@hydra.main`."""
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


class Composer:
    """This composes a sweep's cells from overrides that Hydra has already accepted as a whole.

    It reads each file once and leaves out the `hydra` node, which is most of Hydra's work.
    """

    def __init__(self, loader: ConfigLoaderImpl, overrides: Sequence[str]) -> None:
        _, searched = loader._parse_overrides_and_create_caching_repo("config", list(overrides))
        self._loader, self._files = loader, _Files(searched.delegate)

    def cell(self, overrides: Sequence[str]) -> DictConfig:
        parsed = OverridesParser.create().parse_overrides(list(overrides))
        own = [override for override in parsed if not override.is_hydra_override()]
        chosen = create_defaults_list(
            self._files, "config", own, prepend_hydra=False, skip_missing=False
        )
        config = self._loader._compose_config_from_defaults_list(chosen.defaults, self._files)
        OmegaConf.set_struct(config, True)
        self._loader._apply_overrides_to_config(chosen.config_overrides, config)
        return config


class _Files(CachingConfigRepository):
    def __init__(self, delegate: IConfigRepository) -> None:
        super().__init__(delegate)
        self._pickled = cache(self._read)

    def load_config(self, config_path: str) -> ConfigResult | None:
        """Return a copy, since merging takes nodes over. Unpickling is the quickest way."""
        found: ConfigResult | None = pickle.loads(self._pickled(config_path))
        return found

    def _read(self, config_path: str) -> bytes:
        found = self.delegate.load_config(config_path)
        if found and isinstance(found.config, DictConfig):
            found.defaults_list = [one for one in found.defaults_list or [] if not _is_hydras(one)]
            if "hydra" in found.config:
                with open_dict(found.config):
                    del found.config["hydra"]
        return pickle.dumps(found)


def _is_hydras(default: InputDefault) -> bool:
    return isinstance(default, GroupDefault) and str(default.group).lstrip("/").startswith("hydra/")


def hydra_main(argv: Sequence[str], task: Callable[[DictConfig], None]) -> None:
    """Hand the command line to Hydra itself, for its help and its launchers."""
    schemas.register()
    os.environ["HYDRA_FULL_ERROR"] = "1"  # Raise errors to us, rather than print and exit.
    original, sys.argv = sys.argv, ["bt run", *argv]
    try:
        hydra.main(str(CONF_DIR), "config", version_base="1.3")(task)()
    finally:
        sys.argv = original
