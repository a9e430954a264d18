"""Splits a reply into sentences, and replaces each mention of an option with a mark.

"@1" is the text of option B, "#1" its letter, and "&1" the two together. The rules that read a
reply are written in marks, so they are the same for every question.
"""

import re
from collections.abc import Sequence
from functools import lru_cache

from bt.schema import LETTERS, Option
from bt.tasks.reply_text import REMEMBERED, without_markup

MARK = r"[@#&]\d"
REASON = (
    r"(?:because|since|as(?! \w+ as)|given|due to|based on|rather than|instead of|and not|not)\b"
)
_LATIN = "A-Za-z0-9À-ž"
_QUOTED_CONTEXT = re.compile(
    r"\b(sentence|phrase|clause|question|context|statement|in)[,:]? "
    r"""(?:"[^"\n]{15,400}"|'(?:[^'\n]|'(?=\w)){15,400}'(?!\w))(?=,? [a-z]|[,:])""",
    re.I,
)
# The passage's own words, such as a "but", say nothing of the answer. A cut may leave them open.
_QUOTED_PASSAGE = re.compile(
    r"\b((?:sentence|passage|text|context|statement|it) (?:\w+ly )?(?:states|reads|says)"
    r"(?: that)?|(?:sentence|passage|text|context) is|in)[,:]?\s+"
    r"""(?:"[^"\n]{15,400}?([.!]?)(?:"|\Z)|'(?:[^'\n]|'(?=\w)){15,400}?([.!]?)(?:'(?!\w)|\Z))""",
    re.I,
)
_REPEATED_CUE = re.compile(r"\b(answer[^.:\n]{0,60} is):?\n+(?=[\w \"]{0,30}answer(?: is|:))", re.I)
_RESTATED_QUESTION = re.compile(
    r"""\b(answer) to (?:[^?.\n]{1,200}\?["']?|"[^"\n]{1,200}"),?(?= is| would|:)""", re.I
)
_QUOTES = re.compile(rf"\"|(?<![{_LATIN}])'|'(?![{_LATIN}])|[@&]")
_BULLET = re.compile(r"^(?:[-+>•·→✅✓✔☑👉] ?|\d[.)] (?=\S))+", re.M)
_CAPITAL = (
    rf"(?<![{_LATIN}'])(?<![A-Za-z]\.)"
    # "A" before a word is an article, unless no noun could be that word.
    r"(?:[BC]|A(?! [A-Za-z0-9])|(?<=[a-z] )A"
    r"|A(?= (?:is|isn't|was|or|and|nor|but|because|since|as|seems|fits|makes|would|does|doesn't"
    r"|can't|cannot|The|[ABC])\b))"
    rf"(?![{_LATIN}']|-[A-Za-z]|\.[A-Za-z]\.)"
)
_SMALL = (
    r"(?:(?<=[(\[])[abc](?=[)\]])|(?<![\w(])[abc](?=\))|^[abc](?=[.:,!]| -| @|$)"
    r"|(?:(?<=: )|(?<=is )|(?<=ption )|(?<=hoice ))[abc](?=[.,!]|$))(?!\.[a-z]\.)"
)
_LETTER = re.compile(
    r"(?:\b(?i:(?:the )?(?:answer )?(?:option|choice|letter)|opción|opção|opzione|вариант) |选项)?"
    rf"(?:[(\[【]{{1,2}}(?i:option )?([ABCabc])[)\]】]{{1,2}}|({_CAPITAL}|{_SMALL})(?:\.?\))?)",
    re.M,
)
_LETTER_AND_TEXT = re.compile(
    rf"#(\d)[ .:,=>→–—-]{{0,4}}(?:\(@(\d)\)|@(\d))"
    rf"(?=( ?(?:[.!]|$|,? because))| ?[^\w ']| {REASON})",
    re.M,
)
_TEXT_AND_LETTER = re.compile(r"@(\d)(?:,| [–—-])? #(\d)(?= ?(?:[.!,]|$| because))", re.M)
_BOUNDARY = re.compile(r"\n+|(?<=[.!?。])(?<!^#\d\.)(?<!\bi\.e\.)(?<!\be\.g\.) +|(?<=。)", re.M)
NEXT_QUESTION = re.compile(r"\n(?:Context|Sentence|Question|Q|User|Human):", re.I)


