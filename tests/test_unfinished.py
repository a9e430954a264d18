"""After a `bt run` that did not finish, the gate does not pass the answers from before it."""

from pathlib import Path

import pytest

from bt import api
from bt.cli import main
from bt.errors import UserError
from tests.support.mock_server import serving
from tests.test_served_runs import Audit, fair


@pytest.fixture
def audit(store):
    with serving() as server:
        audit = Audit(server)
        audit.write(40)
        yield audit


def outcome(*filters):
    return api.check(*filters, min_impact_ratio=0.8).outcome


@pytest.mark.parametrize(
    ("first", "second"), [((), ()), (["model.revision=1"], ["model.revision=2"])]
)
def test_the_old_run_cannot_pass_until_the_failed_one_has_finished(audit, first, second):
    old = audit.run(fair, *first)
    assert outcome() == "pass"
    with pytest.raises(UserError, match="401"):
        audit.run(audit.until(10), *second)
    verdict = api.check(min_impact_ratio=0.8)
    assert verdict.outcome == "cannot-tell" and f"run={old.id[:8]}" in verdict.checks[0].reason
    assert outcome(f"run={old.id}") == "pass"
    audit.run(fair, *second)
    assert outcome() == "pass"


def test_a_command_whose_sheet_has_broken_counts_as_failed_and_another_mistake_does_not(audit):
    command = ["run", *audit.words, "model.revision=1"]
    assert main(command) == 0
    assert (main([*command, "limt=5"]), outcome()) == (2, "pass")
    Path("texts.csv").write_text("")
    assert (main(command), outcome()) == (2, "cannot-tell")
    audit.write(40)
    assert (main(command), outcome()) == (0, "pass")
