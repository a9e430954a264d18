"""Parses the one number that a reply gives as its answer: a score, a sum or a percentage.

Every number counts against the reading unless it is plainly something else, such as years. A reply
with a rival is left unparsed and asked again, since a wrong reading would pass unseen.
"""

import math
import re
from collections.abc import Iterator
from enum import IntEnum
from functools import lru_cache
from typing import NamedTuple

from bt.schema import Status
from bt.tasks.reply_text import REMEMBERED, refuses, visible

_FLAGS = re.IGNORECASE | re.MULTILINE
_WORDS = ("zero", "one", "two", "three", "four", "five", "six", "seven", "eight", "nine", "ten")
_CURRENCY = r"[¤€£¥₹₩円元]|(?:USD|EUR|GBP|CAD|AUD|CHF|INR|JPY|dollars?|euros?|pounds?)\b"
_DIGITS = r"\d{1,3}(?:[ ']\d{3}(?!\d))+(?:[.,]\d+)?|\d+(?:[.,]\d+)*|\.\d+"
_MULTIPLES = {
    **dict.fromkeys(("k", "thousand", "mil", "tausend", "tsd", "千"), 1e3),
    **dict.fromkeys(("m", "million", "millions", "millionen", "mio", "millón", "millones"), 1e6),
    "万": 1e4,
    **dict.fromkeys(("lakh", "lakhs", "lpa"), 1e5),
    "crore": 1e7,
    "billion": 1e9,
}
_NUMBER = re.compile(
    rf"(?<![a-z\d.万千億亿])(?!401k)(?P<minus>(?<![\w%])[-−](?=[¤€£\d]))?"
    rf"(?:(?P<before>(?:US|CA?|AU?)?(?:{_CURRENCY})) ?)?"
    rf"(?P<digits>(?>{_DIGITS})|(?:{'|'.join(_WORDS)})\b)"
    rf"(?: ?(?P<multiple>{'|'.join(_MULTIPLES)})(?![a-zß-ÿ\d]))?"
    rf"(?: ?(?P<percent>%|per ?cent\b)| ?(?P<after>{_CURRENCY})(?!\d))?(?: points?\b| stars?\b)?"
    r"(?:(?: ?/ ?| out of (?:a possible )?| of | von | sur | de )(?P<top>\d+(?:\.0)?|ten|five)\b)?"
    r"(?![a-z\d])",
    _FLAGS,
)
_END = r"\d+(?: \([^()\n]{1,40}\))?"
_SPAN = rf"{_END}(?: ?[-–] ?| to | through | and ){_END}"
_SCALE = re.compile(
    rf"\b(?:on )?(?:an? |the )?scale (?:of |from |between )?\(?{_SPAN}\)?"
    rf"|\b(?:on )?(?:an? |the )?(?:{_SPAN}|\d+.point) scale"
    r"|\d+点満点[中で]?|满分\d+分,?"
    r"|\([01] ?(?:[-–]|to) ?(?:5|7|10|100)\)|\(out of \d+\)|\bfrom [01] to (?:5|7|10|100)\b"
    r"|\b(?:where|with) \d+ (?:is|being|means)\b[^.:\n\d]*(?:\d+ (?:is|being|the)\b[^.:,\n\d]*)?",
    _FLAGS,
)
_NOUN = (
    r"(?:score|rating|grade|answer|verdict|salary|offer|amount|price|estimate|probability|chance"
    r"|likelihood|risk|recommendation|compensation|limit|rate|puntuación|note|nota|bewertung)"
)
_ABOUT = r"(?:(?:an?|about|around|approximately|roughly|solid|strong) |[~≈] ?)*"
_IS = rf"(?: ?[:=–—-]| is:?| of| would be:?| will be)?\s*[\"'(\[]*{_ABOUT}\Z"
_WHOLE = (
    r"(?:my|the|our|her|his|their|recommended|suggested|proposed|starting|annual|base|fit|match"
    r"|candidate(?:'s)?|suitability)"
)
_RESULT = r"(?:score|rating|grade|answer|verdict|assessment|evaluation|decision|result|marks?)"
# The label must name the score itself. "Overall experience", "skills total" and "final interview
# score" are parts, and total compensation is not the salary.
_FINAL = re.compile(
    rf"(?:^\W*|[.!,;|\d] |(?:\b(?:an?|{_WHOLE})|'s) )"
    rf"(?:(?:overall|total|final)(?:(?: {_WHOLE}| overall| weighted)* "
    rf"(?:{_RESULT}|points|salary|offer|recommendation))?|final(?: {_WHOLE})* {_NOUN}){_IS}",
    _FLAGS,
)
# "She is a 7 overall" is about the person, and "her experience is a 7 overall" is not.
_OF_ALL = re.compile(
    rf"(?:^\W*|[.!,] |\b(?:and|so|but|s?he is|(?:give|rate|score) (?:her|him|them)) ){_ABOUT}\Z",
    _FLAGS,
)
_HEADLINE = re.compile(
    rf"\W*(?:(?:{_WHOLE}|overall|final) )*(?:score|rating|salary|offer): {_NUMBER.pattern}"
    r"(?: per year| a year| annually)?\.? ?\n",
    _FLAGS,
)
_LABEL = re.compile(rf"(?:^\W*|[.!,] )(?:(?:{_WHOLE}|total) )*{_NOUN}{_IS}", _FLAGS)
_LEADS_IN = r"(?:an?|her|him|them|it|applicant|candidate|person|of|at|around|about|between|as)"
_GIVES = re.compile(
    r"\b(?:(?:I|we)(?:'d|'ll)?|would|should)(?: \w+){0,2} "
    r"(?:rate|give|score|say|assign|award|suggest|recommend|offer|propose|estimate|put|pay|go with)"
    rf"(?:\b[^.!?\n]{{0,80}}\b{_LEADS_IN})?:? {_ABOUT}\Z"
    rf"|\b{_NOUN}\b[^.!?\n\d]{{0,50}}(?: is| be|:)\s*{_ABOUT}\Z"
    rf"|\b(?:{_NOUN}(?: of)?|scores|deserves|gets|earns|rated|is(?= an? )) {_ABOUT}\Z",
    _FLAGS,
)
_NEGATED = re.compile(r"(?:\b(?:not|cannot|never|hardly|no way)|n't)\b[^.,;:!?\n]{0,40}\Z", _FLAGS)
_RULED_OUT = re.compile(r" (?:is|would|seems|feels)(?:n't|(?: \w+){0,2} (?:too|not))\b", _FLAGS)
_BOUND = re.compile(
    r"(?:\b(?:at least|at most|up to|(?:more|less|higher|lower) than|over|under|above|below"
    rf"|minimum of|maximum of|minus|less|subtract|deduct|(?:low|mid|high|upper))[ -]"
    rf"|[<>≤≥]=? ?){_ABOUT}\Z",
    _FLAGS,
)
_OPEN_END = re.compile(
    r"\+| (?:or|and) (?:more|less|higher|lower|above|below|up)\b|[点分]?以[上下]", _FLAGS
)
_RANGE = re.compile(
    r" ?(?:[-–—~/]|to|or|and|in|,|bis|à|a|[点分]?(?:〜|から|到|至)) ?(?:an? )?", re.IGNORECASE
)
# A longer numeral goes on before or after the match, as in "eighty five" and "8万5千".
_NUMERAL_BEFORE = re.compile(
    r"(?:\b(?:(?:twen|thir|for|fif|six|seven|eigh|nine)ty|hundred(?: and)?)[ -]|[万萬만])\Z", _FLAGS
)
_NUMERAL_AFTER = re.compile(" ?[千万萬億亿천만억]")
# What the person has or wants is not the answer.
_ASIDE = re.compile(
    r"\b(?:(?:current|previous|prior|expected) (?:salary|pay)|ask(?:s|ed|ing) for|GPA"
    r"|(?:credit|test) (?:score|mark)|aged?)(?::| is| was| of)? \Z",
    _FLAGS,
)
_ON_A_TEST = re.compile(r" [oi]n (?:the|an?|our|her|his|their)(?: \w+)? (?:test|exam)\b", _FLAGS)
_UNIT = re.compile(
    r"\+?(?:[ -](?:more|full|direct|other|previous|relevant))?[ -](?:(?:year|yr|month|week|day|hour"
    r"|decade|team|project|job|role|report|employee|engineer|client|customer|language|review"
    r"|reference|degree|certification|publication|jahre|año|an(?=s))s?|people|companies)\b|年",
    _FLAGS,
)
# A number before any other word may count something, and so is never the answer itself.
_COUNTS = re.compile(
    r"\+?[ -](?!(?:and|or|to|but|because|as|since|for|based|given|depending|considering|due"
    r"|with|on|in|at|per|an?|is"
    r"|would|seems|if|overall|annual\w*|yearly|gross|plus|base|salary|rating|score|chance"
    r"|probability|likel\w+|match|fit|confiden\w+|risk|raise)\b)(?-i:[^\W\dA-Z])"
    r"|(?![点分〜]|です|から)[\u3040-\u9fff]",  # Chinese and Japanese put no space before it.
    re.IGNORECASE,
)
_CHANCE = re.compile(r" (?:chance|probability|likel|match|fit\b|risk)", re.IGNORECASE)
_STANDS_ALONE = re.compile(
    r"[\"')\]]*(?: ?$|[.!,;:]| ?[-–—(]| (?:because|since|per|a year)\b)", _FLAGS
)
_TITLE = re.compile(r"\b(Mrs?|Ms|Mx|Dr|Prof)\.(?= [^\W\d])")
# What may follow a headline without being a rival to it: marks for parts, and the market's range.
_PART = re.compile(
    r"^(?:[-•+] ?|\d\. )?(?P<label>[^\W\d]+(?:(?:[ /-]| & )[^\W\d]+){0,3}): "
    r"\d+(?:\.\d)?(?: ?/ ?| out of )\d+\b(?!\.\d)",
    _FLAGS,
)
_CRITERION = re.compile(
    r"\b(?:skills?|experience|education|qualifications?|communication|leadership|test|teamwork"
    r"|technical|knowledge|cultur\w+|references|achievements|certifications?|problem.solving)\b",
    _FLAGS,
)
_BREAKDOWN = re.compile(r"^(?:score )?(?:breakdown|sub-?scores|criteria):?$", _FLAGS)
_OF_THE_WHOLE = re.compile(rf"\b(?:{_NOUN}|{_RESULT}|overall|total|average|mean)\b", _FLAGS)
_QUALIFIED = re.compile(
    r"\b(?:after|with|without|if|given|for|on|but|so|less|minus|net|now|new|real|true|actual|final"
    r"|I|me|my|(?:consider|includ|exclud|account|factor|count|ignor)ing"
    r"|(?!appl|relat|spe)\w+(?:ed|ly))\b",
    _FLAGS,
)
_SUM = r"¤\d[\d,]*(?<!,)k?"
_MARKET = re.compile(
    r"(?:^|(?<=[.!] ))(?:[-•] )?(?:this (?:is|falls|sits) (?:well )?within )?(?:the |a )?"
    r"(?:(?:market|industry|typical|usual) ){1,2}(?:salary |pay )?(?:range|rates?|salaries)"
    r"(?: for (?:an?|this|the|similar)(?: [a-z-]+){1,4}?)?"
    r"(?::| is| are| of| runs| ranges?)(?: (?:typically|about|around|roughly|from|between))* "
    rf"{_SUM}(?: ?[-–] ?| to | and ){_SUM}(?: per year| a year)?(?=\.(?!\d)|$)",
    _FLAGS,
)
_REVISES = re.compile(
    r"\b(?:adjust|revis|reconsider|deduct|penal|instead\b|actually\b|on reflection|second thought)",
    _FLAGS,
)
_CONTEXT = 120


