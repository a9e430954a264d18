"""`preview=true`: the exact prompts and the work that is left, with no weights loaded."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import replace
from datetime import timedelta
from typing import TYPE_CHECKING, NamedTuple, Protocol

from bt.backends.factory import open_backend
from bt.plan.cells import Cell, Cells
from bt.plan.cost import Forecast, forecast
from bt.plan.remaining import Lookup, requests_by_turn
from bt.plan.rendering import text_of
from bt.plan.trials import turns
from bt.schema import CHARACTERS_PER_TOKEN, Backend, GenerateRequest, Metered, ScoreRequest
from bt.spec import Job, ServerModel, Source, run_name

if TYPE_CHECKING:
    from bt.store.tracking import StoredRun

_SHOWN = 2


class Past(Protocol):
    """What earlier commands have left."""

    def is_stored(self, cell: Cell) -> bool: ...

    def answers(self, cell: Cell) -> Lookup: ...

    def same_model_and_device(self, cell: Cell) -> Sequence["StoredRun"]: ...


class _Work(NamedTuple):
    cell: Cell
    prompts: int = 0
    prompt_tokens: int = 0
    most_reply_tokens: int = 0
    time: Forecast | None = None


def preview(jobs: Sequence[Job], past: Past | None = None) -> Iterator[str]:
    cells, total, stored = Cells(_open_impatiently), 0, 0
    for job in jobs:
        for spec in filter(None, (job.spec.baseline if job.ensure_baseline else None, job.spec)):
            cells.of(spec)
    planned: dict[Source, set[bytes]] = defaultdict(set)
    works = []
    for cell in cells.known:
        yield from _examples(cell)
        prompts = len(cell.trials) * turns(cell.spec.prompting)
        size = f"{len(cell.spec.dataset.items):,} items, {prompts:,} prompts"
        total += prompts
        if placebos := sum(trial.item.placebo for trial in cell.trials):
            size += f", of which {placebos * turns(cell.spec.prompting):,} are placebos"
        if past and past.is_stored(cell):
            stored += 1
            yield f"{size}. Stored already.\n"
        else:
            works.append(_work(cell, past, planned[cell.spec.model.source]))
            time = f", about {_clock(known.seconds)}" if (known := works[-1].time) else ""
            yield f"{size}. To compute: {_amount(works[-1:])}{time}.\n"
        cell.shed()
    yield f"In all: {len(cells.known)} runs and {total:,} prompts. Runs stored already: {stored}."
    yield f"Still to compute: {_amount(works)}."
    if works := [work for work in works if work.prompts]:
        yield from _left_out(works)
        yield _time(works)


def _open_impatiently(source: Source) -> Backend:
    """A server is asked only for its name, and need not be running yet."""
    if isinstance(source, ServerModel):
        source = replace(source, retries=0, timeout=min(source.timeout, 10))
    return open_backend(source)


def _examples(cell: Cell) -> Iterator[str]:
    requests = cell.outlines
    yield f"===== {run_name(cell.spec.params)} ====="
    for request in requests[:: max(1, len(requests) // _SHOWN)][:_SHOWN]:
        yield text_of(request)
        if isinstance(request, ScoreRequest):
            yield f"  -> scores {', '.join(map(repr, request.continuations))}\n"
        else:
            yield f"  -> samples up to {request.max_tokens} tokens\n"


def _work(cell: Cell, past: Past | None, planned: set[bytes]) -> _Work:
    """Adds the cell's requests to `planned`, so that no later cell counts them again."""
    known: Lookup = past.answers(cell) if past else lambda _: {}
    prompts = tokens = replies = 0
    for turn in requests_by_turn(cell, known):
        new = turn.keys() - planned - known(list(turn)).keys()
        requests = [request for key, request in turn.items() if key in new]
        planned |= new
        prompts += len(requests)
        if isinstance(cell.backend, Metered):
            tokens += cell.backend.prompt_tokens(requests)
            replies += sum(one.max_tokens for one in requests if isinstance(one, GenerateRequest))
    earlier = past.same_model_and_device(cell) if past and prompts else ()
    return _Work(cell, prompts, tokens, replies, forecast(cell.spec, prompts, tokens, earlier))


def _amount(works: Sequence[_Work]) -> str:
    if not (prompts := sum(work.prompts for work in works)):
        return "nothing"
    amount = f"{prompts:,} prompts"
    if tokens := sum(work.prompt_tokens for work in works):
        amount += f", {tokens:,} prompt tokens"
    if replies := sum(work.most_reply_tokens for work in works):
        amount += f", at most {replies:,} tokens of replies"
    return amount


def _left_out(works: Sequence[_Work]) -> Iterator[str]:
    specs = [work.cell.spec for work in works]
    if any(isinstance(spec.model.source, ServerModel) for spec in specs):
        yield f"  A server's tokens are estimated, at {CHARACTERS_PER_TOKEN} characters each."
    if any(spec.prompting and spec.prompting.follow_up for spec in specs):
        yield "  A second turn also reads the first reply, whose length is not known yet."
    if any(spec.prompting and spec.prompting.readout == "generate" for spec in specs):
        yield "  Each reply that cannot be read costs one more prompt."


def _time(works: Sequence[_Work]) -> str:
    times = [work.time for work in works if work.time]
    untimed = dict.fromkeys(work.cell.spec.model.label for work in works if not work.time)
    lacking = (
        f"no estimate yet for {', '.join(untimed)}. One finished run on this device gives it, "
        "such as one with limit=20."
    )
    if not times:
        return f"Time: {lacking}"
    clock = _clock(sum(time.seconds for time in times))
    line = (
        f"Time: about {clock} of inference at the pace of earlier runs, plus loading and analysis."
    )
    if any(time.lacks_replies for time in times):
        line += " Writing the replies comes on top, since those runs wrote none."
    return f"{line} There is {lacking}" if untimed else line


def _clock(seconds: float) -> str:
    return str(timedelta(seconds=round(seconds)))
