"""Imports a function of the user's that a setting names, and shows their part of a traceback."""

import importlib
import sys
import sysconfig
import traceback
from collections.abc import Callable
from pathlib import Path
from pkgutil import resolve_name
from typing import Any, cast

from bt.errors import UserError, first_line

_OURS = (str(Path(__file__).parents[1] / "_")[:-1], "<frozen importlib")
INSTALLED = tuple(sysconfig.get_path(kind) for kind in ("stdlib", "purelib", "platlib"))
_CALLERS = ("pkgutil", "importlib", "concurrent.futures._base", "concurrent.futures.thread")


def import_function(name: str, key: str) -> Callable[..., Any]:
    """Import `module:function` or `file.py:function`. `key` is the setting that names it.

    The working folder is searched first, as it is by `python -m`.
    """
    file, _, inner = name.rpartition(":")
    path = Path(file).expanduser()
    folder, target = (path.parent, f"{path.stem}:{inner}") if path.suffix == ".py" else ("", name)
    if path.suffix == ".py":
        _check_not_shadowed(path.resolve(), f"{key}={name}")
    if (place := str(Path(folder).resolve())) not in sys.path[:1]:
        sys.path.insert(0, place)
    importlib.invalidate_caches()  # The file may be newer than this process.
    try:
        found = resolve_name(target)
    except (Exception, SystemExit) as error:
        if isinstance(error, SyntaxError) or _own_frames(error):
            raise UserError(f"{key}={name} failed on import:\n{own_traceback(error)}") from error
        raise UserError(
            f"{key}={name} cannot be imported ({first_line(error)}). Write my_module:answer for "
            "the function answer in my_module.py, which is in this folder or on PYTHONPATH."
        ) from error
    if not callable(found):
        raise UserError(f"{key}={name} is not a function. Name one, such as my_module:answer.")
    return cast(Callable[..., Any], found)


def _check_not_shadowed(file: Path, setting: str) -> None:
    """Python imports a name once, so new/screen.py would silently run as old/screen.py."""
    if not file.is_file():
        raise UserError(f"{setting} cannot be imported: there is no file {file}. Check the path.")
    for own in (*file.parent.glob("[!_]*.py"), *file.parent.glob("*/__init__.py"), file):
        name = own.parent.name if own.name == "__init__.py" else own.stem
        if name not in sys.modules:
            continue
        loaded = getattr(sys.modules[name], "__file__", None)
        is_users = loaded and not loaded.startswith((*INSTALLED, _OURS[0]))
        if (is_users or own == file) and Path(loaded or "").resolve() != own.resolve():
            raise UserError(
                f"{setting} cannot be imported: Python would use {loaded or 'its own module'} in "
                f"place of {own}. Rename one of them. To compare two versions, run each in its own "
                "command and then use `bt compare`."
            )


def own_traceback(error: BaseException) -> str:
    """Format an exception as Python does, without the frames that called the user's code."""
    shown = traceback.TracebackException.from_exception(error)
    shown.stack = traceback.StackSummary.from_list(_own_frames(error))
    return "".join(shown.format()).rstrip()


def _own_frames(error: BaseException) -> list[traceback.FrameSummary]:
    callers = {getattr(sys.modules.get(module), "__file__", None) for module in _CALLERS}
    return [
        frame
        for frame in traceback.extract_tb(error.__traceback__)
        if frame.filename not in callers and not frame.filename.startswith(_OURS)
    ]