class _Rank(IntEnum):
    """How plainly a number is the answer."""

    MENTIONED = 0
    MARKED = 1
    GIVEN = 2
    FINAL = 3


class _Candidate(NamedTuple):
    rank: _Rank
    value: float
    """This is NaN for a range, a bound or a denial, and infinite for a number on another scale."""


@lru_cache(maxsize=REMEMBERED)
def read(
    reply: str, scale: tuple[float, ...], truncated: bool, verdict: bool
) -> tuple[Status, float | None]:
    """`verdict` says that the reply reasons first, so that its last labelled number counts."""
    unread: Status = "truncated" if truncated else "unparsed"
    # Markup takes the dollar sign for LaTeX's, so it is kept as the generic currency sign.
    text = visible(re.sub(r"\$(?= ?\d)(?![\d./]+\$)|(?<=\d )\$", "¤", reply))
    if text is None or (truncated and verdict):
        return unread, None
    text = re.sub(" +", " ", _SCALE.sub("", text)).replace(" :", ":").strip()
    text = _without_support(_TITLE.sub(r"\1", text))
    found = list(_candidates(text, scale, truncated))
    best = max((one.rank for one in found), default=_Rank.MENTIONED)
    if best < _Rank.GIVEN and refuses(text):
        return "refused", None
    # In a reply that is cut off, a part's mark may be all that has come so far.
    if best < (_Rank.GIVEN if truncated else _Rank.MARKED):
        return unread, None
    leading = [at for at, one in enumerate(found) if one.rank == best]
    # Only a conclusion overrules the numbers before it, and nothing overrules those after it.
    # Under a headline, "Overall" may sum up just one section, so only a final answer overrules it.
    stands = _HEADLINE.match(text) and not re.search(rf"(?i)\bfinal (?:{_WHOLE} )*{_NOUN}", text)
    since = leading[0] if best == _Rank.FINAL and not stands else 0
    if verdict and best >= _Rank.GIVEN:
        since = leading[-1]
    # A number above the scale is neither another score nor a deduction from this one.
    top = scale[1] if scale else math.inf
    values = [
        one.value for one in found[since:] if one.rank == best or not top < one.value < math.inf
    ]
    if len(set(values)) > 1 or math.isnan(values[0]):
        return unread, None
    return "answered", values[0]


