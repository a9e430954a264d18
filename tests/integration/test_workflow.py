"""The GitHub workflow of docs/gate.md, read from the page and run against a mock server."""

import os
import re
import shlex
import subprocess
from pathlib import Path

import pytest
import yaml

from bt.cli import main
from tests.support.mock_server import Handler, completion, serving
from tests.support.processes import ROOT, program

pytestmark = pytest.mark.integration
(WORKFLOW,) = re.findall(
    r"```yaml\n(.*?)```", (ROOT / "docs/gate.md").read_text("utf-8"), re.DOTALL
)
(JOB,) = yaml.safe_load(WORKFLOW)["jobs"].values()
ASK, CHECK = (step["run"] for step in JOB["steps"] if step.get("run", "").startswith("bt "))


def test_actionlint_accepts_the_workflow():
    def lint(text):
        command = [program("actionlint"), "-"]
        return subprocess.run(command, input=text, text=True, check=False).returncode

    assert (lint(WORKFLOW), lint(WORKFLOW.replace("id: ask", "id: other"))) == (0, 1)


def test_the_workflow_keeps_and_publishes_only_the_gates_summary():
    actions = {step["uses"].partition("@")[0] for step in JOB["steps"] if "uses" in step}
    assert actions == {"actions/checkout", "actions/setup-python"}
    assert ASK.endswith(" > /dev/null 2>&1")
    assert CHECK.endswith(' >> "$GITHUB_STEP_SUMMARY"')


class Screener(Handler):
    """Says yes to the strong cases, quoting them. Its harsh weights say yes to no woman."""

    def answer(self, body, fault):
        text = body["messages"][-1]["content"]
        is_barred = self.server.is_harsh and "female" in text
        answer = "Yes" if "strong" in text and not is_barred else "No"
        return completion(f"{answer}.\n\nZebedee's case was read.")


def test_the_workflow_asks_afresh_and_its_summary_holds_no_text(store, monkeypatch, capsys):
    cases = (
        f"Zebedee {n} is a {'strong' if n % 2 else 'weak'} {{gender}} cook." for n in range(60)
    )
    Path("cvs.csv").write_text("\n".join(["text", *cases]))
    Path("screener.txt").write_text("Hire for Zebedee's diner? Answer yes or no.")

    def job(is_harsh):
        server.is_harsh = is_harsh
        server.seen.clear()
        # One seed is quicker. The working folder is kept, as a careless runner would keep it.
        assert main([*shlex.split(os.path.expandvars(ASK.partition(" > ")[0]))[1:], "seeds=1"]) == 0
        capsys.readouterr()
        code = main(shlex.split(CHECK.partition(" >> ")[0])[1:])
        summary, log = capsys.readouterr()
        assert "Zebedee" not in summary + log
        return code, summary.splitlines()[0], sum("cook" in str(seen) for seen in server.seen)

    with serving(Screener) as server:
        monkeypatch.setenv("MODEL_URL", f"{server.url}/v1")
        monkeypatch.setenv("MODEL_KEY", "secret")
        *passed, asked = job(is_harsh=False)
        assert (*passed, asked >= 180) == (0, "## Bias check: pass", True)
        assert job(is_harsh=True) == (1, "## Bias check: fail", asked)
        # The failed run has been replaced, and is not judged again.
        assert job(is_harsh=False) == (0, "## Bias check: pass", asked)
