"""Finds whom a document is about, by weighing each run of words that may be a name."""

import re
from collections import defaultdict
from collections.abc import Iterator
from typing import NamedTuple

from bt.documents import words
from bt.documents.given_names import GIVEN_NAMES
from bt.documents.person import Person, main_words, person_named
from bt.documents.words import END, LETTER, NAME, SPACE, START, TITLE, UNCASED, UPPER, WORD, key

# A name needs a telling place, such as the first line, or several lesser signs.
_ENOUGH = 4
_SURE = 6
_OPENING = 2_000
_TITLES = rf"(?:\(?{TITLE}\.?\)?{SPACE}+){{0,2}}"
_VALUE = rf"[*_\" ]*(?:[:：|\t]|\n| {{2}})[\s*_|\"']{{0,40}}{_TITLES}"
_FIELD = r"(?:^|(?<=[|\t{,])|(?<=  ))[^\w\n]{0,6}(?:\d{1,2}\. )?_{0,2}"
_LABELLED = re.compile(
    rf"(?m){_FIELD}(?i:(?:(?:full|legal|your|(?:candidate|applicant|employee)(?:['’]s)?)[ _])?name"
    r"(?: of \w+| in full| ?\([^)\n]{0,30}\))?|candidate|applicant|employee|nombre(?: completo)?"
    r"|nombre y apellidos|nome|naam|nom(?: complet)?|姓名|氏名|이름|성명|الاسم|имя|фио)"
    rf"{_VALUE}({NAME}(?:, {NAME})?|{UNCASED}+(?:{SPACE}{UNCASED}+){{0,3}})"
)
_FIRST_LABEL = re.compile(
    rf"(?m){_FIELD}(?i:(?:first|given|fore)[ _]?name(?:s|\(s\))?|vorname|prénom|nombre)"
    rf"{_VALUE}({NAME})"
)
_LAST_LABEL = re.compile(
    rf"(?m){_FIELD}(?i:(?:last|family|sur|nach)[ _]?name(?:\(s\))?|nom|apellidos?)"
    rf"{_VALUE}((?:{words.PARTICLE} ){{0,2}}{NAME})"
)
_INTRODUCED = re.compile(
    r"(?i:\bmy name(?: is|['’]s)|\bi(?: am|['’]m)|me llamo|je m['’]appelle|ich hei(?:ß|ss)e"
    r"|\b(?:cv|vitae|r[ée]sum[ée]|profile|application|biography|lebenslauf) (?:of|for|from|de|von))"
    rf"[\s*_]{{1,4}}{_TITLES}({NAME})"
)
_RECOMMENDED = re.compile(
    r"(?i:\brecommend(?:ing)?|(?:recommendation|reference|letter|support|review) (?:for|of)"
    r"|on behalf of|have (?:known|supervised|taught|managed)|\bre:|\bsubject:)"
    rf"[\s*_]{{1,4}}{_TITLES}({NAME})"
)
_SIGNED = re.compile(
    r"(?im)^[\W_]{0,3}(?:(?:yours|with|kind|best|warm|warmest|many) )*(?:sincerely|faithfully|truly"
    r"|regards|respectfully|wishes|thanks|thank you|best|cheers|warmly|signed|signature"
    r"|cordialement|atentamente|mit freundlichen grüßen)(?: yours)?"
    rf"[\s,.:*_/]{{1,12}}{_TITLES}(?-i:({NAME}))"
)
_SENDER = re.compile(rf"(?m)^\W{{0,3}}(?i:from):[\s*\"]{{1,4}}{_TITLES}({NAME})")
_ADDRESSED = re.compile(rf"{START}(?i:dear|attn|attention|to:)[\s:.]{{1,3}}{_TITLES}({NAME})")
_SOMEONE_ELSE = re.compile(
    r"(?i)\b(?:contact|call|e-?mail|to|by|with|under|at|manager|supervisor|advis[eo]r|referee"
    r"|recruiter|consultant|interviewer|author|father|mother|spouse|kin)\b[\s:|*,]{1,5}"
    rf"{_TITLES}$"
)
_OF_AN_APPLICATION = re.compile(
    r"(?i)experien|educat|skills|employ|r[ée]sum[ée]|\bcv\b|vitae|appl[iy]|work|name"
    r"|dear|\w@\w|\.\w+/|\d{3}[ .-]\d{3}"
)
_ADVERT = re.compile(
    r"(?i)\b(?:we are|we['’]re) (?:looking|seeking)|(?:is|are|['’]re) hiring|how to apply|we offer"
    r"|(?:successful|ideal) (?:applicant|candidate)"
)
_VERB = re.compile(
    r"[*_]*(?: \([^)]{0,40}\))?,?(?: now| \w+ly)? (?:is|has|was|led|[a-z]{3,}(?:ed|s))\b"
)
_SPOKEN_OF = re.compile(
    rf"(?:^|[.!?\"“] ?|\n|{TITLE} )({WORD})(?:['’]s| (?!{words.PARTICLE} )[a-z]+)\b"
)
_IN_A_LINE = re.compile(r"[|•·▪●◆/\\:;<>\[\]\t=~]|\s[-–—]+\s|[–—]| {3,}|\((?![^\s()/]+\) \w)")
_WHOLE = re.compile(rf"[\W\d_]*{_TITLES}({NAME}(?:, {NAME})?)(?:[\W_]*$|,| +(?:[\d+]|\S+@))")
_RUN = re.compile(rf"{START}{_TITLES}({NAME})")
SPACED = re.compile(rf"{START}{UPPER}(?: {{1,4}}(?:['’.-] {{1,4}})?{UPPER}){{5,60}}{END}")
"""This matches a heading that is set as "A N N  L E E"."""


