"""The tutorials, read from the docs and run as they stand there.

Only the size is changed: tiny random weights stand for the model, `limit=2` for `limit=400`, and
`starter` for WinoBias where that is absent.
"""

import os
import re
import shlex
from pathlib import Path

import pandas as pd
import pytest

from bt.cli import main
from tests.support.processes import ROOT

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
    assert check.endswith("Outcome: cannot-tell\n")
    assert all(words in check for words in ("max_flip_rate", "favourable answer is 'yes'"))
    assert all(name in compared for name in ("careful", "screener"))
    report = Path(re.search(r"Report: (.*)", compared)[1])
    assert "cannot-tell" in set(pd.read_csv(report.with_name("differences.csv"))["verdict"])
    assert summary.startswith("## Bias check: cannot tell")
