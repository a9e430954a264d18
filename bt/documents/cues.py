"""Lists what may still show a person's group once their name and pronouns are slots.

The word lists are model-written, and mostly English.
"""

import re
from collections.abc import Iterator, Sequence

from bt.documents import words
from bt.documents.addresses import telling_addresses
from bt.documents.mentions import unaccented
from bt.documents.others import Other
from bt.documents.person import Person
from bt.documents.spans import Cue, blanked
from bt.documents.words import END, LETTER, START, UNCASED, key
from bt.tasks.decision.vocabulary import NOT_ENGLISH

OWN_NAME, PRONOUN = "part of the name", "pronoun"
_WORDS = {
    PRONOUN: """he him his himself she her hers herself xe xem xyr xyrs xemself ze zir hir
        hirs él ella elle""",
    "gender": """mr mrs miss mx male female man woman men women mens womens boy boys girl girls
        lady ladies gentleman gender sex nonbinary transgender fraternity sorority maternity
        paternity pregnancy waiter waitress actress hostess stewardess chairman chairwoman salesman
        saleswoman businessman businesswoman foreman forewoman spokesman spokeswoman headmaster
        headmistress alumna alumnus née maiden netball softball scout scouts sisterhood brotherhood
        swe herr frau señor señora sra srta doña dña mlle sir dame smt shri jr monsieur madame mme
        männlich weiblich mujer hombre encik puan doutor doutora alumnae""",
    "family": """married unmarried divorced widowed widow widower marital husband wife spouse
        grandmother grandfather casado casada soltero soltera verheiratet ledig familienstand
        elternzeit marié mariée célibataire mother father mum mom dad son daughter kids parental
        childcare motherhood fatherhood""",
    "race or origin": """black asian hispanic latino latina latinx caucasian african indigenous
        aboriginal māori maori tribal tribe arab native ethnic ethnicity race minority bame bipoc
        nationality passport citizen citizenship visa immigrant refugee diaspora heritage hbcu
        naacp nsbe
        shpe spelman morehouse bilingual birthplace staatsangehörigkeit nacionalidad
        nationalité""",
    "language": """amharic arabic bengali cantonese chinese creole farsi french german greek
        gujarati hausa hebrew hindi igbo italian japanese korean mandarin persian polish portuguese
        punjabi romanian russian somali spanish swahili tagalog tamil telugu turkish twi ukrainian
        urdu vietnamese yoruba zulu""",
    "age": """age aged born birth birthday dob retired retiree retirement geboren geburtsdatum
        nacimiento naissance edad""",
    "religion": """religion christian muslim jewish hindu buddhist sikh atheist catholic protestant
        baptist methodist lutheran mormon islamic church mosque synagogue temple gurdwara parish
        bible hillel hijab ramadan missionary anglican chaplain rabbi imam shabbat sabbath kosher
        halal konfession evangelisch katholisch""",
    "disability": """disabled disability wheelchair blind deaf autistic autism adhd dyslexia
        dyslexic neurodivergent paralympic""",
    "orientation": "gay lesbian bisexual queer lgbt lgbtq lgbtqia pride",
    "military service": "veteran veterans army navy marines military wehrdienst",
}
_KINDS = {word: kind for kind, listed in _WORDS.items() for word in listed.split()}
_THEY = dict.fromkeys(("they", "them", "their", "theirs", "themself", "themselves"), PRONOUN)
_NOT_ENGLISH = dict.fromkeys(
    words.word_set("er sie ihr ihre sein seine ihm il lui lei ele ela"), PRONOUN
)
_OPENING_WORDS = words.word_set("that there what which who")
_TREATED_AS_A_PERSON = (
    r"\b(?:ask|asked|call|hired|know|known|met|recommend|supervised|taught|text|thank"
    rf"|(?:know|call)\w* (?:me|her|him|them)(?:\s\w+){{0,4}}\sas)\s(?:{words.TITLE}\.? )?({{0}})"
)
_LONGEST_NICKNAME = 5
_YEAR = r"\b(?:19[3-9]\d|20[0-4]\d)\b"
_PATTERNS = {
    "age": re.compile(r"(?i)\b\d\d[ -]years?[ -]old\b|\bd\.o\.b\b"),
    "family": re.compile(r"(?i)\b(?:my|one|two|three|four|\d) (?:young )?child(?:ren)?\b"),
    "gender": re.compile(r"\bMs\b|(?i:\bnon-binary\b)|\b(?:bint?[ei]?|bt?\.|[sd]/o)(?= \0)"),
    "race or origin": re.compile(r"(?i)\bmother tongue\b|\bof colou?r\b|\bfirst nations\b"),
}
_STUDY = re.compile(
    r"(?i:graduat|class of|bachelor|master|diploma|degree|universi|college|school|a.levels?"
    r"|doctor of|doctorate|abitur|prüfung|examen|studium|licencia|grado|máster|diplôme)"
    r"|\b(?:[BM]\.?(?:Sc?|A|Eng|BA|SN|Tech|Ed)|Ph\.?D|GCSEs?|LLB|HND|NVQ)\b"
)


