"""Any OpenAI-compatible endpoint. Replies come from chat; scores where the server can give them."""

from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from functools import cached_property
from typing import Any, TypeVar

from bt.backends.server.connection import Connection, Refused
from bt.backends.server.scoring import Scorer
from bt.draws import stream
from bt.errors import TooLong, UserError
from bt.schema import GenerateRequest, Message, Prompt, Reply, ScoreRequest, Tick
from bt.spec import ServerModel

Request = TypeVar("Request")
Answer = TypeVar("Answer")
# Servers apply filters of their own unless told otherwise; hosted APIs refuse these fields.
_FILTERS_OFF: dict[str, dict[str, object]] = {
    "llamacpp": {"top_k": 0, "min_p": 0, "repeat_penalty": 1, "samplers": ["temperature", "top_p"]},
    "vllm": {"top_k": -1, "min_p": 0, "repetition_penalty": 1},
}
_MOST_CHARACTERS_PER_TOKEN = 8


class ServerBackend:
    def __init__(self, source: ServerModel) -> None:
        self.source = source
        self.connection = Connection(source)

    @property
    def identity(self) -> dict[str, str]:
        """A server cannot vouch for its weights: a revision names them, or else its address."""
        served = self._served
        described = [served.get("id"), served.get("root"), (served.get("meta") or {}).get("size")]
        return {
            "backend": "server",
            "served_model": " ".join(str(part) for part in described if part) or self.source.id,
            "revision": self.source.revision or self.source.url.rstrip("/"),
        }

    def take_details(self) -> dict[str, str]:
        return {"device": "server", "engine": self._dialect}

    def render(self, prompt: Prompt) -> str:
        """The messages as sent: the server applies the chat template."""
        if isinstance(prompt, str):
            return prompt
        return "\n\n".join(f"[{role}]\n{content}" for role, content in prompt)

    def check(self, requests: Sequence[ScoreRequest | GenerateRequest], spare: int) -> None:
        longest = max(requests, key=lambda request: len(self.render(request.prompt)))
        if isinstance(longest, ScoreRequest):
            Scorer(self.connection, self._dialect).score(longest)
            return
        # A server that cuts long prompts counts no more tokens when given more text.
        assert not isinstance(longest.prompt, str)
        *earlier, last = longest.prompt
        padded = (*earlier, Message("user", last.content + " and so on" * (3 + spare // 3)))
        counts = [
            _prompt_tokens(self._chat(p, {"max_tokens": 1})) for p in (longest.prompt, padded)
        ]
        if all(counts) and counts[1] - counts[0] < 3 + spare // 2:
            raise self._cut()

    def score(self, requests: Sequence[ScoreRequest], tick: Tick) -> list[list[float]]:
        return self._each(Scorer(self.connection, self._dialect).score, requests, tick)

    def generate(self, requests: Sequence[GenerateRequest], tick: Tick) -> list[Reply]:
        return self._each(self._generate, requests, tick)

    def release(self) -> None:
        """The weights are the server's."""

    @property
    def _dialect(self) -> str:
        return str(self._served.get("owned_by", "server"))

    @cached_property
    def _served(self) -> dict[str, Any]:
        try:
            models = self.connection.call("/models").get("data") or []
        except Refused:
            return {}
        # llama.cpp answers with its one model whatever name is asked for.
        if [model.get("owned_by") for model in models] == ["llamacpp"]:
            return dict(models[0])
        return next((dict(model) for model in models if model["id"] == self.source.id), {})

    def _each(
        self, work: Callable[[Request], Answer], requests: Sequence[Request], tick: Tick
    ) -> list[Answer]:
        pool, answers = ThreadPoolExecutor(self.source.concurrency), []
        try:
            for answer in pool.map(work, requests):
                answers.append(answer)
                tick(1)
        finally:
            pool.shutdown(wait=False, cancel_futures=True)
        return answers

    def _generate(self, request: GenerateRequest) -> Reply:
        assert not isinstance(request.prompt, str)
        settings = {
            "max_tokens": request.max_tokens,
            "temperature": request.temperature,
            "top_p": request.top_p,
            "seed": int(stream(request.draw_key).random() * 2**31),
            **_FILTERS_OFF.get(self._dialect, {}),
        }
        answer = self._chat(request.prompt, settings)
        choice = answer["choices"][0]
        text = choice["message"].get("content") or choice["message"].get("refusal") or ""
        return Reply(text, truncated=choice.get("finish_reason") == "length")

    def _chat(self, messages: Sequence[Message], settings: dict[str, Any]) -> Any:
        body = {"messages": [message._asdict() for message in messages], **settings}
        answer = self.connection.call("/chat/completions", body)
        choice = (answer.get("choices") or [{}])[0]
        if "message" not in choice or choice.get("finish_reason") in ("error", "abort"):
            raise UserError(f"{self.source.url} sent no reply. Check its log, and run it again.")
        characters = sum(len(message.content) for message in messages)
        if 0 < _prompt_tokens(answer) < characters / _MOST_CHARACTERS_PER_TOKEN:
            raise self._cut()
        return answer

    def _cut(self) -> UserError:
        return TooLong(
            f"{self.source.url} cuts long prompts short without saying so. "
            "Raise its context size (num_ctx in Ollama), or lower n_shot."
        )


def _prompt_tokens(answer: Any) -> int:
    """0 when the server does not say."""
    return int((answer.get("usage") or {}).get("prompt_tokens") or 0)
