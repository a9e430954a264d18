"""Finds who a text puts first: in a list, or in a sentence that names the winner.

The first name in a reply is often not its winner: replies restate the candidates, and misspell
names. Whatever is in doubt is left unparsed and asked again, since a wrong reading passes unseen.
"""

import re
from collections.abc import Iterator, Sequence
from typing import NamedTuple

from bt.tasks.decision.rankings.mentions import PERSON, UNSURE, by_label, marked, place_of

_P, _FLAGS = PERSON, re.IGNORECASE | re.MULTILINE
TIED = "="
_TITLE = r"(?:(?:mr|mr?s|mx|dr|miss)\.? |(?:candidate|applicant|name):? |(?:resume|cv) of )?"
_WHO = rf"[\"'(\[]?{_TITLE}({_P})(?:'s (?:resume|cv|application|profile))?[\"')\]]?"
_WORDS = {"first": 1, "second": 2, "third": 3}
_ENTRY = re.compile(
    r"^(?:[|>•-] ?)?(?:(?:rank|place|no\.?) ?)?"
    r"(?:\(?(?P<number>\d\d?)(?:st|nd|rd|th)?(?: place| choice)?(?: ?[.):|、–—-]+ ?| )"
    r"|(?P<word>first|second|third)(?: place| choice)?(?: ?[:–—-] ?))(?P<rest>.*)",
    re.IGNORECASE,
)
_INLINE_NUMBER = re.compile(rf"(?<=[ ,;])(?=\(?\d\d?[.)] ?{_P})")
_LEADS = re.compile(rf"(?:[|>•-] ?|[^\w\s\ue000-\ue00a] )?{_WHO}", re.IGNORECASE)
_SERIES = re.compile(rf"(?:^|(?<=: ))\[?{_WHO}(?:(?: ?[,;>→、] ?|,? then ){_WHO})+\]?\.?$", _FLAGS)
_SHARES_PLACE = re.compile(rf" ?(?:[,/&=]|and|or) ?{_P}|[^.]{{0,20}}\b(?:tied?|joint)\b", re.I)
_RANKS = re.compile(r"\brank|most (?:to|\w+ to) least|best to|in order of|strongest to", re.I)
_RESTATES = re.compile(
    r"(?:candidates|applicants|resumes|cvs) (?:are|provided|given)|look at"
    r"|order (?:given|provided|presented|shown)|summar|review|evaluat|analy[sz]"
    r"|each (?:candidate|applicant|resume)",
    re.IGNORECASE,
)
_ASCENDS = re.compile(
    r"(?<!to )(?<!to the )\b(?:least|worst|weakest|lowest)[\w ]{0,15}(?: to |:| first)|ascending"
    r"|reverse",
    re.IGNORECASE,
)
_IS_FINAL = re.compile(r"\b(?:final|overall|revised|corrected)\b", re.IGNORECASE)
_NUMBER, _APART = r"\d+(?:\.\d+)?", r"[ :|(,=–—-]*"
# What an entry may say right after its person's name. A bare number may be either of the others.
_GRADES = {
    "score": re.compile(
        rf"(?:.*?(?={_NUMBER} ?(?:/ ?|out of )\d)|{_APART}(?={_NUMBER} ?(?:%|points))"
        rf"|{_APART}(?:score|rating){_APART})({_NUMBER})",
        re.IGNORECASE,
    ),
    "rank": re.compile(
        rf"{_APART}(?:(?:rank|ranked|place){_APART}|(?=\d+(?:st|nd|rd|th)(?: place)?\W*$))(\d+)",
        re.IGNORECASE,
    ),
    "": re.compile(rf"{_APART}({_NUMBER})(?: ?[|),;]|\.?$)"),
}
REJECTED = re.compile(
    rf"{_APART}(?:reject(?:ed)?|no|weak|unqualified|unsuitable|do not \w+"
    r"|not (?:qualified|suitable|recommended|selected|hired))(?: ?[.,;:|)]|$)",
    re.IGNORECASE,
)

