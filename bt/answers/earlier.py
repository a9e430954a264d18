"""Answers from before the cache: in runs of format 1, and in their unfinished journals."""

import re
from collections.abc import Iterator, Mapping, Sequence
from typing import TYPE_CHECKING

from bt.answers.cache import Kept
from bt.answers.journal import Journal
from bt.plan.cells import Cell
from bt.plan.identity import request_key
from bt.plan.rendering import rendered, text_of
from bt.plan.trials import FIRST_REPLY, first_turn, outline
from bt.schema import GenerateRequest, Reply, Request, Response
from bt.spec import LocalModel

if TYPE_CHECKING:
    from bt.store.tracking import Store, StoredRun

# Where these params are equal, an equal prompt was an equal request.
_SAME = (
    "readout", "adaptation", "pre_prompt", "shots", "n_shot", "temperature", "top_p", "max_tokens",
    "max_reasoning_tokens",
)  # fmt: skip
_SENTENCE_END = re.compile(r"\n|(?<!\b[A-C])[.!?]\s")


def inherited(cell: Cell, store: "Store", runs: Sequence["StoredRun"]) -> dict[bytes, Kept]:
    """What the cell's journal and `runs`, which have its weights, hold of its answers."""
    found = dict(_matching(cell, *Journal(cell.fingerprint).read()))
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
        if text_of(request) == old.prompt and not _stopped_too_soon(cell, request, old):
            answer = list(old.logprobs) if old.logprobs else Reply(old.reply or "", old.truncated)
            yield request_key(request), Kept(answer, details)


def _stopped_too_soon(cell: Cell, request: Request, old: Response) -> bool:
    """Format 1 stopped a local reply just past its first answer, where today's rule may read on."""
    if not isinstance(request, GenerateRequest) or not request.is_settled or old.truncated:
        return False
    reply, is_local = old.reply or "", isinstance(cell.spec.model.source, LocalModel)
    return is_local and bool(_SENTENCE_END.search(reply)) and not request.is_settled(reply)
