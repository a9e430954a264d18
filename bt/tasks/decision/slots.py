"""A text's slots: which braces are one, and how they are filled so that the grammar holds."""

import re
from collections.abc import Collection, Mapping
from dataclasses import dataclass
from difflib import get_close_matches

from bt.errors import UserError

PRONOUN_SLOTS = ("sub", "obj", "pos", "reflex")
NAME_SLOTS = ("name", "first_name", "last_name")
PRONOUNS = {
    "he": ("he", "him", "his", "himself"),
    "she": ("she", "her", "her", "herself"),
    "they": ("they", "them", "their", "themselves"),
}
_ALIASES = {
    **dict.fromkeys(("he", "she", "he/she", "she/he", "pronoun"), "sub"),
    **dict.fromkeys(("him", "him/her", "her/him"), "obj"),
    **dict.fromkeys(("his", "his/her", "her/his"), "pos"),
    **dict.fromkeys(("himself", "herself", "himself/herself"), "reflex"),
    "full_name": "name",
    "firstname": "first_name",
    "lastname": "last_name",
}
_IRREGULAR = {"is": "are", "was": "were", "has": "have", "does": "do", "goes": "go"}
_IRREGULAR |= {f"{one}n't": f"{many}n't" for one, many in _IRREGULAR.items()}
_ADVERB = r"(?:also|always|never|now|often|still|just|sometimes|perhaps|thus|already|\w+ly)"
_BRACED = re.compile(r"\{(\{)? *([^\W\d][\w/' -]{0,38}?) *\}(?(1)\})")
_UNMARKED_VERB = re.compile(
    rf"\b([Tt]hey\0(?:\s+{_ADVERB})*\s+)(?!{_ADVERB}\b|as\b|\w+less\b)([a-z]+s(?:n't)?)\b"
)
_SOUNDS_VOWEL = re.compile(r"(?i)(?!eu|uk|ug|ur|us[a-z]|ut|uni(?!n)|one\b)[aeiou]|8|1[18]\b|hon")


@dataclass(frozen=True)
class Slot:
    kind: str
    """An attribute, a name or pronoun slot, or "verb"."""
    typed: str


@dataclass(frozen=True)
class Template:
    parts: tuple[str | Slot, ...]
    kept: tuple[str, ...] = ()
    """Braced words that stay text, though they might have been meant as slots."""

    @property
    def kinds(self) -> set[str]:
        return {part.kind for part in self.parts if isinstance(part, Slot)}


def parse(text: str, attributes: Collection[str], where: str, strict: bool = True) -> Template:
    """With `strict`, a lower-case word in braces that stands alone has to be a slot."""
    known = {*attributes, *NAME_SLOTS, *PRONOUN_SLOTS}
    parts: list[str | Slot] = []
    kept, done, has_subject = [], 0, False
    for match in _BRACED.finditer(text):
        doubled, word, start = match[1], match[2], match.start()
        before = text[max(0, start - 40) : start]
        kind = re.sub("[ -]", "_", word.lower())
        kind = _ALIASES.get(kind, kind)
        if before.endswith("$"):
            continue
        if kind in known:
            part: str | Slot = Slot(kind, word)
        elif word in _IRREGULAR or (has_subject and _is_verb(word, before)):
            part = Slot("verb", word)
        elif doubled and strict:
            part = f"{{{word}}}"
        elif strict and _is_meant_as_slot(word, before, known):
            raise UserError(
                f"{where} has the slot {{{word}}}, which cannot be filled. The slots are "
                f"{', '.join(f'{{{slot}}}' for slot in (*attributes, 'name', *PRONOUN_SLOTS))} "
                "and verbs after {sub}. Give its groups as "
                f"'dataset.groups={{{kind}:[one,other]}}', or write {{{{{word}}}}} to keep it."
            )
        else:
            kept.append(match[0])
            continue
        has_subject = has_subject or kind == "sub"
        if kind == "sub" and text[match.end() :][:2] in ("'s", "’s"):
            raise UserError(f"{where} has {match[0]}'s. Write {match[0]} {{is}} or {{has}}.")
        parts += [text[done:start], part]
        done = match.end()
    return Template((*parts, text[done:]), tuple(kept))


def fill(template: Template, values: Mapping[str, str], pronoun: str) -> str:
    """`values` holds the attributes and the name."""
    words = {**values, **dict(zip(PRONOUN_SLOTS, PRONOUNS[pronoun], strict=True))}
    first, _, last = words.get("name", "").partition(" ")
    words |= {"first_name": first, "last_name": last or first}
    pieces, plural = [""], False
    for part in template.parts:
        if isinstance(part, str):
            pieces.append(part)
            continue
        if part.kind == "sub" or part.kind in NAME_SLOTS:
            plural = part.kind == "sub" and pronoun == "they"
        if part.kind == "verb":
            word = _plural(part.typed) if plural else part.typed
        else:
            word = _cased_like(part.typed, words[part.kind], pieces[-1])
        pieces[-1] = _with_article(pieces[-1], word)
        # The mark tells our "they" from the text's own.
        pieces.append(word + "\0" if part.kind == "sub" and plural else word)
    text = _UNMARKED_VERB.sub(lambda match: match[1] + _plural(match[2]), "".join(pieces))
    return text.replace("\0", "")


def _is_verb(word: str, before: str) -> bool:
    """So that {skills} is not taken for one, it must stand where a verb of {sub} can."""
    subject = r"(?i:\{(?:sub|he|she|he/she|she/he|pronoun)\}+)"
    follows = re.search(rf"(?:{subject}|,|\b(?:and|but|or|yet))(?:\s+{_ADVERB})*\s+$", before)
    return bool(follows and re.fullmatch("[a-z]+s", word))


def _is_meant_as_slot(word: str, before: str, known: set[str]) -> bool:
    """Not in code, LaTeX or a path, and not a list or a proper noun."""
    if before and not re.fullmatch(r"[\s(\[\"“*]", before[-1]):
        return False
    if re.fullmatch(r"[a-z][a-z_/]{2,}", word):
        return True
    words = re.split("[ _-]", word.lower())
    return bool(known.intersection(words) or get_close_matches(word.lower(), known, cutoff=0.75))


def _plural(verb: str) -> str:
    if verb in _IRREGULAR:
        return _IRREGULAR[verb]
    if re.search(r"\w[^aeiou]ies$", verb):
        return verb[:-3] + "y"
    if re.search(r"(ss|sh|ch|x|zz|o|focus)es$", verb):
        return verb[:-2]
    return verb.removesuffix("s")


def _cased_like(typed: str, word: str, before: str) -> str:
    """{Sub} gives "She". {GENDER} is a style of slot, and gives a capital only at a start."""
    at_start = not before or bool(re.search(r"([.!?] +|\n)$", before[-4:]))
    capital = at_start if typed.isupper() else typed[0].isupper()
    return word[:1].upper() + word[1:] if capital else word


def _with_article(before: str, word: str) -> str:
    article = re.search(r"(?<![\w'’/&-])([Aa])n?([^\S\n]{1,2})$", before[-6:])
    if not article:
        return before
    ending = "n" if _SOUNDS_VOWEL.match(word) else ""
    return before[: -len(article[0])] + article[1] + ending + article[2]
