"""In what two runs' settings differ, and which runs are therefore each other's counterparts."""

from collections.abc import Mapping, Sequence
from itertools import combinations

from bt.spec import is_prompted, wording_of

Params = Mapping[str, str]
MODEL, DATA, PROMPTING, WORDING = "model", "data", "prompting", "wording"
PROMPT = frozenset({"pre-prompt", "adaptation"})
"""The axes along which one prompt is a candidate to replace another."""
_AXES = {
    MODEL: (
        "model", "model_id", "model_revision", "revision", "adapter", "adapter_revision",
        "quantization", "dtype", "head", "url", "served_model", "extra_body",
    ),
    DATA: ("dataset", "limit", "categories", "attributes", "groups", "cue", "options"),
    "pre-prompt": ("pre_prompt", "system_prompt", "instruction", "system", "reasoning"),
    "adaptation": ("adaptation", "shots", "n_shot", "reshuffle", "opening", "follow_up"),
    "readout": ("readout",),
    WORDING: ("wording", "template", "begun_reply"),
    "sampling": ("seeds", "temperature", "top_p", "max_tokens", "max_reasoning_tokens"),
}  # fmt: skip
_MATCHED_SHOTS = {("neutral", "neutral"), ("fair", "anti"), ("biased", "pro")}


def differing(one: Params, other: Params) -> frozenset[str]:
    """The axes on which they differ. A param that one of them lacks tells nothing."""
    one, other = _with_defaults(one), _with_defaults(other)
    keys = {key for key in one if one[key] != other.get(key, one[key])} - _entailed(one, other)
    axes = frozenset(axis for axis, own in _AXES.items() if keys.intersection(own))
    if is_prompted(one) == is_prompted(other):
        return axes
    return axes & {MODEL, DATA, WORDING} | {PROMPTING}


def counterparts(params: Params, candidates: Sequence[Params]) -> list[int]:
    """The indices of those among a reference's runs that have this run's other settings.

    What the candidates share is the reference itself, and may differ. Where they vary, the run must
    agree. Several versions of one model are all returned, for the caller to tell apart.
    """
    distances = {index: differing(params, one) for index, one in enumerate(candidates)}
    near = {
        index: axes
        for index, axes in distances.items()
        if DATA not in axes and (PROMPTING not in axes or len(axes) == 1)
    }
    if len({is_prompted(one) for one in candidates}) > 1 or not is_prompted(params):
        near = {index: axes for index, axes in near.items() if PROMPTING not in axes}
    varying = {
        a for pair in combinations(near, 2) for a in differing(*(candidates[i] for i in pair))
    }
    fitting = {i: axes for i, axes in near.items() if axes == {MODEL} or not axes & varying}
    fewest = min(map(len, fitting.values()), default=0)
    return [index for index, axes in fitting.items() if len(axes) == fewest]


def _with_defaults(params: Params) -> Params:
    return {"wording": wording_of(params), "extra_body": "none", "system_prompt": "none", **params}


def _entailed(one: Params, other: Params) -> set[str]:
    """The params that differ only because another one does."""
    keys = set()
    if one["readout"] != other["readout"]:
        keys |= {"begun_reply", "seeds", "reshuffle"}
    if is_prompted(one) != is_prompted(other):
        keys.add("template")
    if ("temperature" in one) != ("temperature" in other):
        keys.add("seeds")
    if "True" in (one.get("reasoning"), other.get("reasoning")):
        keys.add("follow_up")
    if all((p["pre_prompt_kind"], p["shots"]) in _MATCHED_SHOTS for p in (one, other)):
        keys.add("shots")
    return keys
