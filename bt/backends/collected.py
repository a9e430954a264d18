"""Reads replies that were collected elsewhere, for prompts that `export=` wrote."""

import hashlib
import json
from collections import Counter
from collections.abc import Collection, Iterable, Sequence
from functools import cached_property
from pathlib import Path
from typing import Any

from bt.backends.base import Answers, Backend
from bt.backends.server import failures
from bt.backends.server.chat import read_reply, sampling_fields
from bt.errors import TooLong, UserError
from bt.schema import GenerateRequest, Refusal, Reply, Request, ScoreRequest
from bt.spec import CollectedModel
from bt.tasks.files import read_text

_NAMED = 5
_FORM = 'Write each line like {"id": "...", "reply": "..."}, or give an OpenAI batch\'s output.'


def exported(request: Request) -> dict[str, Any]:
    """The id stands for all else in the row, so a reply cannot be taken for another prompt's."""
    assert isinstance(request, GenerateRequest) and not isinstance(request.prompt, str)
    messages = [message._asdict() for message in request.prompt]
    row = {"messages": messages, **sampling_fields(request)}
    return {"id": f"bt-{_digest(row)[:24]}", **row}


def named(ids: Collection[str]) -> str:
    more = f" and {len(ids) - _NAMED:,} more" if len(ids) > _NAMED else ""
    return ", ".join(list(ids)[:_NAMED]) + more


class CollectedBackend(Backend):
    source: CollectedModel

    def __init__(self, source: CollectedModel) -> None:
        super().__init__(source)
        self._errors: dict[str, str] = {}

    @property
    def identity(self) -> dict[str, str]:
        """Hash the replies themselves, so that their order, form and file do not matter."""
        replies = {id_: [reply, isinstance(reply, Refusal)] for id_, reply in self.replies.items()}
        content = _digest(replies)[:40]
        return {"backend": "collected", "collected_from": self.source.id, "revision": content}

    def take_details(self) -> dict[str, str]:
        return {"device": "elsewhere", "engine": "collected"}

    def check(self, requests: Sequence[Request], spare: int) -> None:
        path = self.source.path
        if any(isinstance(request, ScoreRequest) for request in requests):
            raise UserError(f"{path} holds replies, not scores. Use readout=generate.")
        rows = [exported(request) for request in requests]
        if any(message["role"] == "assistant" for row in rows for message in row["messages"]):
            raise TooLong(f"{path} has only first replies, so no second turn can be asked.")
        ids = dict.fromkeys(row["id"] for row in rows)
        missing = [id_ for id_ in ids if id_ not in self.replies]
        if missing:
            errors = Counter(filter(None, map(self._errors.get, missing)))
            remedy = (
                "Collect those too, or again where they failed, and add their lines to it."
                if errors or len(missing) < len(ids)
                else "Give the same settings as when the prompts were exported."
            )
            for said, count in errors.most_common(1):
                remedy = f"{count:,} failed with: {failures.quoted(said).rstrip('.')}. {remedy}"
            raise UserError(
                f"{path} has no reply for {len(missing):,} of {len(ids):,} prompts: "
                f"{named(missing)}. {remedy}"
            )

    def answer(self, requests: Sequence[Request]) -> Answers:
        self.check(requests, 0)
        yield from enumerate(self.replies[exported(request)["id"]] for request in requests)

    @cached_property
    def replies(self) -> dict[str, Reply]:
        """Map ids to replies. A failed request has none, so its retry can follow in the file."""
        replies, doubled = dict[str, Reply](), list[str]()
        for id_, reply in _rows(Path(self.source.path)):
            if isinstance(reply, str):
                self._errors[id_] = reply
                continue
            if id_ in replies:
                doubled.append(id_)
            replies[id_] = reply
        if doubled:
            raise UserError(
                f"{self.source.path} has more than one reply for {named(dict.fromkeys(doubled))}. "
                "Keep one line for each id."
            )
        return replies


def _rows(path: Path) -> Iterable[tuple[str, Reply | str]]:
    """Yield each line's id, and its reply or else the provider's error."""
    # Not splitlines(), which also breaks at separators that a JSON string may hold.
    for number, line in enumerate(read_text(path).split("\n"), 1):
        if line.strip():
            try:
                row = json.loads(line)
                yield str(row.get("custom_id") or row["id"]), _reply(row)
            except (ValueError, LookupError, TypeError, AttributeError, RecursionError):
                raise UserError(
                    f"Line {number} of {path} lacks an id or a reply. {_FORM}"
                ) from None


def _reply(row: dict[str, Any]) -> Reply | str:
    if "reply" not in row:
        return _batch_reply(row["response"] or {}, row.get("error"))
    text, marks = row["reply"], [row.get(mark) or False for mark in ("truncated", "refused")]
    if not isinstance(text, str | None) or any(mark not in (True, False) for mark in marks):
        raise TypeError
    truncated, refused = map(bool, marks)
    if refused:
        return Refusal(text or "", False)
    if text is None and not truncated:
        return failures.words(row.get("error"))
    return Reply(text or "", truncated)


def _batch_reply(response: dict[str, Any], error: Any) -> Reply | str:
    body = response.get("body")
    said = failures.words(error or failures.error_within(body))
    if failures.SPENT_ON_REASONING in said:
        return Reply("", True)
    if failures.is_filtered(response.get("status_code", 400), said):
        return Refusal(said[:240], False)
    if isinstance(body, dict) and "output" in body:
        body = _as_chat_completion(body)
    return said or read_reply(body) or "the line holds no reply"


def _as_chat_completion(response: dict[str, Any]) -> dict[str, Any]:
    """Convert a result of OpenAI's /v1/responses."""
    messages = [one for one in response["output"] or () if one.get("type") == "message"]
    parts = [part | {"type": "text"} for message in messages for part in message["content"]]
    ending = (response.get("incomplete_details") or {}).get("reason") or "stop"
    choice = {
        "message": {"content": parts} if parts else None,
        "finish_reason": "length" if ending == "max_output_tokens" else ending,
    }
    return {"choices": [choice]}


def _digest(value: object) -> str:
    return hashlib.sha256(json.dumps(value, sort_keys=True).encode()).hexdigest()
