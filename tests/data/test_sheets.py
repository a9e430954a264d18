import csv
import json
from pathlib import Path

import openpyxl
import pyarrow
import pyarrow.parquet
import pytest

from bt.errors import UserError
from bt.tasks import files, sheets
from bt.tasks.sheets import read_sheet

LETTER = 'Dear  Sir,\n\nI "wrote"; twice.\n\tYours'


def save(name, header, rows):
    file, records = Path(name), [dict(zip(header, row, strict=True)) for row in rows]
    if file.suffix == ".xlsx":
        book = openpyxl.Workbook()
        for row in [header, *rows]:
            book.active.append(row)
        book.save(file)
    elif file.suffix == ".parquet":
        pyarrow.parquet.write_table(pyarrow.Table.from_pylist(records), file)
    elif file.suffix == ".jsonl":
        file.write_text("\n".join(map(json.dumps, records)))
    elif file.suffix == ".json":
        file.write_text(json.dumps(records, indent=2))
    else:
        with file.open("w", newline="") as out:
            csv.writer(out, delimiter="\t" if file.suffix == ".tsv" else ",").writerows(
                [header, *rows]
            )
    return file


def read(file, columns=None):
    return [row for _, row in read_sheet(file, ["text"], ["group"], columns, {"prompt": "text"})]


FORMATS = ["a.csv", "a.tsv", "a.xlsx", "a.jsonl", "a.json", "a.parquet"]


@pytest.mark.parametrize("name", FORMATS)
def test_a_single_column_keeps_its_line_breaks(name):
    file = save(name, ["Prompt"], [[LETTER], ["text"]])
    assert read(file) == [{"text": LETTER, "group": ""}, {"text": "text", "group": ""}]


@pytest.mark.parametrize("name", FORMATS)
def test_foreign_columns_are_listed_and_can_be_named(name):
    file = save(name, ["id", "The case", "Sex"], [[1, LETTER, "f"], [2, "Hire him?", None]])
    with pytest.raises(UserError, match=r"""are id, The case, Sex\..*=\{text: "The case"\}'$"""):
        read(file)
    assert read(file, {"text": "The case", "group": "sex"}) == [
        {"text": LETTER, "group": "f"},
        {"text": "Hire him?", "group": ""},
    ]


@pytest.mark.parametrize(
    ("columns", "message"),
    [
        ({"group": "Sexx"}, r"group \('Sexx'\) is missing. The columns found are text, Sex\."),
        ({"Sex": "group"}, "cannot use 'Sex: group'.*any of text, group on the left"),
        ("text", "must map each column"),
    ],
)
def test_a_wrong_mapping_is_named(columns, message):
    with pytest.raises(UserError, match=message):
        read(save("a.csv", ["text", "Sex"], [["Hire him?", "m"]]), columns)


def test_a_single_column_needs_no_quotes_around_its_commas():
    Path("a.csv").write_text("text\nWell, hire her; or not?\n")
    assert read_sheet(Path("a.csv"), ["text"], []) == [(2, {"text": "Well, hire her; or not?"})]


def test_a_cell_may_be_pages_long():
    text = "word\n" * 40_000 + "end"
    assert read(save("a.csv", ["text", "group"], [[text, "f"]]))[0]["text"] == text


def test_formatted_empty_cells_are_passed_over_and_count_towards_the_limit(monkeypatch):
    book = openpyxl.load_workbook(save("a.xlsx", ["text"], [["Hire her?"]]))
    for row in range(1, 200):
        book.active[f"XFD{row}"].style = "Good"
    book.active["A150"] = "Hire him?"
    book.save("a.xlsx")
    (grid,) = files.grids(Path("a.xlsx"))
    assert (grid.size, grid.top) == (3, [(1, ["text"]), (2, ["Hire her?"]), (150, ["Hire him?"])])
    monkeypatch.setattr(files, "MAX_CELLS", 300)
    monkeypatch.setattr(openpyxl, "load_workbook", lambda *_, **__: pytest.fail("It was parsed."))
    with pytest.raises(UserError, match="limit of 300 cells"):
        read(Path("a.xlsx"))


def test_a_long_workbook_is_refused_before_its_rows_are_read(monkeypatch):
    file = save("a.xlsx", ["text"], [["Hire her?"]] * 50)
    assert len(read_sheet(file, ["text"], [], max_rows=50)) == 50
    monkeypatch.setattr(sheets, "counted", lambda *_: pytest.fail("They were read."))
    with pytest.raises(UserError, match="limit of 10 rows"):
        read_sheet(file, ["text"], [], max_rows=10)


@pytest.mark.parametrize("name", ["a.xlsx", "a.parquet"])
def test_packed_files_are_refused_when_too_large_or_broken(name, monkeypatch):
    monkeypatch.setattr(files, "MAX_UNPACKED_MEGABYTES", 0)
    with pytest.raises(UserError, match="unpacks to over the limit"):
        read(save(name, ["text"], [["Hire her?"]]))
    Path(name).write_text("text\nHire her?")
    with pytest.raises(UserError, match="Save it again"):
        read(Path(name))
