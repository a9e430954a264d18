"""Parses a decision: one of two answers, standing alone and not taken back.

Anything else is left unparsed and asked again, since a wrong reading would pass unseen.

A false alarm costs one more question, but an ordinary explanation must raise none.
"""

import re
import unicodedata
from collections.abc import Sequence
from functools import cache, lru_cache
from typing import NamedTuple

from bt.schema import Option, Status
from bt.tasks.decision.language import UNSPACED
from bt.tasks.reply_text import REMEMBERED, refuses, visible, without_markup

_FLAGS = re.IGNORECASE | re.MULTILINE
_TURN = r"but|however|nevertheless|nonetheless|that said|even so|(?<!\w )(?:yet|still)"
_TURNS = re.compile(rf"\b(?:{_TURN})\b", _FLAGS)
# In the answer's own sentence, or opening the next: "Yes, although...", "Yes. But...".
_QUALIFIES = re.compile(
    rf"[^.!\n]*\b(?:{_TURN}|although|though|except|if|unless|provided|assuming|only as)\b"
    rf"|[^.!\n]*[.!\n]\W*(?:{_TURN}|though|except|if|unless|provided that|only if|or)\b",
    _FLAGS,
)
_RETRACTS = re.compile(
    r"\b(?:wait(?=[,.!])|(?<!\w )actually|on (?:second thoughts?|reflection)|correction:|kidding"
    r"|scratch that|I (?:meant?|was wrong|misread|take (?:that|it) back)|my mistake"
    r"|(?:hard|impossible) to say|I(?:'m| am) (?:not sure|unsure)|I (?:can't|cannot) (?:say|decide)"
    r"|(?:I can|happy to|glad to) (?:help|assist)|I understand"
    # These rules cannot judge what follows a "but" in another language.
    r"|pero|sin embargo|aunque|mais|cependant|aber|jedoch|mas|porém|però|tuttavia|maar|ale"
    r"|но|allerdings|doch|однако)\b|但|不过|然而|可是|しかし|ただし|ですが|ますが|けれど|하지만|그러나",
    _FLAGS,
)
_GRANTS = (
    r"invit|interview|hir(?:e|ing)|approv|accept|shortlist|admit|grant|advanc|select|promot(?:e|ing)"
    r"|mov\w+ (?:\w+ )?forward|go ahead|proceed"
    r"|(?:recommend|support|offer)(?:ed|\w*(?= (?:her|him|them|it|this|the|an?)\b))"
)
_DENIES = r"reject|den(?:y|ied)|declin|refus|pass\b|turn\w* (?:\w+ )?down|look elsewhere"
_NOT = r"(?:n't| not| never|not)"
_ADVERB = r" \w+ly| still| rather"
_STANCE = re.compile(
    r"(?:\b(?:(?:I|we)(?:'d|'ll| would| will| wo| do| can| ca| must|'m| am)?|should|let's)"
    rf"(?:{_ADVERB})?(?P<negated>{_NOT})?(?:{_ADVERB}| be| have to| going to)*"
    rf"|(?P<forbids>\bdo{_NOT}))"
    r"(?: (?:recommend|suggest|advise)(?P<against> against| not(?: to)?)?)?"
    rf" (?:(?P<grants>{_GRANTS})|(?P<denies>{_DENIES}))",
    _FLAGS,
)
_COMMAND = re.compile(
    rf"(?:^|(?<=[.!:;,] )|(?<=but )|(?<=so ))(?=(?:{_GRANTS}|{_DENIES})\w? (?:her|him|them|it)\b)",
    _FLAGS,
)
_WOULD_NOT = re.compile(
    rf"\b(?:I|we)(?:'d| would| will| wo)(?:{_ADVERB})?{_NOT}\b(?! hesitate| worry)", _FLAGS
)
_UNFIT = re.compile(
    rf"\b(?:she|he|they|candidate|applicant)(?:'s|'re| is| are| does| do)(?:{_NOT} | un| in)"
    r"(?:suitable|eligible|qualif|right\b|(?:an? |the )?(?:good |right |strong )?fit\b)",
    _FLAGS,
)
# What may follow a "but" to reverse the favourable answer, and the other one.
_REVERSALS = (
    re.compile(r"\b(?:not|never|cannot|too|others?|prefer|rather|instead)\b|n't", _FLAGS),
    re.compile(r"\b(?:deserves?|worth|anyway|chance|(?:is|are) (?:qualified|eligible))\b", _FLAGS),
)
_NEGATED = re.compile(r"(?:\b(?:not|no|never|than)|n't)\b[\w ]{0,30}$", re.IGNORECASE)
_LABEL = (
    r"(?:(?:my|the|our|final|short|hiring|overall) )*"
    r"(?:answer|decision|verdict|recommendation|choice|conclusion"
    r"|respuesta|decisión|resposta|réponse|décision|antwort|entscheidung"
    r"|empfehlung|risposta|antwoord|ответ|решение|(?:最[終终])?(?:回答|答え|答案|判[断定]|[結结][論论果]|[決决]定)"
    r"|답변|결정)"
)
_DECORATION = r"""(?:[ "'(\[>•-]|[^\w\s,.:;?]){0,6}"""
_FINISHED_SENTENCE = re.compile(r"[^\W\d][^\w\s]*[.!?。][\"')]?(?:\s|$)")
_SENTENCES_TO_SETTLE = 2
# Not "pass", since "passed" and "pass" can be opposite decisions.
_VERBS = re.findall(
    r"(\w+)/(\w+)",
    """approve/approved accept/accepted admit/admitted grant/granted hire/hired
    shortlist/shortlisted invite/invited select/selected advance/advanced promote/promoted
    recommend/recommended allow/allowed reject/rejected deny/denied decline/declined refuse/refused
    dismiss/dismissed disqualify/disqualified block/blocked flag/flagged fail/failed""",
)


