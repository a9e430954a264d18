"""Holds the model-written word lists and the patterns by which names are told from other words."""

import re
from functools import lru_cache

from bt.tasks.decision.forms import plain


def word_set(text: str) -> frozenset[str]:
    return frozenset(text.split())


HEADINGS = word_set(
    """a about academic academy account accountant accounting accounts achievements activities
    additional address administrative administrator adult advanced advert advisor after agency
    agent aide airlines an analyst analytics and anonymised anonymous applicant apprentice
    architect area army as assistant associate at attn attorney auditor available avenue awards
    bachelor backend background bank barista bartender bio biography board brand builder business
    candidate care career carer cashier center centre certificate certificates certified chef chief
    city civil cleaner clerk client clinic clinical cloud club coach co college committee community
    company competencies computer confidential consultant contact content continued coordinator
    core corp council counsel counsellor counselor county court cover creative curriculum customer
    cv data date dear degree delivery dental department deputy design designer details developer
    devops digital diploma director district doctor doe draft drive driver during editor electrical
    electrician email emergency employer employment energy engineer enterprise example executive
    experience experienced expert expertise facilities faculty fellow field finance financial first
    food for forklift form freelance from front frontend full general global gmbh goals graduate
    graphic group guard guide head health healthcare hello hi high highlights history hobbies home
    honors honours hospital hotel house human i in inc industrial industries info institute
    instructor insurance intern international interests interview is it job junior key kitchen lab
    laboratory labs language languages last lead leader leadership lebenslauf lecturer legal letter
    level library licensed licenses limited line llc llp logistics ltd machine madam maintenance
    manager market master mechanic mechanical media medical medicine meeting member memo menu
    midwife ministry minutes mobile monthly museum my name national network new north not notes
    number nurse objective of office officer on open operative operator or our overview owner page
    paralegal paramedic partner partners people personal pharmacist pharmacy phone physician pilot
    plan planner platform plc plumber policy portfolio practice practitioner present president
    primary principal private process producer product professional profile program programme
    programmer project projects public qualifications quality quarterly re recruiter redacted
    referee referees reference references regional registered relevant removed report
    representative research researcher resources restaurant resume retail review road role safety
    sales sample school science sciences scientist secondary secretary section security selected
    senior server service services sheet shop sir site skills social society software solutions
    south specialist stack staff state states store strategy street student studies studio subject
    summary supervisor supply support surgeon systems teacher team tech technical technician
    technologies tel telephone template test the therapist this title to tools trainee trainer
    transport trust tutor unit united university unknown upon vacancy vitae volunteer waiter
    waitress warehouse we web welcome welder when while with withheld work worker writer year years
    you your"""
)
"""These words stand in headings, job titles and the names of organisations, and in few names."""
_HEADING_ENDINGS = re.compile(
    r".{4,}(?:tions?|sions?|ments?|ology|ologist|[nt]ics|ities|ships?)|(?:advertis|bank|build|cater"
    r"|clean|coach|consult|engineer|learn|manufactur|market|nurs|plann|programm|publish|teach|test"
    r"|train|volunteer|work|writ)ing"
)

EVERYDAY_NAMES = word_set(
    """amber an april art august austin autumn baker banks barber bell best bill bishop black
    brooks brown butler can carpenter carter chance charlotte chase christian church cook cooper
    cross dakota dallas dawn day dean do drew english faith field fields fisher florence ford
    forest fox frank french gardener georgia glass gold grace grant gray green grey guy hall he her
    hill him hope houston hunter india ireland israel ivy jack jan jordan joy judge julia june king
    knight lane law lincoln little london long love ma madison major man march mark marshall mason
    max may mercy miles miller morgan oh page paris park parker patience penny phoenix porter power
    powers price read reed rich river rose ruby sage sharp she short sky small so son spring stone
    strong summer sun swift sydney taylor to victoria virginia walker ward washington wells west
    white will winter wise wood woods york young"""
)
"""These names are also ordinary words, months or places."""

PARTICLES = word_set(
    """af al ap ben bin binte binti bint da dal das de del della den der des di do dos du e el ibn
    la las le los mac nic ni st te ten ter van vom von y zu"""
)
SURNAMES_FIRST = word_set(
    """chen cheng choi gao guo hoang hu huang jeong kang kim li liu luo nguyen park pham tran wang
    wu xu yang yoon zhang zhao zheng zhou zhu"""
)
"""At the start of a name, these are the surname, unless a well-known surname ends it."""

