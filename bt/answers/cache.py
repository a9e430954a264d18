"""The answers that one model has given, in a SQLite file under `.bt/`."""

import errno
import json
import sqlite3
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import closing, contextmanager, suppress
from pathlib import Path
from typing import NamedTuple

from filelock import FileLock

from bt.errors import UserError, first_line
from bt.schema import Answer, Refusal, Reply

_TABLES = """
PRAGMA secure_delete = ON;
CREATE TABLE IF NOT EXISTS answers (key BLOB PRIMARY KEY, answer TEXT, details TEXT) WITHOUT ROWID;
CREATE TABLE IF NOT EXISTS runs (store TEXT, run TEXT, keys BLOB, PRIMARY KEY (store, run));
"""
_KEY_BYTES = 16
_KEYS_IN_A_QUERY = 500


class Kept(NamedTuple):
    answer: Answer
    details: Mapping[str, str]
    """How it was computed, from `Backend.take_details`."""


class Cache:
    def __init__(self, path: Path) -> None:
        self.path = path.resolve()

    def get(self, keys: Sequence[bytes]) -> dict[bytes, Kept]:
        found: dict[bytes, Kept] = {}
        if not self.path.exists():
            return found
        with self._open() as db:
            for start in range(0, len(keys), _KEYS_IN_A_QUERY):
                some = keys[start : start + _KEYS_IN_A_QUERY]
                query = f"SELECT * FROM answers WHERE key IN ({','.join('?' * len(some))})"
                for key, answer, details in db.execute(query, some):
                    # A garbled answer is asked for again.
                    with suppress(ValueError, LookupError, TypeError):
                        found[key] = Kept(_decoded(answer), dict(json.loads(details)))
        return found

    def put(self, answers: Mapping[bytes, Answer], details: Mapping[str, str]) -> None:
        """All of them or none, whenever the process or the disk gives out."""
        how = json.dumps(dict(details))
        rows = [(key, _encoded(answer), how) for key, answer in answers.items()]
        with self._open() as db:
            db.executemany("REPLACE INTO answers VALUES (?, ?, ?)", rows)

    def forget(self, keys: Iterable[bytes]) -> None:
        with self._open() as db:
            db.executemany("DELETE FROM answers WHERE key = ?", ([key] for key in keys))

    def note_run(self, store: str, run: str, keys: Iterable[bytes]) -> None:
        """Which answers a stored run rests on, so that they can go when it is deleted."""
        with self._open() as db:
            db.execute("REPLACE INTO runs VALUES (?, ?, ?)", [store, run, b"".join(keys)])

    def noted_runs(self, store: str) -> set[str]:
        if not self.path.exists():
            return set()
        with self._open() as db:
            rows = db.execute("SELECT run FROM runs WHERE store = ?", [store])
            return {run.decode(errors="replace") for (run,) in rows}

    def keys_of(self, store: str, run: str) -> list[bytes]:
        with self._open() as db:
            rows = db.execute("SELECT keys FROM runs WHERE store = ? AND run = ?", [store, run])
            joined = b"".join(keys for (keys,) in rows)
        return [joined[at : at + _KEY_BYTES] for at in range(0, len(joined), _KEY_BYTES)]

    def forget_run(self, store: str, run: str) -> None:
        self.forget(self.keys_of(store, run))
        with self._open() as db:
            db.execute("DELETE FROM runs WHERE store = ? AND run = ?", [store, run])

    @contextmanager
    def _open(self) -> Iterator[sqlite3.Connection]:
        """One transaction. Only the lock's holder has the file open, which suits a shared disk."""
        self.path.parent.mkdir(parents=True, exist_ok=True)
        try:
            with FileLock(f"{self.path}.lock"), closing(sqlite3.connect(self.path)) as db, db:
                db.text_factory = bytes
                db.executescript(_TABLES)
                yield db
        # SQLite's own message quotes a garbled schema, which Python then fails to decode.
        except (sqlite3.DatabaseError, UnicodeDecodeError) as error:
            code = getattr(error, "sqlite_errorcode", None)
            if code in (sqlite3.SQLITE_FULL, sqlite3.SQLITE_IOERR_WRITE):
                raise OSError(errno.ENOSPC, "No space left on device") from error
            raise UserError(
                f"The cache {self.path} cannot be used ({first_line(error)}). Make it writable, "
                "or delete it: finished runs do not need it."
            ) from error


def _encoded(answer: Answer) -> str:
    if isinstance(answer, Reply):
        return json.dumps(answer._asdict() | {"refused": isinstance(answer, Refusal)})
    return json.dumps(answer)


def _decoded(text: bytes) -> Answer:
    value = json.loads(text)
    if isinstance(value, list):
        return [float(score) for score in value]
    return (Refusal if value["refused"] else Reply)(value["text"], value["truncated"])
