"""Decides which of a document's pronouns are the person's. One that is in doubt is left."""

import re
from collections.abc import Iterator, Sequence

from bt.documents import words
from bt.documents.given_names import GIVEN_NAMES
from bt.documents.others import Other
from bt.documents.person import Person
from bt.documents.spans import Mention
from bt.documents.words import END, START, key
from bt.tasks.decision.grammar import AFTER_NOUN
from bt.tasks.decision.vocabulary import VERBS

_SLOTS = {
    "he": {"he": "sub", "him": "obj", "his": "pos", "himself": "reflex"},
    "she": {"she": "sub", "her": "pos", "hers": "hers", "herself": "reflex"},
}
_PRONOUN = re.compile(
    rf"(?<![\w/@.])(?<!his or )(?<!him or )(?<!he or )"
    rf"_?([Hh](?:e|im|is|ers?|imself|erself)|[Ss]he){END}"
    r"(?![/@-]|\.\w| or (?:she|her|he|his|him)\b| (?:Majesty|Royal|Excellency))"
)
_STATED = re.compile(
    rf"(?i){START}(s?he|they) ?[/,] ?(him|her|them|they|s?he)(?: ?[/,] ?(his|hers?|theirs?))?{END}"
)
_GENDER = re.compile(
    r"(?i)\b(?:gender|sex)[*_]*(?: {1,30}(?=:))?[:|\t ][\s*_|]{0,30}"
    r"((?:fe)?male|(?:wo)?man|non-?binary|[mf])"
    r"(?=[^\w ]|$| {2}| [|·•/-]| (?-i:[A-Z]))"
)
_PRONOUN_OF_GENDER = {"m": "he", "f": "she", "w": "she", "n": "they"}
_BREAK = re.compile(r"\n[^\S\n]*(?:\n|[-*•▪●#])")
_FULL_STOP = re.compile(r"(?<!\b[A-Z])(?<!\b[DMSJ][rst])(?<!\bMrs)(?<!\bProf)[.!?][\"”’)]*\s")
_FIRST_PERSON = re.compile(r"\b(?:I(?=[ '’][a-z])|[Mm]y\b|me\b)")
_NO_NOUN = re.compile(
    rf"[*_]*(?:\s*(?:$|[.,;:!?)”—–]|\"(?!\w)|\n\n)|\s+(?:{AFTER_NOUN}|(?:an?|the|this|these|those"
    r"|my|our|your|their|up|out|off|again|into|without|through|throughout|among|around|until|so"
    r"|how|what|why|where|whether|here|there|today|tomorrow|now|once|twice|enough|any|another|both"
    r"|i|we|you|it|has|had|will|would|last (?:year|month|week)(?!['’])|every (?:day|success))"
    r"(?![\w-])))"
)
_ADVERB_ALONE = re.compile(
    r"\s+(?:(?:very|most|more|quite)\s+)?(?:well|(?!family|supply|assembly)\w+ly)"
    rf"(?:\s*[.,;:!?]|\s+(?:{AFTER_NOUN}|without|enough)|$)"
)
_BEFORE_A_VERB = re.compile(r"(?i)\b(?:help|let|ma[dk]e|making|saw|see|watch)\w*\s+$")
_BEFORE_A_QUALITY = re.compile(r"(?i)\b(?:finds?|found|considers?|ma[dk]es?|keeps?|kept)\s+$")
_ALWAYS_OWNED = re.compile(
    r"\s+(?:own|best|time|notice|consent|word|\w+ (?:attention|talk|lecture)|attention|team|staff"
    r"|students|patients|clients|colleagues|customers|manager)\b"
)
_QUALITY = re.compile(r"\s+(?:\w+ly\s+)?(?:\w+(?:ble|ive|ous|ful|ent|al|ed)|easy|ready)\b")


def pronouns(
    text: str, person: Person, found: Sequence[Mention], others: Sequence[Other]
) -> tuple[str, list[Mention]]:
    """Return the person's pronoun, and the pronouns and stated genders that are theirs."""
    stated, signs = _stated(text, found)
    signs += [words.TITLES[key(text[one.start : one.end])] for one in found if one.slot == "mr_ms"]
    own = {
        pronoun: list(_own(text, pronoun, [*found, *stated], others))
        for pronoun in _SLOTS
        if signs[:1] in ([], [pronoun])
    }
    if signs:
        return signs[0], [*stated, *own.get(signs[0], [])]
    usual = GIVEN_NAMES.get(key(person.first), "")
    pronoun = max(own, key=lambda one: (len(own[one]), one == usual))
    # One stray "his" does not outweigh a name such as Susan.
    if len(own[pronoun]) <= (usual not in ("", pronoun)):
        return "they", []
    return pronoun, own[pronoun]


