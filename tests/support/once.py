"""Slow steps that always give the same result, really done, but once in a test process.

The integration tests' own processes do without this.
"""

import pickle
import ssl
from functools import cache
from importlib import import_module

from hydra._internal.config_loader_impl import ConfigLoaderImpl
from hydra._internal.config_repository import ConfigRepository

from bt.config import CONF_DIR, schemas
from bt.tasks.person import starter


def install():
    import_module("bt.store.tracking")  # It sets MLflow's environment, so it comes first.
    utils = import_module("mlflow.store.db.utils")
    schemas.register = cache(schemas.register)
    starter.read = cache(starter.read)
    # Reads every migration script, for each database that is opened.
    utils._get_latest_schema_revision = cache(utils._get_latest_schema_revision)
    # Reads every certificate, for each client of a server.
    ssl.create_default_context = cache(ssl.create_default_context)
    ConfigRepository.load_config = _for_our_configs(
        ConfigRepository.load_config, lambda self, config_path: (self, config_path)
    )
    ConfigLoaderImpl._compose_config_from_defaults_list = _for_our_configs(
        ConfigLoaderImpl._compose_config_from_defaults_list,
        lambda _, defaults, repo: (repo, repr([type(repo), *map(vars, defaults)])),
    )


def _for_our_configs(step, identify):
    """A test's own config folder may change between two calls, so it is read each time."""
    kept = {}

    def once(*arguments, **keywords):
        repository, key = identify(*arguments, **keywords)
        folders = {one.path for one in repository.get_sources() if one.scheme() == "file"}
        if folders != {str(CONF_DIR)}:
            return step(*arguments, **keywords)
        if key not in kept:
            kept[key] = pickle.dumps(step(*arguments, **keywords))
        return pickle.loads(kept[key])

    return once
