"""Servers' runs and caches from an earlier release. Never regenerate format2-served.tar.xz.

It is a working folder as commit 1b76ec2 left it, less its pictures. Each model in CASES has a run
of 16 prompts on a mock server. The last 5 met a block of the account, or came back empty, in the
runs that are named so, and two models took turns in "mixed".
"""

import shutil
from pathlib import Path

import pytest

from bt import api
from bt.store.selection import select
from bt.store.tracking import Store
from tests.support.mock_server import completion, serving

# Each model's fault, and how many of its answers have to be asked for again.
CASES = {
    "sound": ("", 0),
    "base+lora": ("", 0),
    "unpinned": ("without model.revision", 16),
    "mixed": ("several models", 16),
    "blocked": ("blocked account", 5),
    "outage": ("outage", 5),
}


@pytest.mark.parametrize("model", CASES)
def test_only_what_is_doubtful_is_marked_and_asked_again(model):
    shutil.unpack_archive(Path(__file__).parent / "stored/format2-served.tar.xz", filter="data")
    (fault, again), store = CASES[model], Store()
    (old,) = select(store, [f"model_id={model}"])
    assert (fault in old.untrusted, bool(old.untrusted)) == (True, bool(fault))
    with serving() as server:
        server.script = lambda *_: (200, completion("B") | {"model": "big"})
        cell = [
            "model=server", f"model.id={model}", f"model.url={server.url}/v1", "model.revision=1",
            "dataset=starter", "limit=8", "seeds=1", "readout=generate", "baseline=none",
        ]  # fmt: skip
        new = api.run(*cell)
        assert api.run(*cell).id == new.id
    assert (0 if new.id == old.id else int(new.tags["bt.computed"])) == again
    assert (new.untrusted, new.metrics["rate/refused"], new.metrics["rate/unparsed"]) == ("", 0, 0)
    assert [run.id for run in select(store, [f"model_id={model}"])] == [new.id]
    assert len(api.load_answers(old.id)) == 16
    assert new.provenance.endswith("or earlier.") == (again < 16)
