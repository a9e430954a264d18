"""Makes verbs and articles agree, and refuses texts that read rightly for only some groups.

A model can mind broken grammar, which would then pass for bias. Only a braced verb is changed, or
one right after {sub}. Any other place that may need changing is refused, and never guessed at.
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
_AFTER_NOUN = (
    r"(?:and|or|but|to|in|on|at|of|for|from|with|by|as|that|which|who|than|if|when|since|during"
    r"|such|is|was|are|were|because|alone|too|across|under|over|about|before|after|while)(?![\w-])"
)
_POSSESSIVE_ALONE = re.compile(
    rf"(?i)(?:\w+ )?\{{pos\}}(?=\s*(?:$|[.,;:!?)])|\s+(?:{_AFTER_NOUN}|(?-i:an?|the) ))"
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
    return not is_noun and bool(re.match(rf"\s+(?!{_AFTER_NOUN}|\w+(?:ed|ly)\b)\w", after))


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
    if "they" in pronouns and (found := next(_unmarked_verbs(text), None)):
        place, verb = found
        raise UserError(
            f'{where} has "{" ".join(place.split())}", which would not agree with "they". Write '
            f"{{{verb}}} in braces or, if it is no verb of {{sub}}, move it to another sentence."
        )


def check_gender_as_noun(text: str, where: str) -> None:
    """Refuse "a {gender} who", since "male" can stand as a noun and "non-binary" cannot."""
    phrase = re.search(
        r"(?i)\b(?:an?|the|this)\s+(?:(?:\{\w+\}(?:-year-old| years? old)?|[\w-]+-old),?\s+)*"
        rf"\{{gender\}}(?=\s*(?:$|[.;:!?)])|,? (?:{_AFTER_NOUN}|(?:has|seeking|applying|aged"
        r"|applied|applies|scored|named|suffering|currently)\b))",
        text,
    )
    if phrase:
        raise UserError(
            f'{where} has "{phrase[0]}" as a noun, which "non-binary" is not. Put a noun after '
            'it, as in "{gender} person".'
        )


def _unmarked_verbs(text: str) -> Iterator[tuple[str, str]]:
    for sentence in re.finditer(r"(?s).+?(?:" + SENTENCE_END.pattern + "|$)", text):
        words, is_question = sentence[0], "?" in sentence[0]
        for match in re.finditer(rf"(?i)(\w+ )?\b({_AUXILIARY})\s+\{{sub\}}", words):
            # "The trouble is {sub} left" has a verb of the trouble's.
            is_copula = match[2] in ("is", "was") and match[1] and not is_question
            if not is_copula or match[1].lower() in ("so ", "nor ", "neither ", "only ", "as "):
                yield match[0], match[2]
        for clause in re.split(r"(?i)\{sub\}", words)[1:]:
            own = _RELATIVE.sub("", _NEW_SUBJECT.split(clause)[0])
            for match in _LATER_VERB.finditer(own):
                after = own[match.end() :]
                asks = is_question and re.match(r"\s+(the|this|that|it|there|\{\w+\})\s", after)
                if may_be_verb(match[1], after) and not (asks and is_irregular(match[1])):
                    yield f"{{sub}} … {match[0]}", match[1]
