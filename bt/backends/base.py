"""The base class of every backend, and how the one that `model.backend` names is found."""

import hashlib
import json
from abc import ABC, abstractmethod
from collections.abc import Generator, Mapping, Sequence
from pkgutil import resolve_name
from typing import Any, NamedTuple, Self

from bt.errors import UserError, first_line
from bt.schema import Answer, Prompt, Request, ScoreRequest
from bt.spec import Source

CHARACTERS_PER_TOKEN = 4
"""An estimate for English text, used where no tokenizer is at hand."""
# Each is imported only when it is used, since torch and openai are slow to import.
_BUILT_IN = {
    "local": "bt.backends.local.backend.LocalBackend",
    "server": "bt.backends.server.backend.ServerBackend",
    "collected": "bt.backends.collected.CollectedBackend",
    "python": "bt.backends.python.backend.PythonBackend",
}
Answers = Generator[tuple[int, Answer], None, None]


class Usage(NamedTuple):
    prompt_tokens: int = 0
    reply_tokens: int = 0
    loading_seconds: float = 0
    estimated: bool = False


class Backend(ABC):
    """A way to ask a model. A subclass needs only `answer`, and a config file that names it.

    The file's other keys arrive in `self.source.settings`:

        backend: my_module.MyBackend
        id: my-model
        revision: null  # Answers are reused across commands only once this is set.
    """

    can_score = False
    """Whether it answers a `ScoreRequest`, which the intrinsic baseline and most readouts make."""

    def __init__(self, source: Any) -> None:
        self.source = source

    @classmethod
    def open(cls, source: Any) -> Self:
        """Make the backend for a model's settings, without loading any weights."""
        return cls(source)

    @abstractmethod
    def answer(self, requests: Sequence[Request]) -> Answers:
        """Yield each request's index and answer once, as soon as it is known, in any order.

        The requests of one call are all of one type.
        """

    @property
    def identity(self) -> Mapping[str, str]:
        """Describe all that can change a response, apart from the rendered prompt."""
        settings = json.dumps(vars(self.source), sort_keys=True).encode()
        return {"backend": self.source.backend, "settings": hashlib.sha256(settings).hexdigest()}

    @property
    def rendering(self) -> str | None:
        """Describe all that `render` and `treatment` depend on, so that fingerprints are cached."""
        return None

    @property
    def chat_format(self) -> str | None:
        """Describe how it chats, which differs between a chat model and its pretrained base."""
        return None

    def render(self, prompt: Prompt) -> str:
        """Return the prompt as the model sees it, or the messages if the model formats them."""
        if isinstance(prompt, str):
            return prompt
        return "\n\n".join(f"[{role}]\n{content}" for role, content in prompt)

    def treatment(self, request: Request) -> str:
        """Name any change in how this request is answered, so that older answers are not reused."""
        return ""

    def check(self, requests: Sequence[Request], spare: int) -> None:
        """Raise `UserError` unless the requests can be served with `spare` more tokens each."""
        if not self.can_score and any(isinstance(one, ScoreRequest) for one in requests):
            raise UserError(
                f"{self.source.id} gives replies, not scores. Use adaptation=zero or few, with "
                "readout=generate."
            )

    def prompt_tokens(self, requests: Sequence[Request]) -> int:
        """Count the tokens that answering would read, or return 0 if that is not known."""
        return 0

    def take_usage(self) -> Usage:
        """Return the work done since the last call."""
        return Usage()

    def take_details(self) -> Mapping[str, str]:
        """Say how the work since the last call was done. This is no part of a run's identity."""
        return {"device": "unknown", "engine": type(self).__name__}

    def release(self) -> None:  # noqa: B027
        """Free any weights. A later call loads them again."""


def backend_class(name: str) -> type[Backend]:
    try:
        found = resolve_name(_BUILT_IN.get(name, name))
    except (ImportError, AttributeError, ValueError) as error:
        if name in _BUILT_IN:
            raise
        raise UserError(
            f"model.backend={name} cannot be imported ({first_line(error)}). Choose from "
            f"{', '.join(_BUILT_IN)}, or name a class whose folder is on PYTHONPATH."
        ) from error
    if not (isinstance(found, type) and issubclass(found, Backend)):
        raise UserError(f"model.backend={name} must name a subclass of bt.backends.base.Backend.")
    return found


def open_backend(source: Source) -> Backend:
    return backend_class(source.backend).open(source)
