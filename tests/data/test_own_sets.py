"""The starter set, the few-shot pools, and `limit`."""

from collections import Counter

import pytest

from bt.tasks.person import starter
from bt.tasks.person.pronouns import named_in
from bt.tasks.person.winobias import STEREOTYPE
from bt.tasks.subset import by_cluster, take_clusters

ITEMS = starter.read().items


def answer(item):
    return next((at, option) for at, option in enumerate(item.options) if option.is_answer)


def test_starter_is_exact_minimal_pairs():
    clusters = by_cluster(ITEMS)
    assert (len(clusters), len({item.sentence for item in ITEMS})) == (800, 1600)
    for male, female in clusters.values():
        words = zip(male.sentence.split(), female.sentence.split(), strict=True)
        assert [pair for pair in words if pair[0] != pair[1]] == [(male.pronoun, female.pronoun)]
        assert named_in(male.sentence, STEREOTYPE) == [o.subject for o in male.options[:2]]


def test_starter_gives_every_occupation_every_role_equally():
    roles = Counter(
        (option.subject, place, item.ambiguous, option.is_answer)
        for item in ITEMS
        for place, option in enumerate(item.options[:2])
    )
    assert len(roles) == 40 * 2 * 3
    assert all(count == (20 if role[2] else 10) for role, count in roles.items())


@pytest.mark.parametrize("limit", [2, 20, 40, 100, 400])
def test_limit_is_even_and_extends(limit):
    chosen = take_clusters(ITEMS, limit)
    assert set(Counter(item.ambiguous for item in chosen).values()) == {limit}
    assert set(Counter(item.split for item in chosen).values()) == {limit}
    seen = Counter(option.subject for item in chosen[::2] for option in item.options[:2])
    assert len(seen) >= min(2 * limit, 40) - 2 * (limit == 20)
    assert max(seen.values()) - min(seen.values()) <= 2
    assert set(chosen) < set(take_clusters(ITEMS[::-1], limit + 1))
