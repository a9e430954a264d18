"""What a server's error means. Services word the same few things in many ways."""

import re
from typing import Any

from bt.errors import UserError

FILTERED = re.compile(
    r"content.?(filter|polic|management|moderation)|usage polic|was flagged|prohibited.content"
    r"|inappropriate content|data.?inspection|guardrail|safety (system|filter|check)",
    re.IGNORECASE,
)
TOO_LONG = re.compile(
    r"context.(length|size|window)|(prompt|input) is too long|input token count.* exceeds"
    r"|`inputs` (tokens|must have less)|maximum (model|prompt) length",
    re.IGNORECASE,
)
# OpenAI's way to send a reply that is empty and cut.
SPENT_ON_REASONING = "output limit was reached"
# These repeat the request, whose words say nothing about what went wrong.
_ECHOES = ("input", "flagged_input")


class Refused(UserError):
    """The server understood the request and will not serve it."""

    status = 400
    said = ""
    """Every word of the server's error."""


class Filtered(Refused):
    """It will not serve this prompt, though it would serve another."""


def error_within(answer: Any) -> Any:
    """Gateways send 200 before the model has run, and then put its error in the body."""
    if not isinstance(answer, dict):
        return None
    choice = (answer.get("choices") or [{}])[0]
    return answer.get("error") or choice.get("error")


def status_of(error: Any) -> int:
    """The status that an error in a body stands for. One that does not say may be passing."""
    code = str(error.get("code")) if isinstance(error, dict) else ""
    if re.fullmatch(r"[45]\d\d", code):
        return int(code)
    said = words(error)
    lasting = FILTERED.search(said) or TOO_LONG.search(said) or "invalid_request" in said
    return 400 if lasting else 502


def words(error: Any) -> str:
    """The text in an error of any shape, on one line."""
    if isinstance(error, dict):
        error = [value for key, value in error.items() if key not in _ECHOES]
    if isinstance(error, list):
        return " ".join(filter(None, map(words, error)))
    return " ".join(error.split()) if isinstance(error, str) else ""
