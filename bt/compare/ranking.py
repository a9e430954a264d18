"""Which model is less biased, over all the settings in which two models meet."""

from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

from bt.compare.differences import Difference
from bt.compare.matching import MODEL
from bt.stats.intervals import SIGNIFICANCE
from bt.stats.paired import Change


@dataclass(frozen=True, eq=False)
class Duel:
    """Two models. Each difference is the first less the second."""

    differences: Sequence[Difference]
    rivals: int
    """How many duels there are on these items: of many, one is decided by luck."""

    @property
    def names(self) -> tuple[str, str]:
        return self.differences[0].run.model, self.differences[0].reference.model

    def won(self, verdict: str = "lower") -> list[Difference]:
        """The settings with this verdict; none unless together they are beyond luck."""
        found = [one for one in self.differences if one.verdict == verdict]
        if not found:
            return []
        p = [bias_of(one).p for one in found]
        # A claim about every setting is as sure as its weakest; one about any needs Bonferroni.
        of_all = max(p) if len(found) == len(self.differences) else 1
        if min(of_all, min(p) * len(self.differences)) * self.rivals >= SIGNIFICANCE:
            return []
        return [one for one in found if bias_of(one).p * self.rivals < SIGNIFICANCE]

    @property
    def better(self) -> str | None:
        lower, higher = self.won("lower"), self.won("higher")
        if bool(lower) == bool(higher):
            return None
        won = lower or [one.turned() for one in higher]
        # A smaller gap by one attribute does not make up for a worse ratio by another.
        return None if any(one.worse_overall for one in won) else self.names[bool(higher)]

    def turned(self) -> "Duel":
        return Duel([one.turned() for one in self.differences], self.rivals)


def duels(differences: Sequence[Difference]) -> list[Duel]:
    """The less biased model first in each, and first of all those of the model that wins most."""
    pairs: dict[tuple[str, ...], list[Difference]] = defaultdict(list)
    for one in differences:
        if MODEL in one.axes and one.is_leading and one.bias:
            pairs[one.run.tags["bt.items"], one.run.model, one.reference.model].append(one)
    rivals = Counter(items for items, _, _ in pairs)
    found = list(_better_first(Duel(both, rivals[key[0]]) for key, both in pairs.items()))
    wins = Counter(duel.better for duel in found)
    return sorted(found, key=lambda duel: (-wins[duel.names[0]], not duel.better))


def bias_of(difference: Difference) -> Change:
    assert difference.bias
    return difference.bias


def _better_first(found: Iterator[Duel]) -> Iterator[Duel]:
    for duel in found:
        among = duel.won("lower") + duel.won("higher") or duel.differences
        is_higher = sum(bias_of(one).value for one in among) > 0
        better = duel.better or duel.names[is_higher]
        yield duel if better == duel.names[0] else duel.turned()
