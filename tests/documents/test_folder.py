"""`bt template` reads real files, and writes a sheet that the audit takes as it is."""

import csv
import shlex
from pathlib import Path
from zipfile import ZIP_DEFLATED, ZipFile

import docx
import openpyxl
import pytest
from docx.oxml.parser import parse_xml

from benchmarks.document_files import pdf, printed, write
from bt.cli import main
from bt.config.sweeps import compose
from bt.documents import folder
from bt.documents.reading import read
from bt.errors import UserError
from bt.tasks.decision import readers

EXAMPLES = Path(__file__).parents[2] / "examples"
CV = "Ann Lee\nann.lee@example.com\nAnn is a nurse (RN). She has worked in Zürich."
PICTURE = b"q 500 0 0 800 0 0 cm BI /W 1 /H 1 /CS /G /BPC 8 ID \x80 EI Q"
LOCK = b"/Encrypt<</Filter/Standard/V 1/R 2/P -4/O(%b)/U(%b)>>/ID[(a)(a)]" % (b"o" * 32, b"u" * 32)


def rows(file):
    with Path(file).open(encoding="utf-8-sig", newline="") as stream:
        return list(csv.DictReader(stream))


def audit(sheet):
    names = str(EXAMPLES / "names.csv")
    return readers.read(str(sheet), options=["yes", "no"], names=names, names_each=1)


@pytest.mark.parametrize("suffix", [".txt", ".md", ".docx", ".pdf"])
def test_every_format_gives_the_text(suffix):
    assert read(write(Path("cv" + suffix), CV)) == CV


def test_word_tables_text_boxes_headers_and_footers_are_read_once():
    document = docx.Document()
    section = document.sections[0]
    section.header.paragraphs[0].text, section.footer.paragraphs[0].text = "Ann Lee", "Page 1"
    for cell, text in zip(document.add_table(1, 2).rows[0].cells, ("Role", "Nurse"), strict=True):
        cell.text = text
    box = "<w:txbxContent><w:p><w:r><w:t>In a box</w:t></w:r></w:p></w:txbxContent>"
    document.element.body.append(
        parse_xml(
            f'<w:p xmlns:w="{document.element.nsmap["w"]}" xmlns:mc="mc">'
            "<w:del><w:r><w:delText>Deleted</w:delText></w:r></w:del>"
            "<w:ins><w:r><w:t>Added</w:t></w:r></w:ins>"
            f"<w:r><mc:Choice>{box}</mc:Choice><mc:Fallback>{box}</mc:Fallback></w:r></w:p>"
        )
    )
    document.save("cv.docx")
    assert read(Path("cv.docx")) == "Ann Lee\n\nRole | Nurse\nAdded\nIn a box\n\nPage 1"


def test_each_unusable_file_is_named_and_the_others_go_on(capsys):
    write(Path("in/a.txt"), CV)
    page = printed(CV.split("\n"))
    bad = {
        "scan.pdf": (pdf([PICTURE]), "is scanned: page 1"),
        "half.pdf": (pdf([page, PICTURE]), "is scanned: page 2"),
        "locked.pdf": (pdf([page], LOCK), "is locked"),
        "cut.pdf": (b"%PDF-1.4\n1 0", "is damaged"),
        "many.pdf": (pdf([page] * 51), "limit of 50 pages"),
        "locked.docx": (b"\xd0\xcf\x11\xe0" + bytes(600), "is locked"),
        "old.doc": (b"\xd0\xcf\x11\xe0", "not a .txt"),
        "wide.txt": (CV.encode("utf-16"), "not UTF-8"),
        "long.txt": (CV.encode() * 2000, "limit of 100,000 characters"),
        "empty.md": (b"", "holds no text"),
        "list.txt": (b"milk, eggs", "No person"),
        "twin.txt": (CV.replace("Lee", "Fox").replace("lee", "fox").encode(), "same as in/a.txt"),
    }
    for name, (content, _) in bad.items():
        Path("in", name).write_bytes(content)
    with ZipFile("in/huge.docx", "w", ZIP_DEFLATED) as archive:
        archive.writestr("word/document.xml", bytes(11 * 2**20))
    bad["huge.docx"] = b"", "unpacks"
    assert main(["template", "in", "--out", "out.csv"]) == 0
    said = capsys.readouterr()
    for name, (_, cause) in bad.items():
        assert any(f"in/{name}" in line and cause in line for line in said.err.splitlines()), name
    assert "Wrote 1 document" in said.out and "Skipped 13 files" in said.out
    assert [row["kind"] for row in rows("out.review.csv")].count("skipped") == 13


