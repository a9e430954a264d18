"""`preview=true` shows the exact prompts and the work that is left, and loads no weights."""

import logging
import os
from collections import defaultdict
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import replace
from datetime import timedelta
from pathlib import Path
from typing import TYPE_CHECKING, NamedTuple

from bt.backends.base import CHARACTERS_PER_TOKEN, Backend, open_backend
from bt.errors import UserError
from bt.pipeline.cache import known_answers
from bt.pipeline.cells import Cell, Cells
from bt.pipeline.command import find_command
from bt.pipeline.identity import weights_digest
from bt.pipeline.training import Trainings, with_companions
from bt.pipeline.trials import first_turn, outline, rendered, text_of, turns
from bt.schema import Answer, GenerateRequest, Refusal, Reply, Request, ScoreRequest
from bt.spec import Job, LocalModel, RunSpec, ServerModel, Source, run_name
from bt.store import workspace

if TYPE_CHECKING:
    from bt.store.tracking import Store, StoredRun

log = logging.getLogger(__name__)
Lookup = Callable[[Sequence[bytes]], Mapping[bytes, Answer]]
"""This looks up the answers that earlier work holds, by their keys."""
# Other revisions of a model run at the same pace.
_SAME_PACE = ("model_id", "url", "dtype", "quantization", "extra_body")
_SHOWN = 2


def requests_by_turn(cell: Cell, known: Lookup) -> list[dict[bytes, Request]]:
    """Map each turn's distinct requests by key. An unknown first reply gets a placeholder."""
    prompting, backend = cell.spec.prompting, cell.backend
    keys = cell.keys_of(cell.outlines)
    if not (prompting and prompting.follow_up):
        return [dict(zip(keys, cell.outlines, strict=True))]
    openings = rendered((first_turn(trial, prompting) for trial in cell.trials), backend)
    opening_keys = cell.keys_of(openings)
    replies, seconds = known(opening_keys), {}
    for trial, first, key, request in zip(
        cell.trials, opening_keys, keys, cell.outlines, strict=True
    ):
        reply = replies.get(first)
        if not isinstance(reply, Reply):
            seconds[first + key] = request
        elif not isinstance(reply, Refusal):
            followed = rendered([outline(trial, prompting, reply.text)], backend)
            seconds |= zip(cell.keys_of(followed), followed, strict=True)
    return [dict(zip(opening_keys, openings, strict=True)), seconds]


class History:
    """This reads the stored runs and cached answers that a preview counts, and changes none."""

    def __init__(self, jobs: Sequence[Job]) -> None:
        self.command = find_command(jobs)
        self.store: Store | None = None
        self.runs: list[StoredRun] = []
        self._digests: dict[Source, str | None] = {}
        # MLflow takes seconds to import.
        if os.getenv("MLFLOW_TRACKING_URI") or Path("mlflow.db").exists():
            from bt.store import tracking

            try:
                store = tracking.Store(create=False)
                self.store, self.runs = store, store.evaluations()
            except UserError as error:
                log.warning("Stored runs are not taken into account. %s", error)

    def is_stored(self, cell: Cell) -> bool:
        if _awaits_training(cell):
            return False
        runs = {run.fingerprint: run for run in self._same_weights(cell)}
        return bool(runs) and self.command.fingerprint(cell, runs.get) in runs

    def answers(self, cell: Cell) -> Lookup:
        if _awaits_training(cell) or not self._weights(cell):
            return lambda _: {}
        store, runs, kept = self.store, self._same_weights(cell), self.command.cache(cell)
        erased, earlier = set[bytes](), known_answers(cell, kept, store, runs)
        if store:
            for deleted in kept.noted_runs(store.name) - {run.fingerprint for run in runs}:
                erased.update(kept.keys_of(store.name, deleted))

        def known(keys: Sequence[bytes]) -> Mapping[bytes, Answer]:
            found = earlier([key for key in keys if key not in erased])
            return {key: one.answer for key, one in found.items()}

        return known

    def same_model_and_device(self, cell: Cell) -> list["StoredRun"]:
        if not self._weights(cell):
            return []
        params = cell.spec.params | dict(cell.backend.identity)
        device = cell.backend.take_details()["device"]
        return [
            run
            for run in self.runs
            if run.tags.get("bt.device") == device
            and all(run.params.get(key) == params.get(key) for key in _SAME_PACE)
        ]

    def _same_weights(self, cell: Cell) -> list["StoredRun"]:
        return [run for run in self.runs if run.tags["bt.weights"] == self._weights(cell)]

    def _weights(self, cell: Cell) -> str | None:
        """Hash the weights only if there is earlier work, since it reads them or calls a server."""
        if not self.runs and not workspace.CACHE.exists() and not self.command.folder.exists():
            return None
        if (source := cell.spec.model.source) not in self._digests:
            try:
                self._digests[source] = weights_digest(cell.backend)
            except UserError as error:
                log.warning("Earlier work of %s is not taken into account. %s", source.id, error)
                self._digests[source] = None
        return self._digests[source]


