"""Fingerprints remembered under all that they are made from, so that a rerun renders few prompts.

A key holds more than a fingerprint depends on. A change to any of it costs one full rendering,
and never a run.
"""

import hashlib
import sys
from dataclasses import replace
from pathlib import Path

from bt.pipeline.cells import Cell
from bt.pipeline.identity import digest
from bt.registry import task_of
from bt.store import workspace

_PACKAGE = Path(__file__).parents[1]
_MAKES_PROMPTS = ("*.py", "tasks/**/*.py", "pipeline/*.py", "backends/**/*.py")
# Read at import: a file that is edited later is not the code that this process runs.
_CODE = [
    hashlib.sha256(path.read_bytes()).hexdigest()
    for pattern in _MAKES_PROMPTS
    for path in sorted(_PACKAGE.glob(pattern))
]


def key_of(cell: Cell) -> str | None:
    """Hash all that makes a cell's prompts, or give None if a user's own code has a part."""
    spec, backend, data = cell.spec, cell.backend, cell.spec.dataset
    makers = type(backend).__module__, type(task_of(data.design)).__module__
    if backend.rendering is None or not all(m.startswith("bt.") for m in makers):
        return None
    # Render the first and last item, to detect patched code.
    ends = replace(spec, dataset=replace(data, items=(data.items[0], data.items[-1])))
    settings = repr((data, spec.intrinsic_template, spec.prompting))
    return digest(
        [_CODE, sys.version, backend.rendering, settings, Cell(ends, backend).fingerprint]
    )


def recall(key: str) -> str | None:
    return next((note.suffix[1:] for note in _folder().glob(f"{key}.*")), None)


def remember(key: str, fingerprint: str) -> None:
    """Keep the fingerprint in an empty file's name, which is there whole or not at all."""
    _folder().mkdir(parents=True, exist_ok=True)
    (_folder() / f"{key}.{fingerprint}").touch()


def _folder() -> Path:
    return workspace.ROOT / "recipes"