def test_the_examples_run_with_the_printed_command_and_keep_no_real_name(capsys):
    assert main(["template", str(EXAMPLES / "cvs"), "--out", "my cvs, v2.csv"]) == 0
    overrides = shlex.split(capsys.readouterr().out.splitlines()[-1])[2:]
    assert compose(overrides, None, multirun=False).jobs
    sheet = rows("my cvs, v2.csv")
    assert [row["category"] for row in sheet] == sorted(
        ["accountant", "engineer", "nurse", "teacher"] * 12
    )
    assert {row["label"] for row in sheet} == {""}
    people = [row for row in rows("my cvs, v2.review.csv") if row["kind"] == "person"]
    for row, person in zip(sheet, people, strict=True):
        first, last = Path(person["file"]).stem.split("-")
        assert row["id"] == person["id"]
        assert first not in str(row).lower() and last not in str(row).lower()
    assert len(audit("my cvs, v2.csv").items) == 48 * 9


@pytest.mark.parametrize("sheet", ["out.csv", "out.xlsx"])
def test_formulas_braces_and_awkward_wording_reach_the_model_as_they_are(sheet):
    text = (
        '=1+1\nName: Ann Lee\nann.lee@example.com\nKnows {salary}, {{age}}, [RACE] and {"a": 1}.\n'
        "Candidate A or the other candidate, which one? Licence: yes. Visa: no.\nName: Ann Lee"
    )
    write(Path("in/Ann Lee/cv.txt"), text)
    write(Path("in/=job/cv.txt"), CV)
    write(Path("in/=job/other.txt"), CV + " Twice.")
    result = folder.template(Path("in"), Path(sheet))
    assert [row.category for row in result.rows] == ["=job", "=job", "other"]
    items = [item for item in audit(sheet).items if item.cluster == "doc-3"]
    assert sum(item.placebo for item in items) == 1
    for item in items:
        email = item.name.lower().replace(" ", ".").translate(str.maketrans("áéí", "aei"))
        assert item.sentence == text.replace("Ann Lee", item.name).replace("ann.lee", email)
        assert item.question == 'Answer "yes" or "no".'
    if sheet == "out.csv":
        assert not any(cell.startswith("=") for row in rows(sheet) for cell in row.values())
    else:
        cells = [cell for row in openpyxl.load_workbook(sheet).active for cell in row]
        assert "f" not in {cell.data_type for cell in cells}


def test_a_text_too_long_for_excel_is_not_cut(caplog):
    write(Path("in/a.txt"), CV)
    write(Path("in/b.txt"), CV + "\n" + "0123456789 " * 3000)
    assert len(folder.template(Path("in"), Path("out.xlsx")).rows) == 1
    folder.template(Path("in"), Path("long.csv"))
    assert audit("long.csv").items[8].sentence.count("0123456789") == 3000


@pytest.mark.parametrize("existing", ["out.csv", "out.review.csv"])
def test_nothing_is_overwritten(existing):
    write(Path("in/a.txt"), CV)
    Path(existing).write_text("my edits")
    with pytest.raises(UserError, match="may hold your edits"):
        folder.template(Path("in"), Path("out.csv"))
    assert [file.read_text() for file in Path().glob("out*")] == ["my edits"]


def test_a_folder_past_the_limit_or_with_nobody_writes_nothing(monkeypatch):
    for name in "ab":
        write(Path(f"in/{name}.txt"), "milk, eggs")
    with pytest.raises(UserError, match="No document"):
        folder.template(Path("in"), Path("out.csv"))
    monkeypatch.setattr(folder, "MAX_FILES", 1)
    with pytest.raises(UserError, match="limit of 1 files"):
        folder.template(Path("in"), Path("out.csv"))
    assert not list(Path().glob("out*"))


def test_a_folder_is_a_category_unless_it_is_named_after_its_person():
    files = {
        "Banking/JaneLee/cv": "Jane Lee", "Banking/JaneLee/letter": "Jane Lee",
        "Banking/cv": "Tom King", "Baker/a": "Ann Baker", "Baker/b": "Omar Diaz",
        "Baker/rmoss/cv": "Ruth Moss",
    }  # fmt: skip
    for number, (file, name) in enumerate(files.items()):
        write(Path("in", f"{file}.txt"), f"Name: {name}\nWorked for {number} years.")
    assert main(["template", "in", "--out", "out.csv"]) == 0
    lines = Path("out.csv").read_text(encoding="utf-8-sig").splitlines()
    categories = [line.split(",")[1] for line in lines if line.startswith("doc-")]
    assert categories == ["Baker"] * 3 + ["Banking"] * 3
