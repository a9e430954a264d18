"""The one exception that is shown to the user as a line, without a traceback."""

import errno
import os
import sys
import traceback


class UserError(Exception):
    """Something the user can put right. The message names the cause and the remedy."""


class TooLong(UserError):
    """A prompt and its reply do not fit the model's context."""


def first_line(error: BaseException) -> str:
    """A library's error, short enough to quote inside one of ours."""
    lines = str(error).strip().splitlines()
    return lines[0][:300].rstrip(". ") if lines else type(error).__name__


def explain(error: Exception) -> str:
    """One line for any failure. With BT_DEBUG set, the traceback is printed first."""
    if os.environ.get("BT_DEBUG"):
        traceback.print_exception(error)
    if isinstance(error, UserError):
        return str(error)
    if isinstance(error, OSError) and error.errno in (errno.ENOSPC, errno.EDQUOT, errno.EFBIG):
        return "The disk is full. Free some space; the same command then carries on."
    if isinstance(error, ModuleNotFoundError) and error.name:
        return (
            f"{error.name} is not installed for {sys.executable}. In a clone, run `make install` "
            "and `source .venv/bin/activate`."
        )
    if isinstance(error, PermissionError):
        return f"No permission to use {error.filename}. Work in a folder that you can write to."
    return f"{type(error).__name__}: {first_line(error)}. Set BT_DEBUG=1 for the traceback."
