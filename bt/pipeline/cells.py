"""A cell is one distinct run of a sweep. Its prompts and fingerprint are computed once."""

from collections.abc import Callable, Iterable
from dataclasses import dataclass, field
from functools import cached_property

from bt.backends.base import Backend
from bt.pipeline.identity import fingerprint, request_keys
from bt.pipeline.trials import Trial, outline, plan, rendered, text_of
from bt.schema import Request
from bt.spec import RunSpec, Source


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
