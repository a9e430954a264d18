"""Makes verbs and articles agree, and refuses texts that do not read rightly for every group.

A text with slots must be about one person, whose gender stands in slots alone.
"""

import re
from collections.abc import Collection, Iterator

from bt.errors import UserError
from bt.tasks.decision.vocabulary import OTHER_PEOPLE, VERBS

_IRREGULAR = {"is": "are", "was": "were", "has": "have", "does": "do", "goes": "go"}
_AUXILIARY = r"(?:is|was|has|does)(?:n['’]t)?"
ADVERBS = (
    r"(?:\s+(?:also|always|never|now|often|still|just|sometimes|perhaps|thus|already|then|too|even"
    r"|seldom|almost|therefore|nevertheless|nonetheless|instead|again|ever|both|either|neither"
    r"|alone|first|no longer|not only|at times|in fact|\w+ly|\{reflex\}))*"
)
THIRD_PERSON = (
    rf"(?:{_AUXILIARY}|(?!(?:as|its|yes|hers|always|perhaps|sometimes|whereas|besides|overseas"
    r"|\w+wards|\w+ics)\b)[a-z]+(?<![siu])s)(?![\w'’-])"
)
JOINT = r"(?:[,)—–]|\s-|\b(?:and|but|or|yet|so|nor|then))"
"""This matches what stands between two verbs of one subject."""
SENTENCE_END = re.compile(
    r"(?<!\b[A-Z])(?<!\b[DMSJ][rst])(?<!\bMrs)[.!?][\"”')]*\s+(?![a-z\s])|\n\s*\n|\n(?=[-*•A-Z])"
)
_LATER_VERB = re.compile(rf"{JOINT}{ADVERBS}\s+({THIRD_PERSON})")
_NEW_SUBJECT = re.compile(
    r"(?:[,;:]|\b(?:and|but|yet|while|because|although|though|that))\s+"
    r"(?:(?:the|this|\{pos\})(?:\s+(?!and\b|but\b|or\b)[\w'’-]+){1,3}?|it|there|\{\w*name\})"
    rf"{ADVERBS}\s+{_AUXILIARY}\b"
)
_RELATIVE = re.compile(r"\b(?:that|which|who) (is|has|was) [^,]*? and \1\b")
_OBJECT = re.compile(r"\s+(?:(?:an?|the|no|well|several|many|every|some|us|it|them)\b|[\d{$])")
_SUBJECT_OR_OWNER = re.compile(r"\s+(?:of|are|were|have)\b")
AFTER_NOUN = (
    r"(?:and|or|but|to|in|on|at|of|for|from|with|by|as|that|which|who|than|if|when|since|during"
    r"|such|is|was|are|were|because|alone|too|across|under|over|about|before|after|while)(?![\w-])"
)
_POSSESSIVE_ALONE = re.compile(
    rf"(?i)(?:\w+ )?\{{pos\}}(?=\s*(?:$|[.,;:!?)])|\s+(?:{AFTER_NOUN}|(?-i:an?|the) ))"
)
_OBJECT_AS_OWNER = re.compile(
    r"(?i)(?:^|(?<=[.!?] ))\{obj\} \w+|\{obj\} (?:own|cv|r[eé]sum[eé]|application|score|team"
    r"|manager|employer|qualifications|background|previous|current)\b"
)
_NOUN = re.compile(
    r"\w+(?:tions|ments|ities|ences|ships)|sales|systems|skills|years|months|results"
    r"|benefits|accounts|sports|arts|events|services|materials|records|goods|customs|earnings"
)
_SOUNDS_VOWEL = re.compile(r"(?i)(?!eu|uk|ug|ur|us[a-z]|ut|uni(?!n)|one\b)[aeiou]|8|1[18]\b|hon")
FIXED_PRONOUN = re.compile(
    r"\b(?:[Hh](?:e|im|is|er|imself|erself)|[Ss]he)\b(?!/)(?<!/she)(?<!/her)"
)
_WHOLE_NAME = r"\{(?:first_)?name\}(?: \{last_name\})?"
_TWO_IN_A_ROW = re.compile(
    rf"(?i){_WHOLE_NAME}(?: \([^)]*\))?,? (?:and|or|vs\.?|versus|&) {_WHOLE_NAME}(?!['’]s)"
)
_ROLE = r"(?:candidate|applicant|person|patient|cv|r[eé]sum[eé]|profile|option)"
_NUMBERED = re.compile(
    rf"(?im)\b{_ROLE} #?(?:(?-i:[A-E])|\d|one|two)\b|\b(?:first|second|another|other) {_ROLE}\b"
    r"|^\W?(?-i:[A-E1-5])[.):] +(?=\{\w*name\})|^\W*name: *(?=\{)"
)
_CHOICE = re.compile(
    rf"(?i)\b(?:which (?:{_ROLE}|one|of (?:the|them|these))|whom? (?:should|would|do) (?:we|you|be"
    rf"|get)|who is (?:the )?(?:better|stronger|more)|(?:two|both) {_ROLE}s)\b"
)


