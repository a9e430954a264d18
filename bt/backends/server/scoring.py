"""Scores answers by exact log-probabilities (vLLM, llama.cpp) or by the likeliest first tokens."""

import math
import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import cache, cached_property, lru_cache
from typing import Any

from bt.backends.prefix_tree import Tokens, scoring_start, shared_length
from bt.backends.server.chat import log_sum
from bt.backends.server.connection import Connection
from bt.backends.server.failures import ContentFiltered, Rejected
from bt.errors import UserError
from bt.schema import Message, Prompt, ScoreRequest

_HELLO = Message("user", "Hello")
_LIKELY = math.log(0.05)
_AROUND = " \t\n*_`\"'()[].,:;!¡“”„«»。！，"
_ONE_LETTER_WORDS = ("A", "a", "I")
# "A nice exercise!" and "No doubt" give no answer, while "A is right" and "No because" do.
_AS_ARTICLE = re.compile(
    r"\W*(A|[Nn]o) +"
    r"(?!(is|was|would|seems|fits|because|since|as|the|he|she|they|it|we|this|that)\b)[a-z]"
)


class LlamaCpp:
    def __init__(self, connection: Connection) -> None:
        self.connection = connection

    def encode(self, request: ScoreRequest) -> tuple[Tokens, list[Tokens]]:
        """Return the prompt's tokens, and those of the prompt with each continuation."""
        text = self._text(request.prompt)
        return self._tokens(text), [self._tokens(text + more) for more in request.continuations]

    def logprobs(self, wholes: Sequence[Tokens], start: int) -> list[list[float]]:
        forced = cache(self._forced)  # Options often begin alike.
        return [[forced(whole[: at + 1]) for at in range(start, len(whole))] for whole in wholes]

    def _forced(self, tokens: Tokens) -> float:
        """llama.cpp cannot echo, but reports the unbiased probability of a token forced on it."""
        *context, last = tokens
        forcing = {str(last): 1000}
        settings = {"max_tokens": 1, "temperature": 0, "logprobs": 1, "logit_bias": forcing}
        answer = self.connection.call("/completions", {"prompt": context, **settings})
        token = answer["choices"][0]["logprobs"]["content"][0]
        if token["id"] != last:
            raise LookupError("The token was not forced.")
        return float(token["logprob"])

    def _tokens(self, text: str) -> Tokens:
        """Tokenise with the tokenizer's BOS. Only ids are sent later, so none is added twice."""
        body = {"content": text, "add_special": True}
        return tuple(self.connection.call(f"{self.connection.root}/tokenize", body)["tokens"])

    def _text(self, prompt: Prompt) -> str:
        if isinstance(prompt, str):
            return prompt
        if prompt[-1].role == "assistant":
            return self._text(prompt[:-1]) + prompt[-1].content
        prompted, answering = self._turn_starts
        return self._templated(prompt).removesuffix(prompted) + answering

    @cached_property
    def _turn_starts(self) -> tuple[str, str]:
        """Return what follows the user's words in the template's prompt, and before an answer."""
        question, reply = Message("user", "§question§"), Message("assistant", "§reply§")
        opened = self._templated([question])
        prompted = opened.partition(question.content)[2]
        # Not as the last message, which the server would paste on and not put through the template.
        earlier = self._templated([question, reply, question]).partition(reply.content)[0]
        answering = earlier.partition(question.content)[2]
        if prompted.rstrip().endswith("<think>"):
            return prompted, f"{prompted}</think>\n\n"
        # A template with a switch for reasoning knows best how an answer begins without it.
        if not answering.startswith(prompted) and opened != self._templated([question], True):
            return prompted, prompted
        return prompted, answering

    def _templated(self, messages: Sequence[Message], thinking: bool = False) -> str:
        chosen = self.connection.extra_body.get("chat_template_kwargs") or {}
        body = {
            "messages": [message._asdict() for message in messages],
            "chat_template_kwargs": {**chosen, "enable_thinking": thinking},
        }
        return str(self.connection.call(f"{self.connection.root}/apply-template", body)["prompt"])


