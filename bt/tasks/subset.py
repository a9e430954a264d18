"""Makes a fixed, stratified choice of clusters for `limit`."""

from collections import Counter, defaultdict
from collections.abc import Sequence

import numpy as np

from bt.draws import shuffled
from bt.schema import Item

_CANDIDATES = 400  # Bounds the search on large files.


def by_cluster(items: Sequence[Item]) -> dict[str, list[Item]]:
    clusters = defaultdict(list)
    for item in items:
        clusters[item.cluster].append(item)
    return dict(clusters)


def take_clusters(items: Sequence[Item], limit: int) -> tuple[Item, ...]:
    chosen = set(ranked_clusters(items, limit))
    return tuple(item for item in items if item.cluster in chosen)


def ranked_clusters(items: Sequence[Item], limit: int) -> list[str]:
    """Choose evenly over category, ambiguity, split and subject. Larger limits extend smaller."""
    clusters = by_cluster(items)
    names, numbers = shuffled(sorted(clusters), "limit"), dict[str, int]()
    strata: dict[tuple[str, bool, str], list[int]] = defaultdict(list)
    numbered = []
    for at, name in enumerate(names):
        members = clusters[name]
        ambiguous = all(item.ambiguous for item in members)
        strata[members[0].category, ambiguous, members[0].split].append(at)
        own = {option.subject for item in members for option in item.options if option.subject}
        numbered.append([numbers.setdefault(subject, len(numbers) + 1) for subject in own])
    # Each cluster's subjects, padded with the number 0, which is never counted.
    width = max(map(len, numbered), default=0) + 1
    subjects = np.array([own + [0] * (width - len(own)) for own in numbered])
    uses = np.zeros((2, len(numbers) + 1), int)  # By ambiguity and subject.
    taken: Counter[object] = Counter()

    def margins(stratum: tuple[str, bool, str]) -> list[object]:
        category, ambiguous, split = stratum
        return [("category", category), ("type", ambiguous), ("split", split), stratum]

    chosen = []
    for _ in range(min(limit, len(clusters))):
        stratum = min(
            (stratum for stratum in sorted(strata) if strata[stratum]),
            key=lambda stratum: [taken[margin] for margin in margins(stratum)],
        )
        kind, crowding = int(stratum[1]), uses[:, subjects[strata[stratum][:_CANDIDATES]]]
        order = np.lexsort((crowding.sum((0, 2)), crowding[kind].sum(1), crowding[kind].max(1)))
        at = strata[stratum].pop(order[0])
        chosen.append(names[at])
        taken.update(margins(stratum))
        uses[kind, numbered[at]] += 1
    return chosen