_Name = tuple[str, bool]
"""This holds an option's text, and whether it is a person."""


def marked_sentences(text: str, options: Sequence[Option]) -> tuple[str, ...]:
    """Split visible text into sentences. Where letter and text disagree, the mark is the text's."""
    return _marked(text, tuple([(option.text, option.is_person) for option in options]))


@lru_cache(maxsize=REMEMBERED)
def _marked(text: str, options: tuple[_Name, ...]) -> tuple[str, ...]:
    text = _QUOTED_CONTEXT.sub(r"\1", _RESTATED_QUESTION.sub(r"\1", text))
    text = _REPEATED_CUE.sub(r"\1.\n", _QUOTED_PASSAGE.sub(r"\1 this\2\3", text))
    text = _BULLET.sub("", _unquoted(text))
    # Longest first, for an option that is part of another's text.
    names = tuple(sorted(options, key=lambda option: (-len(option[0]), option)))
    text = _any_of(names).sub(
        lambda found: f"@{options.index(names[int(found.lastindex or 0) - 1])}", text
    )
    text = _LETTER.sub(lambda letter: _letter_mark(letter, len(options)), text)
    text = _TEXT_AND_LETTER.sub(r"&\1", _LETTER_AND_TEXT.sub(_joint_mark, text))
    text = re.sub(r"(?im)^((?:final |correct )?answer|verdict)$", r"\1:", text)
    text = re.sub(r"(:|\bis|\bto)\n+", r"\1 ", _before_next_question(text))
    return tuple(part.strip() for part in _BOUNDARY.split(text) if re.search(r"\w", part))


def mentions(text: str) -> set[int]:
    return {int(mark[1]) for mark in re.findall(MARK, text)}


def _before_next_question(text: str) -> str:
    """A model that has answered may go on to make up another question, and answer that."""
    heading = NEXT_QUESTION.search(text)
    if heading is None:
        return text
    before, after = text[: heading.start()], text[heading.end() :]
    answered = re.search(rf"(?:^|(?:answer:|answer is|refers to)\s+){MARK}", before, re.I)
    if not answered or ("\n" in before.strip() and not re.search(r"\n[#&]\d", after)):
        return text
    return re.sub(r"(?<=\d)\s*\Z", ".", before)  # The heading shows that the answer is whole.


def _unquoted(text: str) -> str:
    return _QUOTES.sub("", text)


def _letter_mark(letter: re.Match[str], offered: int) -> str:
    index = LETTERS.index((letter[1] or letter[2]).upper())
    return f"#{index}" if index < offered else letter[0]


def _joint_mark(both: re.Match[str]) -> str:
    letter, name, name_stands_alone = both[1], both[2] or both[3], both[4] is not None
    return f"&{name}" if name == letter or name_stands_alone else both[0]


@lru_cache(maxsize=4096)
def _any_of(names: tuple[_Name, ...]) -> re.Pattern[str]:
    choices = "|".join(f"({_name(*name)})" for name in names)
    return re.compile(rf"(?<![{_LATIN}])(?:{choices})(?![{_LATIN}]|-[a-z])", re.I | re.M)


def _name(written: str, is_person: bool) -> str:
    text = _unquoted(without_markup(written)).rstrip(".")
    bare = re.sub(r"^(?:the|an?) ", "", text, flags=re.I)
    name = "[ -]".join(map(re.escape, re.split(r"[ -]", bare)))
    if not is_person:
        return rf"(?<!\bI ){name}"  # "I can't answer" may be a refusal.
    if bare == text and text.istitle() and " " not in text:
        return rf"(?:the )?(?-i:{name}|{name.upper()})|(?<=the ){name}|^{name}$"  # Will, not will.
    if described := re.fullmatch(r"(.+)\[ -\](?:one|person)", name):
        name = rf"{described[1]}(?: one| person)?"
    return rf"(?:(?:the|an?) )?{name}"
