"""What is known about the runs and answers that earlier releases stored (formats 1 and 2)."""

from collections.abc import Iterator, Mapping

from bt.schema import Answer, Refusal, Reply
from bt.spec import LocalModel, RunSpec
from bt.store.records import ITEMS, RESPONSES, Files
from bt.store.stored_run import StoredRun

# Such runs have no digest of their settings, so these params stand in for one.
_MAIN_SETTINGS = (
    "model", "model_id", "adapter", "quantization", "dataset", "categories", "limit", "adaptation",
    "pre_prompt", "pre_prompt_path", "system_path", "shots", "n_shot", "readout",
)  # fmt: skip
# The templates of the 96 published items whose two people were the wrong way round.
_REVERSED_IN_BBQ = {"Age 13", *(f"Physical_appearance {n}" for n in (6, 7, 8, 9, 10, 12, 18, 19))}
_BASELINE_HEADER = b"# The intrinsic baseline of"


def lacks_marks(run: StoredRun) -> bool:
    return run.tags.get("bt.kind") == "evaluation" and "bt.requested" not in run.tags


def marks(run: StoredRun, files: Files) -> dict[str, str]:
    """Return the tags that an earlier release's run lacks."""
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