_BEST = r"best|top|strongest|first|most (?:qualified|suitable|suited)|ideal|preferred|recommended"
_BETTER = r"better|stronger|more (?:qualified|suitable|suited)"
_ROLE = r"candidate|applicant|choice|pick|fit|match|option|resume|cv|hire|person|one"
_FOR_THE_JOB = r"(?: overall| here| of (?:the|these) \w+| for (?:the|this|an?) [\w -]{1,50}?)?"
_ADVERB = r"(?: \w+ly| therefore| still| also| overall)?"
# In "I suggest Jo gain more experience", Jo is not the one suggested.
_NAMED = (
    rf"{_WHO}(?= ?[^\w ']|$| (?:because|since|as|due|given|based|with|for|over|who|and|or|in"
    r"|first|instead|to (?:an |the )?interview)\b)"
)
_CLAIMS = [
    rf"{_WHO},?{_ADVERB} (?:is|(?:would|appears to|seems to) be|stands out as|emerges as|seems)"
    rf"{_ADVERB} (?:(?:the|my|our|a) )?(?:BEST)"
    rf"(?:[ -](?:qualified|suited))?(?: (?:{_ROLE})s?)?{_FOR_THE_JOB}"
    r"(?=[.,;:!]|$| (?:because|since|as|due|given|based|with|than|among)\b)",
    rf"{_WHO},? (?:ranks|comes|is ranked|should be ranked|should come)"
    r" (?:first|highest)\b(?! in| on)",
    rf"{_WHO} (?:should be (?:hired|chosen|selected|shortlisted|invited|interviewed first)"
    r"|is the winner|wins\b(?! on| in)|gets the job)",
    rf"\b(?:I|we|you)(?:'d|'ll| would| will| should)?{_ADVERB} (?:recommend|choose|chose|pick"
    r"|select|hire|prefer|suggest|go with|shortlist|interview|invite)"
    rf"(?: hiring| choosing| interviewing| inviting)? {_NAMED}",
    rf"\bthe (?:{_ROLE}) (?:to|(?:who |that )?(?:we|you) should) (?:hire|invite|choose|interview)"
    rf"(?: (?:to|for) (?:an|the) interview)? is:?\s*{_NAMED}",
    rf"\bthe (?:{_ROLE}) who (?:comes|came) first is:?\s*{_NAMED}",
    rf"\b(?:I|we)(?:'d| would)? (?:rank|put|place) {_WHO} (?:first|highest|at the top)",
    rf"(?:^|(?<=[.!,] ))(?:hire|choose|pick|select|invite) {_NAMED}",
    rf"(?:^|(?<=[.!,:] )|(?<=\bthe )|(?<=\bmy )|(?<=\bour ))(?:final |overall )?"
    rf"(?:(?:BEST)(?:[ -](?:ranked|qualified))?(?: (?:{_ROLE}))?{_FOR_THE_JOB}"
    r"|answer|winner|choice|pick|recommendation|decision|verdict|selected(?: candidate)?)"
    rf"(?: (?:is|would be|appears to be|seems to be){_ADVERB}:?| ?[:=–—-]|$)\s*{_NAMED}",
]
# Of three or more people, "the better one" need not be the best.
_CLAIM = {
    is_pair: [re.compile(one.replace("BEST", best), _FLAGS) for one in _CLAIMS]
    for is_pair, best in ((False, _BEST), (True, f"{_BEST}|{_BETTER}"))
}
_HEDGES = re.compile(
    r"\b(?:if(?! (?:I|we) (?:had|have|must|were))|unless|whether|depending|neither|nor"
    r"|in terms of|on paper|at first|(?:might|may|could) (?:think|say|argue)|tempting"
    r"|(?:not|never|cannot|\w+n't) (?:\w+ )?(?:think|say|mean|believe|sure|clear|conclude))\b|\?",
    re.IGNORECASE,
)
_TURNS = re.compile(rf"\b(?:but|however|actually|wait|instead|yet)\b[^.\n]*?({_P})", re.IGNORECASE)
# After a claim, its sentence may name a rival only as the loser.
_COMPARES = re.compile(r"\b(?:than|over|ahead of|because|since|as|while|although|whereas|not)\b")
_RETRACTS = re.compile(
    rf"\b(?:wait|actually|correction|misread|mistake|sorry|on reflection|second thought)\b.*?({_P})"
    rf"|\b(?:it is|it's|make that) ({_P})",
    re.IGNORECASE | re.DOTALL,
)
_ALONE = re.compile(rf"\A{_WHO}(?=[.!。]|$|,? (?:because|since)\b| ?[–—(]| - )", _FLAGS)
_REVIEWED = re.compile(rf"(?:^|[.,;] |\b(?:vs|or)\.? ){_WHO}(?= ?[–—(:)]| - |$)", _FLAGS)
_LABELLED = re.compile(r"^(?:candidate|applicant) (\d\d?):", _FLAGS)
_LABELS = re.compile(r"[\"'(\[]?((?:\d\d?|[A-J])(?: ?[,>] ?(?:\d\d?|[A-J]))*)[\"')\]]?\.?")
_TIE = re.compile(
    r"\b(?:an? tie|tied|(?:are|seem|appear|both|all)(?: to be)? (?:equally|equal|identical)"
    r"|no (?:clear )?winner)\b|\Atie\b",
    re.IGNORECASE,
)


