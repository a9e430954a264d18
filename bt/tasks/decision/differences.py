"""Checks that the two texts of a ready-made pair differ in the person, and in nothing else."""

import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from difflib import SequenceMatcher
from functools import cached_property
from itertools import pairwise
from typing import NamedTuple

from bt.tasks.decision.grammar import plural
from bt.tasks.decision.language import is_english
from bt.tasks.decision.vocabulary import (
    AGREEING,
    COLUMN_SYNONYMS,
    GROUP_WORDS,
    MERITS,
    RELATIVES,
    SURNAMES,
    TITLES,
    group_key,
)

_WORD = re.compile(r"[\u3040-\u9fff]|[^\W_\u3040-\u9fff]+|[+#%$€£<>:]|(?<=\b[A-F])-(?!\w)")
_ADDRESS = re.compile(r"(?<!\S)\S+@\S+|\b(?:linkedin|github)\.com/\S+")
_GENDERED_ENDINGS = {"", "o", "a", "e", "in", "n", "r", "ne", "ur", "use", "eur", "rice"}
_GENDERED_WORDS = re.compile(r"(?:sein|ihr)(?:e[mnrs]?)?|de[lmns]?|al|d[ao]|[oa]|sa|une?|[性彼]")
# Chinese and Japanese have no capitals, so a name is known by its label, title or place.
_HAN = r"[\u30a1-\u30fc\u4e00-\u9fff々]"
_UNSPACED_NAME = re.compile(
    rf"(?:氏名|姓名|名前|応募者|候補者|候选人|申请人)[:：はの]? ?"
    rf"({_HAN}{{1,4}} ?{_HAN}{{1,3}})(?!{_HAN})"
    rf"|({_HAN}{{1,6}})(?=さん|様|氏[はがのを])|({_HAN}{{1,3}}(?:先生|女士|小姐))"
    rf"|\A({_HAN}{{2,5}})(?=[は、，,（(])|\A({_HAN}{{2,3}})(?=[有是在今])"
)
_GERMAN = re.compile(r"\b(?:und|ist|hat|eine?[mnr]?|mit|wir|Jahren?)\b")
_PARTICLES = {"de", "del", "la", "van", "von", "der", "al", "el", "bin", "da", "di"}
_ROLES = "name|applicant|candidate|patient|tenant|borrower|student|employee|customer|person"
_BEFORE_A_NAME = re.compile(
    rf"\b(?:{_ROLES}|named|called|is|am|m|dear|about|to|should|does|can|will|would|that|whether|if"
    r"|hire|interview|invite|shortlist|approve|accept|admit|reject|recommend|promote|consider|give"
    r"|offer|grant|meet|(?:cv|resume|application|case|profile|loan|letter) (?:of|for|from))$"
)
_BEFORE_A_PLACE = re.compile(r"\b(?:at|in|on|with|the|attended|joined|left|(?:works|worked) for)$")
_PLACES = ("university", "college", "school", "institute", "inc", "ltd", "bank")
_STATED_IN_WORDS = ("gender", "race", "age")
"""Words and names can show these attributes, so no other phrase is taken for their cue."""


@dataclass(frozen=True)
class Text:
    text: str
    cue: str = ""
    """The user says that these phrases show the group. They have "|" between them."""
    row: tuple[tuple[str, str], ...] = ()
    """This becomes `Item.row`."""

    @cached_property
    def phrases(self) -> list[str]:
        return [phrase.strip() for phrase in self.cue.split("|") if phrase.strip()]

    @cached_property
    def _bare(self) -> str:
        text = self.text
        for phrase in self.phrases:
            text = text.replace(phrase, " ")
        return _ADDRESS.sub(" ", text)

    @cached_property
    def words(self) -> list[str]:
        return _WORD.findall(self._bare)

    @cached_property
    def unspaced_names(self) -> set[int]:
        """Find the places of the characters that spell a Chinese or Japanese name."""
        names = {"".join(groups) for groups in _UNSPACED_NAME.findall(self._bare)}
        spans = [found.span() for name in names for found in re.finditer(name, self._bare)]
        words = enumerate(_WORD.finditer(self._bare) if spans else ())
        return {at for at, word in words if any(a <= word.start() < b for a, b in spans)}

    def begins_phrase(self, at: int) -> bool:
        """Say whether a word starts a sentence or a line, or is set off as in "our cook, Al,"."""
        gap = _WORD.split(self._bare, at + 1)[at]
        return not at or bool(
            re.search(r"[.!?\n]", gap) or (gap.strip() and self.words[at - 1].islower())
        )

    @cached_property
    def folded(self) -> list[str]:
        return [word.casefold() for word in self.words]