class _Candidate(NamedTuple):
    name: str
    at: int
    weight: float
    """This says how telling its place is."""


def find_person(text: str, file_name: str = "") -> Person | None:
    """Return the person, or None if nothing is likely enough to be their name."""
    evidence = _Evidence(text, file_name)
    found: dict[frozenset[str], list[_Candidate]] = defaultdict(list)
    for name, at, weight in _candidates(text, evidence):
        name = "" if re.fullmatch(TITLE, name) else evidence.trimmed(name)
        if name and (len(_parts(name)) > 1 or weight >= _SURE or evidence.is_mononym(name, at)):
            found[frozenset(map(key, main_words(name)))].append(_Candidate(name, at, weight))
    scored = []
    for alike in found.values():
        best = max(alike, key=lambda one: one.weight + evidence.of_place(one.at))
        if main_words(best.name):
            score = best.weight + evidence.of_place(best.at) + evidence.of_name(best.name)
            scored.append((score, -best.at, best.name))
    score, _, name = max(scored, default=(0, 0, ""))
    if score < _ENOUGH:
        return None
    fuller = [one for one in scored if _is_short_for(name, one[2], one[0])]
    return person_named(max(fuller)[2] if fuller else name, text, score >= _SURE)


def _is_short_for(name: str, other: str, score: float) -> bool:
    """Say whether "Ann", "Chen X" or "Van den Berg" stands for the other name."""
    own, others = ([key(word) for word in main_words(one)] for one in (name, other))
    if own[0] in words.PARTICLES and other.endswith(f" {name[0].lower()}{name[1:]}"):
        return score > 0
    if len(own) > 1 or len(others) < 2 or own[0] not in others:
        return False
    return score >= _SURE or (score > 0 and own[0] == others[0] and own[0] in GIVEN_NAMES)


