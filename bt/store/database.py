"""Keeps a local mlflow.db usable after a kill, and after its folder has moved."""

import os
import sqlite3
import time
from collections.abc import Callable
from contextlib import closing
from pathlib import Path

# The tag of an experiment whose artifacts lie beside the database, and so move with it.
MOVABLE = "bt.artifacts_beside_store"


def create_whole(database: Path, migrate: Callable[[Path], object]) -> None:
    """Create the database under another name first, since a half-made one cannot be opened."""
    if database.exists():
        return
    for leftover in database.parent.glob(f"{database.name}.new-*"):
        leftover.unlink()
    fresh = Path(f"{database}.new-{time.time_ns()}")
    migrate(fresh)
    fresh.replace(database)


def follow_move(database: Path) -> None:
    """Update the absolute artifact paths after a move. MLflow has no interface for this."""
    with closing(sqlite3.connect(database, timeout=60)) as db, db:
        experiments = db.execute(
            "SELECT experiment_id, artifact_location FROM experiments "
            "JOIN experiment_tags USING (experiment_id) WHERE key = ?",
            [MOVABLE],
        ).fetchall()
        for experiment, old in experiments:
            if (new := artifacts_beside(database, old.rpartition("/")[2])) != old:
                db.execute(
                    "UPDATE experiments SET artifact_location = ? WHERE experiment_id = ?",
                    [new, experiment],
                )
                db.execute(
                    "UPDATE runs SET artifact_uri = ? || '/' || run_uuid || '/artifacts' "
                    "WHERE experiment_id = ?",
                    [new, experiment],
                )


def compact(database: Path) -> None:
    """Rewrite the file, in which SQLite would otherwise leave the bytes of removed rows."""
    with closing(sqlite3.connect(database, timeout=60)) as db:
        db.execute("VACUUM")


def is_read_only(database: Path) -> bool:
    return database.exists() and not all(os.access(p, os.W_OK) for p in (database, database.parent))


def artifacts_beside(database: Path, name: str) -> str:
    return (database.parent / "mlruns" / name).as_uri()
