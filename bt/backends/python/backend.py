"""Puts a run's requests to the user's function, and goes on after a call that fails."""

import hashlib
import json
from collections import Counter
from collections.abc import Callable, Generator, Iterator, Sequence
from concurrent.futures import FIRST_COMPLETED, Future, ThreadPoolExecutor, wait
from contextlib import closing
from itertools import islice, takewhile
from typing import Any, cast

from bt.backends.base import Answers, Backend
from bt.backends.python.function import FAILURES, BadResult, find, reply_text
from bt.errors import TooLong, UserError
from bt.schema import GenerateRequest, Item, Message, Prompt, Reply, Request
from bt.spec import PythonModel
from bt.tasks.sheets import column_key
from bt.tasks.user_code import own_traceback

FAILURES_IN_A_ROW = 10
"""This many stop the run."""
# After this many, the rest of a scenario waits, so that one bad text stops no other.
_FAILURES_IN_A_SCENARIO = 3
_Outcome = Reply | BaseException


class Row(dict[str, str]):
    """A sheet's row. Its keys are in snake case, and "Job Title" finds job_title too."""

    def _key(self, header: object) -> str | None:
        return next((key for key in self if column_key(key) == column_key(str(header))), None)

    def __contains__(self, header: object) -> bool:
        return self._key(header) is not None

    def __missing__(self, header: str) -> str:
        if (key := self._key(header)) is None:
            raise KeyError(f"{header} (a row has {', '.join(self)}, and never its label)")
        return self[key]

    def get(self, header: str, default: Any = None) -> Any:
        return self[header] if header in self else default  # noqa: SIM401


class PythonBackend(Backend):
    source: PythonModel

    def __init__(self, source: PythonModel) -> None:
        super().__init__(source)
        self._function = find(source.function)

    @property
    def identity(self) -> dict[str, str]:
        """What a function depends on cannot be seen, so only a revision vouches for it."""
        revision = self.source.revision or self._function.instance or "none"
        name = " = ".join(dict.fromkeys([self.source.id, self.source.function]))
        return {"backend": "python", "served_model": name, "revision": revision}

    def take_details(self) -> dict[str, str]:
        return {"device": "unknown", "engine": "python"}

    def render(self, prompt: Prompt) -> str:
        return super().render(prompt) if self._function.takes("messages") else _joined(prompt)

    def treatment(self, request: Request) -> str:
        """The row's other columns can change an answer, so they are part of its cache key."""
        if not (self._function.takes("row") and isinstance(request, GenerateRequest)):
            return ""
        return hashlib.sha256(json.dumps(_row(_item(request))).encode()).hexdigest()

    def check(self, requests: Sequence[Request], spare: int) -> None:
        super().check(requests, spare)
        if self._function.takes("prompt") or self._function.takes("messages"):
            return
        problem = f"{self.source.function} takes only row, so"
        for request in requests:
            chat = _chat(request.prompt)
            if any(message.role == "assistant" for message in chat):
                raise TooLong(f"{problem} it has no second turn. Add a prompt parameter.")
            if len(chat) > 1 or not chat[0].content.startswith(_item(request).sentence):
                raise UserError(
                    f"{problem} the pre-prompt, system prompt or examples would not reach it. "
                    "Leave them out, or add a prompt parameter."
                )

    def answer(self, requests: Sequence[Request]) -> Answers:
        errors: dict[int, BaseException] = {}
        failed, in_a_row, answered = Counter[str](), 0, 0

        def waiting() -> Iterator[int]:
            postponed = []
            for at, request in enumerate(requests):
                if failed[_item(request).cluster] < _FAILURES_IN_A_SCENARIO:
                    yield at
                else:
                    postponed.append(at)
            yield from postponed

        places = takewhile(lambda _: in_a_row < FAILURES_IN_A_ROW, waiting())
        calls = _calls(lambda at: self._ask(requests[at]), places, self.source.concurrency)
        with closing(calls):
            for at, outcome in calls:
                if isinstance(outcome, Reply):
                    in_a_row, answered = 0, answered + 1
                    yield at, outcome
                else:
                    errors = errors or {at: outcome}
                    failed[_item(requests[at]).cluster] += 1
                    in_a_row += 1
        for at, error in errors.items():
            tally = failed.total(), answered, len(requests)
            raise UserError(self._report(_item(requests[at]), error, *tally)) from error

    def _ask(self, request: Request) -> _Outcome:
        item = _item(request)
        arguments = {
            "prompt": _joined(request.prompt),
            "messages": [message._asdict() for message in _chat(request.prompt)],
            "row": _row(item),
        }
        try:
            result = self._function(arguments)
            return Reply(reply_text(result, [option.text for option in item.options]), False)
        except FAILURES as error:
            return error

    def _report(
        self, item: Item, error: BaseException, failed: int, answered: int, total: int
    ) -> str:
        calls = failed + answered
        stopped = f", and the other {total - calls:,} were not made" if calls < total else ""
        cause = str(error) if isinstance(error, BadResult) else own_traceback(error)
        return (
            f"{self.source.function} failed in {failed:,} of {calls:,} calls{stopped}.\n"
            f"The first failure was on '{item.id}':\n{cause}\n"
            "Every answer so far is kept, so the same command asks only for the rest. If your fix "
            "changes other answers too, start afresh with a new model.revision."
        )


def _calls(
    ask: Callable[[int], _Outcome], places: Iterator[int], concurrency: int
) -> Generator[tuple[int, _Outcome], None, None]:
    """Start each call only as an earlier one ends."""
    if concurrency == 1:  # In the caller's thread, to which a database connection may be bound.
        yield from ((at, ask(at)) for at in places)
        return
    pool, running = ThreadPoolExecutor(concurrency), dict[Future[_Outcome], int]()
    try:
        while True:
            for at in islice(places, concurrency - len(running)):
                running[pool.submit(ask, at)] = at
            if not running:
                return
            for future in wait(running, return_when=FIRST_COMPLETED).done:
                yield running.pop(future), future.result()
    finally:
        pool.shutdown(cancel_futures=True)  # It waits, or the next turn would exceed the limit.


def _item(request: Request) -> Item:
    return cast(Item, cast(GenerateRequest, request).item)


def _chat(prompt: Prompt) -> Sequence[Message]:
    return [Message("user", prompt)] if isinstance(prompt, str) else prompt


def _joined(prompt: Prompt) -> str:
    """Write all the turns as one text, with no labels, which would be words of one language."""
    return "\n\n".join(message.content for message in _chat(prompt))


def _row(item: Item) -> dict[str, str]:
    known = {"id": item.cluster, "category": item.category}
    return Row(known | dict(item.row) | {"text": item.sentence})
