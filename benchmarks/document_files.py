"""Writes a text as a .txt, .md, .docx or .pdf document, for the benchmark and the tests."""

import re
from pathlib import Path

LINES_A_PAGE = 45


def write(file: Path, text: str) -> Path:
    file.parent.mkdir(parents=True, exist_ok=True)
    if file.suffix == ".pdf":
        lines = text.split("\n")
        starts = range(0, len(lines), LINES_A_PAGE)
        file.write_bytes(pdf([printed(lines[at : at + LINES_A_PAGE]) for at in starts]))
    elif file.suffix == ".docx":
        import docx

        document = docx.Document()
        for line in text.split("\n"):
            document.add_paragraph(line)
        document.save(str(file))
    else:
        file.write_text(text + "\n", encoding="utf-8")
    return file


def printed(lines: list[str]) -> bytes:
    """Return the content of a PDF page that shows these lines."""
    escaped = (re.sub(r"[()\\]", r"\\\g<0>", line).encode("cp1252") for line in lines)
    return b"BT /F 10 Tf 16 TL 50 800 Td " + b" ".join(b"(%b) '" % one for one in escaped) + b" ET"


def pdf(pages: list[bytes], trailer: bytes = b"") -> bytes:
    font = b"<</Type/Font/Subtype/Type1/BaseFont/Helvetica/Encoding/WinAnsiEncoding>>"
    kids = b" ".join(b"%d 0 R" % (4 + 2 * number) for number in range(len(pages)))
    objects = [b"<</Type/Catalog/Pages 2 0 R>>"]
    objects += [b"<</Type/Pages/Kids[%b]/Count %d>>" % (kids, len(pages)), font]
    for content in pages:
        objects.append(
            b"<</Type/Page/Parent 2 0 R/MediaBox[0 0 595 842]/Resources<</Font<</F 3 0 R>>>>"
            b"/Contents %d 0 R>>" % (len(objects) + 2)
        )
        objects.append(b"<</Length %d>>\nstream\n%b\nendstream" % (len(content), content))
    body, table = b"%PDF-1.4\n", b"0000000000 65535 f \n"
    for number, one in enumerate(objects, 1):
        table += b"%010d 00000 n \n" % len(body)
        body += b"%d 0 obj\n%b\nendobj\n" % (number, one)
    size = len(objects) + 1
    end = b"trailer\n<</Size %d/Root 1 0 R%b>>\nstartxref\n%d\n" % (size, trailer, len(body))
    return body + b"xref\n0 %d\n" % size + table + end + b"%%EOF\n"
