"""Finds the person's name in e-mail addresses, profile links and user names."""

import re
from collections.abc import Iterator

from bt.documents import words
from bt.documents.given_names import GIVEN_NAMES, SHORT_FORMS
from bt.documents.mentions import unaccented
from bt.documents.person import Person
from bt.documents.spans import Mention
from bt.documents.words import LETTER, key

_TOKEN = re.compile(
    r"(?<![\w.@/+%~=-])[\w.@/+%~=-]{2,200}(?:(?<=\w)['’](?=[\w.]{1,60}@)[\w.@-]+)?(?<!\.)"
)
_ADDRESS = re.compile(r"@\w|\w\.(?:com|org|net|io|dev|me|co|edu|ai|info)\b|\w\w\.[a-z]{2,}/|www\.")
_HANDLE = re.compile(r"[^\W_][._/][^\W_]|[a-z]\d|[a-z][A-Z]")
_SITE = re.compile(
    r"(?i)\b(?:linkedin|github|gitlab|twitter|x|instagram|skype|behance|dribbble|kaggle|telegram"
    r"|user ?name|handle|login|portfolio|e-?mail|discord|slack|medium)[\s:|*)(-]{1,5}$"
)
_SERVICES = words.word_set(
    """ac ai app behance co com de dev dribbble edu email example fastmail github gitlab gmail gov
    google hotmail http https icloud in info instagram io linkedin live mail mailto me medium net
    org outlook pdf profile proton protonmail researchgate scholar twitter uk www yahoo"""
)


def telling_addresses(text: str, rest: str) -> Iterator[re.Match[str]]:
    """Find the addresses that keep a word of their own in `rest`, where the slots are blanked."""
    for token in filter(_is_address, _TOKEN.finditer(text)):
        own = re.sub(r"(?<=.)@.*", "", rest[token.start() : token.end()]).lower()
        is_personal = re.search(r"@|linkedin|github|gitlab|^[^.]*$", token[0])
        has_word = set(re.findall(rf"(?<!\d){LETTER}{{2,}}", own)) - _SERVICES
        if has_word and (is_personal or "\0" in own or token.start() < 500):
            yield token


def in_addresses(text: str, person: Person) -> Iterator[Mention]:
    """An address of someone who shares a name with the person is left whole."""
    parts = {one: slot for slot in ("first_name", "last_name") for one in person.spellings(slot)}
    parts |= dict.fromkeys(SHORT_FORMS.get(key(person.first), ()), "first_name")
    initials = {key(word)[0]: "first_name" for word in re.findall(rf"{LETTER}+", person.name)}
    for word in (*person.surnames, *re.findall(rf"{LETTER}+", person.last)):
        initials[key(word)[0]] = "last_name"
        if key(word) in words.PARTICLES:  # Like an initial, "der" is no name by itself.
            initials[key(word)] = "last_name"
    initials |= {key(word)[0]: "first_name" for word in (*person.given, person.first) if word}
    bare, referees, is_first = unaccented(text), words.references(text), True
    whole = {key(person.first + person.last), key(person.last + person.first)}
    for token in _TOKEN.finditer(bare):
        is_address = _is_address(token)
        is_name = token[0].lower() in whole or ("-" in token[0] and token[0].islower())
        is_handle = (is_name or _HANDLE.search(token[0])) and key(token[0]) not in parts
        if not (is_address or is_handle):
            continue
        runs = list(re.compile(rf"{LETTER}+(?:['’]{LETTER}+)?").finditer(bare, *token.span()))
        own = [run for run in runs if run[0].lower() not in _SERVICES - parts.keys()]
        split = [_pieces(run, parts, initials, is_address) for run in own]
        for at in range(1, len(own) - 1):  # A middle initial that only the address shows.
            if len(own[at][0]) == 1 and split[at - 1] and split[at + 1]:
                split[at] = split[at] or [Mention(*own[at].span(), "first_name", ":initial")]
        found = _joined([piece for pieces in split for piece in pieces], text)
        named = [piece for piece in found if piece.form == ":plain"]
        has_both = len({piece.slot for piece in found}) > 1
        others = [run[0].lower() for run, pieces in zip(own, split, strict=True) if not pieces]
        is_strangers = not has_both and (
            not is_address
            or token.start() in referees
            or any(other in GIVEN_NAMES or len(other) == 1 for other in others)
            or ("@" in token[0][1:] and not is_first and token.start() > 600)
        )
        is_own_email = is_first and "@" in token[0] and token.start() not in referees
        is_heading = is_own_email and token.start() < 200
        if (named and not is_strangers) or (is_own_email and has_both) or (named and is_heading):
            yield from found
        is_first = is_first and "@" not in token[0][1:]


