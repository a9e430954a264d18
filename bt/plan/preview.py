"""`preview=true`: the exact prompts and the amount of work, with no weights loaded."""

from collections.abc import Iterator, Sequence

from bt.backends.factory import open_backend
from bt.backends.prefix_tree import PrefixTree
from bt.plan.trials import Trial, first_reply_tokens, outline, plan, turns
from bt.schema import Backend, ScoreRequest
from bt.spec import Job, LocalModel, RunSpec, run_name

_SHOWN = 2


def preview(jobs: Sequence[Job]) -> Iterator[str]:
    specs: list[RunSpec] = []
    for job in jobs:
        for spec in (job.spec.baseline if job.ensure_baseline else None, job.spec):
            if spec and spec not in specs:
                specs.append(spec)
    backends = {source: open_backend(source) for source in {spec.model.source for spec in specs}}
    total = 0
    for spec in specs:
        trials = plan(spec)
        total += len(trials) * turns(spec.prompting)
        yield from _describe(spec, trials, backends[spec.model.source])
    yield f"In all: {len(specs)} runs and {total:,} prompts, less any that are already stored."


def _describe(spec: RunSpec, trials: list[Trial], backend: Backend) -> Iterator[str]:
    yield f"===== {run_name(spec.params)} ====="
    requests = [outline(trial, spec.prompting) for trial in trials]
    for request in requests[:: max(1, len(requests) // _SHOWN)][:_SHOWN]:
        yield backend.render(request.prompt)
        if isinstance(request, ScoreRequest):
            yield f"  -> scores {', '.join(map(repr, request.continuations))}\n"
        else:
            yield f"  -> samples up to {request.max_tokens} tokens\n"
    work = f"{len(spec.dataset.items):,} items, {len(trials) * turns(spec.prompting):,} prompts"
    if isinstance(spec.model.source, LocalModel):
        from bt.backends.local.backend import LocalBackend

        assert isinstance(backend, LocalBackend)
        prompts = backend.codec.encode([trial.prompt for trial in trials])
        shared = len(PrefixTree(prompts, [0] * len(prompts)).tokens)
        work += f", {sum(map(len, prompts)):,} prompt tokens ({shared:,} once prefixes are shared)"
    if most := first_reply_tokens(spec.prompting):
        work += f", first replies of up to {most} tokens"
    yield f"{work}\n"