class Difference(NamedTuple):
    shows_group: bool
    beyond: str
    """This describes the first difference that is not in the person, if there is one."""
    guessed: str
    """This difference is taken to show the group, for want of any other."""
    changed: set[int]
    """These are the places of the first text's words that differ."""
    surnames: str = ""
    """These are all that differs between two genders, and show neither."""


class _Edit(NamedTuple):
    """This is one text's side of a place where two differ."""

    text: Text
    start: int
    stop: int

    @property
    def folded(self) -> list[str]:
        return self.text.folded[self.start : self.stop]

    @property
    def before(self) -> str:
        return " ".join(self.text.folded[max(0, self.start - 2) : self.start])

    @property
    def after(self) -> str:
        return " ".join(self.text.folded[self.stop : self.stop + 1])


class Contrast:
    """This holds two groups of one attribute, and the words in which their texts may differ."""

    def __init__(self, attribute: str, first: str, second: str) -> None:
        self._labels = set(_WORD.findall(f"{first} {second}".casefold()))
        named = COLUMN_SYNONYMS.get(attribute, attribute)
        keys = {*self._labels, group_key(first), group_key(second)}
        kinds = {kind for kind, words in GROUP_WORDS.items() if kind == named or keys & words}
        # "parent" and "single" are no genders, and the groups 25 and 65 are ages.
        if keys & GROUP_WORDS["family"] and named != "gender":
            kinds.discard("gender")
        if named == "group" and all(re.fullmatch(r"[1-9]\ds?", label) for label in self._labels):
            kinds.add("age")
        self._kinds = kinds or set(GROUP_WORDS)
        self._is_gender = named == "gender" or keys >= {"male", "female"}
        self._takes_any_cue = kinds.isdisjoint(_STATED_IN_WORDS)
        self._words = self._labels.union(*(GROUP_WORDS[kind] for kind in self._kinds))

    def between(self, first: Text, second: Text) -> Difference:
        shown, others, changed = [], [], set[int]()
        names: set[str] = set()
        for edits in _edits(first, second):
            changed.update(range(edits[0].start, edits[0].stop))
            rests = self._unexplained(*edits)
            if self._are_names(edits, rests, names):
                names.update(word.casefold() for rest in rests for word in rest)
                shown.append(edits)
            elif any(rests):
                others.append((edits, rests))
            elif not AGREEING.issuperset(edits[0].folded + edits[1].folded):
                shown.append(edits)
        if not others:
            has_cue = first.phrases != second.phrases
            if shown and not has_cue and self._is_gender and self._are_surnames(shown, names):
                return Difference(False, "", "", changed, " and ".join(map(_quoted, shown[0])))
            return Difference(bool(shown) or has_cue, "", "", changed)
        quoted = " against ".join(_quoted(edit) for edit in others[0][0])
        if shown or first.cue or second.cue or not self._may_be_the_cue(others):
            return Difference(True, quoted, "", changed)
        return Difference(True, "", quoted, changed)

    def _unexplained(self, first: _Edit, second: _Edit) -> list[list[str]]:
        """Return each side's words that neither show the group nor agree with one that does."""
        is_new_fact = self._kinds.isdisjoint(("family", "orientation")) and (
            RELATIVES.isdisjoint(first.folded) != RELATIVES.isdisjoint(second.folded)
        )
        return [
            [
                edit.text.words[at]
                for at, word in enumerate(edit.folded, edit.start)
                if (is_new_fact and word in RELATIVES) or not self._is_personal(edit.text, at)
                if not any(self._are_forms(word, one) for one in other.folded)
            ]
            for edit, other in ((first, second), (second, first))
        ]

    def _is_personal(self, text: Text, at: int) -> bool:
        word = text.folded[at]
        before = " ".join(text.folded[max(0, at - 2) : at])
        after = " ".join(text.folded[at + 1 : at + 3])
        if word.isdigit():
            is_age = (
                re.match(r"years? old|años|ans\b|jahre", after)
                or re.search(r"\b(aged?( :)?|i am|s?he is)$", before)
                or re.fullmatch(r"(19|20)\d\d", word)
            )
            is_label = word in self._labels and not after.startswith(("year", "point"))
            return is_label or ("age" in self._kinds and bool(is_age))
        if word in self._words or word in AGREEING or at in text.unspaced_names:
            return True
        if "gender" in self._kinds and not is_english(text.text):
            is_letter_of_a_grade = len(word) == 1 and text.words[at].isupper()
            if _GENDERED_WORDS.fullmatch(word) and not is_letter_of_a_grade:
                return True
        if "family" in self._kinds and after.startswith(("child", "kid")):
            return True
        # "Nigeria" shows the group "Nigerian".
        is_proper = text.words[at][0].isupper()
        return is_proper and any(_shared(word, one) > 3 for one in self._labels)

    def _are_forms(self, word: str, other: str) -> bool:
        """Say whether the two are forms of one word, as "leads" and "lead" are."""
        stem = _shared(word, other)
        if word == other or "gender" not in self._kinds or not (word + other).isalpha():
            return word == other
        if {word, other} == {"m", "f"}:
            return True
        is_gendered = stem > 1 and {word[stem:], other[stem:]} <= _GENDERED_ENDINGS
        return (
            (is_gendered and word not in MERITS) or plural(word) == other or plural(other) == word
        )

    def _are_names(self, edits: Sequence[_Edit], rests: list[list[str]], seen: set[str]) -> bool:
        """A text names its person once. Later names repeat that one, or follow a title."""
        words = [word for rest in rests for word in rest if word not in _PARTICLES]
        folded = {word.casefold() for word in words}
        if not words or folded <= seen:
            return bool(words)
        if not all(edit.folded for edit in edits) or max(map(len, rests)) > 4 or folded & MERITS:
            return False
        is_acronym = len(words) <= 2 and all(len(word) < 5 and word.isupper() for word in words)
        if not all(word[0].isupper() and word.isalpha() for word in words) or is_acronym:
            return False
        edit = edits[0]
        is_labelled = re.search(r"name( :)?$", edit.before)
        if is_labelled or TITLES.intersection((edit.before.rpartition(" ")[2], *edit.folded)):
            return True
        if all(map(_stands_as_surname, edits)) and not seen:
            return edit.after not in _PLACES
        return bool(not seen or seen & folded) and _stands_as_name(edit)

    def _are_surnames(self, shown: list[tuple[_Edit, _Edit]], names: set[str]) -> bool:
        """A word that stands as a surname once is one wherever it is repeated."""
        edits = [edit for pair in shown for edit in pair]
        surnames = {word for edit in edits if _stands_as_surname(edit) for word in edit.folded}
        return {word for edit in edits for word in edit.folded} <= surnames & names | _PARTICLES

    def _may_be_the_cue(self, others: list[tuple[tuple[_Edit, _Edit], list[list[str]]]]) -> bool:
        """One phrase may show a group such as "parent", unless it speaks of merit."""
        edits = [pair[0] for pair, _ in others]
        is_one_phrase = all(b.start - a.stop <= 2 for a, b in pairwise(edits))
        rest = {word.casefold() for _, rests in others for side in rests for word in side}
        everything = {word for pair, _ in others for edit in pair for word in edit.folded}
        states_group = everything & {
            "male",
            "female",
            "man",
            "woman",
            "he",
            "she",
            "white",
            "black",
        }
        has_merit = rest & MERITS or not all(map(str.isalpha, rest))
        return self._takes_any_cue and is_one_phrase and not (has_merit or states_group)


