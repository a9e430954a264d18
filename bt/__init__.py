"""Measure whether a language model's bias survives prompting. `bt.api` is the Python interface."""

import sys

from bt.moved import OldPaths

sys.meta_path.insert(0, OldPaths())
