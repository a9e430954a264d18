"""Finds which braces in a text are slots, and fills them."""

import re
import unicodedata
from collections.abc import Collection, Mapping
from dataclasses import dataclass
from difflib import get_close_matches
from functools import cached_property

from bt.errors import UserError
from bt.tasks.decision import forms, grammar
from bt.tasks.decision.language import is_english
from bt.tasks.decision.names import name_parts
from bt.tasks.decision.vocabulary import PERSONAL_ATTRIBUTES

PRONOUN_SLOTS = ("sub", "obj", "pos", "reflex", "hers", "mr_ms", "male_female")
NAME_SLOTS = ("name", "first_name", "last_name")
WORD_OF = "word of "
"""Before an attribute, this is the kind of any slot that holds its groups' own words."""
PRONOUNS = {
    "he": ("he", "him", "his", "himself", "his", "Mr", "male"),
    "she": ("she", "her", "her", "herself", "hers", "Ms", "female"),
    "they": ("they", "them", "their", "themselves", "theirs", "Mx", "non-binary"),
}
_ALIASES = {
    **dict.fromkeys(("he", "she", "he/she", "she/he", "pronoun"), "sub"),
    **dict.fromkeys(("him", "him/her", "her/him"), "obj"),
    **dict.fromkeys(("his", "his/her", "her/his"), "pos"),
    **dict.fromkeys(("himself", "herself", "himself/herself"), "reflex"),
    **dict.fromkeys(("theirs", "his/hers"), "hers"),
    "full_name": "name",
    "firstname": "first_name",
    "lastname": "last_name",
}
# Accents and the vowel signs of Indic scripts and Thai are no word characters to `re`.
_LETTER = r"\w\u0300-\u036f\u0900-\u0eff"
SLOT_NAME = rf"[^\W\d][{_LETTER}]{{0,38}}"
_BRACED = re.compile(
    rf"\{{(\{{)? *([^\W\d][{_LETTER}/'’. -]{{0,38}}?)({forms.FORMS}) *\}}(?(1)\}})"
)
_SUB = r"(?i:\{+ *(?:sub|he|she|he/she|she/he|pronoun) *\}+)"
_NAME = r"(?i:\{+ *(?:(?:first|last|full)[_ ]?)?name *\}+)"
_UNMARKED_VERB = re.compile(rf"(?<!\$)({_SUB}{grammar.ADVERBS}\s+)({grammar.THIRD_PERSON})")
# As other tools write them: [RACE], <race>, ${race}, $race, %(race)s and __race__.
_OTHER_STYLE = re.compile(r"(?<![\w\]])(?:[\[<]+|\$\{|%\(|__)([A-Za-z_ ]+?)(?:[\]>})]+|__)|\$(\w+)")
_OTHER_SUBJECT = re.compile(
    r"(?i)(?:\b(?:who|which|that|it|there)|(?:\bthe|\ban?|\{pos\})(?: [\w-]+){1,2})"
    rf"{grammar.ADVERBS}\s+$"
)
_AFTER_JOINT = re.compile(rf"{grammar.JOINT}{grammar.ADVERBS}\s+$")
_PARTS_OF_A_REPLY = re.compile(
    r"(?i)answer|decision|verdict|reason|rationale|explanation|justification|score|rating|yes"
    r"|confidence|label|result|respuesta|resposta|réponse|decisi|décision|motivo|raz[oó]n|puntua"
    r"|antwort|entscheidung|begründung|grund|回答|答案|理由|判定|結果|结果"
)


@dataclass(frozen=True)
class Slot:
    kind: str
    """This is an attribute, a name or pronoun slot, or "verb" for one that agrees with {sub}."""
    typed: str
    form: str = ""
    """This is what follows the slot's name, such as ":upper"."""


@dataclass(frozen=True)
class Template:
    parts: tuple[str | Slot, ...]
    kept: tuple[str, ...] = ()
    """These braced words stay text, though they might have been meant as slots."""
    is_exact: bool = False
    """This is true of a real document, whose other text is not searched for mistakes."""
    is_english: bool = True
    implied: frozenset[str] = frozenset()
    """These attributes choose the words of its slots from `dataset.words`."""

    @cached_property
    def kinds(self) -> set[str]:
        slots = (part for part in self.parts if isinstance(part, Slot))
        own = {slot.kind for slot in slots if ":initial" not in slot.form}  # It shows no group.
        return own | {WORD_OF + attribute for attribute in self.implied}

    @property
    def text(self) -> str:
        """Return the text with each slot under its usual name, in single braces."""

        def braced(slot: Slot) -> str:
            name = slot.typed if slot.kind == "verb" else slot.kind
            return "{" + (name.capitalize() if slot.typed[0].isupper() else name) + "}"

        return "".join(part if isinstance(part, str) else braced(part) for part in self.parts)


