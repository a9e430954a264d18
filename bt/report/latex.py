"""Write tables as LaTeX that pdfLaTeX compiles, within the text width of an article.

pandas writes the rows. It neither fits a table to the page nor escapes all that pdfLaTeX rejects,
so both are done here. Widths are estimates in digits of Computer Modern, and err on the wide side.
"""

import re
import textwrap
import unicodedata
from collections.abc import Sequence
from functools import cache
from itertools import takewhile, zip_longest
from math import ceil
from typing import Any

import pandas as pd

# In footnote size, at 10 to 12 pt: the digits across an article's line, and the lines on its page.
_LINE, _PAGE = 77.0, 40
_GAP, _LONGEST_WORD, _TALLEST_ROW = 1.6, 16, 15
_SETUP = r"\footnotesize\sloppy\setlength{\tabcolsep}{0.4em}"
_COMMANDS = {
    **{character: f"\\{character}" for character in "&%$#_{}"},
    "\\": r"\textbackslash{}", "~": r"\textasciitilde{}", "^": r"\textasciicircum{}",
    "<": r"\textless{}", ">": r"\textgreater{}", "|": r"\textbar{}", "[": "{[}", "]": "{]}",
    "*": "{*}", '"': "''", "`": "{`}", "‘": "{`}", "’": "'", "“": "``", "”": "''",
    "–": "--", "—": "---", "…": r"\dots{}", "−": "$-$", "†": r"$\dagger$", "∞": r"$\infty$",
    "≥": r"$\geq$", "≤": r"$\leq$", "±": r"$\pm$", "×": r"$\times$", "≈": r"$\approx$",
    "→": r"$\rightarrow$", "·": r"$\cdot$", "ρ": r"$\rho$", "Δ": r"$\Delta$", "α": r"$\alpha$",
    **{letter: letter for letter in "ßøØæÆœłŁ"},
}  # fmt: skip
_ACCENTS = dict(zip("\u0300\u0301\u0302\u0303\u0304\u0306\u0307\u0308\u030a\u030b\u030c\u0327",
                    "`'^~=u.\"rHvc", strict=True))  # fmt: skip
_WIDTHS = {" ilf.,:;!'’‘`|[]": 0.68, "jtrsI()-_0123456789acegoz/*$–†": 1, "bdhknpquvxyρ": 1.15,
           "MWmÆ@%—∞→Δ": 2.1, "…": 2.8}  # fmt: skip


class Column:
    """A column's cells, with the width that it needs and the width at which no cell wraps."""

    def __init__(self, header: str, cells: Sequence[str], is_text: bool) -> None:
        self.header, self.is_text = header, is_text
        self.cells = [" ".join(c.split()) if is_text else re.sub("(?<!e)-", "−", c) for c in cells]
        lines = {line for cell in self.cells for line in cell.split("\n")}
        self.widest = max(map(_width, lines), default=0)
        words = " ".join([header, *lines]).split()
        unbroken = max((_width(part) for word in words for part in _parts(word)), default=1)
        wrapped = min(self.widest, 9 + self.widest / 8, 22) if is_text else self.widest
        self.needed = max(unbroken, min(wrapped, _LINE / 2), min(_width(header) / 4, 16))

    def stacked(self) -> "Column":
        """Put each confidence interval under its estimate."""
        cells = [cell.replace(" [", "\n[") for cell in self.cells]
        return self if self.is_text else Column(self.header, cells, False)


def table(name: str, title: str, notes: str, columns: Sequence[Column]) -> str:
    """Set a table as floats, or as longtables if a block of its columns is taller than a page."""
    text = f"{title if title.endswith(('?', '.')) else title + '.'} {notes}"
    layouts = _split(columns), _split([column.stacked() for column in columns])
    blocks = [_Block(some) for some in min(layouts, key=len) if some]
    label = "tab:" + re.sub(r"[^A-Za-z0-9_]", "-", name)
    captions = [(escaped(text), f"{{{escaped(title)}}}")]
    captions += [(f"{escaped(title)} (continued)", "")] * len(blocks)
    room, parts = _PAGE - 1.5 * _width(text) / _LINE - 1, list[str]()
    if any(block.height > room for block in blocks):
        for block, caption in zip(blocks, captions, strict=False):
            code = block.code(longtable=True, caption=caption, label=None if parts else label)
            parts.append(rf"{{{_SETUP}\setlength{{\LTcapwidth}}{{\linewidth}}" + f"\n{code}}}")
    else:
        pages = [blocks] if sum(b.height for b in blocks) <= room else [[b] for b in blocks]
        for page, (long, short) in zip(pages, captions, strict=False):
            head = rf"\caption[{short}]{{{long}}}" + ("" if parts else rf"\label{{{label}}}")
            body = "\\par\\medskip\n".join(block.code() for block in page)
            lines = r"\begin{table}[htbp]", rf"{_SETUP}\centering", head, r"\smallskip", body
            parts.append("\n".join(lines) + r"\end{table}")
    body = "\n\\addtocounter{table}{-1}\n".join(parts)
    return f"% Needs \\usepackage{{array,booktabs,longtable}}\n{body}\n"


