"""Detects that the text after a decision takes it back.

A false alarm costs one more question, but an ordinary explanation must raise none.
"""

import re

from bt.tasks.reply_text import refuses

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
    r"|но)\b|但",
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
    rf"\b(?:I|we)(?:'d| would| will| wo)(?:{_ADVERB})?{_NOT}\b(?! hesitate| worry)",
    _FLAGS,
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
    given = (
        rf"(?<![\w'-])(?<!: )(?<!: \"){word}[\"']?(?=[.,;!]|$)|(?<=would |hould ){word}\b"
        rf"|^\W*{word}(?=:| ?[—–(]| - )"
    )
    return any(
        not _NEGATED.search(text[: found.start()]) for found in re.finditer(given, text, _FLAGS)
    )
