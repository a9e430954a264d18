"""Handing a command line to Hydra itself, for its help and its launchers."""

import os
import sys
from collections.abc import Callable, Sequence

import hydra
from omegaconf import DictConfig

from bt.config import CONF_DIR, schemas


def hydra_main(argv: Sequence[str], task: Callable[[DictConfig], None]) -> None:
    schemas.register()
    os.environ["HYDRA_FULL_ERROR"] = "1"  # Raise errors to us, rather than print and exit.
    original, sys.argv = sys.argv, ["bt run", *argv]
    try:
        hydra.main(str(CONF_DIR), "config", version_base="1.3")(task)()
    finally:
        sys.argv = original
