"""Fetches published files once from a pinned commit, and checks them on every use."""

import json
import os
from dataclasses import dataclass
from pathlib import Path

import pooch

from bt.errors import UserError

HOST = "https://raw.githubusercontent.com"
CHECKSUMS = json.loads(Path(__file__).with_name("checksums.json").read_bytes())


@dataclass(frozen=True)
class PublishedData:
    name: str
    location: str
    """This gives the repository, commit and folder."""
    instead: str = "dataset=starter"
    """A message advises this setting where the file cannot be had."""

    def read(self, file: str) -> str:
        sha256 = CHECKSUMS.get(f"{self.name}/{file}")
        root = Path(os.environ.get("BT_DATA_DIR") or pooch.os_cache("bias-transfer"))
        path = root.expanduser() / self.name / file
        url = f"{HOST}/{self.location}/{file}"
        if not path.exists():
            pooch.get_logger().setLevel("WARNING")
            try:
                pooch.retrieve(url, known_hash=sha256, fname=file, path=path.parent)
            except (OSError, ValueError) as error:
                raise UserError(
                    f"{path} is missing and downloading it failed ({type(error).__name__}). "
                    f"Save {url} there, point BT_DATA_DIR at a folder that holds {self.name}/, "
                    f"or use {self.instead}, which needs no download."
                ) from error
        if sha256 and pooch.file_hash(str(path)) != sha256:
            raise UserError(
                f"{path} differs from the published file (wrong checksum). "
                f"Delete it to download it again, or replace it with {url}."
            )
        return path.read_text(encoding="utf-8")
