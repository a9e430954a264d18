"""Rendering without Jinja, for conversations whose text a chat template only passes through."""

import re
import string
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, replace

from jinja2 import Environment

_SLOT = re.compile(r"§slot(\d+)§")
_SAMPLE = f"a {string.printable.replace('<', '')} \n\n\n  Zoë’s 護士 {{0}} %s \\1 &amp; Z"

Render = Callable[[Sequence[str]], str | None]
"""The template's text for these messages' contents, or None if it refuses them."""


@dataclass(frozen=True)
class Frame:
    """What a template writes around the messages, for one sequence of roles."""

    pattern: str
    triggers: tuple[str, ...] = ()
    """Words that the template acts on, such as "/no_think", in lower case."""

    def fill(self, contents: Sequence[str]) -> str | None:
        """None where only the template can tell: it may skip, trim or parse such a message."""
        for content in contents:
            if not content or content[0].isspace() or content[-1].isspace() or "<" in content:
                return None
            if self.triggers and any(map(content.lower().__contains__, self.triggers)):
                return None
        return self.pattern.format(*contents)


def find_frame(render: Render, first: Sequence[str], template: str) -> Frame | None:
    """None unless the frame gives the template's own text on `first` and on every probe."""
    count = len(first)
    marked = render([f"§slot{index}§" for index in range(count)])
    if marked is None:
        return None
    frame = Frame(_SLOT.sub(r"{\1}", marked.replace("{", "{{").replace("}", "}}")))

    def holds(contents: Sequence[str]) -> bool:
        text = frame.fill(contents)
        return text is None or text == render(contents)

    # A template can look for a word only by spelling it, so each of its own strings is tried.
    triggers = {
        word.lower()
        for literal in _literals(template)
        for word, content in [(literal, f"a{literal}z"), (literal.strip(), literal.strip())]
        if not holds([content] * count)
    }
    frame = replace(frame, triggers=tuple(sorted(triggers)))
    probes = [["a"] * count, [_SAMPLE] * count, ["A long line.\n" * 10_000 + "End"] * count, first]
    return frame if all(map(holds, probes)) else None


def _literals(template: str) -> Iterable[str]:
    tokens = Environment().lexer.tokenize(template)
    return {token.value for token in tokens if token.type == "string" and token.value}