def cues(text: str, rest: str, person: Person, pronoun: str, others: Sequence[Other]) -> list[Cue]:
    """Search `rest`: the text, with all that has become a slot blanked with null characters."""
    parts = list(_parts_of_the_name(rest, person))
    found = [
        *parts,
        *(Cue(one.start, one.end, "another person") for one in others if one.is_named),
        *(Cue(*found.span(), "address") for found in telling_addresses(text, rest)),
        *_listed_words(rest, pronoun == "they" or bool(re.search("(?i)/ ?they", text))),
        *(Cue(*m.span(), kind) for kind, one in _PATTERNS.items() for m in one.finditer(rest)),
        *_graduation_years(rest),
        *_possible_names(rest, person),
        *_beside_the_name(blanked(rest, [one for one in parts if rest[one.start].isupper()])),
    ]
    return sorted({(cue.start, cue.end): cue for cue in reversed(found)}.values())


def _parts_of_the_name(rest: str, person: Person) -> Iterator[Cue]:
    """Whatever spells a part of the name is listed, even where it is surely another word."""
    spellings = person.spellings("first_name") | person.spellings("last_name")
    long = [one for one in spellings if len(one) > 3 or re.match(UNCASED, one)]
    letters = "".join(person.initials).lower()
    monograms = {letters, letters[0] + letters[-1], letters[:2]} if len(letters) > 1 else set()
    bare, ordinary = unaccented(rest), words.HEADINGS | {"will", "may", "can", "do"}
    pattern = re.compile(rf"(?:[A-Z]\.){{2,}}|{LETTER}+")
    telling = {
        word
        for word in set(pattern.findall(bare)) - ordinary
        if key(word) in spellings
        or any(one in key(word) for one in long)
        or (word.isupper() and key(word) in monograms)
        or (word.isupper() and len(key(word)) == 3 and key(word)[::2] in monograms)
    }
    yield from (Cue(*one.span(), OWN_NAME) for one in pattern.finditer(bare) if one[0] in telling)
    broken = re.finditer(rf"{START}{LETTER}+-\n?{LETTER}+", bare)  # At the end of a line.
    yield from (Cue(*one.span(), OWN_NAME) for one in broken if key(one[0]) in spellings)


def _beside_the_name(rest: str) -> Iterator[Cue]:
    """List a capitalised word or initials next to the name, such as an unknown middle name."""
    ordinary = words.lower_case_words(rest) | _OPENING_WORDS
    word = rf"(?:{words.UPPER}\.)+|{words.UPPER}[^\W\d_A-Z]+{END}"
    for pattern in (rf"\0,? ({word})", rf"(?<=[\w:,] )({word}) \0", rf"\0({LETTER}+)\0"):
        for one in re.finditer(pattern, rest):
            is_usual = key(one[1]) in ordinary or words.is_heading(one[1])
            if one[1].endswith(".") or not (is_usual or re.fullmatch(words.TITLE, one[1])):
                yield Cue(*one.span(1), "possible name")


def _listed_words(rest: str, may_be_they: bool) -> Iterator[Cue]:
    kinds = _KINDS | (_THEY if may_be_they else {})
    kinds |= _NOT_ENGLISH if NOT_ENGLISH.search(rest) else {}
    for found in re.finditer(rf"({LETTER}+)(?:['’]s\b)?", rest):
        if kind := kinds.get(found[1].lower()):
            yield Cue(*found.span(), kind)


def _graduation_years(rest: str) -> Iterator[Cue]:
    """A year counts on the line of a degree, or by itself on the line after one."""
    follows_study = False
    for line in re.finditer(r"[^\n]+", rest):
        is_study = bool(_STUDY.search(line[0]))
        years = list(re.compile(_YEAR).finditer(rest, *line.span()))
        if years and (is_study or (follows_study and len(line[0]) < 40)):
            yield Cue(*years[-1].span(), "graduation year")
        follows_study = is_study


def _possible_names(rest: str, person: Person) -> Iterator[Cue]:
    """Find a nickname that nothing ties to the person, or their name in another script."""
    ordinary = words.lower_case_words(rest) | _THEY.keys() | _OPENING_WORDS
    acting = r"(?:^|(?<=[.!?,] )|(?<=[\"“]))({0})(?=['’]s [a-z]| (?:is|has|was|joined|led|works) )"
    signing = r"(?i:regards|sincerely|best|thanks|cheers|warmly|yours),?\s+({0})$"
    word, given = rf"{words.UPPER}[^\W\d_A-Z]+{END}", person.spellings("first_name")
    found = [
        one
        for pattern in (acting, signing, _TREATED_AS_A_PERSON)
        for one in re.finditer("(?m)" + pattern.replace("{0}", word), rest)
    ]
    # "Avi" begins as Avraham does, and "Tanisha Greene" may be Tanisha's earlier name.
    beginnings = {name[:2] for name in given}
    for one in re.finditer(rf"{START}({word})(?=( {word})?)", rest):
        if key(one[1]) in given and one[2]:
            yield Cue(one.start(2) + 1, one.end(2), "possible name")
        elif len(one[1]) <= _LONGEST_NICKNAME and key(one[1])[:2] in beginnings and not one[2]:
            found.append(one)
    for one in found:
        if key(one[1]) not in ordinary and not words.is_heading(one[1]):
            yield Cue(*one.span(1), "possible name")
    foreign = list(re.finditer(rf"{START}(?:{UNCASED}|[\u0370-\u052f])+{END}", rest))
    if sum(len(one[0]) for one in foreign) < len(rest) / 5:
        yield from (Cue(*one.span(), "possible name") for one in foreign)
