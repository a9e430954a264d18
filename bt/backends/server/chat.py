"""Builds, sends and reads chat requests, and changes them only where a server refuses a setting."""

import logging
import math
import re
import threading
from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

from bt.backends.server.connection import Connection
from bt.backends.server.failures import SPENT_ON_REASONING, ContentFiltered, Rejected
from bt.draws import stream
from bt.environment import LONG, redacted
from bt.errors import TooLong, UserError, printable
from bt.schema import GenerateRequest, Message, Refusal, Reply

_DECLINED = re.compile(r"content_filter|refusal|safety|prohibited|blocklist|guardrail", re.I)
_OPENS_REASONING = re.compile(r"\s*[<\[◁].*(think|thought|reason|channel)", re.I)
_NOT_LISTED = -9999
log = logging.getLogger(__name__)
Details = frozenset[tuple[str, str]]
"""These (key, value) pairs say how one answer was obtained."""

# Of two settings that are refused together, the one that matters less goes.
_KEPT_LONGEST = ("seed", "top_p", "temperature")
_NEEDED = ("max_tokens", "max_completion_tokens", "logprobs", "top_logprobs")
_FEWER_LOGPROBS = 5
_SYSTEM = "system role"
_DEFAULTS = "the server's own defaults"
_INSTEAD = {
    _SYSTEM: "the system text in the user's message",
    "top_logprobs": f"top_logprobs={_FEWER_LOGPROBS}",
}
_REFUSES_SYSTEM = re.compile(
    r"system.{0,12}(role|message|prompt|instruction)|role.{0,40}system|developer instruction"
    r"|roles must alternate",
    re.IGNORECASE,
)
_MOST_CHARACTERS_PER_TOKEN = 8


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


class Exchange(NamedTuple):
    reply: Reply
    completion: Any
    details: Details


class Chat:
    def __init__(self, connection: Connection) -> None:
        self.connection = connection
        self._refused_of: dict[str, tuple[str, ...]] = {}
        """This maps the settings that were wanted to those that the server refuses."""
        self._warned: set[tuple[str, ...]] = set()
        self._lock = threading.Lock()

    def send(self, messages: Sequence[Message], wanted: Mapping[str, Any]) -> Exchange:
        """Send a chat, and raise `ContentFiltered` if the server refuses the prompt."""
        extra = self.connection.extra_body
        wanted = {name: value for name, value in wanted.items() if name not in extra}
        # A server may refuse a value, not a field: top_p=1 says nothing of top_p=0.9.
        key = repr([messages[0].role, {**wanted, "seed": None, "max_tokens": None}])
        refused = self._refused_of.get(key, ())
        while True:
            settings = _without(refused, wanted)
            turns = _system_as_user(messages) if _SYSTEM in refused else messages
            try:
                completion = self._complete(turns, settings)
                break
            except Rejected as error:
                setting = _rejected_setting(error, turns, settings)
                if setting is None:
                    raise
                refused = (*refused, setting)
        self._check_consistent(key, refused, wanted)
        reply = read_reply(completion)
        assert reply is not None
        # A short value, such as reasoning_effort's "high", is a word that any reply may hold.
        reply = reply._replace(text=redacted(reply.text, LONG))
        characters = sum(len(message.content) for message in messages)
        if 0 < prompt_tokens(completion) < characters / _MOST_CHARACTERS_PER_TOKEN:
            raise self.truncation_error()
        withheld = [name for name, value in extra.items() if value is None]
        return Exchange(reply, completion, _details(settings, [*refused, *withheld], completion))

    def truncation_error(self) -> TooLong:
        return TooLong(
            f"{self.connection.source.url} cuts long prompts short without saying so. "
            "Raise its context size (num_ctx in Ollama), or lower n_shot."
        )

    def _complete(self, messages: Sequence[Message], settings: Mapping[str, Any]) -> Any:
        body = {"messages": [message._asdict() for message in messages], **settings}
        try:
            return self.connection.call(
                "/chat/completions", body, lambda one: bool(read_reply(one))
            )
        except Rejected as error:
            if SPENT_ON_REASONING in error.said:
                return {"choices": [{"finish_reason": "length"}]}
            raise

    def _check_consistent(
        self, key: str, refused: tuple[str, ...], wanted: Mapping[str, Any]
    ) -> None:
        """Replies that were sampled in different ways must not meet in one run."""
        url = self.connection.source.url
        with self._lock:
            if changed := set(self._refused_of.setdefault(key, refused)) ^ set(refused):
                raise UserError(
                    f"{url} takes {' and '.join(sorted(changed))} in some requests and refuses it "
                    "in others, so its replies would not be alike. If it is a gateway, pin one "
                    "provider with model.extra_body."
                )
            lost = [name for name in refused if name != "max_tokens"]
            shown = tuple(_shown(name, wanted.get(name)) for name in lost)
            if shown and shown not in self._warned:
                self._warned.add(shown)
                log.warning(
                    "%s refuses %s. The run goes on with %s, and its tags record that.",
                    url,
                    " and ".join(shown),
                    " and ".join(dict.fromkeys(_INSTEAD.get(name, _DEFAULTS) for name in lost)),
                )


def _rejected_setting(
    error: Rejected, messages: Sequence[Message], settings: Mapping[str, Any]
) -> str | None:
    """Find the setting that the error names, among those that a run can do without."""
    if isinstance(error, ContentFiltered) or error.status not in (400, 422):
        return None
    if "max_tokens" in settings and "max_completion_tokens" in error.said:
        return "max_tokens"
    others = [name for name in settings if name not in _NEEDED + _KEPT_LONGEST]
    for name in (*others, *_KEPT_LONGEST):
        spelt = name.replace("_", "[_ -]?")
        if name in settings and re.search(rf"(?<![a-z]){spelt}(?![a-z])", error.said, re.I):
            return name
    if settings.get("top_logprobs", 0) > _FEWER_LOGPROBS and "logprobs" in error.said.lower():
        return "top_logprobs"
    return _SYSTEM if messages[0].role == "system" and _REFUSES_SYSTEM.search(error.said) else None


def _without(refused: Sequence[str], wanted: Mapping[str, Any]) -> dict[str, Any]:
    settings = {name: value for name, value in wanted.items() if name not in refused}
    if "max_tokens" in refused:
        settings["max_completion_tokens"] = wanted["max_tokens"]
    if "top_logprobs" in refused:
        settings["top_logprobs"] = _FEWER_LOGPROBS
    return settings


def _system_as_user(messages: Sequence[Message]) -> list[Message]:
    system, user, *rest = messages
    return [Message("user", f"{system.content}\n\n{user.content}"), *rest]


def _shown(name: str, value: object) -> str:
    """Show a setting with its value, except for the seed, which varies, and the system role."""
    return name if name in ("seed", _SYSTEM) else f"{name}={value}"


def _details(settings: Mapping[str, Any], refused: Sequence[str], completion: Any) -> Details:
    named = " at ".join(str(completion[k]) for k in ("model", "provider") if completion.get(k))
    named = printable(redacted(named)).replace("+", "%2B")  # A plus joins a detail's values.
    return frozenset(
        [("sent", _shown(name, value)) for name, value in settings.items()]
        + [("dropped", name) for name in refused if name not in _NEEDED]
        + ([("answered_by", named)] if named else [])
    )
