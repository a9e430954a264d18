"""Finds the person's name in a document's prose, in each form that it takes."""

import re
from collections.abc import Iterable, Iterator

from bt.documents import words
from bt.documents.finding import SPACED
from bt.documents.given_names import GIVEN_NAMES
from bt.documents.person import Person
from bt.documents.spans import Mention
from bt.documents.words import END, LETTER, SPACE, START, TITLE, UNCASED, key
from bt.tasks.decision.forms import plain
from bt.tasks.decision.vocabulary import VERBS

_CAPITAL = r"[^\W\d_a-z]"
_GAP = r"[*_]{0,2}(?:[^\S\n]{1,3}|[^\S\n]?\n[^\S\n]{0,8})[*_]{0,2}"
_TITLED = re.compile(rf"{START}({TITLE})\.?\)?\s{{1,2}}[*_]{{0,2}}$")
_LABELLED = re.compile(r"(?i)(?:name\S*|nom|nombre|known as|by|me|i am|i['’]m|n[ée]e)[\W_]{1,8}$")
_ACTS = re.compile(
    r"[*_]*(?:['’]s\b|(?: \w+ly| also)? (?:is|has|was|had|led|will|[a-z]{2,}(?:ed|s))\b)"
)
_OF_ANOTHER = re.compile(r"(?i)\b(?:(?:my|his|her) (?:\w+ )?\w+,|dear|under|report\w* to) $")
_NAMESAKE = re.compile(r"(?i)\b(?:my|his|her|their) (?:late )?(?:grand)?(?:father|mother|son),? $")
_OF_A_THING = re.compile(rf" [a-z]+s (?:are|were|have|{'|'.join(sorted(VERBS))})\b|['’]s [A-Z]")
_SUFFIX = re.compile(r"(?i:,? (?:jr|jnr|ii|iii)\b(?:\.(?! (?-i:[A-Z])))?)")
_PLACE = re.compile(r"(?i)\b(?:in|at|the|from|near|since|until|of) $")
_LINE_OF_THE_NAME = {"cv", "resume", "curriculum", "page", "portfolio", "i"} | words.CREDENTIALS


def unaccented(text: str) -> str:
    """Drop accents, and keep every character in its place."""
    letters = {ord(one): plain(one)[:1] or one for one in set(text) if one.isalpha()}
    return text.translate(letters)


def names(text: str, person: Person) -> list[Mention]:
    """Find the fullest forms first, so that each word is replaced as a part of the most."""
    search = _Search(text, person)
    search.whole()
    search.pairs()
    search.single_words()
    search.monograms()
    return [_with_suffix(text, mention) for mention in search.found]


def _with_suffix(text: str, mention: Mention) -> Mention:
    """Take in a "Jr." or "III", which would mark every new name as a man's."""
    suffix = _SUFFIX.match(text, mention.end) if mention.slot != "first_name" else None
    return mention._replace(end=suffix.end()) if suffix else mention


def titles(text: str, found: Iterable[Mention]) -> Iterator[Mention]:
    """Find the "Mr" or "Ms" before the person's name or in a form's field. "Dr" stays."""
    for mention in found:
        title = _TITLED.search(text, max(0, mention.start - 15), mention.start)
        if title and key(title[1]) in words.TITLES:
            yield Mention(*title.span(1), "mr_ms")
        elif after := re.match(r",? \((Mr|Mrs|Ms|Miss|Mx)\.?\)", text[mention.end :][:10]):
            yield Mention(mention.end + after.start(1), mention.end + after.end(1), "mr_ms")
    field = re.search(
        r"(?i)\b(?:title|salutation)[\s:|*]{1,8}(mrs?|ms|miss|mx)\b(?!\.? \w\w)", text
    )
    if field and field.start() not in words.references(text):
        yield Mention(*field.span(1), "mr_ms")