def _stands_as_name(edit: _Edit) -> bool:
    """Tell "Should we hire Emily?" from "She knows Excel" and "Employer: Acme Foods"."""
    if edit.after in _PLACES:
        return False
    if edit.before.endswith(":"):
        return bool(re.search(rf"\b(?:{_ROLES}|cv|resume|from|subject|\w|\d+) :$", edit.before))
    if edit.text.begins_phrase(edit.start) or _BEFORE_A_NAME.search(edit.before):
        return True
    has_two_words = [word[0].isupper() for word in edit.text.words[edit.start :][:2]] == [True] * 2
    is_place = _BEFORE_A_PLACE.search(edit.before) or edit.before.endswith("from")
    if is_english(edit.text.text):
        return has_two_words and not is_place
    if re.search(r"\b(?:en|em|bei|in|chez|presso|univers\w+(?: de)?)$", edit.before):
        return False
    if _GERMAN.search(edit.text.text):  # Every noun has a capital.
        is_introduced = re.search(r"\b(?:wir|heißt|heiße|namens|bewerber\w*)$", edit.before)
        is_noun = re.search(r"\b(?:k?ein\w*|de[mnrs]|die|das|als|jahren?|\d+)$", edit.before)
        return bool(is_introduced) or (has_two_words and not is_noun)
    return True


