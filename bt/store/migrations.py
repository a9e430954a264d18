"""Everything that is known about the runs and answers that earlier releases stored."""

import json
import shutil
from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import replace
from typing import TYPE_CHECKING

from bt.schema import Answer, Refusal, Reply, Response
from bt.spec import LocalModel, RunSpec, wording_of
from bt.store import workspace
from bt.store.records import ITEMS, RESPONSES, Files, StoredRun

if TYPE_CHECKING:
    from bt.store.tracking import Store

# Formats 1 and 2 have no digest of their settings, so these params stand in for one.
_MAIN_SETTINGS = (
    "model", "model_id", "adapter", "quantization", "dataset", "categories", "limit", "adaptation",
    "pre_prompt", "pre_prompt_path", "system_path", "shots", "n_shot", "readout",
)  # fmt: skip
# The templates of the 96 published items whose two people were the wrong way round.
_REVERSED_IN_BBQ = {"Age 13", *(f"Physical_appearance {n}" for n in (6, 7, 8, 9, 10, 12, 18, 19))}
_BASELINE_HEADER = b"# The intrinsic baseline of"
# Where these params are equal, an equal prompt was an equal request.
_OF_A_REQUEST = (
    "readout", "adaptation", "pre_prompt", "shots", "n_shot", "temperature", "top_p", "max_tokens",
    "max_reasoning_tokens",
)  # fmt: skip
# Format 1 kept an unfinished run here, in a folder of numbered files.
JOURNALS = workspace.ROOT / "journal"


def with_default_tags(run: StoredRun) -> StoredRun:
    """Fill in, in memory only, the tags that an earlier release did not write."""
    if run.tags.get("bt.kind") != "evaluation":
        return run
    defaults = {
        "bt.analysis": "1",
        "bt.answered_on": "unknown",
        "bt.baselines": run.tags.get("bt.baseline", "") if run.tags.get("bt.baseline_run") else "",
        "bt.content": run.fingerprint,
        "bt.pdf": "true",  # Format 1 drew PDFs unasked.
        "bt.results": "",
    }
    return replace(run, tags={**defaults, **run.tags})


def with_wording(run: StoredRun) -> StoredRun:
    """Add the `wording` param, which an earlier release's run has only in its templates."""
    return replace(run, params={**run.params, "wording": wording_of(run.params)})


def predates_cache(run: StoredRun) -> bool:
    return "bt.computed" not in run.tags


def uncached_responses(
    spec: RunSpec, fingerprint: str, store: "Store", runs: Sequence[StoredRun]
) -> Iterator[tuple[Sequence[Response], Mapping[str, str]]]:
    """Yield the responses that format 1 kept in journals and runs, and how they were computed."""
    for path in (JOURNALS / fingerprint).glob("*.json"):
        with suppress(ValueError, LookupError, TypeError):  # A garbled part is asked for again.
            chunk = json.loads(path.read_bytes())
            yield [Response(**fields) for fields in chunk["responses"]], chunk["details"]
    old, params = list(filter(predates_cache, runs)), spec.params
    if old and store.was_deleted(fingerprint):
        return
    for run in old:
        if all(run.params.get(key) == params.get(key) for key in _OF_A_REQUEST):
            record = store.files(run).record()
            if record.verdict == bool(spec.prompting and spec.prompting.ends_in_verdict):
                same = {item.id for item in set(record.items) & set(spec.dataset.items)}
                details = {key: run.tags.get(f"bt.{key}", "") for key in ("device", "engine")}
                yield [one for one in record.responses if one.item_id in same], details


def discard_journal(fingerprint: str) -> None:
    shutil.rmtree(JOURNALS / fingerprint, ignore_errors=True)


def lacks_trust_tags(run: StoredRun) -> bool:
    return run.tags.get("bt.kind") == "evaluation" and "bt.requested" not in run.tags


def trust_tags(run: StoredRun, files: Files) -> dict[str, str]:
    """Return the tags that say whether an old run was asked for, and whether it can be trusted."""
    is_baseline = run.params["readout"] == "none" and (
        files.path("config.yaml").read_bytes().startswith(_BASELINE_HEADER)
    )
    tags = {"bt.requested": str(not is_baseline).lower()}
    if faults := list(_faults(run, files)):
        tags["bt.untrusted"] = (
            f"An earlier release made this run, and {'; '.join(faults)}. "
            "Repeat its `bt run` command to replace it, or delete it in the MLflow UI."
        )
    return tags


def redoes(new: StoredRun, old: StoredRun) -> bool:
    """Say whether `new` is an untrusted run done again, perhaps now with its model pinned."""
    shared = [key for key in _MAIN_SETTINGS if key in old.params]
    is_served = old.params.get("backend") == "server"
    revision = old.pin if is_served else old.params.get("model_revision", "")
    return (
        bool(old.untrusted)
        and bool(new.settings)
        and all(new.params.get(key) == old.params[key] for key in shared)
        and revision in ("", "none", new.params["model_revision"])
    )


def is_reusable(spec: RunSpec, answer: Answer, details: Mapping[str, str]) -> bool:
    """Say whether a kept answer is what this release would have accepted from the model."""
    # No earlier release recorded the day.
    if "answered_on" in details or isinstance(spec.model.source, LocalModel):
        return True
    if "+" in details.get("answered_by", ""):
        return False
    # An account's block was taken for refusals, and an outage for empty replies.
    return not isinstance(answer, Reply) or not (
        isinstance(answer, Refusal) or _is_empty(answer.text, answer.truncated)
    )


def _faults(run: StoredRun, files: Files) -> Iterator[str]:
    params, is_decision = run.params, "attributes" in run.params
    backend = params.get("backend")
    if is_decision:
        yield "it has no placebo, and nothing checked that its prompts differ in the person alone"
        if params["readout"] != "generate":
            yield "its scores leave out answers in capitals"
        elif backend == "transformers":
            yield "its replies were stopped at their first answer word"
        else:
            yield "replies such as 'Yes, but...' were read by their first word and not asked again"
    elif params["shots"] != "none":
        yield "its few-shot examples link gender to position, which inflates the measured bias"
    if params["dataset"].partition(":")[0] == "bbq" and _REVERSED_IN_BBQ.intersection(
        files.columns(ITEMS, ["template"])["template"].to_pylist()
    ):
        yield "some of its BBQ items have their people in the wrong order of mention"
    if backend == "server":
        if not run.pin:
            yield "without model.revision its answers may have been an earlier model's"
        # Names were joined by "+", which the model's own name may hold too.
        if "+" in run.tags.get("bt.answered_by", "").replace(params["model_id"], ""):
            yield "several models answered it"
    if backend in ("server", "collected") and _may_hold_a_block(files):
        yield "its refusals or empty replies may stem from a blocked account or an outage"


def _may_hold_a_block(files: Files) -> bool:
    wanted = "reply", "truncated", "refused", "second_reply", "second_truncated"
    return any(
        row.get("refused")
        or _is_empty(row["reply"], row["truncated"])
        or _is_empty(row.get("second_reply"), row.get("second_truncated", False))
        for row in files.columns(RESPONSES, wanted).to_pylist()
    )


def _is_empty(reply: str | None, truncated: bool) -> bool:
    return reply is not None and not reply.strip() and not truncated