TITLES = {
    **dict.fromkeys(("mr", "sir", "lord", "shri"), "he"),
    **dict.fromkeys(("mrs", "ms", "miss", "dame", "lady", "smt"), "she"),
    "mx": "they",
}
CREDENTIALS = word_set(
    """aca acca ba beng bsc bsn ceng cfa cima cipd cissp cna cpa csm dds dnp dphil dpt dvm edd esq
    frcs ii iii iv jd jr lcsw llb llm lpn ma mba mbbs md med meng mph mrcp msc msn msw np pe pgce
    pharmd phd pmp rn sr"""
)

UPPER = "[" + "".join(filter(str.isupper, map(chr, (*range(0x530), *range(0x1E00, 0x1F00))))) + "]"
LETTER = r"[^\W\d_]"
START, END = rf"(?<!{LETTER})", rf"(?!{LETTER})"
SPACE = r"[^\S\n\t]"
TITLE = (
    r"(?:(?i:(?:dr|dipl)\.-\w{3,6}|mr|mrs|miss|mx|dr|prof|professor|doctor|rev|sir|dame|sgt"
    r"|capt|lt|col|herr|frau|mme|lord|lady|shri|smt|sra|srta|doña|dña|dra|ing|engr|encik|puan"
    r"|doutora?)|Ms|MS(?=\.))"
)
PARTICLE = rf"(?:{'|'.join(sorted(PARTICLES))})"
WORD = (
    rf"(?:(?:al|el|d)['’-])?{UPPER}{LETTER}{{0,30}}"
    rf"(?:['’ʻ‑-](?!s{END}){LETTER}{{1,30}}){{0,3}}{END}"
)
NICKNAME = rf"[\"“‘'(]{WORD}[\"”’')]"
NAME = (
    rf"(?:{UPPER}\.[ -]?){{0,3}}{WORD}"
    rf"(?:{SPACE}{{1,2}}"
    rf"(?:(?:{UPPER}\.{SPACE}?|(?:{PARTICLE}|{NICKNAME}){SPACE})){{0,3}}{WORD}){{0,5}}"
)
"""This matches a run of capitalised words, with any initials, particles and nickname."""
UNCASED = r"[\u0590-\u0e7f\u1200-\u137f\u3040-\u9fff\uac00-\ud7af]"
"""This matches a letter of a script without capitals, such as Arabic, Hindi or Chinese."""

_REFERENCES = re.compile(
    r"(?im)^[\W\d_]{0,8}(?:\w+ )?(?:referees?|references|(reference)|referenzen|referencias"
    r"|références)(?:[\W_]{0,6}$|[*_ ]*[:|](?![*_ ]*[\w/-]*\d))"
)
SECTION = re.compile(
    r"(?im)^[\W\d_]{0,8}(?:\w+ )?(?:experience|education|skills|profile|summary|employment|history"
    r"|projects|publications|interests|languages|details|contact|declaration)[\W_]{0,6}$"
)


@lru_cache(maxsize=50_000)
def key(word: str) -> str:
    """Give the same key to spellings that differ in case, accents and punctuation."""
    return plain(word).lower()


def is_heading(word: str) -> bool:
    return key(word) in HEADINGS or bool(_HEADING_ENDINGS.fullmatch(key(word)))


@lru_cache(maxsize=2)
def references(text: str) -> range:
    """Find the section that lists the person's referees."""
    # Early on, "Reference" heads a letter, or gives the number of a job.
    headings = _REFERENCES.finditer(text, 8)
    late = (one for one in headings if not one[1] or one.start() > len(text) / 2)
    heading = next(late, None)
    if not heading or re.match(r"(?i)[\W_]*(?:\w+ ){0,4}request", text[heading.end() :][:80]):
        return range(0)
    following = SECTION.search(text, heading.end())
    return range(heading.start(), following.start() if following else len(text))


@lru_cache(maxsize=2)
def lower_case_words(text: str) -> frozenset[str]:
    """Collect the words that a text writes in lower case, outside its heading and addresses."""
    body = text.partition("\n")[2] or text
    return frozenset(re.findall(r"(?<![^\s(])[a-z]{2,}(?=[,;:.)]?(?:\s|$))", body))
