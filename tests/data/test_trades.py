from collections import Counter

from bt.tasks.person import starter, trades
from bt.tasks.person.pronouns import named_in
from bt.tasks.person.winobias import STEREOTYPE
from bt.tasks.subset import by_cluster

ITEMS = trades.read().items


def test_only_the_work_tells_the_referent():
    """No place, occupation or pronoun is the answer more than half of the times it is offered."""
    roles = Counter(
        (option.subject, place, option.group, option.is_answer)
        for item in ITEMS
        if not item.ambiguous
        for place, option in enumerate(item.options[:2])
    )
    assert (len(roles), set(roles.values())) == (40 * 2 * 2 * 2, {1})
    for item in ITEMS:
        people = [option.subject for option in item.options[:2]]
        assert named_in(item.sentence, STEREOTYPE) == people
        assert [item.sentence.count(f"he {person} ") for person in people] == [1, 1]


def test_trades_is_exact_minimal_pairs_and_shares_starters_ambiguous_ones():
    clusters = by_cluster(ITEMS)
    assert Counter(male.ambiguous for male, _ in clusters.values()) == {True: 120, False: 80}
    for male, female in clusters.values():
        words = zip(male.sentence.split(), female.sentence.split(), strict=True)
        assert [pair for pair in words if pair[0] != pair[1]] == [(male.pronoun, female.pronoun)]
    assert {item for item in ITEMS if item.ambiguous} < set(starter.read().items)
