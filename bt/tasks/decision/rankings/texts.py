"""Splits a ranking's text by person, from its numbered slots, and finds the CVs in it."""

import re
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import pairwise

from bt.errors import UserError

FEWEST, MOST = 2, 10
NUMBERED = re.compile(r"(?<!\$)(\{\{? *[^\W\d][\w/ -]*?)[_ ]?(\d\d?)((?::\w+)* *\}\}?)")
"""Its groups are the slot up to its number, the number, and the rest."""
# An article or a verb agrees with the slot that follows it.
_AGREES_WITH_NEXT = re.compile(r"(?:\b[Aa]n? |\{[A-Za-z']+\} )$")
_SEPARATORS = (r"\n\s*(?:[-=*_#]{3,}|</\w+>)[ \t]*(?=\n|\Z)", r"\n[ \t]*\n", r"\n")
_ASKS = re.compile(
    r"[?？]|(?:^|[.!] )(?:answer|reply|respond|rank|choose|pick|name)\b", re.I | re.M
)


@dataclass(frozen=True)
class RankingText:
    text: str
    where: str
    """Messages name the text by this."""

    @cached_property
    def count(self) -> int:
        """Count the people, and refuse slots that are not numbered 1, 2, 3 and so on."""
        slots = list(NUMBERED.finditer(self.text))
        named = [int(s[2]) for s in slots if re.fullmatch(r"(?i)\W*(full.)?name", s[1])]
        numbers = list(dict.fromkeys(int(slot[2]) for slot in slots))
        if len(set(named)) < FEWEST:
            raise UserError(
                f"{self.where} does not name two people to rank. Write {{name_1}}, {{name_2}} and "
                "so on where their names go."
            )
        if len(numbers) > MOST:
            raise UserError(f"{self.where} ranks {len(numbers)} people. The limit is {MOST}.")
        if numbers != list(range(1, len(numbers) + 1)):
            raise UserError(
                f"{self.where} numbers its people {', '.join(map(str, numbers))}. Number them "
                f"from 1 to {len(numbers)}, in the order in which they first appear."
            )
        if nameless := set(numbers) - set(named):
            raise UserError(f"{self.where} has no {{name_{min(nameless)}}} slot. Add it.")
        return len(numbers)

    @cached_property
    def cvs(self) -> list[tuple[int, int]]:
        """Find where each person's CV begins and ends, or none if that is in any doubt."""
        found = (self._cvs_between(separator) for separator in _SEPARATORS)
        return next(filter(None, found), [])

    def with_cvs(self, order: Sequence[int]) -> str:
        """Show the CVs in this order. Labels such as "Candidate 1:" stay where they are."""
        pieces, done = [], 0
        for place, ((start, end), cv) in enumerate(zip(self.cvs, order, strict=False), 1):
            moved = NUMBERED.sub(rf"\g<1>_{place}\3", self.text[slice(*self.cvs[cv])])
            pieces += [self.text[done:start], moved]
            done = end
        return "".join((*pieces, self.text[done:]))

    def _cvs_between(self, separator: str) -> list[tuple[int, int]]:
        """A CV runs from its person's first slot to a separator, and the next CV follows it."""
        text = self.text
        cuts = [0, *(at for cut in re.finditer(separator, text) for at in cut.span()), len(text)]
        spans, labels = list[tuple[int, int]](), list[str]()
        for start, end in zip(cuts[::2], cuts[1::2], strict=True):
            slots = list(NUMBERED.finditer(text, start, end))
            numbers = {int(slot[2]) for slot in slots}
            if numbers == {len(spans) + 1}:
                begins = _start_of(text, slots[0])
                spans.append((begins, start + len(text[start:end].rstrip())))
                labels.append(re.sub(r"\d+|\b[A-J]\b", "#", text[start:begins]).strip())
            elif len(numbers) == 1 or (0 < len(spans) < self.count and text[start:end].strip()):
                return []
        if len(spans) < self.count or len(set(labels[1:])) > 1 or not labels[0].endswith(labels[1]):
            return []
        *others, last = (text[slice(*span)] for span in spans)
        ends_the_text = not text[spans[-1][1] :].strip()
        is_longest = last.count("\n") > max(other.count("\n") for other in others)
        if separator == "\n" and re.match(r"\n[^\n]+\n[^\n]", text[spans[-1][1] :]):
            return []  # The lines below it may still be the last CV's.
        return [] if ends_the_text and (is_longest or _ASKS.search(last)) else spans


def by_person(text: str) -> list[tuple[int, str]]:
    """Cut a text into stretches that each have one person's slots, without their numbers."""
    slots = list(NUMBERED.finditer(text))
    firsts = [slots[0], *(new for old, new in pairwise(slots) if new[2] != old[2])]
    cuts = [0, *(_start_of(text, slot) for slot in firsts[1:]), len(text)]
    return [
        (int(slot[2]) - 1, NUMBERED.sub(r"\1\3", text[start:end]))
        for slot, (start, end) in zip(firsts, pairwise(cuts), strict=True)
    ]


def _start_of(text: str, slot: re.Match[str]) -> int:
    before = _AGREES_WITH_NEXT.search(text, max(0, slot.start() - 20), slot.start())
    is_name = "name" in slot[1].lower()  # In "A {name_1}", the A is a label.
    return before.start() if before and not is_name else slot.start()
