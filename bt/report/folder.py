"""A report's folder, which may hold the user's own files too."""

import hashlib
import json
from pathlib import Path
from shutil import copytree

from bt.errors import UserError, first_line

_CONTENTS = ".contents.json"


def code_version() -> str:
    """Hash the code that words or draws a report, so that any edit to it is noticed."""
    package = Path(__file__).parents[1]
    files = sorted(
        path for room in ("report", "compare", "tasks") for path in (package / room).rglob("*.*")
    )
    files = [path for path in files if path.suffix != ".pyc"]
    return hashlib.sha256(b"".join(path.read_bytes() for path in files)).hexdigest()


def holds(folder: Path, content: str) -> bool:
    """Say whether the report that `content` identifies is there, whole."""
    listed, files = _listed(folder)
    return listed == content and all(path.is_file() for path in files)


def replace(folder: Path, fresh: Path, content: str) -> None:
    names = [path.relative_to(fresh).as_posix() for path in fresh.rglob("*") if path.is_file()]
    try:
        remove_report(folder)
        for name in names:
            if name.endswith(".png"):  # A report of format 1 has no list, and a PDF of each figure.
                (folder / name).with_suffix(".pdf").unlink(missing_ok=True)
        copytree(fresh, folder, dirs_exist_ok=True)
        (folder / _CONTENTS).write_text(json.dumps([content, names]), encoding="utf-8")
    except OSError as error:
        raise UserError(
            f"The report cannot be written to {folder} ({error.strerror or first_line(error)}). "
            "Run `bt compare --out FOLDER` with a folder that you can write to."
        ) from error


def remove_report(folder: Path) -> None:
    """Remove the files of an earlier report there, and nothing else of the user's."""
    for path in (*_listed(folder)[1], folder / _CONTENTS):
        path.unlink(missing_ok=True)


def _listed(folder: Path) -> tuple[str, list[Path]]:
    try:
        content, names = json.loads((folder / _CONTENTS).read_bytes())
    except (OSError, ValueError):
        return "", []
    paths = [(folder / name).resolve() for name in names]
    return content, [path for path in paths if path.is_relative_to(folder.resolve())]