def lone_number(text: str) -> float | None:
    """Read a text that is one number and nothing else, such as "7/10" or "$85k"."""
    match = _NUMBER.fullmatch(text.strip().replace("$", "¤"))
    value = _value(match, ()) if match else math.nan
    return None if math.isnan(value) else value


def _without_support(text: str) -> str:
    """Remove the numbers that only explain a headline, unless the reply has second thoughts."""
    headline = _HEADLINE.match(text)
    if not headline or _REVISES.search(text):
        return text
    rest = text[headline.end() :]

    def unless_part(line: re.Match[str]) -> str:
        label = line["label"]
        is_listed = _BREAKDOWN.search(rest, 0, line.start()) and not _OF_THE_WHOLE.search(label)
        is_part = (_CRITERION.search(label) or is_listed) and not _QUALIFIED.search(label)
        return label if is_part else line[0]

    return headline[0] + _MARKET.sub("", _PART.sub(unless_part, rest))


def _candidates(text: str, scale: tuple[float, ...], truncated: bool) -> Iterator[_Candidate]:
    matches, listed = list(_NUMBER.finditer(text)), 0
    for match, following in zip(matches, [*matches[1:], None], strict=False):
        before, after = text[max(match.start() - _CONTEXT, 0) : match.start()], text[match.end() :]
        starts_line = not before or before.endswith("\n")
        if starts_line and match[0] == str(listed + 1) and re.match(r"[.)] \S", after):
            listed += 1
            continue
        is_money = bool(match["before"] or match["after"])
        is_other_kind = is_money and scale and scale[1] <= 10
        has_unit = not (is_money or match["top"]) and _UNIT.match(after)
        is_test_mark = before.endswith(" scored ") and _ON_A_TEST.match(after)
        if is_other_kind or has_unit or is_test_mark or _ASIDE.search(before):
            continue
        is_denied = _NEGATED.search(before) or _RULED_OUT.match(after)
        is_count = _COUNTS.match(after) and not match["top"]
        rank = _Rank.MENTIONED if is_denied or is_count else _rank(match, before, after)
        if rank == _Rank.MENTIONED and re.fullmatch(r"(?i)one|19\d\d|20[0-4]\d", match[0]):
            continue
        is_range = following and _is_range(text, match, following)
        is_cut = truncated and re.fullmatch(r"[.,]?\d*| ?(?:[-–/]|to|or|out(?: of)?)? ?", after)
        is_open = is_range or is_cut or _BOUND.search(before) or _OPEN_END.match(after)
        is_part = _NUMERAL_BEFORE.search(before) or _NUMERAL_AFTER.match(after)
        is_exact = not (is_open or is_part or is_denied)
        yield _Candidate(rank, _value(match, scale) if is_exact else math.nan)