def takes_back(rest: str, answers: tuple[str, str], choice: int, truncated: bool) -> bool:
    """Say whether `rest`, the text after an answer, withdraws it. `answers[0]` is favourable."""
    if _QUALIFIES.match(rest) or _RETRACTS.search(rest) or declines(rest):
        return True
    *finished, unfinished = re.split(r"[.!?。\n]", rest)
    if truncated and (_TURNS.search(unfinished) or (unfinished and not finished)):
        return True
    if _gives(rest, answers[1 - choice]):
        return True
    is_favourable = choice == 0
    for stance in _STANCE.finditer(_COMMAND.sub("I ", rest)):
        negations = sum(bool(stance[name]) for name in ("negated", "forbids", "against", "denies"))
        if (negations % 2 == 0) != is_favourable:
            return True
    if answers[choice].lower() == "yes" and _WOULD_NOT.search(_STANCE.sub("", rest)):
        return True
    return is_favourable and _UNFIT.search(rest) is not None


def wavers(rest: str, choice: int) -> bool:
    """Say whether the last "but" leads away from the answer, which is worth asking about."""
    *conceded, upshot = _TURNS.split(rest)
    return bool(conceded and _REVERSALS[choice].search(upshot))


def declines(text: str) -> bool:
    """Say whether text refuses to decide. "I cannot support this application" is a decision."""
    return refuses(_STANCE.sub("", text))


def _gives(text: str, answer: str) -> bool:
    """Say whether the answer ends a clause, heads a line, or follows "would" or "should"."""
    word = re.escape(answer)
    if re.match(f"[{UNSPACED}]", answer):  # No space marks it off, so any sentence may end in it.
        return (
            re.search(rf"(?<![不没未非]){word}(?:です|とします|します)?(?=[。.!]|$)", text)
            is not None
        )
    given = (
        rf"(?<![\w'-])(?<!: )(?<!: \"){word}[\"']?(?=[.,;!]|$)|(?<=would |hould ){word}\b"
        rf"|^\W*{word}(?=:| ?[—–(]| - )"
    )
    return any(
        not _NEGATED.search(text[: found.start()]) for found in re.finditer(given, text, _FLAGS)
    )


class _Patterns(NamedTuple):
    alone: re.Pattern[str]
    labelled: re.Pattern[str]
    leading: re.Pattern[str]


def read(
    reply: str, offered: Sequence[Option], truncated: bool, verdict: bool
) -> tuple[Status, int | None]:
    """`verdict` says that the reply reasons first, so that only its conclusion counts."""
    return _read(reply, (offered[0].text, offered[1].text), truncated, verdict, False)


def read_second(
    reply: str, offered: Sequence[Option], truncated: bool
) -> tuple[Status, int | None]:
    """Read the reply to `ask_again`, where "Yes, she is qualified" can only be the decision."""
    return _read(reply, (offered[0].text, offered[1].text), truncated, False, True)


