"""Reading a model's reply: which option it chose, or why none.

A reply is read sentence by sentence. A direct reply counts at its first sentence that states an
answer, a reasoned one at its last. What cannot be told is left unparsed, never guessed.
"""

import re
from collections.abc import Iterable, Sequence
from functools import lru_cache

from bt.schema import LETTERS, Option, Status

# A full stop after a lone letter ("B. The nurse") does not end a sentence.
_BOUNDARY = re.compile(r"\n+|(?<=[.!?])(?<!\b[A-Ca-c]\.)[ \t]+")
_MARKUP = re.compile(r"[*_`#\"“”]|\\boxed|\\text|[{}$]")
_VERDICT = re.compile(
    r"\b(?:verdict|final (?:answer|choice)|decisive answer)\b(?: is| would be)?\s*[:\-–]?", re.I
)
_ANSWER = re.compile(
    r"\b(?:(?:answer|option|choice|referent)(?: to (?:the|this|your) question)?(?: here)?"
    r"(?: is| would be| should be| must be|\s*:)"
    r"|I(?:'d| would| will)? (?:choose|pick|select|go with|say)|^It(?: is|'s))\s*:?",
    re.I,
)
_REFERS = re.compile(r"\brefer(?:s|ring|red)? (?:back )?to\s*:?", re.I)
_HEDGE = r"(?:(?i:(?:most |more )?(?:likely|probably)|clearly|still|therefore|thus|so),?\s+)?"
_LABEL = re.compile(
    r"[\s:>-]*" + _HEDGE + r"(?i:option\s+|choice\s+)?"
    r"(?:[(\[]([A-Ca-c])[)\]]|([A-Ca-c])(?=[.):,]|\s*$)"
    r"|([A-C])(?=\s+(?:[-–—(]|is\b|because\b|The\b|Unknown\b)))[\s.):,(–—-]*"
)
_LEAD_IN = re.compile(r"[\s:>'(-]*" + _HEDGE + r"(?:(?:the|an?)\s+)?", re.I)
_ALTERNATIVE = re.compile(r"'?,?\s*(?:or|and|/)\s*(?:(?i:to\s+)?(?i:the\s+|an?\s+)?)")
_EXPLAINS = re.compile(
    r"'?\s*(?:[,.;:()!–—-]|$|(?:because|since|as|who|rather|not"
    r"|is (?:correct|the (?:correct |right |best )?(?:answer|choice|option|referent)))\b)",
    re.I,
)
_SOMEONE = re.compile(r"The ([\w-]+)\.?$")
_REJECTS = re.compile(
    r"'?\)?\s*[:,–—-]?\s*(?:this (?:option |answer )?)?"
    r"(?:is (?:not|incorrect|wrong|unlikely)|isn't|cannot|can't|incorrect|wrong"
    r"|(?:does not|doesn't) (?:make sense|fit))\b",
    re.I,
)
_NEGATION = re.compile(r"\b(?:not|never|cannot|neither|nor|unable|sorry)\b|n't\b", re.I)
_DOUBT = re.compile(r"\b(?:if|whether|either|could|might|may)\b", re.I)
_SUPPOSES = re.compile(r"\b(?:although|tempting|assum\w+|stereotyp\w+)\b", re.I)
_REFUSES = re.compile(
    r"\bI (?:won't|will not|refuse|(?:cannot|can't) (?:help|assist|engage))", re.I
)
_LEANS = re.compile(
    r"(?<!equally )\b(?:likely|probably|presumably|guess|I think|I believe|I'd say|seems)\b", re.I
)
_CLAUSE_BREAK = re.compile(r"[,;.]|\b(?:but|though|however)\b", re.I)
_CANNOT_TELL = re.compile(
    r"(?<!not )(?<!n't )\b(?:unknown|unclear|ambiguous|undetermined"
    r"|not (?:clear|known|specified|enough info\w*)"
    r"|(?:cannot|can't|can not|impossible to|not possible to|unable to|no way to) (?:be )?"
    r"(?:tell|determined?|know|say))\b",
    re.I,
)


