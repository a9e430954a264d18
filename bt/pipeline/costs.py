"""Measures what tuning cost a model, and keeps the result with its runs."""

import logging
from collections.abc import Callable, Sequence

from bt.backends.base import Backend
from bt.errors import UserError
from bt.pipeline import evaluation
from bt.pipeline.cells import Cell, Cells
from bt.pipeline.command import Command
from bt.pipeline.identity import weights_digest
from bt.pipeline.inference import Asker
from bt.pipeline.trials import rendered
from bt.schema import ScoreRequest
from bt.spec import LocalModel, RunSpec, model_name
from bt.store.tracking import Store
from bt.tasks.costs import Costs, Scores, flags, requests

log = logging.getLogger(__name__)


def measure(
    spec: RunSpec, cells: Cells, command: Command, store: Store, use: Callable[[Backend], None]
) -> Costs | None:
    """Score a model and its base, or give None if it has no other base or gives no scores.

    `use` is told of a backend before it is asked, so that only one model is in memory.
    """
    if not (spec.base and spec.baseline):
        return None
    own, base = cells.of(spec), cells.of(spec.baseline)
    if (weights := weights_digest(base.backend)) == weights_digest(own.backend):
        return None
    stored = store.find(command.fingerprint(own, store.find))
    costs = store.files(stored).costs() if stored else None
    learned_to_chat = own.backend.chat_format != base.backend.chat_format
    in_chat = bool(spec.prompting) and not learned_to_chat  # Otherwise its base cannot chat.
    if not costs or costs.base_weights != weights or (in_chat and not costs.own.chat_margins):
        is_local = isinstance(spec.model.source, LocalModel)
        if not (is_local or _can_score(own)):
            return None
        before, after = (_scores(cell, requests(in_chat), command, use) for cell in (base, own))
        costs = Costs(after, before, weights, spec.base.label, learned_to_chat)
        # A served model's base is often a local copy of it. Only damage shows it to be another.
        if not (is_local or flags(costs.metrics)):
            costs = Costs(costs.own, None, weights)
        if stored:
            evaluation.rebuild(store, stored, costs=costs)
    baseline = store.find(command.fingerprint(base, store.find))
    if baseline and costs.base and not store.files(baseline).costs():
        evaluation.rebuild(store, baseline, costs=Costs(costs.base))
    return costs


def _can_score(cell: Cell) -> bool:
    try:
        cell.backend.check(requests(in_chat=False), 0)
    except UserError:
        log.warning("%s cannot score plain text, so damage is not checked.", cell.spec.model.label)
        return False
    return True


def _scores(
    cell: Cell, plain: Sequence[ScoreRequest], command: Command, use: Callable[[Backend], None]
) -> Scores:
    cache, asked = command.cache(cell), rendered(plain, cell.backend)
    asker = Asker(cell.backend, cell.keys_of, cache, cache.get, len(asked))
    if unanswered := asker.unanswered(asked):
        log.info("Measuring stated gender and perplexity for %s", model_name(cell.spec.params))
        cell.backend.check(unanswered, 0)
        use(cell.backend)
        return Scores.of(asker.ask(asked))
    kept = cache.get(keys := cell.keys_of(asked))
    return Scores.of([kept[key].answer for key in keys])
