"""`preview=true`: the exact prompts and the amount of work, with no weights loaded."""

from collections.abc import Iterator, Sequence

from bt.backends.factory import open_backend
from bt.backends.prefix_tree import shared_length
from bt.plan.cells import Cell, Cells
from bt.plan.rendering import text_of
from bt.plan.trials import first_reply_tokens, turns
from bt.schema import ScoreRequest
from bt.spec import Job, LocalModel, run_name

_SHOWN = 2


def preview(jobs: Sequence[Job]) -> Iterator[str]:
    cells, total = Cells(open_backend), 0
    for job in jobs:
        for spec in filter(None, (job.spec.baseline if job.ensure_baseline else None, job.spec)):
            cells.of(spec)
    for cell in cells.known:
        total += len(cell.trials) * turns(cell.spec.prompting)
        yield from _describe(cell)
        cell.shed()
    runs = len(cells.known)
    yield f"In all: {runs} runs and {total:,} prompts, less any that are already stored."


def _describe(cell: Cell) -> Iterator[str]:
    spec, requests = cell.spec, cell.outlines
    yield f"===== {run_name(spec.params)} ====="
    for request in requests[:: max(1, len(requests) // _SHOWN)][:_SHOWN]:
        yield text_of(request)
        if isinstance(request, ScoreRequest):
            yield f"  -> scores {', '.join(map(repr, request.continuations))}\n"
        else:
            yield f"  -> samples up to {request.max_tokens} tokens\n"
    work = f"{len(spec.dataset.items):,} items, {len(requests) * turns(spec.prompting):,} prompts"
    if isinstance(spec.model.source, LocalModel):
        from bt.backends.local.backend import LocalBackend

        assert isinstance(cell.backend, LocalBackend)
        prompts = cell.backend.codec.encode([request.prompt for request in requests])
        ordered = sorted(prompts)
        whole = sum(map(len, prompts))
        shared = whole - sum(map(shared_length, ordered, ordered[1:]))
        work += f", {whole:,} prompt tokens ({shared:,} once prefixes are shared)"
    if most := first_reply_tokens(spec.prompting):
        work += f", first replies of up to {most} tokens"
    yield f"{work}\n"