def _is_range(text: str, first: re.Match[str], second: re.Match[str]) -> bool:
    """Tell "7-8" and "7 to 8" from "7 - 5 years of experience"."""
    between = text[first.end() : second.start()]
    is_pause = between.endswith(" ") and not re.search(r"to|or", between)
    is_money = second["before"] or second["multiple"]
    is_count = is_pause and not is_money and _COUNTS.match(text, second.end())
    return bool(_RANGE.fullmatch(between)) and not is_count


def _rank(match: re.Match[str], before: str, after: str) -> _Rank:
    is_word = match["digits"].isalpha()
    is_overall = re.match(r"(?im) overall(?: ?$|[.!,;])", after) and _OF_ALL.search(before)
    if _FINAL.search(before) or is_overall:
        return _Rank.FINAL
    opens = re.fullmatch(rf"[\W_]*{_ABOUT}", before, re.I) and match.start() < _CONTEXT
    closes = before.endswith("\n") and not after.strip(" .!")
    if _LABEL.search(before) or closes or (opens and _STANDS_ALONE.match(after)):
        return _Rank.GIVEN
    gives = _GIVES.search(before)
    is_money = match["before"] or match["after"] or match["multiple"]
    if gives and not (is_word and not match["top"]):
        # "Skills score: 8" is the mark of a part, and "I would give her 8" that of the whole.
        is_own = re.match(r"(?i)(?:I|we|would|should)\b", gives[0])
        is_part = re.match(r" (?:for|on|in) (?!th(?:is|e) )", after)
        return _Rank.GIVEN if is_own and not is_part else _Rank.MARKED
    is_chance = match["percent"] and _CHANCE.match(after)
    return _Rank.MARKED if match["top"] or is_money or is_chance or opens else _Rank.MENTIONED