def _stated(text: str, names: Sequence[Mention]) -> tuple[list[Mention], list[str]]:
    """Find "(she/her)" and "Gender: F"."""
    found, signs, referees = [], [], words.references(text)
    for match in _STATED.finditer(text):
        before = text[max(0, match.start() - 40) : match.start()]
        if {match[1].lower(), match[2].lower()} == {"he", "she"} or match.start() in referees:
            continue
        is_labelled = re.search(r"(?i)pronouns?\b[^\n]{0,12}\s*$", before)
        follows = any(0 <= match.start() - one.end < 25 for one in names)
        is_strangers = re.search(rf"{words.UPPER}[a-z]+ \($", before) and not follows
        if is_labelled or ("/" in match[0] and not is_strangers and (follows or match.end() < 400)):
            signs.append(match[1].lower())
            slots = ("sub", "obj", "hers")[: match.lastindex]
            found += [Mention(*match.span(at), slot) for at, slot in enumerate(slots, 1)]
    if (field := _GENDER.search(text)) and field.start() not in referees:
        signs.append(_PRONOUN_OF_GENDER[field[1][0].lower()])
        found.append(Mention(*field.span(1), "male_female", ":initial" * (len(field[1]) == 1)))
    return found, signs


def _own(
    text: str, pronoun: str, found: Sequence[Mention], others: Sequence[Other]
) -> Iterator[Mention]:
    """Read on, keeping track of whether anyone else could be meant since the person's name."""
    taken = {one.start for one in found}
    events: list[tuple[int, str, int, Other | None]] = [
        *((one.start, "name", one.end, None) for one in found if "name" in one.slot),
        *((o.start, "other", o.end, o) for o in others if o.pronoun in ("", pronoun)),
        *((m.start(), "break", m.end(), None) for m in _BREAK.finditer(text)),
        *((m.start(), "stop", m.end(), None) for m in _FULL_STOP.finditer(text)),
        *((m.start(), "quote", m.end(), None) for m in re.finditer(r'“|"(?=\w)', text)),
        *(
            (m.start(1), "pronoun", m.end(), None)
            for m in _PRONOUN.finditer(text)
            if m[1].lower() in _SLOTS[pronoun] and m.start(1) not in taken
        ),
    ]
    referees = words.references(text)
    is_spoken_of = is_topic = False  # Anywhere so far, and in this paragraph.
    rival = bystander = False  # Someone else is the topic, or is merely in this sentence.
    sentence = 0
    for start, kind, end, other in sorted(events, key=lambda event: event[:3]):
        if kind == "name":
            if re.match(r"[*_]*(?:['’]s\b|(?: \([^)]*\))?,?\s[a-z])", text[end : end + 40]):
                is_spoken_of = is_topic = True
                rival = bystander = False
        elif other:
            opening = text[max(sentence, start - 80) : start]
            is_subject = len(opening.split()) < 4 and not re.search(r"(?i)\0|\bs?he\b", opening)
            is_subject = is_subject and not any(sentence <= one < start - 1 for one in taken)
            rival |= other.is_named or is_subject or bool(re.match(",? who", text[end : end + 5]))
            bystander = True
        elif kind == "pronoun":
            slot = _slot(text, start, end, pronoun)
            opening = text[max(sentence, start - 300) : start]
            if rival or (bystander and (slot == "obj" or not is_topic)):
                continue
            is_about_me = _FIRST_PERSON.search(text, max(0, start - 300), end + 100)
            begins = not re.search(r"\w", opening.rpartition("\n")[2])
            may_begin = start not in referees and (is_spoken_of or (begins and not is_about_me))
            if is_topic or may_begin:
                is_spoken_of = is_topic = True
                yield Mention(start, end, slot)
        else:
            sentence, bystander = end, False
            rival = rival and (kind == "stop" or (kind == "break" and start in referees))
            is_topic = is_topic and kind != "break"


def _slot(text: str, start: int, end: int, pronoun: str) -> str:
    """Tell "her work" from "promoted her", and "his work" from "the idea was his"."""
    word = text[start:end].lower()
    before, after = text[max(0, start - 20) : start], text[end : end + 60]
    if word not in ("her", "his") or text[start] == "H":
        return _SLOTS[pronoun][word]
    if word == "his":
        return (
            "hers" if _NO_NOUN.match(after) and not re.match(r"\s+(?:then|now)", after) else "pos"
        )
    following = re.match(r"\s+(\w+)", after)
    is_verb = following and following[1] in VERBS - {"work", "plan", "study", "support", "focus"}
    quality = _QUALITY.match(after)
    is_object = (
        _NO_NOUN.match(after)
        or (re.search(r"\bcall\w* $", before) and re.match(rf"\s[\"“]?{words.UPPER}", after))
        or _ADVERB_ALONE.match(after)
        or (is_verb and _BEFORE_A_VERB.search(before))
        or (quality and _BEFORE_A_QUALITY.search(before) and _NO_NOUN.match(after, quality.end()))
        or re.search(
            r"(?i)\b(?:gave|gives?|given|giving|offered|told|wish|appointed|named)\s+$", before
        )
    )
    return "obj" if is_object and not _ALWAYS_OWNED.match(after) else "pos"
