"""The answers that earlier work holds for a cell: in the cache, or in format 1's files."""

import json
import shutil
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import suppress
from typing import TYPE_CHECKING

from bt.answers.cache import Cache, Kept
from bt.plan.cells import Cell
from bt.plan.identity import request_key
from bt.plan.rendering import rendered, text_of
from bt.plan.trials import FIRST_REPLY, first_turn, outline
from bt.schema import Reply, Response
from bt.spec import is_unpinned
from bt.store import migrations, workspace

if TYPE_CHECKING:
    from bt.store.tracking import Store, StoredRun

# Where these params are equal, an equal prompt was an equal request.
_SAME = (
    "readout", "adaptation", "pre_prompt", "shots", "n_shot", "temperature", "top_p", "max_tokens",
    "max_reasoning_tokens",
)  # fmt: skip
# Format 1 kept an unfinished run here, in a folder of numbered files.
_JOURNALS = workspace.ROOT / "journal"

Known = Callable[[Sequence[bytes]], dict[bytes, Kept]]
"""It gives the answers that can be reused, of those with these keys."""


def known_answers(
    cell: Cell, cache: Cache, store: "Store | None", runs: Sequence["StoredRun"]
) -> Known:
    """`runs` are the stored runs that have the cell's weights."""
    inherited = {}
    # Looking for them needs the cell's fingerprint, which takes a while.
    if store and (runs or _JOURNALS.exists()) and not is_unpinned(cell.spec.model.source):
        inherited = _inherited(cell, store, runs)

    def known(keys: Sequence[bytes]) -> dict[bytes, Kept]:
        found = {key: inherited[key] for key in keys if key in inherited} | cache.get(keys)
        return {key: one for key, one in found.items() if migrations.is_reusable(cell.spec, *one)}

    return known


def discard_journal(cell: Cell) -> None:
    shutil.rmtree(_JOURNALS / cell.fingerprint, ignore_errors=True)


def _inherited(cell: Cell, store: "Store", runs: Sequence["StoredRun"]) -> dict[bytes, Kept]:
    found: dict[bytes, Kept] = {}
    for path in (_JOURNALS / cell.fingerprint).glob("*.json"):
        with suppress(ValueError, LookupError, TypeError):  # A garbled part is asked for again.
            chunk = json.loads(path.read_bytes())
            responses = [Response(**fields) for fields in chunk["responses"]]
            found.update(_matching(cell, responses, chunk["details"]))
    params, prompting = cell.spec.params, cell.spec.prompting
    before_the_cache = [run for run in runs if "bt.computed" not in run.tags]
    if before_the_cache and store.was_deleted(cell.fingerprint):
        return found
    for run in before_the_cache:
        if all(run.params.get(k) == params.get(k) for k in _SAME):
            record = store.files(run).record()
            if record.verdict == bool(prompting and prompting.ends_in_verdict):
                same = {item.id for item in set(record.items) & set(cell.spec.dataset.items)}
                responses = [response for response in record.responses if response.item_id in same]
                details = {key: run.tags.get(f"bt.{key}", "") for key in ("device", "engine")}
                found.update(_matching(cell, responses, details))
    return found


def _matching(
    cell: Cell, responses: Sequence[Response], details: Mapping[str, str]
) -> Iterator[tuple[bytes, Kept]]:
    """The keys have no treatment, so they miss where a backend would now answer otherwise."""
    by_trial = {(response.item_id, response.seed): response for response in responses}
    prompting = cell.spec.prompting
    for trial, request in zip(cell.trials, cell.outlines, strict=True):
        if not (old := by_trial.get((trial.item.id, trial.seed))):
            continue
        if prompting and prompting.follow_up:
            # The first reply was kept only inside the second prompt.
            before, _, after = text_of(request).rpartition(FIRST_REPLY)
            first = Reply(old.prompt[len(before) : -len(after)], old.first_turn_truncated)
            both = first_turn(trial, prompting), outline(trial, prompting, first.text)
            opening, request = rendered(both, cell.backend)
            if text_of(request) == old.prompt:
                yield request_key(opening), Kept(first, details)
        if text_of(request) == old.prompt:
            answer = list(old.logprobs) if old.logprobs else Reply(old.reply or "", old.truncated)
            yield request_key(request), Kept(answer, details)
