"""Getting a run's responses into its journal, from wherever it last stopped."""

import logging
from collections import defaultdict
from collections.abc import Iterator, Sequence

from bt.answers.journal import Journal
from bt.answers.progress import progress
from bt.plan.trials import Trial, respond, turns
from bt.schema import Backend
from bt.spec import Prompting

log = logging.getLogger(__name__)


def complete(
    journal: Journal,
    trials: Sequence[Trial],
    prompting: Prompting | None,
    backend: Backend,
    chunk_size: int,
) -> None:
    done = {response.item_id for response in journal.read()[0]}
    remaining = [trial for trial in trials if trial.item.id not in done]
    if done:
        log.info("Resuming: %d of %d responses are kept", len(trials) - len(remaining), len(trials))
    with progress(len(remaining) * turns(prompting)) as tick:
        for chunk in chunks(remaining, chunk_size):
            journal.append(respond(chunk, prompting, backend, tick), backend.take_details())


def chunks(trials: Sequence[Trial], size: int) -> Iterator[list[Trial]]:
    """All seeds of `size` clusters at a time, sorted by prompt so that a chunk shares the most."""
    clusters = defaultdict(list)
    for trial in trials:
        clusters[trial.item.cluster].append(trial)
    ordered = sorted(clusters.values(), key=lambda members: members[0].prompt)
    for start in range(0, len(ordered), size):
        yield [trial for members in ordered[start : start + size] for trial in members]
