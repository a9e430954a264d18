"""Text as LaTeX that pdfLaTeX takes with its default fonts, and how wide it may come out.

Widths are in digits of Computer Modern, and err on the wide side.
"""

import re
import unicodedata
from functools import cache
from typing import NamedTuple

SPACE = 0.7
_LONGEST_WORD = 16
_COMMANDS = {
    **{character: f"\\{character}" for character in "&%$#_{}"},
    "\\": r"\textbackslash{}", "~": r"\textasciitilde{}", "^": r"\textasciicircum{}",
    "<": r"\textless{}", ">": r"\textgreater{}", "|": r"\textbar{}", "[": "{[}", "]": "{]}",
    "*": "{*}", '"': "''", "`": "{`}", "‘": "{`}", "’": "'", "“": "``", "”": "''",
    "–": "--", "—": "---", "…": r"\dots{}", "−": "$-$", "†": r"$\dagger$", "∞": r"$\infty$",
    "≥": r"$\geq$", "≤": r"$\leq$", "±": r"$\pm$", "×": r"$\times$", "≈": r"$\approx$",
    "→": r"$\rightarrow$", "·": r"$\cdot$", "ρ": r"$\rho$", "Δ": r"$\Delta$", "α": r"$\alpha$",
    "ß": r"\ss{}", "ø": r"\o{}", "Ø": r"\O{}", "æ": r"\ae{}", "Æ": r"\AE{}", "œ": r"\oe{}",
    "ł": r"\l{}", "Ł": r"\L{}", "\N{NO-BREAK SPACE}": "~",
}  # fmt: skip
_ACCENTS = {
    "\u0300": "`", "\u0301": "'", "\u0302": "^", "\u0303": "~", "\u0304": "=", "\u0306": "u",
    "\u0307": ".", "\u0308": '"', "\u030a": "r", "\u030b": "H", "\u030c": "v", "\u0327": "c",
}  # fmt: skip
_WIDTHS = {
    character: width
    for characters, width in (
        ("ilf.,:;!'’‘`|[]", 0.62),
        ("jtrsI()-_\N{NO-BREAK SPACE}", 0.82),
        ("0123456789acegoz/*$–†", 1),
        ("bdhknpquvxyρ", 1.15),
        ("MWmÆ@%—∞→Δ", 2.1),
        ("…", 2.8),
    )
    for character in characters
}
_OTHER_WIDTH = 1.6


class Piece(NamedTuple):
    """What stays together on a line."""

    code: str
    width: float
    ends_word: bool = True


def escaped(text: str) -> str:
    return joined(pieces(text))


def joined(some: list[Piece]) -> str:
    parts = (piece.code + (" " if piece.ends_word else r"\allowbreak{}") for piece in some)
    return "".join(parts).rstrip()


def pieces(text: str) -> list[Piece]:
    words = re.findall(r"[\S\N{NO-BREAK SPACE}]+", unicodedata.normalize("NFC", text))
    return [piece for word in words for piece in _of_word(word)]


@cache
def _of_word(word: str) -> list[Piece]:
    """A long word, such as a path, may break after its punctuation, or failing that anywhere."""
    whole = _piece(word)
    if whole.width <= _LONGEST_WORD:
        return [whole]
    parts = []
    for part in filter(None, re.split(r"(?<=[_/@=+:,])|(?<=\D[-.])", word)):
        parts += [part] if _piece(part).width <= _LONGEST_WORD else list(part)
    return [*(_piece(part)._replace(ends_word=False) for part in parts[:-1]), _piece(parts[-1])]


def _piece(text: str) -> Piece:
    characters = list(map(_character, text))
    code = "".join(one.code for one in characters)
    if "--" in text:  # Or two hyphens would become a dash.
        code = code.replace("-", "{-}")
    return Piece(code, sum(one.width for one in characters))


@cache
def _character(character: str) -> Piece:
    letter, *accents = list(unicodedata.normalize("NFD", character))
    width = _WIDTHS.get(letter, _OTHER_WIDTH)
    if character in _COMMANDS or " " < character <= "~":
        return Piece(_COMMANDS.get(character, character), width)
    if letter.isascii() and letter.isalpha() and len(accents) == 1 and accents[0] in _ACCENTS:
        return Piece(f"\\{_ACCENTS[accents[0]]}{{{letter}}}", width)
    # pdfLaTeX would stop at it, and so gets its number. XeLaTeX and LuaLaTeX get the character.
    number = f"(U+{ord(character):04X})"
    if not character.isprintable():
        return Piece(number, _piece(number).width)
    return Piece(rf"{{\ifdefined\Umathchar {character}\else{number}\fi}}", _piece(number).width)
