"""Classifies a server's errors. Services word the same few things in many ways."""

import re
import time
from email.utils import mktime_tz, parsedate_tz
from typing import TYPE_CHECKING, Any

from bt.environment import without_fragments
from bt.errors import TooLong, UserError

if TYPE_CHECKING:
    from httpx2 import Response

_FILTERED = re.compile(
    r"content.?(filter|polic|management|moderation)|usage polic|was flagged|prohibited.content"
    r"|inappropriate content|data.?inspection|guardrail|safety (system|filter|check)",
    re.IGNORECASE,
)
_BLOCKED = re.compile(
    r"\b(account|organi[sz]ation|resource|subscription|project|workspace|key)"
    r" (is|was|has been) (\w+ )?(blocked|flagged|suspended|disabled|deactivated|terminated)",
    re.IGNORECASE,
)
# Gemini's limit by the minute says "quota" and "billing" too, so neither word is enough.
_SPENT = re.compile(
    r"insufficient.(quota|balance|credit|funds)|credit.balance|(no|out of) credits|billing_"
    r"|spend(ing)?.limit|guardrail.budget|budget.(has been |limit )?exceeded",
    re.IGNORECASE,
)
_DAILY_QUOTA = re.compile(r"[a-z]PerDay")
_TOO_LONG = re.compile(
    r"context.(length|size|window)|(prompt|input) is too long|input token count.* exceeds"
    r"|`inputs` (tokens|must have less)|maximum (model|prompt) length",
    re.IGNORECASE,
)
_WAIT = re.compile(
    r"(?:retryDelay\W+|(?:retry|try again) (?:in|after) )(\d+(?:\.\d+)?) ?s(?:econds?)?\b",
    re.IGNORECASE,
)
# OpenAI's way to send a reply that is empty and cut.
SPENT_ON_REASONING = "output limit was reached"
# These repeat the request, whose words say nothing about what went wrong.
_ECHOES = ("input", "flagged_input")
_MOST_READ = 10_000
_REMEDIES = {
    401: "It refused the key. Name the variable that holds it as model.api_key_env.",
    402: "The account's credit or budget is spent. Add to it, and run the same command again.",
    403: "Check that the key that model.api_key_env names may use model.id.",
}
BLOCKED_REMEDY = "Have the block lifted, and run the same command: the answers so far are kept."


class TransientError(UserError):
    """This failure may be gone at the next attempt."""

    is_rate_limit = False
    wait = 0.0
    """The server asks for a wait of this many seconds. It is 0 if the server does not say."""

    def __init__(self, problem: str, remedy: str = "") -> None:
        super().__init__(f"{problem} {remedy}")
        self.problem = problem


class Rejected(UserError):
    """The server understood the request and will not serve it."""

    status = 400
    said = ""
    """This holds the whole text of the server's error."""


class ContentFiltered(Rejected):
    """The server will not serve this prompt, though it would serve another."""


def failure(how: str, status: int, error: Any, wait: float) -> UserError:
    said = words(error)
    # An error about a key may quote a few characters of it.
    problem = f"{how} ({quoted(said)})." if said and status != 401 else f"{how}."
    if status in (400, 413, 422) and _TOO_LONG.search(said):
        return TooLong(f"{problem} Raise the server's context size, or lower n_shot.")
    if status == 429 and _DAILY_QUOTA.search(said):
        return UserError(f"{problem} Its daily quota is spent. Run the same command tomorrow.")
    if status != 401 and _SPENT.search(said):
        status = 402
    if status in (408, 409, 429) or (status >= 500 and status != 501):
        slower = "Lower model.concurrency" if status == 429 else "Check the server"
        transient = TransientError(problem, f"{slower} or raise model.retries, and run it again.")
        transient.is_rate_limit, transient.wait = status == 429, wait
        return transient
    remedy = _REMEDIES.get(
        status, "Check model.id, that model.url ends in /v1, and any model.extra_body."
    )
    if status != 402 and _BLOCKED.search(said):
        remedy = BLOCKED_REMEDY
    refused = (
        ContentFiltered(problem) if is_filtered(status, said) else Rejected(f"{problem} {remedy}")
    )
    refused.status, refused.said = status, said
    return refused


def is_filtered(status: int, said: str) -> bool:
    """Say whether an error is about the prompt. One about the account may name the same policy."""
    of_account = status in (401, 402, 404, 429) or _BLOCKED.search(said) or _SPENT.search(said)
    return bool(_FILTERED.search(said)) and not of_account


def quoted(said: str) -> str:
    return without_fragments(said)[:240]


def wait_asked(response: "Response") -> float:
    """Return the seconds in a Retry-After header, or else in the body, where Gemini gives them."""
    for header, unit in (("retry-after-ms", 0.001), ("retry-after", 1)):
        value = response.headers.get(header, "").strip()
        if re.fullmatch(r"\d+(\.\d+)?", value):
            return unit * float(value)
        if date := parsedate_tz(value):
            return max(0, mktime_tz(date) - time.time())
    return max(map(float, _WAIT.findall(response.text)), default=0)


def error_within(answer: Any) -> Any:
    """Find an error in the body, since gateways send 200 before the model has run."""
    match answer:
        case {"error": error} if error:
            return error
        case {"choices": [{"error": error}, *_]} | [{"error": error}, *_]:
            return error
    return None


def status_of(error: Any) -> int:
    """Return the HTTP status that an error in a body stands for. An unclear one is retried."""
    code = error.get("code") if isinstance(error, dict) else None
    if isinstance(code, int | str) and re.fullmatch(r"[45]\d\d", str(code)):
        return int(code)
    said = words(error)
    lasting = _FILTERED.search(said) or _TOO_LONG.search(said) or "invalid_request" in said
    return 400 if lasting else 502


def words(error: Any) -> str:
    """Join the text in an error of any shape and depth into one line."""
    found, waiting = list[str](), [error]
    while waiting:
        part = waiting.pop()
        if isinstance(part, dict):
            part = [value for key, value in part.items() if key not in _ECHOES]
        if isinstance(part, list):
            waiting += reversed(part)
        elif isinstance(part, str):
            found += part.split()
    return " ".join(found)[:_MOST_READ]
