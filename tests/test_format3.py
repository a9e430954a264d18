"""Stores of format 3 keep working. Never regenerate tests/stored/format3.tar.xz.

It is a store less its pictures, from a mock server: a scored audit of a pinned model with its
placebos, and one command that was run twice with no `model.revision`.
"""

import shutil
from pathlib import Path

from bt import api
from bt.store.selection import select
from bt.store.tracking import Store


def test_it_opens_whole():
    shutil.unpack_archive(Path(__file__).parent / "stored/format3.tar.xz", filter="data")
    store = Store()
    audit, _, newer = runs = store.evaluations()
    record = store.files(audit).record()
    assert (sum(item.placebo for item in record.items), record.sampling.temperature) == (2, 0.5)
    assert audit.provenance == "Answered by big (revision 1) on 2026-12-29 23:20 UTC."
    assert [(len(api.load_responses(run.id)), run.untrusted) for run in runs] == [
        (62, ""), (8, ""), (8, ""),
    ]  # fmt: skip
    assert [run.id for run in select(store, [])] == [audit.id, newer.id]
    assert len(api.compare().groups) == 2