class Vllm:
    def __init__(self, connection: Connection) -> None:
        self.connection = connection
        self._answered = lru_cache(4096)(self._hello_answered)

    def encode(self, request: ScoreRequest) -> tuple[Tokens, list[Tokens]]:
        """Return the prompt's tokens, and those of the prompt with each continuation."""
        prompt, continuations = request.prompt, request.continuations
        if isinstance(prompt, str):
            context, *wholes = (self._tokens(prompt=prompt + more) for more in ("", *continuations))
            return context, wholes
        # The server gives a conversation's tokens, never its text. A reply's tokens are taken from
        # a short conversation, since some templates lose the system message if a reply is last.
        begun = prompt[-1].content if prompt[-1].role == "assistant" else ""
        opened = self._opened(prompt[:-1] if prompt[-1].role == "assistant" else prompt)
        # Two unlike replies share all that comes before a reply, and no more.
        start = self._answered(begun) if begun else _shared(*map(self._answered, "A1"))
        kept = shared_length(self._hello_opened, start)
        head = opened[: len(opened) - len(self._hello_opened) + kept]
        wholes = [head + self._answered(begun + more)[kept:] for more in continuations]
        return head + start[kept:], wholes

    def logprobs(self, wholes: Sequence[Tokens], start: int) -> list[list[float]]:
        if not self._reads_chosen_tokens:
            return [self._echoed(whole)[start:] for whole in wholes]
        steps = [[(w[:at], w[at]) for at in range(start, len(w))] for w in wholes]
        contexts = sorted({context for row in steps for context, _ in row})
        tokens = sorted({token for row in steps for _, token in row})
        found = dict(zip(contexts, self._chosen(contexts, tokens), strict=True))
        return [[found[context][token] for context, token in row] for row in steps]

    @cached_property
    def _reads_chosen_tokens(self) -> bool:
        """`logprob_token_ids` uses the prefix cache, as `echo` does not. Older servers lack it."""
        context = self._tokens(prompt="Hello")
        try:
            # More tokens than a server that ignores the field would list.
            self._chosen(context, [10, 11, 12])
        except (LookupError, TypeError, Rejected):
            return False
        return True

    def _chosen(self, prompt: Sequence[Tokens] | Tokens, tokens: list[int]) -> list[dict[int, Any]]:
        choices = self._complete(
            prompt, logprobs=1, logprob_token_ids=tokens, return_tokens_as_token_ids=True
        )
        listed = [choice["logprobs"]["top_logprobs"][0] for choice in choices]
        return [{token: top[f"token_id:{token}"] for token in tokens} for top in listed]

    def _echoed(self, tokens: Tokens) -> list[float]:
        values = self._complete(tokens, echo=True, logprobs=0)[0]["logprobs"]["token_logprobs"]
        if len(values) != len(tokens) + 1:
            raise LookupError("The prompt was not echoed.")
        return list(values[:-1])

    def _complete(self, prompt: Sequence[Tokens] | Tokens, **settings: object) -> list[Any]:
        body = {"prompt": prompt, "max_tokens": 1, "temperature": 0, **settings}
        choices = self.connection.call("/completions", body)["choices"]
        return sorted(choices, key=lambda choice: choice.get("index", 0))

    @cached_property
    def _hello_opened(self) -> Tokens:
        return self._opened([_HELLO])

    def _hello_answered(self, reply: str) -> Tokens:
        messages = [_HELLO._asdict(), Message("assistant", reply)._asdict()]
        return self._tokens(
            messages=messages, add_generation_prompt=False, continue_final_message=True
        )

    def _opened(self, messages: Sequence[Message]) -> Tokens:
        return self._tokens(messages=[message._asdict() for message in messages])

    def _tokens(self, **body: object) -> Tokens:
        """Tokenise with one BOS, the tokenizer's or the template's. Only ids are sent later."""
        return tuple(self.connection.call(f"{self.connection.root}/tokenize", body)["tokens"])


