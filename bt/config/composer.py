"""The configurations of a sweep's cells, as Hydra composes them, less its own `hydra` node.

That node is the same in every cell and most of the work, and each file is read only once.
"""

import pickle
from collections.abc import Sequence
from functools import cache

from hydra._internal.config_loader_impl import ConfigLoaderImpl
from hydra._internal.config_repository import CachingConfigRepository, IConfigRepository
from hydra._internal.defaults_list import create_defaults_list
from hydra.core.default_element import GroupDefault, InputDefault
from hydra.core.override_parser.overrides_parser import OverridesParser
from hydra.plugins.config_source import ConfigResult
from omegaconf import DictConfig, OmegaConf, open_dict


class Composer:
    """For overrides that Hydra has already accepted as a whole."""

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
        """A copy each time, since merging takes nodes over. Unpickling is the quickest way."""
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