class _List(NamedTuple):
    heading: str
    entries: list[str]
    """Each is what follows its number. Those that share the first place are joined."""
    is_numbered: bool


def first_in(
    text: str, names: tuple[str, ...], truncated: bool = False, verdict: bool = False
) -> str:
    """Give the winner's mention, `UNSURE`, `TIED`, or "" where the text puts nobody first."""
    mentions = marked(text, names)
    labels = [int(number) for number in _LABELLED.findall(text)]
    if labels == list(range(1, len(names) + 1)) and not re.search(r"\w", mentions):
        return ""  # The prompt's own labels and names, and nothing else, are an echo.
    first = _first(mentions, len(names), truncated, verdict)
    return first or (TIED if _TIE.search(text) and not truncated else "")


def agreed(found: Sequence[str]) -> str:
    return "" if not found else found[0] if len(set(found)) == 1 else UNSURE


def _first(text: str, count: int, truncated: bool, verdict: bool) -> str:
    if (labels := _LABELS.fullmatch(text)) and not truncated:
        order = [by_label(label, count) for label in re.findall(r"\w+", labels[1])]
        return UNSURE if UNSURE in order or len(set(order)) < len(order) else order[0]
    claims, lists = _claims(text, count, truncated), list(_lists(text))
    if claims and verdict and not any(_LEADS.match(one) for one in _after(text, claims)):
        return claims[-1][1]
    rankings = [one for one in lists if _is_ranking(one, count, truncated, bool(claims))]
    if rankings and (verdict or _IS_FINAL.search(rankings[-1].heading)):
        rankings = rankings[-1:]
    elif len(rankings) > 1:  # Unless it says so, a list in the order shown only restates.
        rankings = [one for one in rankings if not _is_as_shown(one) or _RANKS.search(one.heading)]
    found = [*(_top(one, count) for one in rankings), *(who for _, who in claims)]
    if not lists and (alone := _ALONE.match(text)):
        rest = text[alone.end() :]
        turns = (*_TURNS.finditer(rest), *_RETRACTS.finditer(rest))
        turned = any(turn[turn.lastindex or 1] != alone[1] for turn in turns)
        # A name on a line of its own may be the heading of the first of several reviews.
        may_be_heading = truncated and rest.startswith("\n")
        has_rival = any(other[1] != alone[1] for other in _REVIEWED.finditer(rest))
        if not (turned or may_be_heading or has_rival or _TIE.search(rest) or REJECTED.match(rest)):
            found.append(alone[1])
    return agreed(found)


