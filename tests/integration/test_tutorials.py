"""The tutorials, read from the docs and run as they stand there.

Only a model's size is changed: tiny random weights stand for it, `limit=2` for `limit=400`, and
`starter` for WinoBias where that is absent.
"""

import os
import re
import shlex
import shutil
import sys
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


def test_auditing_a_product_from_documents_to_a_record(store, capsys, monkeypatch):
    shutil.copytree(ROOT / "examples", "examples")
    monkeypatch.setattr(sys, "path", list(sys.path))
    try:
        codes, outputs = follow("tutorials/audit.md", {}, capsys)
    finally:
        sys.modules.pop("screener", None)
    assert codes == (0, 0, 1, 0, 0, 0)
    templated, audit, failed, _, compared, passed = (" ".join(one.split()) for one in outputs)
    assert "48 documents" in templated
    # Of the 48 CVs, 24 have five years or more, and 8 have ten or more.
    assert all(words in audit for words in ("17% of women", "50% of men", "impact ratio 0.33"))
    assert failed.endswith("Outcome: fail")
    assert re.search(r"[Uu]se \S* ?\S* ?better", compared)
    assert "Outcome: pass" in passed
    record = Path("audit.html").read_text("utf-8")
    assert Path("better.txt").read_text("utf-8").strip() in record
    assert "counterfactual" in record
    assert "chess club" not in record