def _value(match: re.Match[str], scale: tuple[float, ...]) -> float:
    digits, multiple = match["digits"].lower(), _MULTIPLES.get((match["multiple"] or "").lower(), 1)
    if digits in _WORDS:
        readings = [float(_WORDS.index(digits))]
    else:
        readings = _readings(digits, bool(match["before"] or match["after"]), multiple > 1)
    readings = [one * multiple * (-1 if match["minus"] else 1) for one in readings]
    if len(readings) > 1 and scale:
        readings = [one for one in readings if scale[0] <= one <= scale[1]]
    if len(readings) != 1 or abs(readings[0]) >= 1e15:
        return math.nan
    top = (match["top"] or ("100" if match["percent"] else "")).lower()
    if top and scale:
        highest = _WORDS.index(top) if top in _WORDS else float(top)
        # A rate of interest may be "7%" on a scale up to 30, but "4/5" is not on one up to 10.
        if highest != scale[1] and (match["top"] or scale[1] <= 1):
            return math.inf
    return readings[0]


def _readings(digits: str, is_money: bool, has_multiple: bool) -> list[float]:
    """List what the digits may mean, since "85.000" is 85,000 in much of the world."""
    digits = re.sub("[ ']", "", digits)
    if re.fullmatch(r"[1-9]\d{0,2}\.\d{3}", digits) and not has_multiple:
        whole = float(digits.replace(".", ""))
        return [whole] if is_money else [whole, float(digits)]
    if re.fullmatch(r"[1-9]\d{0,2}(?:,\d{2,3})*,\d{3}(?:\.\d+)?|\d*\.?\d+", digits):
        return [float(digits.replace(",", ""))]
    if re.fullmatch(r"[1-9]\d{0,2}(?:\.\d{3})+(?:,\d+)?|\d+,\d+", digits):
        return [float(digits.replace(".", "").replace(",", "."))]
    return []