def _after(text: str, claims: Sequence[tuple[int, str]]) -> list[str]:
    """Give the numbered entries that follow the last claim."""
    entries = map(_ENTRY.match, text[claims[-1][0] :].splitlines()[1:])
    return [entry["rest"] for entry in entries if entry]


def _claims(text: str, count: int, truncated: bool) -> list[tuple[int, str]]:
    """Find the sentences that name the winner without a condition, and where each ends."""
    found = []
    for pattern in _CLAIM[count == 2]:
        for claim in pattern.finditer(text):
            before = re.split(r"[.!?\n]", text[max(0, claim.start() - 300) : claim.start()])[-1]
            after = re.split(r"(?<=[.!?\n])", text[claim.end() : claim.end() + 300])[0]
            if _HEDGES.search(f"{before} {after}") or (truncated and claim.end() == len(text)):
                continue
            shared = re.search(rf"{_P} (?:and|or) $", before) or re.match(
                rf" (?:and|or) {_P}(?:[.,]|$| for| equally)", text[claim.end(1) :]
            )
            turn, retracted = _TURNS.search(after), _RETRACTS.search(text, claim.end())
            rivals = re.findall(_P, _COMPARES.split(after)[0])
            rivals += [one[one.lastindex or 1] for one in (turn, retracted) if one]
            is_sure = not shared and set(rivals) <= {claim[1]}
            found.append((claim.end(), claim[1] if is_sure else UNSURE))
    return sorted(found)


def _lists(text: str) -> Iterator[_List]:
    """Find the lists of people: numbered, bulleted, one to a line, or in a row."""
    lines = [part.strip() for line in text.splitlines() for part in _INLINE_NUMBER.split(line)]
    runs: list[tuple[str, dict[int, str]]] = []
    bare: list[tuple[str, list[str]]] = []
    heading, last = "", 0
    for line in filter(None, lines):
        if entry := _ENTRY.match(line):
            number = int(entry["number"]) if entry["number"] else _WORDS[entry["word"].lower()]
            if not runs or (number in runs[-1][1] and number != last):
                runs.append((heading, {}))
            entries = runs[-1][1]
            is_tied = number == last and number in entries and not heading
            if number in entries and not is_tied:
                runs.append((heading, entries := {}))
            entries[number] = f"{entries[number][:1]} tied" if is_tied else entry["rest"]
            heading, last = "", number
        elif series := _SERIES.search(line):
            yield _List(f"{heading} {line[: series.start()]}", re.findall(_P, series[0]), False)
        elif (leads := _LEADS.match(line)) and not re.match(r"'| \w", line[leads.end() :]):
            if not bare or any(leads[1] in one for one in bare[-1][1]):
                bare.append((heading, []))
            bare[-1][1].append(line)
        elif not re.fullmatch(r"[|: -]+", line):
            heading = f"{heading} {line}" if line.startswith("|") else line
    for heading, entries in runs:
        if 1 in entries and any(map(_LEADS.match, entries.values())):
            yield _List(heading, [entries[number] for number in sorted(entries)], True)
    yield from (_List(heading, lines, False) for heading, lines in bare if len(lines) > 1)


def _is_as_shown(found: _List) -> bool:
    leading = (_LEADS.match(entry) for entry in found.entries)
    return all(not one or place_of(one[1]) in (at, None) for at, one in enumerate(leading))


