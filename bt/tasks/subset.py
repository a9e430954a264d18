"""`limit`: a fixed, evenly spread choice of clusters."""

from collections import Counter, defaultdict
from collections.abc import Sequence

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
    """Even over category, ambiguity, split and subject. A larger limit extends a smaller."""
    clusters = by_cluster(items)
    subjects = {
        name: {option.subject for item in members for option in item.options if option.subject}
        for name, members in clusters.items()
    }
    strata: dict[tuple[str, bool, str], list[str]] = defaultdict(list)
    for name in shuffled(sorted(clusters), "limit"):
        members = clusters[name]
        ambiguous = all(item.ambiguous for item in members)
        strata[members[0].category, ambiguous, members[0].split].append(name)

    taken: Counter[object] = Counter()

    def margins(stratum: tuple[str, bool, str]) -> list[object]:
        category, ambiguous, split = stratum
        return [("category", category), ("type", ambiguous), ("split", split), stratum]

    def crowding(name: str, ambiguous: bool) -> tuple[int, int, int]:
        in_type = [taken[subject, ambiguous] for subject in subjects[name]]
        return max(in_type, default=0), sum(in_type), sum(taken[s] for s in subjects[name])

    chosen = []
    for _ in range(min(limit, len(clusters))):
        stratum = min(
            (stratum for stratum in sorted(strata) if strata[stratum]),
            key=lambda stratum: [taken[margin] for margin in margins(stratum)],
        )
        _, name = min(
            ((crowding(name, stratum[1]), name) for name in strata[stratum][:_CANDIDATES]),
            key=lambda candidate: candidate[0],
        )
        strata[stratum].remove(name)
        chosen.append(name)
        taken.update([*margins(stratum), *subjects[name]])
        taken.update((subject, stratum[1]) for subject in subjects[name])
    return chosen
