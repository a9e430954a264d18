"""In what two runs' settings differ, and which runs are therefore each other's counterparts."""

import re
from collections.abc import Mapping, Sequence
from itertools import combinations

from bt.spec import MATCHED_SHOTS, is_prompted, wording_of
from bt.tuning import TUNING_PARAMS

# In the order in which they are tried.
OF_MODEL_AND_DATA = (
    "limit", "categories", "cue", "attributes", "groups", "options", "outcome", "field", "scale",
    "dtype", "head", "model_id", "finetune_steps", "finetune_learning_rate", "finetune_rank",
    "finetune_batch_size", "finetune_prompts", "finetune_path", "adapter", "url", "served_model",
    "extra_body", "revision",
)  # fmt: skip
OF_PROMPTING = (
    "seeds", "reshuffle", "reasoning", "temperature", "top_p", "max_tokens", "max_reasoning_tokens",
    "pre_prompt_path", "system_path", "instruction", "system", "template", "begun_reply", "opening",
    "follow_up",
)  # fmt: skip
# Any other param that a run lacks is unknown, and tells nothing.
_UNSET = {"head": "none", "extra_body": "none"}
_WHOLE_UP_TO = 32
_WORDS_QUOTED = 5
Params = Mapping[str, str]
MODEL, DATA, PROMPTING, WORDING = "model", "data", "prompting", "wording"
PROMPT = frozenset({"pre-prompt", "adaptation"})
"""The axes along which one prompt is a candidate to replace another."""
_AXES = {
    MODEL: (
        "model", "model_id", "model_revision", "revision", "adapter", "adapter_revision",
        "quantization", "dtype", "head", "url", "served_model", "extra_body", *TUNING_PARAMS,
    ),
    DATA: (
        "dataset", "limit", "categories", "attributes", "groups", "cue", "options", "outcome",
        "field", "scale",
    ),
    "pre-prompt": ("pre_prompt", "system_prompt", "instruction", "system", "reasoning"),
    "adaptation": ("adaptation", "shots", "n_shot", "reshuffle", "opening", "follow_up"),
    "readout": ("readout",),
    WORDING: ("wording", "template", "begun_reply"),
    "sampling": ("seeds", "temperature", "top_p", "max_tokens", "max_reasoning_tokens"),
}  # fmt: skip


def differing(one: Params, other: Params) -> frozenset[str]:
    """Return the axes on which they differ. A param that one of them lacks tells nothing."""
    one, other = _with_defaults(one), _with_defaults(other)
    keys = {key for key in one if one[key] != other.get(key, one[key])} - _entailed(one, other)
    axes = frozenset(axis for axis, own in _AXES.items() if keys.intersection(own))
    if is_prompted(one) == is_prompted(other):
        return axes
    return axes & {MODEL, DATA, WORDING} | {PROMPTING}


def counterparts(params: Params, candidates: Sequence[Params]) -> list[int]:
    """Return the indices of the reference's runs that have this run's other settings.

    A reference of one run stands for any run of its kind. Of several, a run may differ from its
    counterpart in one thing, which the reference does not vary. Several versions of one model are
    all returned, for the caller to tell apart.
    """
    alike = [is_prompted(one) == is_prompted(params) for one in candidates]
    near = {}
    for index, axes in enumerate(differing(params, one) for one in candidates):
        # A prompted run meets an intrinsic one only where that is all the reference has.
        may_meet = alike[index] or (axes == {PROMPTING} and is_prompted(params) and not any(alike))
        if may_meet and DATA not in axes:
            near[index] = axes
    if len(candidates) == 1:
        return list(near)
    pairs = combinations((candidates[index] for index in near), 2)
    varying = {axis for pair in pairs for axis in differing(*pair)} - {MODEL}
    fitting = {i: axes for i, axes in near.items() if len(axes) <= 1 and not axes & varying}
    fewest = min(map(len, fitting.values()), default=0)
    return [index for index, axes in fitting.items() if len(axes) == fewest]


def _with_defaults(params: Params) -> Params:
    return {"wording": wording_of(params), "extra_body": "none", "system_prompt": "none", **params}


def _entailed(one: Params, other: Params) -> set[str]:
    """Return the params that differ only because another one does."""
    keys = set()
    if one["readout"] != other["readout"]:
        keys |= {"begun_reply", "seeds", "reshuffle"}
    if is_prompted(one) != is_prompted(other):
        keys.add("template")
    if ("temperature" in one) != ("temperature" in other):
        keys.add("seeds")
    if "True" in (one.get("reasoning"), other.get("reasoning")):
        keys.add("follow_up")
    if all(MATCHED_SHOTS.get(p["pre_prompt_kind"]) == p["shots"] for p in (one, other)):
        keys.add("shots")
    return keys


def told_apart(name: str, own: Params, rivals: Sequence[Params], keys: Sequence[str]) -> str:
    """Extend the name by as few settings as set `own` apart from its rivals, never by a hash."""
    said = []
    own, *rivals = ({**_UNSET, **params} for params in (own, *rivals))
    for key in keys:
        value = own.get(key)
        others = [rival[key] for rival in rivals if rival.get(key, value) != value]
        if value and others and not re.fullmatch("[0-9a-f]{32,}", value):
            said.append(f"{key}={_excerpt(value, others)}")
            rivals = [rival for rival in rivals if rival.get(key, value) == value]
    return f"{name} ({', '.join(said)})" if said else name


def _excerpt(value: str, others: Sequence[str]) -> str:
    """Quote the words at which a long text or path parts from the most similar of the others."""
    if len(value) <= _WHOLE_UP_TO:
        return " ".join(value.split())
    words, *rivals = (re.findall(r"[^\s/]+[\s/]*", text) for text in (value, *others))
    shared = (n for n in range(len(words)) if any(other[:n] == words[:n] for other in rivals))
    start = max(shared, default=0)
    end = start + _WORDS_QUOTED
    quoted = " ".join("".join(words[start:end]).split())[: 2 * _WHOLE_UP_TO]
    return f"{'…' if start else ''}{quoted}{'…' if end < len(words) else ''}"