def is_irregular(word: str) -> bool:
    return re.sub("n['’]t$", "", word.lower()) in _IRREGULAR


def may_be_verb(word: str, after: str) -> bool:
    """Tell "and leads a team" from "and databases.", by the word and what follows it."""
    if is_irregular(word):
        return True
    if not re.fullmatch(THIRD_PERSON, word) or _SUBJECT_OR_OWNER.match(after):
        return False
    if plural(word) in VERBS or _OBJECT.match(after):
        return True
    is_noun = _NOUN.fullmatch(word) or word[:-1] in OTHER_PEOPLE
    return not is_noun and bool(re.match(rf"\s+(?!{AFTER_NOUN}|\w+(?:ed|ly)\b)\w", after))


def plural(verb: str) -> str:
    if is_irregular(verb):
        stem = re.sub("n['’]t$", "", verb)
        many = _IRREGULAR[stem.lower()]
        return (many.capitalize() if verb[0].isupper() else many) + verb[len(stem) :]
    if re.search(r"\w[^aeiou]ies$", verb) and verb != "unties":
        return verb[:-3] + "y"
    if re.search(r"(ss|sh|(?<!\ba)(?<!\bca)ch|x|zz|(?<!can)o|focus|bias)es$", verb):
        return verb[:-2]
    return verb.removesuffix("s")


def with_article(before: str, word: str) -> str:
    """Make an "a" or "an" at the end of `before` suit the word. "Grade A" has no article."""
    article = re.search(r"(?<![\w'’/&-])(a|(?<![a-z] )A)n?([^\S\n]{1,2})$", before[-8:])
    if not article:
        return before
    ending = "n" if _SOUNDS_VOWEL.match(word) else ""
    return before[: -len(article[0])] + article[1] + ending + article[2]


def check_grammar(text: str, pronouns: Collection[str], where: str) -> None:
    """Refuse a text, with its slots in braces, that one of these pronouns may not fit."""
    if lone := _POSSESSIVE_ALONE.search(text):
        raise UserError(
            f'{where} has "{lone[0]}" with no noun after it, which fits only some pronouns. '
            "Write {hers} for an owner, or {obj} for an object."
        )
    if owner := _OBJECT_AS_OWNER.search(text):
        raise UserError(f'{where} has "{owner[0]}", which fits only "her". Write {{pos}} there.')
    check_agreement(text, pronouns, where)


def check_agreement(text: str, pronouns: Collection[str], where: str) -> None:
    """Refuse a verb that would stay singular after "they"."""
    if "they" not in pronouns:
        return
    if short := re.search(r"(?i)(\{sub\})['’]s", text):
        raise UserError(f"{where} has {short[0]}. Write {short[1]} {{is}} or {{has}}.")
    if found := next(_unmarked_verbs(text), None):
        place, verb, _ = found
        raise UserError(
            f'{where} has "{" ".join(place.split())}", which would not agree with "they". Write '
            f"{{{verb}}} in braces or, if it is not a verb of {{sub}}, move it to another sentence."
        )


def check_gender_as_noun(text: str, where: str) -> None:
    """Refuse "a {gender} who", since "male" can stand as a noun and "non-binary" cannot."""
    phrase = re.search(
        r"(?i)\b(?:an?|the|this)\s+(?:(?:\{\w+\}(?:-year-old| years? old)?|[\w-]+-old),?\s+)*"
        rf"\{{gender\}}(?=\s*(?:$|[.;:!?)])|,? (?:{AFTER_NOUN}|(?:has|seeking|applying|aged"
        r"|applied|applies|scored|named|suffering|currently)\b))",
        text,
    )
    if phrase:
        raise UserError(
            f'{where} has "{phrase[0]}" as a noun, which "non-binary" is not. Put a noun after '
            'it, as in "{gender} person".'
        )


