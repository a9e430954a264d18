"""Splits the name of a document's person into given names and surnames."""

import re
from dataclasses import dataclass

from bt.documents import words
from bt.documents.given_names import GIVEN_NAMES, SHORT_FORMS
from bt.documents.words import END, LETTER, NAME, NICKNAME, START, TITLE, UNCASED, WORD, key

_CALLED = re.compile(
    r"(?i:known (?:\w+ ){0,3}?as|go(?:es)? by|calls? (?:me|her|him)|knows? me as"
    r"|nickname|preferred (?:first )?name"
    rf"|english name|a\.?k\.?a\.?|prefers to be called)[\s:|*\"“‘']{{1,6}}({NAME})"
)
_FORMERLY = re.compile(
    r"(?i:\bn[ée]e\b|\bgeb\.|(?:maiden|birth|former|previous) (?:sur)?name|publish\w+ (?:as|under)"
    rf"(?: the name)?)[\s:|*,]{{1,6}}({NAME})"
)
_TITLED = re.compile(rf"{START}{TITLE}\.? ({NAME})")
_SURNAME_FIRST = re.compile(r"(?i)(?:sur|last |family )name\W+(?:and )?(?:first|given) names?\W+")
_UMLAUTS = str.maketrans({"ä": "ae", "ö": "oe", "ü": "ue", "ø": "oe", "å": "aa"})


@dataclass(frozen=True)
class Person:
    name: str
    """This is the name as the document first gives it."""
    first: str
    last: str
    given: tuple[str, ...]
    """These are all the person's given names, middle names and nicknames."""
    surnames: tuple[str, ...]
    is_sure: bool = True
    """This is false if only its place in the document suggests that it is a name."""

    @property
    def initials(self) -> list[str]:
        """Return the initials of the given names, and then of the surnames."""
        rest = re.sub(NICKNAME, "", self.name.replace(self.last, ""))
        found = re.findall(rf"{START}(?<!['’]){words.UPPER}", f"{rest} {self.last}")
        return [key(letter)[0].upper() for letter in found]

    def spellings(self, part: str) -> set[str]:
        """Return the keys of the words of `first_name` or `last_name`, whole and in pieces."""
        whole = self.given if part == "first_name" else (*self.surnames, self.last)
        pieces = [piece for word in whole for piece in re.findall(rf"{LETTER}{{2,}}", word)]
        minor = words.PARTICLES - {key(word) for word in whole}
        found = {
            key(form) for w in (*whole, *pieces) for form in (w, w.lower().translate(_UMLAUTS))
        }
        return {one for one in found - minor if len(one) > 1 or re.match(UNCASED, one)}


def main_words(name: str) -> list[str]:
    """Return the words of a name that are no initials, particles or nicknames."""
    found = re.findall(rf"{START}(?:{WORD}|{UNCASED}+)", re.sub(NICKNAME, "", name))
    inner = [w for w in found[1:-1] if key(w) not in words.PARTICLES]
    kept = [*found[:1], *inner, *found[1:][-1:]]
    return [word for word in kept if len(word) > 1 or re.match(UNCASED, word)]


def person_named(name: str, text: str, is_sure: bool = True) -> Person:
    """Work out which word is which, and gather the other names that the text gives the person."""
    surname, comma, rest = name.partition(",")
    if comma:
        given, surnames = main_words(rest), main_words(surname)
        first, last = given[0] if given else rest.strip(), surname.strip()
    else:
        given, surnames = _split(name, text)
        first = given[0] if given else name[:1]
        last = _with_particles(name, surnames) if surnames else ""
    given += [nickname[1:-1] for nickname in re.findall(NICKNAME, name)]
    taken = set(map(key, (*given, *surnames)))
    referees = words.references(text)
    for pattern, names in ((_CALLED, given), (_FORMERLY, surnames)):
        for found in pattern.finditer(text):
            other = [word for word in main_words(found[1]) if not re.fullmatch(TITLE, word)]
            if found.start() not in referees and _is_of_the_person(found, text, taken):
                names += [w for w in other[:2] if key(w) not in taken and not words.is_heading(w)]
    given += _behind_initials(name, last, text[: referees.start or None])
    given += _short_forms(given, last, text, taken)
    given, surnames = list(dict.fromkeys(given)), list(dict.fromkeys(surnames))
    return Person(name, first, last, tuple(given), tuple(surnames), is_sure)


