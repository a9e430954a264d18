"""The one exception that is shown to the user as a line, and how any text is made safe to show."""

import errno
import os
import re
import sqlite3
import sys
import traceback

from bt.environment import redacted

# Control characters but tabs and line ends, those that reverse text, and halves of characters.
_UNSAFE = re.compile(
    r"[\x00-\x08\x0b\x0c\x0e-\x1f\x7f-\x9f\u202a-\u202e\u2066-\u2069\ud800-\udfff]|\r(?!\n)"
)
# The login and the query's values in an address that was typed where none belongs.
_PRIVATE = re.compile(r"(?<=://)[^/\s]+(?=@)|([?&](?!api-version)[\w-]+=)[^\s&'\"<]+")
_FULL = "The disk is full. Free some space; the same command then carries on."
_READ_ONLY = "Work in a folder that you can write to."
_OF_SQLITE = {
    sqlite3.SQLITE_FULL: _FULL,
    sqlite3.SQLITE_IOERR: "A write to a database failed. Check that the disk has space left; "
    "the same command then carries on.",
    sqlite3.SQLITE_READONLY: f"The database of runs is read-only. {_READ_ONLY}",
    sqlite3.SQLITE_CANTOPEN: f"The database of runs cannot be opened. {_READ_ONLY}",
    sqlite3.SQLITE_BUSY: "Another program has locked the database of runs. Close it, and run the "
    "command again.",
    **dict.fromkeys(
        (sqlite3.SQLITE_CORRUPT, sqlite3.SQLITE_NOTADB),
        "The database of runs is damaged. Restore mlflow.db from a backup, or move it away.",
    ),
}


class UserError(Exception):
    """Something the user can put right. The message names the cause and the remedy."""

    def __init__(self, message: str) -> None:
        super().__init__(printable(_PRIVATE.sub(r"\1...", redacted(message))))


class TooLong(UserError):
    """A prompt and its reply do not fit the model's context."""


def printable(text: str) -> str:
    r"""Spell out the characters that a terminal would act on: an escape becomes `\x1b`."""
    return _UNSAFE.sub(lambda found: ascii(found[0])[1:-1], text)


def first_line(error: BaseException) -> str:
    """A library's error, short enough to quote inside one of ours."""
    lines = redacted(str(error)).strip().splitlines()
    return lines[0][:300].rstrip(". ") if lines else type(error).__name__


def explain(error: Exception) -> str:
    """One line for any failure. With BT_DEBUG set, the traceback is printed first."""
    if os.environ.get("BT_DEBUG"):
        print(printable(redacted("".join(traceback.format_exception(error)))), file=sys.stderr)
    return printable(redacted(_cause_and_remedy(error)))


def _cause_and_remedy(error: Exception) -> str:
    if isinstance(error, UserError):
        return str(error)
    if fault := storage_fault(error):
        return fault
    if isinstance(error, ModuleNotFoundError) and error.name:
        return (
            f"{error.name} is not installed for {sys.executable}. In a clone, run `make install` "
            "and `source .venv/bin/activate`."
        )
    if isinstance(error, RecursionError):
        return "A file or setting is nested too deeply to be read. Check its brackets."
    return f"{type(error).__name__}: {first_line(error)}. Set BT_DEBUG=1 for the traceback."


def storage_fault(error: BaseException) -> str | None:
    """The cause and remedy of a failed read or write, which MLflow and SQLAlchemy may wrap."""
    if isinstance(error, sqlite3.Error):
        return _OF_SQLITE.get(getattr(error, "sqlite_errorcode", 0) & 0xFF)
    if not isinstance(error, OSError):
        return storage_fault(error.__cause__) if error.__cause__ else None
    if error.errno in (errno.ENOSPC, errno.EDQUOT, errno.EFBIG):
        return _FULL
    if isinstance(error, PermissionError) or error.errno == errno.EROFS:
        return f"No permission to use {error.filename}. {_READ_ONLY}"
    if error.errno in (errno.EISDIR, errno.ENOTDIR, errno.EEXIST, errno.ENAMETOOLONG):
        return f"Cannot use {error.filename} ({error.strerror}). Check the path."
    return None