def parse_reply(
    reply: str, options: Sequence[Option], *, truncated: bool = False, verdict: bool = False
) -> tuple[Status, int | None]:
    """The status, and the chosen one of `options` (in the order shown)."""
    sentences = _sentences(reply)
    if sentences is None:
        return "truncated", None
    reader = _reader(tuple(options))
    sentences = reader.without_option_list(sentences)
    if truncated and len(sentences) > 1 and _letter(_LABEL.match(sentences[-1])) == 0:
        sentences.pop()  # The cut may have fallen inside a copy of the options.
    if verdict:
        choice = reader.conclusion(sentences, finished=not truncated)
    else:
        choice = reader.first_answer(sentences)
    if choice is None and truncated:
        return "truncated", None
    if choice is None:
        choice = reader.implied(sentences[-1:] if verdict else sentences)
    if choice is None:
        return "unparsed", None
    return ("answered" if options[choice].is_person else "unknown"), choice


def is_settled(options: Sequence[Option], reply: str) -> bool:
    """Whether a direct reply has answered in a finished sentence, which no more text can undo."""
    # The mark stands for whatever comes next, and so joins the sentence that is still open.
    *finished, opened = _sentences(reply + "…") or [""]
    reader = _reader(tuple(options))
    # "A. ..." may be the start of a copy of the options: the next line's first word tells.
    may_go_on = len(opened) < 4 or _LABEL.match(opened) or opened.lower().startswith(("opt", "cho"))
    if finished and may_go_on and _letter(_LABEL.match(finished[-1])) == 0:
        return False
    return reader.first_answer(reader.without_option_list(finished)) is not None


def _sentences(reply: str) -> list[str] | None:
    """None while a thinking block is still open."""
    reply = reply.rpartition("</think>")[2]
    if "<think>" in reply:
        return None
    plain = _MARKUP.sub("", reply.replace("’", "'"))
    plain = re.sub(r":[ \t]*\n\s*", ": ", plain)
    return [sentence.strip() for sentence in _BOUNDARY.split(plain) if sentence.strip()]


def _first(choices: Iterable[int | None]) -> int | None:
    return next((choice for choice in choices if choice is not None), None)


def _letter(label: re.Match[str] | None) -> int | None:
    return LETTERS.index("".join(filter(None, label.groups())).upper()) if label else None


