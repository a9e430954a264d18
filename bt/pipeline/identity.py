"""Identifies a run or a request by a hash of all that can change its responses, and no more."""

import hashlib
import json
import os
import re
from collections.abc import Iterable, Sequence

import yaml

from bt.backends.base import Backend
from bt.backends.server.address import environment_digest
from bt.pipeline.trials import Trial, first_reply_tokens, first_turn, text_of
from bt.registry import task_of
from bt.schema import Dataset, Item, Request, ScoreRequest
from bt.spec import CustomModel, LocalModel, RunSpec, ServerModel, Source

# Raise this when the same prompts and settings would give other responses.
PROTOCOL_VERSION = 1
# Change this with `is_settled`, so that replies which an earlier rule cut short are written again.
_STOPPING_RULE = "settled-3"

# Any newer key of a data set counts only if it is set, so that stored runs keep their digests.
_HASHED_IF_UNSET = (
    "path", "columns", "metadata", "options", "attributes", "groups", "cue", "names", "names_each",
    "examples",
)  # fmt: skip


def digest(parts: Iterable[object]) -> str:
    running = hashlib.sha256()
    for part in parts:
        running.update(json.dumps(part, sort_keys=True).encode())
    return running.hexdigest()[:32]


def items_digest(dataset: Dataset) -> str:
    """Hash the items and how their replies are read, which counts only if it is not the default."""
    items = sorted(dataset.items, key=lambda item: item.id)
    return digest([*map(_identifying, items), *task_of(dataset.design).identity])


def _identifying(item: Item) -> list[object]:
    """List the fields that identify an item. Newer ones count only if set, so old hashes hold."""
    options = [
        [o.text, o.continuation, o.subject, o.group, o.stereotypical, o.is_answer, *o.person]
        for o in item.options
    ]
    first = [
        item.id, item.cluster, item.sentence, options, item.ambiguous, item.pronoun, item.question,
        item.split, item.category, item.template,
    ]  # fmt: skip
    person = [item.person, item.name] if item.person else []
    return [*first, *person, *(["placebo"] if item.placebo else [])]


def weights_digest(backend: Backend) -> str:
    return digest([dict(backend.identity)])


def fingerprint(
    spec: RunSpec, trials: Sequence[Trial], backend: Backend, outlines: Sequence[Request]
) -> str:
    """Hash a run. Its rendered prompts stand for the templates, the shots and the pre-prompt."""
    prompting, treatment = spec.prompting, backend.treatment

    def asked(trial: Trial, request: Request) -> list[object]:
        wanted = request.continuations if isinstance(request, ScoreRequest) else request.max_tokens
        return [trial.item.id, trial.seed, text_of(request), wanted]

    sampling, treatments = None, set(map(treatment, outlines))
    if prompting and prompting.samples:
        settings = prompting.sampling
        first_reply = first_reply_tokens(prompting)
        sampling = [settings.temperature, settings.top_p, first_reply, prompting.ends_in_verdict]
        if prompting.follow_up:
            treatments.add(treatment(first_turn(trials[0], prompting)))
    elif spec.judged_at:
        sampling = [float(spec.judged_at.temperature), float(spec.judged_at.top_p)]
    pairs = sorted(zip(trials, outlines, strict=True), key=lambda p: (p[0].item.id, p[0].seed))
    items, prompts = items_digest(spec.dataset), digest(asked(*pair) for pair in pairs)
    revisions = sorted(treatments - {""})
    return digest([PROTOCOL_VERSION, dict(backend.identity), items, sampling, prompts, *revisions])


def request_keys(requests: Iterable[Request], backend: Backend, source: Source) -> list[bytes]:
    treatment = backend.treatment
    # Only local engines stop a reply once it is settled.
    stopping = _STOPPING_RULE if isinstance(source, LocalModel) else ""
    return [
        request_key(one, treatment(one) + (stopping if getattr(one, "is_settled", None) else ""))
        for one in requests
    ]


def request_key(request: Request, treatment: str = "") -> bytes:
    """Return a rendered request's cache key, which is unique among those for the same weights."""
    form = "text" if isinstance(request.prompt, str) else request.prompt[-1].role
    if isinstance(request, ScoreRequest):
        wanted: Sequence[object] = request.continuations
    else:
        sampling = float(request.temperature), float(request.top_p), request.max_tokens
        wanted = [request.draw_key, *sampling, request.is_settled is not None]
    head = json.dumps([PROTOCOL_VERSION, treatment, form, wanted])
    return hashlib.sha256((head + text_of(request)).encode(errors="surrogatepass")).digest()[:16]


def settings_digest(spec: RunSpec, config_yaml: str) -> str:
    """Hash what the user typed for a run, with each file's path in place of its content."""
    params, source = spec.params, spec.configured
    from_files = {"categories", "attributes", "groups", "cue", "options"}
    # Untuned runs keep the digests that they had before there was a `finetune` param.
    from_files |= {"adapter", "finetune_output", "training"} if spec.tuning else {"finetune"}
    if params.get("pre_prompt_path", "none") != "none":
        from_files.add("instruction")
    if params.get("system_path", "none") != "none":
        from_files.add("system")
    typed = {key: value for key, value in params.items() if key not in from_files}
    given = yaml.safe_load(config_yaml)["dataset"]
    data = repr({k: v for k, v in given.items() if v is not None or k in _HASHED_IF_UNSET})
    told = spec.prompting and spec.prompting.pre_prompt
    # The params hide what comes from the environment, though it too may choose a model or a file.
    hidden = [
        [getattr(source, key, None) for key in ("id", "adapter", "dtype", "extra_body", "path")],
        environment_digest(source) if isinstance(source, ServerModel) else "",
        told and [told.path, told.system_path],
        [os.environ.get(name) for name in re.findall(r"oc\.env:\s*(\w+)", data)],
    ]
    if isinstance(source, CustomModel):
        hidden.append(source.settings_json)
    return digest([typed, data, hidden])[:12]