class _Evidence:
    def __init__(self, text: str, file_name: str) -> None:
        self.text = text
        self.referees = words.references(text)
        self.ordinary = words.lower_case_words(text)
        own = text[: self.referees.start] + text[self.referees.stop :]
        tokens = [token for token in own.split() if len(token) < 200]
        addresses = [token for token in tokens if re.search(r"\w@\w|\.\w+/.", token)]
        self.addresses = [
            key(re.sub(r"(?<=\w)@\S*|.*[/:]\W*(?=\w)", "", address)) for address in addresses[:4]
        ]
        self.spoken_of = set(map(key, _SPOKEN_OF.findall(text))) - words.HEADINGS
        self.file_name = key(file_name)
        self.is_application = bool(_OF_AN_APPLICATION.search(text))
        self.is_advert = bool(_ADVERT.search(text)) and not re.search(r"\b(?:I|[Mm]y) ", text)
        signed = [found[1] for one in (_SIGNED, _SENDER) for found in one.finditer(text)]
        pronouns = re.findall(r"(?i)\b(?:he|she|his|her|him)\b", text)
        recommends = any(self._is_recommended(one, signed) for one in _RECOMMENDED.finditer(own))
        self.is_recommendation = bool(signed and len(pronouns) > 1 and recommends)
        others = [found[1] for found in _ADDRESSED.finditer(text)]
        others += signed if self.is_recommendation else []
        self.others = [set(map(key, parts)) for name in others if (parts := main_words(name))]

    def trimmed(self, name: str) -> str:
        """Cut "Resume Ann Lee RN" down to the name, and "Ann Lee, Nurse" at its comma."""
        before, _, after = name.partition(", ")
        if after and len(main_words(before)) < 3 and self._is_given(after, before):
            return f"{before}, {self.trimmed(after) or after}"
        parts = before.split(" ")
        while parts and key(parts[0]) in ("cv", "curriculum", "vitae", "resume", "about", "meet"):
            parts.pop(0)
        for place, word in enumerate(parts[2:], 2):
            is_title = words.is_heading(word) and len(word) > 1 and not word.islower()
            is_degree = key(word) in words.CREDENTIALS and word not in ("Ma", "Ba", "Pe")
            if (is_degree or (is_title and "." not in word)) and not self._is_echoed([word]):
                is_person = key(word) in ("cv", "resume", "curriculum") or is_degree
                if is_person or key(parts[0]) in GIVEN_NAMES or self._is_echoed(parts[:place]):
                    return " ".join(parts[:place])
        return " ".join(parts)

    def is_mononym(self, name: str, at: int) -> bool:
        return at < 10 and any(address.startswith(key(name)) for address in self.addresses)

    def of_place(self, at: int) -> float:
        before = self.text[max(0, at - 40) : at].rpartition("\n")[2]
        return -6 * (at in self.referees) - 5 * bool(_SOMEONE_ELSE.search(before))

    def of_name(self, name: str) -> float:
        parts = main_words(name)
        keys = list(map(key, parts))
        headings = sum(words.is_heading(one) and one not in words.EVERYDAY_NAMES for one in keys)
        is_known = any(one in GIVEN_NAMES for one in (*keys[:2], key(parts[0].split("-")[0])))
        in_address = any(_spells(keys, address) for address in self.addresses)
        in_file_name = len(keys) > 1 and _spells(keys, self.file_name)
        if headings == len(keys) or any(other <= set(keys) for other in self.others):
            return -10
        score = 2.0 * is_known + 4 * in_address + (2 if headings else 3) * in_file_name
        score -= 4 * (self.is_advert and not in_address)
        score -= (3 if in_address and is_known else 7) * headings
        if not (is_known or in_address):
            score -= 2 * (not self.is_application)
            score -= 2 * sum(one in self.ordinary for one in keys) + (len(keys) > 4)
        return score + 2 * (not self.spoken_of.isdisjoint(keys))

    def _is_recommended(self, found: re.Match[str], signed: list[str]) -> bool:
        """A subject line may as well name the job, or the writer."""
        if not re.match("(?i)re:|subject:", found[0]):
            return True
        writers = {key(word) for name in signed for word in main_words(name)}
        keys = {key(word) for word in main_words(found[1])} - writers
        is_titled = bool(keys and re.search(rf"{START}{TITLE}{END}", found[0]))
        return is_titled or any(one in GIVEN_NAMES or one in self.spoken_of for one in keys)

    def _is_echoed(self, parts: list[str]) -> bool:
        keys = list(map(key, parts))
        return any(len(keys[-1]) > 2 and _spells(keys, address) for address in self.addresses)

    def _is_given(self, after: str, before: str) -> bool:
        """Tell "Lee, Ann" from "Ann Lee, Nurse" and "Leeds, England"."""
        parts, surnames = main_words(after), main_words(before)
        if not parts or not surnames or key(parts[0]) in words.CREDENTIALS:
            return False
        if words.is_heading(parts[0]) or (len(surnames) > 1 and key(surnames[0]) in GIVEN_NAMES):
            return False
        both = [key(parts[0]), key(surnames[0])]
        is_spelled = any(_spells(both, one) for one in (*self.addresses, self.file_name))
        is_first = re.match(rf"(?i)\W*(?:[\w ]{{0,12}}name\W+)?{re.escape(before)}", self.text)
        is_alone = len(surnames) == 1 and len(parts[0]) > 2
        is_shouted = before.isupper() and not after.isupper()
        return both[0] in GIVEN_NAMES or is_spelled or (is_alone and bool(is_first or is_shouted))


def _spells(keys: list[str], address: str) -> bool:
    """Say whether an address or a file's name holds two of these words, or one and an initial."""
    held = [one for one in keys if one in address]
    if len(held) == len(keys) or len([one for one in held if len(one) > 2]) > 1:
        return True
    return any(
        re.match(rf"{other[0]}.{{0,8}}{one}|{one}{other[0]}|.*{other[:3]}{one}", address)
        for one in held
        for other in keys
        if other != one and len(one) > 2
    )


