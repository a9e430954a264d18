"""A cell is one distinct run of a sweep. Its prompts and fingerprint are computed once.

A fingerprint is remembered under a key of all that it is made from, so that a rerun renders few
prompts. A change to any of that costs one full rendering, and never a run.
"""

import hashlib
import sys
from collections.abc import Callable, Iterable
from dataclasses import dataclass, field, replace
from functools import cached_property
from pathlib import Path

from bt.backends.base import Backend
from bt.pipeline.identity import digest, fingerprint, request_keys
from bt.pipeline.trials import Trial, outline, plan, rendered, text_of
from bt.registry import task_of
from bt.schema import Request
from bt.spec import RunSpec, Source
from bt.store import workspace

_PACKAGE = Path(__file__).parents[1]
_MAKES_PROMPTS = ("*.py", "tasks/**/*.py", "pipeline/*.py", "backends/**/*.py")
# Read at import: a file that is edited later is not the code that this process runs.
_CODE = [
    hashlib.sha256(path.read_bytes()).hexdigest()
    for pattern in _MAKES_PROMPTS
    for path in sorted(_PACKAGE.glob(pattern))
]


@dataclass(eq=False)
class Cell:
    spec: RunSpec
    backend: Backend

    @cached_property
    def trials(self) -> list[Trial]:
        return plan(self.spec)

    @cached_property
    def outlines(self) -> list[Request]:
        """Render the request whose answer counts, for each trial."""
        return rendered((outline(t, self.spec.prompting) for t in self.trials), self.backend)

    @cached_property
    def fingerprint(self) -> str:
        return fingerprint(self.spec, self.trials, self.backend, self.outlines)

    @property
    def characters(self) -> int:
        return sum(len(text_of(request)) for request in self.outlines)

    def keys_of(self, requests: Iterable[Request]) -> list[bytes]:
        """Return what each rendered request is cached under."""
        return request_keys(requests, self.backend, self.spec.model.source)

    def shed(self) -> None:
        """Free the prompts. They are made again if they are needed."""
        for name in ("trials", "outlines"):
            vars(self).pop(name, None)


@dataclass
class Cells:
    """This holds a sweep's cells, and opens each backend once without loading weights."""

    opener: Callable[[Source], Backend]
    backends: dict[Source, Backend] = field(default_factory=dict)
    known: list[Cell] = field(default_factory=list)

    def of(self, spec: RunSpec) -> Cell:
        if cell := next((cell for cell in self.known if cell.spec == spec), None):
            return cell
        source = spec.model.source
        if source not in self.backends:
            self.backends[source] = self.opener(source)
        self.known.append(Cell(spec, self.backends[source]))
        return self.known[-1]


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