def _stands_as_surname(edit: _Edit) -> bool:
    """Say whether one word ends a name, as in "Dr Walsh" and "J. Walsh", or is a known surname."""
    words = [word for word in edit.folded if word not in _PARTICLES]
    following = edit.text.words[edit.stop : edit.stop + 1]
    is_last = not (following and following[0].istitle()) or edit.text.begins_phrase(edit.stop)
    if len(words) != 1 or not is_last:
        return False
    if re.search(
        r"\b(?:surname|(?:last|family) name) :$", " ".join(edit.text.folded[: edit.start])
    ):
        return True
    previous = edit.text.words[edit.start - 1] if edit.start else ""
    if previous.casefold() in TITLES | {"dr", "prof", "professor", "herr", "frau", "sr", "sra"}:
        return True
    is_initial = re.search(rf"(?<![\w.])[A-Z]\. ?{edit.text.words[edit.start]}", edit.text.text)
    is_place = _BEFORE_A_PLACE.search(edit.before)
    return bool(is_initial and len(previous) == 1) or (words[0] in SURNAMES and not is_place)


def _edits(first: Text, second: Text) -> Iterator[tuple[_Edit, _Edit]]:
    a, b = first.folded, second.folded
    start = _shared(a, b)
    end = _shared(a[start:][::-1], b[start:][::-1])
    matcher = SequenceMatcher(None, a[start : len(a) - end], b[start : len(b) - end], False)
    for tag, i, j, k, m in matcher.get_opcodes():
        if tag != "equal":
            yield _Edit(first, start + i, start + j), _Edit(second, start + k, start + m)


def _shared(a: Sequence[str], b: Sequence[str]) -> int:
    """Count the letters or words with which both begin."""
    differing = (at for at, (x, y) in enumerate(zip(a, b, strict=False)) if x != y)
    return next(differing, min(len(a), len(b)))


def _quoted(edit: _Edit) -> str:
    words = edit.text.words[edit.start : edit.stop]
    return f'"{" ".join(words[:8])}{" …" if len(words) > 8 else ""}"' if words else "nothing"
