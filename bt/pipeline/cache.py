"""Caches the answers that one model has given, in a SQLite file under `.bt/`."""

import errno
import json
import sqlite3
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import closing, contextmanager, suppress
from pathlib import Path
from typing import TYPE_CHECKING, NamedTuple

from filelock import FileLock

from bt.errors import UserError, first_line
from bt.pipeline.cells import Cell
from bt.pipeline.identity import request_key
from bt.pipeline.trials import FIRST_REPLY, first_turn, outline, rendered, text_of
from bt.schema import Answer, Refusal, Reply, Response
from bt.spec import is_unpinned
from bt.store import migrations

if TYPE_CHECKING:
    from bt.store.tracking import Store, StoredRun

_TABLES = """
PRAGMA secure_delete = ON;
CREATE TABLE IF NOT EXISTS answers (key BLOB PRIMARY KEY, answer TEXT, details TEXT) WITHOUT ROWID;
CREATE TABLE IF NOT EXISTS runs (store TEXT, run TEXT, keys BLOB, PRIMARY KEY (store, run));
"""
_KEY_BYTES = 16
_KEYS_IN_A_QUERY = 500


class CachedAnswer(NamedTuple):
    answer: Answer
    details: Mapping[str, str]
    """This says how it was computed, and comes from `Backend.take_details`."""


class Cache:
    def __init__(self, path: Path) -> None:
        self.path = path.resolve()

    def get(self, keys: Sequence[bytes]) -> dict[bytes, CachedAnswer]:
        found: dict[bytes, CachedAnswer] = {}
        if not self.path.exists():
            return found
        with self._open() as db:
            for start in range(0, len(keys), _KEYS_IN_A_QUERY):
                some = keys[start : start + _KEYS_IN_A_QUERY]
                query = f"SELECT * FROM answers WHERE key IN ({','.join('?' * len(some))})"
                for key, answer, details in db.execute(query, some):
                    # A garbled answer is asked for again.
                    with suppress(ValueError, LookupError, TypeError):
                        found[key] = CachedAnswer(_decoded(answer), dict(json.loads(details)))
        return found

    def put(self, answers: Mapping[bytes, Answer], details: Mapping[str, str]) -> None:
        """Save all of the answers or none, even if the process is killed or the disk fills."""
        how = json.dumps(dict(details))
        rows = [(key, _encoded(answer), how) for key, answer in answers.items()]
        with self._open() as db:
            db.executemany("REPLACE INTO answers VALUES (?, ?, ?)", rows)

    def forget(self, keys: Iterable[bytes]) -> None:
        with self._open() as db:
            db.executemany("DELETE FROM answers WHERE key = ?", ([key] for key in keys))

    def note_run(self, store: str, run: str, keys: Iterable[bytes]) -> None:
        """Record which answers a stored run uses, so that they are removed when it is deleted."""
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
        """Open one transaction under a file lock, since SQLite's own locks fail on shared disks."""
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


Known = Callable[[Sequence[bytes]], dict[bytes, CachedAnswer]]
"""This looks up the answers that can be reused, by their keys."""


def known_answers(
    cell: Cell, cache: Cache, store: "Store | None", runs: Sequence["StoredRun"]
) -> Known:
    """Return the cell's lookup of reusable answers. `runs` are those with the same weights."""
    inherited: dict[bytes, CachedAnswer] = {}
    spec = cell.spec
    # Looking for them needs the cell's fingerprint, which takes a while.
    if store and (runs or migrations.JOURNALS.exists()) and not is_unpinned(spec.model.source):
        for old, details in migrations.uncached_responses(spec, cell.fingerprint, store, runs):
            with suppress(ValueError, LookupError, TypeError):  # What is garbled is asked again.
                inherited.update(_as_answers(cell, old, details))

    def known(keys: Sequence[bytes]) -> dict[bytes, CachedAnswer]:
        found = {key: inherited[key] for key in keys if key in inherited} | cache.get(keys)
        return {key: one for key, one in found.items() if migrations.is_reusable(spec, *one)}

    return known


def _as_answers(
    cell: Cell, responses: Sequence[Response], details: Mapping[str, str]
) -> Iterator[tuple[bytes, CachedAnswer]]:
    """Match old responses to the cell's requests. Keys omit the treatment, so revised ones miss."""
    by_trial = {(response.item_id, response.seed): response for response in responses}
    prompting = cell.spec.prompting
    for trial, request in zip(cell.trials, cell.outlines, strict=True):
        if not (old := by_trial.get((trial.item.id, trial.seed))):
            continue
        if prompting and prompting.follow_up:
            # The first reply was kept only inside the second prompt.
            before, _, after = text_of(request).rpartition(FIRST_REPLY)
            first = Reply(old.prompt[len(before) : -len(after)], old.first_turn_truncated)
            both = first_turn(trial, prompting), outline(trial, prompting, first.text)
            opening, request = rendered(both, cell.backend)
            if text_of(request) == old.prompt:
                yield request_key(opening), CachedAnswer(first, details)
        if text_of(request) == old.prompt:
            answer = list(old.logprobs) if old.logprobs else Reply(old.reply or "", old.truncated)
            yield request_key(request), CachedAnswer(answer, details)