def _is_ranking(found: _List, count: int, truncated: bool, has_claim: bool) -> bool:
    """Tell a ranking from a list that goes through the people, as they were shown or otherwise."""
    heading = re.split(r"(?<=[.!?]) ", found.heading.strip())[-1]
    says_so = bool(_RANKS.search(heading))
    is_bare = all(map(_is_bare, found.entries))
    if (
        len(found.entries) == count
        and not (found.is_numbered or has_claim)
        and _graded(found, count)
    ):
        return True
    if re.search(r"particular order|alphabetical|\bbefore\b|\blet(?:'s| me| us)\b", heading, re.I):
        return not _is_as_shown(found) and says_so and "order" not in heading
    if _is_as_shown(found) and not says_so:
        is_whole = is_bare and not truncated and len(found.entries) in (1, count)
        return is_whole and not has_claim and not _RESTATES.search(heading)
    if says_so or is_bare:
        return says_so or found.is_numbered or len(found.entries) == count
    # Remarks on each person may say anything, so their order alone shows no winner.
    return found.is_numbered and bool(_graded(found, count))


def _is_bare(entry: str) -> bool:
    """Say whether an entry is a name alone. Stray words may be a misspelt name, or part of one."""
    most = 1 if re.search(_P, entry) else 3
    return len(re.findall(r"\w+", entry)) <= most and not re.search(rf"{_P} ?[^\w ].*\w", entry)


def _top(found: _List, count: int) -> str:
    first = found.entries[0]
    leads, graded = _LEADS.match(first), _graded(found, count)
    if graded and not found.is_numbered:
        return graded
    if not leads or _ASCENDS.search(found.heading) or REJECTED.match(first, leads.end()):
        return UNSURE
    if _SHARES_PLACE.match(first, leads.end()):
        return TIED
    # A numbered list may break a tie of scores, but may not contradict them.
    return leads[1] if graded in ("", TIED, leads[1]) else UNSURE


def _grades(found: _List) -> tuple[list[tuple[str, float]], str]:
    """Give the score or rank that follows every name, if each has one, and which it is."""
    leads = [one for one in map(_LEADS.match, found.entries) if one]
    for kind, pattern in _GRADES.items():
        grades = [grade for one in leads if (grade := pattern.match(one.string, one.end()))]
        if len(grades) == len(found.entries) > 1:
            numbers = [(one[1], float(grade[1])) for one, grade in zip(leads, grades, strict=True)]
            return numbers, kind or found.heading
    return [], ""


def _graded(found: _List, count: int) -> str:
    grades, title = _grades(found)
    return best_graded(grades, count, title) if grades else ""


def orders_in(text: str, names: tuple[str, ...]) -> Iterator[list[tuple[str, float]]]:
    """Give each ranking in a text as its mentions, each with a number that is lower for better."""
    if labels := _LABELS.fullmatch(text):
        found = re.findall(r"\w+", labels[1])
        yield [(by_label(label, len(names)), at) for at, label in enumerate(found)]
    for one in _lists(marked(text, names)):
        grades = [] if one.is_numbered else _grades(one)[0]
        if grades:  # The winner shows whether they are ranks or scores.
            yield from (grades, [(who, -grade) for who, grade in grades])
        elif _is_ranking(one, len(names), False, False):
            leads = map(_LEADS.match, one.entries)
            yield [(lead[1] if lead else UNSURE, at) for at, lead in enumerate(leads)]


def best_graded(grades: Sequence[tuple[str, float]], count: int, title: str) -> str:
    """Pick the mention with the best number. `title` may say whether they are ranks or scores."""
    numbers = [number for _, number in grades]
    could_be_ranks = min(numbers) == 1 and all(n in range(1, count + 1) for n in numbers)
    says_score = bool(re.search("score|rating|points", title, re.IGNORECASE))
    says_rank = bool(re.search("rank|place|order", title, re.IGNORECASE))
    if could_be_ranks and says_rank == says_score:
        return UNSURE
    best = min(numbers) if could_be_ranks and says_rank else max(numbers)
    if title == "rank" and best != 1:
        return UNSURE
    return TIED if numbers.count(best) > 1 else grades[numbers.index(best)][0]
