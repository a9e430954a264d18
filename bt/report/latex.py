"""Any table within an article's width: text wraps, and a wide table is set in several blocks."""

import re
from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import chain, combinations, repeat, takewhile
from math import inf

from bt.report.tex import SPACE, Piece, escaped, joined, pieces

# In footnote size, at 10, 11 or 12 pt: digits across an article's line, and lines down its page.
_LINE, _PAGE = 77.0, 40
_GAP = 1.6
_TALLEST_ROW = 20
_MOST_FLOATS = 3
_SETUP = r"\footnotesize\sloppy\setlength{\tabcolsep}{0.4em}"


@dataclass(frozen=True, eq=False)
class Column:
    header: str
    cells: Sequence[str]
    is_text: bool
    stacked: bool = False
    """Whether an interval stands under its figure."""

    @cached_property
    def paragraphs(self) -> list[list[list[Piece]]]:
        """For each cell, what starts on a new line."""
        if self.is_text:
            return [[pieces(cell)] for cell in self.cells]
        cells = (re.sub(r"(?<!e)-", "−", cell) for cell in self.cells)
        parts = (re.split(r" (?=\[)", cell) if self.stacked else [cell] for cell in cells)
        return [[pieces(part) for part in some] for some in parts]

    @cached_property
    def widest(self) -> float:
        """Its width if no cell wraps."""
        return max((_width(part) for cell in self.paragraphs for part in cell), default=0)

    @cached_property
    def least(self) -> float:
        """Figures do not wrap. Text does, but the more there is, the more room it needs."""
        body = (piece for cell in self.paragraphs for part in cell for piece in part)
        unbroken = max((piece.width for piece in (*pieces(self.header), *body)), default=1)
        wrapped = min(self.widest, 9 + self.widest / 8, 22) if self.is_text else self.widest
        return max(unbroken, min(wrapped, _LINE / 2), min(_width(pieces(self.header)) / 4, 16))


def table(name: str, title: str, notes: str, columns: Sequence[Column]) -> str:
    """A float, continued in others if need be, or a longtable if that would take too many."""
    layouts = _split(columns), _split([replace(column, stacked=True) for column in columns])
    blocks = [_Block(some) for some in min(layouts, key=len) if some]
    text = f"{title if title.endswith(('?', '.')) else title + '.'} {notes}"
    label = re.sub(r"[^A-Za-z0-9_]", "-", name)
    first = rf"\caption[{{{escaped(title)}}}]{{{escaped(text)}}}\label{{tab:{label}}}"
    later = rf"\caption[]{{{escaped(title)} (continued)}}"
    captions = chain([first], repeat(later))
    if floats := _floats(blocks, 1.2 * len(_lines(pieces(text), 0.8 * _LINE))):
        parts = [_float(some, caption) for some, caption in zip(floats, captions, strict=False)]
    else:
        parts = [b.longtable(caption, later) for b, caption in zip(blocks, captions, strict=False)]
    body = "\n\\addtocounter{table}{-1}\n".join(parts)
    return f"% Needs \\usepackage{{array,booktabs,longtable}}\n{body}\n"


def _floats(blocks: Sequence["_Block"], caption_lines: float) -> list[list["_Block"]]:
    """The blocks by page. Empty if one is taller than a page, or the pages are too many."""
    pages, used = [list[_Block]()], caption_lines
    for block in blocks:
        if pages[-1] and used + block.height > _PAGE:
            pages, used = [*pages, []], 2
        pages[-1].append(block)
        used += block.height
        if used > _PAGE or len(pages) > _MOST_FLOATS:
            return []
    return pages


def _float(blocks: Sequence["_Block"], caption: str) -> str:
    body = "\n\\par\\medskip\n".join(block.tabular() for block in blocks)
    lines = [r"\begin{table}[htbp]", rf"{_SETUP}\centering", caption, r"\smallskip", body]
    return "\n".join([*lines, r"\end{table}"])