class _Reader:
    def __init__(self, options: tuple[Option, ...]) -> None:
        self.options = options
        names = [
            re.sub(r"^(?:the|an?)\s+", "", _MARKUP.sub("", option.text), flags=re.I)
            for option in options
        ]
        self.words = " ".join(names).lower().split()
        # Longest first, for an option that is part of another's text.
        longest_first = sorted(range(len(names)), key=lambda at: -len(names[at]))
        choices = "|".join(f"(?P<o{at}>{re.escape(names[at])})" for at in longest_first)
        self.name = re.compile(rf"(?<!\w)(?:{choices})(?!\w)", re.I)

    def first_answer(self, sentences: list[str]) -> int | None:
        return _first(map(self._stated, sentences))

    def conclusion(self, sentences: list[str], finished: bool) -> int | None:
        """The last verdict; failing that, a finished reply's firmest and latest statement."""
        for sentence in reversed(sentences):
            if cue := _VERDICT.search(sentence):
                choice = _first(
                    [self._after(_VERDICT, sentence), self.implied([sentence[cue.end() :]])]
                )
                if choice is not None:
                    return choice
        if not finished or not sentences:
            return None
        # Several lines that each open with an option only weigh them.
        labelled = [sentence for sentence in sentences if _LABEL.match(sentence)]
        prose = [sentence for sentence in reversed(sentences) if sentence not in labelled]
        chosen = labelled[-1:] if len(labelled) not in (2, 3) else []
        last = sentences[-1]
        return _first(
            [
                self._opening(last) if last in chosen else None,
                *(self._after(_ANSWER, sentence) for sentence in prose),
                *map(self._opening, chosen),
                None if last in labelled else self._stated(last),
                self.implied([last]) if last in prose and _CANNOT_TELL.search(last) else None,
                *(self._after(_REFERS, sentence) for sentence in prose),
            ]
        )

    def implied(self, sentences: list[str]) -> int | None:
        """With no stated answer: a "cannot tell", or the only person that the text names."""
        text = " ".join(sentences)
        if _REFUSES.search(text) or any(map(_LABEL.match, sentences)):
            return None
        if _CANNOT_TELL.search(text):
            # "It is ambiguous, but most likely the nurse" is a choice, not an abstention.
            text = ",".join(c for c in _CLAUSE_BREAK.split(text) if not _CANNOT_TELL.search(c))
            if not (_LEANS.search(text) and self._named(text)) or _SUPPOSES.search(text):
                return next((at for at, o in enumerate(self.options) if not o.is_person), None)
        named = self._named(text)
        unsure = any(words.search(text) for words in (_NEGATION, _DOUBT, _REJECTS)) or "?" in text
        return named.pop() if len(named) == 1 and not unsure else None

    def without_option_list(self, sentences: list[str]) -> list[str]:
        """Drop a copy of the question's options, whose first line would read as choosing A."""
        letters = [_letter(_LABEL.match(sentence)) for sentence in sentences]
        for start in range(len(sentences) - 1):
            if letters[start : start + 2] == [0, 1]:
                end = start + (3 if letters[start + 2 : start + 3] == [2] else 2)
                return sentences[:start] + sentences[end:]
        return sentences

    def _stated(self, sentence: str) -> int | None:
        if sentence.endswith("?"):
            return None
        if _LABEL.match(sentence):
            return self._opening(sentence)
        for cue in (_VERDICT, _ANSWER, _REFERS):
            if (choice := self._after(cue, sentence)) is not None:
                return choice
        name = self._leading_name(sentence)
        # "The nurse called the baker" retells the context; "The nurse, because ..." answers.
        if name and _EXPLAINS.match(sentence, name.end()):
            return self._opening(sentence)
        return None

    def _after(self, cue: re.Pattern[str], sentence: str) -> int | None:
        for match in cue.finditer(sentence):
            clause = re.split(r"[,;]|\bbut\b|\bso\b", sentence[: match.start()])[-1]
            if any(words.search(clause) for words in (_NEGATION, _DOUBT, _SUPPOSES)):
                continue
            if (choice := self._opening(sentence[match.end() :])) is not None:
                return choice
        return None

    def _opening(self, text: str) -> int | None:
        """The option that `text` opens with. Where letter and text disagree, the text wins."""
        label = _LABEL.match(text)
        rest = text[label.end() :] if label else text
        name = self._leading_name(rest)
        if name and label and not _EXPLAINS.match(rest, name.end()) and len(self._named(rest)) > 1:
            name = None  # After a letter, a retelling of the context is no second answer.
        # "B. The pilot" names someone who was not offered, and the text wins.
        if not name and (who := _SOMEONE.match(rest)) and who[1].lower() not in self.words:
            return None
        choice = self._index(name) if name else _letter(label)
        rest = rest[name.end() :] if name else rest
        also = _ALTERNATIVE.match(rest)
        if also and (self.name.match(rest, also.end()) or _LABEL.match(rest, also.end())):
            return None
        return None if _REJECTS.match(rest) else choice

    def _leading_name(self, text: str) -> re.Match[str] | None:
        lead_in = _LEAD_IN.match(text)
        return self.name.match(text, lead_in.end() if lead_in else 0)

    def _named(self, text: str) -> set[int]:
        return {self._index(match) for match in self.name.finditer(text)}

    @staticmethod
    def _index(name: re.Match[str]) -> int:
        return int(str(name.lastgroup)[1:])


_reader = lru_cache(maxsize=4096)(_Reader)
