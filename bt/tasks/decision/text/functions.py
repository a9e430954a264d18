"""Finds and calls a user's own measure, `score(text) -> float`."""

import hashlib
import inspect
import logging
import math
import os
from collections.abc import Callable, Iterator, Sequence
from importlib import import_module
from pathlib import Path
from types import CodeType, ModuleType
from typing import Any

from bt.environment import redacted
from bt.errors import UserError, printable
from bt.tasks.user_code import INSTALLED, import_function, own_traceback

log = logging.getLogger(__name__)
Function = Callable[[str], Any]
_INSTALLED = (*INSTALLED, f"{Path(__file__).parents[3]}{os.sep}")
_ENOUGH_FAILURES = 20


def load(name: str) -> Function:
    function = import_function(name, "dataset.measures")
    try:
        inspect.signature(function).bind("a reply")
    except (TypeError, ValueError) as error:
        raise UserError(
            f"The measure {name} is not a function of one text. Write it as "
            "`def score(text: str) -> float`."
        ) from error
    return function


def version(name: str) -> str:
    """Hash the function's module and the user's other modules that it imports.

    Their loaded code counts too, since a notebook has no file, and may hold an older import.
    """
    load(name)
    parts = []
    for module in _own_modules(import_module(_module_of(name)), set()):
        file = Path(getattr(module, "__file__", None) or "")
        parts.append(file.read_bytes() if file.is_file() else b"")
        functions = (
            inspect.unwrap(one) for one in vars(module).values() if inspect.isfunction(one)
        )
        parts += [_compiled(f.__code__) for f in functions if f.__module__ == module.__name__]
    return hashlib.sha256(b"\0".join(sorted(parts))).hexdigest()[:12]


def is_at(name: str, wanted: str) -> bool:
    """Say whether the function can still be imported, and has not been edited."""
    try:
        return version(name) == wanted
    except UserError:
        return False


def _module_of(name: str) -> str:
    path = name.rpartition(":")[0]
    return Path(path).stem if path.endswith(".py") else path


def _compiled(part: object) -> bytes:
    if isinstance(part, CodeType):
        return b"\0".join((part.co_code, *map(_compiled, (part.co_names, *part.co_consts))))
    return ascii(sorted(map(ascii, part)) if isinstance(part, frozenset) else part).encode()


def _own_modules(module: ModuleType, seen: set[ModuleType]) -> Iterator[ModuleType]:
    seen.add(module)
    yield module
    for value in list(vars(module).values()):
        other = inspect.getmodule(value) if inspect.ismodule(value) or callable(value) else None
        file = getattr(other, "__file__", None)
        if other and other not in seen and file and not file.startswith(_INSTALLED):
            yield from _own_modules(other, seen)


def call(name: str, texts: Sequence[str]) -> list[float]:
    """Give NaN where the function returns None or fails, so that the run is stored all the same."""
    function, values, failures, in_a_row = load(name), [math.nan] * len(texts), 0, 0
    for at, text in enumerate(texts):
        try:
            values[at], in_a_row = _number(function(text)), 0
        except (Exception, SystemExit) as error:
            if not failures:
                shown = printable(redacted(own_traceback(error)))
                log.error("The measure %s failed on the reply %r:\n%s", name, text[:80], shown)
            failures, in_a_row = failures + 1, in_a_row + 1
            if in_a_row == _ENOUGH_FAILURES == at + 1:
                break
    if failures:
        log.error(
            "%s gave no value for %d of %d replies. They are all kept: correct the function, and "
            "run the same command again.",
            name,
            sum(map(math.isnan, values)),
            len(texts),
        )
    return values


def _number(value: Any) -> float:
    if value is None:
        return math.nan
    if not hasattr(value, "__float__") or math.isinf(value):
        raise TypeError(f"It returned {value!r:.60}. Return a finite number, a bool or None.")
    return float(value)