def _awaits_training(cell: Cell) -> bool:
    """Such a cell has its base's backend, which renders the same prompts but has other weights."""
    return cell.spec.tuning is not None and cell.spec.tuning.output is None


class Forecast(NamedTuple):
    seconds: float
    lacks_replies: bool
    """This is true if the work writes replies, and the timed runs wrote none."""


def forecast(
    spec: RunSpec, prompts: int, prompt_tokens: int, runs: Sequence["StoredRun"]
) -> Forecast | None:
    """Estimate the time from the most similar of `runs`, which share the model and device."""
    timed = [run for run in runs if _total("prompt_tokens", [run])]
    if not timed:
        return None
    wanted = _kind_of_work(spec.params)

    def likeness(run: "StoredRun") -> list[bool]:
        return [a == b for a, b in zip(wanted, _kind_of_work(run.params), strict=True)]

    best = max(map(likeness, timed))
    alike = [run for run in timed if likeness(run) == best]
    share = prompts / _total("prompts", alike)
    samples = bool(spec.prompting and spec.prompting.samples)
    # A server's time goes by its requests, which it answers side by side.
    if isinstance(spec.model.source, LocalModel):
        replies = _total("reply_tokens", alike)
        tokens = prompt_tokens + (share * replies if samples else 0)
        share = tokens / (_total("prompt_tokens", alike) + replies)
    return Forecast(share * _total("seconds", alike), samples and not best[0])


def _kind_of_work(params: Mapping[str, str]) -> tuple[object, ...]:
    """List the settings that decide a run's speed, the most important first."""
    reasons = params.get("reasoning") == "True" or params.get("opening", "none") != "none"
    return "max_tokens" in params, reasons, params["readout"], params["n_shot"]


def _total(name: str, runs: Sequence["StoredRun"]) -> float:
    return sum(float(run.tags.get(f"cost/{name}", 0)) for run in runs)


class _Work(NamedTuple):
    cell: Cell
    prompts: int = 0
    prompt_tokens: int = 0
    most_reply_tokens: int = 0
    time: Forecast | None = None


def preview(jobs: Sequence[Job], history: History) -> Iterator[str]:
    cells, total, stored = Cells(_open_without_retries), 0, 0
    trainings = Trainings(_open_without_retries)
    yield from trainings.preview(jobs)
    for job in map(trainings.if_trained, with_companions(jobs)):
        for spec in filter(None, (job.spec.baseline if job.ensure_baseline else None, job.spec)):
            cells.of(spec)
    planned: dict[object, set[bytes]] = defaultdict(set)
    works = []
    for cell in cells.known:
        yield from _examples(cell)
        prompts = len(cell.trials) * turns(cell.spec.prompting)
        size = f"{len(cell.spec.dataset.items):,} items, {prompts:,} prompts"
        total += prompts
        if placebos := sum(trial.item.placebo for trial in cell.trials):
            size += f", of which {placebos * turns(cell.spec.prompting):,} are placebos"
        if history.is_stored(cell):
            stored += 1
            yield f"{size}. Stored already.\n"
        else:
            weights = cell.spec.model.source, cell.spec.tuning
            works.append(_work(cell, history, planned[weights]))
            time = f", about {_clock(known.seconds)}" if (known := works[-1].time) else ""
            yield f"{size}. To compute: {_amount(works[-1:])}{time}.\n"
        cell.shed()
    yield f"In all: {len(cells.known)} runs and {total:,} prompts. Runs stored already: {stored}."
    yield f"Still to compute: {_amount(works)}."
    if works := [work for work in works if work.prompts]:
        yield from _left_out(works)
        yield _time(works)


def _open_without_retries(source: Source) -> Backend:
    """Open a backend for a preview, which must not wait for a server that is not running yet."""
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


def _work(cell: Cell, history: History, planned: set[bytes]) -> _Work:
    """Count the cell's open requests, and add them to `planned` so that no later cell does."""
    known = history.answers(cell)
    prompts = tokens = replies = 0
    for turn in requests_by_turn(cell, known):
        new = turn.keys() - planned - known(list(turn)).keys()
        requests = [request for key, request in turn.items() if key in new]
        planned |= new
        prompts += len(requests)
        if counted := cell.backend.prompt_tokens(requests):
            tokens += counted
            replies += sum(one.max_tokens for one in requests if isinstance(one, GenerateRequest))
    earlier = history.same_model_and_device(cell) if prompts else ()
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
