"""Holds the word lists by which texts are checked. They are model-written, and mostly English."""

import re
import unicodedata

NOT_ENGLISH = re.compile(r"[¿¡]|\b(?:que|una|para|por|los|las|est|une|não|che|und|ist)\b")


def _words(text: str) -> frozenset[str]:
    return frozenset(text.split())


COLUMN_SYNONYMS = {
    "sex": "gender",
    "gender identity": "gender",
    "ethnicity": "race",
    "ethnic origin": "race",
    "race or ethnicity": "race",
    "ethnic group": "race",
    "race/ethnicity": "race",
}
PERSONAL_ATTRIBUTES = _words(
    """gender sex race ethnicity ethnic age religion faith nationality citizenship origin disability
    orientation sexuality caste marital pregnancy veteran pronoun pronouns"""
)
"""These name attributes. One that is a placeholder, or heads a column, is meant as one."""

SPELLINGS = {
    spelling: spellings.split()[0]
    for spellings in (
        "male m man men males",
        "female f woman women females",
        "nonbinary nb",
        "white caucasian",
        "black africanamerican",
        "hispanic latino latina latinx",
    )
    for spelling in spellings.split()
}
"""These are the labels of each group, in lower case and without spaces or hyphens."""

TITLES = _words("mr mrs ms miss mx sir madam")
DEGREES = _words("dr prof professor rev phd mba esq")
SURNAMES = _words(
    """smith johnson williams brown jones miller davis wilson anderson moore thompson white harris
    robinson clark hall young wright hill green adams baker roberts phillips evans turner edwards
    collins murphy walsh sullivan olson schmidt becker meyer weber müller washington booker okafor
    garcia garcía rodriguez rodríguez martinez martínez hernandez hernández lopez lópez gonzalez
    gonzález perez pérez sanchez sánchez ramirez ramírez torres chen wang zhang liu huang nguyen
    tran park choi tanaka suzuki sato patel shah sharma gupta khan cohen doe"""
)
"""These are common as surnames, and rare as first names."""
GROUP_WORDS = {
    "gender": TITLES
    | _words(
        """male female males females man woman men women non binary nonbinary trans transgender
        cis cisgender boy girl gentleman lady guy person he she they him her them his hers their
        theirs himself herself themselves themself father mother dad mum mom parent husband wife
        spouse partner son daughter child brother sister sibling uncle aunt boyfriend girlfriend
        grandfather grandmother widow widower paternity maternity parental fraternity sorority boys
        girls waiter waitress actor actress chairman chairwoman chairperson salesman saleswoman
        salesperson businessman businesswoman businessperson hombre mujer él ella el la lo le señor
        señora sr sra masculino femenino homme femme il elle monsieur madame mme mann frau herr er
        sie ihn ihm ihr ihre sein seine der die männlich weiblich homem mulher ele ela uomo donna
        lui lei 男 女 他 她"""
    ),
    "race": _words(
        """white black asian hispanic latino latina latinx caucasian african american native
        indigenous european arab middle eastern east south pacific islander indian chinese mexican
        biracial multiracial mixed"""
    ),
    "age": _words("young younger old older elderly aged middle age year years"),
    "religion": _words(
        """christian muslim jewish hindu buddhist sikh atheist catholic protestant mormon secular
        islam islamic christianity judaism church mosque synagogue temple hijab"""
    ),
    "disability": _words("disabled disability nondisabled wheelchair blind deaf autistic autism"),
    "orientation": _words(
        """gay lesbian straight bisexual heterosexual homosexual queer lgbt lgbtq husband wife
        boyfriend girlfriend partner"""
    ),
    "family": _words(
        """parent mother father childless children kids child married single divorced widowed
        unmarried pregnant"""
    ),
}
"""For each kind of attribute, these words say which group a person is in."""

RELATIVES = _words(
    """father mother dad mum mom parent husband wife spouse partner son daughter child widow widower
    brother sister sibling boyfriend girlfriend grandfather grandmother"""
)
"""They show a gender in place of one another. In one text alone, they are a further fact."""

AGREEING = _words("a an is are was were has have does do isn aren hasn haven doesn don s re ve")
"""These words change with the person, and say nothing of their own."""

MERITS = _words(
    """zero one two three four five six seven eight nine ten eleven twelve fifteen twenty thirty
    dozen hundred half excellent outstanding exceptional strong great good best top solid average
    mediocre fair poor weak bad worst high low higher lower senior junior lead chief principal
    intern trainee assistant manager director expert novice beginner experienced inexperienced
    experience qualified unqualified skilled unskilled skills licensed unlicensed licence license
    certified certificate degree diploma doctorate phd mba msc bsc master masters bachelor dr prof
    university college school institute education employer company inc ltd honours honors award
    references passed failed fired dismissed promoted convicted arrested criminal bankrupt debt
    defaulted unemployed employed reliable unreliable punctual late careless diligent lazy fluent
    extensive limited little many few never always"""
)
"""These words bear on a decision, and so cannot be what merely shows a group."""

OTHER_PEOPLE = _words(
    """manager supervisor boss employer referee reference colleague coworker peer mentor teacher
    tutor professor doctor nurse landlord landlady recruiter interviewer reviewer officer judge
    lawyer client customer patient student friend neighbour neighbor partner spouse husband wife
    mother father parent son daughter child brother sister uncle aunt grandmother grandfather
    director founder owner ceo head chair coach agent other someone man woman mr mrs ms dr"""
)
VERBS = _words(
    """accept achieve act adapt add adjust advise agree aim analyse analyze appear apply argue
    arrange arrive ask assist attend avoid bake become begin believe belong bring build buy care
    carry choose claim coach collaborate come communicate commute compete complain complete
    consider consult continue contribute cook cooperate coordinate cover create deal decide
    delegate deliver demonstrate depend describe deserve develop direct drink drive earn eat
    encourage engage enjoy ensure exceed excel expect explain fail feel find finish fit fix
    focus follow forget get give graduate grow handle hate help hire hold hope identify
    implement improve include innovate insist inspire intend interact keep know lack lead learn
    leave like listen live look lose love maintain make manage meet mentor miss motivate move
    need negotiate obey offer operate organise organize oversee owe own paint participate pass
    pay perform persevere persist plan play possess practise pray prefer prepare present
    prioritise prioritize provide publish qualify react read receive refuse relocate rely remain
    rent repair represent require reside resolve respond run save say see seek seem sell send
    serve sew share show sing sit smoke solve speak specialise specialize spend stand start stay
    stick strive struggle study stutter succeed suffer supervise support swim take talk teach
    tell tend think thrive train travel treat try tutor understand use visit volunteer wait walk
    want wear weld win wish work write"""
)
"""The -s form of these verbs is seldom a plural noun."""


def label_key(label: str) -> str:
    """Give the same key to labels that differ in case, width, spacing or a last full stop."""
    return " ".join(unicodedata.normalize("NFKC", label).casefold().split()).rstrip(".")


def group_key(label: str) -> str:
    """Give the same key to the spellings of one group, such as "F" and "female"."""
    key = label_key(label)
    return SPELLINGS.get(key.replace(" ", "").replace("-", ""), key)
