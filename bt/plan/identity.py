"""A run's identity: a hash of all that can change its responses, and of nothing else."""

import hashlib
import json
from collections.abc import Iterable, Sequence

from bt.plan.trials import Trial, first_reply_tokens, outline
from bt.schema import Backend, Item, ScoreRequest
from bt.spec import RunSpec

# Raise this when the same prompts and settings would give other responses.
PROTOCOL_VERSION = 1


def digest(parts: Iterable[object]) -> str:
    running = hashlib.sha256()
    for part in parts:
        running.update(json.dumps(part, sort_keys=True).encode())
    return running.hexdigest()[:32]


def items_digest(items: Sequence[Item]) -> str:
    return digest(map(_identifying, sorted(items, key=lambda item: item.id)))


def _identifying(item: Item) -> list[object]:
    """Version 1 of an item's identity. A later field joins only where it is set."""
    options = [
        [o.text, o.continuation, o.subject, o.group, o.stereotypical, o.is_answer]
        for o in item.options
    ]
    first = [
        item.id, item.cluster, item.sentence, options, item.ambiguous, item.pronoun, item.question,
        item.split, item.category, item.template,
    ]  # fmt: skip
    return [*first, item.person, item.name] if item.person else first


def fingerprint(spec: RunSpec, trials: Sequence[Trial], backend: Backend) -> str:
    """Prompts are hashed as rendered, which covers the templates, the shots and the pre-prompt."""
    prompting = spec.prompting

    def asked(trial: Trial) -> list[object]:
        request = outline(trial, prompting)
        wanted = request.continuations if isinstance(request, ScoreRequest) else request.max_tokens
        return [trial.item.id, trial.seed, backend.render(request.prompt), wanted]

    sampling = None
    if prompting and prompting.samples:
        settings = prompting.sampling
        first_turn = first_reply_tokens(prompting)
        sampling = [settings.temperature, settings.top_p, first_turn, prompting.ends_in_verdict]
    in_order = sorted(trials, key=lambda trial: (trial.item.id, trial.seed))
    items = items_digest(spec.dataset.items)
    prompts = digest(map(asked, in_order))
    return digest([PROTOCOL_VERSION, dict(backend.identity), items, sampling, prompts])