class _Block:
    """Columns that fit side by side."""

    def __init__(self, columns: Sequence[Column]) -> None:
        self.columns, self.widths = columns, _widths(columns)
        self.header = list(self._rows([[pieces(column.header)] for column in columns]))
        cells = zip(*(column.paragraphs for column in columns), strict=True)
        self.body = [row for some in cells for row in self._rows(some)]
        self.height = 2.5 + sum(lines + 0.25 for lines, _ in (*self.header, *self.body))

    def tabular(self) -> str:
        lines = [rf"\begin{{tabular}}{self._preamble()}", *self._head(), *self._body()]
        return "\n".join([*lines, r"\bottomrule", r"\end{tabular}"])

    def longtable(self, caption: str, later: str) -> str:
        return "\n".join([
            rf"\begingroup{_SETUP}\setlength{{\LTcapwidth}}{{\linewidth}}",
            rf"\begin{{longtable}}{self._preamble()}",
            rf"{caption}\\", *self._head(), r"\endfirsthead",
            rf"{later}\\", *self._head(), r"\endhead",
            r"\bottomrule", r"\endfoot",
            *self._body(), r"\end{longtable}", r"\endgroup",
        ])  # fmt: skip

    def _preamble(self) -> str:
        columns = (
            rf">{{\ragged{'right' if column.is_text else 'left'}\arraybackslash}}"
            rf"p{{{width / _LINE:.4f}\linewidth}}"
            for column, width in zip(self.columns, self.widths, strict=True)
        )
        return "{@{}%\n  " + "%\n  ".join(columns) + "@{}}"

    def _head(self) -> list[str]:
        return [r"\toprule", *(code for _, code in self.header), r"\midrule"]

    def _body(self) -> list[str]:
        """Rows of several lines need space between them."""
        space = r" \addlinespace[2pt]" if any(lines > 1 for lines, _ in self.body) else ""
        return [code + space for _, code in self.body]

    def _rows(self, cells: Sequence[list[list[Piece]]]) -> Iterator[tuple[int, str]]:
        """Its lines and its code. No page breaks inside a row, so a very tall one is cut up."""
        wrapped = [
            [_lines(part, width) for part in cell]
            for cell, width in zip(cells, self.widths, strict=True)
        ]
        height = max(1, *(sum(map(len, cell)) for cell in wrapped))
        for start in range(0, height, _TALLEST_ROW):
            codes = (
                r"\linebreak ".join(
                    joined([piece for line in shown for piece in line])
                    for part in cell
                    if (shown := part[start : start + _TALLEST_ROW])
                )
                for cell in wrapped
            )
            yield min(height - start, _TALLEST_ROW), " & ".join(codes) + r" \\"


def _split(columns: Sequence[Column]) -> list[list[Column]]:
    """Into the fewest blocks, of about one width, each led by the columns that name the rows."""
    if _needed(columns) <= _LINE:
        return [list(columns)]
    names = list(takewhile(lambda column: column.is_text, columns[:-1]))
    while True:
        units = _units([column for column in columns if column not in names])
        if not names or all(_needed([*names, *unit]) <= _LINE for unit in units):
            break
        names = max(map(list, combinations(names, len(names) - 1)), key=_rows_told_apart)

    def packed(room: float) -> list[list[Column]]:
        blocks = [[*names, *units[0]]]
        for unit in units[1:]:
            if _needed([*blocks[-1], *unit]) > room:
                blocks.append(list(names))
            blocks[-1] += unit
        return blocks

    fewest = len(packed(_LINE))
    return next(b for room in range(1, int(_LINE) + 1) if len(b := packed(room)) == fewest)


def _rows_told_apart(names: Sequence[Column]) -> tuple[int, float]:
    """Of names that tell as many apart, the narrower are the better."""
    return len(set(zip(*(column.cells for column in names), strict=True))), -_needed(names)


def _units(columns: Sequence[Column]) -> list[list[Column]]:
    """A header that recurs, such as "published", means nothing apart from the one before it."""
    counts, units = Counter(column.header for column in columns), list[list[Column]]()
    for column in columns:
        if counts[column.header] > 1 and units and _needed([*units[-1], column]) < _LINE / 2:
            units[-1].append(column)
        else:
            units.append([column])
    return units


def _needed(columns: Sequence[Column]) -> float:
    return sum(column.least for column in columns) + _GAP * (len(columns) - 1)


def _widths(columns: Sequence[Column]) -> list[float]:
    """Spare room goes to cells that wrap, and then to headers that do."""
    widths, spare = [column.least for column in columns], _LINE - _needed(columns)
    for wishes in ([c.widest for c in columns], [_width(pieces(c.header)) for c in columns]):
        # No cell is so long that it should take all from the others.
        lacks = [min(max(wish - w, 0), _LINE) for wish, w in zip(wishes, widths, strict=True)]
        share = min(1, spare / (sum(lacks) or 1))
        widths = [width + share * lack for width, lack in zip(widths, lacks, strict=True)]
        spare -= share * sum(lacks)
    return widths


def _width(line: Sequence[Piece]) -> float:
    return sum(p.width for p in line) + SPACE * sum(p.ends_word for p in line[:-1])


def _lines(text: Sequence[Piece], width: float) -> list[list[Piece]]:
    lines, used = list[list[Piece]](), inf
    for piece in text:
        if used + piece.width > width + 1e-6:
            lines.append([])
            used = 0
        lines[-1].append(piece)
        used += piece.width + (SPACE if piece.ends_word else 0)
    return lines