def _shared(a: Tokens, b: Tokens) -> Tokens:
    return a[: shared_length(a, b)]


_ENGINES: dict[str, type[LlamaCpp | Vllm]] = {"llamacpp": LlamaCpp, "vllm": Vllm}


class CannotScore(UserError):
    """The server has no way to give the scores that a request needs."""


@dataclass(frozen=True)
class Scorer:
    connection: Connection
    dialect: str

    @property
    def is_offered(self) -> bool:
        return self.dialect in _ENGINES

    def score(self, request: ScoreRequest) -> list[float]:
        if not self.is_offered:
            raise self.cannot_score(request.prompt)
        try:
            context, wholes = self._engine.encode(request)
            rows = self._engine.logprobs(wholes, scoring_start(context, wholes))
            totals = [math.fsum(row) for row in rows]
        except Rejected as error:
            if isinstance(error, ContentFiltered) or error.status not in (403, 404, 405, 501):
                raise
            raise self.cannot_score(request.prompt) from error
        except (LookupError, TypeError) as error:
            raise self.cannot_score(request.prompt) from error
        if not all(-9999 < total <= 0 for total in totals):
            raise self.cannot_score(request.prompt)
        return totals

    def cannot_score(self, prompt: Prompt) -> CannotScore:
        source = self.connection.source
        problem = f"{source.url} cannot score given text for {source.id}"
        if isinstance(prompt, str):
            return CannotScore(
                f"{problem}, which the intrinsic run needs (vLLM and llama.cpp can). For a "
                "prompted run add baseline=none, or take the baseline from local weights with "
                "model.base=<hub name or folder>."
            )
        return CannotScore(
            f"{problem}, which this readout needs (vLLM and llama.cpp can). "
            "Use readout=generate, or readout=letter where each answer is one token."
        )

    @cached_property
    def _engine(self) -> LlamaCpp | Vllm:
        return _ENGINES[self.dialect](self.connection)


def answer_scores(top: Mapping[str, float], spellings: Sequence[str]) -> list[float]:
    """Each token that spells an answer counts once, for its own spelling or else the first alike.

    A spelling that no token counts for has NaN.
    """
    words = [spelling.strip() for spelling in spellings]
    bare = [_bare(word) for word in words]
    counted: list[list[float]] = [[] for _ in words]
    for token, value in top.items():
        if token in words:
            counted[words.index(token)].append(value)
        elif _bare(token) and _bare(token) in bare:
            counted[bare.index(_bare(token))].append(value)
    return [min(log_sum(values), 0.0) if values else math.nan for values in counted]


def split_answer(top: Mapping[str, float], spellings: Sequence[str]) -> str | None:
    """Find an answer whose start alone is a likely token, so that the list lacks its score."""
    answers, listed = {_bare(word): word.strip() for word in spellings[::-1]}, set(map(_bare, top))
    for token in (_bare(token) for token, value in top.items() if value > _LIKELY):
        if not token or token in answers:
            continue
        for bare, word in answers.items():
            is_other_word = token in _ONE_LETTER_WORDS and bare in listed
            if bare.startswith(token.casefold()) and not is_other_word:
                return word
    return None


def without_article(
    scores: Sequence[float], spellings: Sequence[str], reply: str
) -> list[float] | None:
    """Return the scores that remain if the reply uses an answer as an article, or else None.

    Where that word was the likeliest, the rest are too small a part to choose by.
    """
    opening = _AS_ARTICLE.match(reply)
    is_article = [bool(opening and _bare(word) == _bare(opening[1])) for word in spellings]
    given = [at for at, score in enumerate(scores) if not math.isnan(score)]
    if not any(is_article[at] for at in given):
        return None
    leads = is_article[max(given, key=lambda at: scores[at])]
    return [math.nan if leads or is_article[at] else score for at, score in enumerate(scores)]


def _bare(token: str) -> str:
    """Drop punctuation and case. A single letter keeps its case, since "a" is not option A."""
    word = token.strip(_AROUND)
    return word if len(word) == 1 else word.casefold()
