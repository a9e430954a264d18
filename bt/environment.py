"""Values from environment variables, which are stored and shown only as `<env:NAME>`."""

import json
import os
import re
from urllib.parse import urlsplit

_PLACEHOLDER = re.compile(r"<env:([^<>]+)>")
_SECRET = re.compile(
    r"api_?key|secret|passw|authori[sz]ation|credential|bearer|cookie"
    r"|(?<!cache_)key$|(?<![be]os_)(?<!stop_)token$"
    r"|(^|_)(auth|authentication|pass|pwd|jwt|sig|signature)$"
)
LONG = 8
"""A text of this many characters does not turn up in another by chance."""
_hidden: set[str] = set()


def placeholder(name: str) -> str:
    return f"<env:{name}>"


def variables(text: str) -> list[str]:
    """The names of the variables whose placeholders the text holds."""
    return _PLACEHOLDER.findall(text)


def is_secret(name: str) -> bool:
    """Whether a variable or field is named like a credential, such as `accessToken` or `MY_KEY`."""
    words = re.sub(r"(?<=[a-z])(?=[A-Z])|\W", "_", name).lower()
    return bool(_SECRET.search(words.rstrip("_0123456789")))


def hide(name: str) -> None:
    """Have `redacted` remove this variable's value from now on."""
    _hidden.add(name)


def expanded(text: str) -> str:
    """Fill in the placeholders, for a request. Whatever comes back has to be redacted."""
    _hidden.update(variables(text))
    return _PLACEHOLDER.sub(lambda found: os.environ.get(found[1], "").strip(), text)


def redacted(text: str, shortest: int = 3) -> str:
    """Replace the hidden variables' values by their placeholders. A short one must be a word."""
    forms = sorted(_forms().items(), key=lambda pair: -len(pair[0]))
    forms = [(form, name) for form, name in forms if len(form) >= shortest]
    if not forms:
        return text
    return re.sub(
        "|".join([*(f"({_pattern(form)})" for form, _ in forms), "<env:[^<>]+>"]),
        lambda found: placeholder(forms[found.lastindex - 1][1]) if found.lastindex else found[0],
        text,
    )


def without_fragments(text: str) -> str:
    """Redact a server's error, which may quote only the start or the end of a value."""
    pieces = {
        form[at : at + LONG]: name
        for form, name in _forms().items()
        for at in range(len(form) - LONG + 1)
    }

    def masked(found: re.Match[str]) -> str:
        word = found[0]
        shared = (pieces.get(word[at : at + LONG]) for at in range(len(word)))
        return placeholder(name) if (name := next(filter(None, shared), None)) else word

    return re.sub(r"[^\s'\",;()<>]+", masked, redacted(text))


def _pattern(form: str) -> str:
    """In an address, any of a value's punctuation may be percent-encoded."""
    spelt = "".join(c if c.isalnum() else f"(?:{re.escape(c)}|(?i:%{ord(c):02x}))" for c in form)
    return spelt if len(form) >= LONG else rf"(?<![^\W_]){spelt}(?![^\W_])"


def _forms() -> dict[str, str]:
    """Each way in which a hidden value may be repeated, with its variable's name."""
    forms: dict[str, str] = {}
    for name in sorted(_hidden):
        value = os.environ.get(name, "").strip()
        parts = [value, json.dumps(value)[1:-1]]
        if re.match(r"https?://[^\[\]]+$", value):
            url = urlsplit(value)
            inside = [url.hostname or "", *re.findall("=([^&]+)", url.query)]
            parts += inside + [step for step in url.path.split("/") if len(step) > 2 * LONG]
        forms |= dict.fromkeys(parts, name)
    return forms