class _Search:
    def __init__(self, text: str, person: Person) -> None:
        self.text, self.person = text, person
        self.bare = unaccented(text)
        self.found: list[Mention] = []
        self.taken = bytearray(len(text))
        self.given = _words_of(person.given, person.spellings("first_name"))
        self.surname = _words_of(person.surnames, person.spellings("last_name"))
        self.referees = words.references(text)
        self.ordinary = words.lower_case_words(text) | words.EVERYDAY_NAMES | words.HEADINGS

    def add(self, *mentions: Mention) -> None:
        start = min(one.start for one in mentions)
        if _NAMESAKE.search(self.text, max(0, start - 30), start):
            return
        if not any(any(self.taken[one.start : one.end]) for one in mentions):
            for one in mentions:
                self.taken[one.start : one.end] = b"\x01" * (one.end - one.start)
            self.found += mentions

    def matches(self, pattern: str) -> Iterator[re.Match[str]]:
        return re.finditer(f"{START}{pattern}{END}", self.bare)

    def whole(self) -> None:
        name = self.person.name
        for found in SPACED.finditer(self.text):
            if key(found[0]) == key(name):
                self.add(Mention(*found.span(), "name"))
        if re.match(UNCASED, name):  # Such scripts may put no space around a name.
            for found in re.finditer(re.escape(name), self.text):
                self.add(Mention(*found.span(), "name"))
        if "," in name and self.person.given:
            return
        spelled = re.escape(unaccented(name))
        pattern = f"(?i:{spelled})" if " " in name else f"(?:{spelled}|{spelled.upper()})"
        for found in self.matches(rf"{pattern}(?![-‑]{self.surname})"):
            is_phrase = found[0] == found[0].capitalize() != name  # "Will cook for 40."
            if not (is_phrase or self.is_relative(found.end())):
                self.add(Mention(*found.span(), "name"))

    def pairs(self) -> None:
        given, surname = self.given, self.surname
        first_letters = "".join({unaccented(word)[0].upper() for word in self.person.given})
        initial = f"[{re.escape(first_letters or self.person.first or '?')}]"
        initials = rf"{initial}(?:\.? ?-?{_CAPITAL}(?![a-z])){{0,2}}"
        middle = rf"(?: (?:{_CAPITAL}(?=\.| )|[\"“‘'(]{LETTER}+[\"”’')]|{given}))"
        given_names = rf"(?={_CAPITAL}){given}(?:[-‑]{given}|\.?{middle}){{0,4}}"
        any_middle = rf"{given_names}(?: {_CAPITAL}[a-z]+)??"
        surnames = self.surnames()
        for found in self.matches(rf"((?:{initial}\. )?{any_middle})\.?{_GAP}({surnames})"):
            is_plain = re.fullmatch(rf"(?:.\. )?{given_names}", found[1])
            if (is_plain or key(found[1].split()[-1]) not in self.ordinary) and not (
                self.is_relative(found.end()) or re.search(r"[a-z]\.\s", found[0])
            ):
                self.add(_first(found, 1), _last(found, 2))
        for found in self.matches(rf"({surnames}),? ({given_names})"):
            if not self.continues_a_name(found.start()):
                self.add(_last(found, 1), _first(found, 2))
        for found in self.matches(rf"({given}) ({surname})"):  # In lower case.
            if not {key(found[1]), key(found[2])} <= words.EVERYDAY_NAMES:
                self.add(_first(found, 1), _last(found, 2))
        for found in self.matches(rf"({initial.lower()})\. ((?=[a-z]){surname})"):
            self.add(_first(found, 1, ":initial"), _last(found, 2))
        for found in self.matches(rf"(?<![A-Z]\.)({initials})(?:\.|\.?{SPACE})({surnames})"):
            if found.start() not in self.referees or self.is_footer(found):
                self.add(_first(found, 1, ":initial"), _last(found, 2))
        cited = rf"{initials}(?:\.(?: {words.PARTICLE})+(?=[,;.(]| \())?"  # "Berg, P. van den".
        for found in self.matches(rf"({surnames})[*_]*,? ({cited})(?![ '’-]?[a-z])"):
            if not self.continues_a_name(found.start()):
                self.add(_last(found, 1), _first(found, 2, ":initial"))
        letters = "".join({unaccented(word)[0].upper() for word in self.person.surnames}) or "?"
        for found in self.matches(rf"({given_names}) ([{letters}])(?=\.(?! [A-Z][a-z])|[,\n]|$)"):
            self.add(_first(found, 1), _last(found, 2, ":initial"))

    def surnames(self) -> str:
        own = {key(word) for word in re.findall(rf"{LETTER}+", self.person.name)} & words.PARTICLES
        particles = rf"(?:(?i:{'|'.join(sorted(own, reverse=True)) or '(?!)'})[ '’-]){{0,3}}"
        one = rf"{particles}(?={_CAPITAL}|[a-z]{{1,2}}['’-]){self.surname}"
        return rf"{one}(?:(?:[-‑]\n?|[ \n]){one}){{0,2}}"

    def single_words(self) -> None:
        given = rf"(?={_CAPITAL}){self.given}(?:[ ‑-](?={_CAPITAL}){self.given}){{0,2}}"
        for slot, pattern in (("last_name", self.surnames()), ("first_name", given)):
            for found in self.matches(pattern):
                if not self.taken[found.start()] and self.means_the_person(found):
                    self.add(Mention(*found.span(), slot))

    def monograms(self) -> None:
        """Find "A.L." anywhere, and "AL" by itself on a line: in a list, "JS" is a skill."""
        if len(self.person.initials) < 2:
            return
        first, *middle, last = self.person.initials
        between = "".join(rf"(?:\.? ?-?{letter})?" for letter in middle)
        for found in self.matches(rf"(?<!\.)({first}{between})\.? ?({last})(?!\.\w)"):
            before, after = self.around(found)
            is_signature = re.search(r"(?i)(?:^[\s—–#*]*|(?:initial\w*|signed)\W+)$", before)
            is_edge = found.start() < 100 or found.end() > len(self.text) - 40
            is_alone = is_signature and (is_edge or before.strip()) and not after.strip(".* ")
            is_word = key(found[0]) in words.CREDENTIALS | {"us", "uk", "bs", "ms", "dc", "it"}
            if is_alone or ("." in found[0] and not is_word):
                self.add(_first(found, 1, ":initial"), _last(found, 2, ":initial"))

    def around(self, found: re.Match[str]) -> tuple[str, str]:
        before = self.text[max(0, found.start() - 60) : found.start()].rpartition("\n")[2]
        return before, self.text[found.end() : found.end() + 60].partition("\n")[0]

    def is_footer(self, found: re.Match[str]) -> bool:
        return bool(
            re.search(r"(?i)\b(?:page|cv|r[ée]sum[ée]|vitae)\b", "".join(self.around(found)))
        )

    def is_relative(self, end: int) -> bool:
        """Tell "Ann Lee Sr." from the person, if the person is no senior."""
        senior = re.match(r",? Sr\b(?!\.? [A-Z])", self.text[end : end + 12])
        return bool(senior) and bool(self.found) and "Jr" in self.text

    def continues_a_name(self, start: int) -> bool:
        """Say whether a given name or an initial stands before, as in "Robert Lee"."""
        before = self.text[max(0, start - 40) : start]
        word = re.search(rf"({words.UPPER}\.|{words.WORD})[ -]$", before)
        if not word or _TITLED.search(before) or key(word[1]) in _LINE_OF_THE_NAME:
            return False
        begins = re.search(r"(?:^|[.!?:\n])[\s\"“*-]*$", before[: word.start()])
        is_word = key(word[1]) in self.ordinary or word[1].endswith(("ly", "ed", "er", "ce", "gh"))
        return key(word[1]) in GIVEN_NAMES or word[1].endswith(".") or not (begins and is_word)

    def means_the_person(self, found: re.Match[str]) -> bool:
        """Tell "Baker led" and "Ms Baker" from "Baker Street", "Tom Baker" and "in May"."""
        before, after = self.around(found)
        word = key(found[0])
        if self.continues_a_name(found.start()) or re.search(r"(?:[@/]|\w[._])$", before):
            return False
        following = re.match(rf"(?:,(?= [A-Z]\.)| &)?[ -]({words.WORD})|[@_]|\.\w", after)
        if following and key(following[1] or "") not in _LINE_OF_THE_NAME:
            return False
        acts = bool(_ACTS.match(after))
        if found.start() in self.referees and not (acts or self.is_footer(found)):
            return bool(re.search(r"[\"“]", before))
        if title := _TITLED.search(before):
            usual = GIVEN_NAMES.get(key(self.person.first))
            suits = not usual or words.TITLES.get(key(title[1]), usual) in (usual, "they")
            return suits and not _OF_ANOTHER.search(before[: title.start()])
        if _LABELLED.search(before):
            return True
        if not re.search(r"\w", before + after):
            return True
        if word not in self.ordinary:
            return not re.search(r"(?i)\b(?:the|st\.?|saint) $", before)
        if word in ("he", "her", "him", "she") or (_PLACE.search(before) and after[:1] not in "'’"):
            return False
        if _OF_A_THING.match(after):  # "Grant applications take time", "Brown's Hardware".
            return False
        is_object = re.search(r"(?i)\b(?:recommend|known|met|hired|asked|with|found) $", before)
        return acts or bool(is_object) or self.is_footer(found)


def _words_of(whole: Iterable[str], spellings: Iterable[str]) -> str:
    """Match any of a name's words, in any case, with any apostrophe, and with a hyphen or none."""
    patterns = {re.escape(one) for one in spellings}
    for word in whole:
        pieces = re.split("['’ʻ‑-]", unaccented(word))
        patterns.add(r"(?:['’ʻ‑ -]|-\n)?".join(map(re.escape, pieces)))
    longest_first = sorted(patterns, key=lambda pattern: (-len(pattern), pattern))
    return f"(?i:{'|'.join(longest_first) or '(?!)'}){END}"


def _first(found: re.Match[str], group: int, form: str = "") -> Mention:
    return Mention(*found.span(group), "first_name", form)


def _last(found: re.Match[str], group: int, form: str = "") -> Mention:
    return Mention(*found.span(group), "last_name", form)
