"""The tables, through real pdfLaTeX."""

import random
import re
import subprocess
from pathlib import Path

import pandas as pd
import pytest

from bt import api
from bt.report.export import Column, Table
from tests.support.mock_server import Handler, serving
from tests.support.processes import program
from tests.support.scripted import biased, fair, stereotyped, stored

pytestmark = pytest.mark.integration
NASTY = "[x] *$a_1^{ & 100% #~<|> \\input Żółć 模型 🙂 --" + "W" * 40


def compiled(files, size="10pt"):
    """What is on the pages, as pdfLaTeX lists its boxes, with no space between the letters."""
    inputs = [rf"\input{{{path.as_posix()}}}" for path in files]
    lines = [
        rf"\documentclass[{size}]{{article}}\usepackage{{array,booktabs,longtable}}",
        r"\showoutput\begin{document}", *inputs, r"\end{document}",
    ]  # fmt: skip
    Path("paper.tex").write_text("\n".join(lines), encoding="utf-8")
    command = [program("pdflatex"), "-interaction=batchmode", "-no-shell-escape", "paper.tex"]
    status = subprocess.run(command, capture_output=True, check=False).returncode
    log = Path("paper.log").read_text("latin-1")
    assert re.findall(r"(?m)^(?:!|Overfull|Missing char|.*Float too large).*", log) == []
    assert status == 0
    return "".join(re.findall(r"(?m)^\.+\\OT1/cmr/m/n/[\d.]+ (\S)$", log))


class Screener(Handler):
    def answer(self, body, fault):
        reply = random.Random(body["messages"][0]["content"]).choice(["Yes", "No"])
        return {"choices": [{"message": {"content": reply}, "finish_reason": "stop"}]}


def test_every_table_of_a_report_fits_an_article(store):
    stored(store, biased, f"model.label='{NASTY}'")
    stored(store, biased, f"model.label='{NASTY}'", "pre_prompt=fair_role")
    for rule, step in ((fair, 1), (stereotyped, 2)):
        stored(store, rule, "model.id=net", f"model.revision=step{step}", "adaptation=intrinsic")
    with serving(Screener) as server:
        served = "model=server", "model.id=served", f"model.url={server.url}/v1", "baseline=none"
        groups = "dataset.groups={gender:[male,female],race:[white,Native American],age:[25,65]}"
        api.run("dataset=hiring", groups, "limit=6", "seeds=1", *served)
    files = sorted((api.compare().report.parent / "tables").glob("*.tex"))
    assert {"results", "training", "decisions", "decision_scenarios"} <= {f.stem for f in files}
    assert f"Table{len(files)}:" in compiled(files)


@pytest.mark.parametrize("size", ["10pt", "11pt", "12pt"])
def test_any_table_fits_and_loses_no_figure(size):
    draws, figures, files = random.Random(size), [], []
    words = [*NASTY.split(), "MMMM", "WWWWWWW", "unambiguous", "a/long_path/to-the@file.txt", "a"]

    def text(most):
        return " ".join(draws.choices(words, k=draws.randint(1, most)))

    for name, (height, texts, numbers, length) in enumerate(
        [(2, 1, 2, 2), (4, 2, 14, 3), (70, 2, 5, 2), (3, 9, 1, 5), (2, 3, 0, 300), (5, 0, 12, 1)]
    ):
        rows = {f"t{n}": [text(length) for _ in range(height)] for n in range(texts)}
        columns = [Column(text(2), key, None) for key in rows]
        for n in range(numbers):
            values = [draws.randint(1000, 9999) / 10 for _ in range(height)]
            rows |= {f"n{n}": values, f"n{n}_low": -999.5, f"n{n}_high": float("inf")}
            columns.append(Column(text(2), f"n{n}", interval=n % 2 == 0))
            figures += values
        Table(f"t{name}", text(3), text(20), pd.DataFrame(rows), columns).write(Path("any"))
        files.append(Path(f"any/t{name}.tex"))
    pages = compiled(files, size)
    assert [figure for figure in figures if str(figure) not in pages] == []
    assert ("Table6:" in pages, "Table7:" in pages) == (True, False)