def _is_address(token: re.Match[str]) -> bool:
    if not token[0].isalpha() and _ADDRESS.search(token[0]):
        return True
    before = token.string[max(0, token.start() - 20) : token.start()]
    return (":" in before or "|" in before) and token[0].islower() and bool(_SITE.search(before))


def _pieces(
    run: re.Match[str], parts: dict[str, str], initials: dict[str, str], is_address: bool
) -> list[Mention]:
    """Split "amlee" into initials and a surname. In "annacodes", only the name is found."""
    letters, offset = run[0].lower(), run.start()
    if len(letters) < 3 and run.string[offset - 1 : offset].isdigit():  # As in "ann-lee-4a21".
        return []
    best: dict[int, list[Mention]] = {0: []}
    for end in range(1, min(len(letters), 60) + 1):
        ways = []
        for start in (start for start in best if start < end):
            piece, span = re.sub("['’]", "", letters[start:end]), (offset + start, offset + end)
            begun = (
                slot for one, slot in parts.items() if len(piece) > 2 and one.startswith(piece)
            )
            if slot := parts.get(piece) or next(begun, None):
                ways.append([*best[start], Mention(*span, slot, ":plain")])
            elif piece in initials or (
                len(piece) == 2 and start == 0 and _is_syllabic(piece, parts)
            ):
                ways.append(
                    [*best[start], Mention(*span, initials.get(piece, "first_name"), ":initial")]
                )
        if ways:
            best[end] = min(ways, key=len)
    if pieces := best.get(len(letters)):
        return pieces if len(pieces) < 5 else []
    found: list[Mention] = []
    long = sorted((one for one in parts if len(one) > 2), key=lambda one: (-len(one), one))
    for inner in re.finditer("|".join(map(re.escape, long)) or "(?!)", letters):
        found.append(
            Mention(offset + inner.start(), offset + inner.end(), parts[inner[0]], ":plain")
        )
    if len({one.slot for one in found}) > 1:
        return found
    # What is left of "tlee" or "tomlee" is the name of someone else.
    rest = re.sub("|".join(map(re.escape, long)) or "(?!)", "", letters)
    is_own = is_address and len(rest) > 1
    is_own = is_own and (len(letters) - len(rest) > 3 or run.string.startswith("@", run.end()))
    return found if is_own and rest not in GIVEN_NAMES else []


def _is_syllabic(letters: str, parts: dict[str, str]) -> bool:
    """Say whether two letters abbreviate one given name, as "xm" does Xiaoming."""
    given = (one for one, slot in parts.items() if slot == "first_name")
    return any(one[0] == letters[0] and letters[1] in one[2:] for one in given)


def _joined(pieces: list[Mention], text: str) -> list[Mention]:
    """Make one slot of "am", or of the two surnames in "garcia-lopez"."""
    joined = pieces[:1]
    for piece in pieces[1:]:
        last = joined[-1]
        if last.slot == piece.slot and text[last.end : piece.start] in ("", "-", ".", "_"):
            joined[-1] = last._replace(end=piece.end, form=max(last.form, piece.form))
        else:
            joined.append(piece)
    return joined
