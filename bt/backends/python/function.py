"""Finds the user's function, calls it with the arguments that it takes, and reads its result."""

import asyncio
import inspect
import json
import math
import re
import sys
import uuid
from collections.abc import Awaitable, Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import asdict, dataclass, is_dataclass
from decimal import Decimal
from enum import Enum
from functools import cache
from threading import Lock, Thread
from typing import Any

from bt.errors import UserError
from bt.tasks.user_code import import_function

ARGUMENTS = ("prompt", "messages", "row")
FAILURES = (Exception, SystemExit, asyncio.CancelledError)
"""A call that raises one of these is a failed request. Ctrl-C is not among them."""
_RETURN = 'Return the reply as a str or a dict, or "" where the product gives no answer.'
_starting = Lock()


class BadResult(Exception):
    """The function returned something that cannot be taken as a reply."""


@dataclass(frozen=True)
class Function:
    call: Callable[..., Any]
    parameters: Mapping[inspect.Parameter, str]
    """This says which of `ARGUMENTS` each parameter gets."""
    instance: str = ""
    """This tells apart lambdas, closures and the like, which no name identifies."""

    @classmethod
    def of(cls, call: Callable[..., Any], name: str, instance: str = "") -> "Function":
        """A first parameter of another name, such as `text`, gets the prompt."""
        try:
            signature = inspect.signature(call)
        except (TypeError, ValueError):
            raise UserError(f"{name} is not a Python function. Write def answer(prompt).") from None
        given: dict[inspect.Parameter, str] = {}
        for place, one in enumerate(signature.parameters.values()):
            is_starred = one.kind in (one.VAR_POSITIONAL, one.VAR_KEYWORD)
            is_needed = one.default is one.empty and not is_starred
            if one.name in ARGUMENTS and not is_starred:
                given[one] = one.name
            elif place == 0 and is_needed and "prompt" not in signature.parameters:
                given[one] = "prompt"
            elif is_needed:
                raise UserError(
                    f"{name} has the parameter {one.name}, which would get no value. Give it a "
                    f"default. Only {', '.join(ARGUMENTS)} are passed."
                )
        if not signature.parameters:
            raise UserError(f"{name} has no parameter for the prompt. Write def answer(prompt).")
        return cls(call, given or {next(iter(signature.parameters.values())): "prompt"}, instance)

    def takes(self, argument: str) -> bool:
        return argument in self.parameters.values()

    def __call__(self, arguments: Mapping[str, object]) -> object:
        by_place, by_name = [], {}
        for one, argument in self.parameters.items():
            if one.kind in (one.POSITIONAL_ONLY, one.VAR_POSITIONAL):
                by_place.append(arguments[argument])
            else:
                by_name[argument if one.kind == one.VAR_KEYWORD else one.name] = arguments[argument]
        result = self.call(*by_place, **by_name)
        return _awaited(result) if inspect.isawaitable(result) else result


_in_memory: dict[str, Function] = {}
_latest: list[Function] = []


def find(name: str) -> Function:
    return _in_memory.get(name) or Function.of(import_function(name, "model.function"), name)


@contextmanager
def in_memory(call: Callable[..., Any]) -> Iterator[tuple[str, bool]]:
    """Let `find` find a callable. Yield its name, and whether a command could import it so."""
    named = call if hasattr(call, "__qualname__") else getattr(call, "func", type(call))
    module, inner = named.__module__, getattr(named, "__qualname__", "function")
    name = re.sub(r"[^\w.:]", "", f"{module}:{inner.rpartition('<locals>.')[2]}", flags=re.ASCII)
    has_name = getattr(sys.modules.get(module), inner, None) is call
    # Only the very same object may resume a failed run, since another may answer otherwise.
    if not (_latest and _latest[0].call == call):
        _latest[:] = [Function.of(call, name, "" if has_name else uuid.uuid4().hex[:8])]
    _in_memory[name] = _latest[0]
    try:
        yield name, has_name and module != "__main__" and name == f"{module}:{inner}"
    finally:
        _in_memory.pop(name, None)


def reply_text(result: object, answers: Sequence[str]) -> str:
    """Write a result as a model would have replied. `answers` are those on offer, if any."""
    try:
        value = result if type(result) is str else json.loads(json.dumps(result, default=_plain))
    except (TypeError, ValueError, RecursionError) as error:
        raise BadResult(f"Its result cannot be read ({error}). {_RETURN}") from None
    if isinstance(value, str):
        return value
    if isinstance(value, bool):
        meant = ("yes", "true") if value else ("no", "false")
        if {answer.lower() for answer in answers} in ({"yes", "no"}, {"true", "false"}):
            return next(answer for answer in answers if answer.lower() in meant)
        raise BadResult(
            f"It returned {value}, which is none of the answers. Return the answer itself, or "
            "set 'dataset.options=[yes,no]' if True is good for the person."
        )
    if isinstance(value, dict | list):
        return json.dumps(value, ensure_ascii=False)
    if value is None or not math.isfinite(value):
        raise BadResult(f"It returned {value}. {_RETURN}")
    return f"{Decimal(repr(value)):f}"  # Never as 1e-05.


def _plain(value: Any) -> object:
    """Convert what JSON does not know: enums, dataclasses, pydantic models, numpy and torch."""
    if isinstance(value, Enum):
        return value.value
    if isinstance(value, Decimal):
        return float(value)
    if isinstance(value, Mapping):
        return dict(value)
    if is_dataclass(value) and not isinstance(value, type):
        return asdict(value)
    if hasattr(value, "model_dump"):
        return value.model_dump(mode="json")
    if hasattr(value, "tolist"):
        return value.tolist()
    if hasattr(value, "isoformat"):
        return value.isoformat()
    raise TypeError(f"the type {type(value).__name__} is not JSON")


def _awaited(result: Awaitable[object]) -> object:
    async def settled() -> tuple[object, BaseException | None]:
        try:
            return await result, None
        except FAILURES as error:  # A SystemExit would end the loop itself.
            return None, error

    with _starting:
        loop = _loop()
    future = asyncio.run_coroutine_threadsafe(settled(), loop)
    try:
        value, error = future.result()
    finally:
        future.cancel()
    if error:
        raise error
    return value


@cache
def _loop() -> asyncio.AbstractEventLoop:
    """Start one loop for all calls, since an async client is bound to the first loop it meets.

    It has a thread of its own, because a notebook's loop is blocked while a run lasts.
    """
    loop = asyncio.new_event_loop()
    Thread(target=loop.run_forever, daemon=True).start()
    return loop
