import re
from pathlib import Path

import pandas as pd

from bt.report.export import Column, Table
from bt.report.latex import escaped

NAMES = [Column("Model", "model", None), Column("Run", "run", None)]


def latex(height, width):
    rows = {"model": "net", "run": [f"run{n}" for n in range(height)]}
    for n in range(width):
        rows |= {f"f{n}": -12.5, f"f{n}_low": -20.0, f"f{n}_high": 30.0}
    figures = [Column(f"F{n}", f"f{n}", interval=True) for n in range(width)]
    Table("gaps", "Gaps", "By run.", pd.DataFrame(rows), [*NAMES, *figures]).write(Path())
    return Path("gaps.tex").read_text("utf-8")


def test_a_small_table_is_one_float_with_its_caption_and_label():
    code = latex(2, 1)
    assert re.findall(r"\\begin\{(\w+)", code) == ["table", "tabular"]
    assert r"{Gaps. By run. Brackets are 95\% intervals.}\label{tab:gaps}" in code
    assert r"net & run1 & $-$12.5 {[}$-$20.0, 30.0{]} \\" in code


def test_a_wide_table_is_set_in_blocks_that_each_name_their_rows():
    code = latex(2, 10)
    headers = [line.split(" & ") for line in re.findall(r"\\toprule\n(.*) \\\\", code)]
    assert len(headers) > 1
    assert {tuple(header[:2]) for header in headers} == {("Model", "Run")}
    assert [name for header in headers for name in header[2:]] == [f"F{n}" for n in range(10)]
    assert r"12.5\linebreak {[}" in code


def test_of_too_many_names_those_that_tell_the_rows_apart_are_repeated():
    prose = "one and the same long text " * 5
    rows = pd.DataFrame({"a": prose, "b": prose, "c": prose, "d": ["x", "y"], "e": prose, "f": 1})
    offered = [*(Column(key, key, None) for key in "abcde"), Column("f", "f")]
    Table("t", "T", "", rows, offered).write(Path())
    headers = re.findall(r"\\toprule\n(.*) \\\\", Path("t.tex").read_text("utf-8"))
    assert len(headers) > 1
    assert all("d" in header for header in headers)
    assert all(names == sorted(names) for names in (header.split(" & ") for header in headers))
    assert set("abcdef") <= set("".join(headers))


def test_a_long_table_breaks_over_pages():
    code = latex(60, 1)
    assert re.findall(r"\\begin\{(\w+)", code) == ["longtable"]
    assert (code.count(r"\label"), code.count("net & run")) == (1, 60)


def test_a_column_that_no_row_fills_is_left_out():
    rows = pd.DataFrame({"model": ["", None], "run": ["", "a"], "x": None, "y_low": [None, 0.0]})
    offered = [*NAMES, Column("X", "x"), Column("Y", "y", interval=True), Column("Z", "z")]
    assert [column.header for column in Table("", "", "", rows, offered).columns] == ["Run", "Y"]


def test_letters_that_pdflatex_lacks_are_given_by_number():
    assert escaped("é --x") == r"\'{e} {-}{-}x"
    assert escaped("模") == r"{\ifdefined\Umathchar 模\else(U+6A21)\fi}"
    assert escaped("\x00") == "(U+0000)"