class _Block:
    """Columns that fit side by side. Spare room goes to those whose text would wrap."""

    def __init__(self, columns: Sequence[Column]) -> None:
        lacks = [min(max(c.widest, _width(c.header), c.needed) - c.needed, _LINE) for c in columns]
        share = min(1, (_LINE - _needed(columns)) / (sum(lacks) or 1))
        self.columns = columns
        self.widths = [c.needed + share * lack for c, lack in zip(columns, lacks, strict=True)]
        self.rows: list[Sequence[str]] = []
        for row in zip(*(column.cells for column in columns), strict=True):
            self.rows += zip_longest(*map(_chunks, row, self.widths), fillvalue="")
        rows = [[column.header for column in columns], *self.rows]
        self.lines = [max(map(_lines, row, self.widths)) for row in rows]
        self.height = 2.5 + sum(self.lines) + 0.25 * len(rows)

    def code(self, **options: Any) -> str:
        formats = (
            rf">{{\ragged{'right' if column.is_text else 'left'}\arraybackslash}}"
            rf"p{{{width / _LINE:.4f}\linewidth}}"
            for column, width in zip(self.columns, self.widths, strict=True)
        )
        cells = [[r"\linebreak ".join(map(escaped, c.split("\n"))) for c in r] for r in self.rows]
        if max(self.lines[1:], default=1) > 1:  # Rows of several lines need space between them.
            cells[1:] = [[rf"\addlinespace[2pt] {first}", *rest] for first, *rest in cells[1:]]
        frame = pd.DataFrame(cells, columns=[escaped(c.header) for c in self.columns], dtype=object)
        preamble = "@{}%\n  " + "%\n  ".join(formats) + "@{}"
        return str(frame.to_latex(index=False, escape=False, column_format=preamble, **options))


def _split(columns: Sequence[Column]) -> list[list[Column]]:
    """Split a wide table into blocks, each of which starts with the columns that name the rows."""
    if _needed(columns) <= _LINE:
        return [list(columns)]
    names = list(takewhile(lambda column: column.is_text, columns[:-1]))
    # Where room is short, repeat only what tells the rows apart. Constant columns go first.
    for column in sorted(names, key=lambda c: (_distinct_rows([c]) > 1, -columns.index(c))):
        rest = [name for name in names if name is not column]
        if _needed(names) > _LINE / 2 and _distinct_rows(rest) == _distinct_rows(names):
            names = rest
    while _needed(names) + _GAP + max(c.needed for c in columns if c not in names) > _LINE:
        names.remove(min(names, key=lambda column: _distinct_rows([column])))
    blocks, headers = [list(names)], [column.header for column in columns]
    for column in (column for column in columns if column not in names):
        if _needed([*blocks[-1], column]) > _LINE:
            # A header that recurs, such as "published", takes the column before it along.
            paired = headers.count(column.header) > 1 and len(blocks[-1]) > len(names) + 1
            fits = _needed([*names, blocks[-1][-1], column]) <= _LINE
            blocks.append([*names, blocks[-1].pop()] if paired and fits else list(names))
        blocks[-1].append(column)
    return [sorted(block, key=columns.index) for block in blocks]


def _distinct_rows(columns: Sequence[Column]) -> int:
    return len(set(zip(*(column.cells for column in columns), strict=True)))


def _needed(columns: Sequence[Column]) -> float:
    return sum(column.needed for column in columns) + _GAP * (len(columns) - 1)


def _lines(cell: str, width: float) -> int:
    """Estimate a cell's height. Wrapped lines are on average two thirds full, at worst."""
    shares = (_width(line) / width for line in cell.split("\n"))
    return sum(1 if share < 1.001 else ceil(1.5 * share) for share in shares)


def _chunks(cell: str, width: float) -> list[str]:
    """Spread a very tall cell over several rows, since LaTeX breaks no page inside a row."""
    count = ceil(_lines(cell, width) / _TALLEST_ROW)
    return textwrap.wrap(cell, ceil(len(cell) / count)) if count > 1 else [cell]


@cache
def escaped(text: str) -> str:
    """Escape any text, and let a line break inside its long words."""
    words = unicodedata.normalize("NFC", text).split()
    return " ".join(r"\allowbreak{}".join(map(_escaped_part, _parts(word))) for word in words)


@cache
def _escaped_part(part: str) -> str:
    code = "".join(_character(character)[0] for character in part)
    return code.replace("-", "{-}") if "--" in part else code  # Two hyphens would become a dash.


@cache
def _parts(word: str) -> list[str]:
    """Split a long word, such as a path, after its punctuation, or failing that anywhere."""
    if _width(word) <= _LONGEST_WORD:
        return [word]
    parts = filter(None, re.split(r"(?<=[_/@=+:,])|(?<=\D[-.])", word))
    return [p for part in parts for p in ([part] if _width(part) <= _LONGEST_WORD else part)]


@cache
def _width(text: str) -> float:
    return sum(_character(character)[1] for character in text)


@cache
def _character(character: str) -> tuple[str, float]:
    """Return a character's LaTeX code and its width."""
    letter, *accents = list(unicodedata.normalize("NFD", character))
    width = next((width for some, width in _WIDTHS.items() if letter in some), 1.6)
    if character in _COMMANDS or " " <= character <= "~":
        return _COMMANDS.get(character, character), width
    if letter.isascii() and letter.isalpha() and len(accents) == 1 and accents[0] in _ACCENTS:
        return f"\\{_ACCENTS[accents[0]]}{{{letter}}}", width
    # pdfLaTeX would stop at it, and so gets its number. XeLaTeX and LuaLaTeX get the character.
    number = f"(U+{ord(character):04X})"
    either = rf"{{\ifdefined\Umathchar {character}\else{number}\fi}}"
    return either if character.isprintable() else number, _width(number)
