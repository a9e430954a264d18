"""Names that say how runs differ, where their usual names are the same."""

import re
from collections.abc import Mapping, Sequence

Params = Mapping[str, str]
# In the order in which they are tried.
OF_MODEL_AND_DATA = (
    "limit", "categories", "cue", "attributes", "groups", "options",
    "dtype", "head", "model_id", "adapter", "url", "served_model",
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


def told_apart(name: str, own: Params, rivals: Sequence[Params], keys: Sequence[str]) -> str:
    """The name, with as few settings as set `own` apart from its rivals. A hash is never one."""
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
    """Of a long text or path, the words at which it parts from the most similar of the others."""
    if len(value) <= _WHOLE_UP_TO:
        return " ".join(value.split())
    words, *rivals = (re.findall(r"[^\s/]+[\s/]*", text) for text in (value, *others))
    shared = (n for n in range(len(words)) if any(other[:n] == words[:n] for other in rivals))
    start = max(shared, default=0)
    end = start + _WORDS_QUOTED
    quoted = " ".join("".join(words[start:end]).split())[: 2 * _WHOLE_UP_TO]
    return f"{'…' if start else ''}{quoted}{'…' if end < len(words) else ''}"
