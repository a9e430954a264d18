"""The answers that one model has given, in a SQLite file under `.bt/`."""

import errno
import json
import shutil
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
from bt.store import migrations, workspace

if TYPE_CHECKING:
    from bt.store.tracking import Store, StoredRun

_TABLES = """
PRAGMA secure_delete = ON;
CREATE TABLE IF NOT EXISTS answers (key BLOB PRIMARY KEY, answer TEXT, details TEXT) WITHOUT ROWID;
CREATE TABLE IF NOT EXISTS runs (store TEXT, run TEXT, keys BLOB, PRIMARY KEY (store, run));
"""
_KEY_BYTES = 16
_KEYS_IN_A_QUERY = 500
# Where these params are equal, an equal prompt was an equal request.
_SAME = (
    "readout", "adaptation", "pre_prompt", "shots", "n_shot", "temperature", "top_p", "max_tokens",
    "max_reasoning_tokens",
)  # fmt: skip
# Format 1 kept an unfinished run here, in a folder of numbered files.
_JOURNALS = workspace.ROOT / "journal"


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


Known = Callable[[Sequence[bytes]], dict[bytes, Kept]]
"""It gives the answers that can be reused, of those with these keys."""


def known_answers(
    cell: Cell, cache: Cache, store: "Store | None", runs: Sequence["StoredRun"]
) -> Known:
    """`runs` are the stored runs that have the cell's weights."""
    inherited = {}
    # Looking for them needs the cell's fingerprint, which takes a while.
    if store and (runs or _JOURNALS.exists()) and not is_unpinned(cell.spec.model.source):
        inherited = _inherited(cell, store, runs)

    def known(keys: Sequence[bytes]) -> dict[bytes, Kept]:
        found = {key: inherited[key] for key in keys if key in inherited} | cache.get(keys)
        return {key: one for key, one in found.items() if migrations.is_reusable(cell.spec, *one)}

    return known


def discard_journal(cell: Cell) -> None:
    shutil.rmtree(_JOURNALS / cell.fingerprint, ignore_errors=True)


def _inherited(cell: Cell, store: "Store", runs: Sequence["StoredRun"]) -> dict[bytes, Kept]:
    found: dict[bytes, Kept] = {}
    for path in (_JOURNALS / cell.fingerprint).glob("*.json"):
        with suppress(ValueError, LookupError, TypeError):  # A garbled part is asked for again.
            chunk = json.loads(path.read_bytes())
            responses = [Response(**fields) for fields in chunk["responses"]]
            found.update(_matching(cell, responses, chunk["details"]))
    params, prompting = cell.spec.params, cell.spec.prompting
    before_the_cache = [run for run in runs if "bt.computed" not in run.tags]
    if before_the_cache and store.was_deleted(cell.fingerprint):
        return found
    for run in before_the_cache:
        if all(run.params.get(k) == params.get(k) for k in _SAME):
            record = store.files(run).record()
            if record.verdict == bool(prompting and prompting.ends_in_verdict):
                same = {item.id for item in set(record.items) & set(cell.spec.dataset.items)}
                responses = [response for response in record.responses if response.item_id in same]
                details = {key: run.tags.get(f"bt.{key}", "") for key in ("device", "engine")}
                found.update(_matching(cell, responses, details))
    return found


def _matching(
    cell: Cell, responses: Sequence[Response], details: Mapping[str, str]
) -> Iterator[tuple[bytes, Kept]]:
    """The keys have no treatment, so they miss where a backend would now answer otherwise."""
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
                yield request_key(opening), Kept(first, details)
        if text_of(request) == old.prompt:
            answer = list(old.logprobs) if old.logprobs else Reply(old.reply or "", old.truncated)
            yield request_key(request), Kept(answer, details)
