"""Finding a model on the hub or in a folder, and naming its weights, without loading them."""

import hashlib
import json
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from dataclasses import dataclass
from functools import cache
from pathlib import Path
from typing import Any

from huggingface_hub import hf_hub_download, try_to_load_from_cache
from huggingface_hub.errors import (
    EntryNotFoundError,
    GatedRepoError,
    HFValidationError,
    LocalEntryNotFoundError,
)
from transformers import AutoTokenizer, PreTrainedTokenizerBase

from bt.errors import UserError, first_line


@dataclass(frozen=True)
class Checkpoint:
    location: str
    commit: str | None
    """None for a folder."""

    @property
    def version(self) -> str:
        """The hub commit, or a digest of a folder's weights, configuration and tokenizer."""
        if self.commit:
            return self.commit
        kinds = (".safetensors", ".bin", ".json", ".model", ".txt")
        files = sorted(path for path in Path(self.location).iterdir() if path.suffix in kinds)
        with ThreadPoolExecutor() as pool:  # A 5 GB shard takes seconds.
            digests = pool.map(lambda f: _digest(f, f.stat().st_mtime_ns, f.stat().st_size), files)
        return hashlib.sha256("".join(digests).encode()).hexdigest()[:40]

    @property
    def size(self) -> int | None:
        """The bytes of its weights, where that is known without downloading them."""
        if single := self.file("model.safetensors", download=False):
            return single.stat().st_size
        size = self.settings("model.safetensors.index.json").get("metadata", {}).get("total_size")
        return int(size) if size else None

    def file(self, name: str, download: bool = True) -> Path | None:
        if self.commit is None:
            path = Path(self.location, name)
            return path if path.is_file() else None
        # The cache also remembers that a commit has no such file.
        known = try_to_load_from_cache(self.location, name, revision=self.commit)
        if known is not None or not download:
            return Path(known) if isinstance(known, str) else None
        with explained(self.location):
            try:
                return Path(hf_hub_download(self.location, name, revision=self.commit))
            except EntryNotFoundError:
                return None

    def tokenizer(self, **options: Any) -> PreTrainedTokenizerBase:
        # With mistral-common installed, transformers would choose a class with no chat template.
        tokenizer: PreTrainedTokenizerBase = AutoTokenizer.from_pretrained(
            self.location,
            revision=self.commit,
            trust_remote_code=False,
            mistral_format=False,
            **options,
        )
        return tokenizer

    def settings(self, name: str) -> dict[str, Any]:
        """One of its JSON files; empty if it has none of that name."""
        path = self.file(name)
        with explained(self.location):
            return dict(json.loads(path.read_bytes())) if path else {}


def locate(name: str, revision: str | None = None, marker: str = "config.json") -> Checkpoint:
    folder = Path(name).expanduser()
    if folder.is_dir():
        if not (folder / marker).is_file():
            raise UserError(
                f"The folder {name} has no {marker}. Give a folder written by save_pretrained: "
                "a whole model as model.id, a PEFT adapter as model.adapter."
            )
        if revision:
            raise UserError(f"The folder {name} has no revisions. Leave out model.revision.")
        return Checkpoint(str(folder), None)
    with explained(name):
        return Checkpoint(name, Path(hf_hub_download(name, marker, revision=revision)).parent.name)


@contextmanager
def explained(name: str) -> Iterator[None]:
    """Turn the hub's and transformers' refusals into one line."""
    try:
        yield
    except (OSError, ValueError) as error:
        cause = error if isinstance(error, LocalEntryNotFoundError) else error.__cause__ or error
        status = getattr(getattr(cause, "response", None), "status_code", None)
        if isinstance(error, GatedRepoError) or isinstance(cause, GatedRepoError):
            problem = (
                f"is gated. Request access at huggingface.co/{name}, then run `hf auth login`."
            )
        elif isinstance(error, HFValidationError) or status in (401, 403, 404):
            problem = (
                "is neither a folder here nor a model that the hub will serve you. Check the name "
                "and revision; for a gated or private model, run `hf auth login`."
            )
        elif isinstance(error, LocalEntryNotFoundError):
            problem = (
                "is neither a folder here nor in the cache, and the hub cannot be reached or "
                "refuses it. Check the name, the network and `hf auth login`."
            )
        else:
            problem = (
                f"cannot be loaded ({first_line(error)}). Check that it is a complete causal "
                "language model that transformers supports without remote code."
            )
        raise UserError(f"The model {name} {problem}") from error


@cache
def _digest(path: Path, *_stamp: int) -> str:
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()
