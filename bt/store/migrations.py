"""What is known about the runs and answers that earlier releases stored (formats 1 and 2)."""

from bt.store.stored_run import StoredRun

# Such runs have no digest of their settings, so these params stand in for one.
_MAIN_SETTINGS = (
    "model", "model_id", "adapter", "quantization", "dataset", "categories", "limit", "adaptation",
    "pre_prompt", "pre_prompt_path", "system_path", "shots", "n_shot", "readout",
)  # fmt: skip


def redoes(new: StoredRun, old: StoredRun) -> bool:
    """Say whether `new` is an untrusted run done again, perhaps now with its model pinned."""
    return (
        bool(old.untrusted)
        and not new.untrusted
        and all(
            new.params.get(key) == old.params.get(key, new.params.get(key))
            for key in _MAIN_SETTINGS
        )
        and old.params.get("model_revision", "none") in ("none", new.params.get("model_revision"))
    )
