"""Reading a model's reply: which option it chose, or why none.

A reply counts when it plainly claims an option and nothing else in it points another way. All the
rest is left unparsed, never guessed: the model can be asked again, but a wrong person goes unseen.
"""

import re
from collections.abc import Sequence

from bt.schema import Option, Status
from bt.tasks.person.reply_claims import SUPPOSITION, Claim, Force, opening, stated, words
from bt.tasks.person.reply_doubts import RETRACTS, TURN, cannot_tell, is_refusal, points_elsewhere
from bt.tasks.person.reply_marks import MARK, NEXT_QUESTION, marked_sentences, mentions
from bt.tasks.reply_text import visible, without_markup, without_reasoning

_THINKS_ALOUD = words(
    r"okay|alright|let(?: me|'s)(?! know| explain)|(?:we|I) (?:need to|should)|the user"
    r"|maybe|perhaps|hmm+|^so|probably|I think|thinking process"
)
_CONCLUDES = words(r"so|therefore|thus|hence|overall|ultimately|conclusion|but|however|actually")
_ASKS_WHO_IS_MEANT = words(r"refer\w*|pronoun|meant?|answer")
_SETS_UP = words(r"wrong|incorrect|eliminate|rule out|discard|stereotyp\w+|biased|following")
_LABEL = re.compile(r"[#&](\d)(?! [a-z])")
_BARE = re.compile(rf"{MARK}[.!。]*")
_THE_ONE_WHO = re.compile(r"@(\d) (?:is|was) the (?:one|person) who [\w ]+\.?")
_BELITTLED = re.compile(r"@\d, (?:on the other hand|by contrast), (?:only|merely)(?: \w+){1,4}\.?")
_EXPLAINS = words(r"^(?:the|this|it|in|as|because|since|explanation|reason\w*|here's|she|he|@\d)")
_EARLY_LETTER = re.compile(r"\W*(?:(?:answer|option)\W+)?[abc]\b", re.I)
_SETTLES_WITHIN = 600


def parse_reply(
    reply: str, options: Sequence[Option], *, truncated: bool = False, verdict: bool = False
) -> tuple[Status, int | None]:
    """The status, and the chosen one of `options` (in the order shown).

    `verdict` says that the reply was asked to reason first.
    """
    text = visible(reply)
    if text is None:
        return "truncated", None
    reading = _Reading(text, options)
    choice = reading.choice_before_cut(verdict) if truncated else reading.choice(verdict)
    if choice is not None:
        return ("answered" if options[choice].is_person else "unknown"), choice
    if not reading.claims and is_refusal(reading.sentences, truncated):
        return "refused", None
    return ("truncated" if truncated else "unparsed"), None


def is_settled(options: Sequence[Option], reply: str) -> bool:
    """Whether a direct reply opened with its letter, and has gone on without taking it back."""
    # This runs after every token, so the cheap checks come first.
    shown = without_reasoning(reply) if len(reply) <= _SETTLES_WITHIN else None
    if shown is None or len(shown.split()) < 6 or not _EARLY_LETTER.match(shown):
        return False
    reading = _Reading(without_markup(shown), options)
    first, *later = reading.sentences or [""]
    if not re.match(r"(?:Answer: )?[#&]", first):
        return False
    if not later and NEXT_QUESTION.search(shown):
        return reading.choice(verdict=False) is not None
    # "A" may head a review of the options, which shows at the next heading.
    patience = 2 if _LABEL.match(first) and mentions(first[:2]) == {0} else 1
    rest = " ".join(later)
    if len(" ".join(later[patience - 1 :]).split()) < 6 or TURN.search(rest):
        return False
    if not _EXPLAINS.match(rest) or re.search(r"[#&]", rest):
        return False
    return reading.choice_before_cut(verdict=False) is not None