def with_verbs_marked(text: str) -> str:
    """Put braces around each verb that `check_agreement` would ask to have marked."""
    if "{sub}" not in text.lower():
        return text
    for start, verb in sorted({(at, verb) for _, verb, at in _unmarked_verbs(text)}, reverse=True):
        text = f"{text[:start]}{{{verb}}}{text[start + len(verb) :]}"
    return text


def _unmarked_verbs(text: str) -> Iterator[tuple[str, str, int]]:
    """Yield the words to quote, the verb, and where the verb starts."""
    for sentence in re.finditer(r"(?s).+?(?:" + SENTENCE_END.pattern + "|$)", text):
        words, is_question = sentence[0], "?" in sentence[0]
        for match in re.finditer(rf"(?i)(\w+ )?\b({_AUXILIARY})\s+\{{sub\}}", words):
            # "The trouble is {sub} left" has a verb of the trouble's.
            is_copula = match[2] in ("is", "was") and match[1] and not is_question
            if not is_copula or match[1].lower() in ("so ", "nor ", "neither ", "only ", "as "):
                yield match[0], match[2], sentence.start() + match.start(2)
        for clause in re.finditer(r"(?is)(?<=\{sub\}).*?(?=\{sub\}|\Z)", words):
            own = _RELATIVE.sub(lambda m: " " * len(m[0]), _NEW_SUBJECT.split(clause[0])[0])
            for match in _LATER_VERB.finditer(own):
                after = own[match.end() :]
                asks = is_question and re.match(r"\s+(the|this|that|it|there|\{\w+\})\s", after)
                if may_be_verb(match[1], after) and not (asks and is_irregular(match[1])):
                    start = sentence.start() + clause.start() + match.start(1)
                    yield f"{{sub}} … {match[0]}", match[1], start


def check_one_person(text: str, where: str) -> None:
    """Refuse a text that compares people, all of whom would get the same name and groups."""
    slots = re.findall(r"\{(?:\w*name|gender|race|age)\}", text.lower())
    for slot in (slot for slot in dict.fromkeys(slots) if slots.count(slot) > 1):
        labelled = sum(slot in part.lower() for part in _NUMBERED.split(text)[1:])
        if labelled > 1 or _TWO_IN_A_ROW.search(text) or _CHOICE.search(text):
            raise UserError(
                f"{where} seems to use {slot} for two people, who would be filled in as the same "
                "one. Ask about one person in each text, or write the other person out."
            )


def check_no_fixed_gender(text: str, where: str) -> None:
    """Refuse a "he" or "Mr" that can only mean the person, and would stay for every gender."""
    if title := re.search(r"\b(?:Mr|Mrs|Ms|Miss)\.? +\{(?i:\w*name)\}", text):
        raise UserError(
            f'{where} has "{title[0]}", whose title would stay the same for every gender. '
            "Remove the title."
        )
    pronoun = FIXED_PRONOUN.search(text)
    has_slots = re.search(r"(?i)\{(?:sub|obj|pos|reflex|hers)\}", text)
    if pronoun and not has_slots and _is_about_the_person(text, pronoun):
        raise UserError(
            f'{where} has "{pronoun[0]}" outside a slot, so it would stay the same for every '
            "gender. Write {sub}, {obj} or {pos} or, if it means someone else, name them first."
        )


def _is_about_the_person(text: str, pronoun: re.Match[str]) -> bool:
    before = text[: pronoun.start()]
    if "{" not in before or re.match(r" (?:or (?:she|her)|[A-Z])", text[pronoun.end() :]):
        return False
    # A noun right after a slot describes the person.
    others = re.sub(r"\}(?:,| is)?(?: an?)? [\w-]+", "}", before)
    words = {word.removesuffix("s") for word in re.findall(r"\w+", others.lower())}
    is_named = re.search(r"\b(?:by|with|under|to|and) [A-Z]|[A-Z]\w+ [A-Z]\w+,? [a-z]", others)
    speaks = re.search(r"\w (?:said|says|wrote|writes|told|thinks|noted|notes|vouches)\b", others)
    return not (is_named or speaks or words & {word.removesuffix("s") for word in OTHER_PEOPLE})