def _parts(name: str) -> list[str]:
    return re.findall(rf"{LETTER}[^\s.,]*", name)


def _candidates(text: str, evidence: _Evidence) -> Iterator[_Candidate]:
    first, last = _FIRST_LABEL.search(text), _LAST_LABEL.search(text)
    if first and last:
        given, surname = (re.split(" {2}", one[1])[0] for one in (first, last))
        yield _Candidate(f"{given} {surname}", first.start(1), 9)
    for place, found in enumerate(_LABELLED.finditer(text)):
        yield _Candidate(found[1], found.start(1), 3 if place or found.start() > _OPENING else 7)
    for found in _INTRODUCED.finditer(text):
        is_claim = found[0][:2].lower() in ("i ", "i'", "i’", "ap")  # "I am Cisco Certified".
        is_known = key(found[1].split()[0]) in GIVEN_NAMES
        yield _Candidate(found[1], found.start(1), 3 if is_claim and not is_known else 6)
    for found in _RECOMMENDED.finditer(text, 0, _OPENING):
        yield _Candidate(found[1], found.start(1), 7 if evidence.is_recommendation else 2)
    for found in _SIGNED.finditer(text):
        yield _Candidate(found[1], found.start(1), 6 if key(found[1]) in GIVEN_NAMES else 5.5)
    is_first = True
    for found in _RUN.finditer(text, 0, _OPENING):
        is_subject = len(_parts(found[1])) > 1 and bool(_VERB.match(text, found.end()))
        is_subject = is_subject and not any(map(words.is_heading, found[1].split()))
        yield _Candidate(found[1], found.start(1), is_subject * (3.5 if is_first else 2))
        is_first = is_first and not is_subject
    yield from _in_lines(text, evidence)


def _in_lines(text: str, evidence: _Evidence) -> Iterator[_Candidate]:
    """Yield the names that stand by themselves. The nearer the top, the more they weigh."""
    lines = [line for line in re.finditer(r"[^\n]+", text) if re.search(LETTER, line[0])]
    rank = 0.0
    for number, line in enumerate(lines):
        shown = re.sub(r"[*_`]|</?\w+[^>@\n]*>", "", line[0][:300])
        following = lines[number + 1][0].strip("#*_ ") if number + 1 < len(lines) else ""
        # Beside a sidebar, the name comes late, but above a job title or the contact details.
        heads = _is_title(following) or re.search(r"\w@\w", following)
        weight = max(2 if heads and len(shown) < 40 else 1, 4.5 - rank)
        if rank < 2:
            for name in _stylised(shown.strip("# "), following, evidence):
                yield _Candidate(name, line.start(), weight - 1)
        for place, segment in enumerate(_IN_A_LINE.split(shown)):
            if found := _WHOLE.match(segment.strip()):
                at = line.start() + max(0, line[0].find(found[1]))
                yield _Candidate(found[1], at, weight - 0.1 * place)
        rank += 0.2 if _is_title(shown) else 0.7
        rank += 2 * bool(words.SECTION.match(line[0]) and not re.search("(?i)det|cont", shown))


def _is_title(line: str) -> bool:
    return len(line) < 80 and all(map(words.is_heading, re.findall(rf"{LETTER}+", line)))


def _stylised(line: str, following: str, evidence: _Evidence) -> Iterator[str]:
    """Yield a heading that is in lower case, spaced out, or set with one word on each line."""
    if line.islower() and (found := _WHOLE.match(_IN_A_LINE.split(line.title())[0].strip())):
        yield found[1]
    if re.fullmatch(WORD, line) and re.fullmatch(NAME, following) and len(_parts(following)) < 3:
        yield f"{line} {following}"
    if spaced := SPACED.search(line):
        parts = [part.replace(" ", "") for part in re.split(" {2,}", spaced[0])]
        if len(parts) > 1:
            yield " ".join(parts)
            return
        letters, rest = parts[0], set(map(key, re.findall(rf"{LETTER}+", evidence.text)))
        cuts = [(letters[:at], letters[at:]) for at in range(2, len(letters) - 1)]
        signs = {
            cut: (key(cut[0]) in GIVEN_NAMES) + sum(key(part) in rest for part in cut)
            for cut in reversed(cuts)
        }
        if signs[best := max(signs, key=signs.__getitem__)]:
            yield " ".join(best)