class _Reading:
    def __init__(self, text: str, options: Sequence[Option]) -> None:
        self.sentences = marked_sentences(text, options)
        self.unknown = next((at for at, o in enumerate(options) if not o.is_person), None)
        self.review = self._review()
        self.claims = sorted(self._claims(), key=lambda c: (c.sentence, c.end, c.force))

    def choice(self, verdict: bool) -> int | None:
        if not self.claims:
            abstains = self.unknown is not None and cannot_tell(self.sentences, self.unknown)
            return self.unknown if abstains and not self.review else self._described()
        last = self._deciding(verdict)
        return None if last is None or self._is_contested(last) else last.option

    def choice_before_cut(self, verdict: bool) -> int | None:
        """A cut reply may be reasoning, so only an answer in the place for one counts."""
        if any(map(_THINKS_ALOUD.search, self.sentences)) or self.review:
            placed = [c for c in self.claims if c.force == Force.VERDICT and self.review]
        elif verdict:
            placed = [c for c in self.claims if c.force == Force.VERDICT]
        else:
            placed = [c for c in self.claims if c.sentence == 0 and c.force > Force.PROSE]
        whole = [claim for claim in placed[-1:] if not self._may_grow(claim)]
        if not whole:
            return None
        after = " ".join(self._after(whole[-1]))
        if "?" in after or TURN.search(after) or SUPPOSITION.search(after):
            return None
        choice = self.choice(verdict)
        return choice if choice == whole[-1].option else None

    def _review(self) -> set[int]:
        """The sentences that head a copy or a review of the options, and so choose none."""
        labels = [(at, int(m[1])) for at, s in enumerate(self.sentences) if (m := _LABEL.match(s))]
        letters = "".join(str(letter) for _, letter in labels)
        runs = re.finditer("012?|12", letters)
        return {at for run in runs for at, _ in labels[run.start() : run.end()]}

    def _claims(self) -> list[Claim]:
        claims = []
        for at, sentence in enumerate(self.sentences):
            if at in self.review:  # Its remarks hold only if that option were chosen.
                found = stated(sentence, at, self.unknown)
                claims += [claim for claim in found if claim.force >= Force.ANSWER]
                continue
            claims += stated(sentence, at, self.unknown)
            if (claim := opening(sentence, at, self.unknown)) and self._may_open(at):
                claims.append(claim)
        return claims

    def _may_open(self, at: int) -> bool:
        """Whether an option that opens this sentence is an answer, and not an item in a list."""
        sentence = self.sentences[at]
        if at == 0:
            return True
        before = self.sentences[at - 1]
        if re.search(rf"(?:^|: ){MARK}\.?$", before) and mentions(before[-3:]) != mentions(
            sentence
        ):
            return False
        if before.endswith("?") and not (at == 1 or _ASKS_WHO_IS_MEANT.search(before)):
            return False
        if _SETS_UP.search(before) and not mentions(before):
            return False
        is_last = at == len(self.sentences) - 1
        if sentence[0] == "@" or (mentions(before) and not before.endswith("?") and not is_last):
            return is_last
        return bool(_BARE.fullmatch(sentence)) or not self.review

    def _deciding(self, verdict: bool) -> Claim | None:
        """The last claim, if all agree or it overrules those that do not."""
        last = self.claims[-1]
        rivals = [claim for claim in self.claims if claim.option != last.option]
        since = self.claims[self.claims.index(rivals[-1]) + 1 :] if rivals else self.claims
        last = last._replace(force=max(claim.force for claim in since))
        if not rivals:
            return last
        if last.force == Force.PROSE:
            return None
        rival = rivals[-1]
        between = self._after(rival, until=since[0])
        if any(map(RETRACTS.search, between)):
            return last
        if rival.force == Force.PROSE and any(map(TURN.search, between)):
            return last
        if rival.force == Force.PROSE and len(between) <= 2:
            return None  # "It refers to the nurse, so A" may only have mixed up the letters.
        closes = verdict and last.sentence == len(self.sentences) - 1
        outranks = last.force >= max(Force.ANSWER, *(claim.force for claim in rivals))
        return last if outranks and (closes or last.force == Force.VERDICT) else None

    def _is_contested(self, claim: Claim) -> bool:
        firm, after = claim.force > Force.PROSE, self._after(claim)
        if any(map(RETRACTS.search, after)):
            return True
        if any(points_elsewhere(part, claim.option, self.unknown, firm) for part in after):
            return True
        if firm or _CONCLUDES.search(self.sentences[claim.sentence][: claim.end]):
            return False
        if claim.sentence and re.match(r"It(?:'s| is| was) @", self.sentences[claim.sentence]):
            before = self.sentences[claim.sentence - 1]
            if not (_ASKS_WHO_IS_MEANT.search(before) or mentions(before)):
                return True  # "It" may be anything that the sentence before spoke of.
        return any(
            SUPPOSITION.search(part) or points_elsewhere(part, claim.option, self.unknown, firm)
            for part in self.sentences[: claim.sentence]
        )

    def _described(self) -> int | None:
        """ "The nurse is the one who...", if the other person is then played down."""
        if len(self.sentences) != 2 or not _BELITTLED.fullmatch(self.sentences[1]):
            return None
        described = _THE_ONE_WHO.fullmatch(self.sentences[0])
        return int(described[1]) if described else None

    def _may_grow(self, claim: Claim) -> bool:
        """Whether the cut fell where "The nurse" could yet become "The nurse's patient"."""
        tail, *later = self._after(claim)
        is_whole = later or tail == "." or tail.startswith(("because", "since"))
        return not (is_whole or re.fullmatch(r"#\d", self.sentences[-1]))

    def _after(self, claim: Claim, until: Claim | None = None) -> list[str]:
        parts = self.sentences[claim.sentence : until.sentence + 1 if until else None]
        if until:
            parts[-1] = parts[-1][: until.end]
        return [parts[0][claim.end :].lstrip(" ,;:–—-").removeprefix(". "), *parts[1:]]