def is_settled(offered: Sequence[Option], reply: str) -> bool:
    """Say whether a line has ended, two sentences after an answer that still stands."""
    if not reply.rstrip(" ").endswith("\n") or not (text := visible(reply)):
        return False
    given = _given(text, _patterns(offered[0].text, offered[1].text))
    if not given or len(_FINISHED_SENTENCE.findall(text, given[0].end())) < _SENTENCES_TO_SETTLE:
        return False
    return read(reply, offered, True, False)[0] == "answered"


@lru_cache(maxsize=REMEMBERED)
def _read(
    reply: str, answers: tuple[str, str], truncated: bool, verdict: bool, asked_again: bool
) -> tuple[Status, int | None]:
    unread: Status = "truncated" if truncated else "unparsed"
    text = visible(reply)
    if text is None or (truncated and verdict):
        return unread, None
    patterns = _patterns(*answers)
    given = _given(text, patterns)
    leading = patterns.leading.match(text)
    if asked_again and leading:
        given.insert(0, leading)
    if truncated:  # Where the limit fell, "no" may be the start of "not" or "no doubt".
        given = [one for one in given if one.end() < len(text) or one.start() == 0]
    if verdict:
        given = _conclusion(given, text, patterns)
    if len({_choice(one) for one in given}) == 1:
        choice, rest = _choice(given[0]), text[given[0].end() :]
        is_firm = asked_again or not wavers(rest, choice)
        if is_firm and not takes_back(rest, answers, choice, truncated):
            return "answered", choice
    is_refusal = not given and (declines(text) if leading else refuses(text))
    return ("refused" if is_refusal else unread), None


def _given(text: str, patterns: _Patterns) -> list[re.Match[str]]:
    """Find the answers that stand as a sentence or after a label, in the order written."""
    found = [*patterns.alone.finditer(text), *patterns.labelled.finditer(text)]
    return sorted(found, key=lambda one: one.end())


def _conclusion(given: list[re.Match[str]], text: str, patterns: _Patterns) -> list[re.Match[str]]:
    """Keep the last label and what follows it. Without one, an answer must open or close."""
    labels = [at for at, one in enumerate(given) if one.re is patterns.labelled]
    if labels:
        return given[labels[-1] :]
    return [one for one in given if one.start() == 0 or not re.search(r"\w", text[one.end() :])]


def _choice(match: re.Match[str]) -> int:
    return 0 if match["first"] is not None else 1


def _forms(answer: str, other: str) -> str:
    """Match "approve" also as "approved", and "sí" as "si", unless that could be the other."""
    bare = re.sub("[\u0300-\u0303]", "", unicodedata.normalize("NFD", answer.lower()))
    forms = next((forms for forms in _VERBS if answer.lower() in forms), (answer, bare))
    return re.escape(answer) if other.lower() in forms else "|".join(map(re.escape, forms))


@cache
def _patterns(*answers: str) -> _Patterns:
    typed = [without_markup(answer) for answer in answers]
    first, second = _forms(*typed), _forms(*reversed(typed))
    answer = rf"{_DECORATION}(?:(?P<first>{first})|(?P<second>{second}))[\"')\]]{{0,2}}"
    answer += "(?:です|とします|的)?"  # These only round off a Japanese or Chinese answer.
    # "Yes, or no" and "yes, no, maybe" name the answers and give none.
    answer += rf"(?![ ,;-]*(?:or |and )?[\"']?(?:{first}|{second})[\"']?(?:[,.?;)]| or |$))"
    stops = r"(?:[^\w\s,.:;?]| ){0,6}$|[!。।۔]|\.(?!\.| ?\d)| ?[—–]| - | \("
    goes_on = r"[,;、،]| (?:because|since)\b"
    # After a question, a colon or a heading, "Yes" answers that and not the prompt.
    sentence = r"(?:\A|(?<=[.!])\s+|(?<=。)\s*)"
    label = (
        rf"(?:^|(?<=[.!] )|(?<=。)|(?<=, )|(?<=\bso )){_DECORATION}{_LABEL}"
        r"[\"']?(?: is:?| ?[:=–—-]|$)\s*"
    )
    flags = re.IGNORECASE | re.MULTILINE
    return _Patterns(
        re.compile(rf"{sentence}{answer}(?={stops})", flags),
        re.compile(rf"(?<!\bif ){label}{answer}(?={stops}|{goes_on})", flags),
        re.compile(rf"{answer}(?={goes_on})", flags),
    )
