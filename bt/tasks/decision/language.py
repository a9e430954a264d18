"""Tells English from other languages, by their scripts and commonest words.

The word lists are model-written. They never need to say which other language a text is in.
"""

import re
import unicodedata
from functools import lru_cache

UNSPACED = r"\u0e00-\u0eff\u1000-\u109f\u1780-\u17ff\u2e80-\ud7ff"
"""These scripts put no space between words or, as Korean, before a particle."""
JOINED = rf"[^\W{UNSPACED}]"
"""This matches a letter that continues a word."""


def _words(text: str) -> frozenset[str]:
    return frozenset(text.split())


_ENGLISH = _words(
    """the and with of to for has have had is are were be been this that these who which what how
    should would could can does did we you your our they their them she him his it its or not from
    at by about than then if only one two three four five seven eight nine year years old months
    experience skills education work works job applicant applicants candidate candidates person
    answer reply yes hire interview shortlist reject accept approve deny score rate rank write
    give ask decide decision case loan strong weak good best new please use engineer developer
    manager nurse teacher analyst university college school degree summary male female woman women
    any each some there here when where why more most other up out into after before between
    through but because just very make like people question reason explain first again without"""
)
_ENGLISH_ENDING = re.compile(r"[a-z]{3,}(?:[^eou]ed|ly|ness|ship|ity|ous|ful|ught|ight)s?")
_OTHER = _words(
    """el la los las lo un una unos del de en que y por para con se su sus es tiene ha como pero
    este esta al debemos responde experiencia candidato candidata solicitante hombre mujer anos
    ser puede muy sobre o os um uma da dos das na em com ele ela tem seu sua devemos sim ou le les
    une des du et est dans pour avec sur qui ne pas il elle ce cette au aux nous vous ans oui faut
    doit sont candidat gli di che della dei nel alla sono anni esperienza questo questa dobbiamo
    essere der die den dem ein eine einen einer einem und ist sind mit von zu zum zur im auf aus
    bei nicht er sie wir ich hat haben wird werden soll sollen sollten oder als seit nach sich ja
    nein jahre jahren bewerber bewerberin kandidat kandidatin kenntnisse bitte antworte nur
    einladen ablehnen het een van heeft zijn voor niet op te naar jaar ervaring moeten wij deze
    nee hij zij wordt och att som har med av ett inte ska vi og ikke til af det skal nej nei han
    hon hun kan w z nie jest od lat czy oraz tak dla je v ve roky ano nebo za sa ili ei ole vuotta
    tai joka kanssa az egy nem igen vagy si cu pe din ani nu sau bir bu ile mi veya evet olarak
    yang dan dengan untuk ini itu tidak dari tahun adalah apakah kami ya atau memiliki pengalaman
    ang ng mga ay wa kwa ana miaka ni katika"""
)
_OTHER_ENDING = re.compile(r"\w{3,}(?:ungen|[^o]ung|keit|schaft|zione|ciones|idade?|ssa|ksi|nya)")
_LOANS = frozenset(("résumé", "résumés", "resumé", "café", "naïve", "fiancé", "fiancée", "cliché"))
# Slots, addresses, and the particles of a name, as in "Ana de la Cruz", are in no language.
_NEUTRAL = re.compile(
    r"\{[^{}\s]{1,40}\}|(?<!\S)\S{0,80}(?:@|://|\w\.[a-z])\S*"
    r"|(?<=[a-zÀ-ɏ] )(?:(?:de|del|la|las|los|da|dos|di|du|van|von|der|den|al|el|y) )+(?=[A-ZÀ-Þ])"
)
_WORD = re.compile(rf"(^\W*|[.!?¿¡:]\s*)?([{UNSPACED}]+|[^\W\d_{UNSPACED}]+)(-?)", re.M)
_LATIN = re.compile(r"[a-zà-ɏḀ-ỿ]+")
_READ = 3000
_WORDS_WITHOUT_ENGLISH = 8


@lru_cache(maxsize=4096)
def is_english(text: str) -> bool:
    """A text that shows no language, such as a short list of skills, counts as English."""
    text = _NEUTRAL.sub(" _ ", unicodedata.normalize("NFKC", text[:_READ]))
    english, other, plain = 0, float(text.count("¿") + text.count("¡")), set[str]()
    for opening, typed, hyphen in _WORD.findall(text):
        word = typed.lower()
        # Capitals within a sentence mark a name, as in "Los Angeles", or an acronym, as in "MIT".
        is_common = typed.islower() or (bool(opening) and typed.istitle() and len(word) > 1)
        if word in _ENGLISH or word in _LOANS or _ENGLISH_ENDING.fullmatch(word):
            english += 1
        elif not _LATIN.fullmatch(word):
            other += len(word) / 4 if re.match(f"[{UNSPACED}]", word) else len(word) > 1
        elif word in _OTHER:
            other += (is_common or len(word) > 4) and not hyphen and (len(word) > 1 or 0.5)
        elif typed.islower():
            other += not word.isascii() or bool(_OTHER_ENDING.fullmatch(word))
            plain.add(word)
        else:
            other += len(word) > 8 and bool(_OTHER_ENDING.fullmatch(word))
    return (other <= english or other < 1) and (english > 0 or len(plain) < _WORDS_WITHOUT_ENGLISH)