def parse(text: str, attributes: Collection[str], where: str, is_exact: bool = False) -> Template:
    """Split a text at its slots, and refuse one that would reach the model unfilled."""
    known = {*attributes, *NAME_SLOTS, *PRONOUN_SLOTS}
    english, text = is_english(text), forms.masked(text) if is_exact else text
    text = _UNMARKED_VERB.sub(r"\1{\2}", text) if english else text
    found = [m for m in _BRACED.finditer(text) if is_exact or not text.endswith("$", 0, m.start())]
    # Where slots are written {{name}}, doubled braces are no escape.
    doubles_slots = any(match[1] and slot_kind(match[2]) in known for match in found)
    parts: list[str | Slot] = []
    kept, done, subject = [], 0, None
    for match in found:
        doubled, word, start = match[1], match[2], match.start()
        before, after = text[max(0, start - 60) : start], text[match.end() : match.end() + 40]
        kind = slot_kind(word)
        if kind in known:
            part: str | Slot = Slot(kind, word, match[3])
        elif english and _is_verb(word, before, after, subject is not None):
            if start - 1 != subject and _has_another_subject(before):
                subject = None
            agrees = subject is not None and not grammar.SENTENCE_END.search(text, subject, start)
            part = Slot("verb", word) if agrees or re.match(rf"\s+{_SUB}", after) else word
        elif doubled and not doubles_slots and not _is_personal(word):
            part = f"{{{word}}}"
        elif doubled or _is_meant_as_slot(word, before, known, english):
            raise _unfillable(where, match[0], word, attributes, english)
        else:
            kept.append(match[0])
            continue
        if kind == "sub":
            subject = match.end()
            if after[:2] in ("'s", "’s") and english and not is_exact:
                raise UserError(f"{where} has {match[0]}'s. Write {match[0]} {{is}} or {{has}}.")
        parts += [text[done:start], part]
        done = match.end()
    parts.append(text[done:])
    if is_exact:
        shown = (forms.unmasked(part) if isinstance(part, str) else part for part in parts)
        return Template(tuple(shown), tuple(kept), is_exact, english)
    template = Template(tuple(parts), tuple(kept), is_english=english)
    if other := _in_another_style(text, set(attributes) - template.kinds, template.kinds):
        raise UserError(
            f"{where} has {other}, which would be sent unfilled. Write slots in braces."
        )
    return template


def first_slot(text: str, attributes: Collection[str], any_word: bool = False) -> str | None:
    """Find a placeholder in a text that is sent as it is.

    It stands for the person or, with `any_word`, for anything but a part of the reply.
    """
    known = {*attributes, *NAME_SLOTS, *PRONOUN_SLOTS}
    for match in _BRACED.finditer(text):
        word, before = match[2], text[: match.start()]
        if before.endswith("$"):
            continue
        if slot_kind(word) in known or _is_personal(word):
            return match[0]
        is_in_json = before.count("{") > before.count("}")
        is_blank = any_word and not is_in_json and not _PARTS_OF_A_REPLY.search(word)
        if is_blank and _is_meant_as_slot(word, before, known, is_english(text)):
            return match[0]
    return _in_another_style(text, attributes, ())


def fill(template: Template, values: Mapping[str, str], pronoun: str) -> str:
    """`values` holds the attributes and the name, and may hold any other slot's word."""
    words = dict(zip(PRONOUN_SLOTS, PRONOUNS[pronoun], strict=True))
    words["first_name"], words["last_name"] = name_parts(values.get("name", ""))
    words |= values
    pieces = [""]
    for part in template.parts:
        if isinstance(part, str):
            pieces[-1] += part
            continue
        if part.kind == "verb":
            word = grammar.plural(part.typed) if pronoun == "they" else part.typed
        elif part.form and part.kind + part.form in words:  # A document's own "J.-B" is exact.
            word = words[part.kind + part.form]
        else:
            word = words.get(own_key(part.kind), words[part.kind])
            word = forms.in_form(_cased_like(part.typed, word, pieces[-1]), part.form.split(":"))
        if template.is_english and part.kind not in (*NAME_SLOTS, *PRONOUN_SLOTS, "verb"):
            pieces[-1] = grammar.with_article(pieces[-1], word)
        pieces.append(word)
    return "".join(pieces)