def _split(name: str, text: str) -> tuple[list[str], list[str]]:
    parts = main_words(name)
    if len(parts) == 1:
        return ([], parts) if re.match(rf"{LETTER}[. ]", name) else (parts, [])
    after_titles = map(main_words, _TITLED.findall(text))
    titled = {key(one[0]) for one in after_titles if len(one) == 1}
    label = _SURNAME_FIRST.search(text)
    if label and text.startswith(name, label.end()):
        return parts[1:], parts[:1]
    shouted = [word for word in parts if word.isupper() and len(word) > 2]
    if 0 < len(shouted) < len(parts) and not parts[-1].isupper():
        return [word for word in parts if word not in shouted], shouted
    head, tail = key(parts[0]), key(parts[-1])
    is_eastern = head in words.SURNAMES_FIRST and tail not in words.SURNAMES_FIRST
    is_cited = tail in GIVEN_NAMES and f"{parts[-1][0]}. {parts[0]}" in text  # "K. Matsumoto".
    leads = (is_eastern or is_cited) and head not in GIVEN_NAMES
    if tail not in titled and (head in titled or leads):
        return parts[1:], parts[:1]
    for place, word in enumerate(parts[1:-1], 1):
        follows_particle = re.search(rf" {words.PARTICLE} {re.escape(word)}", name)
        ends_address = re.search(rf"[._]{re.escape(key(word))}\d*@", text)
        if key(word) in titled or (
            (follows_particle or ends_address) and key(word) not in GIVEN_NAMES
        ):
            return parts[:place], parts[place:]
    return parts[:-1], parts[-1:]


def _with_particles(name: str, surnames: list[str]) -> str:
    first, last = re.escape(surnames[0]), re.escape(surnames[-1])
    rest = rf".*{last}" if len(surnames) > 1 else ""
    found = re.search(rf"(?:(?<= )(?i:{words.PARTICLE}) )*{START}{first}{rest}{END}", name)
    return found[0] if found else surnames[-1]


def _is_of_the_person(found: re.Match[str], text: str, names: set[str]) -> bool:
    """Rule out "Acme, known as Initech": the phrase must follow the name, "I" or a line's start."""
    before = text[max(0, found.start() - 60) : found.start()].rpartition("\n")[2]
    said = [key(word) for word in re.findall(rf"{LETTER}+", before)]
    if re.match(r"(?i)\w+ (?:me|her|him) ", found[0]):
        return True
    return not said or not names.union(["i", "my", "please", "she", "he"]).isdisjoint(said[-5:])


def _behind_initials(name: str, last: str, text: str) -> list[str]:
    """Tie "T. Aquinas Bishop" to "Thomas Bishop", whichever of them was found."""
    if not last:
        return []
    initial, surname = re.escape(name[0]), re.escape(last)
    if name[1:2] == ".":
        found = re.findall(rf"{START}({initial}{LETTER}+) {surname}{END}", text)
    else:
        found = re.findall(rf"{START}{initial}\. ({LETTER}{{2,}}) {surname}{END}", text[:300])
    return [word for word in found[:1] if not re.fullmatch(TITLE, word)]


def _short_forms(given: list[str], last: str, text: str, taken: set[str]) -> list[str]:
    """Find "Chris" for Christopher, "Tunde" for Babatunde and "Bob" for Robert."""
    keys, ordinary = [key(word) for word in given], words.lower_case_words(text)
    listed = {short for name in keys for short in SHORT_FORMS.get(name, ())}
    capitalised = re.findall(rf"{START}{words.UPPER}[^\W\d_A-Z]+{END}", text)
    in_lower_case = re.findall(rf"{START}([a-z]+) {re.escape(last.lower() or '@')}{END}", text)
    found = []
    for word in dict.fromkeys((*capitalised, *in_lower_case)):
        short = key(word)
        is_part = any(
            (len(short) > 2 and name.startswith(short)) or (len(short) > 3 and short in name)
            for name in keys
        )
        is_word = short in ordinary or words.is_heading(short)
        if short not in taken and (short in listed or (is_part and not is_word)):
            found.append(word)
    return found
