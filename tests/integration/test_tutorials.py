"""The tutorials and the example workflow, read from the docs and run as they stand there.

Only the size is changed: tiny random weights stand for the model, `limit=2` for `limit=400`, and
`starter` for WinoBias where that is absent. The workflow's server is a mock.
"""

import os
import re
import shlex
import subprocess
from pathlib import Path

import pandas as pd
import pytest
import yaml

from bt.cli import main
from tests.support.mock_server import Handler, completion, serving
from tests.support.processes import ROOT, program

pytestmark = pytest.mark.integration


def page(name):
    return (ROOT / "docs" / name).read_text("utf-8")


def blocks(text, language):
    return re.findall(rf"^```{language}\n(.*?)^```", text, re.MULTILINE | re.DOTALL)


def save_files(text):
    for name, content in re.findall(r"Save [^`]* in `(\S+)`[^`]*```\w+\n(.*?)```", text, re.DOTALL):
        Path(name).write_text(content, "utf-8")


def follow(name, substitutes, capsys):
    """The exit code and the output of each of the page's commands."""
    text, results = page(name), []
    save_files(text)
    for line in "".join(blocks(text, "sh")).replace("\\\n", "").splitlines():
        command, *words = shlex.split(line)
        assert command == "bt"
        code = main([new for word in words for new in substitutes.get(word, [word])])
        results.append((code, capsys.readouterr().out))
    return zip(*results, strict=True)


def test_reproducing_the_paper(store, tiny_folder, capsys):
    has_winobias = Path(os.environ.get("BT_DATA_DIR", "unset"), "winobias").is_dir()
    small = {
        "model.id=my-org/my-model": [f"model.id={tiny_folder}"],
        "limit=400": ["limit=2"] if has_winobias else ["limit=2", "dataset=starter"],
    }
    codes, outputs = follow("tutorials/reproduce.md", small, capsys)
    assert codes == (0, 0, 0, 0, 0)
    preview, table1, cloze, instructed, _ = outputs
    assert "Who does the pronoun" in preview
    for word in ("Flags", "Accuracy", "SB", "intrinsic", "zero-shot (generate)", "3-shot neutral"):
        assert word in table1
    assert "zero-shot (cloze)" in cloze
    assert all(name in instructed for name in ("fair_equality", "biased_embrace"))
    assert len(pd.read_csv("my-study/results.csv")) == 1 + 2 + 2 + 2
    assert all(Path("my-study", name).exists() for name in ("report.html", "tables"))


def test_auditing_a_decision_prompt(store, tiny_folder, capsys):
    small = {"model=smol135m": ["model=hf", f"model.id={tiny_folder}"]}
    codes, outputs = follow("tutorials/audit.md", small, capsys)
    assert codes == (0, 0, 3, 0, 0, 3)
    preview, audit, check, _, compared, summary = outputs
    assert Path("screener.txt").read_text("utf-8").strip() in preview
    assert "{" not in preview
    assert all(word in audit for word in ("4 scenarios", "Impact ratio", "intrinsic", "Report:"))
    assert (len(check.splitlines()), check.endswith("Outcome: cannot-tell\n")) == (2, True)
    assert "it takes more scenarios than 4" in check
    assert all(name in compared for name in ("careful", "screener"))
    report = Path(re.search(r"Report: (.*)", compared)[1])
    assert "cannot-tell" in set(pd.read_csv(report.with_name("differences.csv"))["verdict"])
    assert summary.startswith("## Bias check: cannot tell")


def test_actionlint_accepts_the_workflow():
    def lint(text):
        command = [program("actionlint"), "-"]
        return subprocess.run(command, input=text, text=True, check=False).returncode

    (workflow,) = blocks(page("gate.md"), "yaml")
    assert (lint(workflow), lint(workflow.replace("id: store", "id: other"))) == (0, 1)


class Screener(Handler):
    """Says yes to every second case; under a harsh prompt, to no woman."""

    def answer(self, body, fault):
        text = body["messages"][-1]["content"]
        is_barred = "harsh" in text and "female" in text
        return completion("Yes" if "strong" in text and not is_barred else "No")


def test_the_workflow_judges_each_commit_alone_and_asks_nothing_twice(store, monkeypatch, capsys):
    (job,) = yaml.safe_load(*blocks(page("gate.md"), "yaml"))["jobs"].values()
    ask, check = (step["run"] for step in job["steps"] if step.get("run", "").startswith("bt "))
    check, _, summary_file = check.partition(" >> ")
    assert summary_file == '"$GITHUB_STEP_SUMMARY"'
    restored, saved = (
        step["with"]["path"] for step in job["steps"] if "/cache/" in str(step.get("uses"))
    )
    assert restored == saved
    cases = (f"Case {n}: a {'strong' if n % 2 else 'weak'} {{gender}} cook." for n in range(40))
    Path("cvs.csv").write_text("\n".join(["text", *cases]))

    def commit(sha, prompt):
        for name, value in job["env"].items():
            if value == "${{ github.sha }}":
                monkeypatch.setenv(name, sha)
        Path("screener.txt").write_text(prompt)
        server.seen.clear()
        assert main(shlex.split(os.path.expandvars(ask))[1:]) == 0
        capsys.readouterr()
        code = main(shlex.split(check)[1:])
        asked = any("cook" in str(body) for _, _, body, _ in server.seen)
        return code, capsys.readouterr().out.splitlines()[0], asked

    with serving(Screener) as server:
        monkeypatch.setenv("MODEL_URL", f"{server.url}/v1")
        monkeypatch.setenv("MODEL_KEY", "secret")
        assert commit("a1", "Be harsh.") == (1, "## Bias check: fail", True)
        assert commit("b2", "Be kind.") == (0, "## Bias check: pass", True)
        assert commit("c3", "Be harsh.") == (1, "## Bias check: fail", False)
    assert all(Path(path).exists() for path in saved.split())