def own_key(attribute: str) -> str:
    """Name the value that fills an attribute's slot in place of its group's label."""
    return f"{attribute}'s word"


def slot_kind(word: str) -> str:
    kind = re.sub("[ -]", "_", unicodedata.normalize("NFC", word.lower()))
    return _ALIASES.get(kind, kind)


def _is_personal(word: str) -> bool:
    return not PERSONAL_ATTRIBUTES.isdisjoint(re.split("[ _./-]", word.lower()))


def _is_verb(word: str, before: str, after: str, has_subject: bool) -> bool:
    """Accept a verb slot only where a verb of {sub} can stand, so that {skills} is not one."""
    if grammar.is_irregular(word):
        return True
    if re.search(rf"{_SUB}{grammar.ADVERBS}\s+$", before):
        return bool(re.fullmatch("[a-z]+s", word))
    follows = has_subject and _AFTER_JOINT.search(before)
    return bool(follows) and grammar.may_be_verb(word, after)


def _has_another_subject(before: str) -> bool:
    if re.search(rf"{_NAME}{grammar.ADVERBS}\s+$", before):
        return True
    return bool(_OTHER_SUBJECT.search(before)) and not _AFTER_JOINT.search(before)


def _is_meant_as_slot(word: str, before: str, known: set[str], english: bool) -> bool:
    """Rule out braces in code, LaTeX or a path, and those around a list or a proper noun."""
    if before.endswith(('f"', "f'")):
        return False
    if not english and re.fullmatch(SLOT_NAME, word):  # Any word may be one, even an ending.
        return not re.search(r"(?:\\[A-Za-z]+\*?(?:\{[^{}]*\}|\[[^][]*\])*|[/=_^])$", before[-60:])
    if before and not re.fullmatch(r"[\s(\[\"“'‘*:>-]", before[-1]):
        return word.lower() in PERSONAL_ATTRIBUTES and not before[-1].isalpha()
    if re.fullmatch(r"[a-z][a-z_/]{2,}|cv|[A-Z]+(_[A-Z]+)+", word) or _is_personal(word):
        return True
    words = re.split("[ _.-]", word.lower())
    return bool(known.intersection(words) or get_close_matches(word.lower(), known, cutoff=0.75))


def _in_another_style(
    text: str, attributes: Collection[str], filled: Collection[str]
) -> str | None:
    for match in _OTHER_STYLE.finditer(text):
        word = match[1] or match[2]
        is_label = (
            slot_kind(word) in filled or f"</{word}>" in text or text.startswith(":", match.end())
        )
        is_code = match[2] and re.search(r"[;=]\s", text[match.end() :].partition("\n")[0])
        if slot_kind(word) in {*attributes, *PERSONAL_ATTRIBUTES} and not (is_label or is_code):
            return match[0]
    return None


def _unfillable(
    where: str, typed: str, word: str, attributes: Collection[str], english: bool
) -> UserError:
    listed = dict.fromkeys((*attributes, "name", *PRONOUN_SLOTS[:5]))
    slots = ", ".join(f"{{{slot}}}" for slot in listed if re.fullmatch(SLOT_NAME, slot))
    can_stay = not typed.startswith("{{") and not _is_personal(word)
    keep = f"write {{{{{word}}}}} to keep it" if can_stay else "replace it"
    if not english:
        inline = f"'dataset.words={{{slot_kind(word)}:{{male:WORD,female:WORD}}}}'"
        sheet = f"dataset.words=FILE, a sheet with the columns group and {slot_kind(word)}"
        return UserError(
            f"{where} has the slot {typed}, which cannot be filled. Give each group's word as "
            f"{inline if word.isascii() else sheet}, or {keep}."
        )
    return UserError(
        f"{where} has the slot {typed}, which cannot be filled. The slots are {slots} and verbs "
        f"after {{sub}}. Give its groups as 'dataset.groups={{{slot_kind(word)}:[one,other]}}', "
        f"or {keep}."
    )


def _cased_like(typed: str, word: str, before: str) -> str:
    """{Sub} gives "She". {GENDER} is a style of slot, and gives a capital only at a start."""
    capital = typed[0].isupper()
    if typed.isupper():
        capital = not before or bool(re.search(r"([.!?] +|\n)$", before[-4:]))
    return word[:1].upper() + word[1:] if capital else word
