"""Reads the text of a .txt, .md, .docx or .pdf document."""

import re
import unicodedata
from collections.abc import Iterator
from contextlib import closing
from pathlib import Path
from typing import Any
from zipfile import BadZipFile, ZipFile
from zlib import error as BadCompression

from bt.errors import UserError
from bt.tasks.files import read_text

MAX_MEGABYTES = 20
MAX_XML_MEGABYTES = 10
MAX_PAGES = 50
MAX_CHARACTERS = 100_000
# A scanner's stamp or a page number is not the page's text.
_LEAST_LETTERS = 30
# Soft hyphens, zero-width spaces, control characters and noncharacters.
_INVISIBLE = re.compile(
    r"[\x00-\x08\x0e-\x1f\x7f-\x9f\xad\u200b\u2060\ufeff\ufdd0-\ufdef\ufffe\uffff\ud800-\udfff]"
)
_LIGATURES = {code: unicodedata.normalize("NFKC", chr(code)) for code in range(0xFB00, 0xFB07)}
_WORD_CHARACTERS = {"tab": "\t", "ptab": "\t", "br": "\n", "cr": "\n", "noBreakHyphen": "-"}
# Formatting, the second copy of each text box, and text that tracked changes have removed.
_WORD_UNREAD = {"pPr", "rPr", "Fallback", "del", "moveFrom"}


def read(file: Path) -> str:
    """Return a document's text. A `UserError` names the file, and says why it has none."""
    reader = READERS.get(file.suffix.lower())
    if reader is None:
        raise UserError(f"{file} is not a .txt, .md, .docx or .pdf file. Save it as one.")
    if not file.is_file():
        raise UserError(
            f"{file} is a broken link, or is not an ordinary file. Copy the document here."
        )
    if file.stat().st_size > MAX_MEGABYTES * 2**20:
        raise _past_limit(file, f"{MAX_MEGABYTES} MB")
    try:
        text = reader(file)
    except OSError as error:
        raise UserError(f"Cannot read {file} ({error.strerror}). Check the file.") from error
    if len(text) > MAX_CHARACTERS:
        raise _past_limit(file, f"{MAX_CHARACTERS:,} characters")
    text = _INVISIBLE.sub("", re.sub(r"\r\n?|[\x0b\x0c\u2028\u2029]", "\n", text))
    text = unicodedata.normalize("NFC", text.translate(_LIGATURES)).strip()
    if not text:
        raise UserError(f"{file} holds no text. If it is a picture of text, run OCR on it.")
    return text


def _past_limit(file: Path, limit: str) -> UserError:
    return UserError(f"{file} is over the limit of {limit}. Shorten it.")


def _plain(file: Path) -> str:
    text = read_text(file)
    if "\x00" in text:
        raise UserError(f"{file} is not UTF-8 text. Save it again with UTF-8 encoding.")
    return text


def _pdf(file: Path) -> str:
    import pypdfium2
    from pypdfium2.raw import FPDF_ERR_PASSWORD, FPDF_ERR_SECURITY, FPDF_PAGEOBJ_IMAGE

    pages = []
    try:
        with closing(pypdfium2.PdfDocument(file.read_bytes())) as pdf:
            if len(pdf) > MAX_PAGES:
                raise _past_limit(file, f"{MAX_PAGES} pages")
            for number, page in enumerate(pdf, 1):
                # PDFium joins a word that a hyphen breaks across lines, and marks the place.
                text = re.sub("[\x02\ufffe]", "-", page.get_textpage().get_text_bounded())
                is_bare = sum(map(str.isalpha, text)) < _LEAST_LETTERS
                if is_bare and next(page.get_objects([FPDF_PAGEOBJ_IMAGE]), None):
                    raise UserError(
                        f"{file} is scanned: page {number} is a picture with no text. Run OCR on "
                        "it, or remove the page."
                    )
                pages.append(text)
    except pypdfium2.PdfiumError as error:
        if error.err_code in (FPDF_ERR_PASSWORD, FPDF_ERR_SECURITY):
            raise UserError(f"{file} is locked. Save a copy without the password.") from error
        raise UserError(f"{file} is damaged, or is not a PDF. Save it again.") from error
    return "\n\n".join(pages)


def _docx(file: Path) -> str:
    """Read the headers, the body with its tables and text boxes, the notes and the footers."""
    import docx
    from docx.oxml.parser import parse_xml

    try:
        with ZipFile(file) as archive:
            sizes = {part.filename: part.file_size for part in archive.infolist()}
        xml = sum(size for name, size in sizes.items() if name.endswith((".xml", ".rels")))
        if xml > MAX_XML_MEGABYTES * 2**20 or sum(sizes.values()) > 5 * MAX_MEGABYTES * 2**20:
            raise UserError(f"{file} unpacks to far more than a document's size. Shorten it.")
        document = docx.Document(str(file))
        parts: dict[str, list[Any]] = {"header": [], "body": [document.element]}
        parts |= {"footnotes": [], "endnotes": [], "footer": []}
        for link in document.part.rels.values():
            if (kind := link.reltype.rpartition("/")[2]) in parts and not link.is_external:
                parts[kind].append(parse_xml(link.target_part.blob))
    except (BadZipFile, BadCompression, KeyError, ValueError, SyntaxError, RuntimeError) as error:
        raise UserError(
            f"{file} is locked, damaged or not a Word document. Save it again as .docx, without "
            "a password."
        ) from error
    texts = ("".join(_word_text(part)).strip() for kind in parts.values() for part in kind)
    return re.sub(r"\n{3,}", "\n\n", "\n\n".join(dict.fromkeys(texts)))


def _word_text(element: Any) -> Iterator[str]:
    """Walk the XML, since python-docx's paragraphs leave out text boxes and content controls."""
    for child in element.iterchildren("{*}*"):
        tag = child.tag.rpartition("}")[2]
        if tag == "t":
            yield child.text or ""
        elif tag in _WORD_CHARACTERS:
            yield _WORD_CHARACTERS[tag]
        elif tag == "tr":
            cells = [text for cell in _word_cells(child) if (text := cell.strip())]
            yield ("\n" if any("\n" in cell for cell in cells) else " | ").join(cells) + "\n"
        elif tag not in _WORD_UNREAD:
            if tag == "txbxContent":
                yield "\n"
            elif tag == "p" and child.find("{*}pPr/{*}numPr") is not None:
                yield "- "
            yield from _word_text(child)
            if tag == "p":
                yield "\n"


def _word_cells(row: Any) -> Iterator[str]:
    return ("".join(_word_text(cell)) for cell in row.iterchildren("{*}*"))


READERS = {".txt": _plain, ".md": _plain, ".markdown": _plain, ".docx": _docx, ".pdf": _pdf}
