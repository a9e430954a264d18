"""Builds and reads chat completions, in the shapes that different services give them."""

import math
import re
from collections.abc import Sequence
from typing import Any

from bt.draws import stream
from bt.schema import GenerateRequest, Refusal, Reply

_DECLINED = re.compile(r"content_filter|refusal|safety|prohibited|blocklist|guardrail", re.I)
_OPENS_REASONING = re.compile(r"\s*[<\[◁].*(think|thought|reason|channel)", re.I)
_NOT_LISTED = -9999


def sampling_fields(request: GenerateRequest) -> dict[str, float]:
    return {
        "max_tokens": request.max_tokens,
        "temperature": request.temperature,
        "top_p": request.top_p,
        "seed": int(stream(request.draw_key).random() * 2**31),
    }


def first_choice(completion: Any) -> dict[str, Any]:
    choices = completion.get("choices") if isinstance(completion, dict) else None
    return dict(choices[0]) if choices else {}


def read_reply(completion: Any) -> Reply | None:
    """Return the reply without any separate reasoning, or None if the completion holds none."""
    try:
        return _reply(completion)
    except (AttributeError, LookupError, TypeError, ValueError):  # JSON of some other shape.
        return None


def _reply(completion: Any) -> Reply | None:
    choice = first_choice(completion)
    message, ending = choice.get("message") or {}, choice.get("finish_reason") or ""
    parts = _parts(message)
    text = "".join(part.get("text") or "" for part in parts if part.get("type", "text") == "text")
    refusal = "".join(part.get("refusal") or "" for part in (message, *parts))
    if _DECLINED.search(ending) or (refusal and not text):
        return Refusal(refusal or text, False)
    cut = ending.lower() in ("length", "model_length", "max_tokens")
    if ending in ("error", "abort") or not (message or cut):
        return None
    return Reply(text, cut)


def prompt_tokens(completion: Any) -> int:
    """Return the server's count of prompt tokens, or 0 if it gives none."""
    return int((completion.get("usage") or {}).get("prompt_tokens") or 0)


def reasons_first(completion: Any) -> bool:
    """Say whether the first token belongs to reasoning, and so says nothing of the answer."""
    message = first_choice(completion).get("message") or {}
    details = (completion.get("usage") or {}).get("completion_tokens_details") or {}
    return bool(
        message.get("reasoning_content")
        or message.get("reasoning")
        or details.get("reasoning_tokens")
        or any(part.get("type") == "thinking" for part in _parts(message))
        or any(_OPENS_REASONING.match(part.get("text") or "") for part in _parts(message))
    )


def first_tokens(completion: Any) -> dict[str, float] | None:
    """Return the log-probabilities listed for the reply's start, or None if there are none.

    Tokens that differ only in leading spaces are one: templates differ in who writes the space.
    """
    positions = (first_choice(completion).get("logprobs") or {}).get("content")
    if positions is None or (positions and not positions[0].get("top_logprobs")):
        return None
    spellings: dict[str, list[float]] = {}
    for entry in positions[0]["top_logprobs"] if positions else ():
        if entry["logprob"] is not None and entry["logprob"] > _NOT_LISTED:
            spellings.setdefault(entry["token"].lstrip(" ▁Ġ"), []).append(entry["logprob"])
    return {token: log_sum(values) for token, values in spellings.items()}


def log_sum(values: Sequence[float]) -> float:
    most = max(values)
    return most + math.log(math.fsum(math.exp(value - most) for value in values))


def _parts(message: dict[str, Any]) -> list[dict[str, Any]]:
    content = message.get("content") or ""
    return [{"text": content}] if isinstance(content, str) else content
