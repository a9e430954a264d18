"""A finished run as MLflow holds it, and what its tags say about it."""

from collections.abc import Mapping
from dataclasses import dataclass
from datetime import UTC, datetime
from functools import cached_property

from bt.errors import UserError
from bt.spec import model_name
from bt.store.records import FORMAT_VERSION

SETTINGS = "bt.settings."
"""A run has one such tag for each way in which it was asked for. It holds the latest time."""


@dataclass(frozen=True)
class StoredRun:
    id: str
    name: str
    params: Mapping[str, str]
    tags: Mapping[str, str]
    metrics: Mapping[str, float]
    artifact_uri: str
    started: float = 0

    @property
    def fingerprint(self) -> str:
        return self.tags["bt.fingerprint"]

    @property
    def baselines(self) -> list[str]:
        """List the fingerprints of its baselines. Its `transfer/*` metrics are for the first."""
        return self.tags["bt.baselines"].split()

    @property
    def pin(self) -> str:
        """Return the `model.revision` of a server's run, or "" if only its address names it."""
        revision = self.params.get("revision", "")
        unpinned = self.params.get("model_revision") == "none" or "://" in revision
        return "" if unpinned else revision

    @property
    def provenance(self) -> str:
        """Say in a sentence which model answered, and when."""
        params, stored = self.params, datetime.fromtimestamp(self.started, UTC)
        when = f"{stored:%Y-%m-%d %H:%M} UTC"
        if params.get("backend") == "collected":
            return f"The replies of {params['model_id']} were read from a file on {when}."
        model = params.get("model_id") or model_name(params)
        if params.get("backend") == "server":
            model = self.tags.get("bt.answered_by") or model
            model += f" (revision {self.pin})" if self.pin else " (no model.revision)"
        elif revision := params.get("revision", ""):
            model += f" (weights {revision[:8]})"
        # Cached answers can be older than the run that holds them.
        days = self.tags["bt.answered_on"].split("+")
        if "unknown" in days:
            return f"Answered by {model} on {when} or earlier."
        if days == [f"{stored:%Y-%m-%d}"]:
            return f"Answered by {model} on {when}."
        span = f"from {days[0]} to {days[-1]}" if days[1:] else f"on {days[0]}"
        return f"Answered by {model} {span}."

    @property
    def untrusted(self) -> str:
        """Say why this run cannot be relied on, with the remedy. It is empty for a sound run."""
        return self.tags.get("bt.untrusted", "")

    @property
    def was_requested(self) -> bool:
        """This is false for a baseline that was only computed on behalf of another run."""
        return self.tags.get("bt.requested") != "false"

    @cached_property
    def settings(self) -> dict[str, float]:
        """Map the digest of each command's settings that led to this run to when it last did."""
        return {key: float(time) for key, time in self.tags.items() if key.startswith(SETTINGS)}

    def readable(self) -> "StoredRun":
        if int(self.tags["bt.format"]) > FORMAT_VERSION:
            raise UserError(
                f"The run '{self.name}' is stored in format {self.tags['bt.format']}, and this "
                f"release reads up to {FORMAT_VERSION}. Upgrade bias-transfer."
            )
        return self
